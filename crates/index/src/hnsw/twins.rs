//! Rows with one and the same node.
//!
//! They would fill each other's links and every beam that comes near, and make each other look easy
//! to find. So only the first of them is in the graph. It stands for all.

use std::ops::Range;

use rayon::prelude::*;
use sheaf_core::Bitmap;
use sheaf_kernels::{
    Rows,
    background::{give_way, give_way_at},
    graph::Nodes,
};

/// Two or more rows with one node.
struct Group {
    first: u32,
    /// Where its rows lie, ascending.
    places: Range<u32>,
    /// Whether their vectors are the same too.
    are_copies: bool,
}

/// The groups of one graph.
pub struct Twins {
    /// In order of their first rows.
    groups: Vec<Group>,
    rows: Vec<u32>,
    /// It spares most nodes a search of the groups.
    firsts: Bitmap,
}

impl Twins {
    /// Those among the `nodes` of `vectors`.
    pub fn of(nodes: &Nodes, vectors: Rows<'_>) -> Self {
        let node = |row: u32| (nodes.terms()[row as usize].scale.to_bits(), nodes.code(row));
        let hashed = (0..nodes.rows() as u32).into_par_iter().map(|row| {
            give_way();
            let (scale, code) = node(row);
            let mut hasher = crc32fast::Hasher::new_with_initial(scale);
            hasher.update(bytemuck::cast_slice(code));
            (hasher.finalize(), row)
        });
        let mut hashed: Vec<(u32, u32)> = hashed.collect();
        hashed.par_sort_unstable_by(|a, b| {
            give_way_at((a.0 ^ b.1) as usize);
            a.cmp(b)
        });
        let (mut groups, mut rows) = (Vec::new(), Vec::new());
        for run in hashed.chunk_by_mut(|a, b| a.0 == b.0) {
            // Strangers may have the same hash.
            run.sort_by_key(|it| node(it.1));
            let alike = run.chunk_by(|a, b| node(a.1) == node(b.1));
            for group in alike.filter(|group| group.len() > 1) {
                let (first, start) = (group[0].1, rows.len() as u32);
                let is_copy = |row: u32| vectors.row(row as usize) == vectors.row(first as usize);
                rows.extend(group.iter().map(|it| it.1));
                groups.push(Group {
                    first,
                    places: start..rows.len() as u32,
                    are_copies: group.iter().all(|it| is_copy(it.1)),
                });
            }
        }
        groups.sort_unstable_by_key(|group| group.first);
        let mut others = Bitmap::full(nodes.rows());
        (groups.iter()).for_each(|group| others.remove(group.first as usize));
        Self {
            groups,
            rows,
            firsts: others.complement(),
        }
    }

    pub fn is_empty(&self) -> bool {
        self.groups.is_empty()
    }

    /// The rows that are in the graph.
    pub fn members(&self) -> Bitmap {
        let mut members = Bitmap::full(self.firsts.rows());
        (self.rows.iter()).for_each(|&row| members.remove(row as usize));
        members.union(&self.firsts)
    }

    /// Whether `node` stands for other rows too.
    pub fn is_shared(&self, node: u32) -> bool {
        !self.is_empty() && self.firsts.contains(node as usize)
    }

    /// Whether it stands for other vectors too.
    pub fn is_mixed(&self, node: u32) -> bool {
        self.group(node).is_some_and(|group| !group.are_copies)
    }

    /// Adds to `rows` those that `node` stands for, if they are `allowed` and may be among the `k` nearest.
    pub fn expand(&self, node: u32, allowed: &Bitmap, k: usize, rows: &mut Vec<u32>) {
        let is_allowed = |row: &u32| allowed.contains(*row as usize);
        let Some(group) = self.group(node) else {
            return rows.extend(Some(node).filter(is_allowed));
        };
        let all = &self.rows[group.places.start as usize..group.places.end as usize];
        // Of rows that tie, the first win.
        let most = if group.are_copies { k } else { all.len() };
        rows.extend(all.iter().copied().filter(is_allowed).take(most));
    }

    fn group(&self, node: u32) -> Option<&Group> {
        let at = || self.groups.partition_point(|group| group.first < node);
        self.is_shared(node).then(|| &self.groups[at()])
    }
}

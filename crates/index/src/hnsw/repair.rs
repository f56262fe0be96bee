//! Making sure that links lead from the entries to every row.
//!
//! A row can lose its last link to a nearer one, and a cluster its last link from outside.

use rayon::prelude::*;
use sheaf_core::{Bitmap, Error, Result};
use sheaf_kernels::{
    background::give_way_at,
    graph::{Links, NO_ROW},
};

use super::wire::Wirer;

/// A walk for a row's own vector ends among its nearest, so one of so many must link to it.
const NEAR_HOSTS: usize = 2;

/// The rows that links lead to, and for each the row that one such way comes by.
struct Tree<'a> {
    links: &'a Links,
    parents: Vec<u32>,
    /// In the order that they were reached.
    rows: Vec<u32>,
}

impl Tree<'_> {
    fn has(&self, row: u32) -> bool {
        self.parents[row as usize] != NO_ROW
    }

    /// Adds `row`, and all that it leads to.
    fn grow(&mut self, row: u32, parent: u32) {
        if self.has(row) {
            return;
        }
        let mut next = self.rows.len();
        self.parents[row as usize] = parent;
        self.rows.push(row);
        while let Some(&parent) = self.rows.get(next) {
            give_way_at(next);
            for link in self.links.of(parent) {
                if !self.has(link) {
                    self.parents[link as usize] = parent;
                    self.rows.push(link);
                }
            }
            next += 1;
        }
    }

    /// The links that `host` keeps if it takes one more; `None` if the tree needs all that it has.
    fn room_at(&self, host: u32) -> Option<Vec<u32>> {
        let mut links = Vec::from_iter(self.links.of(host));
        if links.len() == self.links.degree() {
            let is_spare = |link: &u32| self.parents[*link as usize] != host;
            links.remove(links.iter().rposition(is_spare)?);
        }
        Some(links)
    }
}

impl Wirer<'_> {
    /// Links back to each row that its nearest links have passed over, as they do with outliers.
    /// A row that has no room gives up the link that most others have too.
    pub fn link_back(&mut self) -> Result<()> {
        let (nodes, links, rows) = (self.nodes, self.links, 0..self.links.rows() as u32);
        let neglected = rows.clone().into_par_iter().filter_map(|row| {
            let near = nodes.by_key(row, &Vec::from_iter(links.of(row)));
            let mut hosts = near.iter().take(NEAR_HOSTS);
            let is_linked = hosts.any(|host| links.of(host.1).any(|link| link == row));
            Some((near.first().filter(|_| !is_linked)?.1, row))
        });
        let mut neglected: Vec<(u32, u32)> = neglected.collect();
        neglected.sort_unstable();
        let mut incoming = vec![0_u32; links.rows()];
        let rows = rows.inspect(|&row| give_way_at(row as usize));
        (rows.flat_map(|row| links.of(row))).for_each(|link| incoming[link as usize] += 1);
        let mut hosts = Vec::new();
        for group in neglected.chunk_by(|a, b| a.0 == b.0) {
            let host = group[0].0;
            give_way_at(hosts.len());
            // Most of its slots stay with the links that lead a walk on.
            let guests = group.iter().map(|it| it.1).take(links.degree() / 4);
            let mut own = Vec::from_iter(links.of(host));
            while own.len() + guests.len() > links.degree()
                && let Some(at) = (0..own.len()).max_by_key(|&at| incoming[own[at] as usize])
            {
                incoming[own.remove(at) as usize] -= 1;
            }
            own.extend(guests.inspect(|&guest| incoming[guest as usize] += 1));
            links.set(host, &own);
            hosts.push(host);
        }
        self.held.relink(links, &hosts)
    }

    /// Links to each of `members` that no walk could reach, from the nearest row that has room.
    pub fn repair(&mut self, members: &Bitmap) -> Result<()> {
        let mut tree = Tree {
            links: self.links,
            parents: vec![NO_ROW; members.rows()],
            rows: Vec::with_capacity(members.count()),
        };
        (self.links.entries().iter()).for_each(|&entry| tree.grow(entry, entry));
        let mut rows = members.iter().map(|row| row as u32);
        loop {
            let lost = rows.by_ref().filter(|&row| !tree.has(row));
            let lost = Vec::from_iter(lost.take(self.batch_rows()));
            if lost.is_empty() {
                return Ok(());
            }
            let mut hosts = Vec::new();
            for (&row, found) in lost.iter().zip(self.candidates(&lost)?) {
                if tree.has(row) {
                    continue;
                }
                // The row that was reached last is nobody's parent, and so has room.
                let mut near = found
                    .iter()
                    .map(|it| it.row)
                    .chain(tree.rows.last().copied());
                let room = near.find_map(|host| Some((host, tree.room_at(host)?)));
                let (host, mut links) = room.ok_or_else(|| Error::internal("a graph is full"))?;
                links.push(row);
                self.links.set(host, &links);
                hosts.push(host);
                tree.grow(row, host);
            }
            hosts.sort_unstable();
            hosts.dedup();
            self.held.relink(self.links, &hosts)?;
        }
    }
}

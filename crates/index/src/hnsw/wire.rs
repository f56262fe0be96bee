//! Giving rows their links, a batch at a time.
//!
//! The rows of a batch walk the graph as it was before them, all at once and on the device. Each picks
//! its links among the nodes that it reached, and those link back. So no thread waits for another, and
//! the graph is the same however many there are.

use rand::{SeedableRng, rngs::StdRng, seq::SliceRandom};
use rayon::prelude::*;
use sheaf_core::{Bitmap, Error, Result, Wiring};
use sheaf_kernels::{
    background::give_way_at,
    graph::{HeldGraph, Links, Nodes, Reached, Walk},
};

use crate::Halt;

/// By how much nearer to a candidate a link must be to stand in for it, as a ratio of squares.
pub const SLACK: f32 = 1.1;
/// Rows of a batch do not see each other, so it is a small share of the rows linked before it.
const BATCH_SHARE: usize = 8;
const MIN_BATCH_ROWS: usize = 16;
/// The candidates of a batch, which bounds its memory and how long a query may wait for the cores.
const BATCH_CANDIDATES: usize = 1 << 20;
/// Rows that get long links at once, which bounds that wait too.
const BRIDGE_ROWS: usize = 256;

/// A graph in the making.
pub struct Wirer<'a> {
    pub wiring: Wiring,
    pub nodes: &'a Nodes,
    pub links: &'a Links,
    pub held: &'a mut dyn HeldGraph,
    pub halt: &'a Halt,
}

impl Wirer<'_> {
    /// Links those `members` that have no links, and gives their number.
    pub fn link_the_rest(&mut self, members: &Bitmap) -> Result<usize> {
        let rows = members.iter().map(|row| row as u32);
        let rest = rows.filter(|&row| self.links.of(row).next().is_none());
        // Walks find the entries whether or not those have links, so they must be the first to get any.
        let (entries, mut rest): (Vec<_>, Vec<_>) =
            rest.partition(|row| self.links.entries().binary_search(row).is_ok());
        rest.shuffle(&mut StdRng::seed_from_u64(1));
        self.link(&entries)?;
        let mut done = 0;
        while done < rest.len() {
            let count = (done / BATCH_SHARE).clamp(MIN_BATCH_ROWS, self.batch_rows());
            let batch = &rest[done..rest.len().min(done + count)];
            self.link(batch)?;
            done += batch.len();
        }
        Ok(entries.len() + rest.len())
    }

    /// The most rows that walk at once.
    pub fn batch_rows(&self) -> usize {
        BATCH_CANDIDATES / (self.wiring.ef_construction as usize).max(64)
    }

    /// For each of `rows`, the nearest nodes that a walk finds.
    pub fn candidates(&self, rows: &[u32]) -> Result<Vec<Vec<Reached>>> {
        self.check_halt()?;
        let walkers = Vec::from_iter(rows.iter().map(|&row| self.nodes.walker(row)));
        let beam = self.wiring.ef_construction.max(self.wiring.m) as usize;
        let walk = Walk {
            beam,
            depth: beam,
            allowed: None,
        };
        self.held.walk(&walkers, walk)
    }

    fn check_halt(&self) -> Result<()> {
        match self.halt.is_raised() {
            true => Err(Error::unavailable("the build of a graph was called off")),
            false => Ok(()),
        }
    }

    fn link(&mut self, batch: &[u32]) -> Result<()> {
        let (nodes, links) = (self.nodes, self.links);
        let (found, most) = (self.candidates(batch)?, self.wiring.m as usize);
        let back = batch.par_iter().zip(found).flat_map_iter(|(&row, found)| {
            let candidates = Vec::from_iter(found.iter().map(|it| (it.key, it.row)));
            let mut chosen = Vec::with_capacity(most);
            nodes.choose(row, &candidates, (most, SLACK), &mut chosen);
            links.set(row, &chosen);
            chosen.into_iter().map(move |link| (link, row))
        });
        self.add(back.collect(), batch)
    }

    /// Links each of `rows` with some of `sparse`, as if those were all that the graph had.
    ///
    /// A build's first rows get such long links, which lead from cluster to cluster. Rows that join a
    /// full graph do not, so overwrites would wear them away.
    pub fn bridge(&mut self, rows: &[u32], sparse: &[u32]) -> Result<()> {
        let (nodes, wiring) = (self.nodes, self.wiring);
        for rows in rows.chunks(BRIDGE_ROWS) {
            self.check_halt()?;
            let pairs = rows.par_iter().flat_map_iter(|&row| {
                let (mut candidates, mut chosen) = (nodes.by_key(row, sparse), Vec::new());
                candidates.truncate(wiring.ef_construction as usize);
                nodes.choose(row, &candidates, (wiring.m as usize, SLACK), &mut chosen);
                (chosen.into_iter()).flat_map(move |link| [(row, link), (link, row)])
            });
            self.add(pairs.collect(), &[])?;
        }
        Ok(())
    }

    /// Links the first of each of `pairs` to the second. A row that is full picks again.
    /// The device takes over these changes, and those to the rows of `batch`.
    fn add(&mut self, mut pairs: Vec<(u32, u32)>, batch: &[u32]) -> Result<()> {
        let (nodes, links, degree) = (self.nodes, self.links, self.wiring.degree());
        pairs.par_sort_unstable_by(|a, b| {
            give_way_at(a.1.wrapping_add(b.0) as usize);
            a.cmp(b)
        });
        pairs.dedup();
        let groups = pairs.par_chunk_by(|a, b| a.0 == b.0);
        let changed = groups.map_init(Vec::new, |own, group| {
            let row = group[0].0;
            own.clear();
            own.extend(links.of(row));
            let newcomers = group.iter().map(|it| it.1);
            own.extend(newcomers.filter(|&new| links.of(row).all(|link| link != new)));
            if own.len() > degree {
                let candidates = nodes.by_key(row, own);
                own.clear();
                nodes.choose(row, &candidates, (degree, SLACK), own);
            }
            links.set(row, own);
            row
        });
        let mut changed: Vec<u32> = changed.collect();
        changed.extend(batch);
        changed.sort();
        changed.dedup();
        self.held.relink(links, &changed)
    }
}

//! The walk of a graph on a processor.
//!
//! It waits for memory more than it computes. So it asks for all the codes that a node links to
//! before it reads any, for the start of those that the next node links to, and for a node's links as
//! soon as the node enters the beam.

use std::sync::{
    Arc,
    atomic::{AtomicU64, Ordering::Relaxed},
};

use rayon::prelude::*;
use sheaf_core::{Error, Result};

use super::{
    HeldGraph, Links, MAX_DEGREE, NO_ROW, Nodes, Reached, Walk, Walker, beam::Beam, dots::Dots,
};
use crate::{
    background::give_way,
    simd::{Level, prefetch, with_simd},
};

/// Walks that one thread takes at once, at least and at most.
const TASK_WALKS: (usize, usize) = (4, 256);
/// With so many walks to an entry, those that start alike are worth putting side by side.
const WALKS_TO_SORT: usize = 2;
/// The table of nodes met has a slot for each link of so many nodes more than the beam holds.
const SPARE_NODES: usize = 48;
/// What is asked for of a code that may be read next.
const AHEAD_BYTES: usize = 128;

/// A graph that counts as held by a processor until it is dropped.
pub(crate) struct CpuGraph {
    level: Level,
    nodes: Arc<Nodes>,
    links: Arc<Links>,
    held_bytes: Arc<AtomicU64>,
}

impl CpuGraph {
    pub fn new(
        level: Level,
        nodes: &Arc<Nodes>,
        links: &Arc<Links>,
        held_bytes: Arc<AtomicU64>,
    ) -> Result<Self> {
        if nodes.rows() != links.rows() {
            return Err(Error::invalid(
                "a graph's nodes and links are of other rows",
            ));
        }
        held_bytes.fetch_add(nodes.bytes() + links.bytes(), Relaxed);
        Ok(Self {
            level,
            nodes: nodes.clone(),
            links: links.clone(),
            held_bytes,
        })
    }

    /// Walks from one entry read many of the same nodes, and then find them in the cache.
    fn are_sorted(&self, walkers: &[Walker<'_>]) -> bool {
        walkers.len() >= WALKS_TO_SORT * self.links.entries().len()
    }

    fn order_of(&self, walkers: &[Walker<'_>]) -> Vec<usize> {
        let (entries, mut order) = (self.links.entries(), Vec::from_iter(0..walkers.len()));
        if self.are_sorted(walkers) {
            let nearest = walkers.par_iter().map(|walker| {
                give_way();
                let mut best = (f32::INFINITY, 0);
                with_simd!(self.level, |simd| {
                    simd.all_keys(&self.nodes, walker, entries, |row, key| {
                        best = if key < best.0 { (key, row) } else { best };
                        true
                    })
                });
                best.1
            });
            let nearest: Vec<u32> = nearest.collect();
            order.sort_unstable_by_key(|&at| nearest[at]);
        }
        order
    }

    #[inline(always)]
    fn fill(
        &self,
        simd: impl Dots,
        walker: &Walker<'_>,
        is_cold: bool,
        beam: &mut Beam,
        met: &mut Met,
    ) {
        give_way();
        let (nodes, links) = (self.nodes.as_ref(), self.links.as_ref());
        simd.all_keys(nodes, walker, links.entries(), |row, key| {
            if row != walker.skip {
                beam.offer(row, key);
            }
            true
        });
        let (mut fresh, mut ahead) = ([0; MAX_DEGREE], [0; MAX_DEGREE]);
        while let Some(row) = beam.open() {
            let is_fresh = |link| met.is_new(link) & (link != walker.skip);
            let fresh = gather(links.of(row), is_fresh, &mut fresh);
            fresh.iter().for_each(|&link| nodes.prefetch(link));
            if is_cold && let Some(next) = beam.peek() {
                let ahead = gather(links.of(next), |link| *met.slot(link) != link, &mut ahead);
                (ahead.iter()).for_each(|&link| nodes.prefetch_some(link, AHEAD_BYTES));
            }
            simd.all_keys(nodes, walker, fresh, |row, key| {
                if beam.offer(row, key) {
                    prefetch(links.slots(row));
                }
                true
            });
        }
    }
}

/// Those of `links` that `pass`, gathered in `room` with no branch that could be mispredicted.
#[inline(always)]
fn gather(
    links: impl Iterator<Item = u32>,
    mut pass: impl FnMut(u32) -> bool,
    room: &mut [u32; MAX_DEGREE],
) -> &[u32] {
    let mut count = 0;
    for link in links {
        room[count % MAX_DEGREE] = link;
        count += usize::from(pass(link));
    }
    &room[..count]
}

impl Drop for CpuGraph {
    fn drop(&mut self) {
        self.held_bytes.fetch_sub(self.bytes(), Relaxed);
    }
}

impl HeldGraph for CpuGraph {
    fn bytes(&self) -> u64 {
        self.nodes.bytes() + self.links.bytes()
    }

    /// It reads the very links that were changed.
    fn relink(&mut self, links: &Links, _: &[u32]) -> Result<()> {
        match std::ptr::eq(links, self.links.as_ref()) {
            true => Ok(()),
            false => Err(Error::invalid("a graph was relinked with another's links")),
        }
    }

    fn links(&self) -> Result<Arc<Links>> {
        Ok(self.links.clone())
    }

    fn walk(&self, walkers: &[Walker<'_>], walk: Walk<'_>) -> Result<Vec<Vec<Reached>>> {
        walk.check(walkers, self.nodes.rows(), self.nodes.code_bytes())?;
        let is_allowed =
            |it: &Reached| walk.allowed.is_none_or(|all| all.contains(it.row as usize));
        let is_cold = !self.are_sorted(walkers);
        let run = |task: &[usize]| {
            let mut beam = Beam::new(walk.beam);
            let mut met = Met::new((walk.beam + SPARE_NODES) * self.links.degree());
            Vec::from_iter(task.iter().map(|&at| {
                beam.clear();
                met.clear();
                let (walker, beam, met) = (&walkers[at], &mut beam, &mut met);
                with_simd!(self.level, |simd| self
                    .fill(simd, walker, is_cold, beam, met));
                let mut reached = Vec::with_capacity(walk.depth.min(walk.beam));
                reached.extend(beam.reached().filter(is_allowed).take(walk.depth));
                reached
            }))
        };
        let order = self.order_of(walkers);
        let share = walkers.len() / (4 * rayon::current_num_threads());
        let found = match share.clamp(TASK_WALKS.0, TASK_WALKS.1) {
            task if task >= walkers.len() => run(&order),
            task => order.par_chunks(task).flat_map_iter(run).collect(),
        };
        let mut results = vec![Vec::new(); walkers.len()];
        (order.iter().zip(found)).for_each(|(&at, found)| results[at] = found);
        Ok(results)
    }
}

/// Rows that were met, each in the one slot that its hash names. It forgets a row when another
/// takes the slot, and so stays in a near cache however large the graph is.
struct Met {
    slots: Vec<u32>,
    shift: u32,
}

impl Met {
    fn new(slots: usize) -> Self {
        let slots = slots.next_power_of_two();
        Self {
            slots: vec![NO_ROW; slots],
            shift: u32::BITS - slots.ilog2(),
        }
    }

    fn clear(&mut self) {
        self.slots.fill(NO_ROW);
    }

    #[inline(always)]
    fn slot(&mut self, row: u32) -> &mut u32 {
        &mut self.slots[(row.wrapping_mul(0x9e37_79b1) >> self.shift) as usize]
    }

    #[inline(always)]
    fn is_new(&mut self, row: u32) -> bool {
        std::mem::replace(self.slot(row), row) != row
    }
}

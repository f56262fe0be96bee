//! The choice of a node's links among candidates.
//!
//! It takes a node's bias for half the square of its length. A walker's key is then half the square
//! of its distance, less its own bias.

use super::{Nodes, dots::Dots};
use crate::{
    background::give_way,
    simd::{Level, with_simd},
};

impl Nodes {
    /// The distinct `rows`, other than `own`, nearest to `own` first, each with its key.
    pub fn by_key(&self, own: u32, rows: &[u32]) -> Vec<(f32, u32)> {
        give_way();
        let mut keyed = Vec::with_capacity(rows.len());
        rows.iter().for_each(|&row| self.prefetch(row));
        with_simd!(Level::best(), |simd| {
            simd.all_keys(self, &self.walker(own), rows, |row, key| {
                keyed.push((key, row));
                true
            })
        });
        keyed.sort_unstable_by(|a, b| a.0.total_cmp(&b.0).then(a.1.cmp(&b.1)));
        keyed.dedup_by_key(|it| it.1);
        keyed.retain(|it| it.1 != own);
        keyed
    }

    /// Adds `candidates`, which are in order of their key for `own`, to its `links`, until there are
    /// `most`. It passes over one that a link stands in for: the square of their distance, times
    /// `slack`, is under that from `own`. So links point different ways.
    pub fn choose(
        &self,
        own: u32,
        candidates: &[(f32, u32)],
        (most, slack): (usize, f32),
        links: &mut Vec<u32>,
    ) {
        give_way();
        let bias = |row: u32| self.terms()[row as usize].bias;
        with_simd!(Level::best(), |simd| {
            for (at, &(key, row)) in candidates.iter().enumerate() {
                if links.len() >= most {
                    break;
                }
                if let Some(&(_, ahead)) = candidates.get(at + 2) {
                    self.prefetch(ahead);
                }
                let bound = (key + bias(own)) / slack - bias(row);
                let is_apart = |link, key| link != row && key >= bound;
                if simd.all_keys(self, &self.walker(row), links, is_apart) {
                    links.push(row);
                }
            }
        });
    }
}

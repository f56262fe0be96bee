//! Measuring a graph against exact search: walks with ever wider beams, until they miss next to nothing.
//!
//! Twins count as one row, both as queries and as neighbours. A row would find its copies at no cost,
//! which says nothing of a real query. The k nearest rows lie in no more than k nodes.

use rayon::prelude::*;
use sheaf_core::Result;
use sheaf_kernels::{
    Device, Rows,
    background::give_way,
    distance,
    graph::{MAX_BEAM, Walk},
};

use super::Graph;
use crate::{
    curve::{Curve, Effort, Level, exact_nanos, trusted},
    trials::{self, Trial},
};

/// From one beam that is walked to the next, and from one that the curve lists to the next.
const WALKED_GROWTH: f32 = 1.5;
const LISTED_GROWTH: f32 = 1.03;
/// No wider beam is tried for a k that has reached this.
const ENOUGH_RECALL: f32 = 0.9975;
/// A depth may lose so much of what the beam misses anyway.
const DEPTH_LOSS: f32 = 0.05;

/// An effort that was walked, and the recall that it can be trusted for.
type Rung = (f32, Effort);

impl Graph {
    /// The curve of its `rows` for `queries`. If those are rows, `selves` says which.
    pub fn measure(
        &self,
        device: &dyn Device,
        rows: Rows<'_>,
        queries: Rows<'_>,
        selves: &[u32],
    ) -> Result<Curve> {
        let (mut levels, members) = (Vec::new(), &self.twins.members());
        for trial in trials::of(
            device,
            self.coding.metric,
            rows,
            members,
            queries,
            (selves, 0),
        )? {
            let ladders = self.climb(&trial, rows, selves)?;
            let level = |(&k, rungs): (&usize, Vec<Rung>)| Level {
                k,
                efforts: between(&rungs),
            };
            levels.extend(trial.ks.iter().zip(ladders).map(level));
        }
        Ok(Curve(levels))
    }

    /// The rungs for each k of `trial`.
    fn climb(&self, trial: &Trial<'_>, rows: Rows<'_>, selves: &[u32]) -> Result<Vec<Vec<Rung>>> {
        let (coded, metric) = (self.coding.queries(trial.queries), self.coding.metric);
        let walker = |at| self.walker(&coded, at, selves.get(at).copied());
        let walkers = Vec::from_iter((0..trial.queries.len()).map(walker));
        let (mut ladders, mut beam) = (vec![Vec::<Rung>::new(); trial.ks.len()], trial.ks[0]);
        loop {
            let effort = Effort {
                reach: beam as f32,
                depth: 0,
            };
            let is_done = |rungs: &Vec<Rung>| rungs.last().is_some_and(|it| it.0 >= ENOUGH_RECALL);
            // A single neighbour is missed by bad luck alone, long after ten are found well.
            if ladders.last().is_some_and(is_done)
                || self.nanos(effort, rows.dimensions) > exact_nanos(rows.len(), rows.dimensions)
            {
                return Ok(ladders);
            }
            let walk = Walk {
                beam,
                depth: beam,
                allowed: None,
            };
            let beams = self.held.walk(&walkers, walk)?;
            for (&k, rungs) in trial.ks.iter().zip(&mut ladders).filter(|it| *it.0 <= beam) {
                let finds = beams.par_iter().enumerate().map(|(at, reached)| {
                    give_way();
                    // A real query among near twins has their node first in its beam.
                    let is_mixed = selves.get(at).is_some_and(|&own| self.twins.is_mixed(own));
                    let found = (u32::from(is_mixed)..beam as u32).zip(reached);
                    let found = found.map(|(rank, node)| (rank, node.row));
                    let query = trial.queries.row(at);
                    let distance = |row: u32| distance(metric, query, rows.row(row as usize));
                    let candidates = found.clone().map(|it| it.1);
                    let right = trials::right_rows(candidates, &trial.truths[at], k, distance);
                    let finds = found.filter(|it| right.binary_search(&it.1).is_ok());
                    Vec::from_iter(finds.map(|it| it.0 as usize).take(k))
                });
                rungs.push(rung(k, beam, &finds.collect::<Vec<_>>()));
            }
            if beam == MAX_BEAM {
                return Ok(ladders);
            }
            let next_k = trial.ks.iter().copied().find(|&k| k > beam);
            beam = ((beam as f32 * WALKED_GROWTH).ceil() as usize).min(next_k.unwrap_or(MAX_BEAM));
        }
    }
}

/// The rung of one `beam`, from the ranks at which each query found neighbours.
fn rung(k: usize, beam: usize, finds: &[Vec<usize>]) -> Rung {
    let mut ranks = finds.concat();
    let missed = k * finds.len() - ranks.len();
    let kept = ranks
        .len()
        .saturating_sub((DEPTH_LOSS * missed as f32) as usize);
    let last = kept
        .checked_sub(1)
        .map(|at| *ranks.select_nth_unstable(at).1);
    let depth = last.map_or(0, |rank| rank + 1).max(k);
    let counts = finds
        .iter()
        .map(|ranks| ranks.partition_point(|&rank| rank < depth) as u64);
    let sums = [counts.clone().sum(), counts.map(|it| it * it).sum()];
    let reach = beam as f32;
    (trusted(k, finds.len(), sums), Effort { reach, depth })
}

/// Rising efforts for `rungs` and the beams between them, where misses fall as a power of the beam.
fn between(rungs: &[Rung]) -> Vec<Rung> {
    let mut efforts = Vec::from_iter(rungs.first().copied());
    for &(recall, effort) in rungs.iter().skip(1) {
        let (least, from) = efforts[efforts.len() - 1];
        if recall <= least {
            continue;
        }
        let mut reach = from.reach;
        while reach < effort.reach {
            reach = (reach * LISTED_GROWTH).ceil().min(effort.reach);
            let way = (reach / from.reach).log(effort.reach / from.reach);
            let missed = (1.0 - least) * ((1.0 - recall) / (1.0 - least)).powf(way);
            let more = way * effort.depth.saturating_sub(from.depth) as f32;
            let depth = from.depth + more.ceil() as usize;
            efforts.push((1.0 - missed, Effort { reach, depth }));
        }
    }
    efforts
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn misses_fall_as_a_power_between_rungs_and_a_worse_rung_is_passed_over() {
        let rung = |recall, reach, depth| (recall, Effort { reach, depth });
        let efforts = between(&[
            rung(0.6, 10.0, 10),
            rung(0.5, 15.0, 10),
            rung(0.9, 40.0, 14),
        ]);
        let (recall, effort) = efforts[10];
        assert_eq!((effort.reach, effort.depth), (20.0, 12));
        assert!((recall - 0.8).abs() < 1e-5);
        assert!(efforts.is_sorted_by(|a, b| a.0 < b.0 && a.1.reach < b.1.reach));
    }
}

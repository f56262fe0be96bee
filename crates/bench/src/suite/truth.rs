//! The true neighbours of some queries, by scoring every row in f32 on the host as it is made.

use anyhow::{Result, ensure};
use sheaf_core::{Bitmap, Hit, Metric, PointId, VectorSpec, merge_top_k};
use sheaf_index::Collection;
use sheaf_kernels::{Ranker, Rows, Shortlist, normalize};

use crate::search::distance_to;

pub struct Truth {
    spec: VectorSpec,
    k: usize,
    queries: Vec<f32>,
    nearest: Vec<Vec<Hit>>,
    /// The rows that it has seen. A row's id is its position.
    pub rows: usize,
}

impl Truth {
    pub fn new(spec: VectorSpec, k: usize, queries: &[f32]) -> Self {
        Self {
            spec,
            k,
            queries: as_stored(spec, queries.to_vec()),
            nearest: vec![Vec::new(); queries.len() / spec.dimensions],
            rows: 0,
        }
    }

    /// Takes in the next rows.
    pub fn add(&mut self, values: Vec<f32>) {
        let (values, dimensions) = (&as_stored(self.spec, values), self.spec.dimensions);
        let rows = Rows { values, dimensions };
        let ranker = Ranker {
            metric: self.spec.metric,
            rows,
            allowed: &Bitmap::full(rows.len()),
            k: self.k,
        };
        let queries = Rows {
            values: &self.queries,
            dimensions,
        };
        let found = ranker.rank(queries, &vec![Shortlist::All; queries.len()]);
        for (best, found) in self.nearest.iter_mut().zip(found) {
            let hits = found.iter().map(|it| Hit {
                distance: it.distance,
                id: PointId::Integer(self.rows as u64 + u64::from(it.row)),
            });
            merge_top_k(best, hits, self.k);
        }
        self.rows += rows.len();
    }

    /// How many of `hits` are among the nearest of the query `at`. A tie with the last counts.
    ///
    /// An answer that no search may give is an error, and so is a miss by one that `is_exact`.
    pub fn mark(&self, of: &Collection, at: usize, hits: &[Hit], is_exact: bool) -> Result<usize> {
        let (nearest, dimensions) = (&self.nearest[at], self.spec.dimensions);
        ensure!(
            hits.len() == self.k && hits.is_sorted_by(|a, b| a < b),
            "the answer to query {at} is not {} distinct points in order",
            self.k
        );
        for hit in hits {
            let truly = distance_to(of, &self.queries[at * dimensions..][..dimensions], hit.id)?;
            ensure!(
                hit.distance == truly,
                "query {at} found point {} at a distance of {}, which lies at {truly}",
                hit.id,
                hit.distance
            );
        }
        ensure!(
            !is_exact || hits == nearest,
            "exact search missed one of the nearest of query {at}"
        );
        let last = nearest[self.k - 1].distance;
        Ok(hits.iter().filter(|hit| hit.distance <= last).count())
    }
}

fn as_stored(spec: VectorSpec, mut values: Vec<f32>) -> Vec<f32> {
    if spec.metric == Metric::Cosine {
        values.chunks_mut(spec.dimensions).for_each(normalize);
    }
    values
}

#[cfg(test)]
mod tests {
    use std::sync::Arc;

    use sheaf_core::{Codes, Payload, Points};
    use sheaf_kernels::Cpu;

    use super::*;
    use crate::search::Built;

    #[test]
    fn a_miss_lowers_the_recall_and_a_false_answer_is_an_error() {
        let spec = VectorSpec::new(1, Metric::Euclid).unwrap();
        let (mut points, mut truth) = (Points::default(), Truth::new(spec, 2, &[0.0]));
        for (id, x) in (0..).zip([5.0, 1.0, 3.0, 2.0]) {
            (points.push(&spec, PointId::Integer(id), &[x], Payload::new())).unwrap();
            truth.add(vec![x]);
        }
        let mut points = Some(points);
        let built = Built::fill(spec, Arc::new(Cpu::new()), &Cpu::new(), Codes::Flat, || {
            Ok(points.take())
        });
        let collection = built.unwrap().collection;
        let mark = |hits: &[(u64, f32)], is_exact| {
            let hits = Vec::from_iter(hits.iter().map(|&(id, distance)| Hit {
                distance,
                id: PointId::Integer(id),
            }));
            truth.mark(&collection, 0, &hits, is_exact).ok()
        };
        assert_eq!(mark(&[(1, 1.0), (3, 2.0)], true), Some(2));
        assert_eq!(mark(&[(1, 1.0), (2, 3.0)], false), Some(1));
        assert_eq!(mark(&[(1, 1.0), (2, 3.0)], true), None);
        for wrong in [&[(1, 1.0), (2, 2.0)][..], &[(1, 1.0); 2], &[(1, 1.0)]] {
            assert_eq!(mark(wrong, false), None, "{wrong:?}");
        }
    }
}

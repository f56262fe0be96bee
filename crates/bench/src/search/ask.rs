//! Timing the queries, and marking their answers.

use std::time::Duration;

use anyhow::{Context, Result, ensure};
use sheaf_core::{Hit, Include, PointId};
use sheaf_index::Collection;
use sheaf_kernels::distance;

use super::{K, timed};
use crate::dataset::Dataset;

/// Queries that an exact index is also asked one at a time, at most.
const SINGLE_QUERIES: usize = 1_000;
/// An approximate index answers so quickly that it is timed so many times, and the best counts.
const APPROXIMATE_PASSES: usize = 3;

pub struct Answers {
    pub found: Vec<Vec<Hit>>,
    pub qps_single: f64,
    pub qps_batch: f64,
}

/// Searches for `recall`, in batches and singly, and checks that the two agree.
pub fn time(
    collection: &Collection,
    dataset: &Dataset,
    recall: f32,
    batch_queries: usize,
) -> Result<Answers> {
    let (passes, singles) = match recall < 1.0 {
        true => (APPROXIMATE_PASSES, usize::MAX),
        false => (1, SINGLE_QUERIES),
    };
    let search = |queries| collection.search_for(queries, K, recall);
    let (queries, dimensions) = (&dataset.queries, dataset.spec.dimensions);
    let (mut batch, mut single, mut found) = (Duration::MAX, Duration::MAX, Vec::new());
    for _ in 0..passes {
        let (mut together, mut alone) = (Duration::ZERO, Duration::ZERO);
        found.clear();
        for queries in queries.chunks(batch_queries.saturating_mul(dimensions)) {
            found.extend(timed(&mut together, || search(queries))?);
        }
        for (row, query) in queries.chunks(dimensions).take(singles).enumerate() {
            ensure!(
                timed(&mut alone, || search(query))?[0] == found[row],
                "query {row} has another answer alone than in a batch"
            );
        }
        (batch, single) = (batch.min(together), single.min(alone));
    }
    Ok(Answers {
        qps_single: found.len().min(singles) as f64 / single.as_secs_f64(),
        qps_batch: found.len() as f64 / batch.as_secs_f64(),
        found,
    })
}

/// The share of the truth that was `found`. A tie with the tenth counts.
pub fn recall(collection: &Collection, dataset: &Dataset, found: &[Vec<Hit>]) -> Result<f64> {
    let (queries, mut right) = (dataset.queries.chunks(dataset.spec.dimensions), 0);
    for ((query, hits), truth) in queries.zip(found).zip(&dataset.truth) {
        let last = distance_to(collection, query, truth[K - 1])?;
        let is_right = |hit: &&Hit| truth.contains(&hit.id) || hit.distance == last;
        right += hits.iter().filter(is_right).count();
    }
    Ok(right as f64 / (K * found.len()) as f64)
}

pub fn distance_to(collection: &Collection, query: &[f32], id: PointId) -> Result<f32> {
    let include = Include {
        vector: true,
        payload: false,
    };
    let vector = collection
        .get(&[id], include)
        .pop()
        .and_then(|point| point.vector);
    let vector = vector.with_context(|| format!("the collection lost row {id}"))?;
    Ok(distance(collection.spec().metric, query, &vector))
}

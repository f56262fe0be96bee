//! The neighbour graph of a collection. `docs/knn.md` is its manual.
//!
//! Each member cuts its points into `block`s. In each of the `rounds`, one block of every member
//! goes once round the ring, and each stop adds the nearest of its own rows. Rows and codes never
//! move, and a member holds one block at a time, so memory does not grow with the collection.

mod block;
mod rounds;

use serde_json::json;
use sheaf_collective::Sum;
use sheaf_core::{
    Edge, Hit, PointId, Result, VectorSpec,
    job::{Knn, Near},
};

use self::rounds::Rounds;
pub(super) use self::rounds::need_for;
use super::{
    edges::Spool,
    task::{Outcome, Task},
};
use crate::{background::Need, read::ring_error};

/// What [`Task::neighbours`] reserves.
pub(super) fn need(vectors: VectorSpec, k: usize) -> Need {
    need_for(vectors, Near::Nearest(k))
}

impl Task {
    /// Gives `take` the `k` nearest of each of this member's rows, some rows at a time and in order,
    /// with the number of the first. Every member must call it.
    pub async fn neighbours(
        &self,
        k: usize,
        recall: f32,
        mut take: impl FnMut(usize, Vec<Vec<Hit>>) -> Result<()>,
    ) -> Result<()> {
        let near = Near::Nearest(k);
        let mut rounds = Rounds::new(self, Knn { near, recall })?;
        while let Some((first_row, hits)) = rounds.next().await? {
            take(first_row, hits)?;
        }
        Ok(())
    }
}

pub(super) async fn run(task: &Task, knn: Knn) -> Result<Outcome> {
    let (metric, ids) = (task.listed.spec.metric, task.rows.ids());
    let (mut rounds, mut spool) = (Rounds::new(task, knn)?, Spool::new(&task.worker)?);
    let mut count = 0;
    while let Some((first_row, hits)) = rounds.next().await? {
        let mut edges = Vec::new();
        for (&target, hits) in ids[first_row..].iter().zip(hits) {
            // Both points of a pair under a threshold find the other. The lower id keeps it.
            let is_kept = |hit: &Hit| matches!(knn.near, Near::Nearest(_)) || hit.id > target;
            edges.extend(hits.into_iter().filter(is_kept).map(|hit| Edge {
                source: hit.id,
                target,
                score: metric.score(hit.distance),
            }));
        }
        count += edges.len() as u64;
        spool.append(task, edges).await?;
    }
    let has_uuids = matches!(ids.last(), Some(PointId::Uuid(_)));
    let mut sums = vec![count, has_uuids.into()];
    (task.operation().allreduce(&mut sums, Sum).await).map_err(ring_error)?;
    let mut outcome = Outcome::summary(json!({
        "points": task.counts.iter().sum::<u64>(),
        "edges": sums[0],
        "metric": metric,
        "has_uuids": sums[1] > 0,
    }));
    outcome.edges = Some(spool);
    Ok(outcome)
}

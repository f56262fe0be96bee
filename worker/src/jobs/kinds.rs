//! The kinds of job.

use sheaf_core::{Result, VectorSpec, job::JobSpec};

use super::{
    gnn, knn,
    task::{Outcome, Task},
};
use crate::{Worker, background::Need};

/// The least memory that a job takes.
#[derive(Clone, Copy)]
pub(super) struct Demand {
    /// On every member.
    pub each: Need,
    /// Of all members together, which bear it as they hold the points.
    pub spread_ram_bytes: u64,
}

impl Demand {
    /// What a member must have free that holds this `share` of the points.
    pub fn of(self, share: f64) -> Need {
        Need {
            ram_bytes: self.each.ram_bytes + (self.spread_ram_bytes as f64 * share) as u64,
            ..self.each
        }
    }
}

/// That of a job over `rows` points, or why the job is refused.
pub(super) fn need(
    worker: &Worker,
    spec: &JobSpec,
    vectors: VectorSpec,
    rows: u64,
) -> Result<Demand> {
    match spec {
        JobSpec::Knn(knn) => knn.check().map(|()| Demand {
            each: knn::need_for(vectors, knn.near),
            spread_ram_bytes: 0,
        }),
        JobSpec::Gnn(gnn) => gnn::need(worker, gnn, vectors, rows),
    }
}

/// One member's part.
pub(super) async fn run(task: &Task, spec: &JobSpec) -> Result<Outcome> {
    match spec {
        JobSpec::Knn(knn) => knn::run(task, *knn).await,
        JobSpec::Gnn(gnn) => gnn::run(task, gnn).await,
    }
}

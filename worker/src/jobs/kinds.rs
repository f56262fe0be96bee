//! The kinds of job.

use sheaf_core::{Result, VectorSpec, job::JobSpec};

use super::{
    gnn, knn,
    task::{Outcome, Task},
};
use crate::{Worker, background::Need};

/// The least memory that each member must have free for a job over `rows` points, or why the job is
/// refused.
pub(super) fn need(
    worker: &Worker,
    spec: &JobSpec,
    vectors: VectorSpec,
    rows: u64,
) -> Result<Need> {
    match spec {
        JobSpec::Knn(knn) => knn.check().map(|()| knn::need_for(vectors, knn.near)),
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

//! The kinds of job.

use sheaf_core::{Result, VectorSpec, job::JobSpec};

use super::{
    knn,
    task::{Outcome, Task},
};
use crate::{Worker, background::Need};

/// The least memory that each member must have free for a job over `rows` points, or why the job is
/// refused.
pub(super) fn need(
    _worker: &Worker,
    spec: &JobSpec,
    vectors: VectorSpec,
    _rows: u64,
) -> Result<Need> {
    match spec {
        JobSpec::Knn(knn) => knn.check().map(|()| knn::need_for(vectors, knn.near)),
    }
}

/// One member's part.
pub(super) async fn run(task: &Task, spec: &JobSpec) -> Result<Outcome> {
    match spec {
        JobSpec::Knn(knn) => knn::run(task, *knn).await,
    }
}

//! Jobs: long computations over a whole collection. `docs/jobs.md` is their manual.
//!
//! The worker that takes a job is its **coordinator**. It keeps a `record` and the uploaded inputs,
//! and has to `conduct` the job: pick a ring, agree on one place in the log, and poll each member
//! until it ends. Any other worker finds the coordinator by the job's id, and passes `requests` on.
//!
//! Each **member** of the ring has a `share`, which it drops when it is told to, or when the polls
//! stop. It runs one of the `kinds` as a `task`, and keeps the `edges` of a result in a `scratch`
//! file. Nothing of a job is in the store, so none outlives a worker that it needs.

mod calls;
mod conduct;
mod edges;
mod gnn;
mod kinds;
mod knn;
mod metrics;
mod record;
mod requests;
mod scratch;
mod share;
mod task;

use std::{
    collections::{BTreeMap, HashMap},
    sync::Arc,
};

use parking_lot::Mutex;
use prometheus::Registry;
use sheaf_core::{Error, job::MAX_RUNNING_JOBS};
use tokio::sync::Semaphore;

use self::{metrics::Metrics, record::Record, share::Share};

/// A worker's part in all jobs.
pub(crate) struct Jobs {
    /// Those that it coordinates, oldest first.
    records: Mutex<Vec<Arc<Record>>>,
    /// Those that it is a member of, by the number of their run.
    shares: Mutex<BTreeMap<u64, Arc<Share>>>,
    /// One for each share that computes.
    slots: Arc<Semaphore>,
    metrics: Metrics,
}

impl Jobs {
    pub fn new(registry: &Registry, labels: &HashMap<String, String>) -> prometheus::Result<Self> {
        Ok(Self {
            records: Mutex::default(),
            shares: Mutex::default(),
            slots: Arc::new(Semaphore::new(MAX_RUNNING_JOBS)),
            metrics: Metrics::new(registry, labels)?,
        })
    }

    /// What inputs and results take of the cache.
    pub fn file_bytes(&self) -> u64 {
        self.metrics.file_bytes.get().unsigned_abs()
    }
}

fn stopping() -> Error {
    Error::unavailable("it is stopping")
}

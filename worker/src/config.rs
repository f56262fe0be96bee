//! What a worker is told at its start.

use std::{path::PathBuf, str::FromStr, time::Duration};

use sheaf_collective::Topology;
use sheaf_core::VectorSpec;
use sheaf_service::Schedule;
use sheaf_store::{Claim, Sizes, Source};

use crate::{FileSource, Routing};

/// Who a worker is.
#[derive(Clone, Debug)]
pub struct Config {
    /// Its name in layouts.
    pub name: String,
    /// Where its peers reach it, as `HOST:PORT`.
    pub address: String,
    /// The collection to create at the index's first start.
    pub declared: Option<(String, VectorSpec)>,
    /// Where it maps vectors and payloads. Nothing there outlives the process.
    pub cache_dir: PathBuf,
    /// What it shares with the index's other workers.
    pub settings: Settings,
}

/// How an index is stored and served. Workers that disagree for a while do no harm.
#[derive(Clone, Debug, Default)]
pub struct Settings {
    /// Whose index it is.
    pub claim: Claim,
    /// What to restore if the store holds no index yet.
    pub source: Option<Source>,
    /// Files to load into the collection that it declares.
    pub files: Option<FileSource>,
    /// When the upserts and deletes that this worker takes are acknowledged.
    pub replication: Replication,
    /// How old an answer may be while the store cannot be reached.
    pub max_stale: Duration,
    /// The links that its queries are merged over, where the number of workers allows.
    pub topology: Topology,
    /// Which ring its queries go to.
    pub routing: Routing,
    /// The most that its files in the cache may take.
    pub cache_limit_bytes: Option<u64>,
    /// How long memory that a neighbour has freed must stay so to count; `None` for five minutes.
    pub freed_memory_wait: Option<Duration>,
    /// A worker's rows of a collection from which `Auto` looks for an index, however short they are.
    pub max_exact_rows: Option<u64>,
    /// What it does as the primary.
    pub upkeep: Upkeep,
}

/// When a write is acknowledged.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Replication {
    /// Once it is durable and every later read sees it.
    #[default]
    Sync,
    /// Once it is durable. Reads see it within a lease.
    Async,
}

impl FromStr for Replication {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        match text.to_ascii_lowercase().as_str() {
            "sync" => Ok(Self::Sync),
            "async" => Ok(Self::Async),
            _ => Err("expected Sync or Async".into()),
        }
    }
}

/// When checkpoints, snapshots and garbage collection happen.
#[derive(Clone, Debug)]
pub struct Upkeep {
    /// How long an object stays once the index no longer needs it.
    pub retention: Duration,
    /// When to take snapshots.
    pub schedule: Option<Schedule>,
    /// How many of those stay.
    pub keep_scheduled: usize,
    /// A tail of this many bytes brings a checkpoint.
    pub checkpoint_bytes: u64,
    /// So does one of this many entries.
    pub checkpoint_entries: u64,
    /// So does a pause this long after a write.
    pub quiet: Duration,
    /// The least retention. A worker that falls behind the boundary has to load its shards again.
    pub grace: Duration,
    /// How large objects grow.
    pub sizes: Sizes,
}

impl Default for Upkeep {
    fn default() -> Self {
        Self {
            retention: Duration::from_secs(3600),
            schedule: None,
            keep_scheduled: 7,
            checkpoint_bytes: 64 << 20,
            checkpoint_entries: 1_000,
            quiet: Duration::from_secs(2),
            grace: Duration::from_secs(5),
            sizes: Sizes::default(),
        }
    }
}

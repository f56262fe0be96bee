//! Jobs: long computations over a whole collection, which the workers run by themselves.

use std::time::Duration;

use serde::{Deserialize, Serialize};

use crate::{Edge, Error, PointId, Result, check_recall, gnn::Gnn, limits::MAX_K};

/// Jobs that one worker computes for at a time.
pub const MAX_RUNNING_JOBS: usize = 2;
/// Jobs that one worker has taken from clients, and that have yet to end.
pub const MAX_OPEN_JOBS: usize = 8;
/// Jobs that have ended, of which one worker keeps the outcome. The oldest goes first.
pub const MAX_KEPT_JOBS: usize = 16;
/// How long it keeps them.
pub const JOB_RETENTION: Duration = Duration::from_secs(3600);
/// How long a job waits for the next piece of its inputs, or to be started.
pub const JOB_INPUT_WAIT: Duration = Duration::from_secs(600);
/// Bytes of one input of a job.
pub const MAX_JOB_INPUT_BYTES: u64 = 64 << 30;

/// What a job is to do.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub enum JobSpec {
    /// Find the neighbours of every point.
    Knn(Knn),
    /// Run a graph network over them, into a new collection.
    Gnn(Gnn),
}

impl JobSpec {
    /// The name of its kind, in routes and metrics.
    pub fn kind(&self) -> &'static str {
        match self {
            Self::Knn(_) => "knn",
            Self::Gnn(_) => "gnn",
        }
    }

    /// The names of the files that must be uploaded before it starts.
    pub fn inputs(&self) -> &'static [&'static str] {
        match self {
            Self::Knn(_) => &[],
            Self::Gnn(gnn) => gnn.inputs(),
        }
    }
}

/// A neighbour graph that is asked for.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub struct Knn {
    /// Which points count as neighbours.
    pub near: Near,
    /// The share of them to find, through the collection's index. At 1 the graph is exact.
    pub recall: f32,
}

/// Which points are the neighbours of another. A point is never its own.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub enum Near {
    /// So many of the nearest, with ties broken by id.
    Nearest(usize),
    /// All that have this score, or a better one.
    Within(f32),
}

impl Knn {
    /// Holds it against the limits.
    pub fn check(&self) -> Result<()> {
        match self.near {
            Near::Nearest(k) if !(1..=MAX_K).contains(&k) => Err(Error::invalid(format!(
                "k is between 1 and {MAX_K}, not {k}"
            ))),
            Near::Within(score) if !score.is_finite() => Err(Error::invalid(format!(
                "the threshold is {score}, which is not a finite 32-bit number"
            ))),
            _ => check_recall(self.recall),
        }
    }
}

/// How far a job has come.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum JobState {
    /// It takes its inputs, and waits to be started.
    #[default]
    Waiting,
    /// The workers of one ring compute.
    Running,
    /// It has its result.
    Done,
    /// It has an error.
    Failed,
    /// A client has ended it.
    Cancelled,
}

impl JobState {
    /// Whether it will never change again.
    pub fn has_ended(self) -> bool {
        !matches!(self, Self::Waiting | Self::Running)
    }
}

/// The stage that a job is in.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Progress {
    /// Its name; empty before the first.
    pub stage: String,
    /// The points that it is done with.
    pub done: u64,
    /// All that it has to do.
    pub total: u64,
}

/// A job at one moment.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Job {
    /// What requests call it. It starts with the name of the worker that coordinates it.
    pub id: String,
    /// See [`JobSpec::kind`].
    pub kind: String,
    /// The collection that it reads.
    pub collection: String,
    /// How far it has come.
    pub state: JobState,
    /// When it was taken, in seconds since 1970.
    pub created: u64,
    /// How long it has run.
    pub seconds: f64,
    /// The workers that compute for it.
    pub workers: Vec<String>,
    /// The earliest stage that any of them is in.
    pub progress: Progress,
    /// Why it has failed.
    pub error: Option<String>,
    /// What its kind says of the result, once it is done.
    pub summary: Option<serde_json::Value>,
}

/// Some of the edges that a job has found.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct EdgePage {
    /// All the edges of some targets: by target, and the nearest source first.
    pub edges: Vec<Edge>,
    /// The target after which the next page starts; `None` on the last.
    pub next: Option<PointId>,
}

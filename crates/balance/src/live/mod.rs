//! The policies of a running index: which ring gets a batch, and which device background work.
//!
//! A search is a single step, so there is nothing to look ahead to, and the rule is that of `jsq`, with
//! a ring's slowest worker standing for the ring. [`Router`] keeps what that needs. Times are parameters.

mod estimates;
mod router;

use std::{fmt, str::FromStr};

pub use router::{Flight, Ring, Router, Seen};

/// By how much a device must be less utilised than the first choice to take its place. Readings of
/// equal devices differ by about so much.
const UTILIZATION_MARGIN: f32 = 0.1;

/// How a ring is picked for a batch of queries.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Rule {
    /// The one whose slowest worker would finish first.
    #[default]
    Soonest,
    /// Each in turn.
    RoundRobin,
    /// That of the worker which took the queries.
    Local,
}

impl FromStr for Rule {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        match text.to_ascii_lowercase().as_str() {
            "soonest" => Ok(Self::Soonest),
            "roundrobin" | "round-robin" => Ok(Self::RoundRobin),
            "local" => Ok(Self::Local),
            _ => Err("expected soonest, round-robin or local".into()),
        }
    }
}

impl fmt::Display for Rule {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(match self {
            Self::Soonest => "soonest",
            Self::RoundRobin => "round-robin",
            Self::Local => "local",
        })
    }
}

/// How a worker routes the queries that it takes.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Routing {
    /// Which ring gets a batch.
    pub rule: Rule,
    /// The most batches in a hundred that go to a second ring too, since the first is late.
    pub hedge_percent: u8,
}

impl Default for Routing {
    fn default() -> Self {
        Self {
            rule: Rule::default(),
            hedge_percent: 5,
        }
    }
}

/// `candidates` for background work, the best first. Each has its utilisation, from 0 to 1. The first
/// is where the work would be done anyway, and keeps its place unless another is clearly less busy.
pub fn by_utilization<T>(candidates: impl IntoIterator<Item = (T, f32)>) -> Vec<T> {
    let mut candidates = Vec::from_iter(candidates);
    if let Some((_, utilization)) = candidates.first_mut() {
        *utilization -= UTILIZATION_MARGIN;
    }
    candidates.sort_by(|a, b| a.1.total_cmp(&b.1));
    candidates.into_iter().map(|it| it.0).collect()
}

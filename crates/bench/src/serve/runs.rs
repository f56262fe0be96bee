//! One run at a time, and the latest results.

use std::{collections::VecDeque, sync::Arc, time::Instant};

use anyhow::{Context, Result};
use parking_lot::Mutex;
use sheaf_core::{Error, ErrorKind};
use sheaf_service::CancellationToken;
use tokio::sync::Semaphore;

use crate::suite::{Ask, Kind, Machine, Measured};

/// Results that are kept. The oldest make way.
pub const MAX_RESULTS: usize = 1_000;

pub struct Runs {
    pub machine: Machine,
    pub started: Instant,
    /// Its one permit is held by a run's thread, and not by its request, which may end sooner.
    turn: Arc<Semaphore>,
    results: Mutex<VecDeque<Measured>>,
    shutdown: CancellationToken,
}

impl Runs {
    pub fn new(machine: Machine, shutdown: CancellationToken) -> Self {
        Self {
            machine,
            started: Instant::now(),
            turn: Arc::new(Semaphore::new(1)),
            results: Mutex::default(),
            shutdown,
        }
    }

    /// Runs a benchmark, unless one is under way. It stops soon after this future is dropped.
    pub async fn run(self: Arc<Self>, kind: Kind, ask: Ask) -> Result<Vec<Measured>> {
        let busy = |_| Error::new(ErrorKind::Busy, "another run is under way; try again later");
        let turn = self.turn.clone().try_acquire_owned().map_err(busy)?;
        let stop = self.shutdown.child_token();
        let _stops_when_dropped = stop.clone().drop_guard();
        let run = tokio::task::spawn_blocking(move || {
            let (_turn, mut results) = (turn, Vec::new());
            let ended = self.machine.run(kind, &ask, stop, &mut |result| {
                self.keep(result.clone());
                results.push(result);
            });
            match &ended {
                Ok(()) => tracing::info!(?kind, ?ask, "a run has ended"),
                Err(why) => tracing::warn!(?kind, ?ask, "a run has failed: {why:#}"),
            }
            ended.map(|()| results)
        });
        run.await.context("the run broke off")?
    }

    pub fn is_running(&self) -> bool {
        self.turn.available_permits() == 0
    }

    fn keep(&self, result: Measured) {
        let mut results = self.results.lock();
        if results.len() == MAX_RESULTS {
            results.pop_front();
        }
        results.push_back(result);
    }

    /// Oldest first.
    pub fn results(&self) -> Vec<Measured> {
        self.results.lock().iter().cloned().collect()
    }

    /// Gives how many there were.
    pub fn clear(&self) -> usize {
        std::mem::take(&mut *self.results.lock()).len()
    }
}

//! When each query starts.

use std::{
    sync::{
        Arc,
        atomic::{AtomicU64, Ordering::Relaxed},
    },
    thread,
    time::{Duration, Instant},
};

use anyhow::Result;
use parking_lot::Mutex;
use tokio::{sync::Semaphore, task::JoinSet, time::timeout};

use super::{
    Caller,
    tally::{Report, Tally},
};

/// Keeps the clients of a server that is down from spinning.
const PAUSE_AFTER_ERROR: Duration = Duration::from_millis(10);

#[derive(Clone, Copy)]
pub struct Plan {
    pub clients: usize,
    /// Queries a second. Without it, each client asks again as soon as it is answered.
    pub rate: Option<u32>,
    pub warmup: Duration,
    pub duration: Duration,
    pub timeout: Duration,
}

struct Run {
    plan: Plan,
    start: Instant,
    /// Since `start`. A signal brings it forward.
    end: Mutex<Duration>,
    next_query: AtomicU64,
    /// At a fixed rate, a permit for each query whose time has come.
    due: Semaphore,
    tally: Mutex<Tally>,
}

impl Plan {
    pub(super) async fn drive(self, caller: Arc<Caller>) -> Result<Report> {
        let run = Arc::new(Run {
            plan: self,
            start: Instant::now(),
            end: Mutex::new(self.warmup + self.duration),
            next_query: AtomicU64::new(0),
            due: Semaphore::new(0),
            tally: Mutex::default(),
        });
        let (signal, stopping) = (sheaf_service::shutdown_on_signal()?, run.clone());
        tokio::spawn(async move {
            signal.cancelled().await;
            let mut end = stopping.end.lock();
            *end = stopping.start.elapsed().min(*end);
        });
        if let Some(rate) = self.rate {
            let run = run.clone();
            thread::spawn(move || run.pace(rate));
        }
        let client = |number| run.clone().client(caller.clone(), number);
        let mut clients = JoinSet::from_iter((0..self.clients).map(client));
        while clients.join_next().await.transpose()?.is_some() {}
        let measured = run.start.elapsed().saturating_sub(self.warmup);
        let end = self.warmup.max(*run.end.lock());
        let planned = (self.rate).map(|rate| before(end, rate) - before(self.warmup, rate));
        let tally = run.tally.lock();
        Ok(tally.report(measured.max(end - self.warmup), planned))
    }
}

/// When query number `query` is to start.
fn time_of(query: u64, rate: u32) -> Duration {
    Duration::from_secs(query) / rate
}

/// The number of queries that are to start before `time`.
fn before(time: Duration, rate: u32) -> u64 {
    (time.as_nanos() * u128::from(rate)).div_ceil(1_000_000_000) as u64
}

impl Run {
    /// Runs on a thread, since Tokio's timers would add up to a millisecond to each latency.
    fn pace(&self, rate: u32) {
        for query in (0..).take_while(|&query| time_of(query, rate) < *self.end.lock()) {
            thread::sleep(time_of(query, rate).saturating_sub(self.start.elapsed()));
            self.due.add_permits(1);
        }
        // With these, each client learns that there is no more to do.
        self.due.add_permits(self.plan.clients);
    }

    /// The next query and the time from which its latency counts, unless the run is over.
    async fn next(&self) -> Option<(u64, Duration)> {
        let end = || *self.end.lock();
        let Some(rate) = self.plan.rate else {
            let now = self.start.elapsed();
            return (now < end()).then(|| (self.next_query.fetch_add(1, Relaxed), now));
        };
        self.due.acquire().await.ok()?.forget();
        let query = self.next_query.fetch_add(1, Relaxed);
        // A query that starts late keeps its planned time: its user would have been waiting.
        let planned = time_of(query, rate);
        let is_over = planned >= end() || self.start.elapsed() > end() + self.plan.timeout;
        (!is_over).then_some((query, planned))
    }

    async fn client(self: Arc<Self>, caller: Arc<Caller>, number: usize) {
        while let Some((query, since)) = self.next().await {
            let outcome = timeout(self.plan.timeout, caller.ask(number, query)).await;
            let outcome = outcome.unwrap_or_else(|_| Err("no answer within --timeout".into()));
            let failed = outcome.is_err();
            if since >= self.plan.warmup {
                let latency = self.start.elapsed().saturating_sub(since);
                self.tally.lock().add(outcome, latency);
            }
            if failed && self.plan.rate.is_none() {
                tokio::time::sleep(PAUSE_AFTER_ERROR).await;
            }
        }
    }
}

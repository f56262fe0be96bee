//! The time for which this worker keeps its device busy, and each read's share of that.

use std::{sync::Arc, time::Duration};

use parking_lot::Mutex;
use sheaf_proto::v1::Scanned;

use crate::{Clock, background::Foreground};

/// What a read took.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub(crate) struct Spent {
    /// From its start to its end.
    pub elapsed: Duration,
    /// The same, with each moment divided among the reads that ran in it.
    pub own: Duration,
    /// The other reads that were running at its end.
    pub backlog: u32,
}

impl Spent {
    /// `None` if the worker did not measure it.
    pub fn of(scanned: Scanned) -> Option<Self> {
        Some(Self {
            elapsed: Duration::from_nanos(scanned.nanoseconds?),
            own: Duration::from_nanos(scanned.own_nanoseconds),
            backlog: scanned.backlog,
        })
    }
}

impl From<Spent> for Scanned {
    fn from(spent: Spent) -> Self {
        Self {
            nanoseconds: Some(spent.elapsed.as_nanos() as u64),
            own_nanoseconds: spent.own.as_nanos() as u64,
            backlog: spent.backlog,
        }
    }
}

#[derive(Clone, Copy, Default)]
struct Tally {
    at: Duration,
    reads: u32,
    chores: u32,
    busy: Duration,
    /// The [`Spent::own`] of a read that had always been running.
    shared: Duration,
}

pub(crate) struct Meter {
    clock: Clock,
    tally: Mutex<Tally>,
}

impl Meter {
    pub fn new(clock: Clock) -> Self {
        let tally = Mutex::default();
        Self { clock, tally }
    }

    /// Brings the tally up to now, and then makes `change`.
    fn update(&self, change: impl FnOnce(&mut Tally)) -> Tally {
        let mut tally = self.tally.lock();
        let span = self.clock.now().saturating_sub(tally.at);
        tally.at += span;
        if tally.reads + tally.chores > 0 {
            tally.busy += span;
        }
        let share = span.checked_div(tally.reads).unwrap_or_default();
        tally.shared += share;
        change(&mut tally);
        *tally
    }

    /// The time so far in which a read or a chore was running.
    pub fn busy(&self) -> Duration {
        self.update(|_| {}).busy
    }

    /// Called from within a read, it gives a way to learn what that has taken since.
    pub fn stopwatch(&self) -> impl FnOnce() -> Spent {
        let start = self.update(|_| {});
        move || {
            let now = self.update(|_| {});
            Spent {
                elapsed: now.at - start.at,
                own: now.shared - start.shared,
                backlog: now.reads.saturating_sub(1),
            }
        }
    }

    /// A read runs until this is dropped, and background work waits for it.
    pub fn read(self: &Arc<Self>) -> Running {
        self.start(|tally| &mut tally.reads, Some(Foreground::begin()))
    }

    /// Background work runs until this is dropped.
    pub fn chore(self: &Arc<Self>) -> Running {
        self.start(|tally| &mut tally.chores, None)
    }

    fn start(self: &Arc<Self>, count: Count, foreground: Option<Foreground>) -> Running {
        self.update(|tally| *count(tally) += 1);
        Running {
            meter: self.clone(),
            count,
            _foreground: foreground,
        }
    }
}

type Count = fn(&mut Tally) -> &mut u32;

pub(crate) struct Running {
    meter: Arc<Meter>,
    count: Count,
    _foreground: Option<Foreground>,
}

impl Drop for Running {
    fn drop(&mut self) {
        self.meter.update(|tally| *(self.count)(tally) -= 1);
    }
}

#[cfg(test)]
mod tests {
    use tokio::time::advance;

    use super::*;

    #[tokio::test(start_paused = true)]
    async fn reads_that_overlap_share_the_time_and_pauses_are_not_busy() {
        let (meter, ms) = (
            Arc::new(Meter::new(Clock::default())),
            Duration::from_millis,
        );
        advance(ms(100)).await;
        let (first, spent) = (meter.read(), meter.stopwatch());
        advance(ms(10)).await;
        let (second, chore) = (meter.read(), meter.chore());
        advance(ms(20)).await;
        let Spent {
            elapsed,
            own,
            backlog,
        } = spent();
        assert_eq!((elapsed, own, backlog), (ms(30), ms(20), 1));
        drop((first, second));
        advance(ms(5)).await;
        drop(chore);
        advance(ms(100)).await;
        assert_eq!(meter.busy(), ms(35));
    }
}

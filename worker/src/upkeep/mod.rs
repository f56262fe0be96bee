//! What keeps the log short and the store small: checkpoints, compaction and garbage collection.
//!
//! The primary does it, to save work. Each step is decided by create-if-absent, so two that do it
//! at once only waste time. `tail` turns entries into checkpoints, `compact` merges their runs,
//! `snapshots` names some, and `garbage` deletes what the old ones needed.

mod compact;
mod garbage;
mod snapshots;
mod tail;

use std::{sync::Arc, time::Duration};

use parking_lot::Mutex;
use sheaf_core::{Error, ErrorKind, Result};
use sheaf_store::Checkpoint;

use crate::{
    Worker,
    view::{View, note_fault},
};

/// How often the primary looks for work.
const TICK: Duration = Duration::from_millis(250);
/// The pause after a failure, which doubles with each further one.
const PAUSES: (Duration, Duration) = (Duration::from_secs(1), Duration::from_secs(30));
/// How often the last checkpoint is read again, in case another worker has written one.
const REREAD: Duration = Duration::from_secs(60);

#[derive(Default)]
pub(crate) struct Keeper {
    /// The last checkpoint, while this worker is the primary.
    last: Mutex<Option<Known>>,
    /// Held through each step, since each is made from the checkpoint before.
    step: tokio::sync::Mutex<()>,
    /// Until then it hands no compaction to another worker, since one has failed at it.
    alone_until: Mutex<Duration>,
}

/// A checkpoint, with the figures that every write is checked against.
#[derive(Clone)]
pub(crate) struct Known {
    pub checkpoint: Arc<Checkpoint>,
    compaction_bytes: u64,
}

impl Keeper {
    pub fn last(&self) -> Option<Known> {
        self.last.lock().clone()
    }
}

impl Worker {
    pub(crate) async fn keep_up(self: Arc<Self>) {
        let started_seconds = self.clock.unix_seconds();
        let (mut pace, mut pause, mut read_at) = (tail::Pace::default(), TICK, None);
        loop {
            self.clock.sleep(pause).await;
            if !self.is_keeper(&self.view()) {
                *self.keeper.last.lock() = None;
                self.view.modify(|view| view.upkeep_fault = None);
                self.view.when(|view| self.is_keeper(view)).await;
                read_at = None;
            }
            if self.is_current(&self.view(), Duration::ZERO).is_err() {
                continue;
            }
            let round = async {
                if read_at.is_none_or(|at| self.clock.now() > at + REREAD) {
                    let _step = self.keeper.step.lock().await;
                    self.reread().await?;
                    read_at = Some(self.clock.now());
                }
                let flushed = self.flush_if_due(&mut pace).await;
                let scheduled = self.keep_schedule(started_seconds).await;
                flushed
                    .and(scheduled)
                    .and(self.compact_until_tail_is_long().await)
            };
            let fault = round.await.err();
            if fault.is_some() {
                read_at = None;
            }
            pause = self.end_round(fault, pause, |view| &mut view.upkeep_fault);
        }
    }

    /// Notes a round's `fault` in the view, and gives the pause before the next.
    fn end_round(
        &self,
        fault: Option<Error>,
        pause: Duration,
        noted: fn(&mut View) -> &mut Option<Error>,
    ) -> Duration {
        let next_pause = match fault {
            Some(_) => (2 * pause).clamp(PAUSES.0, PAUSES.1),
            None => TICK,
        };
        self.metrics.upkeep_failures.inc_by(fault.is_some().into());
        // A step that another worker took first is no fault.
        let fault = fault.filter(|fault| fault.kind != ErrorKind::Conflict);
        if fault != *noted(&mut self.view()) {
            self.view.modify(|view| note_fault(noted(view), fault));
        }
        next_pause
    }

    /// One whole round of upkeep, now: a checkpoint, all compaction that is due, and the garbage
    /// collection that the retention allows.
    pub async fn tidy(self: &Arc<Self>) -> Result<()> {
        self.serving().await?.catalog.needs_format(2)?;
        let step = self.keeper.step.lock().await;
        self.catch_up().await?;
        let mut last = self
            .flush_through(self.reread().await?, self.position())
            .await?;
        while let Some(merged) = self.compact(&last).await? {
            last = merged;
        }
        drop(step);
        self.collect_now(&last).await
    }

    pub(crate) fn is_keeper(&self, view: &View) -> bool {
        self.is_primary(view) && view.catalog.format() > 1 && !view.leaving
    }

    /// Remembers `checkpoint` as the last.
    fn note(&self, checkpoint: Checkpoint) -> Arc<Checkpoint> {
        let known = Known {
            compaction_bytes: checkpoint.compaction_bytes(self.config.settings.upkeep.sizes),
            checkpoint: Arc::new(checkpoint),
        };
        self.keeper.last.lock().insert(known).checkpoint.clone()
    }

    async fn reread(&self) -> Result<Arc<Checkpoint>> {
        Ok(self.note(self.store.last_checkpoint().await?))
    }

    /// The last checkpoint that is known. If there is a later one, a step from it is refused.
    async fn base(&self) -> Result<Arc<Checkpoint>> {
        match self.keeper.last() {
            Some(known) => Ok(known.checkpoint),
            None => self.reread().await,
        }
    }
}

//! What keeps the log short and the store small: checkpoints, compaction and garbage collection.
//!
//! The primary does it, to save work. Each step is decided by create-if-absent, so two that do it
//! at once only waste time. `tail` turns entries into checkpoints, and `snapshots` names some.

mod snapshots;
mod tail;

use std::{sync::Arc, time::Duration};

use parking_lot::Mutex;
use sheaf_core::{ErrorKind, Result};
use sheaf_store::Checkpoint;

use crate::{
    Worker,
    log::RENEWAL,
    view::{View, note_fault},
};

/// How often the primary looks for work.
const TICK: Duration = Duration::from_millis(250);
/// The longest pause after a failure.
const MAX_PAUSE: Duration = Duration::from_secs(30);
/// How often the last checkpoint is read again, in case another worker has written one.
const REREAD: Duration = Duration::from_secs(60);
/// The grace is this many times as long while a member is loading from a checkpoint.
const LOADING_GRACES: u32 = 720;
/// The boundary moves this many times in one retention at most, since its markers stay for good.
const MOVES_IN_RETENTION: u32 = 4;

#[derive(Default)]
pub(crate) struct Keeper {
    /// The last checkpoint, while this worker is the primary.
    last: Mutex<Option<Known>>,
    /// Held through each step, since each is made from the checkpoint before.
    step: tokio::sync::Mutex<()>,
    garbage: tokio::sync::Mutex<Garbage>,
}

/// A checkpoint, with the figures that every write is checked against.
#[derive(Clone)]
pub(crate) struct Known {
    pub checkpoint: Arc<Checkpoint>,
    largest_slice_bytes: u64,
}

#[derive(Default)]
struct Garbage {
    /// The checkpoint under which everything has been deleted.
    swept: u64,
    /// The age of the next checkpoint counts from this time.
    next_created_seconds: u64,
    moved_at: Option<Duration>,
}

impl Keeper {
    pub fn last(&self) -> Option<Known> {
        self.last.lock().clone()
    }

    fn note(&self, checkpoint: Checkpoint) -> Arc<Checkpoint> {
        let known = Known {
            largest_slice_bytes: checkpoint.largest_slice_bytes(),
            checkpoint: Arc::new(checkpoint),
        };
        self.last.lock().insert(known).checkpoint.clone()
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
                let compacted = self.compact(true).await;
                // It runs whatever else has failed, since it is what frees a full store.
                let collected = self.collect(true).await;
                flushed.and(scheduled).and(compacted).and(collected)
            };
            let fault = round.await.err();
            pause = match &fault {
                Some(_) => (2 * pause).clamp(RENEWAL, MAX_PAUSE),
                None => TICK,
            };
            if fault.is_some() {
                self.metrics.upkeep_failures.inc();
                read_at = None;
            }
            let fault = fault.filter(|fault| fault.kind != ErrorKind::Conflict);
            if fault != self.view().upkeep_fault {
                self.view
                    .modify(|view| note_fault(&mut view.upkeep_fault, fault));
            }
        }
    }

    /// One whole round of upkeep, now: a checkpoint, all compaction that is due, and the garbage
    /// collection that the retention allows.
    pub async fn tidy(self: &Arc<Self>) -> Result<()> {
        self.serving().await?.catalog.needs_format_2()?;
        {
            let _step = self.keeper.step.lock().await;
            self.catch_up().await?;
            self.flush_through(self.reread().await?, self.position())
                .await?;
        }
        self.compact(false).await?;
        self.collect(false).await
    }

    fn is_keeper(&self, view: &View) -> bool {
        self.is_primary(view) && view.catalog.format() > 1 && !view.leaving
    }

    async fn reread(&self) -> Result<Arc<Checkpoint>> {
        Ok(self.keeper.note(self.store.last_checkpoint().await?))
    }

    /// The last checkpoint that is known. If there is a later one, a step from it is refused.
    async fn base(&self) -> Result<Arc<Checkpoint>> {
        match self.keeper.last() {
            Some(known) => Ok(known.checkpoint),
            None => self.reread().await,
        }
    }

    /// Merges slices while any needs it. If `yielding`, it stops once the tail has grown long.
    async fn compact(&self, yielding: bool) -> Result<()> {
        loop {
            let _step = self.keeper.step.lock().await;
            let (base, sizes) = (self.base().await?, self.config.settings.upkeep.sizes);
            let now = || self.clock.unix_seconds();
            let Some(merged) = self.store.compact(&base, sizes, now).await? else {
                return Ok(());
            };
            self.metrics.compactions.inc();
            let merged = self.keeper.note(merged);
            if yielding && (self.is_long(&merged, 1) || !self.is_keeper(&self.view())) {
                return Ok(());
            }
        }
    }

    /// Moves the boundary if a checkpoint is old enough, and deletes what lies under it.
    async fn collect(&self, sparing: bool) -> Result<()> {
        let (mut garbage, upkeep) = (
            self.keeper.garbage.lock().await,
            &self.config.settings.upkeep,
        );
        let graces = if self.view().catalog.is_loading() {
            LOADING_GRACES
        } else {
            1
        };
        let age = upkeep.retention.max(upkeep.grace.saturating_mul(graces));
        let (last, now_seconds) = (self.base().await?.number, self.clock.unix_seconds());
        let rest = upkeep.retention / MOVES_IN_RETENTION;
        let due = garbage.next_created_seconds.saturating_add(age.as_secs()) <= now_seconds
            && garbage
                .moved_at
                .is_none_or(|at| self.clock.now() - at >= rest);
        let oldest = self.store.oldest_checkpoint();
        if last > oldest && (due || !sparing) {
            let next = self.store.retire(last, age, now_seconds).await?;
            garbage.next_created_seconds = next.map_or(0, |due| due.saturating_sub(age.as_secs()));
            if self.store.oldest_checkpoint() > oldest {
                garbage.moved_at = Some(self.clock.now());
            }
        }
        if self.store.oldest_checkpoint() > garbage.swept || !sparing {
            garbage.swept = self.store.sweep().await?;
            self.metrics.collections.inc();
        }
        self.store.refill_reserve();
        Ok(())
    }
}

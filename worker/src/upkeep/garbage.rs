//! When the boundary moves. It runs beside checkpoints, since it is what frees a full store.

use std::{sync::Arc, time::Duration};

use sheaf_core::Result;
use sheaf_store::Checkpoint;

use super::TICK;
use crate::Worker;

/// While a member is loading from a checkpoint, the grace is this many times as long, and as much
/// again for each [`LOADING_BYTES`] that are stored.
const LOADING_GRACES: u32 = 720;
const LOADING_BYTES: u64 = 16 << 30;
/// The boundary moves this many times in one retention at most, since its markers stay for good.
const MOVES_IN_RETENTION: u32 = 4;

#[derive(Default)]
struct Garbage {
    /// The checkpoint under which everything has been deleted.
    swept: u64,
    /// The age of the next checkpoint counts from this time.
    next_created_seconds: u64,
    moved_at: Option<Duration>,
}

impl Worker {
    pub(crate) async fn collect_garbage(self: Arc<Self>) {
        let (mut garbage, mut pause) = (Garbage::default(), TICK);
        loop {
            self.clock.sleep(pause).await;
            if !self.is_keeper(&self.view()) {
                self.view.modify(|view| view.garbage_fault = None);
                self.view.when(|view| self.is_keeper(view)).await;
            }
            let is_current = self.is_current(&self.view(), Duration::ZERO).is_ok();
            if let Some(last) = self.keeper.last().filter(|_| is_current) {
                let fault = self.collect(&last.checkpoint, &mut garbage).await.err();
                pause = self.end_round(fault, pause, |view| &mut view.garbage_fault);
            }
        }
    }

    pub(super) async fn collect_now(&self, last: &Checkpoint) -> Result<()> {
        self.collect(last, &mut Garbage::default()).await
    }

    /// Moves the boundary if a checkpoint is old enough, and deletes what lies under it.
    async fn collect(&self, last: &Checkpoint, garbage: &mut Garbage) -> Result<()> {
        let (age, now_seconds) = (self.least_age(last), self.clock.unix_seconds());
        let rest = self.config.settings.upkeep.retention / MOVES_IN_RETENTION;
        let oldest = self.store.oldest_checkpoint();
        if last.number > oldest
            && garbage.next_created_seconds.saturating_add(age.as_secs()) <= now_seconds
            && garbage
                .moved_at
                .is_none_or(|at| self.clock.now() - at >= rest)
        {
            let next = self.store.retire(last.number, age, now_seconds).await?;
            garbage.next_created_seconds = next.map_or(0, |due| due.saturating_sub(age.as_secs()));
            if self.store.oldest_checkpoint() > oldest {
                garbage.moved_at = Some(self.clock.now());
            }
        }
        if self.store.oldest_checkpoint() > garbage.swept {
            garbage.swept = self.store.sweep().await?;
            self.metrics.collections.inc();
        }
        self.store.refill_reserve();
        Ok(())
    }

    /// The age at which a checkpoint may become the boundary.
    fn least_age(&self, last: &Checkpoint) -> Duration {
        let upkeep = &self.config.settings.upkeep;
        let graces = match self.view().catalog.is_loading() {
            true => LOADING_GRACES.saturating_mul(1 + (last.bytes() / LOADING_BYTES) as u32),
            false => 1,
        };
        upkeep.retention.max(upkeep.grace.saturating_mul(graces))
    }
}

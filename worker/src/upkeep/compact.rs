//! Merging stored runs. That goes from store to store, so the primary hands it to the least busy worker.

use std::{sync::Arc, time::Duration};

use sheaf_core::{Error, ErrorKind, Result};
use sheaf_proto::v1::{Member, peer_request::Call};
use sheaf_store::Checkpoint;

use crate::{CallError, Worker};

/// The silence after which the primary does the work itself.
const PATIENCE: Duration = Duration::from_secs(2);
/// So it does once the tail is so many times as long as one that brings a checkpoint,
const MAX_TAILS: u64 = 8;
/// and then for this long.
const ALONE: Duration = Duration::from_secs(300);

impl Worker {
    /// One step of compaction, if any is due.
    pub(super) async fn compact(
        self: &Arc<Self>,
        base: &Checkpoint,
    ) -> Result<Option<Arc<Checkpoint>>> {
        let Some(bytes) = base.merge_memory_bytes(self.config.settings.upkeep.sizes) else {
            return Ok(None);
        };
        if self.clock.now() >= *self.keeper.alone_until.lock()
            && let Some(member) = self.spare_member(bytes).await
        {
            if let Err(error) = self.compact_on(&member, base).await {
                tracing::info!("worker {} has not compacted: {error}", member.worker);
                *self.keeper.alone_until.lock() = self.clock.now() + ALONE;
            }
            // Whatever it said, the store knows.
            let last = self.reread().await?;
            if last.number > base.number {
                return Ok(Some(last));
            }
        }
        Ok(self.compact_here(base).await?.map(|it| self.note(it)))
    }

    async fn compact_on(self: &Arc<Self>, member: &Member, base: &Checkpoint) -> Result<()> {
        let answer = tokio::select! {
            biased;
            answer = self.call_peer(member, Call::Compact(base.number)) => answer,
            () = self.until_silent(member, PATIENCE) => Err(CallError::Silent),
            // Checkpoints wait for this step.
            () = self.until_tail_is_long(base) => return Err(Error::unavailable("it is too slow")),
        };
        answer.map_err(|error| error.naming(member))?.map(drop)
    }

    async fn until_tail_is_long(&self, base: &Checkpoint) {
        loop {
            self.clock.sleep(PATIENCE).await;
            if self.is_long(base, MAX_TAILS) {
                return;
            }
        }
    }

    /// Does for the primary one step from the checkpoint of `number`.
    pub(crate) async fn compact_as_asked(&self, number: u64) -> Result<()> {
        self.serving().await?;
        let base = self.store.last_checkpoint().await?;
        if base.number != number {
            let message = "another worker has written the next checkpoint";
            return Err(Error::new(ErrorKind::Conflict, message));
        }
        tokio::select! {
            biased;
            _ = self.view.when(|view| view.leaving) => Err(Error::unavailable("it is stopping")),
            merged = self.compact_here(&base) => merged.map(drop),
        }
    }

    async fn compact_here(&self, base: &Checkpoint) -> Result<Option<Checkpoint>> {
        let (sizes, now) = (self.config.settings.upkeep.sizes, || {
            self.clock.unix_seconds()
        });
        let _memory = self.reserve_for_upkeep(base.merge_memory_bytes(sizes).unwrap_or(0));
        let _busy = self.meter.chore();
        let merged = self.store.compact(base, sizes, now).await?;
        self.metrics.compactions.inc_by(merged.is_some().into());
        Ok(merged)
    }

    pub(super) async fn compact_until_tail_is_long(self: &Arc<Self>) -> Result<()> {
        loop {
            let _step = self.keeper.step.lock().await;
            match self.compact(&*self.base().await?).await? {
                Some(merged) if !self.is_long(&merged, 1) && self.is_keeper(&self.view()) => {}
                _ => return Ok(()),
            }
        }
    }
}

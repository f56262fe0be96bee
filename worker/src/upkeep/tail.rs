//! The log's tail: when it becomes a checkpoint, and what happens if that cannot keep up.

use std::{sync::Arc, time::Duration};

use sheaf_core::{Error, ErrorKind, Result, memory::ByteSize};
use sheaf_store::{Changes, Checkpoint};

use crate::{
    Worker,
    catalog::{Catalog, logged_bytes},
    log::Rows,
    view::View,
};

/// A tail this many times as long as one that brings a checkpoint stops upserts.
const MAX_BACKLOG: u64 = 32;
/// No run is added while a slice has this many. If merges are too slow, or fail, the tail grows.
const MAX_RUNS: usize = 32;
/// Pauses bring at most one checkpoint in this many times `quiet`.
const QUIETS_BETWEEN: u32 = 5;

/// When the index was last written to, and last checkpointed.
#[derive(Default)]
pub(super) struct Pace {
    logged_bytes: u64,
    written_at: Duration,
    flushed_at: Option<Duration>,
}

/// The entries after `checkpoint`, and the bytes of their writes.
fn tail(view: &View, checkpoint: &Checkpoint) -> (u64, u64) {
    let stored = checkpoint.state.catalog.as_ref();
    let stored_bytes = stored.map_or(0, |catalog| catalog.logged_bytes);
    (
        view.position.saturating_sub(checkpoint.slot()),
        view.catalog.logged_bytes.saturating_sub(stored_bytes),
    )
}

impl Worker {
    /// The bytes of the writes after the last checkpoint, if this worker keeps track.
    pub(crate) fn tail_bytes(&self, view: &View) -> Option<u64> {
        Some(tail(view, &self.keeper.last()?.checkpoint).1)
    }

    /// The room that the store needs for the next checkpoint and the largest merge after it.
    pub(crate) fn upkeep_bytes(&self, view: &View) -> u64 {
        let last = self.keeper.last();
        last.map_or(0, |last| {
            2 * tail(view, &last.checkpoint).1 + last.compaction_bytes
        })
    }

    /// Refuses upserts while checkpoints are far behind, so that a restart stays short.
    pub(crate) fn check_backlog(&self, view: &View) -> Result<()> {
        let last = self.keeper.last().filter(|_| self.is_primary(view));
        let Some(last) = last.filter(|last| self.is_long(&last.checkpoint, MAX_BACKLOG)) else {
            return Ok(());
        };
        let (entries, bytes) = tail(view, &last.checkpoint);
        let behind = format!(
            "checkpoints are {entries} entries and {} behind",
            ByteSize(bytes)
        );
        Err(match view.upkeep_fault.clone() {
            Some(full) if full.kind == ErrorKind::Full => full.context(behind),
            Some(fault) => Error::new(ErrorKind::Busy, format!("{behind}: {fault}")),
            None => Error::new(ErrorKind::Busy, behind),
        })
    }

    /// Whether the tail after `checkpoint` is `times` as long as one that brings a checkpoint.
    pub(super) fn is_long(&self, checkpoint: &Checkpoint, times: u64) -> bool {
        let ((entries, bytes), upkeep) =
            (tail(&self.view(), checkpoint), &self.config.settings.upkeep);
        entries >= upkeep.checkpoint_entries.saturating_mul(times)
            || bytes >= upkeep.checkpoint_bytes.saturating_mul(times)
    }

    pub(super) async fn flush_if_due(self: &Arc<Self>, pace: &mut Pace) -> Result<()> {
        let _step = self.keeper.step.lock().await;
        let base = self.base().await?;
        let (now, quiet) = (self.clock.now(), self.config.settings.upkeep.quiet);
        let logged_bytes = self.view().catalog.logged_bytes;
        if logged_bytes != pace.logged_bytes {
            (pace.logged_bytes, pace.written_at) = (logged_bytes, now);
        }
        let paused = tail(&self.view(), &base).1 > 0
            && now - pace.written_at >= quiet
            && pace
                .flushed_at
                .is_none_or(|at| now - at >= quiet.saturating_mul(QUIETS_BETWEEN));
        if paused || self.is_long(&base, 1) {
            self.flush_through(base, self.position()).await?;
            pace.flushed_at = paused.then_some(now);
        }
        Ok(())
    }

    /// Writes checkpoints until one holds `slot`, and gives that one.
    pub(super) async fn flush_through(
        self: &Arc<Self>,
        mut base: Arc<Checkpoint>,
        slot: u64,
    ) -> Result<Arc<Checkpoint>> {
        while base.slot() < slot {
            if base.most_runs() >= MAX_RUNS
                && let Some(merged) = self.compact(&base).await?
            {
                base = merged;
                continue;
            }
            let (changes, upkeep) = (
                self.changes(&base, slot).await?,
                &self.config.settings.upkeep,
            );
            let now_seconds = self.clock.unix_seconds();
            let next = self.store.flush(&base, changes, upkeep.sizes, now_seconds);
            base = self.note(next.await?);
            self.metrics.checkpoints.inc();
        }
        Ok(base)
    }

    /// Reads the entries after `base` back from the store: up to `last`, or one checkpoint's worth.
    async fn changes(self: &Arc<Self>, base: &Checkpoint, last: u64) -> Result<Changes> {
        let (mut catalog, mut slot) = (Arc::new(Catalog::of(base)?), base.slot());
        let enough = self.config.settings.upkeep.checkpoint_bytes.max(1);
        let (enough, mut rows) = (catalog.logged_bytes.saturating_add(enough), Rows::new());
        while slot < last && catalog.logged_bytes < enough {
            let entries = self.read_back(slot + 1..=last).await?;
            for (at, entry) in &entries {
                let applied =
                    Arc::make_mut(&mut catalog).apply_entry(*at, entry, logged_bytes(entry));
                applied.map_err(|why| self.cannot_apply(*at, why))?;
                slot = *at;
            }
            let every_shard = Arc::new((0..catalog.shards).collect());
            for (collection, more) in self.rows_of(entries, &catalog, &every_shard).await? {
                rows.entry(collection).or_default().extend(more);
            }
        }
        let catalog = Arc::unwrap_or_clone(catalog).into();
        Ok(Changes {
            slot,
            catalog,
            rows,
        })
    }
}

//! Moving the position: by one entry, or by a leap to a checkpoint.

use std::sync::Arc;

use sheaf_core::{Result, VectorSpec};
use sheaf_index::{Collection, Options};
use sheaf_proto::v1::Entry;
use sheaf_store::{Record, blocking};
use tokio::sync::OwnedMutexGuard;

use super::rows::{Loads, Rows, gather, write_rows};
use crate::{
    Worker,
    catalog::{Catalog, ShardSet, logged_bytes},
    view::Bodies,
};

/// A part is at most this share of usable memory, so that it can stand beside its rewrite.
const PARTS_IN_MEMORY: u64 = 8;
/// The same for the cache, where a row takes twice its codes.
const PARTS_IN_CACHE: u64 = 16;
/// The usable memory that a part's size is taken from while the real figure is unknown.
const ASSUMED_USABLE_BYTES: u64 = 1 << 30;

/// The right to change the rows or the position.
pub(crate) type Turn = OwnedMutexGuard<()>;

impl Worker {
    pub(crate) async fn turn(&self) -> Turn {
        self.applying.clone().lock_owned().await
    }

    /// Runs `change` off the async threads, and keeps `turn` to its end even if the caller is
    /// cancelled.
    pub(crate) async fn in_turn(
        self: &Arc<Self>,
        turn: Turn,
        change: impl FnOnce(&Self) -> Result<()> + Send + 'static,
    ) -> Result<()> {
        let worker = self.clone();
        blocking(move || {
            let _turn = turn;
            change(&worker)
        })
        .await
    }

    /// Applies what the store holds in `slot`, which is at most one past the position.
    pub(super) async fn apply_record(self: &Arc<Self>, slot: u64, record: Record) -> Result<()> {
        if slot <= self.position() {
            return Ok(());
        }
        let worker = self.clone();
        let entry = blocking(move || worker.decode(slot, record)).await?;
        let bytes = logged_bytes(&entry);
        self.apply(self.turn().await, slot, entry, bytes).await
    }

    /// Applies `entry`, which is whole for the shards held, unless that has been done.
    ///
    /// After a failure the position stays, and the entry is tried again: it is never skipped.
    pub(super) async fn apply(
        self: &Arc<Self>,
        turn: Turn,
        slot: u64,
        entry: Entry,
        logged_bytes: u64,
    ) -> Result<()> {
        if slot <= self.position() {
            return Ok(());
        }
        let held = self.view().held;
        let loads = self.read_loads(slot, &entry, &held).await?;
        self.in_turn(turn, move |worker| {
            let applied = worker.apply_now(slot, &entry, logged_bytes, loads);
            applied.map_err(|why| worker.cannot_apply(slot, why))
        })
        .await
    }

    fn apply_now(
        &self,
        slot: u64,
        entry: &Entry,
        logged_bytes: u64,
        mut loads: Loads,
    ) -> Result<()> {
        let before = self.view();
        assert_eq!(slot, before.position + 1, "an entry was skipped");
        let mut catalog = (*before.catalog).clone();
        catalog.apply_entry(slot, entry, logged_bytes)?;
        let (bodies, mut rows) = (self.bodies_for(&catalog, &before.bodies)?, Rows::new());
        gather(slot, entry, &catalog, &before.held, &mut loads, &mut rows)?;
        write_rows(&bodies, rows)?;

        let mut members = before.catalog.seats.iter().map(|seat| &seat.member);
        let removal = members.any(|member| catalog.seat(member.incarnation).is_none());
        // `before` outlives this, so a dropped collection is freed after the lock is released.
        self.view.modify(|view| {
            (view.position, view.catalog) = (slot, Arc::new(catalog));
            view.bodies = Arc::new(bodies);
            if removal {
                view.last_removal = Some(self.clock.now());
            }
        });
        self.jobs.note_entry(&self.view());
        Ok(())
    }

    /// Leaps to the last checkpoint, holding nothing. The shards then move in as any others would.
    pub(super) async fn restore(self: &Arc<Self>) -> Result<()> {
        let checkpoint = self.store.last_checkpoint().await?;
        self.in_turn(self.turn().await, move |worker| {
            let before = worker.view();
            if checkpoint.slot() <= before.position {
                return Ok(());
            }
            if before.lease_until.is_some() {
                tracing::warn!("{}, so it loads its shards again", worker.store.overtaken());
                worker.metrics.restores.inc();
            }
            let catalog = Catalog::of(&checkpoint)?;
            let bodies = worker.bodies_for(&catalog, &Bodies::new())?;
            worker.view.modify(|view| {
                (view.position, view.catalog) = (checkpoint.slot(), Arc::new(catalog));
                (view.held, view.bodies) = (ShardSet::default(), Arc::new(bodies));
                // The entries that were leapt over may have removed a member just now (rule 8).
                view.last_removal = Some(worker.clock.now());
            });
            Ok(())
        })
        .await
    }

    /// A body for each collection of `catalog`: that of `known`, or an empty one.
    pub(crate) fn bodies_for(&self, catalog: &Catalog, known: &Bodies) -> Result<Bodies> {
        let bodies = catalog.collections.values().map(|listed| {
            let body = known.get(&listed.stamp).cloned();
            Ok((
                listed.stamp,
                body.map_or_else(|| self.new_body(listed.spec), Ok)?,
            ))
        });
        bodies.collect()
    }

    fn new_body(&self, spec: VectorSpec) -> Result<Arc<Collection>> {
        let usable_bytes = self.usable_bytes.lock().unwrap_or(ASSUMED_USABLE_BYTES);
        let cache_bytes = self.config.settings.cache_limit_bytes.unwrap_or(u64::MAX);
        let options = Options {
            cache_dir: self.config.cache_dir.clone(),
            max_part_bytes: (usable_bytes / PARTS_IN_MEMORY).min(cache_bytes / PARTS_IN_CACHE),
        };
        Collection::new(spec, self.hardware.device.clone(), options).map(Arc::new)
    }
}

//! Keeping up with the log, and the lease that comes of it.

use std::{
    sync::{Arc, atomic::Ordering},
    time::Duration,
};

use sheaf_core::Result;
use sheaf_store::Fetched;

use super::{LEASE, RENEWAL};
use crate::{Worker, view::note_fault};

/// How long a worker that knows of an entry waits for its part, before it fetches the whole.
const PUSH_WAIT: Duration = Duration::from_millis(200);

impl Worker {
    pub(crate) async fn follow_log(self: Arc<Self>) {
        loop {
            let start = self.clock.now();
            let followed = async {
                if self.identity.get().is_none() {
                    self.open().await?;
                }
                self.catch_up().await?;
                self.check_owner(&self.view().catalog)
            };
            let fault = followed.await.err();
            self.view
                .modify(|view| note_fault(&mut view.log_fault, fault));
            self.clock.sleep_until(start + RENEWAL).await;
        }
    }

    async fn open(self: &Arc<Self>) -> Result<()> {
        let settings = &self.config.settings;
        self.store.refill_reserve();
        let opened = self
            .store
            .open_as(&settings.claim, settings.source.as_ref());
        let identity = opened.await?;
        self.restore().await?;
        self.fetch_listed().await?;
        self.identity.get_or_init(|| identity);
        Ok(())
    }

    /// Applies entries until one is missing. Nothing else grants the lease (rule 6).
    pub(crate) async fn catch_up(self: &Arc<Self>) -> Result<()> {
        let long_lapsed = |until| self.clock.now() > until + LEASE;
        let mut far_behind = self.view.borrow().lease_until.is_some_and(long_lapsed);
        loop {
            // An answer that takes longer than a lease grants nothing, so it is not waited for.
            let known = self.known_slot.load(Ordering::Relaxed);
            let fetched = self.store.read_on(|| self.position(), LEASE).await?;
            match self.apply_fetched(fetched).await? {
                // An end before an entry that is known to exist is a hole, which this names.
                Some(_) if self.position() < known => self.fetch_through(known).await?,
                // The lease counts from the question: the answer may be long on its way.
                Some(asked) if !far_behind => {
                    let until = Some(asked + LEASE);
                    self.view
                        .modify(|view| view.lease_until = view.lease_until.max(until));
                    return Ok(());
                }
                _ => self.fetch_listed().await?,
            }
            far_behind = false;
        }
    }

    /// Gets to the last entry that a listing shows, so that a lost one is not taken for the end.
    async fn fetch_listed(self: &Arc<Self>) -> Result<()> {
        let last = self.store.last_slot(self.position()).await?;
        self.fetch_through(last).await
    }

    /// Gets to `slot`, which another worker knows to be committed.
    pub(crate) async fn reach(self: &Arc<Self>, slot: u64) -> Result<()> {
        if self.position() < slot {
            let pushed = self.view.when(|view| view.position >= slot);
            if self.clock.within(PUSH_WAIT, pushed).await.is_none() {
                // A large part may be half applied, and is then not worth fetching.
                drop(self.turn().await);
            }
        }
        self.fetch_through(slot).await
    }

    pub(super) async fn fetch_through(self: &Arc<Self>, last: u64) -> Result<()> {
        self.known_slot.fetch_max(last, Ordering::Relaxed);
        while self.position() < last {
            // Everything that waits for this worker ends up here, and one download serves them all.
            let _fetching = tokio::select! {
                biased;
                _ = self.view.when(|view| view.position >= last) => break,
                fetching = self.fetching.lock() => fetching,
            };
            let fetched = self.store.read_slots(self.position() + 1..=last).await?;
            self.apply_fetched(fetched).await?;
        }
        Ok(())
    }

    /// Catches up, unless a caller that was ahead in the line has done so since this call began.
    pub(crate) async fn catch_up_once(self: &Arc<Self>) -> Result<()> {
        let fresh = Some(self.clock.now() + LEASE);
        let _line = self.catching_up.lock().await;
        if self.view.borrow().lease_until > fresh {
            return Ok(());
        }
        self.catch_up().await
    }

    /// Applies `fetched`, or restores if it was collected. Gives the time at which it was the end.
    async fn apply_fetched(self: &Arc<Self>, fetched: Option<Fetched>) -> Result<Option<Duration>> {
        let Some(Fetched { records, ended }) = fetched else {
            return self.restore().await.map(|()| None);
        };
        for (slot, record) in records {
            self.apply_record(slot, record).await?;
        }
        Ok(ended.map(|asked| self.clock.at(asked)))
    }
}

//! A worker's state at one position in the log, and whether it may answer from it.

use std::{collections::BTreeMap, sync::Arc, time::Duration};

use sheaf_core::{Error, ErrorKind, Result};
use sheaf_index::Collection;

use crate::{
    LEASE, Worker,
    catalog::{Catalog, Seat, ShardSet, Stamp},
};

/// How long a request waits for a lapsed lease, or for its worker to rejoin.
pub(crate) const SERVING_WAIT: Duration = Duration::from_secs(4);

/// One worker's rows of each collection.
pub(crate) type Bodies = BTreeMap<Stamp, Arc<Collection>>;

/// Cheap to clone. Under a reader only the rows inside `bodies` change, and only by later entries:
/// when shards come or go, the bodies are replaced.
#[derive(Clone, Default)]
pub(crate) struct View {
    /// The last slot applied. It never goes back (rule 9).
    pub position: u64,
    pub catalog: Arc<Catalog>,
    /// The shards whose rows are whole and current.
    pub held: ShardSet,
    /// Exactly their rows, for every collection of the catalog.
    pub bodies: Arc<Bodies>,
    /// The rows so far of shards that are moving in. They take room, and answer nothing.
    pub arriving: Arc<Bodies>,
    /// `None` until the log has been read to its end once.
    pub lease_until: Option<Duration>,
    /// When a member was last removed, or may have been. Its lease may still run.
    pub last_removal: Option<Duration>,
    /// Whether the worker is stopping, and so will not join again.
    pub leaving: bool,
    /// Why the log cannot be followed.
    pub log_fault: Option<Error>,
    /// Why shards cannot move in.
    pub move_fault: Option<Error>,
    /// Why this primary cannot write checkpoints.
    pub upkeep_fault: Option<Error>,
    /// Why it cannot collect garbage.
    pub garbage_fault: Option<Error>,
}

impl Worker {
    pub(crate) fn view(&self) -> View {
        self.view.borrow().clone()
    }

    pub(crate) fn position(&self) -> u64 {
        self.view.borrow().position
    }

    /// This worker's own seat; `None` while it is not a member.
    pub(crate) fn seat<'a>(&self, view: &'a View) -> Option<&'a Seat> {
        view.catalog.seat(self.me.incarnation)
    }

    pub(crate) fn is_primary(&self, view: &View) -> bool {
        let primary = view.catalog.primary();
        primary.is_some_and(|seat| self.is_me(&seat.member))
    }

    /// A view that holds every acknowledged write.
    pub(crate) async fn serving(&self) -> Result<View> {
        self.view_within(SERVING_WAIT, |view| self.may_serve(view, Duration::ZERO))
            .await
    }

    /// The same, or a stale view if the store is down and the user allows that.
    pub(crate) async fn reading(&self, wait: Duration) -> Result<View> {
        self.view_within(wait, |view| self.may_serve(view, self.stale_grace(view)))
            .await
    }

    /// How long past its lease the worker may answer reads.
    pub(crate) fn stale_grace(&self, view: &View) -> Duration {
        match &view.log_fault {
            Some(fault) if fault.kind == ErrorKind::Unavailable => {
                self.config.settings.max_stale.saturating_sub(LEASE)
            }
            _ => Duration::ZERO,
        }
    }

    async fn view_within(
        &self,
        wait: Duration,
        check: impl Fn(&View) -> Result<()>,
    ) -> Result<View> {
        let passed = self.view.when(|view| check(view).is_ok() || view.leaving);
        if !wait.is_zero() {
            self.clock.within(wait, passed).await;
        }
        let view = self.view();
        check(&view).map(|()| view)
    }

    /// Whether the worker is a member whose lease ran out no more than `grace` ago (rule 7).
    pub(crate) fn is_current(&self, view: &View, grace: Duration) -> Result<()> {
        let lapsed = |until: Duration| self.clock.now() >= until.saturating_add(grace);
        if view.lease_until.is_none_or(lapsed) {
            let behind = format!(
                "the log at {} has not been read to its end",
                self.store.location()
            );
            return Err(view.log_fault.clone().unwrap_or(Error::unavailable(behind)));
        }
        match self.seat(view) {
            Some(_) => Ok(()),
            None if view.leaving => Err(Error::unavailable("the worker is stopping")),
            None => {
                self.check_owner(&view.catalog)?;
                Err(Error::unavailable("it has not joined the index"))
            }
        }
    }

    pub(crate) fn check_owner(&self, catalog: &Catalog) -> Result<()> {
        match self.identity.get() {
            Some(&own) if own < catalog.identity => Err(self.store.taken_over(catalog.identity)),
            _ => Ok(()),
        }
    }

    pub(crate) fn may_serve(&self, view: &View, grace: Duration) -> Result<()> {
        self.is_current(view, grace)?;
        view.catalog.layout()?;
        match self.undeclared(view) {
            Some((name, _)) => Err(Error::unavailable(format!("`{name}` is being created"))),
            None => Ok(()),
        }
    }

    /// Whether the members or their shards have changed since `arranged`, or do so within `wait`.
    pub(crate) async fn is_rearranged(self: &Arc<Self>, arranged: Stamp, wait: Duration) -> bool {
        let differs = |view: &View| view.catalog.arranged != arranged;
        if !differs(&self.view()) {
            // Whatever this gets done helps. If the store is down, the next try says so.
            let _ = self.clock.within(LEASE, self.catch_up_once()).await;
        }
        let changed = self.clock.within(wait, self.view.when(differs));
        changed.await.is_some()
    }
}

/// Keeps the latest fault, and logs only the start and the end of a run of them.
pub(crate) fn note_fault(known: &mut Option<Error>, latest: Option<Error>) {
    match (&known, &latest) {
        (None, Some(error)) => tracing::warn!("{error}"),
        (Some(error), None) => tracing::warn!("recovered from: {error}"),
        _ => {}
    }
    *known = latest;
}

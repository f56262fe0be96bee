//! Holding folds back until stored graphs have been looked for, though not for ever.

use std::{
    collections::BTreeSet,
    sync::{Arc, Weak},
    time::Duration,
};

use sheaf_core::Wiring;
use sheaf_index::{Collection, hnsw::MIN_ROWS};

use super::{
    adopt::Listed,
    defer::{Deferral, can_wait},
    unlinked_rows,
};
use crate::{
    Worker,
    catalog::{ShardSet, Stamp},
    view::{Bodies, View},
};

/// Folds wait for so many tries that fail, this far apart, and then build.
const MAX_TRIES: u32 = 6;
const RETRY: Duration = Duration::from_secs(5);

/// How far one collection's held rows have been looked for among the stored graphs.
#[derive(Clone)]
pub(super) struct Search {
    wiring: Wiring,
    /// What has been dealt with. A body is replaced whenever shards come or go.
    body: Weak<Collection>,
    shards: ShardSet,
    failures: u32,
    retry_at: Duration,
    /// Whether a ring to leave the build to has been looked for. That is done once for a wiring.
    has_asked: bool,
    deferral: Option<Deferral>,
}

impl Worker {
    /// Adopts graphs for those of `bodies`, which are of `view`, that have new shards or a new wiring.
    /// It gives the collections whose folds must wait for another try.
    pub(crate) async fn adopt_for_held(
        self: &Arc<Self>,
        view: &View,
        bodies: &Bodies,
    ) -> BTreeSet<Stamp> {
        let wiring = |stamp: &Stamp| view.bodies.get(stamp)?.wiring();
        (self.graphs.searches.lock()).retain(|stamp, it| wiring(stamp) == Some(it.wiring));
        let (mut listed, mut waiting) = (None, BTreeSet::new());
        for (&stamp, body) in bodies {
            let Some(wiring) = body.wiring().filter(|_| !self.has_searched(stamp, body)) else {
                continue;
            };
            let known = self.graphs.searches.lock().get(&stamp).cloned();
            let mut search = known.unwrap_or_else(|| Search {
                wiring,
                body: Weak::new(),
                shards: ShardSet::default(),
                failures: 0,
                retry_at: Duration::ZERO,
                has_asked: false,
                deferral: None,
            });
            if self.try_search(view, stamp, &mut search, &mut listed).await {
                (search.body, search.shards) = (Arc::downgrade(body), view.held.clone());
                (search.failures, search.deferral) = (0, None);
            } else {
                waiting.insert(stamp);
            }
            self.graphs.searches.lock().insert(stamp, search);
        }
        waiting
    }

    /// Whether the stored graphs have nothing more to give `body`.
    pub(super) fn has_searched(&self, stamp: Stamp, body: &Arc<Collection>) -> bool {
        let is_over =
            |it: &Search| it.body.as_ptr() == Arc::as_ptr(body) && Some(it.wiring) == body.wiring();
        self.graphs.searches.lock().get(&stamp).is_some_and(is_over)
    }

    pub(crate) fn is_deferring(&self, stamp: Stamp) -> bool {
        let searches = self.graphs.searches.lock();
        searches.get(&stamp).is_some_and(|it| it.deferral.is_some())
    }

    /// One try, if it is due. True once `search` is over.
    async fn try_search(
        self: &Arc<Self>,
        view: &View,
        stamp: Stamp,
        search: &mut Search,
        listed: &mut Listed,
    ) -> bool {
        let body = &view.bodies[&stamp];
        let shards = match body.stats().graph_rows {
            0 => (*view.held).clone(),
            _ => &*view.held - &search.shards,
        };
        if shards.is_empty() || unlinked_rows(body) < MIN_ROWS {
            return true;
        }
        // An outage of the whole store uses up no tries: it stops reads too.
        if view.log_fault.is_some() || self.clock.now() < search.retry_at {
            return false;
        }
        let Err(error) = self.adopt_graphs(stamp, body, &shards, listed).await else {
            let has_asked = std::mem::replace(&mut search.has_asked, true);
            search.deferral = match search.deferral.take() {
                _ if !can_wait(body) => None,
                Some(deferral) => self.renew(stamp, deferral).await,
                None if has_asked => None,
                None => self.defer(stamp, body).await,
            };
            if search.deferral.is_some() {
                search.retry_at = self.clock.now() + RETRY;
            }
            return search.deferral.is_none();
        };
        if !self.view.borrow().has_body(stamp, body) {
            return false;
        }
        self.metrics.graph_failures.inc();
        (search.failures, search.retry_at) = (search.failures + 1, self.clock.now() + RETRY);
        match search.failures {
            1 => tracing::warn!("cannot adopt stored graphs, and will try again: {error}"),
            MAX_TRIES => tracing::warn!("cannot adopt stored graphs, so it builds them: {error}"),
            _ => {}
        }
        search.failures >= MAX_TRIES
    }
}

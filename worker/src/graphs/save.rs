//! Keeping this worker's graphs in the store, and no others in its name.

use std::{
    collections::{BTreeMap, BTreeSet},
    sync::Arc,
    time::Duration,
};

use sheaf_core::{Error, ErrorKind, Result, memory::ByteSize};
use sheaf_index::hnsw::MIN_ROWS;
use sheaf_store::{GraphListing, GraphName, GraphObjects};

use super::{Pace, named_graphs, stored, unlinked_rows};
use crate::{Worker, catalog::Stamp, view::note_fault};

/// Between two looks at the graphs, which ask nothing of the store.
const TICK: Duration = Duration::from_secs(1);
/// Graphs that have not changed are looked for again after this long, in case they were deleted.
const RECHECK: Duration = Duration::from_secs(600);
/// The longest that a planned stop waits for graphs to be saved.
const STOP_TIMEOUT: Duration = Duration::from_secs(10);

/// All that a round of saving depends on. After one that succeeded, the same needs no other.
#[derive(Default, PartialEq)]
struct Held {
    collections: BTreeMap<Stamp, Own>,
    is_settled: bool,
}

/// One collection's graphs.
#[derive(PartialEq)]
struct Own {
    /// Smallest first. Those are the soonest replaced, and the surest to be saved at a stop.
    names: BTreeSet<GraphName>,
    /// Whether they stand for its rows, which they do not at a start, or early in a rebuild.
    supersede: bool,
}

/// The last round.
#[derive(Default)]
pub(super) struct Round {
    /// `None` if it failed.
    saved: Option<Held>,
    at: Duration,
    fault: Option<Error>,
}

impl Worker {
    pub(crate) async fn keep_graphs_saved(self: Arc<Self>) {
        let mut pace = Pace::default();
        loop {
            self.clock.sleep(TICK).await;
            self.watch_layout();
            let (logged_bytes, began) = (self.view.borrow().catalog.logged_bytes, self.clock.now());
            pace.watch(logged_bytes, began);
            if began >= pace.due_at()
                && self.is_current(&self.view(), Duration::ZERO).is_ok()
                && let Some(failed) = self.save_graphs().await
            {
                pace.worked(began, self.clock.now(), failed);
            }
        }
    }

    /// Saves what is unsaved, as far as a few seconds allow.
    pub(crate) async fn save_graphs_at_stop(&self) {
        let (is_replaced, is_cut_off) = {
            let view = self.view.borrow();
            let seat = view.catalog.seat_of(&self.me.worker);
            let is_replaced = seat.is_some_and(|seat| !self.is_me(&seat.member));
            (is_replaced, view.log_fault.is_some())
        };
        // A successor's holds go by the same name.
        if is_replaced || is_cut_off {
            return;
        }
        if (self.clock.within(STOP_TIMEOUT, self.save_graphs()).await).is_none() {
            tracing::warn!("stopping with graphs that are not saved: {STOP_TIMEOUT:?} have passed");
        }
    }

    /// One round, if any is needed, and whether it failed.
    async fn save_graphs(&self) -> Option<bool> {
        let mut last = self.graphs.last_round.lock().await;
        let stamps = Vec::from_iter(self.view.borrow().bodies.keys().copied());
        let own = |stamp| Some((stamp, self.own_graphs(stamp)?));
        let mut held = Held {
            collections: stamps.into_iter().filter_map(own).collect(),
            is_settled: self.is_settled(),
        };
        let is_known = last.saved.as_ref() == Some(&held) && self.clock.now() < last.at + RECHECK;
        if held.collections.is_empty() || is_known {
            return None;
        }
        last.saved = None;
        let fault = self.save_held(&mut held).await.err();
        let failed = fault.is_some();
        self.metrics.graph_failures.inc_by(failed.into());
        let fault = fault.map(|why| why.context("cannot save graphs"));
        note_fault(&mut last.fault, fault);
        (last.saved, last.at) = ((!failed).then_some(held), self.clock.now());
        Some(failed)
    }

    /// `None` unless the collection follows graphs, and the worker holds shards.
    fn own_graphs(&self, stamp: Stamp) -> Option<Own> {
        let view = self.view();
        let body = view.bodies.get(&stamp).filter(|_| !view.held.is_empty())?;
        body.wiring().map(|_| Own {
            names: named_graphs(stamp, body).into_keys().collect(),
            supersede: self.has_searched(stamp, body)
                && unlinked_rows(body) < MIN_ROWS.max(body.len() / 2),
        })
    }

    async fn save_held(&self, held: &mut Held) -> Result<()> {
        let (listing, mut outcome) = (self.store.list_graphs().await?, Ok(()));
        for (&stamp, own) in &mut held.collections {
            // Those before it may have taken long.
            let Some(current) = self.own_graphs(stamp) else {
                continue;
            };
            *own = current;
            match self.save_own(stamp, own, &listing).await {
                Err(down) if down.kind == ErrorKind::Unavailable => return Err(down),
                saved => outcome = outcome.and(saved),
            }
        }
        outcome
    }

    async fn save_own(&self, stamp: Stamp, own: &Own, listing: &GraphListing) -> Result<()> {
        let (nothing, mut missed_rows) = (GraphObjects::default(), 0);
        for &name in &own.names {
            let found = listing.get(&name).unwrap_or(&nothing);
            if name.is_whole(found) {
                self.hold(name, found).await?;
            } else if !self.save_graph(name, found).await? {
                missed_rows += name.rows;
            }
        }
        // If a large graph was replaced before its turn, the old ones serve until the next round.
        if !own.supersede || 4 * missed_rows > own.names.iter().map(|it| it.rows).sum() {
            return Ok(());
        }
        for (&name, found) in listing {
            if name.collection == stamp
                && found.holders.contains(&self.holder())
                && !own.names.contains(&name)
                && !self.may_help_others(name).await?
            {
                let leaving = [self.holder()];
                self.store.release_graph(name, found, &leaving).await?;
            }
        }
        Ok(())
    }

    async fn hold(&self, name: GraphName, found: &GraphObjects) -> Result<()> {
        match found.holders.contains(&self.holder()) {
            true => Ok(()),
            false => self.store.hold_graph(name, self.holder()).await,
        }
    }

    /// False if the worker no longer has it.
    async fn save_graph(&self, name: GraphName, found: &GraphObjects) -> Result<bool> {
        let bytes = name.rows as u64 * (28 + 8 * u64::from(name.wiring().m));
        // Points come first, and so does the compaction that frees their room.
        if let Some(free) = self.store.free_bytes().filter(|&free| free < 2 * bytes) {
            let (bytes, free) = (ByteSize(bytes), ByteSize(free));
            let message = format!("one takes {bytes}, and the store has only {free} free");
            return Err(Error::new(ErrorKind::Full, message));
        }
        // The copy is smaller than a part, so it fits where a rewrite would.
        let _memory = match self.reserved().1 >= bytes {
            true => (Some(self.reserve_for_upkeep(bytes)), None),
            false => (None, Some(self.ledger.rewrite.lock().await)),
        };
        // Only the copy is kept through the upload: the graph would keep a replaced part's memory.
        let (part, place) = {
            let view = self.view();
            let body = view.bodies.get(&name.collection);
            let part = body.and_then(|body| named_graphs(name.collection, body).remove(&name));
            (part, (view.catalog.shards, view.position))
        };
        let Some(part) = part else {
            return Ok(false);
        };
        let saved = self.in_background(move || part.save()).await?;
        self.hold(name, found).await?;
        stored::write(&self.store, (name, found), saved, place).await?;
        self.metrics.graphs_saved.inc();
        Ok(true)
    }

    /// Whether a superseded graph has rows of shards that have left, whose new holder may yet want it.
    async fn may_help_others(&self, name: GraphName) -> Result<bool> {
        if self.is_settled() {
            return Ok(false);
        }
        let head = self.store.read_graph_head(name).await?.unwrap_or_default();
        let held = self.view.borrow().held.clone();
        let mut shards = (0..).zip(head.shard_rows);
        Ok(shards.any(|(shard, rows)| rows > 0 && !held.contains(&shard)))
    }
}

//! Loading shards: from the last checkpoint's segments, and then from the log's tail.
//!
//! They are built beside the rows that answer, and join them at the worker's own position (rule 9).

use std::{collections::BTreeSet, pin::pin, sync::Arc, time::Duration};

use futures::{
    StreamExt, TryStreamExt,
    future::try_join,
    stream::{self, BoxStream},
};
use sheaf_core::{Error, ErrorKind, Result, ShardId};
use sheaf_index::Collection;
use sheaf_store::{Checkpoint, Row, blocking};

use crate::{
    Worker,
    catalog::{Catalog, ShardSet, Stamp},
    log::{RENEWAL, write_rows},
    view::{Bodies, View, note_fault},
};

/// Rows are written to the cache in pieces of this size, while the next piece is fetched.
const PIECE_BYTES: usize = 32 << 20;
/// Passes over the tail beside new entries, each shorter than the last, before one holds them up.
const MAX_OPEN_PASSES: usize = 16;
/// A gap of no more entries and bytes than this is closed while new entries wait.
const SHORT_GAP: (u64, u64) = (8, 8 << 20);
/// Tries at a pass while the store is down, before what has been loaded is given up.
const MAX_REPLAY_TRIES: usize = 60;
/// Collections up to this size are loaded side by side, since each takes a round trip.
const SMALL_BYTES: u64 = 4 << 20;
const SMALL_AT_ONCE: usize = 16;
/// The longest pause between tries. Each may read all the shards again.
const MAX_PAUSE: Duration = Duration::from_secs(30);
/// Shards that are being folded catch up with the log after so many of its graces: ten minutes.
const CATCH_UP_GRACES: u32 = 120;
/// After so many times, which is a day, they are served as they are.
const MAX_CATCH_UPS: usize = 144;

/// Shards on their way in.
struct Arrival {
    shards: ShardSet,
    bodies: Arc<Bodies>,
    /// The last slot that `bodies` hold.
    position: u64,
}

impl Worker {
    pub(crate) async fn take_shards(self: Arc<Self>) {
        let mut pause = RENEWAL;
        loop {
            // Layouts that a starting worker replays are history: only the last is worth moving for.
            let due = |view: &View| {
                let lacks = !view.catalog.assigned(&self.me.worker).is_subset(&view.held);
                view.lease_until.is_some() && (lacks || view.move_fault.is_some())
            };
            let shards = self.lacking(&self.view.when(due).await);
            let fault = self.take(Arc::new(shards)).await.err();
            let failed = fault.is_some();
            self.view.modify(|view| {
                retire(&view.arriving);
                view.arriving = Arc::default();
                note_fault(&mut view.move_fault, fault);
            });
            if failed {
                self.clock.sleep(pause).await;
            }
            pause = if failed {
                (2 * pause).min(MAX_PAUSE)
            } else {
                RENEWAL
            };
        }
    }

    fn lacking(&self, view: &View) -> BTreeSet<ShardId> {
        view.catalog.assigned(&self.me.worker) - &view.held
    }

    async fn take(self: &Arc<Self>, shards: ShardSet) -> Result<()> {
        let wanted = shards.clone();
        let unwanted = |view: &View| view.catalog.assigned(&self.me.worker).is_disjoint(&wanted);
        let mut arrival = tokio::select! {
            biased;
            _ = self.view.when(unwanted) => return Ok(()),
            arrival = self.prepare(shards) => arrival?,
        };
        let mut turn = self.turn().await;
        if let Err(error) = self.replay(&mut arrival).await {
            if !self.may_pass(&error, &arrival) {
                return Err(error);
            }
            drop(turn);
            self.replay_patiently(&mut arrival).await?;
            turn = self.turn().await;
            self.replay(&mut arrival).await?;
        }
        self.in_turn(turn, move |worker| {
            let before = worker.view();
            let bodies = before
                .bodies
                .iter()
                .map(|(&stamp, body)| (stamp, Arc::new(body.joined(&arrival.bodies[&stamp]))));
            let bodies = Arc::new(bodies.collect());
            tracing::info!(shards = arrival.shards.len(), "has loaded shards");
            worker.view.modify(|view| {
                view.held = Arc::new(&*before.held | &*arrival.shards);
                (view.bodies, view.arriving) = (bodies, Arc::default());
            });
            Ok(())
        })
        .await
    }

    /// Loads `shards` up to a position just behind the worker's.
    async fn prepare(self: &Arc<Self>, shards: ShardSet) -> Result<Arrival> {
        let checkpoint = self.store.last_checkpoint().await?;
        self.reach(checkpoint.slot()).await?;
        let mut arrival = Arrival {
            shards,
            bodies: Arc::default(),
            position: checkpoint.slot(),
        };
        let catalog = self.view().catalog;
        self.stage(&mut arrival, &catalog)?;
        self.load_segments(&arrival, &checkpoint).await?;
        // Stored graphs may be newer than the checkpoint.
        if !catalog.graphs.is_empty() {
            self.replay_patiently(&mut arrival).await?;
        }
        self.fold_until_needed(&mut arrival).await?;
        for _ in 0..MAX_OPEN_PASSES {
            let logged_bytes = self.view().catalog.logged_bytes;
            self.replay_patiently(&mut arrival).await?;
            let View {
                position, catalog, ..
            } = self.view();
            let bytes = catalog.logged_bytes.saturating_sub(logged_bytes);
            if position - arrival.position <= SHORT_GAP.0 && bytes <= SHORT_GAP.1 {
                break;
            }
        }
        Ok(arrival)
    }

    /// While others answer for the shards, there is time to get them onto the device. Once nobody
    /// does, not even the step in progress is waited for: it may be a build of minutes.
    async fn fold_until_needed(self: &Arc<Self>, arrival: &mut Arrival) -> Result<()> {
        let (shards, bodies) = (arrival.shards.clone(), arrival.bodies.clone());
        let is_needed = |view: &View| !self.others_serve(&view.catalog, &shards);
        let grace = self.config.settings.upkeep.grace;
        let period = grace.saturating_mul(CATCH_UP_GRACES).max(RENEWAL);
        let mut folding = pin!(self.fold_arriving(&shards, &bodies));
        for _ in 0..MAX_CATCH_UPS {
            tokio::select! {
                biased;
                _ = self.view.when(is_needed) => break,
                () = &mut folding => return Ok(()),
                // Builds may outlast the entries that follow, and would then be begun again for ever.
                () = self.clock.sleep(period) => self.replay_patiently(arrival).await?,
            }
        }
        retire(&bodies);
        Ok(())
    }

    /// What the store or a full device refuses is searched where it lies, and tried again later.
    async fn fold_arriving(self: &Arc<Self>, shards: &ShardSet, bodies: &Bodies) {
        let mut listed = None;
        for (&stamp, body) in bodies {
            if self.follow_models().await.1.allows(stamp)
                && (self.adopt_graphs(stamp, body, shards, &mut listed).await).is_ok()
            {
                while self.fold(stamp, body).await {}
            }
        }
    }

    /// One step of work on `body`, which is arriving; false if none could be done.
    async fn fold(self: &Arc<Self>, stamp: Stamp, body: &Arc<Collection>) -> bool {
        let (hindrance, own) = (self.follow_models().await.1, body.clone());
        let folded =
            hindrance.allows(stamp) && self.in_background(move || own.fold()).await == Ok(true);
        self.count_linked_rows(body);
        folded
    }

    /// This worker's former self does not count, though it may not have been replaced yet.
    fn others_serve(&self, catalog: &Catalog, shards: &ShardSet) -> bool {
        let others = || {
            catalog
                .seats
                .iter()
                .filter(|seat| seat.member.worker != self.me.worker)
        };
        shards
            .iter()
            .all(|shard| others().any(|seat| seat.serves.contains(shard)))
    }

    async fn replay_patiently(self: &Arc<Self>, arrival: &mut Arrival) -> Result<()> {
        for _ in 1..MAX_REPLAY_TRIES {
            match self.replay(arrival).await {
                Err(error) if self.may_pass(&error, arrival) => self.clock.sleep(RENEWAL).await,
                replayed => return replayed,
            }
        }
        self.replay(arrival).await
    }

    /// Whether `arrival` can go on from where it is, once the store answers again.
    fn may_pass(&self, error: &Error, arrival: &Arrival) -> bool {
        error.kind == ErrorKind::Unavailable && arrival.position >= self.store.boundary_slot()
    }

    /// Gives `arrival` a body for each collection of `catalog`, and no other.
    fn stage(&self, arrival: &mut Arrival, catalog: &Catalog) -> Result<()> {
        arrival.bodies = Arc::new(self.bodies_for(catalog, &arrival.bodies)?);
        self.view
            .modify(|view| view.arriving = arrival.bodies.clone());
        Ok(())
    }

    async fn load_segments(&self, arrival: &Arrival, checkpoint: &Checkpoint) -> Result<()> {
        let (mut small, mut large) = (Vec::new(), Vec::new());
        for (&stamp, body) in arrival.bodies.iter() {
            let points = self.store.read_points(checkpoint, stamp, &arrival.shards);
            let is_small = checkpoint.collection_bytes(stamp) <= SMALL_BYTES;
            let loads = if is_small { &mut small } else { &mut large };
            loads.push(self.load_body(body.clone(), points.fuse().boxed()));
        }
        for (loads, at_once) in [(small, SMALL_AT_ONCE), (large, 1)] {
            stream::iter(loads)
                .buffered(at_once)
                .try_collect::<()>()
                .await?;
        }
        Ok(())
    }

    async fn load_body(
        &self,
        body: Arc<Collection>,
        mut points: BoxStream<'static, Result<Vec<Row>>>,
    ) -> Result<()> {
        let mut piece = next_piece(&mut points).await?;
        while !piece.is_empty() {
            ((), piece) = try_join(load(body.clone(), piece), next_piece(&mut points)).await?;
            self.check_cache()?;
        }
        Ok(())
    }

    /// Brings `arrival` to the position that the worker has now.
    async fn replay(self: &Arc<Self>, arrival: &mut Arrival) -> Result<()> {
        let View {
            position, catalog, ..
        } = self.view();
        self.stage(arrival, &catalog)?;
        while arrival.position < position {
            let entries = self.read_back(arrival.position + 1..=position).await?;
            let reached = arrival.position + entries.len() as u64;
            let rows = self.rows_of(entries, &catalog, &arrival.shards).await?;
            let bodies = arrival.bodies.clone();
            blocking(move || write_rows(&bodies, rows)).await?;
            arrival.position = reached;
        }
        Ok(())
    }
}

/// Cuts short the folds of `bodies` that nobody waits for any more.
fn retire(bodies: &Bodies) {
    bodies.values().for_each(|body| body.retire());
}

/// Empty at the end of `points`.
async fn next_piece(points: &mut BoxStream<'static, Result<Vec<Row>>>) -> Result<Vec<Row>> {
    let (mut piece, mut bytes) = (Vec::new(), 0);
    while bytes < PIECE_BYTES
        && let Some(rows) = points.try_next().await?
    {
        let values = rows.iter().flat_map(|row| &row.values);
        let sizes =
            values.map(|values| size_of::<Row>() + values.vector.len() + values.payload.len());
        bytes += sizes.sum::<usize>();
        piece.extend(rows);
    }
    Ok(piece)
}

async fn load(body: Arc<Collection>, piece: Vec<Row>) -> Result<()> {
    blocking(move || {
        let rows = piece.into_iter().filter_map(|Row { id, values, .. }| {
            values.map(|values| (id, values.vector, values.payload))
        });
        body.load(&Vec::from_iter(rows))
    })
    .await
}

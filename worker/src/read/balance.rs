//! Which ring gets a read. The rules are `sheaf_balance::live`; this feeds them with what batches take.

use std::{collections::BTreeSet, sync::Arc, time::Duration};

use parking_lot::Mutex;
use sheaf_balance::live::{Flight, Ring, Router, Seen};
use sheaf_core::Result;
use sheaf_index::Aim;

use super::{
    batch::class_of,
    retry::{Failed, Plan},
    ring::{Answer, Batch, every_shard},
    sieve::Sieve,
};
use crate::{
    Routing, Worker,
    background::Need,
    catalog::{Catalog, Listed, Stamp},
};

pub(crate) struct Balancer(pub(super) Mutex<Router<Shape>>);

impl Balancer {
    pub fn new(routing: Routing) -> Self {
        Self(Mutex::new(Router::new(routing)))
    }
}

/// What batches that take about as long have in common.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(super) struct Shape {
    collection: Stamp,
    /// Twice the logarithm of the number of queries.
    size: u32,
    class: usize,
    /// The recall's bits, and the beam.
    aim: (u32, Option<u32>),
    is_filtered: bool,
}

impl Shape {
    pub fn new(listed: Listed, sieve: &Sieve, queries: usize, k: usize, aim: Aim) -> Self {
        Self {
            collection: listed.stamp,
            size: (queries * queries).max(1).ilog2(),
            class: class_of(k),
            aim: (aim.recall.to_bits(), aim.beam),
            is_filtered: !sieve.passes_all(),
        }
    }
}

impl Plan {
    pub(super) fn workers(&self) -> Vec<u64> {
        self.stops.iter().map(|it| it.member.incarnation).collect()
    }
}

/// A batch that counts against its workers until it is dropped.
struct InFlight {
    worker: Arc<Worker>,
    flight: Option<Flight<Shape>>,
    began: Duration,
}

impl InFlight {
    fn land(mut self, answer: &Answer) {
        let now = self.worker.clock.now();
        let latency = now - self.began;
        // The network and the merge, which every worker of the ring is charged with.
        let overhead = latency.saturating_sub(answer.slowest());
        let seen = Vec::from_iter(answer.spent.iter().map(|spent| Seen {
            time: spent.map_or(answer.slowest(), |it| it.own),
            overhead,
            backlog: spent.map_or(0, |it| it.backlog),
        }));
        if let Some(flight) = self.flight.take() {
            self.worker.balancer.0.lock().land(flight, &seen, now);
        }
    }
}

impl Drop for InFlight {
    fn drop(&mut self) {
        if let Some(flight) = self.flight.take() {
            let now = self.worker.clock.now();
            (self.worker.balancer.0.lock()).abandon(flight, now - self.began, now);
        }
    }
}

impl Worker {
    /// The rings that have all their workers, and none that reads avoid. This worker's is the first.
    pub(super) fn rings(&self, catalog: &Catalog) -> Vec<Ring> {
        let shunned = self.contacts.shunned();
        let ring = |replica| {
            let holders = catalog.layout.as_ref()?.ring(replica);
            let workers = holders.filter(|it| !it.shards.is_empty()).map(|holder| {
                let id = catalog.seat_of(&holder.worker)?.member.incarnation;
                (!shunned.contains(&id)).then_some(id)
            });
            let workers = workers.collect::<Option<_>>()?;
            Some(Ring { replica, workers })
        };
        let replicas = catalog.replicas_from(&self.me.worker);
        replicas.into_iter().filter_map(ring).collect()
    }

    /// Every replica, the best first, for a batch of `shape` or else for another read.
    pub(super) fn replicas_for(&self, catalog: &Catalog, shape: Option<&Shape>) -> Vec<u32> {
        let mut all = catalog.replicas_from(&self.me.worker);
        if all.len() < 2 {
            return all;
        }
        let (rings, mut router) = (self.rings(catalog), self.balancer.0.lock());
        let now = self.clock.now();
        router.meet(&rings, now);
        let mut order = match shape {
            Some(shape) => router.route(&rings, shape, now),
            None => router.route_other(&rings, now),
        };
        // A ring that lacks a worker may still have the few shards that a fetch wants.
        all.retain(|replica| !order.contains(replica));
        order.append(&mut all);
        order
    }

    /// Every shard on the least busy ring whose workers each have free what they `need`, given their
    /// share of the shards.
    pub(crate) async fn spare_route(
        self: &Arc<Self>,
        need: impl Fn(f64) -> Need,
    ) -> Result<Arc<Plan>> {
        let shards = f64::from(self.view().catalog.shards);
        let rings = self.spare_rings(|it, room| need(it.shards.len() as f64 / shards).check(room));
        let replicas = rings.await?;
        let view = self.serving().await?;
        let wanted = every_shard(view.catalog.shards);
        Plan::new(&view, &replicas, &wanted, &BTreeSet::new()).map(Arc::new)
    }

    /// Sends `batch` over `plan`, and learns from what that takes. It counts as outstanding at once.
    pub(super) fn search_measured(
        self: &Arc<Self>,
        plan: Arc<Plan>,
        batch: Arc<Batch>,
    ) -> impl Future<Output = Result<Answer, Failed>> + Send + use<> {
        let began = self.clock.now();
        let flight = (self.balancer.0.lock()).launch(plan.workers(), batch.shape, began);
        let in_flight = InFlight {
            worker: self.clone(),
            flight: Some(flight),
            began,
        };
        async move {
            let answer = in_flight.worker.search_over(&plan, &batch).await?;
            in_flight.land(&answer);
            Ok(answer)
        }
    }
}

//! One asker's choice of rings, its budget for hedges, and its probes of the rings that it avoids.

use std::{collections::BTreeMap, time::Duration};

use super::{
    Routing, Rule,
    estimates::{Cost, Pace, Sample},
};
use crate::{Round, Worker};

/// Another ring must be this many times as quick as the asker's own. Equal rings then keep to their
/// own queries, and noise sends none over the network.
const HOME_ADVANTAGE: f64 = 1.25;
/// What a kind that has never been measured is taken to cost.
const UNKNOWN_SECONDS: f64 = 1e-3;
/// No time counts as shorter, since it has a logarithm.
const LEAST_SECONDS: f64 = 1e-6;
/// How far the logarithm of the least slowness may be from 0.
const MAX_DRIFT: f64 = 0.25;
/// The kinds that are remembered.
const MAX_KINDS: usize = 256;
/// The hedges that can be saved up, in hundredths.
const MAX_CREDIT: u32 = 1_000;
/// The least time between probes of a ring.
const PROBE_PAUSE: Duration = Duration::from_secs(1);
/// The probes of all askers together take one part in so many of a ring's time.
const PROBE_SHARE: u32 = 50;
/// A ring that is slower than this is probed as often as one that is this slow.
const MAX_PROBED_SLOWNESS: u64 = 8;

/// The workers that hold one replica, by any numbers that tell processes apart.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Ring {
    /// Its number in the layout.
    pub replica: u32,
    /// At least one.
    pub workers: Vec<u64>,
}

/// What one worker's part of a batch took.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct Seen {
    /// As if it had had the device to itself.
    pub time: Duration,
    /// The way there and back, and the merge.
    pub overhead: Duration,
    /// The batches of all askers that it still had afterwards.
    pub backlog: u32,
}

/// A batch on its way. Give it back with [`Router::land`] or [`Router::abandon`].
#[derive(Debug)]
#[must_use]
pub struct Flight<K> {
    kind: K,
    workers: Vec<u64>,
    load: u64,
}

/// What one asker knows of the rings. Batches of one kind `K` cost about the same.
///
/// In every list of rings the asker's own is the first.
pub struct Router<K> {
    routing: Routing,
    costs: BTreeMap<K, Cost>,
    paces: BTreeMap<u64, Pace>,
    turn: usize,
    /// Hedges that may be sent, in hundredths.
    credit: u32,
}

impl<K: Ord + Clone> Router<K> {
    /// One that has measured nothing.
    pub fn new(routing: Routing) -> Self {
        Self {
            routing,
            costs: BTreeMap::new(),
            paces: BTreeMap::new(),
            turn: 0,
            credit: 0,
        }
    }

    /// Forgets the workers that are not in `rings`. A new one counts as the quickest that is known.
    pub fn meet(&mut self, rings: &[Ring], now: Duration) {
        let workers = || rings.iter().flat_map(|ring| &ring.workers);
        (self.paces).retain(|id, pace| pace.batches > 0 || workers().any(|it| it == id));
        let known = self.paces.values().map(|pace| pace.ln_slowness);
        let first = Pace::new(known.reduce(f64::min).unwrap_or(0.0), now);
        workers().for_each(|&id| _ = self.paces.entry(id).or_insert(first));
        // The guess is made once, or it would follow the known workers as they slow down.
        let least = self
            .paces
            .values()
            .filter_map(Pace::overhead_seconds)
            .reduce(f64::min);
        for pace in self.paces.values_mut() {
            pace.guessed_overhead_seconds = pace.guessed_overhead_seconds.or(least);
        }
    }

    /// The replicas of `rings` in the order in which a batch of `kind` should try them. It earns its
    /// share of a hedge.
    pub fn route(&mut self, rings: &[Ring], kind: &K, now: Duration) -> Vec<u32> {
        self.credit = MAX_CREDIT.min(self.credit + u32::from(self.routing.hedge_percent));
        let mut order = self.rank(rings, self.load_of(kind), now);
        if self.routing.rule == Rule::RoundRobin && !order.is_empty() {
            self.turn = (self.turn + 1) % order.len();
            order.rotate_left(self.turn);
        }
        order
    }

    /// The same for a read that is not a batch. It takes no turn, and is not measured.
    pub fn route_other(&self, rings: &[Ring], now: Duration) -> Vec<u32> {
        self.rank(rings, nanoseconds(UNKNOWN_SECONDS), now)
    }

    fn rank(&self, rings: &[Ring], load: u64, now: Duration) -> Vec<u32> {
        if self.routing.rule != Rule::Soonest {
            return rings.iter().map(|ring| ring.replica).collect();
        }
        let slowest = rings.iter().map(|ring| {
            let mut slowest = self.slowest(&ring.workers, load);
            // One that keeps batches waiting for longer than was predicted may go on doing so.
            let paces = ring.workers.iter().filter_map(|id| self.paces.get(id));
            let since = paces
                .filter(|it| it.batches > 0)
                .map(|it| it.silent_since)
                .min();
            let silence = now.saturating_sub(since.unwrap_or(now)).as_secs_f64();
            slowest.load = slowest.load.max(nanoseconds(silence * slowest.speed));
            slowest
        });
        let mut slowest = Vec::from_iter(slowest);
        if let Some(home) = slowest.first_mut() {
            home.speed *= HOME_ADVANTAGE;
        }
        let next = || {
            let soonest = Round::new(&mut slowest, &[]).soonest(load)?;
            slowest[soonest].free = 0;
            Some(rings[soonest].replica)
        };
        std::iter::from_fn(next).collect()
    }

    /// The one of `workers` that would finish last with `load` more.
    fn slowest(&self, workers: &[u64], load: u64) -> Worker {
        let known = workers.iter().filter_map(|id| self.paces.get(id));
        let each = known.map(|pace| {
            let mut worker = Worker::idle((-pace.ln_slowness).exp(), 1);
            // What others ask is taken to be like this batch.
            let foreign = (pace.foreign_batches * load as f64) as u64;
            let overhead = pace.overhead_seconds().unwrap_or(0.0);
            worker.load = pace.load + foreign + nanoseconds(overhead * worker.speed);
            worker
        });
        let slowest = each.max_by(|a, b| finish(a, load).total_cmp(&finish(b, load)));
        slowest.unwrap_or(Worker::idle(1.0, 1))
    }

    fn load_of(&self, kind: &K) -> u64 {
        nanoseconds(self.costs.get(kind).map_or(UNKNOWN_SECONDS, Cost::seconds))
    }

    /// How long a batch of `kind` would take on `workers`, if any has been measured.
    pub fn predict(&self, workers: &[u64], kind: &K) -> Option<Duration> {
        let load = nanoseconds(self.costs.get(kind)?.seconds());
        let nanoseconds = finish(&self.slowest(workers, load), load);
        Some(Duration::from_nanos(nanoseconds as u64))
    }

    /// The time after which such a batch is worth a hedge; `None` if it never is.
    pub fn patience(&self, workers: &[u64], kind: &K) -> Option<Duration> {
        let cost = (self.costs.get(kind)).filter(|_| self.routing.hedge_percent > 0)?;
        Some(self.predict(workers, kind)?.mul_f64(cost.tolerance()))
    }

    /// Spends the credit for one hedge, if there is so much.
    pub fn may_hedge(&mut self) -> bool {
        let left = self.credit.checked_sub(100);
        left.map(|left| self.credit = left).is_some()
    }

    /// A replica that should get a copy of this batch only to be measured. So a ring that was slow is
    /// seen to recover, and no client waits for it.
    pub fn probe(&mut self, rings: &[Ring], kind: &K, now: Duration) -> Option<u32> {
        let askers = rings
            .iter()
            .map(|ring| ring.workers.len() as u32)
            .sum::<u32>();
        let is_due = |ring: &&Ring| {
            let Some(time) = self.predict(&ring.workers, kind) else {
                return false;
            };
            let time = time.min(Duration::from_nanos(
                MAX_PROBED_SLOWNESS * self.load_of(kind),
            ));
            let pause = PROBE_PAUSE.max(time.saturating_mul(PROBE_SHARE * askers));
            let mut paces = ring.workers.iter().filter_map(|id| self.paces.get(id));
            paces.all(|pace| pace.batches == 0 && now.saturating_sub(pace.asked_at) >= pause)
        };
        let due = (rings.iter()).find(|it| self.routing.rule == Rule::Soonest && is_due(it))?;
        // Even if it cannot be sent, the next is not due at once.
        self.each(&due.workers, |pace| pace.asked_at = now);
        Some(due.replica)
    }

    fn each(&mut self, workers: &[u64], change: impl Fn(&mut Pace)) {
        for id in workers {
            self.paces.entry(*id).and_modify(&change);
        }
    }

    /// Counts a batch against `workers` until it ends.
    pub fn launch(&mut self, workers: Vec<u64>, kind: K, now: Duration) -> Flight<K> {
        let load = self.load_of(&kind);
        for &id in &workers {
            let pace = self.paces.entry(id).or_insert(Pace::new(0.0, now));
            if pace.batches == 0 {
                pace.silent_since = now;
            }
            (pace.batches, pace.load, pace.asked_at) = (pace.batches + 1, pace.load + load, now);
        }
        Flight {
            kind,
            workers,
            load,
        }
    }

    /// Ends a batch that was answered. `seen` is in the order of its workers.
    pub fn land(&mut self, flight: Flight<K>, seen: &[Seen], now: Duration) {
        self.release(&flight);
        let Flight { kind, workers, .. } = flight;
        let (mut cost, mut sum) = (self.costs.get(&kind).copied(), 0.0);
        for (id, seen) in workers.iter().zip(seen) {
            let Some(pace) = self.paces.get_mut(id) else {
                continue;
            };
            let sample = Sample {
                seconds: seen.time.as_secs_f64().max(LEAST_SECONDS),
                overhead_seconds: seen.overhead.as_secs_f64().max(LEAST_SECONDS),
                foreign_batches: seen.backlog.saturating_sub(pace.batches).into(),
            };
            pace.silent_since = now;
            sum += match &cost {
                Some(cost) => pace.learn(cost, sample, now),
                None => pace.learn_first(sample),
            };
        }
        let mean = sum / workers.len().max(1) as f64;
        cost.iter_mut().for_each(|cost| cost.learn(mean, now));
        (self.costs).insert(kind, cost.unwrap_or(Cost::new(mean, now)));
        self.anchor();
        if self.costs.len() > MAX_KINDS {
            let oldest = self.costs.iter().min_by_key(|(_, cost)| cost.used_at);
            let oldest = oldest.map(|(kind, _)| kind.clone());
            self.costs.retain(|kind, _| Some(kind) != oldest.as_ref());
        }
    }

    /// Ends a batch that failed, or was given up, after `waited`. That counts only if it is long.
    pub fn abandon(&mut self, flight: Flight<K>, waited: Duration, now: Duration) {
        self.release(&flight);
        let predicted = self.predict(&flight.workers, &flight.kind);
        let times = predicted.map(|it| waited.as_secs_f64() / it.as_secs_f64().max(LEAST_SECONDS));
        if let Some((cost, times)) = self.costs.get(&flight.kind).copied().zip(times)
            && times > cost.tolerance()
        {
            self.each(&flight.workers, |pace| {
                let sample = Sample {
                    seconds: times * cost.seconds() * pace.ln_slowness.exp(),
                    overhead_seconds: times * pace.overhead_seconds().unwrap_or(LEAST_SECONDS),
                    foreign_batches: pace.foreign_batches,
                };
                pace.learn(&cost, sample, now);
            });
        }
    }

    /// Keeps the quickest worker's slowness near 1. Only products are ever measured, so the two factors
    /// could otherwise drift apart without end.
    fn anchor(&mut self) {
        let least = self
            .paces
            .values()
            .map(|it| it.ln_slowness)
            .reduce(f64::min);
        if let Some(least) = least.filter(|it| it.abs() > MAX_DRIFT) {
            self.paces
                .values_mut()
                .for_each(|it| it.ln_slowness -= least);
            self.costs.values_mut().for_each(|it| it.absorb(least));
        }
    }

    fn release(&mut self, flight: &Flight<K>) {
        self.each(&flight.workers, |pace| {
            (pace.batches, pace.load) = (pace.batches - 1, pace.load - flight.load);
        });
    }
}

/// When `worker` would have finished `load` more, in nanoseconds.
fn finish(worker: &Worker, load: u64) -> f64 {
    (worker.load + load) as f64 / worker.speed
}

/// Up to an hour, so that sums of loads fit.
fn nanoseconds(seconds: f64) -> u64 {
    (seconds.min(3_600.0) * 1e9) as u64
}

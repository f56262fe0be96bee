//! What one seed's run is like. Each takes its own few faults, at its own rates: a run with all
//! of them at once gets too little done to reach the rare states.

use std::time::Duration;

use sheaf_store::Sizes;
use sheaf_worker::{Replication, Upkeep};

use crate::{
    clients::Request,
    dice::{self, chance, intensity, millis, one_of, within},
    point::MAX_IDS,
    storm::Blow,
};

/// Which faults there are, and so what may fail.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Climate {
    /// Planned stops and moves. No read or write may fail.
    Planned,
    /// The same, and one worker at a time dies or loses the store, at two replicas or more. No
    /// read through another may fail.
    OneDown,
    /// Anything. Requests may fail, but no answer may be wrong.
    Wild,
}

#[derive(Clone, Debug)]
pub struct Plan {
    pub climate: Climate,
    pub storm: Duration,
    pub workers: usize,
    pub least_replicas: usize,
    pub shards: u32,
    pub ids: u8,
    /// Each process takes one of these.
    pub replication: Vec<Replication>,
    pub max_stale: Duration,
    /// How far a wall clock may be off, either way.
    pub wall_skew: Duration,
    pub upkeep: Upkeep,
    pub store: StoreManner,
    pub network_millis: u64,
    pub rates: Rates,
    /// With their weights.
    pub blows: Vec<(Blow, f64)>,
    pub blow_gap_millis: u64,
    pub requests: Vec<(Request, f64)>,
    pub writers: usize,
}

/// Ways in which sound stores differ.
#[derive(Clone, Debug)]
pub struct StoreManner {
    pub latency_millis: u64,
    pub page_keys: usize,
    pub lists_in_order: bool,
    pub refuses_to_delete_nothing: bool,
}

/// The chance of each fault, for one request or one turn of a task, while the storm lasts.
#[derive(Clone, Copy, Debug, Default)]
pub struct Rates {
    pub store_slow: f64,
    pub store_fails_before: f64,
    pub store_fails_after: f64,
    pub store_lands_late: f64,
    pub store_contended: f64,
    pub store_repeats: f64,
    pub store_garbles: f64,
    pub store_full: f64,
    pub stall_at_store: f64,
    pub crash_at_store: f64,
    pub call_slow: f64,
    pub call_refused: f64,
    pub call_lost: f64,
    pub reply_lost: f64,
    pub task_lags: f64,
    pub client_gives_up: f64,
}

impl Plan {
    pub fn of(seed: u64) -> Self {
        let plan = Self::roll();
        if seed % 32 != 31 {
            return plan;
        }
        // A coup needs so much to be right that chance alone brings one in hundreds of seeds.
        Self {
            climate: Climate::Wild,
            workers: plan.workers.max(3),
            replication: vec![Replication::Sync],
            max_stale: Duration::ZERO,
            upkeep: Upkeep {
                retention: Duration::ZERO,
                grace: Duration::ZERO,
                ..plan.upkeep
            },
            store: StoreManner {
                latency_millis: 10,
                ..plan.store
            },
            network_millis: 5,
            rates: Rates::default(),
            blows: vec![(Blow::Coup, 1.0)],
            blow_gap_millis: 4_000,
            ..plan
        }
    }

    fn roll() -> Self {
        use Climate::*;
        let climate = dice::weighted(&[(Planned, 1.0), (OneDown, 1.0), (Wild, 6.0)]).unwrap();
        let least_replicas = match climate {
            Planned => one_of([1, 2, 2]),
            OneDown => 2,
            Wild => one_of([1, 1, 2]),
        };
        let replication = match dice::below(8) {
            0 => vec![Replication::Async],
            1 => vec![Replication::Async, Replication::Sync],
            _ => vec![Replication::Sync],
        };
        Self {
            climate,
            storm: Duration::from_secs(within(15..=30)),
            workers: one_of([2, 2, 3, 3, 3, 4]),
            least_replicas,
            shards: one_of([1, 2, 4, 7]),
            ids: one_of([3, 8, 16, MAX_IDS]),
            replication,
            max_stale: Duration::from_secs(if chance(0.05) { 3 } else { 0 }),
            wall_skew: Duration::from_secs(one_of([0, 3, 5 * 3600])),
            upkeep: upkeep(),
            store: StoreManner {
                latency_millis: one_of([2, 10, 10, 60]),
                page_keys: one_of([2, 5, 1000]),
                lists_in_order: chance(0.7),
                refuses_to_delete_nothing: chance(0.5),
            },
            network_millis: one_of([1, 5, 30]),
            rates: Rates::roll(climate),
            blows: weights(Blow::of(climate)),
            blow_gap_millis: one_of([2_000, 4_000, 8_000]),
            requests: Request::weights(),
            writers: one_of([1, 2, 3]),
        }
    }
}

impl Rates {
    fn roll(climate: Climate) -> Self {
        if climate != Climate::Wild {
            return Self::default();
        }
        // Some seeds have blows alone, between which the cluster runs at full speed.
        let scale = one_of([0.0, 0.3, 1.0]);
        let rate = |most: f64| intensity(most * scale);
        Self {
            store_slow: rate(0.1),
            store_fails_before: rate(0.15),
            store_fails_after: rate(0.3),
            store_lands_late: rate(0.15),
            store_contended: rate(0.3),
            store_repeats: rate(0.3),
            store_garbles: if chance(0.2) { rate(0.1) } else { 0.0 },
            store_full: if chance(0.2) { rate(0.5) } else { 0.0 },
            stall_at_store: intensity(0.03),
            crash_at_store: intensity(0.01),
            call_slow: rate(0.1),
            call_refused: rate(0.05),
            call_lost: rate(0.05),
            reply_lost: rate(0.05),
            task_lags: rate(0.02),
            client_gives_up: intensity(0.3),
        }
    }
}

fn upkeep() -> Upkeep {
    let (retention, grace) = one_of([(0, 0), (0, 0), (0, 0), (0, 0), (0, 1), (4, 1)]);
    let block_bytes = one_of([64, 256, 1 << 16]);
    let segment_bytes = block_bytes * one_of([4, 16]);
    Upkeep {
        retention: Duration::from_secs(retention),
        grace: Duration::from_secs(grace),
        schedule: chance(0.1).then(|| "*/10 * * * * *".parse().unwrap()),
        keep_scheduled: one_of([1, 2]),
        checkpoint_bytes: one_of([1 << 10, 1 << 20]),
        checkpoint_entries: one_of([1, 2, 4, 16]),
        quiet: millis(100..=4_000),
        sizes: Sizes {
            block_bytes,
            segment_bytes,
            slice_bytes: segment_bytes * one_of([2, 16]),
        },
    }
}

/// Weights for about half of `options`, and for one at least.
fn weights<T: Copy>(options: &[T]) -> Vec<(T, f64)> {
    let mut weights = Vec::from_iter(options.iter().map(|&option| (option, intensity(1.0))));
    weights[dice::below(options.len())].1 = 0.5;
    weights.retain(|&(_, weight)| weight > 0.0);
    weights
}

//! The worker's metrics. `docs/metrics.md` lists them.

use std::{
    collections::HashMap,
    sync::{Arc, Weak},
};

use prometheus::{
    Gauge, Histogram, HistogramOpts, IntCounter, Opts, Registry, Result,
    core::{Collector, Desc},
    exponential_buckets,
    proto::MetricFamily,
};
use sheaf_core::memory::DeviceKind;
use sheaf_index::Stats;

use sheaf_store::Checkpoint;

use crate::{LEASE, Worker, room::footprint, view::View};

type Labels = HashMap<String, String>;

/// What is counted as it happens.
pub(crate) struct Metrics {
    pub scans: IntCounter,
    pub scan_seconds: Histogram,
    pub batch_queries: Histogram,
    pub attended_points: IntCounter,
    pub attention_seconds: Histogram,
    pub commit_seconds: Histogram,
    pub committed_bytes: IntCounter,
    pub forwarded_writes: IntCounter,
    pub fold_failures: IntCounter,
    pub lost_races: IntCounter,
    pub restores: IntCounter,
    pub read_retries: IntCounter,
    pub checkpoints: IntCounter,
    pub compactions: IntCounter,
    pub collections: IntCounter,
    pub upkeep_failures: IntCounter,
    pub trainings: IntCounter,
    pub training_failures: IntCounter,
    pub tunings: IntCounter,
    pub linked_rows: IntCounter,
    pub consolidations: IntCounter,
    pub graphs_saved: IntCounter,
    pub graphs_adopted: IntCounter,
    pub graph_failures: IntCounter,
    pub trials: IntCounter,
}

impl Metrics {
    pub fn new(device: DeviceKind, registry: &Registry, labels: &Labels) -> Result<Self> {
        let counter = |opts: Opts| registered(registry, IntCounter::with_opts(opts)?);
        let histogram = |opts: Opts, first, factor, buckets| {
            let opts =
                HistogramOpts::from(opts).buckets(exponential_buckets(first, factor, buckets)?);
            registered(registry, Histogram::with_opts(opts)?)
        };
        let opts = |name, help| opts(name, help, labels);
        let device = match device {
            DeviceKind::Cpu => "cpu",
            DeviceKind::Gpu => "gpu",
        };
        let scans = opts(
            "scans_total",
            "Batches of queries searched on this worker's rows.",
        );
        Ok(Self {
            scans: counter(scans.const_label("device", device))?,
            scan_seconds: histogram(
                opts("scan_seconds", "Time to search one batch."),
                1e-4,
                2.0,
                18,
            )?,
            batch_queries: histogram(
                opts(
                    "batch_queries",
                    "Queries in a batch that this worker gathered.",
                ),
                1.0,
                2.0,
                11,
            )?,
            attended_points: counter(opts(
                "attended_points_total",
                "This worker's points that were attended to, once for each query.",
            ))?,
            attention_seconds: histogram(
                opts("attention_seconds", "Time of one attention on its rows."),
                1e-4,
                2.0,
                20,
            )?,
            commit_seconds: histogram(
                opts("commit_seconds", "Time to store one log entry."),
                1e-3,
                2.0,
                15,
            )?,
            committed_bytes: counter(opts(
                "committed_bytes_total",
                "Bytes of log entries committed.",
            ))?,
            forwarded_writes: counter(opts(
                "forwarded_writes_total",
                "Writes sent on to the primary.",
            ))?,
            lost_races: counter(opts(
                "lost_races_total",
                "Slots of the log that another writer took first.",
            ))?,
            restores: counter(opts(
                "restores_total",
                "Times that garbage collection overtook this worker.",
            ))?,
            read_retries: counter(opts(
                "read_retries_total",
                "Tries at a read that a worker failed.",
            ))?,
            checkpoints: counter(opts(
                "checkpoints_total",
                "Checkpoints made of the log's tail.",
            ))?,
            compactions: counter(opts("compactions_total", "Merges of stored runs."))?,
            collections: counter(opts(
                "garbage_collections_total",
                "Sweeps under the boundary.",
            ))?,
            upkeep_failures: counter(opts(
                "upkeep_failures_total",
                "Failed rounds of checkpoints, snapshots and garbage collection.",
            ))?,
            trainings: counter(opts(
                "trainings_total",
                "IVF models that this worker has had trained and committed.",
            ))?,
            training_failures: counter(opts(
                "training_failures_total",
                "Failed tries at changing a collection's model.",
            ))?,
            trials: counter(opts(
                "trials_total",
                "Trials in which this worker has timed kinds of index on its rows.",
            ))?,
            tunings: counter(opts(
                "tunings_total",
                "Parts that were tuned on clients' queries.",
            ))?,
            linked_rows: counter(opts(
                "linked_rows_total",
                "Rows for which a graph had to find links.",
            ))?,
            consolidations: counter(opts(
                "consolidations_total",
                "Rounds in which parts were made into one graph, so that queries walk fewer.",
            ))?,
            graphs_saved: counter(opts("graphs_saved_total", "Graphs written to the store."))?,
            graphs_adopted: counter(opts(
                "graphs_adopted_total",
                "Stored graphs that gave rows their links.",
            ))?,
            graph_failures: counter(opts(
                "graph_failures_total",
                "Failed tries at saving, reading or deleting stored graphs.",
            ))?,
            fold_failures: counter(opts(
                "fold_failures_total",
                "Failed tries at moving rows to the device.",
            ))?,
        })
    }
}

fn opts(name: &str, help: &str, labels: &Labels) -> Opts {
    Opts::new(format!("sheaf_worker_{name}"), help).const_labels(labels.clone())
}

fn registered<C: Collector + Clone + 'static>(registry: &Registry, collector: C) -> Result<C> {
    registry
        .register(Box::new(collector.clone()))
        .map(|()| collector)
}

/// Reads one figure at the time of a scrape. One that is unknown is left out, never shown as zero.
type Reading = fn(&Worker, &View) -> Option<u64>;

const GAUGES: &[(&str, &str, Reading)] = &[
    ("ready", "1 while the worker is ready.", |worker, _| {
        Some(worker.readiness().is_ok().into())
    }),
    (
        "primary",
        "1 on the worker that commits writes.",
        |worker, view| Some(worker.is_primary(view).into()),
    ),
    ("log_position", "The last log entry applied.", |_, view| {
        Some(view.position)
    }),
    ("layout_epoch", "The layout in force.", |_, view| {
        Some(view.catalog.layout().ok()?.epoch)
    }),
    ("shards", "Shards held.", |_, view| {
        Some(view.held.len() as u64)
    }),
    (
        "boundary_slot",
        "The last log entry that may have been deleted.",
        |worker, _| Some(worker.store.boundary_slot()),
    ),
    (
        "checkpoint_slot",
        "The last log entry that a checkpoint holds.",
        |worker, view| Some(kept(worker, view)?.slot()),
    ),
    (
        "log_tail_bytes",
        "Writes that no checkpoint holds yet.",
        |worker, view| worker.tail_bytes(view).filter(|_| worker.is_primary(view)),
    ),
    (
        "stored_bytes",
        "The segments of the last checkpoint.",
        |worker, view| Some(kept(worker, view)?.bytes()),
    ),
    ("snapshots", "Snapshots of the index.", |worker, view| {
        Some(kept(worker, view)?.state.snapshots.len() as u64)
    }),
    (
        "last_snapshot_timestamp_seconds",
        "When the newest snapshot was taken.",
        |worker, view| Some(kept(worker, view)?.state.snapshots.last()?.created_seconds),
    ),
    ("rows", "Live points held.", |_, view| {
        total(view, |stats| stats.live_rows as u64)
    }),
    ("tail_rows", "Rows not yet on the device.", |_, view| {
        total(view, |stats| stats.tail_rows as u64)
    }),
    ("listed_rows", "Rows in IVF lists.", |_, view| {
        total(view, |stats| stats.listed_rows as u64)
    }),
    ("graph_rows", "Rows in HNSW graphs.", |_, view| {
        total(view, |stats| stats.graph_rows as u64)
    }),
    (
        "outdated_rows",
        "Rows whose codes have yet to be replaced.",
        |_, view| total(view, |stats| stats.outdated_rows as u64),
    ),
    (
        "masked_rows",
        "Deleted or overwritten rows that still take memory.",
        |_, view| total(view, |stats| stats.masked_rows as u64),
    ),
    (
        "disk_bytes",
        "Vectors and payloads in mapped files.",
        |_, view| total(view, |stats| stats.disk_bytes),
    ),
    (
        "payload_index_bytes",
        "RAM that payload indexes take.",
        |_, view| total(view, |stats| stats.payload_index_bytes),
    ),
    (
        "refused_payload_indexes",
        "Payload indexes of parts that were not built, for want of RAM.",
        |_, view| total(view, |stats| stats.refused_payload_indexes as u64),
    ),
    (
        "device_usable_bytes",
        "Device memory that the worker may use.",
        |worker, _| *worker.usable_bytes.lock(),
    ),
    (
        "device_budget_bytes",
        "The part of it that live rows may fill.",
        |worker, _| worker.budget_bytes(),
    ),
    (
        "device_planned_bytes",
        "What the live rows count against the budget.",
        |worker, view| Some(footprint(view).budgeted_bytes(worker.hardware.device.kind())),
    ),
    ("device_held_bytes", "Codes on the device.", |worker, _| {
        Some(worker.hardware.device.held_bytes())
    }),
];

type Fraction = fn(&Worker, &View) -> Option<f64>;

const FRACTIONS: [(&str, &str, Fraction); 3] = [
    (
        "lag_seconds",
        "The most that this worker's answers can be behind the log.",
        lag_seconds,
    ),
    (
        "target_recall",
        "The recall that queries of IVF and HNSW indexes get, unless they ask for another.",
        |_, view| {
            let target = view.catalog.indexing().target_recall;
            (!view.catalog.is_exact()).then(|| widened(target))
        },
    ),
    (
        "measured_recall",
        "The lowest recall that was measured at that target, of any collection.",
        |worker, view| {
            let reports = worker.index_reports(view).into_iter();
            let recalls = reports.filter_map(|report| report.measured_recall);
            recalls.min_by(f32::total_cmp).map(widened)
        },
    ),
];

/// Without the rounding, 0.95 would show as 0.949999988.
fn widened(recall: f32) -> f64 {
    (f64::from(recall) * 1e6).round() / 1e6
}

/// The last checkpoint, which only the primary keeps track of.
fn kept(worker: &Worker, view: &View) -> Option<Arc<Checkpoint>> {
    let known = worker.keeper.last().filter(|_| worker.is_primary(view));
    known.map(|known| known.checkpoint)
}

/// The time since the worker last knew itself to be at the log's end.
fn lag_seconds(worker: &Worker, view: &View) -> Option<f64> {
    let confirmed = view.lease_until?.saturating_sub(LEASE);
    Some(worker.clock.now().saturating_sub(confirmed).as_secs_f64())
}

fn total(view: &View, figure: fn(Stats) -> u64) -> Option<u64> {
    Some(view.bodies.values().map(|body| figure(body.stats())).sum())
}

type Sample = Box<dyn Fn(&Worker, &View) -> Option<f64> + Send + Sync>;

struct Sampled {
    worker: Weak<Worker>,
    gauge: Gauge,
    reading: Sample,
}

impl Collector for Sampled {
    fn desc(&self) -> Vec<&Desc> {
        self.gauge.desc()
    }

    fn collect(&self) -> Vec<MetricFamily> {
        let value = self
            .worker
            .upgrade()
            .and_then(|worker| (self.reading)(&worker, &worker.view()));
        value.map_or_else(Vec::new, |value| {
            self.gauge.set(value);
            self.gauge.collect()
        })
    }
}

impl Worker {
    pub(crate) fn register_gauges(
        self: &Arc<Self>,
        registry: &Registry,
        labels: &Labels,
    ) -> Result<()> {
        let counts = GAUGES.iter().map(|&(name, help, reading)| {
            let sample: Sample = Box::new(move |worker, view| Some(reading(worker, view)? as f64));
            (name, help, sample)
        });
        let fractions = FRACTIONS.map(|(name, help, it)| (name, help, Box::new(it) as Sample));
        for (name, help, reading) in counts.chain(fractions) {
            let (worker, gauge) = (
                Arc::downgrade(self),
                Gauge::with_opts(opts(name, help, labels))?,
            );
            registry.register(Box::new(Sampled {
                worker,
                gauge,
                reading,
            }))?;
        }
        Ok(())
    }
}

//! Where batches go, and how long devices wait.

use prometheus::{Counter, IntCounter, IntCounterVec, Registry, Result};

use super::{Labels, opts, registered};
use crate::device_use::Spent;

pub(crate) struct Metrics {
    routed: IntCounterVec,
    pub hedges: IntCounter,
    pub hedges_won: IntCounter,
    pub probes: IntCounter,
    ring_seconds: Counter,
    imbalance_seconds: Counter,
    pub idle_seconds: Counter,
    pub scanned_queries: IntCounter,
    pub training_samples: IntCounter,
}

impl Metrics {
    pub fn new(registry: &Registry, labels: &Labels) -> Result<Self> {
        let opts = |name, help| opts(name, help, labels);
        let count = |name, help| registered(registry, IntCounter::with_opts(opts(name, help))?);
        let time = |name, help| registered(registry, Counter::with_opts(opts(name, help))?);
        let routed = opts(
            "routed_batches_total",
            "Batches that this worker sent to each ring first.",
        );
        Ok(Self {
            routed: registered(registry, IntCounterVec::new(routed, &["replica"])?)?,
            hedges: count(
                "hedges_total",
                "Late batches that went to a second ring too.",
            )?,
            hedges_won: count("hedges_won_total", "Hedges that answered first.")?,
            probes: count(
                "probes_total",
                "Copies of batches that were sent only to time a ring.",
            )?,
            ring_seconds: time(
                "ring_seconds_total",
                "For each batch, its workers times the time of the slowest.",
            )?,
            imbalance_seconds: time(
                "imbalance_seconds_total",
                "The part of that time in which workers waited for the slowest.",
            )?,
            idle_seconds: time(
                "device_idle_seconds_total",
                "Time in which this worker had neither a read nor background work on its device.",
            )?,
            scanned_queries: count(
                "scanned_queries_total",
                "Queries searched on this worker's rows.",
            )?,
            training_samples: count(
                "training_samples_total",
                "Trainings to which this worker has brought rows.",
            )?,
        })
    }

    /// `replica` is `None` for workers of several rings.
    pub fn count_route(&self, replica: Option<u32>) {
        let replica = replica.map_or("mixed".into(), |it| it.to_string());
        self.routed.with_label_values(&[replica]).inc();
    }

    /// Takes in what each worker of a ring has spent on one batch.
    pub fn count_waits(&self, spent: &[Option<Spent>]) {
        let times = || spent.iter().flatten().map(|it| it.elapsed.as_secs_f64());
        let slowest = times().fold(0.0, f64::max);
        self.ring_seconds.inc_by(slowest * times().count() as f64);
        (self.imbalance_seconds).inc_by(times().map(|time| slowest - time).sum());
    }
}

#[cfg(test)]
mod tests {
    use std::time::Duration;

    use super::*;

    #[test]
    fn imbalance_is_the_time_that_workers_wait_for_the_slowest() {
        let metrics = Metrics::new(&Registry::new(), &Labels::new()).unwrap();
        let spent = |seconds| Spent {
            elapsed: Duration::from_secs(seconds),
            ..Spent::default()
        };
        metrics.count_waits(&[Some(1), Some(5), None, Some(2)].map(|it| it.map(spent)));
        let counted = (metrics.ring_seconds.get(), metrics.imbalance_seconds.get());
        assert_eq!(counted, (15.0, 7.0));
    }
}

//! The metrics of jobs. `docs/metrics.md` lists them.

use std::collections::HashMap;

use prometheus::{
    HistogramOpts, HistogramVec, IntCounter, IntCounterVec, IntGauge, Opts, Registry, Result,
    exponential_buckets,
};

pub(super) struct Metrics {
    /// By kind and outcome.
    pub ended: IntCounterVec,
    /// By kind.
    pub seconds: HistogramVec,
    pub running: IntGauge,
    pub shares: IntGauge,
    pub points: IntCounter,
    pub file_bytes: IntGauge,
}

impl Metrics {
    pub fn new(registry: &Registry, labels: &HashMap<String, String>) -> Result<Self> {
        let opts = |name: &str, help: &str| {
            Opts::new(format!("sheaf_worker_{name}"), help).const_labels(labels.clone())
        };
        let gauge = |name, help| IntGauge::with_opts(opts(name, help));
        let ended = opts("jobs_total", "Jobs that this worker coordinated to an end.");
        let seconds = HistogramOpts::from(opts("job_seconds", "Time of those that got done."));
        // From a tenth of a second to seven hours.
        let seconds = seconds.buckets(exponential_buckets(0.1, 4.0, 10)?);
        let points = "Points that a stage of a job is done with on this worker.";
        let metrics = Self {
            ended: IntCounterVec::new(ended, &["kind", "outcome"])?,
            seconds: HistogramVec::new(seconds, &["kind"])?,
            running: gauge("jobs_running", "Jobs that this worker computes for.")?,
            shares: gauge("jobs_held", "Jobs whose rows or results this worker holds.")?,
            points: IntCounter::with_opts(opts("job_points_total", points))?,
            file_bytes: gauge("job_file_bytes", "Inputs and results of jobs in the cache.")?,
        };
        registry.register(Box::new(metrics.ended.clone()))?;
        registry.register(Box::new(metrics.seconds.clone()))?;
        registry.register(Box::new(metrics.points.clone()))?;
        for gauge in [&metrics.running, &metrics.shares, &metrics.file_bytes] {
            registry.register(Box::new(gauge.clone()))?;
        }
        Ok(metrics)
    }
}

/// Adds one to a gauge until it is dropped.
pub(super) struct Counted(IntGauge);

impl Counted {
    pub fn new(gauge: &IntGauge) -> Self {
        gauge.inc();
        Self(gauge.clone())
    }
}

impl Drop for Counted {
    fn drop(&mut self) {
        self.0.dec();
    }
}

//! One result.

use std::time::SystemTime;

use anyhow::{Context, Result};
use serde::Serialize;
use sysinfo::{ProcessRefreshKind, ProcessesToUpdate, System};

use super::{Kind, Run, ask::Work, timing::Times};

/// The operation of a result whose index was passed over.
pub const FALLBACK: &str = "exact_fallback";

/// The fields of a result, for a CSV file that has none to take them from.
pub const CSV_HEADER: &str = "name,operation,dimensions,num_vectors,mean_time_ms,p50_ms,p95_ms,\
    p99_ms,qps,memory_mb,gpu_enabled,benchmark_type,num_queries,k,batch_size,timed_calls,\
    target_recall,recall,index_mb,build_secs,cost_per_million_queries,timestamp\n";

/// One case at one batch size and one target. `docs/bench.md` says what each field is.
#[derive(Clone, Debug, Serialize)]
pub struct Measured {
    pub name: String,
    pub operation: &'static str,
    pub dimensions: usize,
    pub num_vectors: usize,
    pub mean_time_ms: f64,
    pub p50_ms: f64,
    pub p95_ms: f64,
    pub p99_ms: f64,
    pub qps: f64,
    pub memory_mb: f64,
    pub gpu_enabled: bool,
    pub benchmark_type: Kind,
    pub num_queries: usize,
    pub k: usize,
    pub batch_size: usize,
    pub timed_calls: usize,
    pub target_recall: Option<f32>,
    pub recall: Option<f64>,
    pub index_mb: Option<f64>,
    pub build_secs: Option<f64>,
    pub cost_per_million_queries: Option<f64>,
    pub timestamp: String,
}

impl Measured {
    /// The figures that every case has. Its memory must still be held.
    pub(super) fn new(
        run: &Run<'_>,
        work: Work,
        operation: &'static str,
        batch_size: usize,
        times: &Times,
    ) -> Result<Self> {
        let (plan, qps) = (&run.plan, batch_size as f64 / times.mean_seconds());
        let price = run.machine.setup.price_per_hour;
        Ok(Self {
            name: work.name(),
            operation,
            dimensions: plan.dimensions,
            num_vectors: plan.rows,
            mean_time_ms: 1e3 * times.mean_seconds(),
            p50_ms: 1e3 * times.percentile_seconds(50),
            p95_ms: 1e3 * times.percentile_seconds(95),
            p99_ms: 1e3 * times.percentile_seconds(99),
            qps,
            memory_mb: resident_bytes().context("cannot read this process's memory")? as f64 / 1e6,
            gpu_enabled: false,
            benchmark_type: plan.kind,
            num_queries: plan.queries,
            k: plan.k,
            batch_size,
            timed_calls: times.calls(),
            target_recall: None,
            recall: None,
            index_mb: None,
            build_secs: None,
            cost_per_million_queries: price.map(|price| price / 3_600.0 * 1e6 / qps),
            timestamp: humantime::format_rfc3339_seconds(SystemTime::now()).to_string(),
        })
    }

    /// What did the work.
    pub fn device(&self) -> &'static str {
        if self.gpu_enabled { "GPU" } else { "CPU" }
    }

    /// Whether exact search was timed in place of the index that it is named for.
    pub fn is_fallback(&self) -> bool {
        self.operation == FALLBACK
    }

    /// Its name, whether it fell back, and its device.
    pub fn series(&self) -> String {
        let fallback = if self.is_fallback() { " fallback" } else { "" };
        format!("{}{fallback}, {}", self.name, self.device())
    }

    /// The same with its target, which tells it from the others of its run and its batch size.
    pub fn label(&self) -> String {
        let target = self.target_recall.map(|it| format!(", {it}"));
        self.series() + &target.unwrap_or_default()
    }
}

fn resident_bytes() -> Option<u64> {
    let (own, mut system) = (sysinfo::get_current_pid().ok()?, System::new());
    let memory = ProcessRefreshKind::nothing().with_memory();
    system.refresh_processes_specifics(ProcessesToUpdate::Some(&[own]), false, memory);
    Some(system.process(own)?.memory())
}

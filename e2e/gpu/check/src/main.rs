//! Tests the CUDA kernels against the scalar reference, and then times them, on whatever driver
//! it finds: a real card's, or the simulated GPU's.

mod aggregation;
mod attention;
mod benchmarks;
mod dense;
mod edges;
mod graphs;
mod lists;
mod load;
mod priority;
mod report;
mod runner;
mod selection;
mod steps;
mod trial;

use std::{path::PathBuf, process::ExitCode};

use clap::{Parser, ValueEnum};

/// Tests Sheaf's CUDA kernels against the scalar reference, and then times them.
#[derive(Parser)]
#[command(args_override_self = true)]
struct Args {
    /// The card, as CUDA numbers them.
    #[arg(long, default_value_t = 0)]
    gpu: usize,
    /// How much data to use.
    #[arg(long, value_enum, default_value_t = Size::Real)]
    size: Size,
    /// Run only the steps whose names hold every word of this, as in "compute_80 edges".
    #[arg(long, default_value = "")]
    only: String,
    /// Where to write the report, as JSON.
    #[arg(long, default_value = "report.json")]
    report: PathBuf,
    /// The time after which a step counts as hung.
    #[arg(long, default_value_t = 300)]
    step_seconds: u64,
    /// Be the child process that runs the steps from this one on.
    #[arg(long, hide = true)]
    from_step: Option<usize>,
}

#[derive(Clone, Copy, PartialEq, Eq, ValueEnum, serde::Serialize)]
#[serde(rename_all = "camelCase")]
enum Size {
    /// For the simulated GPU, and for compute-sanitizer.
    Small,
    /// Enough to fill a real card's multiprocessors and outgrow its caches.
    Real,
}

impl Size {
    /// One of two values, by size.
    fn pick<T>(self, small: T, real: T) -> T {
        match self {
            Self::Small => small,
            Self::Real => real,
        }
    }
}

fn main() -> anyhow::Result<ExitCode> {
    let args = Args::parse();
    match args.from_step {
        Some(first) => runner::run_steps(&args, first),
        None => runner::supervise(&args),
    }
}

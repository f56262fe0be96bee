//! Every step of a run, as CSV.

use std::fs::File;

use anyhow::Result;
use sheaf_balance::Step;

use crate::{case::Case, parallel::Progress, source::Source};

const HEADER: [&str; 10] = [
    "policy",
    "horizon",
    "step",
    "endSeconds",
    "seconds",
    "active",
    "completed",
    "imbalance",
    "idleRate",
    "powerWatts",
];

/// Runs each case's first repeat again, one at a time, so that no step is held in memory.
pub fn write(cases: &[Case], source: &Source, file: File) -> Result<()> {
    let mut csv = csv::WriterBuilder::new()
        .has_headers(false)
        .from_writer(file);
    let workers = cases.first().map_or(0, |case| case.model.speeds.len());
    let loads = (0..workers).map(|worker| format!("load{worker}"));
    csv.write_record(HEADER.map(String::from).into_iter().chain(loads))?;
    let progress = Progress::new(cases.len() as u64, source.count())?;
    for case in cases {
        let mut written = Ok(());
        let mut write = |step: &Step| {
            if written.is_ok() {
                written = csv.serialize((
                    (case.kind.name, case.horizon()),
                    (step.number, step.end_seconds, step.seconds),
                    (step.active, step.completed),
                    (step.imbalance, step.idle_rate, step.watts),
                    Vec::from_iter(step.workers.iter().map(|worker| worker.load)),
                ));
            }
        };
        progress.follow(|tick| {
            case.watch(source, 0, &mut *case.policy(), &mut |step| {
                tick(step);
                write(step);
            })
        })?;
        written?;
    }
    Ok(csv.flush()?)
}

//! Runs on all cores, with progress: a bar on a terminal, and a line now and then anywhere else.

use std::{
    io::{self, Write},
    sync::atomic::{AtomicU64, Ordering::Relaxed},
};

use anyhow::Result;
use indicatif::{ProgressBar, ProgressFinish, ProgressStyle};
use rayon::prelude::*;
use sheaf_balance::Step;

const LINE_SECONDS: u64 = 5;
/// A run tells its progress after steps with about so many workers and requests in all.
const WORK_PER_UPDATE: usize = 1 << 14;

/// Writes a line to standard error. That nobody reads it is no reason to stop.
pub fn tell(line: &str) {
    _ = writeln!(io::stderr(), "{line}");
}

/// Counts finished requests, so that it also moves during one long run.
pub struct Progress {
    bar: ProgressBar,
    runs: u64,
    finished_runs: AtomicU64,
    lines: AtomicU64,
}

impl Progress {
    /// For so many `runs`, each of so many `requests`.
    pub fn new(runs: u64, requests: usize) -> Result<Self> {
        let style = ProgressStyle::with_template("{msg} {wide_bar} {percent}%, {eta} left")?;
        let bar = ProgressBar::new(runs * requests as u64).with_style(style);
        Ok(Self {
            bar: (bar.with_message(format!("0 of {runs} runs")))
                .with_finish(ProgressFinish::AndClear),
            runs,
            finished_runs: AtomicU64::new(0),
            lines: AtomicU64::new(0),
        })
    }

    /// Follows a run, which shows every step to the function that it is given.
    pub fn follow<T>(&self, run: impl FnOnce(&mut dyn FnMut(&Step)) -> T) -> T {
        let (mut completed, mut work) = (0, 0);
        let outcome = run(&mut |step| {
            completed += step.completed;
            work += step.active + step.workers.len();
            if work >= WORK_PER_UPDATE {
                self.advance(completed);
                (completed, work) = (0, 0);
            }
        });
        let finished = self.finished_runs.fetch_add(1, Relaxed) + 1;
        (self.bar).set_message(format!("{finished} of {} runs", self.runs));
        self.advance(completed);
        outcome
    }

    fn advance(&self, requests: usize) {
        let bar = &self.bar;
        bar.inc(requests as u64);
        let due = bar.elapsed().as_secs() / LINE_SECONDS;
        if bar.is_hidden() && self.lines.fetch_max(due, Relaxed) < due {
            let percent = 100 * bar.position() / bar.length().unwrap_or(1);
            tell(&format!("{}, {percent}%", bar.message()));
        }
    }
}

/// For each item, what each of its repeats gives. The order does not depend on the threads.
///
/// `run` runs so many `requests`, and shows each step to its last argument.
pub fn repeat<I: Sync, T: Send>(
    items: &[I],
    repeats: u64,
    requests: usize,
    run: impl Fn(&I, u64, &mut dyn FnMut(&Step)) -> Result<T> + Sync,
) -> Result<Vec<Vec<T>>> {
    let progress = Progress::new(items.len() as u64 * repeats, requests)?;
    let runs = |item| {
        (0..repeats)
            .into_par_iter()
            .map(|repeat| progress.follow(|tick| run(item, repeat, tick)))
            .collect()
    };
    items.par_iter().with_max_len(1).map(runs).collect()
}

#[cfg(test)]
mod tests {
    use sheaf_balance::{Model, policies, simulate, workloads};

    use super::*;

    #[test]
    fn progress_moves_during_a_run_and_is_whole_at_its_end() {
        let (progress, mut seen) = (Progress::new(1, 2_000).unwrap(), Vec::new());
        let mut policy = (policies::ALL[0].new)(policies::Settings::DEFAULT);
        let trace = workloads::ALL[0].trace(2_000, 1);
        let report = progress.follow(|tick| {
            simulate(&Model::new(8, 16), &trace, &mut *policy, 1, &mut |step| {
                tick(step);
                seen.push(progress.bar.position());
            })
        });
        assert!(report.is_ok());
        assert!(seen.iter().any(|position| (500..1_500).contains(position)));
        assert_eq!(progress.bar.position(), 2_000);
        assert_eq!(progress.bar.message(), "1 of 1 runs");
    }
}

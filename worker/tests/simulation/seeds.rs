//! Many seeds, side by side.

use std::{fmt, ops::Range, thread};

use parking_lot::Mutex;

use crate::{
    run::run,
    tally::Tally,
    trace::{Trace, Violation},
};

pub struct Failure {
    seed: u64,
    violation: Violation,
}

/// Runs seeds in order, on every core, up to the first that fails a check that `counts`.
pub fn run_all(
    seeds: Range<u64>,
    trace: Trace,
    counts: impl Fn(&str) -> bool + Sync,
) -> Result<Tally, Failure> {
    let (seeds, tally, failures) = (
        Mutex::new(seeds),
        Mutex::new(Tally::default()),
        Mutex::new(Vec::new()),
    );
    let next = || seeds.lock().next().filter(|_| failures.lock().is_empty());
    let work = || {
        while let Some(seed) = next() {
            let record = run(seed, trace);
            tally.lock().merge(&record.tally);
            match record
                .violation
                .map(|violation| Failure { seed, violation })
            {
                Some(failure) if counts(failure.violation.checker) => failures.lock().push(failure),
                Some(other) => println!("{other}"),
                None => {}
            }
        }
    };
    let threads = match trace {
        Trace::Printed => 1,
        _ => thread::available_parallelism().map_or(1, usize::from),
    };
    thread::scope(|scope| {
        for _ in 0..threads {
            scope.spawn(|| on_one_thread(work));
        }
    });
    let first = failures.into_inner().into_iter().min_by_key(|it| it.seed);
    first.map_or(Ok(tally.into_inner()), Err)
}

/// Runs `work` on a pool of one thread, so that the kernels, too, use no other.
pub fn on_one_thread<T: Send>(work: impl FnOnce() -> T + Send) -> T {
    let pool = rayon::ThreadPoolBuilder::new().num_threads(1);
    pool.stack_size(16 << 20).build().unwrap().install(work)
}

impl fmt::Display for Failure {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let (
            seed,
            Violation {
                at,
                checker,
                message,
            },
        ) = (self.seed, &self.violation);
        writeln!(
            f,
            "Seed {seed} fails the check of {checker}, at {at:.3?}: {message}"
        )?;
        write!(
            f,
            "Replay it with: cargo xtask simulate --from {seed} --seeds 1 --trace"
        )
    }
}

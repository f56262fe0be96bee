//! Warming up and timing calls, and ending a run early.

use std::time::{Duration, Instant};

use sheaf_core::{Error, Result};
use sheaf_service::CancellationToken;

use super::Setup;

/// Calls that are timed for one result, however slow.
pub const MIN_CALLS: usize = 5;
/// Past so many, calls are not repeated to fill the duration.
const MAX_CALLS: usize = 1_000_000;

/// Tells a run when to give up.
#[derive(Clone)]
pub struct Watch {
    start: Instant,
    limit: Duration,
    stop: CancellationToken,
}

impl Watch {
    pub fn start(limit: Duration, stop: CancellationToken) -> Self {
        let start = Instant::now();
        Self { start, limit, stop }
    }

    pub fn check(&self) -> Result<()> {
        if self.stop.is_cancelled() {
            return Err(Error::unavailable("the run was stopped"));
        }
        if self.start.elapsed() > self.limit {
            let limit = humantime::format_duration(self.limit);
            let message = format!("the run was ended at its --time-limit, {limit}");
            return Err(Error::unavailable(message));
        }
        Ok(())
    }
}

/// The time of each call, shortest first. There is at least one.
pub struct Times(Vec<Duration>);

impl Times {
    /// Warms up, and then times `least` calls or more. `call` gets its number and gives its time, so
    /// that it can leave its preparations out.
    pub fn take(
        setup: &Setup,
        watch: &Watch,
        least: usize,
        mut call: impl FnMut(usize) -> Result<Duration>,
    ) -> Result<Self> {
        let mut repeat = |least: usize, duration: Duration| -> Result<Vec<Duration>> {
            let (start, mut times) = (Instant::now(), Vec::new());
            while times.len() < least || (times.len() < MAX_CALLS && start.elapsed() < duration) {
                watch.check()?;
                times.push(call(times.len())?);
            }
            Ok(times)
        };
        repeat(1, setup.warmup)?;
        let mut times = repeat(least.max(MIN_CALLS), setup.duration)?;
        times.sort_unstable();
        Ok(Self(times))
    }

    pub fn calls(&self) -> usize {
        self.0.len()
    }

    pub fn mean_seconds(&self) -> f64 {
        self.0.iter().sum::<Duration>().as_secs_f64() / self.calls() as f64
    }

    /// The least time that so many `percent` of the calls kept within.
    pub fn percentile_seconds(&self, percent: usize) -> f64 {
        self.0[(self.calls() * percent).div_ceil(100) - 1].as_secs_f64()
    }
}

#[cfg(test)]
mod tests {
    use clap::Parser;

    use super::*;

    #[derive(Parser)]
    struct Arguments {
        #[command(flatten)]
        setup: Setup,
    }

    #[test]
    fn the_warm_up_is_left_out_and_a_percentile_is_a_time_that_was_taken() {
        let setup = Arguments::parse_from(["", "--warmup", "0s", "--duration", "0s"]).setup;
        let watch = Watch::start(Duration::MAX, CancellationToken::new());
        let mut seconds = [9_999].into_iter().chain((1..=200).rev());
        let call = |_| Ok(Duration::from_secs(seconds.next().unwrap()));
        let times = Times::take(&setup, &watch, 200, call).unwrap();
        assert_eq!((times.calls(), times.mean_seconds()), (200, 100.5));
        let percentiles = [50, 95, 99].map(|it| times.percentile_seconds(it));
        assert_eq!(percentiles, [100.0, 190.0, 198.0]);
    }

    #[test]
    fn calls_end_at_the_time_limit() {
        let setup = Arguments::parse_from([""]).setup;
        let watch = Watch::start(Duration::from_millis(1), CancellationToken::new());
        let ended = Times::take(&setup, &watch, 10_000_000, |_| Ok(Duration::ZERO));
        assert!(ended.err().unwrap().message.contains("--time-limit, 1ms"));
    }
}

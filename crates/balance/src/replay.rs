//! Requests that arrive over time.

use crate::{Error, Model, Policy, Report, Request, Step, engine::Run, metrics::p99};

/// Why a replay has no report.
#[derive(Debug, PartialEq, Eq, thiserror::Error)]
#[non_exhaustive]
pub enum ReplayError {
    /// Each request needs one arrival.
    #[error("there are {requests} requests, but {arrivals} arrivals")]
    Count {
        /// The length of the trace.
        requests: usize,
        /// The length of the list of arrivals.
        arrivals: usize,
    },
    /// The clock cannot go back.
    #[error("request {0} of the trace arrives before the one above it, or at no time from 0 on")]
    Order(usize),
    /// What stops any run.
    #[error(transparent)]
    Run(#[from] Error),
}

/// How long requests took to come to some point, from their arrival.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
#[non_exhaustive]
pub struct Delay {
    /// The mean.
    pub mean_seconds: f64,
    /// What 99% of requests did not exceed.
    pub p99_seconds: f64,
    /// The longest.
    pub worst_seconds: f64,
}

impl Delay {
    /// Sums these up, if there are any.
    pub fn of(mut seconds: Vec<f64>) -> Option<Self> {
        seconds.sort_unstable_by(f64::total_cmp);
        Some(Self {
            worst_seconds: *seconds.last()?,
            p99_seconds: p99(&seconds),
            mean_seconds: seconds.iter().sum::<f64>() / seconds.len() as f64,
        })
    }
}

/// What only a run with arrivals measures.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
#[non_exhaustive]
pub struct Timing {
    /// Until a request is placed.
    pub wait: Delay,
    /// Until it finishes.
    pub latency: Delay,
    /// The time between steps, in which nothing ran.
    pub idle_seconds: f64,
}

/// As [`simulate`](crate::simulate), but no request enters the pool before its arrival.
///
/// While nothing runs, the clock jumps to the next arrival, and the workers draw their idle power.
/// Such a gap is no step. Two things are measured differently:
///
/// - A [`Step`] shows the loads that ran in it. Requests of one step would leave none behind.
/// - Utilisation and idle rate are means over time, gaps included, and not over steps.
pub fn replay(
    model: &Model,
    trace: &[Request],
    arrival_seconds: &[f64],
    policy: &mut dyn Policy,
    seed: u64,
    watch: &mut dyn FnMut(&Step),
) -> Result<(Report, Timing), ReplayError> {
    if arrival_seconds.len() != trace.len() {
        return Err(ReplayError::Count {
            requests: trace.len(),
            arrivals: arrival_seconds.len(),
        });
    }
    let mut latest = 0.0;
    for (at, &seconds) in arrival_seconds.iter().enumerate() {
        if !(latest..f64::INFINITY).contains(&seconds) {
            return Err(ReplayError::Order(at + 1));
        }
        latest = seconds;
    }
    let mut arrivals = Arrivals {
        unseen_seconds: arrival_seconds,
        wait_seconds: Vec::with_capacity(trace.len()),
        latency_seconds: Vec::with_capacity(trace.len()),
        idle_seconds: 0.0,
    };
    let report = Run::new(model, trace, Some(&mut arrivals), seed)?.finish(policy, watch)?;
    let timing = Timing {
        wait: Delay::of(arrivals.wait_seconds).ok_or(Error::Empty)?,
        latency: Delay::of(arrivals.latency_seconds).ok_or(Error::Empty)?,
        idle_seconds: arrivals.idle_seconds,
    };
    Ok((report, timing))
}

/// What a run keeps only if its requests arrive.
pub(crate) struct Arrivals<'a> {
    /// Of the requests that have not entered the pool.
    pub unseen_seconds: &'a [f64],
    pub wait_seconds: Vec<f64>,
    pub latency_seconds: Vec<f64>,
    pub idle_seconds: f64,
}

impl<'a> Arrivals<'a> {
    /// Takes the arrivals up to `now_seconds`, but at `most` so many.
    pub fn take(&mut self, now_seconds: f64, most: usize) -> &'a [f64] {
        let due = (self.unseen_seconds.iter().take(most))
            .take_while(|&&seconds| seconds <= now_seconds)
            .count();
        let (taken, rest) = self.unseen_seconds.split_at(due);
        self.unseen_seconds = rest;
        taken
    }
}

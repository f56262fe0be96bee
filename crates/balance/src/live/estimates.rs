//! What has been measured. A batch's time on a worker is taken as the cost of its kind, times that
//! worker's slowness, plus the worker's overhead.
//!
//! With these factors, what one kind of query shows of a worker holds for all others. All are kept as
//! logarithms, so a batch of a second teaches no more than one of a millisecond.

use std::{f64::consts::LN_2, time::Duration};

/// The weight of one batch in a worker's slowness, and in a kind's cost.
const WEIGHTS: (f64, f64) = (1.0 / 8.0, 1.0 / 16.0);
/// One batch counts as off by a factor of 4 at most, so that a hiccup moves no traffic.
const MAX_SURPRISE: f64 = 2.0 * LN_2;
/// A worker that has not been measured for this long is believed at once to have got quicker. That it
/// has got slower is only half believed, since it might then get no batch to show otherwise.
const FORGOTTEN: Duration = Duration::from_secs(2);
/// Kinds that scatter by this much, as filters do, say half as much about a worker.
const NOISY: f64 = 0.7;
/// A batch is late once it has taken twice its time, and so many times its kind's scatter.
const LATE_SCATTERS: f64 = 3.0;

/// What batches of one kind take.
#[derive(Clone, Copy)]
pub struct Cost {
    ln_seconds: f64,
    /// The mean distance of `ln_seconds` from what was seen.
    scatter: f64,
    pub used_at: Duration,
}

impl Cost {
    /// `ln_seconds` is the first that was seen, less the workers' slowness.
    pub fn new(ln_seconds: f64, now: Duration) -> Self {
        Self {
            ln_seconds,
            scatter: 0.0,
            used_at: now,
        }
    }

    /// On a worker whose slowness is 1.
    pub fn seconds(&self) -> f64 {
        self.ln_seconds.exp()
    }

    /// How many times its predicted time a batch may take before it is late.
    pub fn tolerance(&self) -> f64 {
        (LATE_SCATTERS * self.scatter).max(LN_2).exp()
    }

    /// Takes over a factor that all workers' slowness has given up.
    pub fn absorb(&mut self, ln_factor: f64) {
        self.ln_seconds += ln_factor;
    }

    pub fn learn(&mut self, surprise: f64, now: Duration) {
        let surprise = surprise.clamp(-MAX_SURPRISE, MAX_SURPRISE);
        self.ln_seconds += WEIGHTS.1 * surprise;
        self.scatter += WEIGHTS.1 * (surprise.abs() - self.scatter);
        self.used_at = now;
    }
}

/// What is known of one worker.
#[derive(Clone, Copy)]
pub struct Pace {
    pub ln_slowness: f64,
    /// Of the seconds that the network and the merge take, which no queue multiplies.
    ln_overhead: Option<f64>,
    /// What stands in for that until it has answered.
    pub guessed_overhead_seconds: Option<f64>,
    /// Since when it has had batches of this asker, and answered none.
    pub silent_since: Duration,
    /// When it was last measured, or first heard of.
    pub measured_at: Duration,
    /// When a batch was last sent to it.
    pub asked_at: Duration,
    /// This asker's batches on it, and the sum of their costs in nanoseconds.
    pub batches: u32,
    pub load: u64,
    /// The mean number of other askers' batches on it.
    pub foreign_batches: f64,
}

impl Pace {
    pub fn new(ln_slowness: f64, now: Duration) -> Self {
        Self {
            ln_slowness,
            ln_overhead: None,
            guessed_overhead_seconds: None,
            silent_since: now,
            measured_at: now,
            asked_at: now,
            batches: 0,
            load: 0,
            foreign_batches: 0.0,
        }
    }

    /// `None` until any worker has answered.
    pub fn overhead_seconds(&self) -> Option<f64> {
        (self.ln_overhead.map(f64::exp)).or(self.guessed_overhead_seconds)
    }

    /// Takes in the first batch of a kind, and gives the logarithm of that kind's cost.
    pub fn learn_first(&mut self, seen: Sample) -> f64 {
        self.ln_overhead.get_or_insert(seen.overhead_seconds.ln());
        seen.seconds.ln() - self.ln_slowness
    }

    /// Takes in one batch of `cost`, and gives the surprise that is left for the cost to explain.
    pub fn learn(&mut self, cost: &Cost, seen: Sample, now: Duration) -> f64 {
        // The batch's own time is no gap in what is known.
        let age = now.saturating_sub(self.measured_at).as_secs_f64()
            - seen.seconds
            - seen.overhead_seconds;
        let weight = (age / FORGOTTEN.as_secs_f64()).clamp(WEIGHTS.0, 1.0);
        let believed = |surprise: f64| match surprise > 0.0 {
            true => weight.min(0.5) * surprise.min(MAX_SURPRISE),
            false if weight > WEIGHTS.0 => weight * surprise,
            false => weight * surprise.max(-MAX_SURPRISE),
        };
        let surprise = seen.seconds.ln() - cost.ln_seconds - self.ln_slowness;
        let change = believed(surprise) / (1.0 + (cost.scatter / NOISY).powi(2));
        self.ln_slowness += change;
        let ln_seen = seen.overhead_seconds.ln();
        let ln_overhead = self.ln_overhead.get_or_insert(ln_seen);
        *ln_overhead += believed(ln_seen - *ln_overhead);
        self.foreign_batches += weight * (seen.foreign_batches - self.foreign_batches);
        self.measured_at = now;
        surprise - change
    }
}

/// One batch on one worker. Both times are above 0.
#[derive(Clone, Copy)]
pub struct Sample {
    pub seconds: f64,
    pub overhead_seconds: f64,
    pub foreign_batches: f64,
}

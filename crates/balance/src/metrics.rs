//! What a run measures.

use crate::{Model, Worker, round::peak};

/// The cluster at the end of a step: the finished have left, and nothing has taken their place.
///
/// In a [`replay`](crate::replay) it is the cluster as the step ran.
#[derive(Debug)]
pub struct Step<'a> {
    /// Its number, from 1.
    pub number: u64,
    /// The clock at its end.
    pub end_seconds: f64,
    /// How long it took.
    pub seconds: f64,
    /// Requests that ran in it.
    pub active: usize,
    /// Requests that it finished.
    pub completed: usize,
    /// The load that the workers could add without making the step longer.
    pub imbalance: f64,
    /// The mean share of a step for which a worker waits.
    pub idle_rate: f64,
    /// The power of all workers.
    pub watts: f64,
    /// The workers.
    pub workers: &'a [Worker],
}

/// The imbalance, idle rate and power of workers with these loads.
pub(crate) fn gauge(model: &Model, workers: &[Worker]) -> (f64, f64, f64) {
    let peak = peak(workers);
    let (mut imbalance, mut idle, mut watts) = (0.0, 0.0, 0.0);
    for worker in workers {
        let busy = if peak > 0.0 {
            worker.time() / peak
        } else {
            0.0
        };
        imbalance += (peak - worker.time()) * worker.speed;
        idle += 1.0 - busy;
        watts += model.watts(busy);
    }
    (imbalance, idle / workers.len() as f64, watts)
}

/// Means and sums over the first so many steps.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Window {
    /// How many steps those are.
    pub steps: u64,
    /// The mean of [`Step::imbalance`].
    pub imbalance: f64,
    /// Request-steps in a second.
    pub throughput: f64,
    /// Requests that finish in a minute.
    pub completions_per_minute: f64,
    /// The mean share of slots that hold a request.
    pub utilisation: f64,
    /// The mean of [`Step::idle_rate`]. In a replay, this and the utilisation are means over time.
    pub idle_rate: f64,
    /// Energy over time.
    pub power_watts: f64,
    /// The sum of each step's power times its length, and in a replay of each gap's.
    pub energy_joules: f64,
}

/// The outcome of a run.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Report {
    /// Up to the last placement, as the authors count. It flatters a policy that defers the large.
    pub window: Window,
    /// Up to the last finish.
    pub whole: Window,
    /// When the last request finished.
    pub makespan_seconds: f64,
    /// When a request finished, on average. In a replay this counts from its arrival.
    pub latency_seconds: f64,
    /// The mean over requests of the time that one of their steps took.
    pub step_seconds: f64,
    /// The most steps that a request spent in the pool.
    pub worst_wait_steps: u64,
    /// The steps in the pool that 99% of requests did not exceed.
    pub p99_wait_steps: u64,
}

/// What 99% of `sorted` do not exceed. It must not be empty.
pub(crate) fn p99<T: Copy>(sorted: &[T]) -> T {
    sorted[(sorted.len() * 99).div_ceil(100) - 1]
}

/// Sums over steps.
#[derive(Clone, Copy, Default)]
pub(crate) struct Totals {
    pub steps: u64,
    pub seconds: f64,
    active: f64,
    completed: f64,
    imbalance: f64,
    idle_rate: f64,
    joules: f64,
    /// `active` and `idle_rate`, each times the seconds that it lasted.
    active_seconds: f64,
    idle_rate_seconds: f64,
}

impl Totals {
    pub fn add(&mut self, step: &Step) {
        self.steps = step.number;
        self.seconds = step.end_seconds;
        self.active += step.active as f64;
        self.completed += step.completed as f64;
        self.imbalance += step.imbalance;
        self.idle_rate += step.idle_rate;
        self.joules += step.watts * step.seconds;
        self.active_seconds += step.active as f64 * step.seconds;
        self.idle_rate_seconds += step.idle_rate * step.seconds;
    }

    /// Lets time pass in which nothing runs.
    pub fn idle_until(&mut self, end_seconds: f64, model: &Model) {
        let seconds = end_seconds - self.seconds;
        self.seconds = end_seconds;
        self.joules += model.idle_watts * model.speeds.len() as f64 * seconds;
        self.idle_rate_seconds += seconds;
    }

    /// Shares are means over steps, as the authors have them, or `by_time`, which counts the gaps.
    pub fn window(&self, model: &Model, by_time: bool) -> Window {
        let steps = self.steps as f64;
        let (active, idle_rate, span) = if by_time {
            (self.active_seconds, self.idle_rate_seconds, self.seconds)
        } else {
            (self.active, self.idle_rate, steps)
        };
        Window {
            steps: self.steps,
            imbalance: self.imbalance / steps,
            throughput: self.active / self.seconds,
            completions_per_minute: 60.0 * self.completed / self.seconds,
            utilisation: active / span / (model.speeds.len() * model.slots) as f64,
            idle_rate: idle_rate / span,
            power_watts: self.joules / self.seconds,
            energy_joules: self.joules,
        }
    }
}

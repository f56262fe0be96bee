//! A run over time, in a bounded number of points.

use sheaf_balance::Step;

use super::svg::Line;
use crate::metrics::Spread;

const MAX_POINTS: usize = 400;
/// Of more workers, so many are kept, evenly spaced.
pub const MAX_WORKERS: usize = 16;

/// The workers that get a line, of `all`.
pub fn shown(all: usize) -> impl Iterator<Item = usize> {
    let kept = all.min(MAX_WORKERS);
    (0..kept).map(move |at| at * (all - 1) / (kept - 1).max(1))
}

/// Sums over runs of steps. When there are too many, neighbours merge.
pub struct History {
    /// Each is: steps, clock, watts, and then each worker's time.
    buckets: Vec<Vec<f64>>,
    steps_per_bucket: f64,
}

impl History {
    pub fn new() -> Self {
        Self {
            buckets: Vec::new(),
            steps_per_bucket: 1.0,
        }
    }

    pub fn add(&mut self, step: &Step) {
        let times = shown(step.workers.len()).map(|at| step.workers[at].time());
        let values = Vec::from_iter([1.0, step.end_seconds, step.watts].into_iter().chain(times));
        match self.buckets.last_mut() {
            Some(last) if last[0] < self.steps_per_bucket => *last = sum(last, &values),
            _ => self.buckets.push(values),
        }
        if self.buckets.len() > MAX_POINTS {
            let merged = |pair: &[Vec<f64>]| pair.iter().cloned().reduce(|a, b| sum(&a, &b));
            self.buckets = self.buckets.chunks(2).filter_map(merged).collect();
            self.steps_per_bucket *= 2.0;
        }
    }

    fn line(&self, name: String, column: usize) -> Line {
        let point = |sums: &Vec<f64>| {
            (
                sums[1] / sums[0],
                Spread {
                    mean: sums[column] / sums[0],
                    deviation: None,
                },
            )
        };
        Line {
            name,
            points: self.buckets.iter().map(point).collect(),
        }
    }

    pub fn power(&self, name: String) -> Line {
        self.line(name, 2)
    }

    pub fn loads(&self) -> Vec<Line> {
        let columns = 3..self.buckets.first().map_or(0, Vec::len);
        columns
            .map(|column| self.line(String::new(), column))
            .collect()
    }
}

fn sum(a: &[f64], b: &[f64]) -> Vec<f64> {
    a.iter().zip(b).map(|(a, b)| a + b).collect()
}

//! A replay over time. Its steps are far apart and unequal, so points are spans of the clock.

use sheaf_balance::{Model, Step, Worker};

use super::{history::shown, svg::Line};
use crate::metrics::Spread;

const SPANS: usize = 120;

pub struct Timeline {
    span_seconds: f64,
    /// Of all workers.
    idle_watts: f64,
    /// For each span, its means: the watts above the idle power, and each worker's busy share.
    spans: Vec<Vec<f64>>,
}

impl Timeline {
    pub fn new(model: &Model, makespan_seconds: f64) -> Self {
        let workers = model.speeds.len();
        Self {
            span_seconds: makespan_seconds / SPANS as f64,
            idle_watts: model.idle_watts * workers as f64,
            spans: vec![vec![0.0; 1 + shown(workers).count()]; SPANS],
        }
    }

    pub fn add(&mut self, step: &Step) {
        let times = step.workers.iter().map(Worker::time);
        let peak = times.fold(f64::MIN_POSITIVE, f64::max);
        let busy = shown(step.workers.len()).map(|at| step.workers[at].time() / peak);
        let values = Vec::from_iter([step.watts - self.idle_watts].into_iter().chain(busy));
        let start = (step.end_seconds - step.seconds) / self.span_seconds;
        let end = step.end_seconds / self.span_seconds;
        for at in start as usize..(end.ceil() as usize).min(SPANS) {
            let share = end.min(at as f64 + 1.0) - start.max(at as f64);
            for (mean, value) in self.spans[at].iter_mut().zip(&values) {
                *mean += share * value;
            }
        }
    }

    fn line(&self, name: String, column: usize, base: f64) -> Line {
        let point = |(at, means): (usize, &Vec<f64>)| {
            let (mean, deviation) = (base + means[column], None);
            (
                (at as f64 + 0.5) * self.span_seconds,
                Spread { mean, deviation },
            )
        };
        Line {
            name,
            points: self.spans.iter().enumerate().map(point).collect(),
        }
    }

    pub fn power(&self, name: String) -> Line {
        self.line(name, 0, self.idle_watts)
    }

    pub fn loads(&self) -> Vec<Line> {
        let line = |column| self.line(String::new(), column, 0.0);
        (1..self.spans[0].len()).map(line).collect()
    }
}

#[cfg(test)]
mod tests {
    use sheaf_balance::{Request, policies, replay};

    use super::*;

    #[test]
    fn the_lines_hold_the_runs_energy_and_show_its_gaps() {
        let model = Model {
            step_seconds: 0.0,
            load_seconds: 1.0,
            ..Model::new(2, 1)
        };
        let trace = [30, 10, 20].map(|size| Request { size, steps: 1 });
        let mut policy = (policies::ALL[0].new)(policies::Settings::DEFAULT);
        let mut timeline = Timeline::new(&model, 107.0);
        let arrivals = [0.0, 0.0, 87.0];
        let replayed = replay(&model, &trace, &arrivals, &mut *policy, 1, &mut |step| {
            timeline.add(step)
        });
        let area = |line: &Line| {
            line.points.iter().map(|point| point.1.mean).sum::<f64>() * timeline.span_seconds
        };
        let (power, loads) = (timeline.power(String::new()), timeline.loads());
        let joules = replayed.unwrap().0.whole.energy_joules;
        for (line, expected) in [(&power, joules), (&loads[0], 50.0), (&loads[1], 10.0)] {
            assert!((area(line) - expected).abs() < 1e-6, "{}", area(line));
        }
        assert_eq!(power.points[SPANS / 2].1.mean, 200.0);
    }
}

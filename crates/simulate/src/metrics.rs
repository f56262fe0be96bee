//! The metrics by name, and their means over repeats.

use sheaf_balance::{Report, Timing, Window};

use crate::{
    case::{Case, Measured, Outcome},
    source::Source,
    table::{Row, Table, columns},
};

/// A number that can be read from a `T`.
pub struct Metric<T> {
    /// In JSON and CSV.
    key: &'static str,
    pub heading: &'static str,
    pub decimals: usize,
    read: fn(&T) -> f64,
}

const fn metric<T>(
    key: &'static str,
    heading: &'static str,
    decimals: usize,
    read: fn(&T) -> f64,
) -> Metric<T> {
    Metric {
        key,
        heading,
        decimals,
        read,
    }
}

pub const IMBALANCE: Metric<Window> = metric("imbalance", "Imbalance", 1, |w| w.imbalance);
pub const THROUGHPUT: Metric<Window> = metric("throughput", "Throughput", 1, |w| w.throughput);
pub const ENERGY: Metric<Window> = metric("energyJoules", "Energy J", 0, |w| w.energy_joules);
pub const MAKESPAN: Metric<Report> =
    metric("makespanSeconds", "Makespan s", 3, |r| r.makespan_seconds);
pub const WORST_WAIT: Metric<Report> = metric("worstWaitSteps", "Worst wait", 0, |r| {
    r.worst_wait_steps as f64
});

const OF_WINDOW: [Metric<Window>; 8] = [
    IMBALANCE,
    THROUGHPUT,
    ENERGY,
    metric("powerWatts", "Power W", 0, |w| w.power_watts),
    metric("completionsPerMinute", "Done/min", 0, |w| {
        w.completions_per_minute
    }),
    metric("utilisation", "Utilisation", 3, |w| w.utilisation),
    metric("idleRate", "Idle rate", 3, |w| w.idle_rate),
    metric("steps", "Steps", 0, |w| w.steps as f64),
];

const OF_RUN: [Metric<Report>; 5] = [
    MAKESPAN,
    metric("latencySeconds", "Latency s", 3, |r| r.latency_seconds),
    metric("timePerStepSeconds", "Time per step s", 5, |r| {
        r.step_seconds
    }),
    metric("p99WaitSteps", "p99 wait", 0, |r| r.p99_wait_steps as f64),
    WORST_WAIT,
];

pub const P99_WAIT: Metric<Timing> =
    metric("p99WaitSeconds", "p99 wait s", 6, |t| t.wait.p99_seconds);
pub const LATENCY: Metric<Timing> =
    metric("latencySeconds", "Latency s", 6, |t| t.latency.mean_seconds);
pub const P99_LATENCY: Metric<Timing> = metric("p99LatencySeconds", "p99 latency s", 6, |t| {
    t.latency.p99_seconds
});

const OF_TIMING: [Metric<Timing>; 7] = [
    metric("waitSeconds", "Wait s", 6, |t| t.wait.mean_seconds),
    P99_WAIT,
    metric("worstWaitSeconds", "Worst wait s", 6, |t| {
        t.wait.worst_seconds
    }),
    LATENCY,
    P99_LATENCY,
    metric("worstLatencySeconds", "Worst latency s", 6, |t| {
        t.latency.worst_seconds
    }),
    metric("idleSeconds", "All idle s", 3, |t| t.idle_seconds),
];

/// A mean, and the sample standard deviation if there was more than one run.
#[derive(Clone, Copy)]
pub struct Spread {
    /// The mean.
    pub mean: f64,
    /// The deviation.
    pub deviation: Option<f64>,
}

impl Spread {
    fn of(values: &[f64]) -> Self {
        let count = values.len() as f64;
        let mean = values.iter().sum::<f64>() / count;
        let squares: f64 = values.iter().map(|value| (value - mean).powi(2)).sum();
        Self {
            mean,
            deviation: (values.len() > 1).then(|| (squares / (count - 1.0)).sqrt()),
        }
    }

    pub(crate) fn text(self, decimals: usize) -> String {
        match self.deviation {
            Some(deviation) => format!("{:.decimals$} ± {deviation:.decimals$}", self.mean),
            None => format!("{:.decimals$}", self.mean),
        }
    }
}

/// The part of a report that a metric is read from.
pub type Part<T> = fn(&Measured) -> &T;
pub const WINDOW: Part<Window> = |run| &run.report.window;
pub const WHOLE: Part<Window> = |run| &run.report.whole;
pub const RUN: Part<Report> = |run| &run.report;
pub const TIMING: Part<Timing> = |run| &run.timing;

impl Outcome {
    pub fn spread<T>(&self, part: Part<T>, metric: &Metric<T>) -> Spread {
        let values = self.runs.iter().map(|run| (metric.read)(part(run)));
        Spread::of(&Vec::from_iter(values))
    }

    pub fn text<T>(&self, part: Part<T>, metric: &Metric<T>) -> String {
        self.spread(part, metric).text(metric.decimals)
    }

    /// What was run, and every metric.
    pub fn row(&self, source: &Source) -> Row {
        let mut row = self.case.row(source);
        let mut set = |key: &str, spread: Spread| {
            row.set(key, spread.mean);
            if let Some(deviation) = spread.deviation {
                row.set(&format!("{key}Deviation"), deviation);
            }
        };
        OF_WINDOW
            .iter()
            .for_each(|metric| set(metric.key, self.spread(WINDOW, metric)));
        OF_RUN
            .iter()
            .for_each(|metric| set(metric.key, self.spread(RUN, metric)));
        for metric in &OF_WINDOW {
            let (first, rest) = metric.key.split_at(1);
            set(
                &format!("wholeRun{}{rest}", first.to_uppercase()),
                self.spread(WHOLE, metric),
            );
        }
        if source.is_recording() {
            for metric in &OF_TIMING {
                set(metric.key, self.spread(TIMING, metric));
            }
        }
        row
    }
}

fn section<T>(title: &str, outcomes: &[Outcome], part: Part<T>, metrics: &[Metric<T>]) -> String {
    let is_sweep = outcomes.iter().any(|outcome| outcome.case.point.is_some());
    let names = &["Sweep", "Policy"][usize::from(!is_sweep)..];
    let header = names
        .iter()
        .copied()
        .chain(metrics.iter().map(|metric| metric.heading));
    let rows = outcomes.iter().map(|outcome| {
        let point = (outcome.case.point).map(|(axis, value)| format!("{}={value}", axis.name()));
        let cells = metrics.iter().map(|metric| outcome.text(part, metric));
        point
            .into_iter()
            .chain([outcome.case.label()])
            .chain(cells)
            .collect()
    });
    format!(
        "\n{title}\n{}",
        columns(&Vec::from_iter(header), names.len(), rows)
    )
}

/// Every metric of every outcome. A sweep changes one thing of the `usual` case.
pub fn table(usual: &Case, outcomes: &[Outcome], source: &Source) -> Table {
    let is_sweep = outcomes.iter().any(|outcome| outcome.case.point.is_some());
    let but = if is_sweep { "Unless swept: " } else { "" };
    let mut text = format!("{but}{}, {}\n", usual.describe(), source.describe());
    if source.is_recording() {
        let title = "Batches, from their arrival. A worker stands for a ring";
        text += &section(title, outcomes, TIMING, &OF_TIMING);
    }
    text += &section("Up to the last placement", outcomes, WINDOW, &OF_WINDOW);
    text += &section("The whole run", outcomes, WHOLE, &OF_WINDOW);
    // Batches wait before the pool rather than in it, so their steps there would mislead.
    text += &match source.is_recording() {
        true => section("The last finish", outcomes, RUN, &[MAKESPAN]),
        false => section("Requests, with waits in steps", outcomes, RUN, &OF_RUN),
    };
    let recorded = source.recorded_latency();
    if let Some(live) = recorded {
        text += &format!(
            "\nAs recorded, the latency was {:.6} s, its p99 {:.6} s and the worst {:.6} s.\n",
            live.mean_seconds, live.p99_seconds, live.worst_seconds
        );
    }
    let row = |outcome: &Outcome| {
        let mut row = outcome.row(source);
        if let Some(live) = recorded {
            row.set("recordedLatencySeconds", live.mean_seconds);
            row.set("recordedP99LatencySeconds", live.p99_seconds);
            row.set("recordedWorstLatencySeconds", live.worst_seconds);
        }
        outcome.case.set_constants(&mut row);
        row
    };
    Table {
        rows: outcomes.iter().map(row).collect(),
        text,
    }
}

//! One policy on one cluster.

use anyhow::{Result, ensure};
use sheaf_balance::{
    Horizon, Model, Noise, Policy, Report, Step, Timing,
    policies::{self, Kind, Settings},
    replay, simulate,
};

use crate::{Args, args::WORKERS, parallel, source::Source, sweep::Axis};

const DEFAULT_WORKERS: usize = 8;
/// The sizes of a recording are in microseconds, and hold all that a scan took.
const RECORDED_LOAD_SECONDS: f64 = 1e-6;

#[derive(Clone)]
pub struct Case {
    pub kind: &'static Kind,
    pub settings: Settings,
    pub model: Model,
    /// How many times as fast as they were recorded the requests arrive.
    pub speedup: f64,
    /// Where it lies on a sweep.
    pub point: Option<(Axis, f64)>,
}

/// What one run measured.
pub struct Measured {
    pub report: Report,
    /// All zero, unless a recording was run.
    pub timing: Timing,
}

/// A case, and what each repeat measured.
pub struct Outcome {
    pub case: Case,
    pub runs: Vec<Measured>,
}

/// The cluster that the flags describe, at this size.
pub fn model(args: &Args, source: &Source, workers: usize, slots: usize) -> Result<Model> {
    let speeds = args.speeds.len();
    ensure!(
        WORKERS.contains(&workers),
        "there can be at most {} workers",
        WORKERS.end()
    );
    ensure!(
        speeds <= workers,
        "--speeds lists {speeds} workers, but there are only {workers}"
    );
    ensure!(
        args.idle_watts <= args.peak_watts,
        "--idle-watts is above --peak-watts"
    );
    let mut usual = Model::new(workers, slots);
    if source.is_recording() {
        (usual.step_seconds, usual.load_seconds) = (0.0, RECORDED_LOAD_SECONDS);
    }
    let model = Model {
        speeds: match speeds {
            0 => usual.speeds,
            _ => args.speeds.iter().copied().cycle().take(workers).collect(),
        },
        slots,
        step_seconds: args.step_seconds.unwrap_or(usual.step_seconds),
        load_seconds: args.load_seconds.unwrap_or(usual.load_seconds),
        idle_watts: args.idle_watts,
        peak_watts: args.peak_watts,
        power_exponent: args.power_exponent,
        noise: Noise {
            lower: args.noise_lower.or(args.noise).unwrap_or(0.0),
            upper: args.noise_upper.or(args.noise).unwrap_or(0.0),
        },
        age_limit: args.age_limit,
    };
    ensure!(
        model.step_seconds + model.load_seconds >= 1e-15,
        "a step would take no time: raise --step-seconds or --load-seconds"
    );
    Ok(model)
}

/// `values` without those that came before.
pub fn distinct<T, K: PartialEq>(
    values: impl IntoIterator<Item = T>,
    key: impl Fn(&T) -> K,
) -> Vec<T> {
    let mut kept = Vec::new();
    for value in values {
        if !kept.iter().any(|other| key(other) == key(&value)) {
            kept.push(value);
        }
    }
    kept
}

/// Each policy that the flags name, at each horizon that matters to it.
pub fn all(args: &Args, source: &Source) -> Result<Vec<Case>> {
    let kinds = match args.policy.as_slice() {
        [] => policies::ALL.iter().collect(),
        named => distinct(named.iter().copied(), |kind| kind.name),
    };
    let horizons = match args.horizon.as_slice() {
        [] if args.policy.is_empty() && !source.is_recording() => vec![0, 20],
        [] => vec![0],
        given => distinct(given.iter().copied(), |&horizon| horizon),
    };
    let listed = Some(args.speeds.len()).filter(|&count| count > 0);
    let model = model(
        args,
        source,
        args.workers.or(listed).unwrap_or(DEFAULT_WORKERS),
        args.slots,
    )?;
    let mut cases = Vec::new();
    for kind in kinds {
        // The exact program has a horizon, whichever policy it judges.
        let count = if kind.has_settings || args.gap {
            horizons.len()
        } else {
            1
        };
        cases.extend(horizons[..count].iter().map(|&steps| Case {
            kind,
            settings: Settings {
                horizon: Horizon {
                    steps,
                    discount: args.discount,
                },
                penalty: args.penalty,
            },
            model: model.clone(),
            speedup: args.speedup.unwrap_or(1.0),
            point: None,
        }));
    }
    Ok(cases)
}

/// Runs every repeat of every case.
pub fn run(cases: &[Case], source: &Source) -> Result<Vec<Outcome>> {
    let runs = parallel::repeat(
        cases,
        source.repeats,
        source.count(),
        |case, repeat, tick| case.watch(source, repeat, &mut *case.policy(), tick),
    )?;
    let pairs = cases.iter().cloned().zip(runs);
    Ok(pairs.map(|(case, runs)| Outcome { case, runs }).collect())
}

impl Case {
    pub fn policy(&self) -> Box<dyn Policy> {
        (self.kind.new)(self.settings)
    }

    /// Runs one repeat.
    pub fn watch(
        &self,
        source: &Source,
        repeat: u64,
        policy: &mut dyn Policy,
        watch: &mut dyn FnMut(&Step),
    ) -> Result<Measured> {
        let (model, trace, seed) = (&self.model, source.trace(repeat), source.seed(repeat));
        let (report, timing) = match source.arrival_seconds(self.speedup) {
            Some(arrivals) => replay(model, &trace, &arrivals, policy, seed, watch)?,
            None => (
                simulate(model, &trace, policy, seed, watch)?,
                Timing::default(),
            ),
        };
        ensure!(
            report.window.throughput.is_finite(),
            "requests of no size took no time, so there are no rates: raise --step-seconds"
        );
        Ok(Measured { report, timing })
    }

    pub fn horizon(&self) -> Option<usize> {
        (self.kind.has_settings).then_some(self.settings.horizon.steps)
    }

    /// Its name in tables and plots. A sweep of the horizon says the horizon itself.
    pub fn label(&self) -> String {
        match (self.horizon(), self.point) {
            (None, _) | (_, Some((Axis::Horizon, _))) => self.kind.name.into(),
            (Some(horizon), _) => format!("{} H={horizon}", self.kind.name),
        }
    }
}

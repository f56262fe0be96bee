//! Cases that differ in one thing.

use std::str::FromStr;

use anyhow::{Result, ensure};
use sheaf_balance::Noise;

use crate::{
    Args,
    args::{HORIZONS, SHARES, SLOTS, SPEEDUPS, WORKERS, number, whole},
    case::{self, Case, distinct},
    source::Source,
};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Axis {
    Slots,
    Workers,
    Horizon,
    Noise,
    Speedup,
}

impl Axis {
    pub const ALL: [Self; 5] = [
        Self::Slots,
        Self::Workers,
        Self::Horizon,
        Self::Noise,
        Self::Speedup,
    ];

    pub fn name(self) -> &'static str {
        match self {
            Self::Slots => "slots",
            Self::Workers => "workers",
            Self::Horizon => "horizon",
            Self::Noise => "noise",
            Self::Speedup => "speedup",
        }
    }

    fn parse(self, text: &str) -> Result<f64, String> {
        let value = match self {
            Self::Slots => whole(SLOTS)(text).map(|value| value as f64),
            Self::Workers => whole(WORKERS)(text).map(|value| value as f64),
            Self::Horizon => whole(HORIZONS)(text).map(|value| value as f64),
            Self::Noise => number(SHARES)(text),
            Self::Speedup => number(SPEEDUPS)(text),
        };
        value.map_err(|rule| format!("{text:?} is no value for {}: {rule}", self.name()))
    }
}

/// An axis, and values on it from the least up.
#[derive(Clone, Debug)]
pub struct Sweep {
    pub axis: Axis,
    values: Vec<f64>,
}

impl FromStr for Sweep {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        let usage =
            "write slots, workers, horizon, noise or speedup, and then its values: slots=8,16,32";
        let (name, values) = text.split_once('=').ok_or(usage)?;
        let axis = (Axis::ALL
            .into_iter()
            .find(|axis| axis.name() == name.trim()))
        .ok_or(usage)?;
        let mut values: Vec<f64> = values
            .split(',')
            .map(|value| axis.parse(value))
            .collect::<Result<_, _>>()?;
        values.sort_by(f64::total_cmp);
        values.dedup();
        Ok(Self { axis, values })
    }
}

/// `usual` at each value of each sweep, with all else as the flags have it.
pub fn cases(args: &Args, source: &Source, usual: &[Case]) -> Result<Vec<Case>> {
    let mut cases = Vec::new();
    for (at, &Sweep { axis, ref values }) in args.sweep.iter().enumerate() {
        let is_new = args.sweep[..at].iter().all(|earlier| earlier.axis != axis);
        ensure!(
            is_new,
            "--sweep names {} twice: give its values in one list",
            axis.name()
        );
        for &value in values {
            let moved = usual
                .iter()
                .map(|case| moved(args, source, case.clone(), axis, value));
            cases.extend(distinct(moved.collect::<Result<Vec<_>>>()?, Case::label));
        }
    }
    Ok(cases)
}

fn moved(args: &Args, source: &Source, mut case: Case, axis: Axis, value: f64) -> Result<Case> {
    let model = |workers, slots| case::model(args, source, workers, slots);
    match axis {
        Axis::Slots => case.model = model(case.model.speeds.len(), value as usize)?,
        Axis::Workers => case.model = model(value as usize, case.model.slots)?,
        Axis::Horizon => case.settings.horizon.steps = value as usize,
        Axis::Speedup => case.speedup = value,
        Axis::Noise => {
            case.model.noise = Noise {
                lower: value,
                upper: value,
            }
        }
    }
    case.point = Some((axis, value));
    Ok(case)
}

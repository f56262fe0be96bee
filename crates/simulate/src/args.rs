//! The flags.

use std::{fmt::Display, ops::RangeInclusive, path::PathBuf, str::FromStr};

use clap::builder::{PossibleValue, PossibleValuesParser, TypedValueParser};
use sheaf_balance::{
    Model,
    policies::{self, Kind, Settings},
    workloads::{self, Workload},
};

use crate::{sweep::Sweep, table::Output, trace::MAX_REQUESTS};

pub(crate) const WORKERS: RangeInclusive<usize> = 1..=4_096;
pub(crate) const SLOTS: RangeInclusive<usize> = 1..=4_096;
pub(crate) const HORIZONS: RangeInclusive<usize> = 0..=1_000;
pub(crate) const SHARES: RangeInclusive<f64> = 0.0..=1.0;
pub(crate) const SPEEDUPS: RangeInclusive<f64> = 0.01..=1e6;

/// The arguments of `sheaf simulate`.
#[derive(Debug, clap::Args)]
#[command(next_help_heading = "Policies", allow_negative_numbers = true)]
pub struct Args {
    /// A policy to run; may be repeated [default: all]
    #[arg(long, value_name = "NAME", value_delimiter = ',', value_parser = policy())]
    pub(crate) policy: Vec<&'static Kind>,
    /// Steps that bf-io looks ahead; each of a list is run [default: 0, or 0,20 with no --policy]
    #[arg(long, value_name = "H", value_delimiter = ',', value_parser = whole(HORIZONS))]
    pub(crate) horizon: Vec<usize>,
    /// The weight that bf-io gives each step of the horizon, against the one before
    #[arg(long, value_name = "X", default_value_t = Settings::DEFAULT.horizon.discount, value_parser = number(0.01..=1.0))]
    pub(crate) discount: f64,
    /// The price that bf-io puts on raising the peak, as a multiple of the imbalance that it causes
    #[arg(long, value_name = "X", default_value_t = Settings::DEFAULT.penalty, value_parser = number(0.0..=1e6))]
    pub(crate) penalty: f64,
    /// A request that has waited so many steps goes before all younger ones [default: none]
    #[arg(long, value_name = "STEPS", value_parser = whole(0..=u64::MAX))]
    pub(crate) age_limit: Option<u64>,
    /// Policies see each length wrong by up to this share, either way [default: 0]
    #[arg(long, value_name = "SHARE", value_parser = number(SHARES))]
    pub(crate) noise: Option<f64>,
    /// The greatest share by which a length is seen too short [default: --noise]
    #[arg(long, value_name = "SHARE", value_parser = number(SHARES))]
    pub(crate) noise_lower: Option<f64>,
    /// The greatest share by which a length is seen too long [default: --noise]
    #[arg(long, value_name = "SHARE", value_parser = number(0.0..=100.0))]
    pub(crate) noise_upper: Option<f64>,

    /// A file of requests, or - for standard input: JSON, JSON Lines, CSV, ShareGPT, or what a worker's /workload gives
    #[arg(
        long,
        value_name = "FILE",
        conflicts_with = "workload",
        help_heading = "Requests"
    )]
    pub(crate) trace: Option<PathBuf>,
    /// Synthetic requests, in place of a file
    #[arg(long, value_name = "NAME", default_value = "reference", value_parser = workload(), help_heading = "Requests")]
    pub(crate) workload: &'static Workload,
    /// How many requests to run [default: 2000, or all of a file]
    #[arg(long, value_name = "N", value_parser = whole(1..=MAX_REQUESTS), help_heading = "Requests")]
    pub(crate) requests: Option<usize>,
    /// Replays a worker's recording so many times as fast: 2 is twice the traffic [default: 1]
    #[arg(long, value_name = "X", value_parser = number(SPEEDUPS), help_heading = "Requests")]
    pub(crate) speedup: Option<f64>,
    /// Draws the synthetic requests and the noise
    #[arg(long, default_value_t = 42, value_parser = whole(0..=u64::MAX), help_heading = "Requests")]
    pub(crate) seed: u64,
    /// Runs of each case, with the next seeds, for a mean and a deviation; later ones shuffle a file
    #[arg(long, value_name = "N", default_value_t = 1, value_parser = whole(1..=1_000_u64), help_heading = "Requests")]
    pub(crate) repeats: u64,

    /// How many workers there are; for a recording, how many rings [default: 8, or as many as --speeds]
    #[arg(long, value_name = "G", value_parser = whole(WORKERS), help_heading = "Workers")]
    pub(crate) workers: Option<usize>,
    /// Requests that one worker holds at once
    #[arg(long, value_name = "B", default_value_t = 16, value_parser = whole(SLOTS), help_heading = "Workers")]
    pub(crate) slots: usize,
    /// The workers' speeds, such as 1,1,0.5; the list repeats over more workers [default: 1]
    #[arg(long, value_name = "X", value_delimiter = ',', value_parser = number(0.001..=1e3), help_heading = "Workers")]
    pub(crate) speeds: Vec<f64>,
    /// What every step takes [default: (0.0006 * slots + 0.035) / 16, or 0 for a recording]
    #[arg(long, value_name = "C", value_parser = number(0.0..=1e6), help_heading = "Workers")]
    pub(crate) step_seconds: Option<f64>,
    /// What a step takes for each unit of load on the slowest worker [default: 1.005e-7, or 1e-6 for a recording]
    #[arg(long, value_name = "T", value_parser = number(0.0..=1e6), help_heading = "Workers")]
    pub(crate) load_seconds: Option<f64>,
    /// The power of a worker that waits
    #[arg(long, value_name = "W", default_value_t = Model::IDLE_WATTS, value_parser = number(0.0..=1e6), help_heading = "Workers")]
    pub(crate) idle_watts: f64,
    /// The power of a worker that never waits
    #[arg(long, value_name = "W", default_value_t = Model::PEAK_WATTS, value_parser = number(0.0..=1e6), help_heading = "Workers")]
    pub(crate) peak_watts: f64,
    /// Between those two, power follows a worker's busy share to this power
    #[arg(long, value_name = "X", default_value_t = Model::POWER_EXPONENT, value_parser = number(0.01..=100.0), help_heading = "Workers")]
    pub(crate) power_exponent: f64,

    /// Vary slots, workers, horizon, noise or speedup, as in slots=8,16,32; may be repeated
    #[arg(long, value_name = "AXIS=VALUES", help_heading = "Studies")]
    pub(crate) sweep: Vec<Sweep>,
    /// Search bf-io's discount and penalty, and report on requests that the search did not see
    #[arg(long, conflicts_with_all = ["sweep", "gap", "steps", "html"], help_heading = "Studies")]
    pub(crate) tune: bool,
    /// Those requests [default: the second half of --trace, or other seeds of --workload]
    #[arg(long, value_name = "FILE", requires = "tune", help_heading = "Studies")]
    pub(crate) held_out: Option<PathBuf>,
    /// Solve each round of a small case exactly, and report each policy's gap to the optimum
    #[arg(long, conflicts_with_all = ["sweep", "steps", "html"], help_heading = "Studies")]
    pub(crate) gap: bool,

    /// The form of the report
    #[arg(long, value_enum, default_value_t = Output::Text, help_heading = "Output")]
    pub(crate) output: Output,
    /// Save every step of each policy's first run
    #[arg(
        long,
        value_name = "FILE.csv",
        conflicts_with = "sweep",
        help_heading = "Output"
    )]
    pub(crate) steps: Option<PathBuf>,
    /// Save the plots, as one page
    #[arg(long, value_name = "FILE.html", help_heading = "Output")]
    pub(crate) html: Option<PathBuf>,
}

fn policy() -> impl TypedValueParser<Value = &'static Kind> {
    let names = (policies::ALL.iter()).map(|kind| PossibleValue::new(kind.name).help(kind.about));
    PossibleValuesParser::new(names).try_map(|name| Kind::named(&name).ok_or("no such policy"))
}

fn workload() -> impl TypedValueParser<Value = &'static Workload> {
    let names = (workloads::ALL.iter()).map(|one| PossibleValue::new(one.name).help(one.about));
    PossibleValuesParser::new(names)
        .try_map(|name| Workload::named(&name).ok_or("no such workload"))
}

pub(crate) fn whole<T>(range: RangeInclusive<T>) -> impl Fn(&str) -> Result<T, String> + Clone
where
    T: FromStr + PartialOrd + Display + Clone,
{
    move |text| within(text, &range, "a whole number")
}

pub(crate) fn number(range: RangeInclusive<f64>) -> impl Fn(&str) -> Result<f64, String> + Clone {
    move |text| within(text, &range, "a number")
}

fn within<T>(text: &str, range: &RangeInclusive<T>, kind: &str) -> Result<T, String>
where
    T: FromStr + PartialOrd + Display,
{
    let value = text
        .trim()
        .parse()
        .ok()
        .filter(|value| range.contains(value));
    value.ok_or_else(|| {
        format!(
            "it must be {kind} from {} to {}",
            range.start(),
            range.end()
        )
    })
}

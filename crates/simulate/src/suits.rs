//! Flags that mean nothing for the requests or the policies that are run.

use anyhow::{Result, bail};

use crate::{Args, case::Outcome, source::Source, sweep::Axis};

fn sweeps(args: &Args, axis: Axis) -> bool {
    args.sweep.iter().any(|sweep| sweep.axis == axis)
}

fn first_given<const N: usize>(flags: [(&'static str, bool); N]) -> Option<&'static str> {
    (flags.into_iter()).find_map(|(flag, is_given)| is_given.then_some(flag))
}

fn speedup(args: &Args) -> Option<&'static str> {
    first_given([
        ("--speedup", args.speedup.is_some()),
        ("--sweep speedup", sweeps(args, Axis::Speedup)),
    ])
}

fn horizon(args: &Args) -> Option<&'static str> {
    first_given([
        ("--horizon", args.horizon.iter().any(|&steps| steps > 0)),
        ("--sweep horizon", sweeps(args, Axis::Horizon)),
    ])
}

fn noise(args: &Args) -> Option<&'static str> {
    let is_some = |share: Option<f64>| share.is_some_and(|share| share > 0.0);
    first_given([
        ("--noise", is_some(args.noise)),
        ("--noise-lower", is_some(args.noise_lower)),
        ("--noise-upper", is_some(args.noise_upper)),
        ("--sweep noise", sweeps(args, Axis::Noise)),
    ])
}

/// Refuses what cannot be done with these requests.
pub fn check(args: &Args, source: &Source) -> Result<()> {
    let name = &source.name;
    if !source.is_recording() {
        if let Some(flag) = speedup(args) {
            bail!("{flag} needs a workload that a worker recorded, and {name} has no arrivals");
        }
    } else if let Some(flag) = horizon(args).or(noise(args)) {
        bail!("{flag} means nothing for {name}: each batch of a recording lasts one step");
    }
    Ok(())
}

/// Lines on what would otherwise pass for a finding: a flag that no run heeded, and
/// workers that never reach a steady state.
pub fn notes(args: &Args, source: &Source, outcomes: &[Outcome]) -> String {
    let cases = || outcomes.iter().map(|outcome| &outcome.case);
    let mut notes = String::new();
    let furthest = cases().filter_map(|case| case.horizon()).max();
    if let Some(flag) = horizon(args).filter(|_| furthest.is_none()) {
        notes += &format!("\nNote: {flag} changed nothing, since only bf-io looks ahead.\n");
    }
    if let Some(flag) = noise(args).filter(|_| furthest.unwrap_or(0) == 0) {
        notes += &format!(
            "\nNote: {flag} changed nothing, since only bf-io with a --horizon above 0 uses lengths.\n"
        );
    }
    let mut runs = outcomes.iter().flat_map(|outcome| &outcome.runs);
    if let Some(limit) = args.age_limit
        && runs.all(|run| run.report.worst_wait_steps < limit)
    {
        notes += "\nNote: --age-limit changed nothing, since no request was in the pool so long.\n";
    }
    let slots = cases().map(|case| case.model.speeds.len() * case.model.slots);
    if let Some(slots) = slots.max()
        && source.count() < 2 * slots
        && !source.is_recording()
    {
        notes += &format!(
            "\nNote: these requests do not fill {slots} slots twice, so a run mostly fills and drains.\n"
        );
    }
    notes
}

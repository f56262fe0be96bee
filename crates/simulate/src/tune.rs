//! A search for BF-IO's parameters, reported on requests that it did not see.

use anyhow::{Result, ensure};

use crate::{
    Args,
    case::{self, Case, Outcome, distinct},
    metrics::{IMBALANCE, MAKESPAN, P99_LATENCY, RUN, TIMING, WHOLE, WINDOW, WORST_WAIT},
    source::Source,
    table::{Table, columns},
};

const DISCOUNTS: [f64; 5] = [0.3, 0.5, 0.7, 0.86, 0.95];
const PENALTIES: [f64; 6] = [0.25, 0.5, 1.0, 2.0, 4.0, 8.0];

const HEADER: [&str; 8] = [
    "Requests",
    "Policy",
    "Settings",
    "Discount",
    "Penalty",
    "Imbalance",
    "Whole run",
    "Makespan s",
];

/// The case as it is, and then at every point of the grid.
fn grid(given: &Case) -> Vec<Case> {
    let mut cases = vec![given.clone()];
    for discount in DISCOUNTS {
        for penalty in PENALTIES {
            let mut case = given.clone();
            case.settings.penalty = penalty;
            if case.settings.horizon.steps > 0 {
                case.settings.horizon.discount = discount;
            }
            cases.push(case);
        }
    }
    distinct(cases, |case| case.settings)
}

pub fn run(args: &Args, source: Source) -> Result<Table> {
    for kind in &args.policy {
        ensure!(
            kind.has_settings,
            "{} has no parameters for --tune to search",
            kind.name
        );
    }
    let [tuning, held_out] = source.hold_out(args)?;
    let mut given = case::all(args, &tuning)?;
    given.retain(|case| case.kind.has_settings);
    let tried = case::run(&Vec::from_iter(given.iter().flat_map(grid)), &tuning)?;

    // The whole run counts, since the authors' window would reward putting large requests off.
    let cost = |outcome: &Outcome| outcome.spread(WHOLE, &IMBALANCE).mean;
    let mut seen = Vec::new();
    for grid in tried.chunk_by(|a, b| a.case.label() == b.case.label()) {
        seen.push(&grid[0]);
        seen.extend(grid.iter().min_by(|a, b| cost(a).total_cmp(&cost(b))));
    }
    let unseen = case::run(
        &Vec::from_iter(seen.iter().map(|seen| seen.case.clone())),
        &held_out,
    )?;

    let (mut rows, mut lines) = (Vec::new(), Vec::new());
    for (set, source, outcomes) in [
        ("tuning", &tuning, seen),
        ("held-out", &held_out, unseen.iter().collect()),
    ] {
        for (outcome, settings) in outcomes
            .into_iter()
            .zip(["given", "tuned"].into_iter().cycle())
        {
            let mut row = outcome.row(source);
            row.set("set", set);
            row.set("settings", settings);
            outcome.case.set_constants(&mut row);
            rows.push(row);
            lines.push(vec![
                set.into(),
                outcome.case.label(),
                settings.into(),
                outcome.case.settings.horizon.discount.to_string(),
                outcome.case.settings.penalty.to_string(),
                outcome.text(WINDOW, &IMBALANCE),
                outcome.text(WHOLE, &IMBALANCE),
                outcome.text(RUN, &MAKESPAN),
                match source.is_recording() {
                    true => outcome.text(TIMING, &P99_LATENCY),
                    false => outcome.text(RUN, &WORST_WAIT),
                },
            ]);
        }
    }
    let mut header = HEADER.to_vec();
    header.push(match tuning.is_recording() {
        true => P99_LATENCY.heading,
        false => WORST_WAIT.heading,
    });
    let text = format!(
        "{}, {} settings tried\nTuning:   {}\nHeld out: {}\n\n{}",
        given[0].describe(),
        tried.len(),
        tuning.describe(),
        held_out.describe(),
        columns(&header, 3, lines.into_iter()),
    );
    Ok(Table { rows, text })
}

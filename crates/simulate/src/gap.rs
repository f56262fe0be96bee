//! Each policy's gap to the optimum of its own rounds.

use anyhow::{Result, ensure};
use sheaf_balance::exact::{Gap, Judge};

use crate::{
    Args, case, parallel,
    source::Source,
    table::{Table, columns},
};

const HEADER: [&str; 8] = [
    "Policy", "Horizon", "Rounds", "Solved", "Optimal", "Cost", "Optimum", "Gap",
];

pub fn run(args: &Args, source: &Source) -> Result<Table> {
    let mut cases = case::all(args, source)?;
    cases.sort_by_key(|case| case.settings.horizon.steps);
    let gaps = parallel::repeat(
        &cases,
        source.repeats,
        source.count(),
        |case, repeat, tick| {
            let mut judge = Judge::new(case.policy(), case.settings.horizon);
            case.watch(source, repeat, &mut judge, tick)?;
            Ok(judge.gap)
        },
    )?;
    let (mut rows, mut lines) = (Vec::new(), Vec::new());
    for (case, gaps) in cases.iter().zip(gaps) {
        let count = |read: fn(&Gap) -> u64| gaps.iter().map(read).sum::<u64>();
        let (rounds, solved) = (count(|gap| gap.rounds), count(|gap| gap.solved));
        ensure!(
            solved > 0,
            "no round of {} was small enough to solve: use fewer workers or slots, or more requests",
            case.kind.name
        );
        let mean = |read: fn(&Gap) -> f64| gaps.iter().map(read).sum::<f64>() / solved as f64;
        let (cost, optimum) = (mean(|gap| gap.cost), mean(|gap| gap.optimum));
        let optimal = count(|gap| gap.optimal);
        let horizon = case.settings.horizon;

        let mut row = case.row(source);
        row.set("horizon", horizon.steps);
        row.set("discount", horizon.discount);
        row.set("rounds", rounds);
        row.set("solvedRounds", solved);
        row.set("optimalRounds", optimal);
        row.set("cost", cost);
        row.set("optimum", optimum);
        row.set("gap", cost - optimum);
        case.set_constants(&mut row);
        rows.push(row);
        let counts = [horizon.steps as u64, rounds, solved, optimal].map(|count| count.to_string());
        let means = [cost, optimum, cost - optimum].map(|mean| format!("{mean:.1}"));
        lines.push([&[case.kind.name.to_owned()], &counts[..], &means].concat());
    }
    let text = format!(
        "{}, {}\n\nThe imbalance after a round, as a mean over the horizon and the solved rounds\n{}",
        cases[0].describe(),
        source.describe(),
        columns(&HEADER, 1, lines.into_iter()),
    );
    Ok(Table { rows, text })
}

//! The page of plots. It needs no script and no other file. `sheaf bench` draws with the same parts.

mod history;
mod scale;
mod svg;
mod timeline;

use anyhow::Result;
use sheaf_balance::Step;

pub use crate::metrics::Spread;
use crate::{
    case::{Outcome, distinct},
    metrics::{
        ENERGY, IMBALANCE, LATENCY, MAKESPAN, Metric, P99_LATENCY, P99_WAIT, Part, RUN, THROUGHPUT,
        TIMING, WHOLE, WINDOW, WORST_WAIT,
    },
    parallel,
    source::Source,
    sweep::Axis,
};
use history::{History, MAX_WORKERS};
pub use svg::{Line, bars, escape, lines};
use timeline::Timeline;

const STYLE: &str = "<style>
body { font-family: sans-serif; max-width: 100rem; margin: 2rem auto; padding: 0 1rem; background: #fff; color: #000 }
div { display: grid; grid-template-columns: repeat(auto-fill, minmax(min(100%, 26rem), 1fr)); gap: 1rem }
th, td { font-size: 0.85rem; padding: 0.15rem 0.5rem; text-align: right; white-space: nowrap }
</style>";

/// The start of a page, up to its `heading`. Both are HTML.
pub fn head(title: &str, heading: &str) -> String {
    format!(
        r#"<!doctype html>
<html lang="en">
<meta charset="utf-8">
<meta name="viewport" content="width=device-width, initial-scale=1">
<title>{title}</title>
{STYLE}
<h1>{heading}</h1>
"#
    )
}

/// `outcomes` side by side and over time, and then each sweep of `swept`.
pub(crate) fn page(outcomes: &[Outcome], swept: &[Outcome], source: &Source) -> Result<String> {
    let about = format!("{}, {}", outcomes[0].case.describe(), source.describe());
    let mut page = format!(
        "{}<p>{}. Power and energy are modelled.</p>\n",
        head("sheaf simulate", "Load balancing"),
        escape(&about)
    );
    let spread = if source.repeats > 1 {
        "Means, and one standard deviation each way."
    } else {
        ""
    };
    page += &section(
        "The policies side by side",
        spread,
        &charts(&Vec::from_iter(outcomes), source),
    );
    for axis in Axis::ALL {
        let on_axis = |outcome: &&Outcome| outcome.case.point.is_some_and(|point| point.0 == axis);
        let sweep = Vec::from_iter(swept.iter().filter(on_axis));
        if !sweep.is_empty() {
            page += &section(
                &format!("Sweep of {}", axis.name()),
                spread,
                &charts(&sweep, source),
            );
        }
    }
    Ok(page + &over_time(outcomes, source)? + "</html>\n")
}

/// `charts` in a grid, under a title and a note. All are HTML.
pub fn section(title: &str, note: &str, charts: &str) -> String {
    format!("<h2>{title}</h2>\n<p>{note}</p>\n<div>\n{charts}</div>\n")
}

fn charts(outcomes: &[&Outcome], source: &Source) -> String {
    if source.is_recording() {
        return [
            chart(outcomes, "Mean latency in seconds", TIMING, &LATENCY),
            chart(outcomes, "p99 latency in seconds", TIMING, &P99_LATENCY),
            chart(outcomes, "p99 wait in seconds", TIMING, &P99_WAIT),
            chart(outcomes, "Imbalance, whole run", WHOLE, &IMBALANCE),
            chart(outcomes, "Batches a second", WHOLE, &THROUGHPUT),
            chart(outcomes, "Energy in joules", WHOLE, &ENERGY),
        ]
        .concat();
    }
    [
        chart(
            outcomes,
            "Imbalance, up to the last placement",
            WINDOW,
            &IMBALANCE,
        ),
        chart(outcomes, "Imbalance, whole run", WHOLE, &IMBALANCE),
        chart(
            outcomes,
            "Request-steps a second, whole run",
            WHOLE,
            &THROUGHPUT,
        ),
        chart(outcomes, "Energy in joules, whole run", WHOLE, &ENERGY),
        chart(outcomes, "Makespan in seconds", RUN, &MAKESPAN),
        chart(outcomes, "Worst wait in steps", RUN, &WORST_WAIT),
    ]
    .concat()
}

/// A line for each policy of a sweep, and otherwise a bar.
fn chart<T>(outcomes: &[&Outcome], title: &str, part: Part<T>, metric: &Metric<T>) -> String {
    let Some((axis, _)) = outcomes[0].case.point else {
        let bar = |outcome: &&Outcome| (outcome.case.label(), outcome.spread(part, metric));
        return svg::bars(
            title,
            &Vec::from_iter(outcomes.iter().map(bar)),
            metric.decimals,
        );
    };
    let line = |name: String| {
        let own = outcomes
            .iter()
            .filter(|outcome| outcome.case.label() == name);
        let points =
            own.filter_map(|outcome| Some((outcome.case.point?.1, outcome.spread(part, metric))));
        Line {
            points: points.collect(),
            name,
        }
    };
    let names = distinct(
        outcomes.iter().map(|outcome| outcome.case.label()),
        String::clone,
    );
    svg::lines(
        title,
        axis.name(),
        &Vec::from_iter(names.into_iter().map(line)),
        &[],
    )
}

/// Runs a case's first repeat again, for a line of its power and one for each worker.
fn watch(
    Outcome { case, runs }: &Outcome,
    source: &Source,
    tick: &mut dyn FnMut(&Step),
) -> Result<(Line, Vec<Line>)> {
    let mut run = |add: &mut dyn FnMut(&Step)| {
        case.watch(source, 0, &mut *case.policy(), &mut |step| {
            tick(step);
            add(step);
        })
    };
    if source.is_recording() {
        let mut timeline = Timeline::new(&case.model, runs[0].report.makespan_seconds);
        run(&mut |step| timeline.add(step))?;
        Ok((timeline.power(case.label()), timeline.loads()))
    } else {
        let mut history = History::new();
        run(&mut |step| history.add(step))?;
        Ok((history.power(case.label()), history.loads()))
    }
}

fn over_time(outcomes: &[Outcome], source: &Source) -> Result<String> {
    let histories = parallel::repeat(outcomes, 1, source.count(), |outcome, _, tick| {
        watch(outcome, source, tick)
    })?;
    let (power, loads): (Vec<Line>, Vec<Vec<Line>>) = histories.into_iter().flatten().unzip();

    let points = loads.iter().flatten().flat_map(|line| &line.points);
    let far = points.fold((0.0, 0.0), |(x, y), point| {
        (point.0.max(x), point.1.mean.max(y))
    });
    let charts = (power.iter().zip(&loads))
        .map(|(power, loads)| svg::lines(&power.name, "seconds", loads, &[(0.0, 0.0), far]));
    let shown = match outcomes[0].case.model.speeds.len() {
        ..=MAX_WORKERS => "each worker".into(),
        all => format!("{MAX_WORKERS} of the {all} workers"),
    };
    let (load, means) = if source.is_recording() {
        (
            "the share of the time that it is busy",
            "The first run. A point is a mean over time, idle gaps included.",
        )
    } else {
        (
            "its load divided by its speed",
            "The first run. In a long one, a point is the mean of several steps.",
        )
    };
    let note = format!("A line for {shown}: {load}. {means}");
    let power = svg::lines("Watts, all workers", "seconds", &power, &[]);
    Ok(section(
        "Load by worker over time",
        &note,
        &String::from_iter(charts),
    ) + &section("Power over time", means, &power))
}

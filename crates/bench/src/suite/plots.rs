//! The plots of the HTML report.

use sheaf_simulate::plot::{Line, Spread, bars, lines, section};

use super::{Measured, report::decimals};

type Figure = fn(&Measured) -> Option<f64>;

const FIGURES: [(&str, Figure); 6] = [
    ("Queries a second", |it| Some(it.qps)),
    ("p50 of a call, in ms", |it| Some(it.p50_ms)),
    ("p99 of a call, in ms", |it| Some(it.p99_ms)),
    ("Recall", |it| it.recall),
    ("Index on the device, in MB", |it| it.index_mb),
    ("Cost of a million queries", |it| {
        it.cost_per_million_queries
    }),
];

/// A section for each size and batch size, since only those results compare.
pub fn sections(results: &[Measured]) -> String {
    let title = |it: &Measured| {
        let (rows, dimensions, k) = (it.num_vectors, it.dimensions, it.k);
        match (it.recall, it.batch_size) {
            (None, _) => format!("One layer over {rows} x {dimensions}, {k} edges into each node"),
            (_, batch) => format!("The {k} nearest of {rows} x {dimensions}, {batch} to a call"),
        }
    };
    let sections = grouped(results, title).into_iter().map(|(title, results)| {
        let note = results[0].recall.map_or("A query is one node.", |_| "");
        let charts = FIGURES
            .iter()
            .filter_map(|&(title, figure)| chart(title, figure, &results));
        section(
            &title,
            note,
            &String::from_iter(charts.chain(trade_off(&results))),
        )
    });
    sections.collect()
}

fn chart(title: &str, figure: Figure, results: &[&Measured]) -> Option<String> {
    let shown = results
        .iter()
        .filter_map(|it| Some((it.label(), alone(figure(it)?))));
    let shown = Vec::from_iter(shown);
    let least = shown.iter().map(|it| it.1.mean).reduce(f64::min)?;
    Some(bars(title, &shown, decimals(least)))
}

/// Speed against recall, if an index was timed at several. A fallback says nothing of its index.
fn trade_off(results: &[&Measured]) -> Option<String> {
    let tuned = results
        .iter()
        .copied()
        .filter(|it| it.target_recall.is_some() && !it.is_fallback());
    let curves = grouped(tuned, Measured::series)
        .into_iter()
        .map(|(name, results)| {
            let points = results
                .iter()
                .filter_map(|it| Some((it.recall?, alone(it.qps))));
            let mut points = Vec::from_iter(points);
            points.sort_by(|a, b| a.0.total_cmp(&b.0));
            Line { name, points }
        });
    let curves = Vec::from_iter(curves);
    let is_curved = curves.iter().any(|it| it.points.len() > 1);
    is_curved.then(|| lines("Queries a second against recall", "recall", &curves, &[]))
}

/// In the order in which each `key` first comes.
fn grouped<'a>(
    results: impl IntoIterator<Item = &'a Measured>,
    key: impl Fn(&Measured) -> String,
) -> Vec<(String, Vec<&'a Measured>)> {
    let mut groups: Vec<(String, Vec<&Measured>)> = Vec::new();
    for result in results {
        let key = key(result);
        match groups.iter_mut().find(|group| group.0 == key) {
            Some(group) => group.1.push(result),
            None => groups.push((key, vec![result])),
        }
    }
    groups
}

fn alone(mean: f64) -> Spread {
    Spread {
        mean,
        deviation: None,
    }
}

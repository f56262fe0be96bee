//! Results in each form.

use anyhow::Result;
use serde::{Deserialize, Serialize};
use sheaf_simulate::{
    columns,
    plot::{escape, head},
};

use super::{Measured, machine::About, measured::CSV_HEADER, plots};

#[derive(Clone, Copy, Debug, Default, Deserialize, clap::ValueEnum)]
#[serde(rename_all = "lowercase")]
pub enum Form {
    /// A table
    Text,
    /// The machine, and a list of results
    #[default]
    Json,
    /// The results, under a header
    Csv,
    /// One page with the table and plots, which needs no other file
    Html,
}

#[derive(Serialize)]
struct Report<'a> {
    machine: &'a About,
    count: usize,
    results: &'a [Measured],
}

impl Form {
    pub fn print(self, machine: &About, results: &[Measured]) -> Result<String> {
        let (header, rows) = table(results);
        Ok(match self {
            Self::Text => {
                let table = columns(&header, NAME_COLUMNS, rows.into_iter());
                format!("{}\n\n{table}", describe(machine))
            }
            Self::Json => {
                let count = results.len();
                serde_json::to_string_pretty(&Report {
                    machine,
                    count,
                    results,
                })? + "\n"
            }
            Self::Csv if results.is_empty() => CSV_HEADER.into(),
            Self::Csv => {
                let mut csv = csv::Writer::from_writer(Vec::new());
                results.iter().try_for_each(|it| csv.serialize(it))?;
                String::from_utf8(csv.into_inner()?)?
            }
            Self::Html => {
                let line = |tag: &str, cells: &[String]| {
                    let cells = cells
                        .iter()
                        .map(|it| format!("<{tag}>{}</{tag}>", escape(it)));
                    format!("<tr>{}</tr>\n", String::from_iter(cells))
                };
                format!(
                    "{}<p>{}</p>\n<table>\n{}{}</table>\n{}</html>\n",
                    head("sheaf bench", "Benchmarks"),
                    escape(&describe(machine)),
                    line("th", &Vec::from_iter(header.iter().map(|&it| it.into()))),
                    String::from_iter(rows.iter().map(|row| line("td", row))),
                    plots::sections(results),
                )
            }
        })
    }

    pub fn content_type(self) -> &'static str {
        match self {
            Self::Text => "text/plain; charset=utf-8",
            Self::Json => "application/json",
            Self::Csv => "text/csv; charset=utf-8",
            Self::Html => "text/html; charset=utf-8",
        }
    }
}

fn describe(machine: &About) -> String {
    let price = machine
        .price_per_hour
        .map(|it| format!(" An hour costs {it}."));
    format!(
        "Sheaf {}. GPU: {}. SIMD: {}. Threads: {}. Times are of one call.{}",
        machine.version,
        machine.gpu_name.as_deref().unwrap_or("none"),
        machine.simd_capability,
        machine.threads,
        price.unwrap_or_default(),
    )
}

type Cell = fn(&Measured) -> Option<String>;

/// The first of [`COLUMNS`], which are words.
const NAME_COLUMNS: usize = 3;
const COLUMNS: [(&str, Cell); 17] = [
    ("name", |it| Some(it.name.clone())),
    ("operation", |it| Some(it.operation.into())),
    ("on", |it| Some(it.device().into())),
    ("size", |it| {
        Some(format!("{}x{}", it.num_vectors, it.dimensions))
    }),
    ("k", |it| Some(it.k.to_string())),
    ("batch", |it| Some(it.batch_size.to_string())),
    ("mean ms", |it| Some(figure(it.mean_time_ms))),
    ("p50 ms", |it| Some(figure(it.p50_ms))),
    ("p95 ms", |it| Some(figure(it.p95_ms))),
    ("p99 ms", |it| Some(figure(it.p99_ms))),
    ("qps", |it| Some(figure(it.qps))),
    ("target", |it| Some(it.target_recall?.to_string())),
    ("recall", |it| Some(format!("{:.4}", it.recall?))),
    ("RAM MB", |it| Some(figure(it.memory_mb))),
    ("index MB", |it| it.index_mb.map(figure)),
    ("build s", |it| it.build_secs.map(figure)),
    ("cost/million", |it| it.cost_per_million_queries.map(figure)),
];

/// The header and the rows, without the columns that no result has a figure for. With no
/// result, all are named.
fn table(results: &[Measured]) -> (Vec<&'static str>, Vec<Vec<String>>) {
    let is_shown = |(_, cell): &(&str, Cell)| {
        results.is_empty() || results.iter().any(|it| cell(it).is_some())
    };
    let (header, cells): (Vec<_>, Vec<Cell>) = COLUMNS.into_iter().filter(is_shown).unzip();
    let row = |it| {
        Vec::from_iter(
            cells
                .iter()
                .map(|cell| cell(it).unwrap_or_else(|| "-".into())),
        )
    };
    (header, results.iter().map(row).collect())
}

fn figure(value: f64) -> String {
    format!("{value:.0$}", decimals(value))
}

/// Those that show three digits of `value`.
pub fn decimals(value: f64) -> usize {
    match value > 0.0 {
        true => (2.0 - value.log10().floor()).clamp(0.0, 9.0) as usize,
        false => 0,
    }
}

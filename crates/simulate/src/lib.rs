//! `sheaf simulate`: flags, files, tables and plots around the simulator of `sheaf-balance`.

mod args;
mod case;
mod describe;
mod gap;
mod metrics;
mod parallel;
pub mod plot;
mod saved;
mod source;
mod steps;
mod suits;
mod sweep;
mod table;
pub mod trace;
mod tune;

use std::io::{self, Write};

use anyhow::{Context, Result};

pub use args::Args;
use saved::Saved;
use source::Source;
use table::Table;
pub use table::columns;

/// Runs the command, and writes its report to `out`.
pub fn run(args: &Args, out: &mut dyn Write) -> Result<()> {
    let source = Source::open(args)?;
    suits::check(args, &source)?;
    let table = if args.tune {
        tune::run(args, source)?
    } else if args.gap {
        gap::run(args, &source)?
    } else {
        compare(args, &source)?
    };
    match out.write_all(&table.print(args.output)?) {
        Err(error) if error.kind() == io::ErrorKind::BrokenPipe => Ok(()),
        written => written.context("cannot write the report"),
    }
}

/// Runs the policies side by side, or along each sweep.
fn compare(args: &Args, source: &Source) -> Result<Table> {
    let cases = case::all(args, source)?;
    let swept = sweep::cases(args, source, &cases)?;
    let steps = Saved::open(args.steps.as_deref(), [&args.trace, &args.html])?;
    let html = Saved::open(args.html.as_deref(), [&args.trace, &args.steps])?;

    let needs_cases = swept.is_empty() || html.is_some();
    let outcomes = case::run(if needs_cases { &cases } else { &[] }, source)?;
    let swept = case::run(&swept, source)?;
    if let Some(steps) = steps {
        steps.replace(|file| steps::write(&cases, source, file))?;
    }
    if let Some(html) = html {
        let page = plot::page(&outcomes, &swept, source)?;
        html.replace(|mut file| Ok(file.write_all(page.as_bytes())?))?;
    }
    let shown = if swept.is_empty() { &outcomes } else { &swept };
    let mut table = metrics::table(&cases[0], shown, source);
    table.text += &suits::notes(args, source, shown);
    Ok(table)
}

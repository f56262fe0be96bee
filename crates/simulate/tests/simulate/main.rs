//! `sheaf simulate`, from its flags to its output.

mod command;
mod plots;
mod recordings;
mod studies;
mod traces;

use clap::Parser;
use serde_json::Value;

#[derive(Parser)]
struct Cli {
    #[command(flatten)]
    args: sheaf_simulate::Args,
}

/// What the command prints, or its error. The flags are split at spaces.
fn simulate(flags: &str) -> Result<String, String> {
    let words = ["simulate"].into_iter().chain(flags.split_whitespace());
    let cli = Cli::try_parse_from(words).map_err(|error| error.to_string())?;
    let mut out = Vec::new();
    sheaf_simulate::run(&cli.args, &mut out).map_err(|error| format!("{error:#}"))?;
    Ok(String::from_utf8(out).unwrap())
}

fn json(flags: &str) -> Vec<Value> {
    serde_json::from_str(&simulate(&format!("{flags} --output json")).unwrap()).unwrap()
}

fn number(row: &Value, key: &str) -> f64 {
    row[key]
        .as_f64()
        .unwrap_or_else(|| panic!("no {key} in {row}"))
}

/// Saves requests of the reference workload as CSV, and gives the path.
fn save(folder: &tempfile::TempDir, count: usize, seed: u64) -> String {
    let trace = sheaf_balance::workloads::ALL[0].trace(count, seed);
    let rows = trace
        .iter()
        .map(|request| format!("{},{}\n", request.size, request.steps));
    let path = folder.path().join(format!("{seed}.csv"));
    std::fs::write(
        &path,
        format!("input_tokens,output_tokens\n{}", String::from_iter(rows)),
    )
    .unwrap();
    path.display().to_string()
}

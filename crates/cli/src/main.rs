//! `sheaf`: the command line.

mod client;
mod lock;
mod manifest;
mod plan;
mod serve;
mod snapshot;

use std::process::ExitCode;

use clap::{Parser, Subcommand, ValueEnum};

/// Vector search on the GPUs a Kubernetes cluster already has.
#[derive(Parser)]
#[command(name = "sheaf", version)]
struct Cli {
    #[command(subcommand)]
    command: Command,
}

#[derive(Subcommand)]
enum Command {
    /// Runs the planner and the workers in one process, with no Kubernetes.
    Serve(Box<serve::Args>),
    /// Takes, lists, deletes and restores snapshots.
    Snapshot(snapshot::Args),
    /// Shows the placement that a manifest would get, or why it does not fit.
    Plan(plan::Args),
    /// Measures the code that serves.
    #[command(subcommand)]
    Bench(sheaf_bench::Command),
}

/// How a command reports.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, ValueEnum)]
enum Output {
    /// For people.
    #[default]
    Text,
    /// For scripts.
    Json,
}

fn main() -> ExitCode {
    let done = match Cli::parse().command {
        Command::Serve(args) => serve::run(&args),
        Command::Snapshot(args) => snapshot::run(args),
        Command::Plan(args) => plan::run(args),
        Command::Bench(command) => command.run(),
    };
    match done {
        Ok(()) => ExitCode::SUCCESS,
        Err(error) => {
            eprintln!("error: {error:#}");
            ExitCode::FAILURE
        }
    }
}

//! The benchmarks that need no server, the benchmark service, and its manifests.

mod manifests;
mod search;
mod serve;
mod suite;
mod witness;

use clap::Parser;
use sheaf_bench::Command;

/// With these a result takes no longer than its calls, on any machine.
const BRIEFLY: &str = "--device cpu --warmup 0s --duration 0s";

#[derive(Parser)]
struct Arguments {
    #[command(subcommand)]
    command: Command,
}

/// What follows `sheaf bench`.
fn parse(words: &str) -> Result<Command, String> {
    let parsed = Arguments::try_parse_from(["bench"].into_iter().chain(words.split_whitespace()));
    parsed
        .map(|it| it.command)
        .map_err(|error| error.to_string())
}

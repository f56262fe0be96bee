//! `cargo xtask simulate`: the seeded simulation, on the real source or on a copy that lacks a rule.

mod mutant;
mod rules;

use std::path::Path;
use std::process::Command;

use anyhow::{Context, Result, bail, ensure};

use self::{mutant::Mutant, rules::Cut};
use crate::process::Run;
use crate::workspace;

const SEEDS: u64 = 1_000;
/// A run without a rule stops at the first seed that fails, so this only bounds a vain search.
const SEEDS_WITHOUT_RULE: u64 = 5_000;

/// Runs clusters of real workers under seeded faults, and checks every promise.
#[derive(clap::Args, Default)]
pub struct Args {
    /// How many seeds to run [default: 1000, or up to 5000 without a rule].
    #[arg(long, value_parser = clap::value_parser!(u64).range(1..))]
    seeds: Option<u64>,
    /// The first seed.
    #[arg(long, default_value_t = 0)]
    from: u64,
    /// Print all that happens.
    #[arg(long)]
    trace: bool,
    /// Take a rule of docs/storage.md, or one clause such as 8b, out of a copy of the source, and
    /// succeed only if the simulation notices.
    #[arg(long, value_name = "RULE", value_delimiter = ',')]
    without_rule: Vec<String>,
}

pub fn run(args: &Args) -> Result<()> {
    if args.without_rule.is_empty() {
        let seeds = args.seeds.unwrap_or(SEEDS);
        return simulation(&workspace::root(), args.from, seeds, args.trace).run();
    }
    let cuts = args.without_rule.iter().map(|rule| rules::named(rule));
    catch_all(&cuts.collect::<Result<Vec<_>>>()?.concat(), args)
}

/// Takes out every rule in turn.
pub fn without_each_rule() -> Result<()> {
    catch_all(&Vec::from_iter(rules::CUTS), &Args::default())
}

fn catch_all(cuts: &[&Cut], args: &Args) -> Result<()> {
    let mutant = Mutant::new()?;
    let mut missed = Vec::new();
    for cut in cuts {
        eprintln!("\nWithout rule {}: {}", cut.name, cut.loss);
        if let Err(error) = mutant.with(cut, |root| catch(root, cut, args)) {
            eprintln!("NOT CAUGHT: {error:#}");
            missed.push(cut.name);
        }
    }
    let missed = missed.join(", ");
    ensure!(missed.is_empty(), "these were not caught: {missed}");
    Ok(())
}

/// Runs seeds on the copy at `root` until one breaks the promise that `cut` should.
fn catch(root: &Path, cut: &Cut, args: &Args) -> Result<()> {
    let seeds = args.seeds.unwrap_or(SEEDS_WITHOUT_RULE);
    let mut copy = simulation(root, args.from, seeds, args.trace);
    copy.env("SHEAF_SIMULATION_CHECKS", cut.checkers.join(","));
    let output = copy.output().context("cannot start cargo")?;
    if args.trace {
        print!("{}", String::from_utf8_lossy(&output.stdout));
    }
    ensure!(!output.status.success(), "all {seeds} seeds passed");
    let errors = String::from_utf8_lossy(&output.stderr);
    let Some((line, seed)) = errors.lines().find_map(failure) else {
        bail!("the copy did not build or run:\n{errors}");
    };
    // Otherwise a fault of the product, or of the simulation, would pass for a catch.
    let control = simulation(&workspace::root(), seed, 1, false).output()?;
    ensure!(
        control.status.success(),
        "seed {seed} fails with the rule too"
    );
    println!("{line}");
    println!(
        "Caught after {} seeds. Replay it with: \
         cargo xtask simulate --without-rule {} --from {seed} --seeds 1 --trace",
        seed - args.from + 1,
        cut.name
    );
    Ok(())
}

/// The line in which the simulation reports a violation, and its seed.
fn failure(line: &str) -> Option<(&str, u64)> {
    let (seed, _) = line.strip_prefix("Seed ")?.split_once(" fails ")?;
    Some((line, seed.parse().ok()?))
}

/// The simulation of the checkout at `root`.
fn simulation(root: &Path, from: u64, seeds: u64, trace: bool) -> Command {
    let mut cargo = workspace::cargo();
    cargo
        .current_dir(root)
        .env("CARGO_TARGET_DIR", workspace::target_dir())
        .env("SHEAF_SIMULATION_FROM", from.to_string())
        .env("SHEAF_SIMULATION_SEEDS", seeds.to_string())
        .env_remove("SHEAF_SIMULATION_CHECKS")
        .env_remove("SHEAF_SIMULATION_TRACE")
        .envs(trace.then_some(("SHEAF_SIMULATION_TRACE", "1")))
        .args(["test", "--quiet", "--workspace", "--test", "simulation"])
        .args(["--", "--exact", "no_seed_breaks_a_promise", "--nocapture"]);
    cargo
}

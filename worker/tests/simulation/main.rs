//! Whole clusters of real workers under every fault at once, held against a model.
//!
//! One seed decides a run: its `plan`, each fault of the `world`, the blows of the `storm`, what
//! the `clients` ask, and the order in which the `executor` runs tasks. Each module of `check`
//! judges one kind of promise. `docs/testing.md` says how to run more seeds, and how to replay one.

mod check;
mod clients;
mod dice;
mod executor;
mod history;
mod maintenance;
mod model;
mod operator;
mod plan;
mod point;
mod restore;
mod run;
mod seeds;
mod storm;
mod tally;
mod trace;
mod world;

use std::env;

use crate::trace::Trace;

/// Enough to meet every event of the tally.
const SEEDS: u64 = 300;
const FULL_SEEDS: u64 = 1_000;

fn setting(name: &str) -> Option<u64> {
    let text = env::var(name).ok()?;
    Some((text.parse()).unwrap_or_else(|_| panic!("{name} is `{text}`, not a number")))
}

#[test]
fn no_seed_breaks_a_promise() {
    let usual = env::var_os("SHEAF_TEST_FULL").map_or(SEEDS, |_| FULL_SEEDS);
    let first = setting("SHEAF_SIMULATION_FROM").unwrap_or(0);
    let chosen = setting("SHEAF_SIMULATION_SEEDS");
    let trace = env::var_os("SHEAF_SIMULATION_TRACE").map_or(Trace::Off, |_| Trace::Printed);
    let seeds = first..first.saturating_add(chosen.unwrap_or(usual));
    // A copy that lacks a rule goes wrong in many ways, of which one is looked for.
    let checks = env::var("SHEAF_SIMULATION_CHECKS").ok();
    let counts = |check: &str| checks.as_ref().is_none_or(|list| list.contains(check));
    let tally = seeds::run_all(seeds.clone(), trace, counts);
    let tally = tally.unwrap_or_else(|failure| panic!("{failure}"));
    println!("Seeds {seeds:?} passed, and met:\n{tally}");
    if chosen.is_none() {
        assert_eq!(tally.never_met(), [""; 0], "these never happened");
    }
}

#[test]
fn a_seed_repeats_exactly_and_no_two_are_alike() {
    let hash = |seed| seeds::on_one_thread(|| run::run(seed, Trace::Hashed)).hash();
    let mut hashes = Vec::from_iter((0..8).map(hash));
    assert_eq!(hashes, Vec::from_iter((0..8).map(hash)));
    hashes.sort_unstable();
    hashes.dedup();
    assert_eq!(hashes.len(), 8);
}

//! The planner's promises, each checked against its plain statement or a brute-force search.

mod choice;
mod rings;
mod shards;

use proptest::test_runner::{Config, RngSeed};
use sheaf_placement::Worker;

const MIB: u64 = 1 << 20;
const GIB: u64 = 1 << 30;

fn seeded() -> Config {
    let full = std::env::var_os("SHEAF_TEST_FULL").is_some();
    Config {
        cases: if full { 10_000 } else { 400 },
        rng_seed: RngSeed::Fixed(1),
        failure_persistence: None,
        ..Config::default()
    }
}

/// Workers named by their position.
fn workers(usable_bytes: impl IntoIterator<Item = u64>) -> Vec<Worker> {
    let worker = |(at, usable_bytes)| Worker {
        name: format!("w{at}"),
        usable_bytes,
    };
    usable_bytes.into_iter().enumerate().map(worker).collect()
}

//! `bench/storage` at its smallest, so that it still runs when its figures are wanted.

use anyhow::{Context, Result, ensure};
use futures::future::try_join_all;
use sheaf_e2e::metrics::TOOLS_HINT;
use tokio::process::Command;

use crate::program::root;

const SMALLEST: &str = "--points 2000 --overwrites 1 --rounds 1 --seconds 1 --quiet-seconds 1 \
                        --replication Sync --signals SIGKILL";

#[tokio::test]
async fn every_suite_gets_right_answers_and_prints_its_figures() -> Result<()> {
    let tests = std::env::current_exe()?;
    let built = tests.ancestors().nth(2).context("no target folder")?;
    let run = async |(suite, figures): (&str, usize)| {
        let mut python = Command::new("python");
        python.args(["-B", "-m", "bench.storage", suite, "--programs"]);
        python.arg(built).args(SMALLEST.split_whitespace());
        let output = python.current_dir(root()).output().await;
        let output = output.with_context(|| format!("cannot start python: {TOOLS_HINT}"))?;
        let report = String::from_utf8([output.stdout, output.stderr].concat())?;
        // A missed target is no failure here: these are not release builds, and the cores are shared.
        let verdicts = ["Every target is met.", "Missed: "];
        let ended = verdicts.iter().any(|verdict| report.contains(verdict));
        let printed = report.lines().filter(|line| line.contains("| **")).count();
        ensure!(ended && printed == figures, "{report}");
        Ok(())
    };
    let suites = [("writes", 1), ("failover", 1), ("history", 5)];
    try_join_all(suites.map(run)).await.map(drop)
}

//! `sheaf bench load`. Only counts are checked: no speed holds on shared cores.

use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};

use anyhow::{Result, ensure};
use serde_json::Value;
use sheaf_e2e::wait;

use super::{Desk, proxy::Proxy, rows};
use crate::program::{DEADLINE, Process, Sandbox};

const SHORT: &str = "bench load --warmup 0s --duration 400ms";

async fn desk() -> Result<Desk> {
    let desk = Desk::new().await?;
    desk.write("a.jsonl", rows(0..100))?;
    desk.run("load docs a.jsonl").await?;
    Ok(desk)
}

#[tokio::test]
async fn both_protocols_ask_what_they_are_told_at_a_concurrency_or_a_rate() -> Result<()> {
    let desk = desk().await?;
    let filter = r#"{"must":[{"key":"n","range":{"lt":9}},{"key":"odd","match":{"value":true}}],
        "must_not":{"key":"n","match":{"any":[3,4]}}}"#;
    desk.write("filter.json", filter)?;
    for way in [
        String::new(),
        format!("--grpc-url {}", desk.server.grpc_url),
    ] {
        let closed = format!("{SHORT} {way} --concurrency 4 -k 7 --exact --queries a.jsonl");
        let report = desk.json(&closed).await?;
        assert_eq!([&report["errors"], &report["resultsPerQuery"]], [0.0, 7.0]);
        let [p50, max] = ["p50", "max"].map(|it| report["latencySeconds"][it].as_f64());
        assert!(Some(0.0) < p50 && p50 <= max, "{report}");

        let paced = "--rate 100 --warmup 100ms --duration 200ms --filter @filter.json";
        let report = desk.json(&format!("bench load docs {way} {paced}")).await?;
        let counts = ["queries", "unsent", "resultsPerQuery"].map(|it| &report[it]);
        assert_eq!(counts, [20.0, 0.0, 3.0], "{report}");
    }
    Ok(())
}

#[tokio::test]
async fn failed_queries_are_counted_by_cause_and_not_tried_again() -> Result<()> {
    let desk = desk().await?;
    let queries = AtomicUsize::new(0);
    let proxy = Proxy::start(desk.server.client.url(), move |(head, _)| {
        (head.method == "POST" && queries.fetch_add(1, Relaxed) % 4 == 3).then_some(429)
    });
    let proxy = proxy.await?;
    let report = desk
        .json(&format!("{SHORT} --rate 50 --url {}", proxy.url))
        .await?;
    assert_eq!([&report["queries"], &report["errors"]], [15, 5]);
    assert!(
        report["errorCauses"].to_string().contains("429"),
        "{report}"
    );
    Ok(())
}

#[tokio::test]
async fn a_mistake_stops_it_before_the_clock_starts() -> Result<()> {
    let desk = desk().await?;
    desk.write("wide.jsonl", r#"{"vector":[1,2,3]}"#)?;
    let (rest, grpc) = (desk.server.client.url(), &desk.server.grpc_url);
    for (arguments, cause) in [
        ("absent".into(), "has no collection absent"),
        ("--queries wide.jsonl".into(), "wide.jsonl"),
        (r#"--filter {"mustt":[]}"#.into(), "the first query failed"),
        (format!("--grpc-url {rest}"), "the first query failed"),
        (
            format!(r#"--grpc-url {grpc} --filter {{"must":[{{"has_id":[1]}}]}}"#),
            "has_id",
        ),
    ] {
        desk.fails(&format!("{SHORT} {arguments}"), &[cause])
            .await?;
    }
    desk.run("load second a.jsonl").await?;
    desk.fails(SHORT, &["docs, second"]).await
}

#[tokio::test]
async fn a_signal_ends_a_run_with_its_report() -> Result<()> {
    let (desk, sandbox) = (desk().await?, Sandbox::new()?);
    let client = &desk.server.client;
    let long = "bench load --warmup 0s --duration 1h --rate 100 --output json";
    let mut load = Process::start(sandbox.command(&format!("{long} --url {}", client.url()))?)?;
    wait::until("some queries", DEADLINE, async || {
        ensure!(client.text("/workload").await?.lines().count() > 5);
        Ok(())
    })
    .await?;
    assert!(load.terminate().await?.success());
    let report: Value = serde_json::from_str(&load.line().await?)?;
    assert!(report["queries"].as_u64() >= Some(4), "{report}");
    assert_eq!([&report["unsent"], &report["errors"]], [0, 0]);
    Ok(())
}

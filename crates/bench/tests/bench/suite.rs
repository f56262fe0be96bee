//! `sheaf bench quick` to `full`, at small sizes. No speed is asserted, only how the figures agree.

use clap::Parser;
use serde_json::Value;
use sheaf_bench::suite::{Ask, Kind, Machine, Setup};
use sheaf_service::CancellationToken;

use crate::{BRIEFLY, parse};

const SMALL: &str = "--dims 24 --num-vectors 2100 --num-queries 30";

fn print(words: &str) -> Result<String, String> {
    let mut out = Vec::new();
    parse(words)?
        .run_into(&mut out)
        .map_err(|error| format!("{error:#}"))?;
    Ok(String::from_utf8(out).unwrap())
}

fn measure(words: &str) -> Vec<Value> {
    let report = print(&format!("{words} {BRIEFLY} --output json")).unwrap();
    let report: Value = serde_json::from_str(&report).unwrap();
    report["results"].as_array().unwrap().clone()
}

fn names(results: &[Value]) -> Vec<&str> {
    let mut names = Vec::from_iter(results.iter().map(|it| it["name"].as_str().unwrap()));
    names.dedup();
    names
}

#[test]
fn full_measures_every_case_and_its_figures_agree() {
    let results = measure(&format!("full {SMALL} --price-per-hour 1.8"));
    let expected = "Flat/Euclid Flat/Cosine Flat/Dot Flat/Manhattan HNSW/m16/ef100 IVF/None IVF/FP16 \
                    IVF/INT8 IVF/PQ IVF/Binary GCNConv SAGEConv GATConv";
    assert_eq!(names(&results).join(" "), expected);
    assert_eq!(results.len(), 2 * 10 + 3);
    for result in &results {
        let figure = |name: &str| result[name].as_f64().unwrap();
        let is_near = |a: f64, b: f64| (a / b - 1.0).abs() < 1e-9;
        let [p50, p95, p99] = ["p50_ms", "p95_ms", "p99_ms"].map(figure);
        assert!(0.0 < p50 && p50 <= p95 && p95 <= p99, "{result}");
        assert!(is_near(
            figure("qps") * figure("mean_time_ms"),
            1e3 * figure("batch_size")
        ));
        assert!(is_near(
            figure("cost_per_million_queries") * figure("qps"),
            500.0
        ));
        assert!(
            figure("timed_calls") * figure("batch_size") >= 30.0,
            "{result}"
        );
        assert!(
            figure("memory_mb") > 1.0 && result["gpu_enabled"] == false,
            "{result}"
        );
        match result["name"].as_str().unwrap().split('/').next().unwrap() {
            "Flat" => assert_eq!(figure("recall"), 1.0),
            "HNSW" | "IVF" => assert!(figure("recall") > 0.85, "{result}"),
            _ => assert!(result["recall"].is_null() && result["batch_size"] == 2100),
        }
    }
    let index_mb = |name: &str| results.iter().find(|it| it["name"] == name)?["index_mb"].as_f64();
    assert!(index_mb("IVF/None") > index_mb("IVF/INT8"));
}

#[test]
fn each_benchmark_runs_its_own_cases_at_odd_sizes_too() {
    let quick = measure("quick --num-queries 7 --batch-size 3");
    assert_eq!(names(&quick), ["Flat/Euclid"]);
    assert!(quick[0]["dimensions"] == 128 && quick[0]["num_vectors"] == 10_000);
    for size in [
        "--dims 1 --num-vectors 2 -k 1",
        "--dims 7 --num-vectors 33 -k 32",
    ] {
        assert_eq!(
            names(&measure(&format!("distance {size} --num-queries 3"))).len(),
            4
        );
        assert_eq!(
            names(&measure(&format!("gnn {size}"))),
            ["GCNConv", "SAGEConv", "GATConv"]
        );
    }
}

#[test]
fn recall_follows_its_target_and_an_index_that_is_passed_over_is_not_credited() {
    let results = measure(&format!("hnsw {SMALL} --batch-size 30 --recall 0.5,0.99"));
    assert!(results[0]["recall"].as_f64() < results[1]["recall"].as_f64());
    assert!(results.iter().all(|it| it["operation"] == "hnsw_search"));
    let passed_over = &measure(&format!("hnsw {SMALL} --batch-size 1 -k 2000"))[0];
    assert!(passed_over["operation"] == "exact_fallback" && passed_over["recall"] == 1.0);
}

#[test]
fn a_fallback_is_plotted_as_one_and_joins_no_curve() {
    let ask = "--num-queries 2 --batch-size 1 -k 2000 --recall 0.8,0.99 --output html";
    let html = print(&format!(
        "hnsw --dims 24 --num-vectors 2100 {ask} {BRIEFLY}"
    ))
    .unwrap();
    assert!(html.contains("HNSW/m16/ef100 fallback, CPU, 0.8"));
    assert!(!html.contains("HNSW/m16/ef100, CPU") && !html.contains("<polyline"));
}

#[test]
fn each_result_is_kept_at_once_by_a_thread_outside_the_pool() {
    #[derive(Parser)]
    struct Arguments {
        #[command(flatten)]
        ask: Ask,
        #[command(flatten)]
        setup: Setup,
    }
    let words = format!("quick {SMALL} {BRIEFLY}");
    let Arguments { ask, setup } = Arguments::parse_from(words.split_whitespace());
    let (machine, stop) = (Machine::open(setup).unwrap(), CancellationToken::new());
    let mut kept = Vec::new();
    // The one case has two batch sizes, and is stopped between them.
    let ended = machine.run(Kind::Quick, &ask, stop.clone(), &mut |result| {
        kept.push((result.batch_size, rayon::current_thread_index()));
        stop.cancel();
    });
    assert!(format!("{:#}", ended.unwrap_err()).contains("was stopped"));
    assert_eq!(kept, [(1, None)]);
}

#[test]
fn every_form_has_every_result() {
    let words = format!("hnsw {SMALL} {BRIEFLY} --recall 0.8,0.99 --price-per-hour 2 --output");
    let [text, csv, html] =
        ["text", "csv", "html"].map(|it| print(&format!("{words} {it}")).unwrap());
    assert_eq!(text.matches("hnsw_search").count(), 4, "{text}");
    assert!(text.contains("cost/million"), "{text}");

    let lines = Vec::from_iter(csv.lines());
    assert!(lines[0].starts_with("name,operation,dimensions,num_vectors,mean_time_ms,p50_ms,"));
    assert_eq!(lines.len(), 5);
    assert!(
        lines[4].starts_with("HNSW/m16/ef100,hnsw_search,24,2100,"),
        "{csv}"
    );

    // Two batch sizes, each with six charts of two bars and one of a curve.
    let count = |part| html.matches(part).count();
    assert_eq!(
        ["<tr>", "<svg", "<rect", "<polyline"].map(count),
        [5, 14, 24, 2]
    );
    assert_eq!(["NaN", "<script", "href"].map(count), [0; 3]);
}

#[test]
fn what_cannot_be_run_is_refused_with_the_reason() {
    for (words, reason) in [
        ("cuda", "cuda needs a GPU"),
        ("quick --dims 0", "dims is from 1 to 65536, not 0"),
        (
            "quick --num-vectors 18446744073709551615",
            "num_vectors is from 1 to",
        ),
        ("quick -k 10000", "must be under num_vectors, 10000"),
        (
            "quick --num-queries 5 --batch-size 6",
            "over num_queries, 5",
        ),
        ("quick --batch-size 10000 -k 101", "the limit is 1000000"),
        ("quick --recall 0.9", "only hnsw, quantization and full"),
        ("hnsw --recall 1", "under 1, not 1"),
        ("hnsw --recall NaN", "not NaN"),
        ("gnn --batch-size 2", "gnn takes no batch_size"),
        ("full --num-vectors 100", "HNSW index needs at least 2048"),
        ("quantization --dims 9000", "at most 8192 dimensions"),
        ("quick --price-per-hour inf", "not negative"),
        (
            "distance --dims 65536 --num-vectors 4294967295",
            "PiB of RAM, and",
        ),
        (
            "gnn --dims 65536 --num-vectors 4294967295 -k 10000",
            "PiB of RAM, and",
        ),
        ("hnsw --time-limit 50ms", "would take about"),
    ] {
        let said = print(&format!("{words} {BRIEFLY}")).unwrap_err();
        assert!(said.contains(reason), "{words}: {said}");
    }
}

//! `sheaf bench cuda` and `sheaf bench serve`, on the simulated GPU and with none.

use std::fs;

use anyhow::{Context, Result};
use serde_json::{Value, json};
use sim_cards::{Card, Machine};

use crate::program::{Process, Sandbox, effort};

const BRIEFLY: &str = "--warmup 0s --duration 0s";
const TINY: &str = "--dims 16 --num-vectors 600 --num-queries 4";

fn with_cards(cards: &[Card]) -> Result<Sandbox> {
    let mut sandbox = Sandbox::new()?;
    let machine = Machine::create(&sandbox.path("machine"), cards)?;
    sandbox.environment.extend(machine.environment()?);
    fs::write(sandbox.path("machine/journal"), "")?;
    Ok(sandbox)
}

/// Each result's `gpu_enabled`.
fn on_gpu(report: &Value) -> Vec<bool> {
    let results = report["results"].as_array().into_iter().flatten();
    results.map(|it| it["gpu_enabled"] == true).collect()
}

#[tokio::test]
async fn only_work_that_the_card_did_is_credited_to_it() -> Result<()> {
    let sandbox = with_cards(&[Card::new(0, 1 << 30)])?;
    let journal = || fs::read_to_string(sandbox.path("machine/journal"));
    let bench = async |words: &str| {
        (sandbox.json(&format!("bench {words} {TINY} {BRIEFLY} --output json"))).await
    };
    assert_eq!(on_gpu(&bench("quick --device cpu").await?), [false; 2]);
    let large = "bench cuda --num-vectors 10000000";
    sandbox.fails(large, &["of GPU memory, and"]).await?;
    assert!(!journal()?.contains("launch"));

    let cuda = bench("cuda").await?;
    assert_eq!(on_gpu(&cuda), [true, true, false, false]);
    assert!(cuda["results"][0]["recall"] == 1.0 && journal()?.contains("launch scan"));
    // Under Cosine, half the rows of one dimension tie. The card gives up, and the host ranks all.
    let tied = "distance --dims 1 --num-vectors 600 --num-queries 4 --batch-size 1 --output json";
    let tied = sandbox.json(&format!("bench {tied} {BRIEFLY}")).await?;
    assert_eq!(on_gpu(&tied)[..2], [true, false]);
    assert_eq!(tied["results"][1]["operation"], "exact_fallback");

    assert_eq!(on_gpu(&bench("gnn -k 1").await?), [true; 3]);
    for kernel in ["dense_product", "edges_sum", "edges_softmax"] {
        assert!(journal()?.contains(kernel), "{kernel} was never launched");
    }

    // The smallest graph and lists take the simulated card most of a minute to build.
    let size = "--dims 16 --num-vectors 2048 --num-queries 4 --batch-size 4";
    let kinds = [
        ("hnsw", "hnsw_search", 1),
        ("quantization", "ivf_search", 5),
    ];
    for (kind, operation, cases) in &kinds[..effort(0, 2)] {
        let words = format!("bench {kind} {size} {BRIEFLY} --output json");
        let report = sandbox.json(&words).await?;
        assert_eq!(on_gpu(&report), vec![true; *cases]);
        assert_eq!(report["results"][0]["operation"], *operation);
    }
    Ok(())
}

#[tokio::test]
async fn without_a_card_cuda_fails_and_the_rest_take_the_cpu() -> Result<()> {
    let sandbox = with_cards(&[])?;
    sandbox.fails("bench cuda", &["cuda needs a GPU"]).await?;
    let service = "bench serve --device gpu --listen 127.0.0.1:0";
    sandbox.fails(service, &["cannot open GPU 0"]).await?;
    let quick = format!("bench quick {TINY} {BRIEFLY} --threads 3 --output json");
    let report = sandbox.json(&quick).await?;
    assert_eq!(on_gpu(&report), [false; 2]);
    assert_eq!(report["machine"]["threads"], 3);
    Ok(())
}

#[tokio::test]
async fn the_service_names_its_card_runs_on_it_and_ends_on_a_signal() -> Result<()> {
    let card = Card::new(0, 16 << 30);
    let mut sandbox = with_cards(std::slice::from_ref(&card))?;
    sandbox.environment.push(("PORT", "http".into()));
    sandbox.fails("bench serve", &["PORT", "no port"]).await?;
    let words = format!("bench serve --listen 127.0.0.1:0 {BRIEFLY}");
    let mut process = Process::start(sandbox.command(&words)?)?;
    let line = process.line().await?;
    let url = line.strip_prefix("Listening on ").context("no address")?;

    sheaf_service::tls::install_provider();
    let client = reqwest::Client::builder().no_proxy().build()?;
    let health: Value = client
        .get(format!("{url}/health"))
        .send()
        .await?
        .json()
        .await?;
    assert!(health["gpu_available"] == true && health["gpu_name"] == *card.name);
    let ask =
        json!({"dims": 16, "num_vectors": 600, "num_queries": 4, "k": 5, "benchmark_type": "cuda"});
    let run = client.post(format!("{url}/benchmark")).json(&ask).send();
    let answer: Value = run.await?.error_for_status()?.json().await?;
    assert!(answer["status"] == "success" && answer["result"]["gpu_enabled"] == true);
    assert!(process.terminate().await?.success());
    Ok(())
}

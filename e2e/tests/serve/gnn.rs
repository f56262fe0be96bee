//! `sheaf gnn` against three workers, on CPUs and on GPUs.

#[allow(dead_code)]
#[path = "../../../crates/gnn/tests/gnn/fixture.rs"]
mod fixture;

use std::{
    fs,
    process::Stdio,
    time::{Duration, Instant},
};

use anyhow::{Result, ensure};
use fixture::{DIMENSIONS, assert_close};
use reqwest::Method;
use serde_json::{Value, json};
use sheaf_e2e::{
    client::{Client, Point},
    model::random_points,
    wait,
};
use sim_cards::{Card, Machine};
use tokio::time::sleep;

use crate::program::{DEADLINE, Sandbox};

const MODELS: [&str; 3] = ["gat", "gcn_weighted", "sage_extremes"];

/// Puts the fixture's models in a folder, and its edges in a file.
fn prepare(sandbox: &Sandbox) -> Result<()> {
    fs::create_dir(sandbox.path("models"))?;
    for file in MODELS
        .map(|it| [format!("{it}.json"), format!("{it}.safetensors")])
        .concat()
    {
        fs::copy(fixture::path(&file), sandbox.path("models").join(&file))?;
    }
    let edges = fixture::edges().into_iter();
    let lines = edges.map(|(source, target, score)| format!("{source},{target},{score}\n"));
    let text = format!("source,target,score\n{}", String::from_iter(lines));
    Ok(fs::write(sandbox.path("edges.csv"), text)?)
}

async fn exercise(sandbox: &Sandbox, client: &Client) -> Result<()> {
    prepare(sandbox)?;
    let rows = fixture::rows("x");
    let points = (0..)
        .zip(rows.chunks(DIMENSIONS))
        .map(|(id, vector)| Point {
            id,
            vector: vector.into(),
            payload: json!({"n": id}),
        });
    let points = Vec::from_iter(points);
    let ids = Vec::from_iter(points.iter().map(|point| point.id));
    client.create("docs", DIMENSIONS, "Euclid").await?;
    client.upsert("docs", &points).await?;
    for name in MODELS {
        let words = format!("gnn docs --model models/{name}.json --into {name} --edges edges.csv");
        let words = format!("{words} --metric euclid -o json --url {}", client.url());
        let report = sandbox.json(&words).await?;
        assert_eq!(report["workers"].as_array().map(Vec::len), Some(3));
        assert_eq!(report["edges"], fixture::edges().len());
        ensure!(
            report["stageSeconds"]["forward"].as_f64() > Some(0.0),
            "{report}"
        );
        let stored = client.retrieve(name, &ids).await?;
        ensure!(
            stored
                .iter()
                .map(|it| &it.payload)
                .eq(points.iter().map(|it| &it.payload))
        );
        let vectors = Vec::from_iter(stored.iter().flat_map(|it| it.vector.clone()));
        assert_close(&vectors, &fixture::rows(name), name);
        ensure!(client.query(name, &stored[7].vector, 1).await?[0].score == 0.0);
    }
    Ok(())
}

async fn names(client: &Client) -> Result<Value> {
    let listed: Value = client
        .call(Method::GET, "/collections", Value::Null)
        .await?;
    Ok(listed["collections"].clone())
}

#[tokio::test]
async fn cpus_store_the_outputs_of_pytorch_geometric_and_refuse_what_they_cannot() -> Result<()> {
    let sandbox = Sandbox::new()?;
    let server = sandbox.serve("--workers 3 --device cpu").await?;
    let client = &server.client;
    exercise(&sandbox, client).await?;
    let aimed = |words: &str| format!("gnn {words} --url {}", client.url());
    let near = aimed("docs --model models/gat.json --into near --k 3 -o json");
    assert_eq!(sandbox.json(&near).await?["edges"], 3 * 48);

    let good = fs::read_to_string(sandbox.path("models/gat.json"))?;
    for (name, old, new) in [
        ("kind", r#""type": "gat""#, r#""type": "gin""#),
        ("shape", r#""heads": 8"#, r#""heads": 4"#),
        ("lost", "gat.safetensors", "lost.safetensors"),
    ] {
        fs::write(
            sandbox.path(&format!("models/{name}.json")),
            good.replace(old, new),
        )?;
    }
    let before = names(client).await?;
    for (words, cause) in [
        ("docs --model models/gat.json --into gat", "already exists"),
        ("none --model models/gat.json --into new", "none"),
        (
            "docs --model models/kind.json --into new",
            "unknown variant `gin`",
        ),
        (
            "docs --model models/shape.json --into new",
            "[24, 6], not [12, 6]",
        ),
        (
            "docs --model models/lost.json --into new",
            "lost.safetensors",
        ),
        ("docs --model models/gat.safetensors --into new", "not JSON"),
        (
            "gat --model models/gat.json --into new",
            "[24, 6], not [24, 4]",
        ),
        (
            "docs --model m --into new -k 2 --edges e",
            "cannot be used with",
        ),
    ] {
        sandbox.fails(&aimed(words), &[cause]).await?;
    }
    assert_eq!(names(client).await?, before);
    Ok(())
}

#[tokio::test]
async fn gpus_store_the_outputs_of_pytorch_geometric() -> Result<()> {
    let mut sandbox = Sandbox::new()?;
    let cards = [0, 1, 2].map(|serial| Card::new(serial, 16 << 30));
    let machine = Machine::create(&sandbox.path("machine"), &cards)?;
    sandbox.environment.extend(machine.environment()?);
    fs::write(sandbox.path("machine/journal"), "")?;
    exercise(
        &sandbox,
        &sandbox.serve("--workers 3 --device gpu").await?.client,
    )
    .await?;
    let journal = fs::read_to_string(sandbox.path("machine/journal"))?;
    for kernel in ["dense_product", "edges_softmax", "edges_sum", "edges_max"] {
        ensure!(journal.contains(kernel), "{kernel} was never launched");
    }
    Ok(())
}

#[tokio::test]
async fn a_server_that_is_killed_while_it_stores_comes_back_without_the_collection() -> Result<()> {
    let (mut sandbox, flags) = (Sandbox::new()?, "--workers 2 --device cpu --data data");
    sandbox.environment.push(("RUST_LOG", "info".into()));
    let mut server = sandbox.serve(flags).await?;
    prepare(&sandbox)?;
    // Payloads make many batches of few points.
    let mut points = random_points(1, 0..48, DIMENSIONS);
    points
        .iter_mut()
        .for_each(|it| it.payload = json!({"text": "x".repeat(1 << 20)}));
    server.client.create("docs", DIMENSIONS, "Dot").await?;
    server.client.upsert("docs", &points).await?;
    let before = names(&server.client).await?;
    let words = |client: &Client| {
        format!(
            "gnn docs --model models/gat.json --into new -o json --url {}",
            client.url()
        )
    };
    // On a busy machine the kill may come too late, and the collection must then be whole.
    for tries in 1.. {
        let (earlier, started) = (sandbox.list("data/loads"), Instant::now());
        let mut command = sandbox.command(&words(&server.client))?;
        let _child = command
            .stdout(Stdio::null())
            .stderr(Stdio::null())
            .spawn()?;
        while sandbox
            .list("data/loads")
            .iter()
            .filter(|it| !earlier.contains(it))
            .count()
            < 3
        {
            ensure!(started.elapsed() < DEADLINE, "nothing is stored");
            sleep(Duration::from_millis(1)).await;
        }
        server.process.kill().await?;
        server = sandbox.serve(flags).await?;
        if names(&server.client).await? == before {
            break;
        }
        assert_eq!(server.client.count("new").await?, 48);
        ensure!(server.client.drop_collection("new").await? && tries < 5);
    }
    wait::until("the sweep", DEADLINE, async || {
        ensure!(server.process.log().contains("its job did not finish it"));
        Ok(())
    })
    .await?;
    sandbox.json(&words(&server.client)).await?;
    assert_eq!(server.client.count("new").await?, 48);
    Ok(())
}

//! `sheaf knn` against three workers, on CPUs and on GPUs.

use std::{fs, process::Stdio};

use anyhow::{Result, ensure};
use reqwest::Method;
use serde_json::{Value, json};
use sheaf_core::{Edge, PointId};
use sheaf_e2e::{
    client::Neighbour,
    metrics,
    model::{METRICS, Model, random_points},
    wait,
};
use sheaf_formats::edges::EdgeReader;
use sim_cards::{Card, Machine};

use crate::program::{DEADLINE, Sandbox, Server, effort, root, shell};

const K: usize = 5;

fn read(sandbox: &Sandbox, name: &str) -> Result<Vec<Edge>> {
    let batches: Result<Vec<_>, _> = EdgeReader::open(&sandbox.path(name))?.collect();
    Ok(batches?.concat())
}

/// Holds a graph in Parquet against brute force, and one in NumPy against that.
async fn exercise(sandbox: &Sandbox, server: &Server, metric: &'static str) -> Result<()> {
    let (client, points) = (&server.client, random_points(1, 0..150, 19));
    client.create(metric, 19, metric).await?;
    client.upsert(metric, &points).await?;
    let command = format!("knn {metric} -k {K} -o json --url {}", client.url());
    let report = sandbox.json(&format!("{command} edges.parquet")).await?;
    assert_eq!(report["workers"].as_array().map(Vec::len), Some(3));
    assert_eq!(
        (&report["points"], &report["edges"]),
        (&json!(150), &json!(750))
    );
    let (edges, mut model) = (read(sandbox, "edges.parquet")?, Model::new(metric));
    model.upsert(&points);
    ensure!(edges.len() == K * points.len());
    for (point, edges) in points.iter().zip(edges.chunks(K)) {
        let answer = edges.iter().map(|edge| {
            ensure!(edge.target == PointId::Integer(point.id));
            let id = edge.source.to_string().parse()?;
            let (score, payload) = (edge.score, points[id as usize].payload.clone());
            Ok(Neighbour { id, score, payload })
        });
        model.delete(&[point.id]);
        model.check(&point.vector, K, &answer.collect::<Result<Vec<_>>>()?)?;
        model.upsert(std::slice::from_ref(point));
    }
    sandbox.json(&format!("{command} edges.npy")).await?;
    let ends = |edge: &Edge| (edge.source, edge.target);
    ensure!((read(sandbox, "edges.npy")?.iter().map(ends)).eq(edges.iter().map(ends)));
    assert_at_rest(server).await
}

async fn assert_at_rest(server: &Server) -> Result<()> {
    let jobs: Value = server
        .client
        .call(Method::GET, "/jobs", Value::Null)
        .await?;
    let page = server.client.text("/metrics").await?;
    let held = metrics::values(&page, "sheaf_worker_jobs_held", &[]);
    ensure!(jobs == json!([]) && held == [0.0; 3], "{jobs} {held:?}");
    Ok(())
}

#[tokio::test]
async fn cpus_write_the_graph_of_brute_force_and_refuse_what_they_cannot() -> Result<()> {
    let sandbox = Sandbox::new()?;
    let server = sandbox.serve("--workers 3 --device cpu").await?;
    for metric in METRICS {
        exercise(&sandbox, &server, metric).await?;
    }
    metrics::check(&server.client.text("/metrics").await?).await?;

    let (client, uuid) = (&server.client, "936da01f-9abd-4d9d-80c7-02af85c822a8");
    let point = json!({"points": [{"id": uuid, "vector": vec![1; 19]}]});
    (client.call::<Value>(Method::PUT, "/collections/Dot/points", point)).await?;
    let aimed = |words: &str| format!("knn {words} --url {}", client.url());
    for (words, cause) in [
        ("Dot new.npy", "there are UUIDs"),
        ("Dot new.txt", ".parquet or .npy"),
        ("Dot absent/new.parquet", "absent/new.parquet"),
        ("none new.parquet", "no collection none"),
        ("Dot -k 3 --threshold 1", "cannot be used with"),
        ("Dot --recall 2", "a recall is between"),
    ] {
        sandbox.fails(&aimed(words), &[cause]).await?;
    }
    sandbox.json(&aimed("Dot new.parquet -o json")).await?;
    let last = read(&sandbox, "new.parquet")?.pop();
    assert_eq!(last.map(|edge| edge.target), PointId::parse_uuid(uuid));
    Ok(())
}

#[tokio::test]
async fn gpus_write_the_graph_of_brute_force() -> Result<()> {
    let mut sandbox = Sandbox::new()?;
    let cards = [0, 1, 2].map(|serial| Card::new(serial, 16 << 30));
    let machine = Machine::create(&sandbox.path("machine"), &cards)?;
    sandbox.environment.extend(machine.environment()?);
    let server = sandbox.serve("--workers 3 --device gpu").await?;
    for metric in effort(&METRICS[..1], &METRICS) {
        exercise(&sandbox, &server, metric).await?;
    }
    Ok(())
}

#[tokio::test]
async fn an_interrupt_cancels_the_job_and_leaves_the_old_file() -> Result<()> {
    let sandbox = Sandbox::new()?;
    let server = sandbox.serve("--workers 3 --device cpu").await?;
    let client = &server.client;
    client.create("docs", 4, "Euclid").await?;
    client
        .upsert("docs", &random_points(1, 0..5_000, 4))
        .await?;
    fs::write(sandbox.path("edges.parquet"), "old")?;
    let words = format!("knn docs edges.parquet -k 4000 --url {}", client.url());
    let child = sandbox.command(&words)?.stderr(Stdio::piped()).spawn()?;
    wait::until("progress", DEADLINE, async || {
        let jobs: Value = client.call(Method::GET, "/jobs", Value::Null).await?;
        ensure!(jobs[0]["state"] == "running" && jobs[0]["progress"]["total"] == 5_000);
        Ok(())
    })
    .await?;
    shell(&root(), &format!("kill -INT {}", child.id().unwrap())).await?;
    let output = child.wait_with_output().await?;
    let said = String::from_utf8_lossy(&output.stderr);
    ensure!(
        output.status.code() == Some(1) && said.contains("is cancelled"),
        "{said}"
    );
    assert_eq!(fs::read(sandbox.path("edges.parquet"))?, b"old");
    ensure!(
        !sandbox
            .list(".")
            .iter()
            .any(|name| name.contains(".sheaf-"))
    );
    assert_at_rest(&server).await
}

#[tokio::test]
async fn the_example_finds_the_near_duplicates_of_the_quickstart() -> Result<()> {
    let sandbox = Sandbox::new()?;
    for name in ["quickstart.yaml", "wordnet.jsonl.gz"] {
        fs::copy(root().join("examples").join(name), sandbox.path(name))?;
    }
    let server = sandbox.serve("-f quickstart.yaml").await?;
    let words = format!("knn wordnet --threshold 0.9 --url {}", server.client.url());
    let listed = String::from_utf8(sandbox.command(&words)?.output().await?.stdout)?;
    let pairs = listed
        .lines()
        .filter_map(|line| Some(line.rsplit_once('\t')?.0));
    let expected = [
        "source\ttarget",
        "1888\t101",
        "835\t470",
        "1087\t680",
        "1967\t918",
    ];
    assert_eq!(Vec::from_iter(pairs), expected);
    Ok(())
}

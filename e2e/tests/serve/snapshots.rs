//! `sheaf snapshot`, schedules, and indexes that start from a snapshot.

use std::fs;

use anyhow::{Context, Result, ensure};
use serde_json::{Value, json};
use sheaf_e2e::{
    model::{Model, random_points, random_vectors},
    wait,
};

use crate::program::{DEADLINE, Sandbox, Server};

async fn names(sandbox: &Sandbox, server: &Server) -> Result<Vec<String>> {
    let listed: Vec<Value> = serde_json::from_value(sandbox.snapshot(server, "list").await?)?;
    let name = |snapshot: &Value| Ok(snapshot["name"].as_str().context("no name")?.to_owned());
    listed.iter().map(name).collect()
}

async fn until_gone(sandbox: &Sandbox, objects: &[String]) -> Result<()> {
    assert!(!objects.is_empty());
    wait::until("garbage to be collected", DEADLINE, async || {
        let left = objects.iter().find(|object| sandbox.path(object).exists());
        ensure!(left.is_none(), "{left:?} is there");
        Ok(())
    })
    .await
}

#[tokio::test]
async fn a_snapshot_outlives_its_collection_and_its_copy_outlives_it() -> Result<()> {
    let sandbox = Sandbox::new()?;
    sandbox.manifest("dimensions: 5, metric: Euclid")?;
    let server = sandbox
        .serve("-f index.yaml --data data --retention 0")
        .await?;
    let (mut model, queries) = (Model::new("Euclid"), random_vectors(0, 3, 5));
    let points = random_points(1, 0..300, 5);
    server.client.create("other", 5, "Euclid").await?;
    for collection in ["docs", "other"] {
        server.client.upsert(collection, &points).await?;
        server.client.delete(collection, &[7, 8]).await?;
    }
    model.upsert(&points);
    model.delete(&[7, 8]);
    let taken = sandbox.snapshot(&server, "create monday").await?;
    assert_eq!(sandbox.snapshot(&server, "list").await?, json!([taken]));
    assert!(taken["bytes"].as_u64() > Some(2 * 298 * 5 * 4), "{taken}");

    server
        .client
        .upsert("docs", &random_points(2, 0..400, 5))
        .await?;
    for collection in ["docs", "other"] {
        server.client.drop_collection(collection).await?;
    }
    let mut history = sandbox.list("data/log");
    history.extend(sandbox.list("data/checkpoints"));
    sandbox.snapshot(&server, "create empty").await?;
    until_gone(&sandbox, &history).await?;

    // From another working folder, and with no help from the server.
    let (elsewhere, url) = (Sandbox::new()?, taken["url"].as_str().context("no url")?);
    let restore = format!("snapshot restore {url} --data copy --name notes --output json");
    assert_eq!(
        elsewhere.json(&restore).await?,
        json!({"snapshot": taken, "data": "copy"})
    );
    elsewhere
        .fails(&restore, &["copy", "already holds an index"])
        .await?;

    let segments = sandbox.list("data/segments");
    sandbox.snapshot(&server, "delete monday").await?;
    assert_eq!(names(&sandbox, &server).await?, ["empty"]);
    until_gone(&sandbox, &segments).await?;
    let copy = elsewhere.serve("--data copy --workers 3").await?;
    for collection in ["notes", "other"] {
        model.verify(&copy.client, collection, &queries, 10).await?;
    }
    assert!(names(&elsewhere, &copy).await?.is_empty());
    Ok(())
}

#[tokio::test]
async fn a_manifest_starts_from_a_snapshot_once() -> Result<()> {
    let sandbox = Sandbox::new()?;
    let mut server = sandbox.serve("--data old --shards 16").await?;
    server.client.create("docs", 4, "Dot").await?;
    server
        .client
        .upsert("docs", &random_points(1, 0..40, 4))
        .await?;
    sandbox.snapshot(&server, "create first").await?;
    server.process.kill().await?;

    let start_from = |name: &str, shards: u32| {
        let source = format!("source: {{url: old/snapshots/{name}}}");
        sandbox.manifest(&format!(
            "dimensions: 4, metric: Dot, shards: {shards}, {source}"
        ))
    };
    let serve = "-f index.yaml --data new --workers 2";
    start_from("frist", 16)?;
    sandbox.refuses(serve, &["no snapshot `frist`"]).await?;
    start_from("first", 32)?;
    sandbox.refuses(serve, &["32", "16", "spec.shards"]).await?;
    start_from("first", 16)?;
    let mut server = sandbox.serve(serve).await?;
    server.client.delete("docs", &[0]).await?;
    assert!(server.process.terminate().await?.success());

    fs::remove_dir_all(sandbox.path("old"))?;
    let server = sandbox.serve(serve).await?;
    assert_eq!(server.client.count("docs").await?, 39);
    Ok(())
}

#[tokio::test]
async fn a_schedule_keeps_its_newest_snapshots_and_spares_a_users() -> Result<()> {
    let sandbox = Sandbox::new()?;
    sandbox.manifest("dimensions: 4, snapshots: {schedule: '* * * * * *', keep: 2}")?;
    let mut server = sandbox.serve("-f index.yaml --data data").await?;
    server
        .client
        .upsert("docs", &random_points(1, 0..40, 4))
        .await?;
    sandbox.snapshot(&server, "create mine").await?;
    // The oldest is first, so by then the schedule has deleted whatever it took before ours.
    let mut seen = Vec::new();
    let kept = wait::until(
        "three scheduled snapshots after ours",
        DEADLINE,
        async || {
            let names = names(&sandbox, &server).await?;
            assert!(
                names.len() <= 3 && names.contains(&"mine".into()),
                "{names:?}"
            );
            seen.extend(names.last().filter(|last| *last != "mine").cloned());
            seen.dedup();
            ensure!(seen.len() >= 3, "{seen:?}");
            Ok(names)
        },
    )
    .await?;
    assert_eq!((kept.len(), &*kept[0]), (3, "mine"));
    assert!(server.process.terminate().await?.success());

    let server = sandbox.serve("--data data").await?;
    let newest = names(&sandbox, &server).await?.pop().context("none")?;
    let restore = format!("snapshot restore data/snapshots/{newest} --data copy -o json");
    sandbox.json(&restore).await?;
    assert_eq!(
        sandbox
            .serve("--data copy")
            .await?
            .client
            .count("docs")
            .await?,
        40
    );
    Ok(())
}

#[tokio::test]
async fn a_command_that_cannot_work_fails_with_the_reason() -> Result<()> {
    let sandbox = Sandbox::new()?;
    let mut server = sandbox.serve("--data data").await?;
    sandbox.snapshot(&server, "create taken").await?;
    let url = server.client.url().to_owned();
    #[rustfmt::skip]
    let cases: [(&str, &[&str]); 9] = [
        ("create taken --url URL", &["`taken`", "exists"]),
        ("create ../log --url URL", &["a snapshot's name has"]),
        ("delete absent --url URL", &["no snapshot `absent`"]),
        ("list --url localhost:6333", &["expected http://"]),
        ("list --url URL/healthz", &["/healthz/snapshots is not supported"]),
        ("restore data --data copy", &["expected LOCATION/snapshots/NAME"]),
        ("restore typo/snapshots/taken --data copy", &["no snapshot `taken` at typo"]),
        ("restore data/snapshots/taken --data data", &["another `sheaf serve`"]),
        ("restore data/snapshots/taken --data copy --name a/b", &["cannot contain '/'"]),
    ];
    for (arguments, causes) in cases {
        let command = format!("snapshot {}", arguments.replace("URL", &url));
        sandbox.fails(&command, causes).await?;
    }
    server.process.kill().await?;
    let list = format!("snapshot list --url {url}");
    sandbox.fails(&list, &["no answer from", &url]).await
}

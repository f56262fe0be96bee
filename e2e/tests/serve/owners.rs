//! An index has one owner, and one `sheaf serve` at a time.

use std::fs;

use anyhow::{Result, ensure};
use sheaf_e2e::{model::random_points, wait};

use crate::{
    fleet::{DIMENSIONS, Pod, lay_out},
    minio::{BUCKET, Minio},
    program::{DEADLINE, Sandbox},
};

#[tokio::test]
async fn a_second_serve_on_a_folder_is_refused_and_the_folder_may_move() -> Result<()> {
    let sandbox = Sandbox::new()?;
    let mut server = sandbox.serve("--data data").await?;
    server.client.create("docs", 4, "Dot").await?;
    std::os::unix::fs::symlink("data", sandbox.path("link"))?;
    for second in ["--data data", "--data link --take-over"] {
        sandbox.refuses(second, &["another `sheaf serve`"]).await?;
    }
    server
        .client
        .upsert("docs", &random_points(0, 0..9, 4))
        .await?;
    assert!(server.process.terminate().await?.success());

    fs::rename(sandbox.path("data"), sandbox.path("moved"))?;
    let server = sandbox.serve("--data moved").await?;
    assert_eq!(server.client.count("docs").await?, 9);
    Ok(())
}

#[tokio::test]
async fn a_clusters_bucket_is_served_only_after_a_takeover() -> Result<()> {
    let (minio, mut cluster, mut laptop) =
        (Minio::start().await?, Sandbox::new()?, Sandbox::new()?);
    cluster.environment.extend(minio.environment());
    let data = format!("s3://{BUCKET}/docs");
    let pods = [Pod::start(&cluster, "a", &data)?];
    lay_out(1, &[&pods]).await?;
    let [pod] = &pods;
    pod.client
        .upsert("docs", &random_points(0, 0..30, DIMENSIONS))
        .await?;

    // The manifest's endpoint wins over this one, at which nothing listens.
    laptop.environment.extend(minio.environment());
    laptop
        .environment
        .push(("AWS_ENDPOINT", "http://127.0.0.1:1".into()));
    let manifest = |more: &str| {
        let storage = format!("url: '{data}', endpoint: '{}', {more}", minio.url());
        let shape = format!("dimensions: {DIMENSIONS}, metric: Dot, shards: 16");
        laptop.manifest(&format!("{shape}, storage: {{{storage}}}"))
    };
    let owners = ["belongs to `a-cluster`", "`sheaf serve on ", "--take-over"];
    for more in ["", "takeOverFrom: another-cluster"] {
        manifest(more)?;
        laptop.refuses("-f index.yaml", &owners).await?;
    }
    pod.client.delete("docs", &[0]).await?;

    let server = laptop.serve("-f index.yaml --take-over").await?;
    server.client.delete("docs", &[1]).await?;
    assert_eq!(server.client.count("docs").await?, 28);
    // Neither an answer that lacks that delete, nor a write.
    assert!(pod.client.count("docs").await.is_err());
    let refusal = pod.client.delete("docs", &[2]).await.unwrap_err();
    assert!(refusal.to_string().contains("taken over"), "{refusal}");

    let successor = Pod::start(&cluster, "a", &data)?;
    wait::until("its successor to be refused", DEADLINE, async || {
        let log = successor.process.log();
        ensure!(log.contains("belongs to `sheaf serve on "), "{log}");
        Ok(())
    })
    .await?;
    // The same owner, from another folder and with another TMPDIR.
    let twin = format!("--data {data}/");
    cluster
        .refuses(&twin, &["another `sheaf serve`", &data])
        .await?;
    assert_eq!(server.client.count("docs").await?, 28);
    Ok(())
}

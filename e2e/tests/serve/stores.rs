//! Each kind of bucket carries an index through its whole life, and an unfit one is refused.

use anyhow::{Result, ensure};
use sheaf_e2e::{
    client::Refusal,
    model::{Model, random_points, random_vectors},
    wait,
};

use crate::{
    azurite::Azurite,
    gcs::Gcs,
    minio::{BUCKET, Minio},
    program::{DEADLINE, FIRST_ENTRY, Sandbox, effort},
};

/// Writes, a snapshot, garbage collection, a crash and a restore, under `bucket`/docs.
async fn live_in(
    sandbox: &Sandbox,
    bucket: &str,
    has: impl AsyncFn(&str) -> Result<bool>,
) -> Result<()> {
    let arguments = format!("--device cpu --workers 2 --retention 0 --data {bucket}/docs");
    let mut server = sandbox.serve(&arguments).await?;
    let first_entry = format!("docs/{FIRST_ENTRY}");
    assert!(has(&first_entry).await?);
    server.client.create("docs", 6, "Dot").await?;
    let (mut model, queries) = (Model::new("Dot"), random_vectors(0, 3, 6));
    for seed in 0..8 {
        let points = random_points(seed, seed * 30..seed * 30 + 100, 6);
        server.client.upsert("docs", &points).await?;
        model.upsert(&points);
    }
    sandbox.snapshot(&server, "create kept").await?;
    let kept = model.clone();
    wait::until("garbage to be collected", DEADLINE, async || {
        ensure!(!has(&first_entry).await?, "the log is whole");
        Ok(())
    })
    .await?;
    server.client.delete("docs", &[1, 2, 3]).await?;
    model.delete(&[1, 2, 3]);
    server.process.kill().await?;
    assert_eq!(
        server.process.log(),
        "",
        "it should have had no cause to warn"
    );

    let restore = format!("snapshot restore {bucket}/docs/snapshots/kept --data {bucket}/copy");
    sandbox.json(&format!("{restore} --output json")).await?;
    let of_copy = format!("--device cpu --data {bucket}/copy");
    let (server, copy) = tokio::try_join!(sandbox.serve(&arguments), sandbox.serve(&of_copy))?;
    model.verify(&server.client, "docs", &queries, 10).await?;
    kept.verify(&copy.client, "docs", &queries, 10).await
}

#[tokio::test]
async fn an_index_lives_on_s3_behind_a_private_authority() -> Result<()> {
    let (minio, mut sandbox) = (Minio::with_tls().await?, Sandbox::new()?);
    sandbox.environment.extend(minio.environment());
    let bucket = format!("s3://{BUCKET}");
    let causes = [&bucket, "certificate", "SHEAF_STORE_CA_FILE"];
    sandbox
        .refuses(&format!("--data {bucket}"), &causes)
        .await?;

    sandbox
        .environment
        .push(("SHEAF_STORE_CA_FILE", minio.ca_file().into()));
    live_in(&sandbox, &bucket, async |key| Ok(minio.files(key).exists())).await
}

#[tokio::test]
async fn an_index_lives_on_gcs() -> Result<()> {
    let (gcs, mut sandbox) = (Gcs::start().await?, Sandbox::new()?);
    sandbox.environment.extend(gcs.environment());
    let has = async |key: &str| Ok(gcs.bucket().objects.contains_key(key));
    live_in(&sandbox, "gs://vectors", has).await
}

#[tokio::test]
async fn in_the_full_suite_an_index_lives_on_azure() -> Result<()> {
    if effort(true, false) {
        return Ok(());
    }
    let (azurite, mut sandbox) = (Azurite::start().await?, Sandbox::new()?);
    sandbox.environment.extend(azurite.environment());
    let causes = ["az://absent", "ContainerNotFound"];
    sandbox.refuses("--data az://absent", &causes).await?;
    live_in(&sandbox, "az://vectors", async |key| azurite.has(key).await).await
}

#[tokio::test]
async fn a_store_that_ignores_create_if_absent_is_refused() -> Result<()> {
    let (gcs, mut sandbox) = (Gcs::start().await?, Sandbox::new()?);
    sandbox.environment.extend(gcs.environment());
    gcs.bucket().careless = true;
    let causes = ["gs://vectors", "does not honour create-if-absent"];
    sandbox.refuses("--data gs://vectors", &causes).await?;
    assert_eq!(Vec::from_iter(gcs.bucket().objects.keys()), ["probe"]);
    Ok(())
}

#[tokio::test]
async fn a_bucket_that_is_deleted_is_not_taken_for_the_end_of_the_log() -> Result<()> {
    let (gcs, mut sandbox) = (Gcs::start().await?, Sandbox::new()?);
    sandbox.environment.extend(gcs.environment());
    let server = sandbox.serve("--device cpu --data gs://vectors").await?;
    server.client.create("docs", 4, "Dot").await?;
    gcs.bucket().deleted = true;
    wait::until("reads to stop", DEADLINE, async || {
        Refusal::expect(server.client.count("docs").await, 503, "NoSuchBucket")
    })
    .await
}

#[tokio::test]
async fn a_bucket_that_is_missing_or_locked_is_named() -> Result<()> {
    let (minio, mut sandbox) = (Minio::start().await?, Sandbox::new()?);
    sandbox.environment.extend(minio.environment());
    let causes = ["s3://absent", "NoSuchBucket"];
    sandbox.refuses("--data s3://absent", &causes).await?;
    let restore = "snapshot restore s3://absent/snapshots/a --data copy";
    sandbox.fails(restore, &causes).await?;

    let data = format!("s3://{BUCKET}/docs");
    for (name, value, cause) in [
        (
            "AWS_SECRET_ACCESS_KEY",
            "not-the-key",
            "SignatureDoesNotMatch",
        ),
        ("SHEAF_STORE_ALLOW_HTTP", "false", "is plain HTTP"),
    ] {
        sandbox.environment.push((name, value.into()));
        sandbox
            .refuses(&format!("--data {data}"), &[&data, cause])
            .await?;
    }
    Ok(())
}

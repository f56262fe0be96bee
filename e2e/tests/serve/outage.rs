//! The store stops, and starts again.

use anyhow::Result;
use sheaf_e2e::{
    client::Refusal,
    model::{Model, random_points, random_vectors},
    wait,
};

use crate::{
    minio::{BUCKET, Minio},
    program::{DEADLINE, Sandbox},
};

#[tokio::test]
async fn reads_stop_unless_they_may_be_stale_and_nothing_is_lost() -> Result<()> {
    let (mut minio, mut sandbox) = (Minio::start().await?, Sandbox::new()?);
    sandbox.environment.extend(minio.environment());
    sandbox.manifest("dimensions: 4, metric: Dot, replicas: 2, device: CPU")?;
    let [of_strict, of_lenient] = ["strict", "lenient --max-stale 1h"]
        .map(|rest| format!("-f index.yaml --data s3://{BUCKET}/{rest}"));
    let (mut strict, mut lenient) =
        tokio::try_join!(sandbox.serve(&of_strict), sandbox.serve(&of_lenient))?;
    let (mut model, queries) = (Model::new("Dot"), random_vectors(0, 2, 4));
    let (before, during) = (random_points(1, 0..50, 4), random_points(2, 40..60, 4));
    strict.client.upsert("docs", &before).await?;
    lenient.client.upsert("docs", &before).await?;
    model.upsert(&before);

    minio.kill().await?;
    let store = format!("s3://{BUCKET}/");
    let reads_stop = wait::until("reads to stop", DEADLINE, async || {
        Refusal::expect(strict.client.query("docs", 1, 3).await, 503, &store)
    });
    let (strict_write, lenient_write, reads_stop) = tokio::join!(
        strict.client.upsert("docs", &during),
        lenient.client.upsert("docs", &during),
        reads_stop,
    );
    Refusal::expect(strict_write, 503, &store)?;
    Refusal::expect(lenient_write, 503, &store)?;
    reads_stop?;
    // By now its leases have run out too.
    model.verify(&lenient.client, "docs", &queries, 10).await?;
    strict.client.text("/healthz").await?;

    minio.resume().await?;
    let after = random_points(3, 45..70, 4);
    model.upsert(&after);
    for server in [&mut strict, &mut lenient] {
        let write = async || server.client.upsert("docs", &after).await;
        wait::until("writes to resume", DEADLINE, write).await?;
        model.verify(&server.client, "docs", &queries, 10).await?;
    }
    strict.process.kill().await?;
    let strict = sandbox.serve(&of_strict).await?;
    model.verify(&strict.client, "docs", &queries, 10).await?;

    minio.kill().await?;
    assert!(lenient.process.terminate().await?.success());
    Ok(())
}

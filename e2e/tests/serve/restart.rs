//! What a second start finds.

use anyhow::Result;
use serde_json::Value;
use sheaf_e2e::{
    metrics,
    model::{Model, random_points, random_vectors},
};

use crate::program::Sandbox;

#[tokio::test]
async fn any_number_of_workers_and_replicas_holds_the_same_points() -> Result<()> {
    let sandbox = Sandbox::new()?;
    sandbox.manifest("dimensions: 12")?;
    let (mut model, queries) = (Model::new("Cosine"), random_vectors(0, 4, 12));
    for (run, (workers, replicas)) in (1..).zip([(3, 1), (2, 3), (5, 1), (1, 1), (1, 2)]) {
        let arguments = format!(
            "-f index.yaml --data data --device cpu --workers {workers} --replicas {replicas}"
        );
        let mut server = sandbox.serve(&arguments).await?;
        assert_eq!(server.workers.len(), workers * replicas);
        model.verify(&server.client, "docs", &queries, 20).await?;

        let points = random_points(run, run * 50..run * 50 + 120, 12);
        let deleted: Vec<u64> = (run..400).step_by(9).collect();
        server.client.upsert("docs", &points).await?;
        server.client.delete("docs", &deleted).await?;
        model.upsert(&points);
        model.delete(&deleted);
        model.verify(&server.client, "docs", &queries, 20).await?;
        // Each replica holds every point once.
        let page = server.client.text("/metrics").await?;
        let rows = |worker: &Value| {
            let label = format!("worker={}", worker["name"]);
            metrics::values(&page, "sheaf_worker_rows", &[&label])[0] as usize
        };
        for replica in 0..replicas {
            let ring = server.workers.iter().filter(|w| w["replica"] == replica);
            assert_eq!(ring.map(rows).sum::<usize>(), model.points.len());
        }
        // A snapshot brings a checkpoint, so some starts read segments and some a tail too.
        if run % 2 == 0 {
            sandbox.snapshot(&server, "create").await?;
        }
        assert!(server.process.terminate().await?.success());
    }
    Ok(())
}

#[tokio::test]
async fn what_was_dropped_stays_dropped() -> Result<()> {
    let sandbox = Sandbox::new()?;
    sandbox.manifest("dimensions: 4")?;
    let arguments = "-f index.yaml --data data --device cpu --workers 2";
    let mut server = sandbox.serve(arguments).await?;
    server.client.create("reused", 4, "Dot").await?;
    for name in ["docs", "reused"] {
        server
            .client
            .upsert(name, &random_points(1, 0..30, 4))
            .await?;
        assert!(server.client.drop_collection(name).await?);
    }
    let (mut model, points) = (Model::new("Euclid"), random_points(2, 20..40, 6));
    server.client.create("reused", 6, "Euclid").await?;
    server.client.upsert("reused", &points).await?;
    model.upsert(&points);
    server.process.kill().await?;

    let server = sandbox.serve(arguments).await?;
    model
        .verify(&server.client, "reused", &random_vectors(3, 2, 6), 50)
        .await?;
    assert!(!server.client.drop_collection("docs").await?);
    Ok(())
}

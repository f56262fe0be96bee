//! Routing as the manifest asks for it, and the replay of what it recorded.

use anyhow::Result;
use sheaf_e2e::{
    client::Refusal,
    metrics,
    model::{random_points, random_vectors},
};

use crate::program::Sandbox;

#[tokio::test]
async fn replicas_take_turns_and_the_simulator_replays_their_batches() -> Result<()> {
    let sandbox = Sandbox::new()?;
    sandbox
        .manifest("dimensions: 4, replicas: 2, routing: {policy: RoundRobin, hedgePercent: 0}")?;
    std::fs::write(sandbox.path("key"), "open-sesame")?;
    let flags = "-f index.yaml --device cpu --workers 2 --api-key-file key";
    let server = sandbox.serve(flags).await?;
    let stranger = server.client.clone().with_key(None);
    let client = stranger.clone().with_key(Some("open-sesame"));
    client.upsert("docs", &random_points(0, 0..100, 4)).await?;
    for query in random_vectors(1, 20, 4) {
        client.query("docs", query, 3).await?;
    }

    let page = client.text("/metrics").await?;
    metrics::check(&page).await?;
    let values = |name| metrics::values(&page, &format!("sheaf_worker_{name}"), &[]);
    assert_eq!(values("routed_batches_total"), [10.0; 2]);
    assert_eq!(values("scanned_queries_total"), [10.0; 4]);
    let total = |name| values(name).iter().sum::<f64>();
    let waiting = total("imbalance_seconds_total") / total("ring_seconds_total");
    assert!(waiting > 0.0 && waiting <= 0.5, "{waiting}");
    assert!(values("gpu_energy_joules_total").is_empty());

    Refusal::expect(stranger.text("/workload").await, 401, "key")?;
    let workload = client.text("/workload").await?;
    let sizes = workload
        .lines()
        .map(|row| Vec::from_iter(row.split(',').skip(1).take(2)));
    assert_eq!(Vec::from_iter(sizes.skip(1)), [["1", "3"]; 20]);
    std::fs::write(sandbox.path("workload.csv"), &workload)?;
    let replay = sandbox
        .json("simulate --trace workload.csv --policy jsq --workers 2 --output json")
        .await?;
    let last = workload
        .lines()
        .last()
        .and_then(|row| row.split(',').next());
    let last_arrival: f64 = last.unwrap_or_default().parse()?;
    assert!(
        replay[0]["makespanSeconds"].as_f64() > Some(last_arrival),
        "{replay}"
    );
    Ok(())
}

//! Several rings, and what they hide from clients.

use anyhow::{Context, Result, ensure};
use serde_json::{Value, json};
use sheaf_e2e::wait;

use crate::harness::{DEADLINE, Index, NAMESPACE, full, kubectl, scenario, text};

/// The scheduler alone places these. GPU nodes may be all the nodes that there are.
fn two_cpu_rings() -> Value {
    let tolerations = json!([{"key": "nvidia.com/gpu", "operator": "Exists"}]);
    json!({"device": "CPU", "replicas": 2, "worker": {"tolerations": tolerations}})
}

fn uid(pod: &str) -> Result<String> {
    let line = format!("get pod {pod} --output jsonpath={{.metadata.uid}}");
    kubectl(NAMESPACE, &line)
}

/// Deletes a worker's pod, and waits until another of its name serves.
async fn replace(index: &Index<'_>, pod: &str, flags: &str) -> Result<()> {
    let old = uid(pod)?;
    kubectl(NAMESPACE, &format!("delete pod {pod} --wait=false {flags}"))?;
    wait::until("another pod", DEADLINE, async || {
        ensure!(uid(pod)? != old, "the old one is still there");
        Ok(())
    })
    .await?;
    kubectl(NAMESPACE, &format!("wait --for=condition=Ready pod/{pod}"))?;
    index.await_ready().await
}

#[test]
fn no_query_fails_when_a_worker_of_one_of_two_rings_is_force_deleted() {
    scenario(async |cluster| {
        let spec = json!({"device": "GPU", "replicas": 2});
        let mut index = Index::ready(cluster, "twice", spec).await?;
        index.upsert(1, 0..300).await?;
        let workers = index.workers().await?;
        let [victim, survivor] = &workers[..] else {
            panic!("{workers:?}");
        };
        assert_ne!(victim.node, survivor.node);
        assert_eq!([victim.shards, survivor.shards], [256, 256]);
        assert_eq!(index.status().await?["readyReplicas"], "2/2");

        let kill = replace(&index, &victim.name, "--force --grace-period=0");
        (index.query_during(index.client_of(survivor)?, kill)).await?;
        index.verify_through(&index.client_of(victim)?).await
    });
}

#[test]
fn no_write_fails_when_the_primary_is_deleted() {
    scenario(async |cluster| {
        let mut index = Index::ready(cluster, "relay", two_cpu_rings()).await?;
        let mut workers = index.workers().await?;
        assert_ne!(workers[0].node, workers[1].node);
        if index
            .metric(&workers[0], "sheaf_worker_primary", &[])
            .await?
            == 0.0
        {
            workers.reverse();
        }
        let is_primary = async |at| {
            index
                .metric(&workers[at], "sheaf_worker_primary", &[])
                .await
        };
        assert_eq!([is_primary(0).await?, is_primary(1).await?], [1.0, 0.0]);

        let stop = replace(&index, &workers[0].name, "");
        let written = (index.write_during(index.client_of(&workers[1])?, stop)).await?;
        assert_eq!([is_primary(0).await?, is_primary(1).await?], [0.0, 1.0]);
        index.model.upsert(&written);
        for worker in &workers {
            index.verify_through(&index.client_of(worker)?).await?;
        }
        Ok(())
    });
}

#[test]
fn no_query_through_the_service_fails_while_every_pod_is_replaced() {
    if !full() {
        return;
    }
    scenario(async |cluster| {
        let mut index = Index::ready(cluster, "rolled", two_cpu_rings()).await?;
        index.upsert(1, 0..300).await?;
        let pods = ["rolled-worker-0", "rolled-worker-r1-0"];
        let old = [uid(pods[0])?, uid(pods[1])?];
        let edit = index.change(json!({"replication": "Async", "maxStaleSeconds": 5}));
        index.query_during(index.client.clone(), edit).await?;
        assert!(old[0] != uid(pods[0])? && old[1] != uid(pods[1])?);
        Ok(())
    });
}

#[test]
fn rings_beyond_the_nodes_are_explained_and_can_be_taken_back() {
    if !full() {
        return;
    }
    scenario(async |cluster| {
        let mut index = Index::ready(cluster, "many", json!({"device": "GPU"})).await?;
        index.upsert(1, 0..300).await?;
        let mut nodes = Vec::from_iter(cluster.gpus().await?.into_iter().map(|gpu| gpu.node));
        nodes.dedup();
        let rings = nodes.len();
        index.edit("replicas", json!(rings + 1))?;
        let message = index.await_reason("TooFewNodes").await?;
        assert!(message.starts_with("rings share no node"), "{message}");
        wait::until("the other rings", DEADLINE, async || {
            let status = index.status().await?;
            let ready = text(&status["readyReplicas"]);
            ensure!(ready == format!("{rings}/{}", rings + 1), "{status}");
            Ok(())
        })
        .await?;
        let workers = index.workers().await?;
        index
            .verify_through(&index.client_of(&workers[rings - 1])?)
            .await?;

        let first = index.client_of(workers.first().context("no worker")?)?;
        let fewer = index.change(json!({"replicas": 1}));
        index.query_during(first, fewer).await?;
        assert_eq!(index.workers().await?, workers[..1]);
        Ok(())
    });
}

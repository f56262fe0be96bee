//! `device: CPU` and `device: Auto`.

use serde_json::json;

use crate::harness::{Index, NAMESPACE, kubectl, scenario};

#[test]
fn cpu_workers_ask_for_no_gpu_and_answer_as_brute_force_does() {
    scenario(async |cluster| {
        let mut index = Index::ready(
            cluster,
            "plain",
            json!({"device": "CPU", "placement": {"minWorkers": 2}}),
        )
        .await?;
        index.upsert(1, 0..1000).await?;
        index.await_rows_on_devices().await?;
        index.verify().await?;

        let workers = index.workers().await?;
        assert_eq!(
            workers
                .iter()
                .map(|worker| worker.shards)
                .collect::<Vec<_>>(),
            [128, 128]
        );
        for worker in &workers {
            assert!(
                index
                    .metric(worker, "sheaf_worker_scans_total", &[r#"device="cpu""#])
                    .await?
                    > 0.0
            );
            let resources = kubectl(
                NAMESPACE,
                &format!(
                    "get pod {} --output jsonpath={{.spec.containers[0].resources}}",
                    worker.name
                ),
            )?;
            assert!(
                resources.contains("memory") && !resources.contains("nvidia"),
                "{resources}"
            );
        }
        Ok(())
    });
}

#[test]
fn auto_takes_cpus_for_a_small_index_and_a_gpu_once_its_capacity_grows() {
    scenario(async |cluster| {
        let mut index = Index::ready(cluster, "auto", json!({"payloadBytes": 0})).await?;
        let device = index.status().await?["device"].take();
        assert_eq!(device["kind"], "CPU");
        assert!(device["reason"].to_string().contains("256"), "{device}");
        index.upsert(1, 0..500).await?;

        // Every worker is replaced, and still the Service is never without one.
        let edit = index.change(json!({"capacity": 3_000_000}));
        index.query_during(index.client.clone(), edit).await?;
        assert_eq!(index.status().await?["device"]["kind"], "GPU");
        index.await_rows_on_devices().await?;
        index.verify().await?;
        let workers = index.workers().await?;
        assert_eq!(workers.len(), 1);
        assert!(
            index
                .metric(
                    &workers[0],
                    "sheaf_worker_scans_total",
                    &[r#"device="gpu""#]
                )
                .await?
                > 0.0
        );
        Ok(())
    });
}

//! Shards that move while the index serves.

use serde_json::json;

use crate::harness::{Index, scenario};

#[test]
fn answers_stay_exact_and_the_index_ready_while_workers_come_and_go() {
    scenario(async |cluster| {
        let mut index = Index::ready(cluster, "moving", json!({"device": "GPU"})).await?;
        let ready_since = index.condition("Ready").await?["lastTransitionTime"].take();
        for (seed, count) in [(1, 3), (2, 1)] {
            index.upsert(seed, 0..400).await?;
            index.delete((seed..400).step_by(7)).await?;
            let edit = index.change(json!({"placement": {"minWorkers": count}}));
            index.query_during(index.client.clone(), edit).await?;

            let workers = index.workers().await?;
            assert_eq!(workers.len(), count);
            for worker in &workers {
                let held = index.metric(worker, "sheaf_worker_shards", &[]).await?;
                assert!(worker.shards > 0 && held >= f64::from(worker.shards));
                index.verify_through(&index.client_of(worker)?).await?;
            }
        }
        let ready = index.condition("Ready").await?;
        assert_eq!(ready["lastTransitionTime"], ready_since);
        Ok(())
    });
}

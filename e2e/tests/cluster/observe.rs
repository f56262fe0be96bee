//! What Prometheus and `kubectl get` show.

use anyhow::{Context, ensure};
use sheaf_e2e::metrics;

use crate::harness::{Index, NAMESPACE, SYSTEM, pods, scenario, table};

#[test]
fn prometheus_finds_all_three_programs_and_their_metrics_pass_promtool() {
    scenario(async |cluster| {
        let mut index = Index::on_three_gpus(cluster, "watched").await?;
        index.upsert(1, 0..300).await?;
        index.verify().await?;

        for (namespace, program, prefix) in [
            (SYSTEM, "operator", "sheaf_operator_"),
            (SYSTEM, "agent", "sheaf_agent_"),
            (NAMESPACE, "worker", "sheaf_worker_"),
        ] {
            let pods = pods(namespace, &format!("app.kubernetes.io/component={program}"))?;
            ensure!(!pods.is_empty(), "no {program} runs");
            for pod in pods {
                let page = cluster.scrape(namespace, &pod).await?;
                metrics::check(&page)
                    .await
                    .with_context(|| format!("the metrics of {pod}"))?;
                cluster
                    .await_promql(&format!(r#"up{{pod="{pod}"}} == 1"#))
                    .await?;
                cluster
                    .await_promql(&format!(
                        r#"count({{pod="{pod}", __name__=~"{prefix}.+"}})"#
                    ))
                    .await?;
            }
        }
        cluster
            .await_promql(r#"sum(sheaf_worker_rows{pod=~"watched-.+"}) == 300"#)
            .await?;
        Ok(())
    });
}

#[test]
fn kubectl_get_tells_the_state_at_a_glance() {
    scenario(async |cluster| {
        let index = Index::on_three_gpus(cluster, "shown").await?;
        let row = table(NAMESPACE, "vectorindexes", "shown")?;
        let cells = [
            "READY",
            "DEVICE",
            "REPLICAS",
            "WORKERS",
            "DIMENSIONS",
            "CAPACITY",
        ]
        .map(|column| &row[column]);
        assert_eq!(cells, ["True", "GPU", "1/1", "3/3", "40", "100000"]);

        for worker in index.workers().await? {
            let gpu = cluster.await_gpu_of(&worker.name).await?;
            assert_eq!(Some(gpu.uuid), worker.gpu);

            let row = table(NAMESPACE, "gpunodes", &worker.node)?;
            assert_eq!([&row["MODEL"], &row["ERROR"]], [&gpu.model, ""]);
            assert!(
                row["FREE GPUS"].contains('/') && row["FREE MEMORY"].contains("GiB"),
                "{row:?}"
            );
        }
        Ok(())
    });
}

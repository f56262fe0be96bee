//! Trainings, trials, builds and compaction go where a device and memory are free.

use sheaf_core::*;
use sheaf_worker::Hardware;
use sim_cards::{Card, simulate};
use tokio::time::sleep;

use crate::{cluster::*, ivf::*, network::Link};

const RINGS: &[&[usize]] = &[&[1], &[2]];

impl Cluster {
    async fn until_on_all_holders(&self, holds: fn(sheaf_proto::v1::IndexReport) -> bool) {
        let holders = || self.processes.keys().map(|&at| self.index(at));
        let all = async |_: &Self| holders().filter(|it| it.rows > 0).all(holds);
        self.until("indexed", all).await;
    }

    fn assert_nothing_is_reserved(&self) {
        for &number in self.processes.keys() {
            assert_eq!(self.metric(number, "sheaf_worker_reserved_bytes"), 0.0);
        }
    }

    /// Overwrites every point until a merge has been due.
    async fn churn(&self) {
        for version in 0..3 {
            self.via(0)
                .upsert(DOCS, points(0..500, version))
                .await
                .unwrap();
            sleep(12 * SECOND).await;
        }
        assert_eq!(self.all_points(0).await, listed(0..500, 2));
    }
}

#[tokio::test(start_paused = true)]
async fn a_training_goes_to_the_ring_that_is_less_busy() {
    let cluster = Cluster::new().with_an_outsider(RINGS).await;
    cluster.set_link(1, Link::Busy);
    cluster.index_by(ivf(Quantization::Int8)).await;
    let cluster = cluster.with_rows(SHARE).await;
    cluster
        .until_on_all_holders(|it| it.listed_rows == it.rows)
        .await;
    assert_eq!(cluster.counts("training_samples"), [0, 0, 1]);
    cluster.assert_nothing_is_reserved();
}

#[tokio::test(start_paused = true)]
async fn a_training_that_is_given_up_releases_its_memory() {
    let mut cluster = Cluster::new().with_workers(2).await;
    cluster.set_link(1, Link::LateTraining);
    cluster.index_by(ivf(Quantization::Int8)).await;
    cluster = cluster.with_rows(2 * SHARE).await;
    let reserved = |it: &Cluster| it.metric(0, "sheaf_worker_reserved_bytes");
    cluster
        .until("reserved", async |it| reserved(it) > 100e3)
        .await;
    cluster.kill(1);
    // Its thread is a real one.
    let is_released = async |it: &Cluster| {
        std::thread::sleep(SECOND / 100);
        reserved(it) == 0.0
    };
    cluster.until("released", is_released).await;
    assert_eq!(cluster.trainings(), 0.0);
}

#[tokio::test(start_paused = true)]
async fn a_trial_goes_to_the_holder_that_is_less_busy() {
    for (busy, trials) in [(1, [0, 0, 1]), (2, [0, 1, 0])] {
        let mut cluster = Cluster::new();
        cluster.settings.max_exact_rows = Some(SHARE);
        let cluster = cluster.with_an_outsider(RINGS).await;
        cluster.set_link(busy, Link::Busy);
        let (kind, quantization) = (IndexKind::Auto, Some(Quantization::Int8));
        cluster
            .index_by(Indexing {
                kind,
                quantization,
                ..hnsw(8)
            })
            .await;
        let cluster = cluster.with_rows(SHARE + 200).await;
        cluster
            .until("tried", async |it| it.counts("trials").contains(&1))
            .await;
        assert_eq!(cluster.counts("trials"), trials);
        cluster.assert_nothing_is_reserved();
    }
}

/// Worker 1 shares a ring with a busy one, and worker 3 is a ring that has begun to build.
async fn deferring() -> Cluster {
    let cluster = Cluster::new().with_an_outsider(&[&[1, 2], &[3]]).await;
    let cluster = cluster.with_rows(2 * SHARE).await;
    sleep(SECOND).await;
    cluster.set_link(2, Link::Busy);
    cluster.set_link(3, Link::StillBuilding);
    // Nothing reaches the store until the test allows it.
    (2..=3).for_each(|number| cluster.refuse_writes(number, Some(("graphs", "not yet"))));
    cluster.index_by(hnsw(8)).await;
    sleep(200 * SECOND).await;
    assert_eq!(
        (cluster.index(1).graph_rows, cluster.index(3).graph_rows),
        (0, 2 * SHARE)
    );
    cluster.assert_recall(0).await;
    cluster
}

#[tokio::test(start_paused = true)]
async fn a_busy_ring_adopts_the_graphs_that_another_builds() {
    let cluster = deferring().await;
    cluster.refuse_writes(3, None);
    cluster
        .until_on_all_holders(|it| it.graph_rows == it.rows)
        .await;
    assert_eq!(cluster.counts("graphs_adopted")[1], 1);
    assert!(cluster.counts("linked_rows")[1] < SHARE / 10);
}

#[tokio::test(start_paused = true)]
async fn it_builds_after_all_if_the_other_ring_stores_nothing_or_dies_or_writes_pile_up() {
    for case in 0..3 {
        let mut cluster = deferring().await;
        match case {
            0 => cluster.set_link(3, Link::Up),
            1 => cluster.kill(3),
            _ => {
                _ = cluster
                    .via(0)
                    .upsert(WIDE, rows(2 * SHARE..3 * SHARE, 0))
                    .await
                    .unwrap()
            }
        }
        cluster
            .until_on_all_holders(|it| it.graph_rows == it.rows)
            .await;
        assert!(cluster.counts("linked_rows")[1] >= cluster.index(1).rows);
    }
}

#[tokio::test(start_paused = true)]
async fn compaction_goes_to_the_least_busy_worker_that_has_the_memory_and_returns_if_that_fails() {
    for (refusal, compactions) in [(None, [0, 0, 2]), (Some(("segments", "no")), [2, 0, 0])] {
        let mut cluster = Cluster::new();
        cluster.memory_bytes = 8 << 10;
        cluster.start(0).joined().await.unwrap();
        cluster.memory_bytes = 1 << 30;
        let cluster = cluster.with_an_outsider(RINGS).await;
        cluster.set_link(1, Link::Busy);
        cluster.refuse_writes(2, refusal);
        cluster.churn().await;
        assert_eq!(cluster.counts("compactions"), compactions);
        cluster.assert_nothing_is_reserved();
    }
}

#[tokio::test(flavor = "multi_thread", worker_threads = 2)]
async fn a_build_counts_as_use_of_the_device() {
    let cluster = Cluster::new().with_workers(1).await;
    let utilization = |it: &Cluster| it.metric(0, "sheaf_worker_device_utilization_ratio");
    assert_eq!(utilization(&cluster), 0.0);
    // No checkpoint is merged, and nothing is read.
    let cluster = cluster.with_rows(SHARE).await;
    cluster
        .until("busy", async |it| utilization(it) > 0.0)
        .await;
}

#[test]
fn nvml_tells_of_a_busy_neighbour_and_of_the_energy_of_a_query() {
    let card = Card {
        utilization_percent: 90,
        power_milliwatts: 250_000,
        ..Card::new(0, 4 << 30)
    };
    simulate(&[card], |_| {
        let mut runtime = tokio::runtime::Builder::new_current_thread();
        let runtime = runtime.enable_time().start_paused(true).build().unwrap();
        runtime.block_on(async {
            let mut cluster = Cluster::new();
            cluster.hardware = Hardware::gpu(0, None).ok();
            cluster.start(0).joined().await.unwrap();
            cluster.hardware = None;
            let cluster = cluster.with_an_outsider(&[&[1]]).await;
            cluster.churn().await;
            assert_eq!(cluster.counts("compactions"), [0, 2]);
            let metric = |name| cluster.metric(0, &format!("sheaf_worker_{name}"));
            assert!((metric("device_utilization_ratio") - 0.9).abs() < 0.01);

            cluster.via(0).delete(DOCS, ids(5..500)).await.unwrap();
            cluster.lay_out(&[0]).await;
            for _ in 0..70 {
                let queries = vec![near([0.0; 4], 1); 2];
                cluster.via(0).query(DOCS, queries).await.unwrap();
                sleep(SECOND).await;
            }
            assert!((metric("query_energy_joules") - 125.0).abs() < 3.0);
            let watts = metric("gpu_energy_joules_total") / metric("device_idle_seconds_total");
            assert!((watts - 250.0).abs() < 0.01, "{watts}");
        });
    });
}

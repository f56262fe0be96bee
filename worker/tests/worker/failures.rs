//! One fault at a time.

use std::time::Duration;

use prost::Message;
use sheaf_core::*;
use sheaf_proto::v1::{Entry, Operation};
use tokio::time::{sleep, timeout};

use crate::{cluster::*, network::Link};

const STALL: Duration = Duration::from_secs(600);

#[tokio::test(start_paused = true)]
async fn a_missing_worker_is_named_and_writes_go_on_without_it() {
    let mut cluster = Cluster::new().with_workers(3).await;
    cluster.via(0).upsert(DOCS, points(0..30, 0)).await.unwrap();
    cluster.kill(2);
    // First while it is still a member, then after a write has marked it out.
    for version in 1..3 {
        for asker in 0..2 {
            let index = cluster.via(asker);
            let query = index
                .query(DOCS, vec![near([0.0; 4], 5)])
                .await
                .unwrap_err();
            for error in [query, index.count(DOCS).await.unwrap_err()] {
                assert!(
                    error.kind == ErrorKind::Unavailable && error.message.contains("worker w2"),
                    "{error}"
                );
            }
        }
        cluster
            .via(1)
            .upsert(DOCS, points(0..30, version))
            .await
            .unwrap();
    }
    cluster.start(2).ready(1).await.unwrap();
    let found = cluster
        .via(0)
        .retrieve(DOCS, ids(0..30), EVERYTHING)
        .await
        .unwrap();
    assert_eq!(found, Vec::from_iter((0..30).map(|id| point(id, 2))));
}

#[tokio::test(start_paused = true)]
async fn a_worker_that_is_cut_off_never_answers_without_an_acknowledged_write() {
    let id = id_on(1, 2);
    for link in [Link::Refused, Link::Silent] {
        // At every moment of its lease, and with the slowest clock against the primary's fastest.
        for tenths in 0..10 {
            let mut cluster = Cluster::new();
            cluster.clock_rates = vec![1.05, 0.95];
            let cluster = cluster.with_workers(2).await;
            sleep(Duration::from_millis(100 * tenths)).await;
            cluster.set_link(1, link);
            cluster.set_store_latency(1, STALL);
            // The first write marks it out. A second, just behind, no longer counts it as a member.
            let first = cluster.via(0);
            let first = tokio::spawn(async move { first.upsert(DOCS, points([id], 1)).await });
            let second = async {
                sleep(Duration::from_millis(10)).await;
                cluster.via(0).upsert(DOCS, points([id], 2)).await
            };
            tokio::select! {
                written = first => written.unwrap().unwrap(),
                written = second => written.unwrap(),
            };
            let error = cluster
                .via(1)
                .retrieve(DOCS, ids([id]), EVERYTHING)
                .await
                .unwrap_err();
            assert!(
                error.kind == ErrorKind::Unavailable && error.message.contains("s3://test"),
                "{error}"
            );
        }
    }
}

#[tokio::test(start_paused = true)]
async fn an_answer_that_was_long_on_its_way_grants_no_longer_lease() {
    let id = id_on(1, 2);
    for tenths in 0..20 {
        let cluster = Cluster::new().with_workers(2).await;
        cluster.set_link(1, Link::Silent);
        cluster.delay_store(1, Duration::ZERO, Duration::from_millis(1900));
        sleep(Duration::from_millis(1000 + 100 * tenths)).await;
        cluster.via(0).upsert(DOCS, points([id], 1)).await.unwrap();
        let found = cluster.via(1).retrieve(DOCS, ids([id]), EVERYTHING).await;
        assert!(
            found.is_err() || found == Ok(vec![point(id, 1)]),
            "{found:?}"
        );
    }
}

#[tokio::test(start_paused = true)]
async fn one_request_that_the_store_never_answers_fails_no_read() {
    let cluster = Cluster::new().with_workers(1).await;
    cluster.set_store_latency(0, STALL);
    sleep(Duration::from_secs(1)).await;
    cluster.set_store_latency(0, Duration::ZERO);
    for _ in 0..10 {
        sleep(Duration::from_millis(500)).await;
        assert_eq!(cluster.via(0).count(DOCS).await, Ok(0));
    }
}

#[tokio::test(start_paused = true)]
async fn a_primary_that_wakes_does_not_undo_a_later_delete() {
    let cluster = Cluster::new().with_workers(2).await;
    cluster.set_link(0, Link::Silent);
    cluster.delay_store(0, Duration::from_secs(200), Duration::ZERO);
    // This reached the primary, which stalls with it in hand, and its client has lost patience.
    let stalled = cluster.via(0);
    let mut stalled = stalled.upsert(DOCS, points([1], 0));
    assert!(timeout(Duration::from_secs(5), &mut stalled).await.is_err());
    drop(stalled);
    cluster.set_link(0, Link::Refused);
    cluster.via(1).delete(DOCS, ids([1])).await.unwrap();

    cluster.set_link(0, Link::Up);
    cluster.set_store_latency(0, Duration::ZERO);
    sleep(Duration::from_secs(210)).await;
    assert_eq!(cluster.via(1).count(DOCS).await, Ok(0));
}

#[tokio::test(start_paused = true)]
async fn a_worker_that_nobody_can_reach_tries_ever_less_often() {
    let cluster = Cluster::new().with_workers(2).await;
    cluster.set_link(1, Link::Refused);
    let before = cluster.via(0).delete(DOCS, ids([1])).await.unwrap();
    sleep(Duration::from_secs(300)).await;
    let entries = cluster.last_slot().await - before;
    assert!((30..60).contains(&entries), "{entries}");

    cluster.set_link(1, Link::Up);
    sleep(Duration::from_secs(32)).await;
    assert_eq!(cluster.via(0).count(DOCS).await, Ok(0));
}

#[tokio::test(start_paused = true)]
async fn a_write_whose_reply_is_lost_is_not_sent_again() {
    let cluster = Cluster::new().with_workers(2).await;
    cluster.set_link(0, Link::LosesReplies);
    let error = cluster
        .via(1)
        .upsert(DOCS, points([1], 0))
        .await
        .unwrap_err();
    assert!(
        error.kind == ErrorKind::OutcomeUnknown && error.message.contains("worker w0"),
        "{error}"
    );
    assert_eq!(cluster.metric(1, "sheaf_worker_committed_bytes_total"), 0.0);

    // The primary that went quiet is marked out, joins again, and has the write once.
    sleep(Duration::from_millis(10)).await;
    cluster.set_link(0, Link::Up);
    sleep(Duration::from_secs(5)).await;
    assert_eq!(cluster.metric(1, "sheaf_worker_primary"), 1.0);
    assert_eq!(cluster.via(0).count(DOCS).await, Ok(1));
}

#[tokio::test(start_paused = true)]
async fn another_worker_stands_in_for_a_dead_primary_and_no_write_fails() {
    let mut cluster = Cluster::new().with_workers(3).await;
    cluster.kill(0);
    let (one, two) = (cluster.via(1), cluster.via(2));
    let written = tokio::try_join!(
        one.upsert(DOCS, points(0..20, 0)),
        two.upsert(DOCS, points(20..40, 0))
    );
    written.unwrap();
    cluster.start(0).ready(1).await.unwrap();
    assert_eq!(cluster.via(0).count(DOCS).await, Ok(40));
}

#[tokio::test(start_paused = true)]
async fn a_replaced_process_leaves_its_name_to_its_successor() {
    let mut cluster = Cluster::new().with_workers(2).await;
    let replaced = cluster.processes[&1].worker.clone();
    cluster.start(1).ready(1).await.unwrap();
    let before = cluster.last_slot().await;
    sleep(Duration::from_secs(20)).await;
    assert_eq!(cluster.last_slot().await, before);
    assert_eq!(
        replaced.readiness().unwrap_err(),
        "it has not joined the index"
    );
}

#[tokio::test(start_paused = true)]
async fn a_store_outage_stops_reads_at_once_and_readiness_only_later() {
    let cluster = Cluster::new().with_workers(1).await;
    let worker = &cluster.processes[&0].worker;
    cluster.set_store_latency(0, Duration::from_secs(60));
    sleep(Duration::from_secs(3)).await;
    let error = cluster.via(0).count(DOCS).await.unwrap_err();
    assert!(error.message.contains("s3://test"), "{error}");
    assert_eq!(worker.readiness(), Ok(()));
    sleep(Duration::from_secs(30)).await;
    assert!(worker.readiness().is_err() && !worker.report().faulty);

    cluster.set_store_latency(0, Duration::ZERO);
    assert_eq!(cluster.via(0).count(DOCS).await, Ok(0));
}

#[tokio::test(start_paused = true)]
async fn an_entry_of_an_unknown_kind_halts_the_worker_and_is_never_skipped() {
    let mut cluster = Cluster::new().with_workers(1).await;
    let slot = cluster.last_slot().await + 1;
    let entry = Entry {
        operations: vec![Operation { kind: None }],
    };
    cluster
        .store()
        .commit(
            slot,
            &cluster.store().record(2, entry.encode_to_vec().into()),
        )
        .await
        .unwrap();

    let write = cluster
        .via(0)
        .upsert(DOCS, points([1], 0))
        .await
        .unwrap_err();
    sleep(Duration::from_secs(2)).await;
    assert!(cluster.processes[&0].worker.readiness().is_err());
    cluster.kill(0);
    let worker = cluster.start(0);
    for error in [write, worker.joined().await.unwrap_err()] {
        assert!(
            error.message.contains(&cluster.store().slot_name(slot)),
            "{error}"
        );
        assert!(error.message.contains("does not know"), "{error}");
    }
    assert!(worker.report().faulty);
    assert_eq!(cluster.last_slot().await, slot);
}

#[tokio::test(start_paused = true)]
async fn a_ping_that_fails_at_once_does_not_cut_a_slow_read_short() {
    let cluster = Cluster::new().with_workers(2).await;
    cluster.set_link(1, Link::SlowWithoutPings);
    assert_eq!(cluster.via(0).count(DOCS).await, Ok(0));
}

//! Several rings, the primary's handover, and when writes are acknowledged.

use std::time::Duration;

use futures::future::join_all;
use sheaf_core::*;
use sheaf_worker::{OUTLAST_LEASE, Replication};
use tokio::time::{Instant, sleep};

use crate::{cluster::*, network::Link};

const STALL: Duration = Duration::from_secs(600);

async fn two_rings() -> Cluster {
    let cluster = Cluster::new().with_rings(&[&[0, 1], &[2, 3]]).await;
    cluster.via(0).upsert(DOCS, points(0..50, 0)).await.unwrap();
    cluster
}

#[tokio::test(start_paused = true)]
async fn no_read_fails_when_any_one_worker_dies_falls_silent_or_loses_the_store() {
    for victim in 0..4 {
        for fault in 0..3 {
            let mut cluster = two_rings().await;
            match fault {
                0 => cluster.kill(victim),
                1 => cluster.set_link(victim, Link::Silent),
                _ => cluster.set_store_latency(victim, STALL),
            }
            for _ in 0..8 {
                for asker in (0..4).filter(|&asker| asker != victim) {
                    let start = Instant::now();
                    assert_eq!(cluster.all_points(asker).await, listed(0..50, 0));
                    assert!(start.elapsed() < Duration::from_secs(3), "{victim} {fault}");
                }
                sleep(Duration::from_secs(1)).await;
            }
        }
    }
}

#[tokio::test(start_paused = true)]
async fn halves_of_two_broken_rings_answer_together_if_they_cover_every_shard() {
    let mut cluster = Cluster::new().with_rings(&[&[0, 1], &[2, 3, 4, 5]]).await;
    cluster.via(0).upsert(DOCS, points(0..50, 0)).await.unwrap();
    cluster.kill(0);
    cluster.kill(3);
    for asker in [1, 2, 5] {
        assert_eq!(cluster.all_points(asker).await, listed(0..50, 0));
    }
    cluster.kill(2);
    let error = cluster.via(1).count(DOCS).await.unwrap_err();
    assert!(
        error.kind == ErrorKind::Unavailable && error.message.contains("worker w"),
        "{error}"
    );
}

#[tokio::test(start_paused = true)]
async fn a_planned_stop_of_the_primary_fails_no_write_and_no_read() {
    for moment in 0..12 {
        let cluster = two_rings().await;
        (0..4).for_each(|number| cluster.set_store_latency(number, Duration::from_millis(50)));
        let client = async |number: usize| {
            for version in 1..=12 {
                let id = 100 + number as u64;
                cluster
                    .via(number)
                    .upsert(DOCS, points([id], version))
                    .await
                    .unwrap();
                let found = cluster
                    .via(number)
                    .retrieve(DOCS, ids([id]), EVERYTHING)
                    .await;
                assert_eq!(found, Ok(listed([id], version)));
            }
        };
        let stop = async {
            sleep(Duration::from_millis(200 + 17 * moment)).await;
            cluster.worker(0).leave().await;
            cluster.set_link(0, Link::Refused);
            cluster.worker(0).stop();
        };
        tokio::join!(join_all((1..4).map(client)), stop);
        assert_eq!(cluster.metric(1, "sheaf_worker_primary"), 1.0);
    }
}

#[tokio::test(start_paused = true)]
async fn a_primary_that_falls_silent_stops_writes_for_little_more_than_its_lease() {
    let cluster = two_rings().await;
    sleep(OUTLAST_LEASE).await;
    (1..4).for_each(|number| cluster.set_store_latency(number, Duration::from_millis(50)));
    cluster.set_link(0, Link::Silent);
    cluster.set_store_latency(0, STALL);
    let (start, index) = (Instant::now(), cluster.via(2));
    let in_hand = index.upsert(DOCS, points([1], 1)).await.unwrap_err();
    assert_eq!(in_hand.kind, ErrorKind::OutcomeUnknown);
    index.upsert(DOCS, points([1], 2)).await.unwrap();
    // The clock is simulated, so this is the protocol's own time.
    assert!(
        (OUTLAST_LEASE..Duration::from_secs(3)).contains(&start.elapsed()),
        "{:?}",
        start.elapsed()
    );
}

#[tokio::test(start_paused = true)]
async fn an_async_write_does_not_wait_for_a_replica_which_has_it_within_a_lease() {
    let mut cluster = Cluster::new();
    cluster.settings.replication = Replication::Async;
    let cluster = cluster.with_rings(&[&[0], &[1]]).await;
    cluster.set_link(1, Link::Silent);
    let start = Instant::now();
    cluster.via(0).upsert(DOCS, points(0..9, 0)).await.unwrap();
    assert!(start.elapsed() < Duration::from_millis(10));
    assert_eq!(cluster.via(1).count(DOCS).await, Ok(0));

    sleep(OUTLAST_LEASE).await;
    cluster.set_link(1, Link::Up);
    assert_eq!(cluster.all_points(1).await, listed(0..9, 0));
    assert!(cluster.metric(1, "sheaf_worker_lag_seconds") < 2.0);
}

#[tokio::test(start_paused = true)]
async fn stale_reads_go_on_without_the_store_for_as_long_as_allowed_and_writes_do_not() {
    let mut cluster = Cluster::new();
    cluster.settings.max_stale = Duration::from_secs(100);
    let cluster = cluster.with_workers(2).await;
    cluster.via(0).upsert(DOCS, points(0..9, 0)).await.unwrap();
    (0..2).for_each(|number| cluster.set_store_latency(number, STALL));
    sleep(Duration::from_secs(90)).await;
    assert_eq!(cluster.all_points(1).await, listed(0..9, 0));
    assert_eq!(cluster.worker(1).readiness(), Ok(()));
    assert!(cluster.metric(1, "sheaf_worker_lag_seconds") >= 90.0);
    let write = cluster.via(0).delete(DOCS, ids([1])).await.unwrap_err();
    assert_eq!(write.kind, ErrorKind::Unavailable);
    sleep(Duration::from_secs(7)).await;
    let read = cluster.via(1).count(DOCS).await.unwrap_err();
    assert!(read.message.contains("s3://test"), "{read}");
}

#[tokio::test(start_paused = true)]
async fn a_primary_that_alone_has_lost_the_store_is_replaced_though_it_answers_pings() {
    for can_read in [false, true] {
        let cluster = two_rings().await;
        match can_read {
            true => cluster.refuse_writes(0, Some(("", "denied"))),
            false => cluster.set_store_latency(0, STALL),
        }
        sleep(Duration::from_secs(4)).await;
        // The first may have been in the old primary's hands.
        let first = cluster.via(2).upsert(DOCS, points([1], 1)).await;
        assert_eq!(first.is_ok(), !can_read, "{first:?}");
        cluster.via(2).upsert(DOCS, points(0..50, 2)).await.unwrap();
        assert_eq!(cluster.all_points(3).await, listed(0..50, 2));
    }
}

#[tokio::test(start_paused = true)]
async fn a_write_behind_one_that_waits_for_a_silent_member_does_not_wait_twice() {
    let cluster = two_rings().await;
    cluster.set_link(3, Link::Silent);
    let write = async |id: u64| {
        sleep(Duration::from_millis(10 * id)).await;
        let start = Instant::now();
        cluster.via(0).upsert(DOCS, points([id], 1)).await.unwrap();
        start.elapsed()
    };
    let waits = join_all([0, 1].map(write)).await;
    assert!(
        waits.iter().all(|wait| *wait < Duration::from_secs(3)),
        "{waits:?}"
    );
}

#[tokio::test(start_paused = true)]
async fn a_worker_that_stood_in_gives_way_to_a_busy_new_primary() {
    let mut cluster = Cluster::new();
    cluster.settings.replication = Replication::Async;
    let mut cluster = cluster.with_rings(&[&[0], &[1], &[2]]).await;
    (0..3).for_each(|number| cluster.set_store_latency(number, Duration::from_millis(50)));
    cluster.kill(0);
    let start = Instant::now();
    let busy = async |id: u64| {
        sleep(Duration::from_millis(30 * id)).await;
        for version in 0..50 {
            cluster
                .via(1)
                .upsert(DOCS, points([id], version))
                .await
                .unwrap();
        }
    };
    let other = async {
        sleep(Duration::from_millis(10)).await;
        cluster.via(2).upsert(DOCS, points([9], 0)).await.unwrap();
        start.elapsed()
    };
    let (_, waited) = tokio::join!(join_all((0..4).map(busy)), other);
    assert!(waited < Duration::from_secs(3), "{waited:?}");
}

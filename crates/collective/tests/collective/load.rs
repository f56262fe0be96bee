//! Many operations at once, large ones beside small ones, and receivers that do not keep up.

use std::{
    collections::HashMap,
    ops::Range,
    sync::{
        Arc,
        atomic::{AtomicUsize, Ordering::Relaxed},
    },
    time::Duration,
};

use bytes::Bytes;
use futures::future::join_all;
use prometheus::Registry;
use sheaf_collective::{limits::*, *};
use tokio::{task::yield_now, time::sleep};

use crate::{
    network::Harm,
    ranks::Ranks,
    reference::{Case, Kind, kinds},
};

async fn overlap(ranks: &Ranks, count: usize) {
    let cases = kinds().collect::<Vec<_>>().into_iter().cycle().take(count);
    let check = |(at, kind)| {
        let salt = at as u64;
        Case {
            salt,
            ..Case::new(kind, ranks.size(), at % 11)
        }
        .check(ranks)
    };
    join_all(cases.enumerate().map(check)).await;
    ranks.assert_at_rest().await;
}

#[tokio::test(start_paused = true)]
async fn thousands_of_operations_overlap_in_memory() {
    overlap(&Ranks::in_memory(4, Topology::Ring, 0).0, 3_000).await;
}

#[tokio::test]
async fn thousands_of_operations_overlap_on_tonic() {
    overlap(&Ranks::on_tonic(3, Topology::Mesh, false).await.0, 2_000).await;
}

/// Zeros that take no memory. It counts the bytes that were read or written.
#[derive(Clone)]
struct Endless(usize, Arc<AtomicUsize>);

impl Buffer for Endless {
    type Element = u8;

    fn length(&self) -> usize {
        self.0
    }

    async fn read(&self, range: Range<usize>) -> Result<Vec<u8>, String> {
        self.1.fetch_add(range.len(), Relaxed);
        Ok(vec![0; range.len()])
    }

    async fn write(&mut self, _: usize, bytes: Bytes) -> Result<(), String> {
        self.1.fetch_add(bytes.len(), Relaxed);
        Ok(())
    }
}

#[tokio::test]
async fn a_gibibyte_does_not_hold_up_a_merge_on_the_same_link() {
    let (ranks, _) = Ranks::on_tonic(2, Topology::Mesh, false).await;
    let buffers = [(); 2].map(|()| Endless(1 << 30, Arc::default()));
    let transfer = [0, 1].map(|rank| {
        let operation = ranks.groups[rank].operation(u64::MAX).timeout(MAX_TIMEOUT);
        let mut buffer = buffers[rank].clone();
        tokio::spawn(async move { operation.broadcast(1, &mut buffer).await })
    });
    let arrived = || buffers[0].1.load(Relaxed);
    while arrived() == 0 {
        yield_now().await;
    }
    // Bytes stand for time: a merge waits behind a few windows at most.
    for _ in 0..10 {
        let before = arrived();
        Case::new(Kind::Merge, 2, 100).check(&ranks).await;
        let passed = arrived() - before;
        assert!(passed <= 4 * WINDOW as usize * SEGMENT_BYTES, "{passed}");
    }
    assert!(arrived() < 1 << 30);
    for rank in join_all(transfer).await {
        rank.unwrap().unwrap();
    }
    assert_eq!(arrived(), 1 << 30);
}

#[tokio::test(start_paused = true)]
async fn a_receiver_that_takes_nothing_stops_its_sender_after_a_window() {
    let (ranks, _) = Ranks::in_memory(2, Topology::Mesh, 0);
    let source = Endless(64 * SEGMENT_BYTES, Arc::default());
    let read = source.1.clone();
    let results = ranks.each(|rank, operation| {
        let (mut buffer, read) = (source.clone(), read.clone());
        async move {
            sleep(Duration::from_secs(rank as u64)).await;
            let ahead = read.load(Relaxed) / SEGMENT_BYTES;
            operation.broadcast(0, &mut buffer).await.map(|()| ahead)
        }
    });
    // One more has been read, and waits to be sent.
    assert_eq!(results.await[1], Ok(WINDOW as usize + 1));
}

#[tokio::test(start_paused = true)]
async fn a_flood_for_operations_that_have_not_begun_is_held_back_and_not_lost() {
    let (ranks, _) = Ranks::in_memory(3, Topology::Mesh, 0);
    let count = 2 * (EARLY_BYTES + UNCONFIRMED_BYTES) / SEGMENT_BYTES;
    let broadcast = |rank: usize| {
        let pair = ranks.groups[rank].subgroup(&[0, 1]).unwrap();
        let one = move |id| {
            let operation = pair.operation(id as u64);
            async move {
                operation
                    .broadcast(0, &mut Endless(SEGMENT_BYTES, Arc::default()))
                    .await
            }
        };
        tokio::spawn(join_all((0..count).map(one)))
    };
    let sending = broadcast(0);
    sleep(Duration::from_secs(1)).await;
    let (sender, receiver) = (ranks.communicators[0].held(), ranks.communicators[1].held());
    assert!((EARLY_BYTES / 2..=EARLY_BYTES).contains(&receiver.early_bytes));
    assert!(sender.unconfirmed_bytes <= UNCONFIRMED_BYTES);
    // What has begun on all ranks goes on meanwhile.
    Case::new(Kind::Allreduce(None), 3, 100_000)
        .check(&ranks)
        .await;

    for results in join_all([sending, broadcast(1)]).await {
        assert_eq!(results.unwrap(), vec![Ok(()); count]);
    }
    ranks.assert_at_rest().await;
}

#[tokio::test(start_paused = true)]
async fn announced_operations_leave_the_room_for_early_frames_to_others() {
    let (ranks, _) = Ranks::in_memory(2, Topology::Mesh, 0);
    let count = (2 * EARLY_BYTES / SEGMENT_BYTES) as u64;
    let broadcast = |operation: Operation| async move {
        let mut buffer = Endless(SEGMENT_BYTES, Arc::default());
        operation.broadcast(0, &mut buffer).await
    };
    let all = (0..count).map(|id| broadcast(ranks.groups[0].operation(id)));
    let sending = tokio::spawn(join_all(all));
    // Some frames come before their announcements, and some after.
    sleep(Duration::from_secs(1)).await;
    let announce = |id| ranks.groups[1].operation(id).announced();
    let announced = Vec::from_iter((0..count).map(announce));
    sleep(Duration::from_secs(1)).await;
    assert_eq!(ranks.communicators[1].held().early_bytes, 0);
    assert_eq!(ranks.communicators[0].held().unconfirmed_bytes, 0);

    let received = join_all(announced.into_iter().map(broadcast)).await;
    for results in [received, sending.await.unwrap()] {
        assert_eq!(results, vec![Ok(()); count as usize]);
    }
    drop(announce(count));
    ranks.assert_at_rest().await;
}

#[tokio::test(start_paused = true)]
async fn metrics_show_the_slow_rank() {
    let ((ranks, network), registry) = (Ranks::in_memory(3, Topology::Mesh, 0), Registry::new());
    (ranks.communicators[0].export(&registry, &HashMap::new())).unwrap();
    network
        .harms
        .lock()
        .insert(2, Harm::Slow(Duration::from_secs(3)));
    let case = Case {
        root: 0,
        ..Case::new(Kind::Gather, 3, 10)
    };
    case.check(&ranks).await;
    network.harms.lock().insert(2, Harm::Dead);
    assert!(
        ranks.groups[0]
            .operation(9)
            .send(2, "abc".into())
            .await
            .is_err()
    );

    let page = prometheus::TextEncoder::new()
        .encode_to_string(&registry.gather())
        .unwrap();
    let value = |series: &str| -> f64 {
        let series = format!("sheaf_collective_{series} ");
        let value = page.lines().find_map(|line| line.strip_prefix(&series));
        value.unwrap_or_else(|| panic!("{page}")).parse().unwrap()
    };
    assert!(value(r#"wait_seconds_sum{peer="rank-1"}"#) < 0.1);
    assert!(value(r#"wait_seconds_sum{peer="rank-2"}"#) > 2.9);
    assert!(value(r#"operation_seconds_sum{operation="gather"}"#) > 2.9);
    assert_eq!(value(r#"received_bytes_total{peer="rank-2"}"#), 80.0);
    assert_eq!(value(r#"sent_bytes_total{peer="rank-2"}"#), 3.0);
    assert_eq!(value(r#"failures_total{peer="rank-2"}"#), 1.0);
}

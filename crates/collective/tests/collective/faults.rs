//! Ranks and relays that die, stall, dawdle or give up.

use std::{ops::Range, time::Duration};

use bytes::Bytes;
use sheaf_collective::*;
use tokio::time::{Instant, sleep, timeout};

use crate::{
    network::Harm,
    ranks::{Ranks, TIMEOUT, topologies},
    reference::{Case, Kind, check_every_operation, kinds},
};

/// Each rank but `culprit` ends in time, with the right result or with the culprit's name.
async fn check_blame(topology: Topology, case: Case, culprit: usize, harm: Option<Harm>) {
    let (ranks, network) = Ranks::in_memory(case.size, topology, culprit as u64);
    network
        .harms
        .lock()
        .extend(harm.map(|harm| (culprit, harm)));
    let results = ranks.each(|rank, operation| async move {
        if rank == culprit && !matches!(harm, Some(Harm::Slow(_))) {
            return None;
        }
        // Ranks do not begin together.
        sleep(TIMEOUT / 40 * (rank as u32 * 3 % 8)).await;
        let start = Instant::now();
        let result = case.run(rank, operation).await;
        (rank != culprit).then_some((result, start.elapsed()))
    });
    let (mut failures, context) = (0, format!("{case:?}, {topology}, {culprit} {harm:?}"));
    for (rank, ended) in results.await.into_iter().enumerate() {
        let Some((result, time)) = ended else {
            continue;
        };
        assert!(time <= TIMEOUT, "{context}");
        match result {
            Ok(data) => assert_eq!(data, case.expected()[rank], "{context}"),
            Err(error) => {
                assert_eq!(error.peer, format!("rank-{culprit}"), "{error}: {context}");
                failures += 1;
            }
        }
    }
    // In a merge nobody waits for the root, though one may be refused by it.
    assert!(
        failures > 0 || case.kind == Kind::Merge && culprit == case.root,
        "{context}"
    );
    sleep(2 * TIMEOUT).await;
    ranks.assert_at_rest().await;
}

#[tokio::test(start_paused = true)]
async fn a_rank_that_is_dead_stalled_slow_or_absent_is_named_by_all_who_wait_for_it() {
    let harms = [
        Some(Harm::Dead),
        Some(Harm::Stalled),
        Some(Harm::Slow(2 * TIMEOUT)),
        None,
    ];
    for size in [5, 8] {
        for topology in topologies(size) {
            for (turn, kind) in kinds().enumerate() {
                for (offset, harm) in harms.into_iter().enumerate() {
                    let culprit = (turn + offset) % size;
                    check_blame(topology, Case::new(kind, size, 9), culprit, harm).await;
                }
            }
        }
    }
}

/// Zeros, each segment of which takes a while to read, or cannot be.
struct Troubled(usize, Result<Duration, String>);

impl Buffer for Troubled {
    type Element = u8;

    fn length(&self) -> usize {
        self.0
    }

    async fn read(&self, range: Range<usize>) -> Result<Vec<u8>, String> {
        sleep(self.1.clone()?).await;
        Ok(vec![0; range.len()])
    }

    async fn write(&mut self, _: usize, _: Bytes) -> Result<(), String> {
        Ok(())
    }
}

#[tokio::test(start_paused = true)]
async fn a_rank_whose_buffer_is_slow_or_fails_is_named() {
    let (ranks, _) = Ranks::in_memory(4, Topology::Ring, 0);
    for (trouble, cause) in [
        (Ok(TIMEOUT / 7), "is too slow"),
        (
            Err("the card is lost".to_owned()),
            "cannot read its buffer: the card is lost",
        ),
    ] {
        let results = ranks.each(|rank, operation| {
            let trouble = if rank == 1 {
                trouble.clone()
            } else {
                Ok(Duration::ZERO)
            };
            async move {
                operation
                    .allreduce(&mut Troubled(8 << 20, trouble), Max)
                    .await
            }
        });
        for error in results.await.into_iter().map(Result::unwrap_err) {
            assert!(
                error.peer == "rank-1" && error.cause.contains(cause),
                "{error}"
            );
        }
    }
}

#[tokio::test(start_paused = true)]
async fn a_relay_that_is_dead_or_stalled_is_routed_around_while_a_path_is_left() {
    for harm in [Harm::Dead, Harm::Stalled] {
        for topology in [Topology::Ring, Topology::Regular(3), Topology::Hypercube] {
            let (ranks, network) = Ranks::in_memory(8, topology, 0);
            network.harms.lock().insert(1, harm);
            check_every_operation(&ranks.only(&[0, 2, 3, 5])).await;
            assert!(network.links.lock().contains(&(0, 1)), "it was no relay");
        }
    }
    let (ranks, network) = Ranks::in_memory(8, Topology::Ring, 0);
    network
        .harms
        .lock()
        .extend([(1, Harm::Dead), (5, Harm::Dead)]);
    let error = ranks.groups[0].operation(0).send(2, "".into()).await;
    let said = error.unwrap_err().to_string();
    assert_eq!(said, "rank-1 cannot be reached: connection refused");
    network.harms.lock().clear();
    check_every_operation(&ranks).await;
}

#[tokio::test(start_paused = true)]
async fn the_others_go_on_without_a_stalled_rank_and_name_a_stalled_relay_with_no_way_round() {
    let (ranks, network) = Ranks::in_memory(8, Topology::Ring, 0);
    network.harms.lock().insert(1, Harm::Stalled);
    let send = |from: usize, tag, to| {
        let operation = ranks.groups[from].operation(tag);
        operation.timeout(TIMEOUT / 10).send(to, "".into())
    };
    assert_eq!(send(7, 0, 1).await.unwrap_err().peer, "rank-1");
    assert_eq!(send(7, 0, 2).await, Ok(()));
    network.harms.lock().insert(5, Harm::Stalled);
    assert_eq!(send(0, 1, 2).await.unwrap_err().peer, "rank-1");
}

#[tokio::test(start_paused = true)]
async fn a_relay_is_not_blamed_for_a_stalled_receiver_though_the_other_path_is_dead() {
    let (ranks, network) = Ranks::in_memory(4, Topology::Ring, 0);
    network
        .harms
        .lock()
        .extend([(2, Harm::Stalled), (3, Harm::Dead)]);
    let operation = ranks.groups[0].operation(0).timeout(TIMEOUT / 4);
    let error = operation.send(2, "".into()).await.unwrap_err();
    assert_eq!(error.to_string(), "rank-2 does not answer");
}

#[tokio::test(start_paused = true)]
async fn slow_relays_are_waited_for_when_there_are_no_others() {
    let (ranks, network) = Ranks::in_memory(4, Topology::Ring, 0);
    let slow = Harm::Slow(TIMEOUT / 2);
    network.harms.lock().extend([(1, slow), (3, slow)]);
    let operation = ranks.groups[0].operation(0).timeout(TIMEOUT);
    assert_eq!(operation.send(2, "".into()).await, Ok(()));
}

#[tokio::test(start_paused = true)]
async fn a_message_for_a_receiver_that_has_given_up_is_refused() {
    let (ranks, _) = Ranks::in_memory(2, Topology::Mesh, 0);
    assert!(ranks.groups[1].operation(0).receive(0).await.is_err());
    sleep(TIMEOUT).await;
    assert_eq!(ranks.communicators[0].held().operations, 0);
    let sent = ranks.groups[0].operation(0).send(1, "late".into()).await;
    assert_eq!(
        sent.unwrap_err().to_string(),
        "rank-0 did not begin in time"
    );
}

#[tokio::test(start_paused = true)]
async fn a_cancelled_operation_ends_on_every_rank_at_once_and_frees_all() {
    let ((ranks, _), start) = (Ranks::in_memory(4, Topology::Mesh, 0), Instant::now());
    let results = ranks.each(|rank, operation| async move {
        let patience = if rank == 3 {
            Duration::from_millis(5)
        } else {
            TIMEOUT
        };
        timeout(patience, operation.allreduce(&mut vec![0u8; 64 << 20], Max)).await
    });
    for result in &results.await[..3] {
        let said = result.as_ref().unwrap().as_ref().unwrap_err().to_string();
        assert_eq!(said, "rank-3 has cancelled the operation");
    }
    ranks.assert_at_rest().await;
    assert!(start.elapsed() < TIMEOUT / 10);
}

#[tokio::test(start_paused = true)]
async fn an_operation_that_is_dropped_before_it_begins_frees_what_was_sent_for_it() {
    let (ranks, _) = Ranks::in_memory(3, Topology::Mesh, 0);
    let (case, unused) = (Case::new(Kind::Merge, 3, 9), ranks.groups[0].operation(0));
    case.run(1, ranks.groups[1].operation(0)).await.unwrap();
    assert!(ranks.communicators[0].held().early_bytes > 0);
    drop(unused);
    case.run(2, ranks.groups[2].operation(0)).await.unwrap();
    ranks.assert_at_rest().await;
}

#[tokio::test(start_paused = true)]
async fn nothing_is_kept_for_an_abandoned_epoch() {
    let (ranks, _) = Ranks::in_memory(2, Topology::Mesh, 0);
    let (sender, receiver) = (&ranks.groups[0], &ranks.communicators[1]);
    sender.operation(1).send(1, "early".into()).await.unwrap();
    receiver.abandon(2);
    assert_eq!(receiver.held().operations, 1);
    receiver.abandon(1);
    sender.operation(2).send(1, "late".into()).await.unwrap();
    assert_eq!(receiver.held(), Held::default());
}

#[tokio::test(start_paused = true)]
async fn messages_of_an_old_epoch_are_dropped() {
    let (ranks, _) = Ranks::in_memory(2, Topology::Mesh, 0);
    let (a, b) = (&ranks.groups[0], &ranks.groups[1]);
    let receiver = &ranks.communicators[1];
    a.operation(1).send(1, "old".into()).await.unwrap();
    assert_eq!(receiver.held().operations, 1);
    let waiting = tokio::spawn(b.operation(2).receive(0));
    sleep(Duration::from_millis(1)).await;

    receiver.retire_before(2);
    let late = a.operation(3).send(1, "late".into()).await.unwrap_err();
    let again = b.operation(1).receive(0).await.unwrap_err();
    for error in [waiting.await.unwrap().unwrap_err(), late, again] {
        assert_eq!(error.to_string(), "rank-1 has left epoch 1");
    }
    assert_eq!(receiver.held(), Held::default());

    let peers = Vec::from_iter(a.peers().cloned());
    let renewed = |rank: usize| {
        Group::new(
            &ranks.communicators[rank],
            2,
            peers.clone(),
            rank,
            a.topology(),
        )
    };
    let [a, b] = [0, 1].map(|rank| renewed(rank).unwrap());
    a.operation(1).send(1, "new".into()).await.unwrap();
    assert_eq!(b.operation(1).receive(0).await.unwrap(), "new");
}

use std::cmp::Reverse;

use proptest::{collection::vec, prelude::*};
use sheaf_core::Layout;
use sheaf_placement::{Host, Siblings, Worker, apportion, choose_hosts};

use crate::{GIB, MIB, seeded, shards::keeps_promise, workers};

/// Rings of workers, all of different names.
fn rings(sizes: &[Vec<u64>]) -> Vec<Vec<Worker>> {
    let mut all = workers(sizes.concat()).into_iter();
    (sizes
        .iter()
        .map(|ring| all.by_ref().take(ring.len()).collect()))
    .collect()
}

fn moves_nothing(before: &Layout, after: &Layout) -> bool {
    (after.holders.iter())
        .all(|new| (before.holder(&new.worker)).is_none_or(|old| old.shards == new.shards))
}

#[test]
fn one_ring_that_does_not_fit_refuses_the_layout() {
    let refusal = apportion(8, GIB, &rings(&[vec![80 * GIB], vec![8 * GIB]]), None).unwrap_err();
    assert_eq!(refusal.free_bytes, 7 * GIB);
}

proptest! {
    #![proptest_config(seeded())]

    #[test]
    fn each_ring_keeps_the_promise_however_workers_are_regrouped(
        shards in 1u32..300,
        history in vec(vec(vec(GIB..80 * GIB, 1..5), 1..=4), 1..4),
    ) {
        let mut previous = None;
        for sizes in history {
            let rings = rings(&sizes);
            let layout = apportion(shards, MIB, &rings, previous.as_ref()).unwrap();
            prop_assert_eq!((layout.check(), layout.replicas()), (Ok(()), rings.len() as u32));
            for (replica, ring) in (0..).zip(&rings) {
                let counts = Vec::from_iter(layout.ring(replica).map(|h| h.shards.len() as u32));
                prop_assert!(keeps_promise(&counts, MIB, ring));
            }
            prop_assert_eq!(&apportion(shards, MIB, &rings, Some(&layout)).unwrap(), &layout);
            previous = Some(layout);
        }
    }

    #[test]
    fn adding_or_removing_any_ring_moves_nothing_in_the_others(
        shards in 1u32..300,
        sizes in vec(vec(GIB..80 * GIB, 1..5), 2..=4),
        which in any::<prop::sample::Index>(),
    ) {
        let all = rings(&sizes);
        // Splits that came from other memory differ from fresh ones, and so show what is kept.
        let reversed = Vec::from_iter(sizes.iter().map(|ring| ring.iter().rev().copied().collect()));
        let earlier = apportion(shards, MIB, &rings(&reversed), None).unwrap();
        let whole = apportion(shards, MIB, &all, Some(&earlier)).unwrap();
        let mut fewer = all.clone();
        fewer.remove(which.index(all.len()));
        let removed = apportion(shards, MIB, &fewer, Some(&whole)).unwrap();
        let added = apportion(shards, MIB, &all, Some(&removed)).unwrap();
        prop_assert!(moves_nothing(&whole, &removed) && moves_nothing(&removed, &added));
        prop_assert_eq!(added.epoch, whole.epoch + 2);
    }
}

/// The hosts that the first of `rings` takes, where a ring needs 100 bytes and takes the largest.
fn first_rings_hosts(hosts: &[(&str, u64)], taken_zones: &[&str], rings: usize) -> Vec<usize> {
    let host = |&(zone, usable_bytes)| Host {
        zone: Some(zone),
        usable_bytes,
    };
    let hosts: Vec<Host> = hosts.iter().map(host).collect();
    let fewest = |pool: &[usize]| {
        let mut pool = pool.to_vec();
        pool.sort_by_key(|&at| Reverse(hosts[at].usable_bytes));
        let bytes = |some: &[usize]| some.iter().map(|&at| hosts[at].usable_bytes).sum::<u64>();
        let count = (1..=pool.len()).find(|&count| bytes(&pool[..count]) >= 100)?;
        Some(pool[..count].to_vec())
    };
    let siblings = Siblings {
        zones: taken_zones.iter().copied().collect(),
        waiting: rings - 1,
    };
    fewest(&choose_hosts(&hosts, &siblings, fewest, fewest)).unwrap()
}

#[test]
fn room_for_the_other_rings_comes_before_zones_and_zones_before_few_gpus() {
    let hosts = [("x", 80), ("x", 80), ("y", 24), ("y", 24)];
    assert_eq!(first_rings_hosts(&hosts, &[], 1), [0, 1]);
    assert_eq!(first_rings_hosts(&hosts, &[], 2), [0, 2]);
    // Two rings of three are still better than one.
    assert_eq!(first_rings_hosts(&hosts, &[], 3), [0, 2]);
    let hosts = [("x", 100), ("y", 50), ("y", 50)];
    assert_eq!(first_rings_hosts(&hosts, &["z"], 1), [0]);
    assert_eq!(first_rings_hosts(&hosts, &["x"], 1), [1, 2]);
}

use proptest::{collection::vec, prelude::*};
use sheaf_core::{Layout, memory::budget_bytes};
use sheaf_placement::{DoesNotFit, Worker};

use crate::{GIB, MIB, seeded, workers};

/// The layout of one ring.
fn apportion(
    shards: u32,
    shard_bytes: u64,
    workers: &[Worker],
    previous: Option<&Layout>,
) -> Result<Layout, DoesNotFit> {
    sheaf_placement::apportion(shards, shard_bytes, &[workers.to_vec()], previous)
}

fn counts(layout: &Layout) -> Vec<u32> {
    let holders = layout.holders.iter();
    holders.map(|holder| holder.shards.len() as u32).collect()
}

/// The first promise: less than one shard from the proportional share, and within the budget.
pub fn keeps_promise(counts: &[u32], shard_bytes: u64, workers: &[Worker]) -> bool {
    let shards = u64::from(counts.iter().sum::<u32>());
    let total: u64 = workers.iter().map(|worker| worker.usable_bytes).sum();
    counts.iter().zip(workers).all(|(&count, worker)| {
        let count = u64::from(count);
        (count * total).abs_diff(shards * worker.usable_bytes) < total
            && count * shard_bytes <= budget_bytes(worker.usable_bytes)
    })
}

/// Every way to deal `shards` to `workers` workers.
fn splits(shards: u32, workers: usize) -> Vec<Vec<u32>> {
    if workers == 1 {
        return vec![vec![shards]];
    }
    let starting_with = |first| {
        let rests = splits(shards - first, workers - 1).into_iter();
        rests.map(move |rest| [vec![first], rest].concat())
    };
    (0..=shards).flat_map(starting_with).collect()
}

/// The shard size at which the index fills `percent` of the workers' budgets.
fn filling(percent: u64, shards: u32, workers: &[Worker]) -> u64 {
    let budgets = workers.iter().map(|w| budget_bytes(w.usable_bytes));
    budgets.sum::<u64>() * percent / 100 / u64::from(shards)
}

#[test]
fn an_80_and_a_24_split_256_shards_by_largest_remainder() {
    let layout = apportion(256, MIB, &workers([80 * GIB, 24 * GIB]), None).unwrap();
    assert_eq!((layout.epoch, counts(&layout)), (1, vec![197, 59]));
}

#[test]
fn the_number_of_shards_is_that_of_the_first_layout() {
    let first = apportion(8, MIB, &workers([GIB]), None).unwrap();
    let second = apportion(256, MIB, &workers([GIB, GIB]), Some(&first)).unwrap();
    assert_eq!((second.shards, counts(&second)), (8, vec![4, 4]));
}

#[test]
fn a_worker_with_no_shard_still_joins_and_leaves_the_layout() {
    let (alone, with_tiny) = (workers([80 * GIB]), workers([80 * GIB, 1]));
    let first = apportion(4, MIB, &alone, None).unwrap();
    let joined = apportion(4, MIB, &with_tiny, Some(&first)).unwrap();
    assert_eq!((joined.epoch, counts(&joined)), (2, vec![4, 0]));
    let left = apportion(4, MIB, &alone, Some(&joined)).unwrap();
    assert_eq!((left.epoch, counts(&left)), (3, vec![4]));
}

#[test]
fn extremes_are_planned_or_refused_without_overflow() {
    assert_eq!(apportion(4, 1, &[], None).unwrap_err().free_bytes, 0);
    assert!(apportion(4, 1, &workers([0, 0]), None).is_err());
    let huge = workers([u64::MAX; 2]);
    assert_eq!(counts(&apportion(4096, 0, &huge, None).unwrap()), [2048; 2]);
    let refusal = apportion(4096, u64::MAX, &huge, None).unwrap_err();
    assert_eq!(refusal.needed_bytes, u64::MAX);
}

#[test]
fn a_refusal_says_bytes_needed_and_bytes_free() {
    let refusal = apportion(4, 4 * GIB, &workers([8 * GIB]), None).unwrap_err();
    assert_eq!(
        refusal.to_string(),
        "the index does not fit: it needs 17179869184 bytes (16.0 GiB), \
         and 7516192768 bytes (7.0 GiB) are free for 1 worker"
    );
    let refusal = apportion(1, 8 * GIB, &workers([8 * GIB; 2]), None).unwrap_err();
    assert!(refusal.to_string().contains("not in whole shards"));
}

proptest! {
    #![proptest_config(seeded())]

    #[test]
    fn every_layout_of_a_history_keeps_the_promise_and_planning_again_changes_nothing(
        shards in 1u32..600,
        history in vec((vec(GIB..80 * GIB, 1..12), 1u64..100), 1..4),
    ) {
        let mut previous: Option<Layout> = None;
        for (usable_bytes, percent) in history {
            let workers = workers(usable_bytes);
            let shard_bytes = filling(percent, shards, &workers);
            let Ok(layout) = apportion(shards, shard_bytes, &workers, previous.as_ref()) else {
                // Rounding to whole shards wastes less than one shard for each worker.
                let spare_bytes = filling(100 - percent, 1, &workers);
                prop_assert!(spare_bytes < workers.len() as u64 * shard_bytes);
                continue;
            };
            prop_assert_eq!(layout.check(), Ok(()));
            prop_assert!(keeps_promise(&counts(&layout), shard_bytes, &workers));
            if previous.as_ref() != Some(&layout) {
                prop_assert_eq!(layout.epoch, previous.map_or(1, |layout| layout.epoch + 1));
            }
            let reversed: Vec<Worker> = workers.iter().rev().cloned().collect();
            for workers in [workers, reversed] {
                let again = apportion(shards, shard_bytes, &workers, Some(&layout));
                prop_assert_eq!(again.as_ref(), Ok(&layout));
            }
            previous = Some(layout);
        }
    }

    #[test]
    fn two_mebibytes_of_noise_move_nothing(
        cards in vec((prop::sample::select(vec![16, 24, 40, 80]), 0..=4 * MIB), 1..=8),
    ) {
        let steady = workers(cards.iter().map(|(gib, _)| gib * GIB));
        let noisy = workers(cards.iter().map(|(gib, noise)| gib * GIB + noise - 2 * MIB));
        let shard_bytes = filling(50, 256, &steady);
        for (before, after) in [(&steady, &noisy), (&noisy, &steady)] {
            let layout = apportion(256, shard_bytes, before, None).unwrap();
            prop_assert_eq!(apportion(256, shard_bytes, after, Some(&layout)), Ok(layout));
        }
    }

    #[test]
    fn no_split_that_keeps_the_promise_moves_fewer_shards(
        shards in 1u32..14,
        before in vec(GIB..8 * GIB, 1..5),
        after in vec(GIB..8 * GIB, 1..5),
        percent in 1u64..90,
    ) {
        let previous = apportion(shards, 1, &workers(before), None).unwrap();
        let workers = workers(after);
        let shard_bytes = filling(percent, shards, &workers);
        let held = counts(&previous);
        let gained = |(at, count): (usize, &u32)| count.saturating_sub(*held.get(at).unwrap_or(&0));
        let fewest = (splits(shards, workers.len()).iter())
            .filter(|split| keeps_promise(split, shard_bytes, &workers))
            .map(|split| split.iter().enumerate().map(gained).sum::<u32>())
            .min();

        let layout = apportion(shards, shard_bytes, &workers, Some(&previous)).ok();
        let moved = layout.map(|layout| {
            let owner = |layout: &Layout, shard| {
                layout.holders.iter().position(|holder| holder.shards.contains(&shard))
            };
            (0..shards).filter(|&shard| owner(&layout, shard) != owner(&previous, shard)).count()
        });
        prop_assert_eq!(moved, fewest.map(|moves| moves as usize));
    }

    #[test]
    fn more_than_the_budgets_is_refused_with_both_figures(
        shards in 1u32..600,
        usable_bytes in vec(GIB..80 * GIB, 1..12),
        percent in 101u64..300,
    ) {
        let free_bytes: u64 = usable_bytes.iter().copied().map(budget_bytes).sum();
        let workers = workers(usable_bytes);
        let shard_bytes = filling(percent, shards, &workers);
        let refusal = apportion(shards, shard_bytes, &workers, None).unwrap_err();
        prop_assert_eq!(refusal.needed_bytes, u64::from(shards) * shard_bytes);
        prop_assert_eq!(refusal.free_bytes, free_bytes);
    }
}

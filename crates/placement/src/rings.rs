//! Rings to a layout.

use std::collections::BTreeSet;

use sheaf_core::{Holder, Layout};

use crate::{DoesNotFit, Worker, apportion_ring};

/// Deals every shard out once in each of `rings`, as [`apportion_ring`] does, and numbers the rings
/// in their order. No ring has a say in another's split.
///
/// Returns `previous` itself while that keeps the promise for the same rings.
pub fn apportion(
    shards: u32,
    shard_bytes: u64,
    rings: &[Vec<Worker>],
    previous: Option<&Layout>,
) -> Result<Layout, DoesNotFit> {
    let split = |workers: &Vec<Worker>| apportion_ring(shards, shard_bytes, workers, previous);
    let rings = rings.iter().map(split).collect::<Result<_, _>>()?;
    Ok(layout_of(shards, rings, previous))
}

/// The layout of `rings`, numbered in their order: `previous` itself if it says the same, and
/// otherwise one of the next epoch.
pub fn layout_of(shards: u32, rings: Vec<Vec<Holder>>, previous: Option<&Layout>) -> Layout {
    let numbered = |(replica, ring): (u32, Vec<Holder>)| {
        (ring.into_iter()).map(move |holder| Holder { replica, ..holder })
    };
    let holders: Vec<Holder> = (0..).zip(rings).flat_map(numbered).collect();
    fn unordered(holders: &[Holder]) -> BTreeSet<(&str, u32, &BTreeSet<u32>)> {
        (holders.iter().map(|h| (&*h.worker, h.replica, &h.shards))).collect()
    }
    match previous {
        Some(previous) if unordered(&previous.holders) == unordered(&holders) => previous.clone(),
        _ => Layout {
            epoch: previous.map_or(1, |layout| layout.epoch + 1),
            shards: previous.map_or(shards, |layout| layout.shards),
            holders,
        },
    }
}

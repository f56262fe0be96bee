//! Shards to the workers of one ring, in proportion to usable memory.

use std::{
    cmp::Reverse,
    collections::{BTreeMap, BTreeSet},
};

use sheaf_core::{Holder, Layout, ShardId, memory::budget_bytes};

use crate::DoesNotFit;

/// A worker that has reported its memory.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Worker {
    /// Its name, which no other worker has.
    pub name: String,
    /// Its usable GPU memory, or RAM on a CPU.
    pub usable_bytes: u64,
}

/// Gives each worker its proportional share of the shards, rounded up or down, within its budget.
///
/// The split that these workers have in `previous` stands while it keeps this promise. Otherwise
/// as few shards move as the promise allows. [`layout_of`](crate::layout_of) numbers the ring.
///
/// A point never changes its shard, so `shards` counts only when there is no `previous`.
pub fn apportion_ring(
    shards: u32,
    shard_bytes: u64,
    workers: &[Worker],
    previous: Option<&Layout>,
) -> Result<Vec<Holder>, DoesNotFit> {
    let shards = previous.map_or(shards, |layout| layout.shards);
    let usable_bytes: Vec<u64> = workers.iter().map(|worker| worker.usable_bytes).collect();
    let quotas = quotas(shards, shard_bytes, &usable_bytes)?;
    // A ring is known by its workers, since its number changes when a lower ring goes. If they
    // come from several rings, whose shards overlap, only the ring that brings the most counts.
    let place = |worker: &Worker| previous.and_then(|layout| layout.holder(&worker.name));
    let mut brought = BTreeMap::<u32, usize>::new();
    for holder in workers.iter().filter_map(place) {
        *brought.entry(holder.replica).or_default() += holder.shards.len();
    }
    let former = brought.keys().max_by_key(|&replica| brought[replica]);
    let held = |worker: &Worker| {
        let holder = place(worker).filter(|holder| Some(&holder.replica) == former);
        holder.map(|holder| &holder.shards)
    };
    let before: Vec<u32> = (workers.iter())
        .map(|worker| held(worker).map_or(0, |shards| shards.len() as u32))
        .collect();
    let after = nearest_counts(shards, &quotas, &before);

    let keep = |(worker, &count): (&Worker, &u32)| {
        let kept = held(worker).into_iter().flatten().take(count as usize);
        Holder {
            worker: worker.name.clone(),
            replica: 0,
            shards: kept.copied().collect(),
        }
    };
    let mut holders: Vec<Holder> = workers.iter().zip(&after).map(keep).collect();
    let kept: BTreeSet<ShardId> = holders.iter().flat_map(|h| &h.shards).copied().collect();
    let mut moving = (0..shards).filter(|shard| !kept.contains(shard));
    for (holder, count) in holders.iter_mut().zip(after) {
        let lacking = count as usize - holder.shards.len();
        holder.shards.extend(moving.by_ref().take(lacking));
    }
    Ok(holders)
}

/// The shards that one worker may hold.
pub(crate) struct Quota {
    /// Its share, rounded down.
    least: u32,
    /// Its share, rounded up if its budget allows: `least` or one more.
    most: u32,
    /// What rounding down cut off, in units that all quotas of one call share.
    remainder: u128,
}

/// Each worker's quota, if some split keeps them all.
pub(crate) fn quotas(
    shards: u32,
    shard_bytes: u64,
    usable_bytes: &[u64],
) -> Result<Vec<Quota>, DoesNotFit> {
    let total_bytes: u128 = usable_bytes.iter().copied().map(u128::from).sum();
    let quota = |&usable: &u64| {
        let scaled = u128::from(shards) * u128::from(usable);
        let least = scaled.checked_div(total_bytes)? as u32;
        let remainder = scaled % total_bytes;
        let room = budget_bytes(usable) / shard_bytes.max(1);
        let most = room.min(u64::from(least) + u64::from(remainder > 0)) as u32;
        (least <= most).then_some(Quota {
            least,
            most,
            remainder,
        })
    };
    let quotas: Option<Vec<Quota>> = usable_bytes.iter().map(quota).collect();
    let enough = |quotas: &Vec<Quota>| quotas.iter().map(|quota| quota.most).sum::<u32>() >= shards;
    quotas.filter(enough).ok_or_else(|| DoesNotFit {
        needed_bytes: shard_bytes.saturating_mul(u64::from(shards)),
        free_bytes: (usable_bytes.iter().copied().map(budget_bytes)).fold(0, u64::saturating_add),
        workers: usable_bytes.len(),
    })
}

/// The counts within `quotas` that sum to `shards` and lie nearest to `before`.
///
/// Clamping makes only moves that every valid split makes. Each step after it costs one more
/// move whoever takes it, so the largest remainders round up and the smallest down.
fn nearest_counts(shards: u32, quotas: &[Quota], before: &[u32]) -> Vec<u32> {
    let mut counts: Vec<u32> = (quotas.iter().zip(before))
        .map(|(quota, &count)| count.clamp(quota.least, quota.most))
        .collect();
    let mut total: u32 = counts.iter().sum();
    let mut by_remainder: Vec<usize> = (0..quotas.len()).collect();
    by_remainder.sort_by_key(|&at| Reverse(quotas[at].remainder));
    for &at in &by_remainder {
        if total < shards && counts[at] < quotas[at].most {
            counts[at] += 1;
            total += 1;
        }
    }
    for &at in by_remainder.iter().rev() {
        if total > shards && counts[at] > quotas[at].least {
            counts[at] -= 1;
            total -= 1;
        }
    }
    counts
}

//! Who answers for which shard. A route covers each wanted shard exactly once.

use std::collections::BTreeSet;

use sheaf_core::{Error, Result, ShardId};
use sheaf_proto::v1::Member;

use crate::catalog::{Catalog, Seat};

/// One worker's share of a read.
#[derive(Debug)]
pub(crate) struct Stop {
    pub member: Member,
    /// Ascending.
    pub shards: Vec<ShardId>,
    /// Whether others could answer for all of them.
    pub has_alternative: bool,
}

/// A route over `wanted` that keeps away from `avoided`: the first of `replicas` whose ring is whole,
/// with its number, and otherwise members of any.
pub(super) fn route(
    catalog: &Catalog,
    replicas: &[u32],
    wanted: &[ShardId],
    avoided: &BTreeSet<u64>,
) -> Result<(Vec<Stop>, Option<u32>)> {
    let layout = catalog.layout()?;
    let usable = |seat: &&Seat| !avoided.contains(&seat.member.incarnation);
    let mut servers = vec![0; catalog.shards as usize];
    for &shard in catalog
        .seats
        .iter()
        .filter(usable)
        .flat_map(|seat| &*seat.serves)
    {
        servers[shard as usize] += 1;
    }
    if let Some(&shard) = wanted.iter().find(|&&shard| servers[shard as usize] == 0) {
        return Err(unserved(catalog, shard));
    }

    let cover = |offers: &mut dyn Iterator<Item = (&Seat, &BTreeSet<ShardId>)>| {
        let (mut open, mut stops) = (wanted.to_vec(), Vec::new());
        for (seat, offered) in offers {
            let has = |shards: &BTreeSet<_>, shard| has_shard(shards, catalog.shards, shard);
            let taken = |shard: &mut ShardId| has(offered, *shard) && has(&seat.serves, *shard);
            let shards = Vec::from_iter(open.extract_if(.., taken));
            if !shards.is_empty() {
                stops.push(Stop {
                    member: seat.member.clone(),
                    has_alternative: shards.iter().all(|&shard| servers[shard as usize] > 1),
                    shards,
                });
            }
        }
        (stops, open.is_empty())
    };
    for &replica in replicas {
        let mut ring = layout.ring(replica).filter_map(|holder| {
            Some((
                catalog.seat_of(&holder.worker).filter(usable)?,
                &holder.shards,
            ))
        });
        if let (stops, true) = cover(&mut ring) {
            return Ok((stops, Some(replica)));
        }
    }
    let seats = catalog.seats.iter().filter(usable);
    let (stops, _) = cover(&mut seats.map(|seat| (seat, &*seat.serves)));
    Ok((stops, None))
}

/// Whether `shard` is among `some` of an index's `count`. A lone worker has all, and is spared
/// hundreds of searches on each read.
pub(super) fn has_shard(some: &BTreeSet<ShardId>, count: u32, shard: ShardId) -> bool {
    shard < count && (some.len() == count as usize || some.contains(&shard))
}

/// Names the workers that should serve `shard`.
fn unserved(catalog: &Catalog, shard: ShardId) -> Error {
    let holders = catalog.layout.iter().flat_map(|layout| &layout.holders);
    let reasons = holders.filter(|h| h.shards.contains(&shard)).map(|holder| {
        let (worker, shards) = (&holder.worker, holder.shards.len());
        let state = match catalog.seat_of(worker) {
            None => "is missing",
            Some(seat) if seat.serves.contains(&shard) => "does not answer",
            Some(_) => "is still loading them",
        };
        format!("worker {worker}, which holds {shards} shards, {state}")
    });
    Error::unavailable(Vec::from_iter(reasons).join("; "))
}

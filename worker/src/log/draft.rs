//! Turning waiting operations into an entry. It changes nothing, and is done again after a lost race.

use std::collections::BTreeSet;

use prost::Message;
use sheaf_core::{Error, ErrorKind, Result, ShardId};
use sheaf_proto::{
    decode_ids,
    v1::{Entry, Member, Operation, Push, SetFormat, Write, operation::Kind},
};
use sheaf_store::Record;

use super::quota::{Demand, Quota};
use crate::{
    Worker,
    catalog::{self, Catalog, logged_bytes, stamp, written_bytes},
    peers::unknown_call,
};

pub(super) struct Draft {
    pub slot: u64,
    /// For each operation: whether it is in the entry, or why not.
    pub verdicts: Vec<Result<()>>,
    /// The entry; `None` if every operation was refused.
    pub record: Option<Record>,
    /// For the writer, and for each worker that is a member after the entry, its part.
    pub pushes: Vec<(Member, Push)>,
    /// The quota after the entry.
    pub quota: Quota,
}

impl Draft {
    /// Drafts the entry that follows the position of `writer`.
    pub fn new(writer: &Worker, mut quota: Quota, writes: &[Write]) -> Result<Self> {
        let view = writer.view();
        writer.check_owner(&view.catalog)?;
        let (slot, mut catalog) = (view.position + 1, (*view.catalog).clone());
        let mut entry = Entry::default();
        let verdicts = writes.iter().map(|write| {
            let operation = write.operation.as_ref().ok_or_else(unknown_call)?;
            check_timely(&catalog, &writer.me, write)?;
            admit_points(&catalog, &mut quota, operation)?;
            catalog.apply(stamp(slot, entry.operations.len()), operation)?;
            entry.operations.push(operation.clone());
            Ok(())
        });
        let verdicts = verdicts.collect();
        if entry.operations.is_empty() {
            let (record, pushes) = (None, Vec::new());
            return Ok(Self {
                slot,
                verdicts,
                record,
                pushes,
                quota,
            });
        }
        if let Some(version) = catalog.next_format() {
            let kind = Some(Kind::SetFormat(SetFormat { version }));
            let switch = Operation { kind };
            catalog.apply(stamp(slot, entry.operations.len()), &switch)?;
            entry.operations.push(switch);
        }

        let outsider = catalog
            .seat(writer.me.incarnation)
            .is_none()
            .then_some(&writer.me);
        let members = catalog.seats.iter().map(|seat| &seat.member);
        let pushes = members.chain(outsider).map(|member| {
            let shards = may_hold(member, &view.catalog);
            Ok((member.clone(), part(slot, &entry, &catalog, shards)?))
        });
        let body = entry.encode_to_vec().into();
        Ok(Self {
            slot,
            verdicts,
            record: Some(writer.store.record(catalog.format(), body)),
            pushes: pushes.collect::<Result<_>>()?,
            quota,
        })
    }
}

pub(super) fn is_for_clients(write: &Write) -> bool {
    write
        .operation
        .as_ref()
        .is_some_and(catalog::is_for_clients)
}

/// Refuses what has been overtaken while it waited, or was on its way.
fn check_timely(catalog: &Catalog, writer: &Member, write: &Write) -> Result<()> {
    let seated_since = |incarnation| {
        let seat = catalog.seat(incarnation);
        seat.is_some_and(|seat| seat.joined_slot <= write.position)
    };
    let conflict = |message| Err(Error::new(ErrorKind::Conflict, message));
    match write.operation.as_ref().and_then(|op| op.kind.as_ref()) {
        Some(Kind::Join(member)) if catalog.seat(member.incarnation).is_some() => {
            conflict("it is a member already")
        }
        Some(Kind::MarkOut(out)) if !seated_since(out.incarnation) => {
            conflict("it has been marked out since")
        }
        Some(Kind::SetFormat(_)) => Err(unknown_call()),
        // The client of a primary that stalled has been told that the outcome is unknown, and may
        // since have written or deleted the same points.
        _ if is_for_clients(write) && !seated_since(writer.incarnation) => Err(Error::unavailable(
            "the primary was marked out while the write waited",
        )),
        _ => Ok(()),
    }
}

/// Checks what the catalog does not look into. An entry that cannot be applied would halt every worker.
fn admit_points(catalog: &Catalog, quota: &mut Quota, operation: &Operation) -> Result<()> {
    let demand = match &operation.kind {
        Some(Kind::Upsert(upsert)) => {
            let spec = catalog.collection(&upsert.collection)?.spec;
            Demand::of(&upsert.points(&spec, |_| true)?, catalog.layout()?.shards)
        }
        Some(Kind::Load(load)) => Demand {
            dimensions: catalog.collection(&load.collection)?.spec.dimensions,
            rows: load.rows.clone(),
            payload_bytes: load.payload_bytes.clone(),
        },
        Some(Kind::Delete(delete)) => return decode_ids(&delete.ids).map(drop),
        _ => return Ok(()),
    };
    quota.take(catalog.layout()?, &demand, written_bytes(operation))
}

/// The shards that `member` is likely to hold when it applies the entry after `catalog`.
fn may_hold(member: &Member, catalog: &Catalog) -> BTreeSet<ShardId> {
    let assigned = catalog.assigned(&member.worker);
    let seat = catalog.seat(member.incarnation);
    seat.map_or_else(|| assigned.clone(), |seat| assigned | &*seat.serves)
}

/// `entry` less the upserted points of other shards.
fn part(slot: u64, entry: &Entry, catalog: &Catalog, shards: BTreeSet<ShardId>) -> Result<Push> {
    let mut part = entry.clone();
    for operation in &mut part.operations {
        if let Some(Kind::Upsert(upsert)) = &mut operation.kind
            && shards.len() < catalog.shards as usize
        {
            *upsert = upsert.part(|id| shards.contains(&id.shard(catalog.shards)))?;
        }
    }
    // A release that reads only format 1 takes any part for its own, so it gets none of an entry
    // that changes what it holds.
    let mut operations = entry.operations.iter();
    let relaid = operations.any(|op| matches!(op.kind, Some(Kind::SetLayout(_))));
    Ok(Push {
        slot,
        part: (catalog.format() > 1 || !relaid).then_some(part),
        shards: shards.into_iter().collect(),
        logged_bytes: logged_bytes(entry),
    })
}

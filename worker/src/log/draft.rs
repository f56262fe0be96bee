//! Turning waiting operations into an entry. It changes nothing, and is done again after a lost race.

use std::{
    cell::Cell,
    collections::{BTreeMap, BTreeSet},
};

use prost::Message;
use sheaf_core::{Error, ErrorKind, Result, ShardId};
use sheaf_proto::{
    decode_ids,
    v1::{Entry, Member, Operation, Push, SetFormat, operation::Kind},
};
use sheaf_store::Record;

use super::{
    queue::{FULL_ENTRY_BYTES, Request},
    quota::{Demand, Quota},
};
use crate::{
    Worker,
    catalog::{Catalog, Listed, Stamp, logged_bytes, stamp, written_bytes},
    edit::{Edit, Outcome, Prior, Rest, Written},
    peers::unknown_call,
};

/// No further edit joins an entry once those before it have passed over this much payload text.
const ENOUGH_WORK_BYTES: usize = 64 << 20;

/// What became of a request.
pub(super) enum Verdict {
    /// It is in the entry; an edit only up to there.
    Taken(Option<Rest>),
    Refused(Error),
    /// It is an edit, and waits for a later entry.
    Deferred,
}

pub(super) struct Draft {
    pub slot: u64,
    /// For each request.
    pub verdicts: Vec<Verdict>,
    /// The entry; `None` if no request was taken.
    pub record: Option<Record>,
    /// For the writer, and for each worker that is a member after the entry, its part.
    pub pushes: Vec<(Member, Push)>,
    /// The quota after the entry.
    pub quota: Quota,
}

/// An entry so far, and the state after it.
struct Growing {
    slot: u64,
    entry: Entry,
    catalog: Catalog,
    quota: Quota,
    /// What its edits have written, by collection, and the size of that.
    edited: BTreeMap<Stamp, Written>,
    edited_bytes: u64,
    /// The payload text that they have passed over.
    work_bytes: usize,
}

impl Draft {
    /// Drafts the entry that follows `position`, where the catalog is `before`.
    ///
    /// Edits are first in `requests`, and the first of those have their `priors`.
    pub fn new(
        writer: &Worker,
        (position, before): (u64, &Catalog),
        quota: Quota,
        requests: &[Request],
        priors: Vec<Result<Prior>>,
    ) -> Result<Self> {
        writer.check_owner(before)?;
        let mut next = Growing {
            slot: position + 1,
            entry: Entry::default(),
            catalog: before.clone(),
            quota,
            edited: BTreeMap::new(),
            edited_bytes: 0,
            work_bytes: 0,
        };
        let mut priors = priors.into_iter();
        let verdicts = requests.iter().map(|request| {
            let prior = priors.next();
            check_timely(&next.catalog, &writer.me, request)?;
            match (&request.edit, prior) {
                (None, _) => {
                    next.add(request.write.operation.clone().ok_or_else(unknown_call)?)?;
                    Ok(Verdict::Taken(None))
                }
                (Some(edit), Some(prior)) if next.takes_edits() => next.add_edit(edit, &prior?),
                (Some(_), _) => Ok(Verdict::Deferred),
            }
        });
        let verdicts = Vec::from_iter(verdicts.map(|it| it.unwrap_or_else(Verdict::Refused)));

        let (mut record, mut pushes) = (None, Vec::new());
        if !next.entry.operations.is_empty() {
            if let Some(version) = next.catalog.next_format() {
                let kind = Some(Kind::SetFormat(SetFormat { version }));
                next.add(Operation { kind })?;
            }
            let Growing { entry, catalog, .. } = &next;
            let is_outsider = catalog.seat(writer.me.incarnation).is_none();
            let members = catalog.seats.iter().map(|seat| &seat.member);
            for member in members.chain(is_outsider.then_some(&writer.me)) {
                let part = part(next.slot, entry, catalog, may_hold(member, before))?;
                pushes.push((member.clone(), part));
            }
            let body = entry.encode_to_vec().into();
            record = Some(writer.store.record(catalog.format(), body));
        }
        Ok(Self {
            slot: next.slot,
            verdicts,
            record,
            pushes,
            quota: next.quota,
        })
    }
}

impl Growing {
    /// Adds `operation`, or refuses it and leaves the entry as it was.
    fn add(&mut self, mut operation: Operation) -> Result<()> {
        let stamp = stamp(self.slot, self.entry.operations.len());
        self.catalog.unveil(stamp, &mut operation)?;
        // Points are logged under the collection's own name, so that replay needs no aliases.
        if let Some(name) = collection_of(&mut operation) {
            *name = self.catalog.own_name(name).to_owned();
        }
        admit_points(&self.catalog, &mut self.quota, &operation)?;
        self.catalog.apply(stamp, &operation)?;
        self.entry.operations.push(operation);
        Ok(())
    }

    fn takes_edits(&self) -> bool {
        self.edited_bytes < FULL_ENTRY_BYTES as u64 && self.work_bytes < ENOUGH_WORK_BYTES
    }

    /// Adds `edit`, or leaves the entry as it was.
    fn add_edit(&mut self, edit: &Edit, prior: &Prior) -> Result<Verdict> {
        let listed = edit.target(&self.catalog)?;
        let (schema, work_bytes) = (self.catalog.schema(listed.stamp), Cell::new(0));
        let earlier = self.edited.entry(listed.stamp).or_default();
        let outcome = Outcome::of(edit, &schema, prior, earlier, &work_bytes);
        self.work_bytes += work_bytes.get();
        let outcome = match outcome {
            // What the edits before it wrote counts against its limits, and would not in a later entry.
            Err(error) if error.kind == ErrorKind::Invalid && !earlier.is_empty() => {
                return Ok(Verdict::Deferred);
            }
            outcome => outcome?,
        };
        // Whatever would refuse the delete has refused the upsert before it.
        for operation in outcome.operations(&edit.collection, &listed.spec)? {
            let bytes = written_bytes(&operation);
            self.add(operation)?;
            self.edited_bytes += bytes;
        }
        let earlier = self.edited.entry(listed.stamp).or_default();
        earlier.extend(outcome.written);
        let collection = listed.stamp;
        Ok(Verdict::Taken(
            outcome.rest.map(|id| Rest { collection, id }),
        ))
    }
}

fn collection_of(operation: &mut Operation) -> Option<&mut String> {
    match operation.kind.as_mut()? {
        Kind::Upsert(upsert) => Some(&mut upsert.collection),
        Kind::Delete(delete) => Some(&mut delete.collection),
        Kind::Load(load) => Some(&mut load.collection),
        _ => None,
    }
}

/// Refuses what has been overtaken while it waited, or was on its way.
fn check_timely(catalog: &Catalog, writer: &Member, request: &Request) -> Result<()> {
    let write = &request.write;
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
        Some(Kind::SetFormat(format)) if catalog.next_format() != Some(format.version) => {
            conflict("the members or the format have changed since")
        }
        // The client of a primary that stalled has been told that the outcome is unknown, and may
        // since have written or deleted the same points.
        _ if request.is_for_clients() && !seated_since(writer.incarnation) => Err(
            Error::unavailable("the primary was marked out while the write waited"),
        ),
        _ => Ok(()),
    }
}

/// Checks what the catalog does not look into. An entry that cannot be applied would halt every worker.
fn admit_points(catalog: &Catalog, quota: &mut Quota, operation: &Operation) -> Result<()> {
    let demand = match &operation.kind {
        Some(Kind::Upsert(upsert)) => {
            let Listed { stamp, spec } = catalog.logged(&upsert.collection)?;
            let points = upsert.points(&spec, |_| true)?;
            Demand::of(&points, catalog.codes(stamp), catalog.layout()?.shards)
        }
        Some(Kind::Load(load)) => {
            let Listed { stamp, spec } = catalog.logged(&load.collection)?;
            Demand {
                dimensions: spec.dimensions,
                codes: catalog.codes(stamp),
                rows: load.rows.clone(),
                payload_bytes: load.payload_bytes.clone(),
            }
        }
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

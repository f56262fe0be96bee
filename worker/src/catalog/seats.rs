//! The members, and the shards that each answers for.

use std::{collections::BTreeSet, sync::Arc};

use sheaf_core::{Error, Result, ShardId};
use sheaf_proto::v1::{Member, Serve};
use sheaf_store::FORMAT_VERSION;

use super::{Catalog, MAX_OPERATIONS, Stamp, conflict};

pub(crate) type ShardSet = Arc<BTreeSet<ShardId>>;

#[derive(Clone, Debug)]
pub(crate) struct Seat {
    pub member: Member,
    pub joined_slot: u64,
    /// What it has said that it can answer for. During a move this differs from the layout.
    pub serves: ShardSet,
}

impl Catalog {
    pub fn seat(&self, incarnation: u64) -> Option<&Seat> {
        let mut seats = self.seats.iter();
        seats.find(|seat| seat.member.incarnation == incarnation)
    }

    /// The process that now goes by the name `worker`.
    pub fn seat_of(&self, worker: &str) -> Option<&Seat> {
        self.seats.iter().find(|seat| seat.member.worker == worker)
    }

    /// The layout's replicas in turn, from that of `worker`.
    pub fn replicas_from(&self, worker: &str) -> Vec<u32> {
        let turn = self.layout.iter().flat_map(|layout| {
            let own = layout.holder(worker).map_or(0, |holder| holder.replica);
            (own..layout.replicas()).chain(0..own)
        });
        turn.collect()
    }

    pub fn primary(&self) -> Option<&Seat> {
        self.seats.first()
    }

    /// The shards that the layout gives `worker`.
    pub fn assigned(&self, worker: &str) -> &BTreeSet<ShardId> {
        static NONE: BTreeSet<ShardId> = BTreeSet::new();
        let holder = self
            .layout
            .as_ref()
            .and_then(|layout| layout.holder(worker));
        holder.map_or(&NONE, |holder| &holder.shards)
    }

    /// Whether a member does not yet serve all that the layout gives it.
    pub fn is_loading(&self) -> bool {
        let lacks = |seat: &Seat| !self.assigned(&seat.member.worker).is_subset(&seat.serves);
        self.seats.iter().any(lacks)
    }

    /// The format to switch to, once every member reads a newer one.
    pub fn next_format(&self) -> Option<u32> {
        let common = self.seats.iter().map(|seat| seat.member.format).min()?;
        Some(common.min(FORMAT_VERSION)).filter(|&common| common > self.format())
    }

    pub(super) fn set_format(&mut self, version: u32) -> Result<()> {
        if version > FORMAT_VERSION {
            return Err(Error::internal(format!(
                "it switches to format version {version}, and this release reads up to version \
                 {FORMAT_VERSION}"
            )));
        }
        self.switched_format = version;
        Ok(())
    }

    pub(super) fn join(&mut self, stamp: Stamp, member: &Member) -> Result<()> {
        // Format 1 has no identities, and its members count as those of the first.
        let identity = member.identity.max(1);
        if identity < self.identity {
            return Err(conflict("another owner has taken over the index".into()));
        }
        if member.format.max(1) < self.format() {
            return Err(Error::internal(format!(
                "the index has format version {}, and the worker reads up to version {}",
                self.format(),
                member.format.max(1)
            )));
        }
        self.identity = identity;
        self.seats.retain(|Seat { member: other, .. }| {
            other.worker != member.worker && other.identity.max(1) == identity
        });
        self.seats.push(Seat {
            member: member.clone(),
            joined_slot: stamp / MAX_OPERATIONS as u64,
            serves: ShardSet::default(),
        });
        self.rearranged(stamp);
        Ok(())
    }

    pub(super) fn mark_out(&mut self, stamp: Stamp, incarnation: u64) -> Result<()> {
        self.seats.remove(self.place_of(incarnation)?);
        self.rearranged(stamp);
        Ok(())
    }

    pub(super) fn serve(&mut self, stamp: Stamp, serve: &Serve) -> Result<()> {
        self.needs_format(2)?;
        if serve.shards.iter().any(|&shard| shard >= self.shards) {
            return Err(Error::invalid("a shard is out of range"));
        }
        let at = self.place_of(serve.incarnation)?;
        self.seats[at].serves = Arc::new(serve.shards.iter().copied().collect());
        self.rearranged(stamp);
        Ok(())
    }

    pub(super) fn rearranged(&mut self, stamp: Stamp) {
        self.arranged = stamp;
        // Format 1 has no word for what a member serves, so the layout is taken for it.
        if self.format() < 2 {
            for at in 0..self.seats.len() {
                let assigned = self.assigned(&self.seats[at].member.worker).clone();
                self.seats[at].serves = Arc::new(assigned);
            }
        }
    }

    fn place_of(&self, incarnation: u64) -> Result<usize> {
        let mut members = self.seats.iter().map(|seat| &seat.member);
        let at = members.position(|member| member.incarnation == incarnation);
        at.ok_or_else(|| conflict("it is not a member".into()))
    }
}

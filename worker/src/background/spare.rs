//! Finding the worker, or the ring, that is least busy and has the memory for some work.

use std::sync::Arc;

use futures::future::join_all;
use sheaf_balance::live::by_utilization;
use sheaf_core::{Error, Holder, Result};
use sheaf_proto::v1::{Member, Room};

use crate::{Worker, catalog::Catalog, peers::blame};

impl Worker {
    /// The members that answer, and the room of each.
    async fn rooms(self: &Arc<Self>, catalog: &Catalog) -> Vec<(Member, Room)> {
        let members = || catalog.seats.iter().map(|seat| &seat.member);
        let rooms = join_all(Vec::from_iter(members().map(|it| self.ping(it)))).await;
        let answers = members().cloned().zip(rooms);
        answers.filter_map(|(it, room)| Some((it, room?))).collect()
    }

    /// The least busy member with `bytes` to spare for upkeep; `None` if this worker is as good as any.
    pub(crate) async fn spare_member(self: &Arc<Self>, bytes: u64) -> Option<Member> {
        // One that lacks the memory gives way to any that has it.
        let own = self.room();
        let own = (own.utilization.filter(|_| own.upkeep_bytes >= bytes)).unwrap_or(f32::MAX);
        let rooms = self.rooms(&self.view().catalog).await.into_iter();
        let able = rooms
            .filter(|(it, room)| !self.is_me(it) && !room.cut_off && room.upkeep_bytes >= bytes);
        let others = able.filter_map(|(it, room)| Some((Some(it), room.utilization?)));
        by_utilization([(None, own)].into_iter().chain(others)).swap_remove(0)
    }

    /// The replicas whose every holder answers and `fits`, by how busy the busiest of those is. With
    /// none, the error is that of this worker's own.
    pub(crate) async fn spare_rings(
        self: &Arc<Self>,
        fits: impl Fn(&Holder, &Room) -> Result<()>,
    ) -> Result<Vec<u32>> {
        let catalog = self.view().catalog;
        let (layout, rooms) = (catalog.layout()?, self.rooms(&catalog).await);
        let utilization = |holder: &Holder| {
            let answer = rooms.iter().find(|(it, _)| it.worker == holder.worker);
            let silent = || Error::unavailable(format!("worker {} does not answer", holder.worker));
            let (member, room) = answer.ok_or_else(silent)?;
            fits(holder, room).map_err(|error| blame(member, error))?;
            Ok(room.utilization.unwrap_or(1.0))
        };
        let (mut able, mut refusal) = (Vec::new(), None);
        for replica in catalog.replicas_from(&self.me.worker) {
            let mut ring = layout.ring(replica).filter(|it| !it.shards.is_empty());
            match ring.try_fold(0.0, |most, it| utilization(it).map(|own| own.max(most))) {
                Ok(busiest) => able.push((replica, busiest)),
                Err(error) => refusal = refusal.or(Some(error)),
            }
        }
        match refusal.filter(|_| able.is_empty()) {
            Some(refusal) => Err(refusal),
            None => Ok(by_utilization(able)),
        }
    }
}

//! Refusing, before the commit, what would not fit.

use std::{collections::BTreeMap, sync::Arc, time::Duration};

use futures::future::join_all;
use sheaf_core::{
    Codes, Error, ErrorKind, Holder, Layout, Points, Result,
    memory::{ByteSize, DeviceKind, Footprint},
};
use sheaf_proto::v1::{Member, Room};

use super::RENEWAL;
use crate::Worker;

/// A point lies in the log, in a run, and in that run's merge, before the first two are collected.
const STORED_COPIES: u64 = 3;

/// What the primary knows of the room that there is.
///
/// A worker that is not a member, or has never answered, is not checked. Points spread in
/// proportion to memory, so the budgets of the others bound that worker's rows too.
#[derive(Clone, Default)]
pub(super) struct Quota {
    /// By name.
    rooms: BTreeMap<String, Room>,
    heard_at: Option<Duration>,
    /// What a folder has beyond the needs of its upkeep.
    store_bytes: Option<u64>,
    /// Why no point is taken at all in this entry.
    pub refusal: Option<Error>,
}

/// What a write adds to each shard.
pub(super) struct Demand {
    pub dimensions: usize,
    pub codes: Codes,
    pub rows: Vec<u64>,
    pub payload_bytes: Vec<u64>,
}

impl Demand {
    pub fn of(points: &Points, codes: Codes, shards: u32) -> Self {
        let (mut rows, mut payload_bytes) = (vec![0; shards as usize], vec![0; shards as usize]);
        for (id, _, payload) in points.iter() {
            let shard = id.shard(shards) as usize;
            rows[shard] += 1;
            payload_bytes[shard] += payload.len() as u64;
        }
        let dimensions = points.dimensions();
        Self {
            dimensions,
            codes,
            rows,
            payload_bytes,
        }
    }

    fn on(&self, holder: &Holder) -> Footprint {
        let total = |figures: &[u64]| {
            let shards = holder.shards.iter();
            shards
                .filter_map(|&shard| figures.get(shard as usize))
                .sum::<u64>()
        };
        let mut needed = Footprint::with_codes(self.codes, total(&self.rows), self.dimensions, 0);
        needed.disk_bytes += total(&self.payload_bytes);
        needed
    }
}

impl Quota {
    /// Takes in what members answered to a push or a ping.
    pub fn hear(&mut self, now: Duration, answers: impl IntoIterator<Item = (Member, Room)>) {
        self.heard_at = Some(now);
        for (member, room) in answers {
            let known = self.rooms.entry(member.worker).or_default();
            // A failed reading leaves the last one in force.
            known.gpu_bytes = room.gpu_bytes.or(known.gpu_bytes);
            known.disk_bytes = room.disk_bytes.or(known.disk_bytes);
            (known.ram_bytes, known.on_gpu) = (room.ram_bytes, room.on_gpu);
        }
    }

    /// Counts a write of `bytes` against the store and against its holders, or refuses it whole.
    ///
    /// An overwrite counts as a new row, since only its holder knows the difference.
    pub fn take(&mut self, layout: &Layout, demand: &Demand, bytes: u64) -> Result<()> {
        if let Some(refusal) = &self.refusal {
            return Err(refusal.clone());
        }
        let store_bytes = spend("its disk", self.store_bytes, STORED_COPIES * bytes);
        let store_bytes = store_bytes.map_err(|error| {
            error.context("the store is full, and deleted data leaves it only after the retention")
        })?;
        let mut after = Vec::new();
        for holder in &layout.holders {
            let Some(&room) = self.rooms.get(&holder.worker) else {
                continue;
            };
            let full =
                |error: Error| error.context(format_args!("worker {} is full", holder.worker));
            after.push((
                holder.worker.clone(),
                less(room, demand.on(holder)).map_err(full)?,
            ));
        }
        self.rooms.extend(after);
        self.store_bytes = store_bytes;
        Ok(())
    }
}

fn spend(what: &str, free: Option<u64>, needed: u64) -> Result<Option<u64>> {
    let left = free.map(|free| {
        free.checked_sub(needed).ok_or_else(|| {
            let (needed, free) = (ByteSize(needed), ByteSize(free));
            let message = format!("these points need {needed} of {what}, and {free} is free");
            Error::new(ErrorKind::Full, message)
        })
    });
    left.transpose()
}

/// What is left of `room` once `needed` is in it.
fn less(room: Room, needed: Footprint) -> Result<Room> {
    let ram_bytes = if room.on_gpu {
        needed.id_bytes
    } else {
        needed.budgeted_bytes(DeviceKind::Cpu)
    };
    Ok(Room {
        gpu_bytes: spend("GPU memory", room.gpu_bytes, needed.code_bytes)?,
        ram_bytes: spend("RAM", room.ram_bytes, ram_bytes)?,
        disk_bytes: spend("disk", room.disk_bytes, needed.disk_bytes)?,
        ..room
    })
}

impl Worker {
    /// Brings `quota` up to date. It asks the members, unless a recent push did.
    pub(super) async fn refresh(self: &Arc<Self>, quota: &mut Quota) {
        let view = self.view();
        quota
            .rooms
            .retain(|name, _| view.catalog.seat_of(name).is_some());
        quota.refusal = self.check_backlog(&view).err();
        let free = self.store.free_bytes();
        quota.store_bytes = free.map(|free| free.saturating_sub(self.upkeep_bytes(&view)));
        if quota
            .heard_at
            .is_some_and(|at| self.clock.now() < at + RENEWAL)
        {
            return;
        }
        let members = Vec::from_iter(view.catalog.seats.iter().map(|seat| seat.member.clone()));
        let pings = Vec::from_iter(members.iter().map(|member| self.ping(member)));
        let rooms = join_all(pings).await;
        let answers = members.into_iter().zip(rooms);
        let answers = answers.filter_map(|(member, room)| Some((member, room?)));
        quota.hear(self.clock.now(), answers);
    }
}

#[cfg(test)]
mod tests {
    use sheaf_core::{Metric, PointId, VectorSpec};

    use super::*;

    #[test]
    fn each_kind_of_memory_runs_out_by_name_and_an_unknown_one_keeps_its_last_reading() {
        let holder = Holder {
            worker: "w".into(),
            replica: 0,
            shards: [0].into(),
        };
        let layout = Layout {
            epoch: 1,
            shards: 1,
            holders: vec![holder],
        };
        let (mut point, spec) = (Points::default(), VectorSpec::new(16, Metric::Dot).unwrap());
        point
            .push(
                &spec,
                PointId::Integer(1),
                &[1.0; 16],
                vec![b' '; 900].into(),
            )
            .unwrap();
        let member = Member {
            worker: "w".into(),
            ..Member::default()
        };
        let ample = Room {
            gpu_bytes: Some(9999),
            ram_bytes: Some(9999),
            disk_bytes: Some(9999),
            on_gpu: true,
            ..Room::default()
        };
        for (room, refusal) in [
            (
                Room {
                    gpu_bytes: Some(50),
                    ..ample
                },
                "need 48 B of GPU memory, and 2 B is free",
            ),
            (
                Room {
                    ram_bytes: Some(40),
                    ..ample
                },
                "need 32 B of RAM, and 8 B is free",
            ),
            (
                Room {
                    disk_bytes: Some(1000),
                    ..ample
                },
                "need 972 B of disk, and 28 B is free",
            ),
        ] {
            let mut quota = Quota::default();
            let unknown = Room {
                gpu_bytes: None,
                disk_bytes: None,
                ..room
            };
            quota.hear(
                Duration::ZERO,
                [(member.clone(), room), (member.clone(), unknown)],
            );
            assert_eq!(
                quota.take(&layout, &Demand::of(&point, Codes::Flat, 1), 1),
                Ok(())
            );
            let error = quota
                .take(&layout, &Demand::of(&point, Codes::Flat, 1), 1)
                .unwrap_err();
            assert_eq!(
                error.message,
                format!("worker w is full: these points {refusal}")
            );
        }
    }
}

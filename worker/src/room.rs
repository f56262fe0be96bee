//! How much more a worker can take, by the memory model.

use std::{path::Path, sync::Arc, time::Duration};

use sheaf_core::{
    Codes, Error, ErrorKind, Result,
    memory::{ByteSize, DeviceKind, Footprint, budget_bytes},
};
use sheaf_index::{Collection, Stats};
use sheaf_proto::v1::Room;

use sheaf_store::blocking;

use crate::{Worker, background::Need, view::View};

const SAMPLE_PERIOD: Duration = Duration::from_secs(1);
/// Kept free on the cache's disk, for entries on their way and for merges of the tail. On a small
/// disk it is a quarter.
const DISK_RESERVE_BYTES: u64 = 1 << 30;

#[derive(Default)]
struct Cached {
    bytes: u64,
    live_bytes: u64,
    /// Whether the disk has refused rows, which wait in RAM.
    refused: bool,
}

/// What the live rows of `body` take, payloads and their indexes aside, if they are to have `codes`.
///
/// Larger codes count from the moment that they are due, and smaller ones as they replace the old.
pub(crate) fn charge(codes: Codes, body: &Collection, stats: &Stats) -> Footprint {
    let of = |rows: usize| Footprint::with_codes(codes, rows as u64, body.spec().dimensions, 0);
    let mut footprint = of(stats.live_rows);
    if codes != Codes::Flat || stats.listed_rows + stats.graph_rows > 0 {
        let held = (stats.code_bytes as f64 * live_share(stats)) as u64;
        footprint.code_bytes = (footprint.code_bytes).max(held + of(stats.tail_rows).code_bytes);
    }
    footprint
}

pub(crate) fn live_share(stats: &Stats) -> f64 {
    stats.live_rows as f64 / (stats.live_rows + stats.masked_rows).max(1) as f64
}

/// What the live rows of `view`, their payload indexes and the kept queries take, payloads aside.
pub(crate) fn footprint(view: &View) -> Footprint {
    let bodies = view.bodies.iter().chain(view.arriving.iter());
    let footprints = bodies.map(|(&stamp, body)| {
        let stats = body.stats();
        let mut footprint = charge(view.catalog.codes(stamp), body, &stats);
        // Like ids, they are in RAM whatever the device.
        footprint.id_bytes += stats.payload_index_bytes + stats.query_bytes;
        footprint
    });
    footprints.sum()
}

impl Worker {
    fn cached(&self) -> Cached {
        let (view, mut cached) = (self.view(), Cached::default());
        for stats in view
            .bodies
            .values()
            .chain(view.arriving.values())
            .map(|body| body.stats())
        {
            cached.bytes += stats.disk_bytes;
            cached.live_bytes += (stats.disk_bytes as f64 * live_share(&stats)) as u64;
            cached.refused |= stats.unsaved_bytes > 0;
        }
        cached.bytes += self.jobs.file_bytes();
        cached.live_bytes += self.jobs.file_bytes();
        cached
    }

    /// What new rows may take of the cache. An eighth of its limit is kept for rewriting a part,
    /// and another for masked rows that are too few to be worth that, so a delete always makes room.
    fn cache_room_bytes(&self) -> Option<u64> {
        let (cached, limit) = (self.cached(), self.config.settings.cache_limit_bytes);
        let bounds = [
            limit.map(|limit| (limit - limit / 8).saturating_sub(cached.bytes)),
            limit.map(|limit| (limit - limit / 4).saturating_sub(cached.live_bytes)),
            free_disk_bytes(&self.config.cache_dir),
            cached.refused.then_some(0),
        ];
        bounds.into_iter().flatten().min()
    }

    /// Refuses to load more shards into a cache that is at its limit. The operator knows the words.
    pub(crate) fn check_cache(&self) -> Result<()> {
        match self.config.settings.cache_limit_bytes {
            Some(limit) if self.cached().bytes > limit => Err(Error::new(
                ErrorKind::Full,
                format!(
                    "its shards need more than the cache's limit of {}",
                    ByteSize(limit)
                ),
            )),
            _ => Ok(()),
        }
    }

    /// The device memory that live rows may fill; `None` while it cannot be read.
    pub(crate) fn budget_bytes(&self) -> Option<u64> {
        self.usable_bytes.lock().map(budget_bytes)
    }

    /// The bytes that rows and `reserved` leave on the GPU and in RAM.
    fn memory_room_bytes(&self, reserved: Need) -> (Option<u64>, Option<u64>) {
        let (mut used, device) = (footprint(&self.view()), self.hardware.device.kind());
        used.code_bytes += reserved.device_bytes;
        used.id_bytes += reserved.ram_bytes;
        let budgeted = self
            .budget_bytes()
            .map(|budget| budget.saturating_sub(used.budgeted_bytes(device)));
        match device {
            DeviceKind::Cpu => (None, budgeted),
            DeviceKind::Gpu => (
                budgeted,
                Some(self.hardware.ram_bytes.saturating_sub(used.id_bytes)),
            ),
        }
    }

    /// The RAM that rows leave. Reservations pass, so no lasting choice is made to depend on them.
    pub(crate) fn ram_room_bytes(&self) -> Option<u64> {
        self.memory_room_bytes(Need::default()).1
    }

    pub(crate) fn room(&self) -> Room {
        let (reserved, upkeep_bytes) = self.reserved();
        let (gpu_bytes, ram_bytes) = self.memory_room_bytes(reserved);
        Room {
            gpu_bytes,
            ram_bytes,
            disk_bytes: self.cache_room_bytes(),
            on_gpu: self.hardware.device.kind() == DeviceKind::Gpu,
            cut_off: self.is_cut_off(),
            utilization: Some(self.utilization()),
            upkeep_bytes,
        }
    }

    /// Keeps the usable memory fresh. NVML may block, so no request asks it.
    pub(crate) async fn sample_memory(self: Arc<Self>) {
        loop {
            self.clock.sleep(SAMPLE_PERIOD).await;
            let hardware = self.hardware.clone();
            let sample = blocking(move || hardware.usable_bytes()).await;
            if let Ok(bytes) = sample {
                self.low_water.lock().record(self.clock.now(), bytes);
            }
            let before = std::mem::replace(&mut *self.usable_bytes.lock(), sample.clone().ok());
            if let (Some(_), Err(error)) = (before, sample) {
                tracing::warn!(%error);
            }
        }
    }
}

fn free_disk_bytes(folder: &Path) -> Option<u64> {
    let disk = rustix::fs::statvfs(folder).ok()?;
    let reserve = DISK_RESERVE_BYTES.min(disk.f_blocks * disk.f_frsize / 4);
    Some((disk.f_bavail * disk.f_frsize).saturating_sub(reserve))
}

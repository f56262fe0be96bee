//! How much more a worker can take, by the memory model.

use std::{path::Path, sync::Arc, time::Duration};

use sheaf_core::{
    Error, ErrorKind, Result,
    memory::{ByteSize, DeviceKind, Footprint, budget_bytes},
};
use sheaf_proto::v1::Room;

use sheaf_store::blocking;

use crate::Worker;

const SAMPLE_PERIOD: Duration = Duration::from_secs(1);
/// Kept free on the cache's disk, for entries on their way and for merges of the tail. On a small
/// disk it is a quarter.
const DISK_RESERVE_BYTES: u64 = 1 << 30;

impl Worker {
    /// What this worker's live rows take, payloads aside.
    pub(crate) fn footprint(&self) -> Footprint {
        let view = self.view();
        let bodies = view.bodies.values().chain(view.arriving.values());
        let footprints =
            bodies.map(|body| Footprint::of(body.len() as u64, body.spec().dimensions, 0));
        footprints.sum()
    }

    /// The bytes in the cache, and whether its disk has refused any.
    fn cached(&self) -> (u64, bool) {
        let view = self.view();
        let bodies = view.bodies.values().chain(view.arriving.values());
        bodies
            .map(|body| body.stats())
            .fold((0, false), |(bytes, refused), stats| {
                (bytes + stats.disk_bytes, refused || stats.unsaved_bytes > 0)
            })
    }

    /// What new rows may take of the cache. An eighth of its limit is kept for rewriting a part.
    fn cache_room_bytes(&self) -> Option<u64> {
        let (bytes, refused) = self.cached();
        let limit = self.config.settings.cache_limit_bytes;
        let allowed = limit.map(|limit| (limit - limit / 8).saturating_sub(bytes));
        let bounds = [
            allowed,
            free_disk_bytes(&self.config.cache_dir),
            refused.then_some(0),
        ];
        bounds.into_iter().flatten().min()
    }

    /// Refuses to load more shards into a cache that is at its limit.
    pub(crate) fn check_cache(&self) -> Result<()> {
        match self.config.settings.cache_limit_bytes {
            Some(limit) if self.cached().0 > limit => Err(Error::new(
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

    pub(crate) fn room(&self) -> Room {
        let (used, device) = (self.footprint(), self.hardware.device.kind());
        let budgeted = self
            .budget_bytes()
            .map(|budget| budget.saturating_sub(used.budgeted_bytes(device)));
        let (gpu_bytes, ram_bytes) = match device {
            DeviceKind::Cpu => (None, budgeted),
            DeviceKind::Gpu => (
                budgeted,
                Some(self.hardware.ram_bytes.saturating_sub(used.id_bytes)),
            ),
        };
        Room {
            gpu_bytes,
            ram_bytes,
            disk_bytes: self.cache_room_bytes(),
            on_gpu: device == DeviceKind::Gpu,
        }
    }

    /// Keeps the usable memory fresh. NVML may block, so nobody else asks it.
    pub(crate) async fn sample_memory(self: Arc<Self>) {
        loop {
            self.clock.sleep(SAMPLE_PERIOD).await;
            let hardware = self.hardware.clone();
            let sample = blocking(move || hardware.usable_bytes()).await;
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

//! Memory for background work. It is reserved before the work starts, and comes back when its
//! [`Reservation`] is dropped, so whoever may outlast a caller must own that.
//!
//! Work that the index can do without takes what is free of the budget, and is refused otherwise.
//! Upkeep is needed most when the budget is full, so it has an allowance beside it.

use std::sync::Arc;

use parking_lot::Mutex;
use sheaf_core::{
    Error, ErrorKind, Result,
    memory::{ByteSize, DeviceKind},
};
use sheaf_proto::v1::Room;

use crate::Worker;

/// The allowance is one part in so many of the RAM for rows, and lies outside it.
const UPKEEP_SHARE: u64 = 4;

/// Memory that some work takes. On a CPU both figures are of RAM.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub(crate) struct Need {
    pub device_bytes: u64,
    pub ram_bytes: u64,
}

impl Need {
    /// Refuses what is more than `room`. Memory that cannot be read is not known to be free.
    pub fn check(self, room: &Room) -> Result<()> {
        let (gpu_bytes, ram_bytes) = match room.on_gpu {
            true => (self.device_bytes, self.ram_bytes),
            false => (0, self.device_bytes.saturating_add(self.ram_bytes)),
        };
        for (what, needed, free) in [
            ("GPU memory", gpu_bytes, room.gpu_bytes),
            ("RAM", ram_bytes, room.ram_bytes),
        ] {
            if needed > free.unwrap_or(0) {
                let free = free.map_or("an unknown amount".into(), |it| ByteSize(it).to_string());
                let message = format!(
                    "it needs {} of {what}, and {free} is free",
                    ByteSize(needed)
                );
                return Err(Error::new(ErrorKind::Full, message));
            }
        }
        Ok(())
    }
}

#[derive(Clone, Copy, Default)]
struct Reserved {
    budgeted: Need,
    upkeep_bytes: u64,
}

/// What one worker has reserved.
#[derive(Default)]
pub(crate) struct Ledger {
    total: Arc<Mutex<Reserved>>,
    /// Held from the look at what is free to the entry.
    deciding: Mutex<()>,
    /// Held by whoever uses the memory that is kept free for a rewrite.
    pub rewrite: Arc<tokio::sync::Mutex<()>>,
}

impl Ledger {
    fn enter(&self, own: Reserved) -> Reservation {
        let mut total = self.total.lock();
        total.budgeted.device_bytes += own.budgeted.device_bytes;
        total.budgeted.ram_bytes += own.budgeted.ram_bytes;
        total.upkeep_bytes += own.upkeep_bytes;
        Reservation {
            total: self.total.clone(),
            own,
        }
    }

    /// Of the device and of RAM together.
    pub fn bytes(&self) -> u64 {
        let total = *self.total.lock();
        total.budgeted.device_bytes + total.budgeted.ram_bytes + total.upkeep_bytes
    }
}

/// Memory that nothing else is given while this lives.
#[must_use]
pub(crate) struct Reservation {
    total: Arc<Mutex<Reserved>>,
    own: Reserved,
}

impl Drop for Reservation {
    fn drop(&mut self) {
        let mut total = self.total.lock();
        total.budgeted.device_bytes -= self.own.budgeted.device_bytes;
        total.budgeted.ram_bytes -= self.own.budgeted.ram_bytes;
        total.upkeep_bytes -= self.own.upkeep_bytes;
    }
}

impl Worker {
    /// Takes `need` of the budget, or fails with [`ErrorKind::Full`].
    pub(crate) fn reserve(&self, need: Need) -> Result<Reservation> {
        let _deciding = self.ledger.deciding.lock();
        need.check(&self.room())?;
        Ok(self.ledger.enter(Reserved {
            budgeted: need,
            upkeep_bytes: 0,
        }))
    }

    /// Takes `bytes` of the allowance, or all of it. What others have taken too comes out of the budget.
    pub(crate) fn reserve_for_upkeep(&self, bytes: u64) -> Reservation {
        self.ledger.enter(Reserved {
            budgeted: Need::default(),
            upkeep_bytes: bytes.min(self.upkeep_allowance_bytes()),
        })
    }

    pub(crate) fn upkeep_allowance_bytes(&self) -> u64 {
        let ram_bytes = match self.hardware.device.kind() {
            DeviceKind::Cpu => self.usable_bytes.lock().unwrap_or(0),
            DeviceKind::Gpu => self.hardware.ram_bytes,
        };
        ram_bytes / UPKEEP_SHARE
    }

    /// What reservations take of the budget, and what they leave of the allowance.
    pub(crate) fn reserved(&self) -> (Need, u64) {
        let (total, allowed) = (*self.ledger.total.lock(), self.upkeep_allowance_bytes());
        let mut budgeted = total.budgeted;
        budgeted.ram_bytes += total.upkeep_bytes.saturating_sub(allowed);
        (budgeted, allowed.saturating_sub(total.upkeep_bytes))
    }
}

//! Work that comes after queries: training, building, compacting.
//!
//! It runs on `threads` that `pause` for reads, with `memory` that is reserved for it. Where several
//! workers could do it, `spare` finds the least busy.

mod memory;
mod pause;
mod spare;
mod threads;

pub(crate) use memory::{Ledger, Need, Reservation};
pub(crate) use pause::Foreground;
pub(crate) use threads::in_pool;

//! The path of a write, and the rules that make it visible. `docs/storage.md` gives them in prose.
//!
//! `submit` forwards a write to the primary, and `load` does so for one in bulk. There `queue` holds
//! it, `draft` and `quota` admit it into an entry, `commit` stores the entry, and `push` hands each
//! member its part. Every worker runs `apply`, which writes the `rows`; `follow` keeps its lease,
//! and `membership` its place. A job writes a new collection as `unfinished`.

mod apply;
mod collections;
mod commit;
mod draft;
mod follow;
mod load;
mod membership;
mod push;
mod queue;
mod quota;
mod rows;
mod submit;
mod unfinished;

use std::time::Duration;

pub(crate) use queue::WriteQueue;
pub(crate) use rows::{Rows, write_rows};
pub(crate) use unfinished::Unfinished;

/// How long a worker may answer after it asked the store and found no newer entry.
pub const LEASE: Duration = Duration::from_secs(2);
/// The wait that outlasts any lease, though clocks differ in rate by a ninth.
pub const OUTLAST_LEASE: Duration = Duration::from_millis(2250);
/// How often the lease is renewed, and what has failed is tried again.
pub(crate) const RENEWAL: Duration = Duration::from_secs(1);

//! One worker's rows of one collection, and search over them.
//!
//! A [`Collection`] is a short list of immutable parts, each sorted by id. A write adds a part
//! without codes, a piece of the *tail*, and masks the older rows of its ids. [`Collection::fold`]
//! rewrites parts in the background. A filter masks more rows, in [`Collection::passing`]. This
//! crate never asks which device it has.

mod asked;
mod attention;
mod carve;
mod collection;
mod contents;
mod curve;
mod exact;
mod fold;
mod frozen;
pub mod hnsw;
pub mod ivf;
mod mapped;
mod part;
mod payload;
mod policy;
mod search;
mod shards;
mod space;
mod steer;
mod table;
mod trials;
mod turns;
mod write;

pub use attention::Attend;
pub use collection::{Collection, Options, Stats};
pub use frozen::{Frozen, Toil};
pub use search::Aim;
pub use shards::Shards;
pub use turns::Halt;

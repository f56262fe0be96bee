//! The words that every part of Sheaf shares: plain data and pure functions.
//!
//! This crate knows neither Kubernetes, nor gRPC, nor a device.

mod bitmap;
mod error;
mod id;
mod layout;
pub mod limits;
pub mod memory;
mod metric;
mod point;
mod query;
mod snapshot;
mod top_k;

pub use bitmap::Bitmap;
pub use error::{Error, ErrorKind, Result};
pub use id::{PointId, ShardId};
pub use layout::{Holder, Layout};
pub use metric::{Metric, VectorSpec};
pub use point::{Payload, Point, Points};
pub use query::{Include, Query, ScoredPoint, Target};
pub use snapshot::Snapshot;
pub use top_k::{Hit, merge_top_k};

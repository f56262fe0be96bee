//! The words that every part of Sheaf shares: plain data and pure functions.
//!
//! This crate knows neither Kubernetes, nor gRPC, nor a device.

mod attention;
mod bitmap;
mod codes;
mod edge;
mod error;
mod filter;
pub mod gnn;
mod id;
mod indexing;
pub mod job;
mod key_path;
mod layout;
pub mod limits;
pub mod memory;
mod metric;
mod point;
mod quantization;
mod query;
mod rewiring;
mod schema;
mod scroll;
mod snapshot;
mod top_k;
mod update;
mod wiring;

pub use attention::{Attended, Attention, check_heads};
pub use bitmap::Bitmap;
pub use codes::Codes;
pub use edge::Edge;
pub use error::{Error, ErrorKind, Result};
pub use filter::{Area, Condition, Filter, Place, Range, Term, Test, TextMatch};
pub use id::{PointId, ShardId};
pub use indexing::{IndexKind, Indexing, RECALLS, Share, check_recall};
pub use key_path::{KeyPath, Step};
pub use layout::{Holder, Layout};
pub use metric::{Metric, VectorSpec};
pub use point::{Payload, Point, Points};
pub use quantization::Quantization;
pub use query::{Group, Grouping, Include, Query, Ranking, ScoredPoint, Strategy, Target};
pub use rewiring::Rewiring;
pub use schema::{AliasChange, PayloadIndex, Schema, SchemaChange, Split, Tokenizer};
pub use scroll::{Facet, Number, Order, OrderBy, Page, Scroll};
pub use snapshot::Snapshot;
pub use top_k::{Hit, merge_top_k};
pub use update::{PayloadEdit, Selection, Update};
pub use wiring::Wiring;

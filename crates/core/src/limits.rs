//! The limits that a user can meet. `docs/limits.md` lists them.

use crate::{Error, Result};

/// Dimensions of a vector.
pub const MAX_DIMENSIONS: usize = 65_536;
/// Results of one query.
pub const MAX_K: usize = 10_000;
/// Queries in one request.
pub const MAX_QUERIES: usize = 10_000;
/// Results of all the queries in one request.
pub const MAX_RESULTS: usize = 1_000_000;
/// Bytes of one request's body.
pub const MAX_REQUEST_BYTES: usize = 64 << 20;
/// Bytes of vectors and payloads in one answer.
pub const MAX_ANSWER_BYTES: usize = 256 << 20;
/// Bytes of one point's payload.
pub const MAX_PAYLOAD_BYTES: usize = 16 << 20;
/// Collections of one index.
pub const MAX_COLLECTIONS: usize = 1_000;
/// Bytes of a collection's name.
pub const MAX_NAME_BYTES: usize = 255;
/// Shards of an index, unless it is created with another number.
pub const DEFAULT_SHARDS: u32 = 256;
/// Shards of an index.
pub const MAX_SHARDS: u32 = 4_096;
/// Copies of each shard.
pub const MAX_REPLICAS: u32 = 8;
/// Snapshots of one index.
pub const MAX_SNAPSHOTS: usize = 1_000;
/// Workers of an index, in all its rings.
pub const MAX_WORKERS: usize = 256;

/// Checks a collection's name by Qdrant's rule.
pub fn check_collection_name(name: &str) -> Result<()> {
    if !(1..=MAX_NAME_BYTES).contains(&name.len()) {
        return Err(Error::invalid(format!(
            "a collection's name has 1 to {MAX_NAME_BYTES} bytes, not {}",
            name.len()
        )));
    }
    let forbidden = |c: &char| c.is_control() || r#"<>:"/\|?*"#.contains(*c);
    match name.chars().find(forbidden) {
        None => Ok(()),
        Some(c) => Err(Error::invalid(format!(
            "a collection's name cannot contain {c:?}"
        ))),
    }
}

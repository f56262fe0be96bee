//! The limits that a user can meet. `docs/limits.md` lists them.

use crate::{Error, Result};

/// Dimensions of a vector.
pub const MAX_DIMENSIONS: usize = 65_536;
/// Dimensions of a vector in an IVF index.
pub const MAX_IVF_DIMENSIONS: usize = 8_192;
/// Dimensions of a vector in an HNSW index.
pub const MAX_HNSW_DIMENSIONS: usize = 8_192;
/// Results of one query.
pub const MAX_K: usize = 10_000;
/// Queries in one request.
pub const MAX_QUERIES: usize = 10_000;
/// Results of all the queries in one request.
pub const MAX_RESULTS: usize = 1_000_000;
/// Numbers in the queries of one attention, and in its outputs.
pub const MAX_ATTENTION_NUMBERS: usize = 1 << 22;
/// Bytes of a graph network's model file, which does not hold the weights.
pub const MAX_MODEL_FILE_BYTES: usize = 256 << 10;
/// Layers of a graph network.
pub const MAX_LAYERS: usize = 1_024;
/// Bytes of one request's body.
pub const MAX_REQUEST_BYTES: usize = 64 << 20;
/// Bytes of vectors and payloads in one answer.
pub const MAX_ANSWER_BYTES: usize = 256 << 20;
/// Bytes of one point's payload.
pub const MAX_PAYLOAD_BYTES: usize = 16 << 20;
/// Points of one page of a scroll.
pub const MAX_PAGE_POINTS: usize = 1_000_000;
/// Examples of one recommendation.
pub const MAX_EXAMPLES: usize = 1_000;
/// Updates in one batch.
pub const MAX_UPDATES: usize = 10_000;
/// Bytes of stored vectors and payloads that one step of an edit rewrites.
pub const MAX_EDIT_BYTES: usize = 64 << 20;
/// Points that one step of a delete by filter removes.
pub const MAX_EDIT_POINTS: usize = 1_000_000;
/// Filters inside one another. Deeper ones would pass the limits of JSON and protobuf parsers.
pub const MAX_FILTER_DEPTH: usize = 20;
/// Conditions of a filter, at all depths.
pub const MAX_FILTER_CONDITIONS: usize = 10_000;
/// Ids, values, places and bytes of text that the conditions of a filter list.
pub const MAX_FILTER_VALUES: usize = 1_000_000;
/// Steps of a key path.
pub const MAX_KEY_PATH_STEPS: usize = 64;
/// Payload indexes of one collection.
pub const MAX_PAYLOAD_INDEXES: usize = 100;
/// Bytes of one collection's metadata.
pub const MAX_METADATA_BYTES: usize = 64 << 10;
/// Aliases of one index.
pub const MAX_ALIASES: usize = 10_000;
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

/// Refuses more of `what` than `limit`.
pub fn at_most(what: &str, asked: usize, limit: usize) -> Result<()> {
    if asked > limit {
        let message = format!("{asked} {what} were asked for; the limit is {limit}");
        return Err(Error::invalid(message));
    }
    Ok(())
}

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

//! Shards that a layout brings or takes away, while reads and writes go on.
//!
//! The new holder loads a shard (`arrive`) and then says in the log that it serves it. Only then
//! does the old holder say that it no longer does, and drop the rows (`offer`). Reads follow what
//! members have said, so at every position somebody answers.

mod arrive;
mod offer;

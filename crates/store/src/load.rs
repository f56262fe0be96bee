//! Bulk loads, whose points go into a segment and not through the log.

use std::{collections::BTreeSet, sync::Arc};

use futures::TryStreamExt;
use sheaf_core::{Error, Result, ShardId};
use sheaf_proto::v1::{Load, Segment};

use crate::{
    Row, Sizes, Store, blocking,
    segment::{Builder, keep_newest},
};

/// These segments go with the entries that refer to them: a checkpoint has its own copy of the rows.
pub(crate) const LOADS: &str = "loads";

impl Store {
    /// Writes the segment of the load of this `number`. Where an id repeats, the last row wins.
    pub async fn write_load(
        &self,
        number: u64,
        dimensions: u32,
        mut rows: Vec<Row>,
    ) -> Result<Segment> {
        let whole = Sizes {
            segment_bytes: u64::MAX,
            ..Sizes::default()
        };
        let mut builder = Builder::new(self, LOADS, number, dimensions, whole);
        let built = blocking(move || {
            rows.reverse();
            keep_newest(&mut rows);
            let built = rows.iter().find_map(|row| builder.push(row));
            let built = built.or_else(|| builder.finish());
            built.ok_or_else(|| Error::invalid("a load has no points"))
        });
        let built = built.await?;
        let key = built.segment.key.as_str().into();
        self.upload(&key, built.object).await?;
        Ok(built.segment)
    }

    /// Deletes the segment of a load that was certainly not committed.
    pub async fn discard_load(&self, segment: &Segment) -> Result<()> {
        self.delete(vec![segment.key.as_str().into()]).await
    }

    /// The rows of `shards` in a load that was committed in `slot`.
    pub async fn read_load(
        &self,
        load: &Load,
        slot: u64,
        shards: &Arc<BTreeSet<ShardId>>,
    ) -> Result<Vec<Row>> {
        let rows = self.read_run(load.segment.as_slice(), shards, 4);
        match rows.try_concat().await {
            Err(_) if self.boundary().await?.slot >= slot => Err(self.overtaken()),
            rows => rows,
        }
    }
}

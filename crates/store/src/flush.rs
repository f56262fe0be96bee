//! Making the next checkpoint by adding the log's tail to the last.
//!
//! It goes from store to store, as a merge does, and reads nothing of any worker's memory. New
//! segments carry the number of the checkpoint that they are written for, which keeps garbage
//! collection off them.

use std::collections::BTreeMap;

use futures::{StreamExt, TryStreamExt, stream};
use object_store::path::Path;
use parking_lot::Mutex;
use sheaf_core::{Error, ErrorKind, Result};
use sheaf_proto::v1::{self, Catalog, Listed, Run, Segment, Slice};

use crate::{
    Checkpoint, Row, Sizes, Store, blocking,
    envelope::Kind,
    segment::{Builder, Built, keep_newest},
};

const UPLOADS_AT_ONCE: usize = 16;

/// What the entries after a checkpoint did.
#[derive(Debug, Default)]
pub struct Changes {
    /// The last of those entries.
    pub slot: u64,
    /// The catalog there.
    pub catalog: Catalog,
    /// By collection, in the order of the log.
    pub rows: BTreeMap<u64, Vec<Row>>,
}

/// Segments for the checkpoint after `base`, to which nothing refers yet.
pub(crate) struct Uploads<'a> {
    store: &'a Store,
    base: &'a Checkpoint,
    keys: Mutex<Vec<Path>>,
}

impl Store {
    /// Publishes `base` with `changes`, as one more run in each slice that they touch.
    pub async fn flush(
        &self,
        base: &Checkpoint,
        changes: Changes,
        sizes: Sizes,
        now_seconds: u64,
    ) -> Result<Checkpoint> {
        let (store, before) = (self.clone(), base.clone());
        let (state, built) = blocking(move || Ok(store.add_runs(before, changes, sizes))).await?;
        let uploads = Uploads::new(self, base);
        let each = Vec::from_iter(built.into_iter().map(|built| uploads.add(built)));
        let uploaded = stream::iter(each).buffered(UPLOADS_AT_ONCE);
        match uploaded.try_collect::<Vec<_>>().await {
            Ok(_) => uploads.publish(state, now_seconds).await,
            Err(error) => Err(uploads.abandon(error).await),
        }
    }

    pub(crate) fn builder(
        &self,
        base: &Checkpoint,
        listed: Option<&Listed>,
        sizes: Sizes,
    ) -> Builder {
        let spec = listed.and_then(|listed| listed.spec.as_ref());
        let dimensions = spec.map_or(0, |spec| spec.dimensions);
        Builder::new(
            self,
            Kind::Segment.folder(),
            base.number + 1,
            dimensions,
            sizes,
        )
    }

    fn add_runs(
        &self,
        base: Checkpoint,
        mut changes: Changes,
        sizes: Sizes,
    ) -> (v1::Checkpoint, Vec<Built>) {
        let (mut slices, mut built) = (Vec::new(), Vec::new());
        // A collection that the catalog no longer lists leaves its slices behind.
        for listed in &changes.catalog.collections {
            let mut rows = changes.rows.remove(&listed.stamp).unwrap_or_default();
            rows.reverse();
            keep_newest(&mut rows);
            let own = base.state.slices.iter();
            let mut own = Vec::from_iter(own.filter(|s| s.collection == listed.stamp).cloned());
            if own.is_empty() && !rows.is_empty() {
                own.push(Slice {
                    collection: listed.stamp,
                    end_shard: changes.catalog.shards,
                    ..Slice::default()
                });
            }
            let mut builder = self.builder(&base, Some(listed), sizes);
            for slice in &mut own {
                let edge = |shard| rows.partition_point(|row| row.shard < shard);
                let rows = &rows[edge(slice.first_shard)..edge(slice.end_shard)];
                // A tombstone with nothing under it hides nothing.
                let needed = |row: &&Row| row.values.is_some() || !slice.runs.is_empty();
                let first = built.len();
                built.extend(
                    rows.iter()
                        .filter(needed)
                        .filter_map(|row| builder.push(row)),
                );
                built.extend(builder.finish());
                let segments = built[first..].iter().map(|new: &Built| new.segment.clone());
                slice.runs.extend(run_of(segments.collect()));
            }
            slices.extend(own);
        }
        slices.sort_by_key(|slice| (slice.collection, slice.first_shard));
        let state = v1::Checkpoint {
            slot: changes.slot,
            catalog: Some(changes.catalog),
            slices,
            ..base.state
        };
        (state, built)
    }
}

impl<'a> Uploads<'a> {
    pub fn new(store: &'a Store, base: &'a Checkpoint) -> Self {
        let keys = Mutex::default();
        Self { store, base, keys }
    }

    pub async fn add(&self, Built { segment, object }: Built) -> Result<Segment> {
        let key = Path::from(segment.key.as_str());
        self.keys.lock().push(key.clone());
        self.store.upload(&key, object).await.map(|()| segment)
    }

    /// Takes over the segments of `other`.
    pub fn absorb(&self, other: Self) {
        self.keys.lock().extend(other.keys.into_inner());
    }

    pub async fn publish(self, state: v1::Checkpoint, now_seconds: u64) -> Result<Checkpoint> {
        match self.store.publish(self.base, state, now_seconds).await {
            // Only another's checkpoint proves that ours is not still on its way.
            Err(lost) if lost.kind == ErrorKind::Conflict => Err(self.abandon(lost).await),
            published => published,
        }
    }

    /// Takes the segments back after `error`, so that failing tries do not fill a disk.
    pub async fn abandon(self, error: Error) -> Error {
        // What stays is collected later.
        let _ = self.store.delete(self.keys.into_inner()).await;
        self.store.unless_collected(self.base.number, error).await
    }
}

pub(crate) fn run_of(segments: Vec<Segment>) -> Option<Run> {
    (!segments.is_empty()).then_some(Run { segments })
}

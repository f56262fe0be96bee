//! Making the next checkpoint: by adding the log's tail to the last, or by merging its runs.
//!
//! Both go from store to store, and read nothing of any worker's memory. New segments carry the
//! number of the checkpoint that they are written for, which keeps garbage collection off them.

use std::{collections::BTreeMap, ops::Range, sync::Arc};

use futures::{StreamExt, TryStreamExt, stream};
use object_store::path::Path;
use parking_lot::Mutex;
use sheaf_core::{ErrorKind, Result, ShardId};
use sheaf_proto::v1::{self, Catalog, Listed, Run, Segment, Slice};

use crate::{
    Checkpoint, Row, Sizes, Store, blocking,
    compaction::{next_merge, pieces},
    envelope::Kind,
    segment::{Builder, Built, keep_newest},
};

const UPLOADS_AT_ONCE: usize = 8;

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

/// One try at the checkpoint after `base`.
struct Rewrite<'a> {
    store: &'a Store,
    base: &'a Checkpoint,
    uploaded: Mutex<Vec<Path>>,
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
        let rewrite = Rewrite::new(self, base);
        let uploads = Vec::from_iter(built.into_iter().map(|built| rewrite.upload(built)));
        let uploaded = stream::iter(uploads).buffered(UPLOADS_AT_ONCE);
        let uploaded = uploaded.try_collect::<Vec<_>>().await;
        rewrite.finish(uploaded.map(|_| state), now_seconds).await
    }

    /// Publishes `base` with one slice's runs merged. `None` if no slice needs it.
    pub async fn compact(
        &self,
        base: &Checkpoint,
        sizes: Sizes,
        now_seconds: impl Fn() -> u64,
    ) -> Result<Option<Checkpoint>> {
        let slices = base.state.slices.iter().enumerate();
        let due = slices.filter_map(|(at, slice)| Some((at, slice, next_merge(slice, sizes)?)));
        let Some((at, slice, first)) = due.max_by_key(|(_, slice, _)| slice.runs.len()) else {
            return Ok(None);
        };
        let rewrite = Rewrite::new(self, base);
        let state = rewrite.merge(slice, first, sizes).await.map(|merged| {
            let mut state = base.state.clone();
            state.slices.splice(at..=at, merged);
            state
        });
        rewrite.finish(state, now_seconds()).await.map(Some)
    }

    fn builder(&self, base: &Checkpoint, listed: Option<&Listed>, sizes: Sizes) -> Builder {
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

impl<'a> Rewrite<'a> {
    fn new(store: &'a Store, base: &'a Checkpoint) -> Self {
        let uploaded = Mutex::default();
        Self {
            store,
            base,
            uploaded,
        }
    }

    /// What becomes of `slice` when its runs from `first` on are one.
    async fn merge(&self, slice: &Slice, first: usize, sizes: Sizes) -> Result<Vec<Slice>> {
        let ranges = match first {
            0 => pieces(slice, sizes),
            _ => Vec::from([slice.first_shard..slice.end_shard]),
        };
        let mut merged = Vec::new();
        for shards in ranges {
            let segments = self
                .merge_shards(slice, first, shards.clone(), sizes)
                .await?;
            merged.push(Slice {
                collection: slice.collection,
                first_shard: shards.start,
                end_shard: shards.end,
                runs: (slice.runs[..first].iter().cloned())
                    .chain(run_of(segments))
                    .collect(),
            });
        }
        Ok(merged)
    }

    async fn merge_shards(
        &self,
        slice: &Slice,
        first: usize,
        shards: Range<ShardId>,
        sizes: Sizes,
    ) -> Result<Vec<Segment>> {
        let catalog = self.base.state.catalog.as_ref();
        let listed =
            catalog.and_then(|c| c.collections.iter().find(|c| c.stamp == slice.collection));
        let mut builder = self.store.builder(self.base, listed, sizes);
        let mut rows = (self.store).read_runs(&slice.runs[first..], &Arc::new(shards.collect()));
        let mut segments = Vec::new();
        while let Some(rows) = rows.try_next().await? {
            for row in rows {
                // A tombstone is needed for as long as an older run is left out.
                if (row.values.is_some() || first > 0)
                    && let Some(built) = builder.push(&row)
                {
                    segments.push(self.upload(built).await?);
                }
            }
        }
        if let Some(built) = builder.finish() {
            segments.push(self.upload(built).await?);
        }
        Ok(segments)
    }

    async fn upload(&self, Built { segment, object }: Built) -> Result<Segment> {
        let key = Path::from(segment.key.as_str());
        self.uploaded.lock().push(key.clone());
        self.store.upload(&key, object).await.map(|()| segment)
    }

    /// Publishes `state`, or takes back the uploads where nothing can refer to them.
    async fn finish(&self, state: Result<v1::Checkpoint>, now_seconds: u64) -> Result<Checkpoint> {
        let error = match state {
            Err(error) => self.store.unless_collected(self.base.number, error).await,
            Ok(state) => match self.store.publish(self.base, state, now_seconds).await {
                Err(error) if error.kind != ErrorKind::OutcomeUnknown => error,
                published => return published,
            },
        };
        let uploaded = std::mem::take(&mut *self.uploaded.lock());
        // What stays is collected later. This only keeps failing tries from filling a disk.
        let _ = self.store.delete(uploaded).await;
        Err(error)
    }
}

fn run_of(segments: Vec<Segment>) -> Option<Run> {
    (!segments.is_empty()).then_some(Run { segments })
}

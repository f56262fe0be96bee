//! Making the next checkpoint by merging runs.

use std::{cmp::Reverse, ops::Range, sync::Arc};

use futures::{
    StreamExt, TryStreamExt,
    future::join_all,
    stream::{self, BoxStream},
};
use sheaf_core::{ErrorKind, Result, ShardId};
use sheaf_proto::v1::{Segment, Slice};
use tokio::sync::Semaphore;

use crate::{
    Checkpoint, Row, Sizes, Store,
    compaction::{bytes, next_merge, pieces},
    flush::{Uploads, run_of},
    segment::Built,
};

/// Merges run side by side while their input is no more than this together. A larger one runs alone.
const MEMORY_MIB: u32 = 96;
/// The least that one counts for, which bounds the requests in flight.
const LEAST_MIB: u32 = 8;

/// The runs of the slice at `at`, from `first` on.
#[derive(Clone, Copy)]
struct Due<'a> {
    at: usize,
    slice: &'a Slice,
    first: usize,
}

impl Due<'_> {
    fn bytes(&self) -> u64 {
        bytes(&self.slice.runs[self.first..])
    }
}

impl Checkpoint {
    /// The memory that [`Store::compact`] would take for it; `None` if no merge is due.
    pub fn merge_memory_bytes(&self, sizes: Sizes) -> Option<u64> {
        let due = |slice: &Slice| Some(bytes(&slice.runs[next_merge(slice, sizes)?..]));
        let input_bytes = self
            .state
            .slices
            .iter()
            .filter_map(due)
            .reduce(|a, b| a + b)?;
        Some(input_bytes.min(u64::from(MEMORY_MIB) << 20))
    }
}

impl Store {
    /// Publishes `base` with the merges that are due, up to a slice's worth. `None` if there is none.
    ///
    /// A slice that cannot be merged holds up no other, and is the error once no other is left.
    pub async fn compact(
        &self,
        base: &Checkpoint,
        sizes: Sizes,
        now_seconds: impl Fn() -> u64,
    ) -> Result<Option<Checkpoint>> {
        let slices = base.state.slices.iter().enumerate();
        let due = slices.filter_map(|(at, slice)| {
            next_merge(slice, sizes).map(|first| Due { at, slice, first })
        });
        let mut due = Vec::from_iter(due);
        due.sort_by_key(|due| Reverse(due.slice.runs.len()));
        let (memory, mut fault) = (Semaphore::new(MEMORY_MIB as usize), None);
        while !due.is_empty() {
            let batch = take_batch(&mut due, sizes);
            let merges = batch
                .iter()
                .map(|&due| self.merge(base, due, sizes, &memory));
            let outcomes = join_all(Vec::from_iter(merges)).await;
            let (uploads, mut state) = (Uploads::new(self, base), base.state.clone());
            // From the back, since a slice that splits moves those after it.
            for (Due { at, .. }, outcome) in batch.into_iter().zip(outcomes).rev() {
                match outcome {
                    Ok((slices, own)) => {
                        state.slices.splice(at..=at, slices);
                        uploads.absorb(own);
                    }
                    Err(error) => fault = Some(error),
                }
            }
            if state != base.state {
                return uploads.publish(state, now_seconds()).await.map(Some);
            }
            if fault
                .as_ref()
                .is_some_and(|fault| fault.kind != ErrorKind::Internal)
            {
                break;
            }
        }
        fault.map_or(Ok(None), Err)
    }

    /// What becomes of a slice, and the segments that were written for it.
    async fn merge<'a>(
        &'a self,
        base: &'a Checkpoint,
        due: Due<'_>,
        sizes: Sizes,
        memory: &Semaphore,
    ) -> Result<(Vec<Slice>, Uploads<'a>)> {
        let mib = (due.bytes() >> 20).clamp(LEAST_MIB.into(), MEMORY_MIB.into());
        let _memory = memory.acquire_many(mib as u32).await;
        let Due { slice, first, .. } = due;
        let ranges = match first {
            0 => pieces(slice, sizes),
            _ => vec![Range {
                start: slice.first_shard,
                end: slice.end_shard,
            }],
        };
        let (uploads, mut slices) = (Uploads::new(self, base), Vec::new());
        for shards in ranges {
            // One segment is uploaded while the next is read.
            let built = self.merged_segments(base, due, shards.clone(), sizes);
            let uploaded = built
                .map_ok(|built| uploads.add(built))
                .try_buffered(2)
                .boxed();
            let segments: Vec<Segment> = match uploaded.try_collect().await {
                Ok(segments) => segments,
                Err(error) => return Err(uploads.abandon(error).await),
            };
            let kept = slice.runs[..first].iter().cloned();
            slices.push(Slice {
                collection: slice.collection,
                first_shard: shards.start,
                end_shard: shards.end,
                runs: kept.chain(run_of(segments)).collect(),
            });
        }
        Ok((slices, uploads))
    }

    fn merged_segments(
        &self,
        base: &Checkpoint,
        Due { slice, first, .. }: Due<'_>,
        shards: Range<ShardId>,
        sizes: Sizes,
    ) -> BoxStream<'static, Result<Built>> {
        let mut collections = base.state.catalog.iter().flat_map(|c| &c.collections);
        let listed = collections.find(|listed| listed.stamp == slice.collection);
        let mut builder = self.builder(base, listed, sizes);
        let rows = self.read_runs(&slice.runs[first..], &Arc::new(shards.collect()));
        // A tombstone is needed for as long as an older run is left out.
        let needed = move |row: &&Row| row.values.is_some() || first > 0;
        let then_end = rows.map_ok(Some).chain(stream::iter([Ok(None)]));
        let built = then_end.map_ok(move |rows| {
            let built = match rows {
                Some(rows) => Vec::from_iter(
                    rows.iter()
                        .filter(needed)
                        .filter_map(|row| builder.push(row)),
                ),
                None => Vec::from_iter(builder.finish()),
            };
            stream::iter(built).map(Ok)
        });
        built.try_flatten().boxed()
    }
}

/// Takes the first of `due` that fit in a slice's size, and at least one, in the order of the slices.
fn take_batch<'a>(due: &mut Vec<Due<'a>>, sizes: Sizes) -> Vec<Due<'a>> {
    let mut total = 0;
    let fitting = due.iter().take_while(|due| {
        total += due.bytes();
        total <= sizes.slice_bytes
    });
    let count = fitting.count().max(1);
    let mut batch = Vec::from_iter(due.drain(..count));
    batch.sort_by_key(|due| due.at);
    batch
}

//! Reading several runs as one, in which the newest word on each id stands.

use std::{
    collections::{BTreeSet, VecDeque},
    sync::Arc,
};

use futures::{
    StreamExt, TryStreamExt,
    future::try_join_all,
    stream::{self, BoxStream},
};
use sheaf_core::{Result, ShardId};
use sheaf_proto::v1::Run;

use super::{Row, keep_newest};
use crate::{Checkpoint, Store};

// Requests in flight, which bound a merge's memory. The oldest run has most of the bytes.
const OLDEST_AT_ONCE: usize = 6;
const NEWER_AT_ONCE: usize = 2;

struct Cursor {
    rest: BoxStream<'static, Result<Vec<Row>>>,
    /// Empty after [`Cursor::fill`] only at the end of the run.
    rows: VecDeque<Row>,
}

impl Cursor {
    async fn fill(&mut self) -> Result<()> {
        while self.rows.is_empty()
            && let Some(rows) = self.rest.try_next().await?
        {
            self.rows = rows.into();
        }
        Ok(())
    }
}

impl Store {
    /// The points that `checkpoint` has of one collection's `shards`: each once, and no tombstone.
    pub fn read_points(
        &self,
        checkpoint: &Checkpoint,
        collection: u64,
        shards: &Arc<BTreeSet<ShardId>>,
    ) -> BoxStream<'static, Result<Vec<Row>>> {
        let slices = checkpoint.state.slices.iter();
        let slices = slices.filter(|slice| slice.collection == collection);
        let merged = Vec::from_iter(slices.map(|slice| self.read_runs(&slice.runs, shards)));
        let (store, number) = (self.clone(), checkpoint.number);
        let points = stream::iter(merged).flatten().map_ok(|mut rows| {
            rows.retain(|row| row.values.is_some());
            rows
        });
        let explained = points.or_else(move |error| {
            let store = store.clone();
            async move { Err(store.unless_collected(number, error).await) }
        });
        explained.boxed()
    }

    /// The rows of `shards` in `runs`, which are oldest first.
    pub(crate) fn read_runs(
        &self,
        runs: &[Run],
        shards: &Arc<BTreeSet<ShardId>>,
    ) -> BoxStream<'static, Result<Vec<Row>>> {
        let cursors = runs.iter().enumerate().rev().map(|(age, run)| {
            let at_once = if age == 0 {
                OLDEST_AT_ONCE
            } else {
                NEWER_AT_ONCE
            };
            Cursor {
                rest: self.read_run(&run.segments, shards, at_once),
                rows: VecDeque::new(),
            }
        });
        stream::try_unfold(cursors.collect(), next_rows).boxed()
    }
}

/// Takes from every cursor, newest first, as far as all of them have read.
async fn next_rows(mut cursors: Vec<Cursor>) -> Result<Option<(Vec<Row>, Vec<Cursor>)>> {
    try_join_all(cursors.iter_mut().map(Cursor::fill)).await?;
    cursors.retain(|cursor| !cursor.rows.is_empty());
    let reached = cursors.iter().filter_map(|cursor| cursor.rows.back());
    let Some(bound) = reached.map(Row::key).min() else {
        return Ok(None);
    };
    let mut rows = Vec::new();
    for cursor in &mut cursors {
        let within = cursor.rows.partition_point(|row| row.key() <= bound);
        rows.extend(cursor.rows.drain(..within));
    }
    if cursors.len() > 1 {
        keep_newest(&mut rows);
    }
    // A store that answers at once would otherwise never let another task run.
    tokio::task::yield_now().await;
    Ok(Some((rows, cursors)))
}

//! One holder's share of an attention.

use std::{sync::Arc, time::Duration};

use sheaf_collective::{Operation, Reduction};
use sheaf_core::{Error, PointId, Result, Schema};
use sheaf_index::Collection;
use sheaf_proto::{
    decode_floats,
    v1::{Attend, Read, Scanned, peer_reply::Reply},
};

use super::sums::Sums;
use crate::{
    Worker,
    read::{hits::TopK, holder::ring_error, sieve::Sieve},
};

/// How long the root waits for the slowest holder: longer than that waits for a turn and works.
const MERGE_TIMEOUT: Duration = Duration::from_secs(100);

impl Worker {
    /// Answers another worker.
    pub(in crate::read) async fn take_attention(
        self: &Arc<Self>,
        read: &Read,
        attend: &Attend,
    ) -> Result<Reply> {
        let operation = self.merge_of_sums(attend, self.rank_in(&attend.ring)?)?;
        let _memory = self.attentions.reserve(attend)?;
        let sieve = Sieve::received(read.filter.clone());
        let mine = self.attend_here(read, sieve, attend).await?;
        let merged = operation.merge(attend.root as usize, mine).await;
        merged
            .map(|_| Reply::Scanned(Scanned::default()))
            .map_err(ring_error)
    }

    /// It is made before the work, so that if that fails, what others send for it is dropped. It is
    /// announced, so that the sums of quicker holders do not keep out the hits of searches.
    pub(super) fn merge_of_sums(&self, attend: &Attend, rank: usize) -> Result<Operation> {
        let group = self.group_of(attend.epoch, &attend.ring, rank, &attend.topology)?;
        let operation = group.operation(attend.operation);
        Ok(operation.timeout(MERGE_TIMEOUT).announced())
    }

    /// This worker's own sums.
    pub(super) async fn attend_here(
        self: &Arc<Self>,
        read: &Read,
        sieve: Sieve,
        attend: &Attend,
    ) -> Result<Sums> {
        let mut keys = self.held(read).await?;
        // All collections share one layout, so a value lies on the worker that has its key.
        let mut values = None;
        if let Some(collection) = attend.values {
            let read = Read {
                collection,
                ..read.clone()
            };
            values = Some(self.held(&read).await?.rows);
        }
        let turn = self.attentions.turn(&self.clock).await?;
        // Both are of one moment, however long the shards and the filter then take to narrow the keys.
        keys.rows = Arc::new(keys.rows.at_present());
        let values = values.map(|values| values.at_present());
        let (worker, attend) = (self.clone(), attend.clone());
        keys.with_bounds(&self.clock, turn, move |keys, schema| {
            let _timer = worker.metrics.attention_seconds.start_timer();
            let sums = sums(keys, values.as_ref(), schema, &sieve, &attend)?;
            worker.metrics.attended_points.inc_by(sums.points);
            Ok(sums)
        })
        .await
    }
}

fn sums(
    keys: &Collection,
    values: Option<&Collection>,
    schema: &Schema,
    sieve: &Sieve,
    attend: &Attend,
) -> Result<Sums> {
    let how = sheaf_index::Attend {
        queries: &decode_floats(&attend.queries)?,
        heads: attend.heads as usize,
        scale: attend.scale,
        values,
    };
    let count = how.queries.len() / keys.spec().dimensions;
    let (partial, points) = if attend.top == 0 {
        let passing = keys.passing(&*sieve.filter()?, schema);
        (passing.attend(&how)?, count * passing.len())
    } else {
        let chosen = chosen(attend, count)?;
        let mut ids = chosen.concat();
        ids.sort_unstable();
        ids.dedup();
        // A point may have changed since the search.
        let passing = keys.among(&ids).passing(&*sieve.filter()?, schema);
        passing.attend_among(&how, &chosen)?
    };
    let points = points as u64;
    Ok(Sums { partial, points })
}

/// The ids that each of `count` queries attends to, on any worker.
fn chosen(attend: &Attend, count: usize) -> Result<Vec<Vec<PointId>>> {
    let mut nearest = TopK {
        k: attend.top as usize,
        hits: vec![Vec::new(); count],
    };
    let decoded = nearest.combine(attend.nearest.clone());
    decoded.map_err(Error::internal)?;
    let each = nearest.hits.iter();
    Ok(Vec::from_iter(
        each.map(|hits| hits.iter().map(|hit| hit.id).collect()),
    ))
}

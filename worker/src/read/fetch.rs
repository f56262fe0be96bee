//! Points by id, from the workers that hold them: both the asking and the answering.

use std::{
    collections::{BTreeMap, BTreeSet, HashMap},
    sync::Arc,
};

use bytes::Bytes;
use futures::{TryStreamExt, stream::FuturesUnordered};
use sheaf_core::{Error, Include, Point, PointId, Result};
use sheaf_index::Collection;
use sheaf_proto::{
    decode_floats, decode_id,
    v1::{Fetch, Found, FoundPoint, Wanted, peer_reply::Reply, read::What},
};

use super::size::{self, AnswerSize};
use crate::{Worker, catalog::Listed, peers::unexpected_reply};

/// What to fetch.
#[derive(Default)]
pub(super) struct Wishes {
    pub include: Include,
    /// Each point, and the queries to measure it against, by their place in `queries`, ascending.
    pub points: BTreeMap<PointId, Vec<u32>>,
    pub queries: Bytes,
}

pub(super) struct Fetched {
    pub point: Point,
    /// Of this very version of the point, from each query wished for.
    pub distances: Vec<f32>,
}

impl Worker {
    /// Those of `ids` that exist.
    pub(crate) async fn retrieve(
        self: &Arc<Self>,
        listed: Listed,
        ids: &[PointId],
        include: Include,
    ) -> Result<HashMap<PointId, Point>> {
        let points = ids.iter().map(|&id| (id, Vec::new())).collect();
        let found = self
            .fetch(
                listed,
                &Wishes {
                    include,
                    points,
                    ..Wishes::default()
                },
            )
            .await?;
        Ok(found
            .into_iter()
            .map(|(id, fetched)| (id, fetched.point))
            .collect())
    }

    /// Asks only the workers that hold one of the points.
    pub(super) async fn fetch(
        self: &Arc<Self>,
        listed: Listed,
        wishes: &Wishes,
    ) -> Result<HashMap<PointId, Fetched>> {
        if wishes.points.is_empty() {
            return Ok(HashMap::new());
        }
        if wishes.include.vector {
            size::check(wishes.points.len() * listed.spec.dimensions * size_of::<f32>())?;
        }
        let wanted = |count| {
            let shards = BTreeSet::from_iter(wishes.points.keys().map(|id| id.shard(count)));
            shards.into_iter().collect()
        };
        self.routed(wanted, |plan| async move {
            let mut replies = FuturesUnordered::new();
            for stop in &plan.stops {
                let held = |id: PointId| {
                    stop.shards
                        .binary_search(&id.shard(plan.shard_count))
                        .is_ok()
                };
                replies.push(self.ask_for(&plan, stop, listed, What::Fetch(wishes.of(held))));
            }
            let (mut points, mut size) = (HashMap::new(), self.answers.start());
            while let Some(reply) = replies.try_next().await? {
                let Reply::Found(found) = reply else {
                    return Err(unexpected_reply().into());
                };
                for mut found in found.points {
                    let distances = std::mem::take(&mut found.distances);
                    let point = Point::try_from(found)?;
                    size.add(&point)?;
                    points.insert(point.id, Fetched { point, distances });
                }
            }
            Ok(points)
        })
        .await
    }
}

impl Wishes {
    /// The request for the points that pass `held`.
    fn of(&self, held: impl Fn(PointId) -> bool) -> Fetch {
        let points = self.points.iter().filter(|&(&id, _)| held(id));
        let points = points.map(|(id, queries)| Wanted {
            id: id.to_bytes().into(),
            queries: queries.clone(),
        });
        Fetch {
            points: points.collect(),
            vector: self.include.vector,
            payload: self.include.payload,
            queries: self.queries.clone(),
        }
    }
}

/// A holder's answer to `fetch`.
pub(super) fn answer(rows: &Collection, fetch: &Fetch, mut size: AnswerSize) -> Result<Reply> {
    let (spec, queries) = (rows.spec(), decode_floats(&fetch.queries)?);
    let queries = rows.normalized(&queries);
    let include = Include {
        vector: fetch.vector || !queries.is_empty(),
        payload: fetch.payload,
    };
    let mut points = Vec::new();
    for wanted in &fetch.points {
        let Some(mut point) = rows.get(&[decode_id(&wanted.id)?], include).pop() else {
            continue;
        };
        let distances = wanted.queries.iter().map(|&at| {
            let query = queries.chunks_exact(spec.dimensions).nth(at as usize)?;
            Some(sheaf_kernels::distance(
                spec.metric,
                query,
                point.vector.as_ref()?,
            ))
        });
        let distances: Option<_> = distances.collect();
        let distances =
            distances.ok_or_else(|| Error::internal("a fetch names a query that it lacks"))?;
        point.vector = point.vector.filter(|_| fetch.vector);
        size.add(&point)?;
        points.push(FoundPoint {
            distances,
            ..point.into()
        });
    }
    Ok(Reply::Found(Found { points }))
}

//! Attention over all shards. Each holder attends over its own rows, in `share`, and the ring merges
//! their `sums` by log-sum-exp.
//!
//! With `top`, an ordinary search first finds each query's nearest points on the whole ring.

mod room;
mod share;
mod sums;

use std::sync::Arc;

use futures::future::{try_join, try_join_all};
use sheaf_collective::Reduction;
use sheaf_core::{Attended, Attention, Error, Result};
use sheaf_kernels::attention::Partial;
use sheaf_proto::{
    encode_floats,
    v1::{Attend, read::What},
};

pub(crate) use self::room::AttentionRoom;
use self::sums::Sums;
use super::{
    batch::{capacity, class_of},
    dress::MAX_SEARCHES,
    hits::TopK,
    holder::ring_error,
    retry::{Failed, Plan},
    ring::every_shard,
    sieve::Sieve,
    targets::blocking_if,
};
use crate::{
    Worker,
    catalog::Listed,
    peers::{blame, unknown_call},
};

/// Up to so many numbers, a change of threads costs more than checking or copying them.
const SMALL_NUMBERS: usize = 1 << 14;

impl Worker {
    pub(crate) async fn attend(
        self: &Arc<Self>,
        listed: Listed,
        request: &Arc<Attention>,
    ) -> Result<Attended> {
        let catalog = self.view().catalog;
        let values = request
            .values
            .as_deref()
            .map(|name| catalog.collection(name));
        let values = values.transpose()?.unwrap_or(listed);
        let numbers = request.queries.len() * listed.spec.dimensions.max(values.spec.dimensions);
        let is_large = numbers > SMALL_NUMBERS;
        let (given, is_small) = (request.clone(), Sieve::are_small([&request.filter]));
        let (mut attend, sieve) = blocking_if(is_large || !is_small, move || {
            let attend = Attend {
                scale: given.check(&listed.spec, values.spec.dimensions)?,
                heads: given.heads as u32,
                queries: encode_floats(&given.queries.concat()),
                query_count: given.queries.len() as u32,
                values: Some(values.stamp).filter(|&stamp| stamp != listed.stamp),
                value_dimensions: values.spec.dimensions as u32,
                top: given.top.unwrap_or(0) as u32,
                ..Attend::default()
            };
            Ok((attend, Sieve::new(Arc::new(given.filter.clone()))?))
        })
        .await?;
        let _memory = self.attentions.reserve(&attend)?;
        let mut searches = 0;
        let sums = loop {
            let mut chosen = 0;
            if let Some(top) = request.top {
                let nearest = self.nearest(listed, &sieve, request, top).await?;
                chosen = nearest.hits.iter().map(Vec::len).sum();
                let encode = move || Ok(nearest.encode());
                attend.nearest = blocking_if(chosen > SMALL_NUMBERS, encode).await?;
            }
            let attempt = |plan| self.attend_over(plan, listed, &sieve, &attend);
            let sums = self.routed(every_shard, attempt).await.map_err(explained)?;
            searches += 1;
            // A point that went after the search has left its place to another.
            if sums.points >= chosen as u64 {
                break sums;
            }
            if searches == MAX_SEARCHES {
                let has_rows = |query| sums.partial.has_rows(query);
                if (0..request.queries.len()).all(has_rows) {
                    break sums;
                }
                return Err(Error::unavailable("the nearest points keep being deleted"));
            }
        };
        let is_filtered = !sieve.passes_all();
        blocking_if(is_large, move || answer(&sums.partial, is_filtered)).await
    }

    /// The `top` hits of each query, in batches that other clients' queries may join.
    async fn nearest(
        &self,
        listed: Listed,
        sieve: &Sieve,
        request: &Attention,
        top: usize,
    ) -> Result<TopK> {
        let aim = self.view().catalog.aim(listed.stamp, request.recall, None);
        let mut hits = Vec::with_capacity(request.queries.len());
        for queries in request.queries.chunks(capacity(listed, class_of(top))) {
            let found = self.search_batched(listed, sieve, queries.concat(), top, aim);
            hits.extend(found.await?);
        }
        hits.iter_mut().for_each(|hits| hits.truncate(top));
        Ok(TopK { k: top, hits })
    }

    async fn attend_over(
        self: &Arc<Self>,
        plan: Arc<Plan>,
        listed: Listed,
        sieve: &Sieve,
        attend: &Attend,
    ) -> Result<Sums, Failed> {
        let (ring, own) = self.ring_over(&plan.stops);
        let rank = own.unwrap_or(plan.stops.len());
        let attend = &Attend {
            epoch: plan.epoch,
            operation: self.store.random_id(),
            root: rank as u32,
            topology: (self.config.settings.topology.or_mesh(ring.len())).to_string(),
            ring,
            ..attend.clone()
        };
        let read = |stop| plan.read(stop, listed, sieve, What::Attend(attend.clone()));
        let mine = async {
            let Some(own) = own else {
                return Ok(Sums::empty(attend));
            };
            let read = read(&plan.stops[own]);
            let mine = self.attend_here(&read, sieve.clone(), attend).await;
            mine.map_err(|error| Failed::answer(&self.me, blame(&self.me, error)))
        };
        if attend.ring.len() == 1 {
            return mine.await;
        }
        let operation = self.merge_of_sums(attend, rank)?;
        let others = plan.stops.iter().filter(|stop| !self.is_me(&stop.member));
        // Sums travel over the ring. These calls carry the queries out, and failures back.
        let calls = Vec::from_iter(others.map(|stop| self.ask(&stop.member, read(stop))));
        let root = async {
            operation.merge(rank, mine.await?).await.map_err(|fault| {
                let at_fault = attend.ring.iter().find(|it| it.worker == fault.peer);
                Failed::answer(at_fault.unwrap_or(&self.me), ring_error(fault))
            })
        };
        let (_, merged) = try_join(try_join_all(calls), root).await?;
        Ok(merged.ok_or_else(|| Error::internal("the root of a merge has no result"))?)
    }
}

/// Tells a worker that is too old from one that is broken.
fn explained(error: Error) -> Error {
    match error.message.strip_suffix(&unknown_call().message) {
        Some(worker) => Error::unavailable(format!(
            "{worker}it is of an older release, which lacks attention; finish the upgrade"
        )),
        None => error,
    }
}

fn answer(partial: &Partial, is_filtered: bool) -> Result<Attended> {
    let queries = || 0..partial.queries();
    if !queries().all(|query| partial.has_rows(query)) {
        return Err(Error::invalid(match is_filtered {
            true => "there is nothing to attend to: no point passes the filter",
            false => "there is nothing to attend to: the collection is empty",
        }));
    }
    Ok(Attended {
        outputs: Vec::from_iter(queries().map(|at| partial.output(at).collect())),
        log_sum_exp: Vec::from_iter(queries().map(|at| partial.log_sum_exp(at).collect())),
    })
}

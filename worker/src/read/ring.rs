//! Asking a route's workers. A read has all shards, or is an error that names the worker at fault.

use std::sync::Arc;

use futures::future::{try_join, try_join_all};
use sheaf_core::{Hit, Result, ShardId};
use sheaf_proto::{
    encode_floats,
    v1::{Empty, Scan, peer_reply::Reply, read::What},
};

use super::{
    hits::TopK,
    holder::ring_error,
    retry::{Failed, Plan},
    route::Stop,
};
use crate::{
    Worker,
    catalog::Listed,
    peers::{blame, unexpected_reply},
};

fn every_shard(count: u32) -> Vec<ShardId> {
    (0..count).collect()
}

impl Worker {
    /// The `k` best hits of each query, from one scan on each holder and one reduce.
    pub(super) async fn search(
        self: &Arc<Self>,
        listed: Listed,
        queries: &[f32],
        k: usize,
    ) -> Result<Vec<Vec<Hit>>> {
        let scan = &Scan {
            k: k as u32,
            queries: encode_floats(queries),
            ..Scan::default()
        };
        let count = queries.len() / listed.spec.dimensions;
        let attempt = |plan| self.search_over(plan, listed, scan, count);
        self.routed(every_shard, attempt).await
    }

    async fn search_over(
        self: &Arc<Self>,
        plan: Arc<Plan>,
        listed: Listed,
        scan: &Scan,
        count: usize,
    ) -> Result<Vec<Vec<Hit>>, Failed> {
        let mut stops: Vec<&Stop> = plan.stops.iter().collect();
        // The asker is the root. Turning the ring to it keeps every worker's neighbours.
        let own = stops.iter().position(|stop| self.is_me(&stop.member));
        stops.rotate_left(own.unwrap_or(0));
        let others = &stops[usize::from(own.is_some())..];
        let members = others.iter().map(|stop| &stop.member);
        let scan = Scan {
            epoch: plan.epoch,
            operation: self.store.random_id(),
            ring: [&self.me].into_iter().chain(members).cloned().collect(),
            ..scan.clone()
        };
        let read = |stop| plan.read(stop, listed, What::Scan(scan.clone()));
        // Hits travel over the ring. These calls carry the queries out, and failures back.
        let calls = Vec::from_iter(others.iter().map(|stop| self.ask(&stop.member, read(stop))));
        let root = async {
            let mine = match own {
                Some(_) => self.scan(&read(stops[0]), &scan).await,
                None => Ok(TopK {
                    k: scan.k as usize,
                    hits: vec![Vec::new(); count],
                }),
            };
            let mine = mine.map_err(|error| Failed::answer(&self.me, blame(&self.me, error)))?;
            self.merge_over_ring(&scan, 0, mine).await.map_err(|fault| {
                let at_fault = scan.ring.iter().rfind(|member| member.worker == fault.peer);
                Failed::answer(at_fault.unwrap_or(&self.me), ring_error(fault))
            })
        };
        Ok(try_join(try_join_all(calls), root).await?.1.hits)
    }

    pub(crate) async fn count(self: &Arc<Self>, listed: Listed) -> Result<u64> {
        self.routed(every_shard, |plan| async move {
            let ask = |stop| self.ask_for(&plan, stop, listed, What::Count(Empty {}));
            let replies = try_join_all(Vec::from_iter(plan.stops.iter().map(ask))).await?;
            let counts = replies.into_iter().map(|reply| match reply {
                Reply::Count(count) => Ok(count),
                _ => Err(unexpected_reply().into()),
            });
            counts.sum()
        })
        .await
    }

    pub(super) async fn ask_for(
        self: &Arc<Self>,
        plan: &Plan,
        stop: &Stop,
        listed: Listed,
        what: What,
    ) -> Result<Reply, Failed> {
        self.ask(&stop.member, plan.read(stop, listed, what)).await
    }
}

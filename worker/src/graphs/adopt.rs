//! Giving rows that have arrived the links that were stored for them, before a fold builds any.

use std::{collections::BTreeSet, sync::Arc};

use futures::{StreamExt, TryStreamExt, stream};
use sheaf_core::{Error, ErrorKind, Result, ShardId};
use sheaf_index::{
    Collection,
    hnsw::{MIN_ROWS, Saved},
};
use sheaf_store::{GraphListing, GraphName, blocking};

use super::{
    choice::{Candidate, Choice, is_worth},
    named_graphs, stored, unlinked_rows,
};
use crate::{Worker, catalog::Stamp};

const HEADS_AT_ONCE: usize = 16;
/// The heads that are read for one collection. A worker has about ten graphs at most.
const MAX_HEADS: usize = 4_096;

/// One listing, or its failure, for all collections of a round. It is made when it is first needed.
pub(crate) type Listed = Option<Result<GraphListing>>;

impl Worker {
    /// Adopts what the store has for the rows of `shards` in `body`. An error may pass.
    pub(crate) async fn adopt_graphs(
        self: &Arc<Self>,
        stamp: Stamp,
        body: &Arc<Collection>,
        shards: &BTreeSet<ShardId>,
        listed: &mut Listed,
    ) -> Result<()> {
        // A graph that is missing has most likely been superseded since the listing.
        for _ in 0..2 {
            if body.wiring().is_none() || unlinked_rows(body) < MIN_ROWS {
                break;
            }
            let listing = match listed {
                Some(listing) => listing,
                None => listed.insert(self.store.list_graphs().await),
            };
            let listing = listing.as_ref().map_err(Error::clone)?;
            let lost = self.adopt_listed(stamp, body, shards, listing).await?;
            if lost.is_empty() {
                break;
            }
            for (name, why) in lost {
                tracing::warn!("cannot use a stored graph: {why}");
                self.metrics.graph_failures.inc();
                // A build may give the same graph again, which must not count as stored. If this
                // fails, the next reader tries.
                let _ = self.store.discard_graph(name).await;
            }
            *listed = None;
        }
        Ok(())
    }

    /// Gives the graphs that were found missing or damaged.
    async fn adopt_listed(
        self: &Arc<Self>,
        stamp: Stamp,
        body: &Arc<Collection>,
        shards: &BTreeSet<ShardId>,
        listing: &GraphListing,
    ) -> Result<Vec<(GraphName, Error)>> {
        let (mut candidates, mut lost) = (Vec::new(), Vec::new());
        let heads = stream::iter(promising(stamp, body, listing)).map(|name| async move {
            let head = self.store.read_graph_head(name).await;
            head.map(|head| (name, head))
        });
        let heads: Vec<_> = heads.buffered(HEADS_AT_ONCE).try_collect().await?;
        for (name, head) in heads {
            match head {
                Ok(head) => candidates.push(Candidate {
                    name,
                    head,
                    holders: listing[&name].holders.clone(),
                }),
                Err(why) => lost.push((name, why)),
            }
        }
        if candidates.is_empty() {
            return Ok(lost);
        }
        let lacking = self.rows_by_shard(body, shards).await?;
        let mut choice = Choice::new(self.holder(), candidates, lacking);
        while let Some(candidate) = choice.next(unlinked_rows(body)) {
            match self.adopt_candidate(body, &candidate).await? {
                Ok(rows) => choice.note(&candidate, rows),
                Err(why) => lost.push((candidate.name, why)),
            }
        }
        Ok(lost)
    }

    /// For each shard of the index its rows in `body`, or 0 if it is not `wanted`.
    async fn rows_by_shard(
        &self,
        body: &Arc<Collection>,
        wanted: &BTreeSet<ShardId>,
    ) -> Result<Vec<usize>> {
        let (body, wanted) = (body.clone(), wanted.clone());
        let shards = self.view.borrow().catalog.shards;
        blocking(move || {
            let mut rows = vec![0; shards as usize];
            body.try_for_each(|id, _, _| {
                rows[id.shard(shards) as usize] += 1;
                Ok(())
            })?;
            let kept = |(shard, rows)| if wanted.contains(&shard) { rows } else { 0 };
            Ok((0..).zip(rows).map(kept).collect())
        })
        .await
    }

    /// The rows that got their links from it. The inner error is the graph's own.
    async fn adopt_candidate(
        self: &Arc<Self>,
        body: &Arc<Collection>,
        Candidate { name, head, .. }: &Candidate,
    ) -> Result<Result<usize>> {
        let saved = match stored::read(&self.store, *name, head).await? {
            Ok(saved) => saved,
            Err(lost) => return Ok(Err(lost)),
        };
        let (worker, body) = (self.clone(), body.clone());
        let adopted = self.in_background(move || worker.adopt_saved(&body, &saved));
        match adopted.await {
            Err(wrong) if wrong.kind == ErrorKind::Invalid => Ok(Err(wrong.context(name))),
            adopted => adopted.map(Ok),
        }
    }

    fn adopt_saved(&self, body: &Collection, saved: &Saved) -> Result<usize> {
        let (rows, mut adopted) = (saved.ids.len(), 0);
        // With less memory than its writer had, it takes more than one part.
        while is_worth(rows - adopted, rows) {
            // The rows are copied out of pieces that stay on disk for the sake of other graphs' rows.
            let stats = body.stats();
            let row_bytes = stats.disk_bytes / (stats.live_rows + stats.masked_rows).max(1) as u64;
            let is_tight = |room_bytes| room_bytes < row_bytes * (rows - adopted) as u64;
            while self.room().disk_bytes.is_some_and(is_tight) && body.shed_masked()? {}

            match body.adopt(saved)? {
                0 => break,
                more => adopted = rows.min(adopted + more),
            }
            self.count_linked_rows(body);
        }
        self.metrics.graphs_adopted.inc_by((adopted > 0).into());
        Ok(adopted)
    }
}

/// The graphs that could help `body`, by their names alone. That bounds the memory that one can take.
fn promising(stamp: Stamp, body: &Collection, listing: &GraphListing) -> Vec<GraphName> {
    let (own, wiring, rows) = (
        named_graphs(stamp, body),
        body.wiring(),
        unlinked_rows(body),
    );
    let is_promising = |name: &GraphName| {
        (name.collection, Some(name.wiring())) == (stamp, wiring)
            && is_worth(rows, name.rows)
            && !own.contains_key(name)
    };
    // One without a head is being written or deleted.
    let names = listing.iter().filter(|it| it.1.has_head).map(|it| *it.0);
    names.rev().filter(is_promising).take(MAX_HEADS).collect()
}

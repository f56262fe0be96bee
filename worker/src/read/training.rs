//! A training, as a read: each holder of one route brings a sample of its rows.

use std::sync::Arc;

use futures::future::{try_join, try_join_all};
use sheaf_core::{Error, ErrorKind, Holder, Result};
use sheaf_index::ivf::{Learnt, Recipe};
use sheaf_proto::v1::{Read, Room, Train, read::What};

use super::{
    retry::{Failed, Plan},
    ring::every_shard,
    sieve::Sieve,
};
use crate::{
    Worker,
    background::Reservation,
    catalog::{Catalog, Listed},
    peers::blame,
};

/// The space of short vectors has up to so many dimensions.
const SHORT_SPACE: usize = 64;
/// A worker may bring this many rows, however little RAM it has.
const MIN_SAMPLE_ROWS: u64 = 1_024;

impl Worker {
    /// Has the least busy ring train together. The same `seed` picks the same sample.
    pub(crate) async fn train(
        self: &Arc<Self>,
        listed: Listed,
        recipe: Recipe,
        seed: u64,
    ) -> Result<Learnt> {
        let shards = self.view().catalog.shards;
        let fits = |holder: &Holder, room: &Room| {
            let bytes = sample_bytes(recipe, sample_rows(recipe, holder.shards.len(), shards));
            let short = || Error::new(ErrorKind::Full, "it has no room for a whole sample");
            (bytes <= room.upkeep_bytes).then_some(()).ok_or_else(short)
        };
        // Where no ring has the memory for a whole sample, any trains on a smaller one.
        let spare = match self.spare_rings(fits).await {
            Ok(spare) => spare,
            Err(_) => (self.spare_rings(|_, _| Ok(())).await).unwrap_or_default(),
        };
        let replicas =
            |catalog: &Catalog| [&spare[..], &catalog.replicas_from(&self.me.worker)].concat();
        let attempt = |plan| self.train_over(plan, listed, recipe, seed);
        self.routed_by(replicas, every_shard, attempt).await
    }

    async fn train_over(
        self: &Arc<Self>,
        plan: Arc<Plan>,
        listed: Listed,
        recipe: Recipe,
        seed: u64,
    ) -> Result<Learnt, Failed> {
        let (ring, own) = self.ring_over(&plan.stops);
        let train = Train {
            epoch: plan.epoch,
            operation: self.store.random_id(),
            topology: (self.config.settings.topology.or_mesh(ring.len())).to_string(),
            ring,
            spec: Some(recipe.spec.into()),
            quantization: recipe.quantization.to_string(),
            lists: recipe.lists as u32,
            seed,
        };
        let read = |stop| plan.read(stop, listed, &Sieve::default(), What::Train(train.clone()));
        let others = plan.stops.iter().filter(|stop| !self.is_me(&stop.member));
        let calls = Vec::from_iter(others.map(|stop| self.ask(&stop.member, read(stop))));
        let own = own.map(|own| read(&plan.stops[own]));
        // Every member learns the same, so the asker keeps its own.
        let learnt = async {
            let learnt = self.train_as_asked(own.as_ref(), &train).await;
            learnt.map_err(|error| Failed::from(blame(&self.me, error)))
        };
        Ok(try_join(try_join_all(calls), learnt).await?.1)
    }

    /// This worker's part in `train`, with a sample of the shards of `read`, or with none.
    pub(super) async fn train_as_asked(
        self: &Arc<Self>,
        read: Option<&Read>,
        train: &Train,
    ) -> Result<Learnt> {
        let rank = self.rank_in(&train.ring)?;
        let group = self.group_of(train.epoch, &train.ring, rank, &train.topology)?;
        let recipe = Recipe {
            spec: train.spec.clone().unwrap_or_default().try_into()?,
            quantization: train.quantization.parse()?,
            lists: train.lists.max(1) as usize,
        };
        let trained = async {
            let sample = match read {
                Some(read) => self.sample(read, recipe, train.seed).await?,
                None => (Vec::new(), self.reserve_for_upkeep(0)),
            };
            self.train_in(group, train.operation, recipe, sample).await
        };
        tokio::select! {
            biased;
            () = self.stopped.cancelled() => {}
            _ = self.view.when(|view| view.leaving) => {}
            trained = trained => return trained,
        }
        Err(Error::unavailable("the worker is stopping"))
    }

    /// These shards' share of the rows that `recipe` asks for, and the memory to train on them.
    async fn sample(
        self: &Arc<Self>,
        read: &Read,
        recipe: Recipe,
        seed: u64,
    ) -> Result<(Vec<f32>, Reservation)> {
        let held = self.held(read).await?;
        let share = sample_rows(recipe, read.shards.len(), self.view().catalog.shards);
        let most = (self.upkeep_allowance_bytes() / sample_bytes(recipe, 1)).max(MIN_SAMPLE_ROWS);
        let count = share.min(most as usize);
        let reserved = self.reserve_for_upkeep(sample_bytes(recipe, count));
        self.metrics.balance.training_samples.inc();
        let draw = move || Ok((held.run(|rows, _| rows.sample(count, seed)), reserved));
        self.in_background(draw).await
    }
}

/// The rows that a holder of `held` out of `shards` brings.
fn sample_rows(recipe: Recipe, held: usize, shards: u32) -> usize {
    (recipe.sample_rows() * held).div_ceil(shards.max(1) as usize)
}

/// What so many `rows` take, with their image in the model's space.
fn sample_bytes(recipe: Recipe, rows: usize) -> u64 {
    (rows * 2 * recipe.spec.dimensions.max(SHORT_SPACE) * size_of::<f32>()) as u64
}

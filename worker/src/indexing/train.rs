//! The primary's work: finding the collections that need other codes, and committing those.
//!
//! Two workers that do it at once only waste time, and whatever is committed is judged anew.

use std::{collections::BTreeSet, sync::Arc, time::Duration};

use futures::future::try_join_all;
use sheaf_core::{Codes, Error, ErrorKind, IndexKind, Result, Wiring, memory::DeviceKind};
use sheaf_index::ivf::{Learnt, Recipe};
use sheaf_proto::v1::{
    Empty, Member, ModelRef, SetModel, SetVerdict, Stock, operation::Kind, peer_reply::Reply,
    peer_request::Call,
};
use sheaf_store::blocking;

use super::{
    auto::Hearing,
    decide::{Change, Holding, Reason, Survey},
    stored,
};
use crate::{
    Worker,
    catalog::{Catalog, Listed, Stamp, Verdict},
    peers::{blame, unexpected_reply},
    view::View,
};

/// The least time between two rounds, and the most. Drift and room change without an entry.
const TICKS: (Duration, Duration) = (Duration::from_secs(1), Duration::from_secs(10));
/// The pause after a failure, which doubles with each further one.
const PAUSES: (Duration, Duration) = (Duration::from_secs(5), Duration::from_secs(300));
/// A trial whose worker is unavailable is held again until the pause is this long: three times.
const TRIAL_PAUSE: Duration = Duration::from_secs(20);
/// The silence after which a round gives up on a worker.
const PATIENCE: Duration = Duration::from_secs(8);

/// What the primary has yet to do for one collection.
#[derive(Clone, Default)]
pub(super) struct Pending {
    pub is_training: bool,
    /// Why the last try failed.
    pub fault: Option<Error>,
    /// Why the codes that are wanted cannot be had.
    pub obstacle: Option<Error>,
    pause: Duration,
    not_before: Duration,
}

type Stocks = Vec<(Member, Stock)>;

/// What an edit must change to make a training pointless.
fn wish(catalog: &Catalog) -> impl PartialEq + Send + Sync + use<> {
    (catalog.indexing().kind, catalog.indexing().quantization)
}

impl Worker {
    pub(crate) async fn keep_trained(self: Arc<Self>) {
        let mut wished = wish(&self.view().catalog);
        loop {
            if !self.is_trainer(&self.view()) {
                self.models.pending.lock().clear();
                self.view.when(|view| self.is_trainer(view)).await;
            }
            let View {
                position, catalog, ..
            } = self.view();
            if wished != wish(&catalog) {
                self.models.pending.lock().clear();
                wished = wish(&catalog);
            }
            (self.models.pending.lock()).retain(|&stamp, _| catalog.name_of(stamp).is_some());
            // A worker that does not answer is soon marked out, and then no longer asked.
            if let Ok(stocks) = self.take_stock().await {
                for (name, &listed) in catalog.published() {
                    // A training may take long, so the next one starts from fresh figures.
                    if self.look_after(name, listed, &stocks).await {
                        break;
                    }
                }
            }
            self.clock.sleep(TICKS.0).await;
            let changed = self.view.when(|view| view.position != position);
            self.clock.within(TICKS.1 - TICKS.0, changed).await;
        }
    }

    fn is_trainer(&self, view: &View) -> bool {
        let catalog = &view.catalog;
        let is_flat = catalog.indexing().kind == IndexKind::Flat && catalog.is_exact();
        !is_flat && self.is_primary(view) && !view.leaving
    }

    /// What each member holds, if together they serve every shard.
    async fn take_stock(self: &Arc<Self>) -> Result<Stocks> {
        let catalog = self.serving().await?.catalog;
        let served = BTreeSet::from_iter(catalog.seats.iter().flat_map(|seat| &*seat.serves));
        if served.len() < catalog.shards as usize {
            return Err(Error::unavailable("some shards are not being served"));
        }
        let members = Vec::from_iter(catalog.seats.iter().map(|seat| seat.member.clone()));
        try_join_all(Vec::from_iter(
            members.into_iter().map(|it| self.stock_of(it)),
        ))
        .await
    }

    pub(crate) async fn stock_of(self: &Arc<Self>, member: Member) -> Result<(Member, Stock)> {
        let call = self.call_while_alive(&member, Call::TakeStock(Empty {}), PATIENCE);
        match call.await.map_err(|error| error.naming(&member))?? {
            Reply::Stock(stock) => Ok((member, stock)),
            _ => Err(unexpected_reply()),
        }
    }

    /// `None` if a holder has not heard of the collection or of its model, or cannot tell its room.
    fn survey_of(&self, listed: Listed, stocks: &Stocks) -> Option<Survey> {
        let catalog = self.view().catalog;
        let holders = stocks.iter().filter(|(_, stock)| stock.shards > 0);
        let holdings = holders.map(|(member, stock)| {
            let mut items = stock.collections.iter();
            let item = *items.find(|item| item.collection == listed.stamp)?;
            (item.model == catalog.model_number(listed.stamp)).then(|| Holding {
                worker: member.worker.clone(),
                device: match stock.on_gpu {
                    true => DeviceKind::Gpu,
                    false => DeviceKind::Cpu,
                },
                shards: stock.shards,
                utilization: stock.utilization.unwrap_or(1.0),
                item,
            })
        });
        let holdings: Vec<_> = holdings.collect::<Option<_>>()?;
        (!holdings.is_empty()).then(|| Survey {
            indexing: catalog.indexing_of(listed.stamp),
            spec: listed.spec,
            model: catalog.models.get(&listed.stamp).cloned(),
            graphs: catalog.wiring(listed.stamp),
            verdict: catalog.verdicts.get(&listed.stamp).cloned(),
            max_exact_rows: self.config.settings.max_exact_rows,
            shards: catalog.shards,
            logged_bytes: catalog.logged_bytes,
            is_loading: catalog.is_loading(),
            holdings,
        })
    }

    fn pending<T>(&self, collection: Stamp, change: impl FnOnce(&mut Pending) -> T) -> T {
        change(self.models.pending.lock().entry(collection).or_default())
    }

    /// Makes the change that one collection needs, if it may be tried now. True if it was.
    async fn look_after(self: &Arc<Self>, name: &str, listed: Listed, stocks: &Stocks) -> bool {
        let (stamp, wished) = (listed.stamp, wish(&self.view().catalog));
        let Some(survey) = self.survey_of(listed, stocks) else {
            return false;
        };
        let (change, obstacle) = survey.decide();
        let change = self.pending(stamp, |pending| {
            if let (None, Some(obstacle)) = (&pending.obstacle, &obstacle) {
                tracing::warn!("`{name}` keeps its codes: {obstacle}");
            }
            pending.obstacle = obstacle;
            pending.fault.take_if(|_| change.is_none());
            let change = change.filter(|_| self.clock.now() >= pending.not_before);
            pending.is_training = matches!(change, Some(Change::Train(..) | Change::Try(_)));
            change
        });
        let Some(change) = change else {
            return false;
        };
        let is_pointless = |view: &View| {
            wish(&view.catalog) != wished
                || !view.bodies.contains_key(&stamp)
                || !self.is_trainer(view)
        };
        let changed = async {
            let (recipe, reason) = match change.clone() {
                Change::Train(recipe, reason) => (recipe, reason),
                Change::ToExact => {
                    tracing::info!("`{name}` returns to exact search");
                    return self.set_model(stamp, None, None).await;
                }
                Change::ToGraphs(wiring) => {
                    tracing::info!("`{name}` gets graphs of {wiring}");
                    return self.set_model(stamp, None, Some(wiring)).await;
                }
                Change::Rule(verdict) => return self.set_verdict(name, stamp, verdict).await,
                Change::Try(hearing) => {
                    let verdict = tokio::select! {
                        biased;
                        _ = self.view.when(is_pointless) => return Ok(()),
                        verdict = self.hear(stamp, hearing, stocks) => verdict?,
                    };
                    return self.set_verdict(name, stamp, Some(verdict)).await;
                }
            };
            let Recipe {
                quantization,
                lists,
                ..
            } = recipe;
            tracing::info!("training {lists} lists of {quantization} for `{name}`: {reason}");
            let seed = stamp ^ survey.model.as_ref().map_or(0, |it| it.stored.number);
            let learnt = tokio::select! {
                biased;
                _ = self.view.when(is_pointless) => return Ok(()),
                learnt = self.train(listed, recipe, seed) => learnt?,
            };
            self.adopt(listed, &survey, learnt).await
        };
        let fault = changed.await.err();
        let fault =
            fault.map(|why| why.context(format_args!("cannot change the model of `{name}`")));
        if let Some(fault) = &fault {
            tracing::warn!("{fault}");
            self.metrics.training_failures.inc();
        }
        // A model that keeps being lost is not trained again without a pause either.
        let is_setback = fault.is_some() || matches!(change, Change::Train(_, Reason::Lost));
        self.pending(stamp, |pending| {
            pending.pause = match is_setback {
                true => (2 * pending.pause).clamp(PAUSES.0, PAUSES.1),
                false => Duration::ZERO,
            };
            // It sits out the next round, so that it starves no other collection.
            // A verdict is acted on at once, since memory may be running out.
            let rest = match change {
                Change::Rule(_) | Change::Try(_) => Duration::ZERO,
                _ => 2 * TICKS.0,
            };
            pending.not_before = self.clock.now() + pending.pause.max(rest);
            (pending.is_training, pending.fault) = (false, fault);
        });
        true
    }

    /// Has the trial of `hearing` held by its worker. After an error it is to be held again.
    async fn hear(
        self: &Arc<Self>,
        stamp: Stamp,
        hearing: Hearing,
        stocks: &Stocks,
    ) -> Result<Verdict> {
        let timings = async {
            let mut members = stocks.iter().map(|(member, _)| member);
            let member = members.find(|member| member.worker == hearing.worker);
            let member = member.ok_or_else(|| Error::internal("its worker is not a member"))?;
            let call = self.call_while_alive(member, Call::Trial(hearing.trial(stamp)), PATIENCE);
            match call.await.map_err(|error| error.naming(member))? {
                Ok(Reply::Timings(timings)) => Ok(timings),
                Ok(_) => Err(unexpected_reply()),
                Err(error) => Err(blame(member, error)),
            }
        };
        // A verdict stands for long, so a worker's restart must not bring one.
        let may_retry = self.pending(stamp, |pending| pending.pause < TRIAL_PAUSE);
        match timings.await {
            Err(error) if error.kind == ErrorKind::Unavailable && may_retry => Err(error),
            timings => Ok(hearing.verdict(timings)),
        }
    }

    async fn set_verdict(
        self: &Arc<Self>,
        name: &str,
        collection: Stamp,
        verdict: Option<Verdict>,
    ) -> Result<()> {
        if let Some(Verdict { kind, reason, .. }) = &verdict {
            tracing::info!("`Auto` chooses {kind} for `{name}`: {reason}");
        }
        let set = SetVerdict {
            collection,
            verdict: verdict.map(Into::into),
        };
        self.reach(self.submit(Kind::SetVerdict(set)).await?).await
    }

    /// Stores and commits what was `learnt` after `survey`.
    async fn adopt(
        self: &Arc<Self>,
        listed: Listed,
        survey: &Survey,
        learnt: Learnt,
    ) -> Result<()> {
        // Writes have gone on, and were charged at the old codes.
        let now = self.survey_of(listed, &self.take_stock().await?);
        let now = now.ok_or_else(|| Error::unavailable("a worker cannot tell what room it has"))?;
        now.check_room(Codes::Ivf(learnt.quantization))?;

        let number = self.view().catalog.last_model + 1;
        let (quantization, lists) = (learnt.quantization.to_string(), learnt.lists() as u32);
        let encoded = blocking(move || Ok(stored::encode(&learnt))).await?;
        let model = ModelRef {
            number,
            key: self.store.write_model(number, encoded).await?,
            quantization,
            lists,
            rows: survey.rows(),
            logged_bytes: survey.logged_bytes,
        };
        self.set_model(listed.stamp, Some(model), None).await?;
        self.metrics.trainings.inc();
        Ok(())
    }

    async fn set_model(
        self: &Arc<Self>,
        collection: Stamp,
        model: Option<ModelRef>,
        wiring: Option<Wiring>,
    ) -> Result<()> {
        let set = SetModel {
            collection,
            model: model.clone(),
            wiring: wiring.map(Into::into),
        };
        match (self.submit(Kind::SetModel(set)).await, model) {
            (Ok(slot), _) => self.reach(slot).await,
            (Err(error), Some(model)) if error.kind == ErrorKind::Conflict => {
                // If this fails too, garbage collection takes it in time.
                let _ = self.store.discard_model(&model).await;
                Err(error)
            }
            (Err(error), _) => Err(error),
        }
    }
}

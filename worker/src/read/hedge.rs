//! Sending a batch to a second ring: because the first is late, or to measure a ring that gets none.
//!
//! The copy that loses is left to finish, since a scan cannot be stopped and its time is worth knowing.

use std::{future::pending, sync::Arc, time::Duration};

use futures::future::{Either, select};

use super::{
    retry::{Failed, Plan},
    ring::{Answer, Batch, every_shard},
};
use crate::Worker;

/// A batch is never late before this. The timer counts milliseconds.
const MIN_PATIENCE: Duration = Duration::from_millis(2);
/// How long a copy that nobody waits for may run, beyond twice its predicted time.
const LINGER: Duration = Duration::from_secs(1);

impl Worker {
    /// One attempt at `batch`, over `plan`. A failure is always that of `plan`.
    pub(super) async fn search_hedged(
        self: &Arc<Self>,
        plan: Arc<Plan>,
        batch: &Arc<Batch>,
    ) -> Result<Answer, Failed> {
        self.metrics.balance.count_route(plan.replica);
        if !plan.stops.iter().all(|stop| stop.has_alternative) {
            return self.search_over(&plan, batch).await;
        }
        let patience = (self.balancer.0.lock()).patience(&plan.workers(), &batch.shape);
        let mut first = Box::pin(self.search_measured(plan.clone(), batch.clone()));
        self.probe(&plan, batch);
        let other = tokio::select! {
            biased;
            answer = &mut first => return answer,
            other = self.until_worth_hedging(&plan, batch, patience) => other,
        };
        self.metrics.balance.hedges.inc();
        let second = Box::pin(self.search_measured(other.clone(), batch.clone()));
        match select(first, second).await {
            Either::Left((Ok(answer), second)) => {
                self.linger(second, &other, batch);
                Ok(answer)
            }
            Either::Right((Ok(answer), first)) => {
                self.metrics.balance.hedges_won.inc();
                self.linger(first, &plan, batch);
                Ok(answer)
            }
            Either::Left((Err(failed), second)) => second.await.or(Err(failed)),
            Either::Right((Err(_), first)) => first.await,
        }
    }

    /// A plan for the hedge, once `plan` is late, and if the budget allows. Otherwise it never ends.
    async fn until_worth_hedging(
        &self,
        plan: &Plan,
        batch: &Batch,
        patience: Option<Duration>,
    ) -> Arc<Plan> {
        let (began, Some(patience)) = (self.clock.now(), patience) else {
            return pending().await;
        };
        self.clock.sleep(patience.max(MIN_PATIENCE)).await;
        let replicas = self.replicas_for(&self.view().catalog, None);
        if let Some(other) = self.plan_beside(plan, &replicas) {
            // A ring that is slower still is no help yet.
            self.clock
                .sleep_until(began + self.predict(&other, batch))
                .await;
            if self.balancer.0.lock().may_hedge() {
                return other;
            }
        }
        pending().await
    }

    /// A whole ring of `replicas` that shares no worker with `plan`.
    fn plan_beside(&self, plan: &Plan, replicas: &[u32]) -> Option<Arc<Plan>> {
        let (view, mut avoided) = (self.view(), self.contacts.shunned());
        avoided.extend(plan.workers());
        let other = Plan::new(&view, replicas, &every_shard(plan.shard_count), &avoided);
        let mut other = other.ok().filter(|other| other.replica.is_some())?;
        (other.stops.iter_mut()).for_each(|stop| stop.has_alternative = true);
        Some(Arc::new(other))
    }

    fn probe(self: &Arc<Self>, plan: &Plan, batch: &Arc<Batch>) {
        let rings = self.rings(&self.view().catalog);
        let stale = (self.balancer.0.lock()).probe(&rings, &batch.shape, self.clock.now());
        if let Some(other) = stale.and_then(|replica| self.plan_beside(plan, &[replica])) {
            self.metrics.balance.probes.inc();
            let copy = self.search_measured(other.clone(), batch.clone());
            self.linger(copy, &other, batch);
        }
    }

    fn predict(&self, plan: &Plan, batch: &Batch) -> Duration {
        let time = (self.balancer.0.lock()).predict(&plan.workers(), &batch.shape);
        time.unwrap_or_default()
    }

    fn linger(&self, copy: impl Future + Send + 'static, plan: &Plan, batch: &Batch) {
        let (clock, limit) = (self.clock, LINGER + 2 * self.predict(plan, batch));
        self.spawn(async move { drop(clock.within(limit, copy).await) });
    }
}

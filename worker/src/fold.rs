//! Background work on the rows: tails go to the device, payload indexes are built, masked rows give
//! their memory back, and small graphs join large ones.

use std::{future::pending, sync::Arc, time::Duration};

use sheaf_core::{Result, Schema};
use sheaf_index::Collection;

use crate::{
    Worker,
    catalog::Stamp,
    graphs::Pace,
    view::{Bodies, View},
};

/// The wait after a write, so that a burst of small writes becomes one part.
const GATHER: Duration = Duration::from_millis(100);
/// The wait after a failure. The rows stay searchable meanwhile, from the tail.
const RETRY: Duration = Duration::from_secs(5);
/// Graphs are not consolidated while more than one row in so many waits for a fold.
const BACKLOG_SHARE: usize = 8;

/// Work on one collection, given its schema and the RAM for payload indexes. False if there was none.
type Step = fn(&Collection, &Schema, u64) -> Result<bool>;

/// What came of a step for each collection.
#[derive(Clone, Copy, Default)]
struct Outcome {
    worked: bool,
    failed: bool,
}

#[derive(Default)]
struct Consolidation {
    pace: Pace,
    /// Whether the last try found nothing to do, and no row has changed since.
    is_done: bool,
}

impl View {
    /// Whether `body` still holds the collection's rows. Another does, once shards have come or gone.
    pub(crate) fn has_body(&self, stamp: Stamp, body: &Arc<Collection>) -> bool {
        let own = self.bodies.get(&stamp);
        own.is_some_and(|own| Arc::ptr_eq(own, body))
    }
}

impl Worker {
    pub(crate) async fn fold_tails(self: Arc<Self>) {
        let mut consolidation = Consolidation::default();
        loop {
            let (view, hindrance) = self.follow_models().await;
            let mut bodies = Bodies::clone(&view.bodies);
            bodies.retain(|&stamp, _| hindrance.allows(stamp));
            let round = self.fold_round(&view, bodies, &mut consolidation);
            let (outcome, is_waiting) = tokio::select! {
                biased;
                outcome = round => outcome,
                never = self.retire_replaced(&view.bodies) => never,
            };
            // Nothing that keeps rows in memory is held through a wait.
            let View { position, held, .. } = { view };
            if outcome.worked {
                continue;
            }
            if outcome.failed {
                self.clock.sleep(RETRY).await;
                continue;
            }
            let retry = (is_waiting || hindrance.may_pass()).then_some(RETRY);
            let rest = consolidation.pace.due_at().saturating_sub(self.clock.now());
            let rest = (!consolidation.is_done).then_some(rest);
            // A move changes the rows without advancing the position.
            let changed =
                |view: &View| view.position != position || !Arc::ptr_eq(&view.held, &held);
            match retry.into_iter().chain(rest).min() {
                Some(wait) => drop(self.clock.within(wait, self.view.when(changed)).await),
                None => drop(self.view.when(changed).await),
            }
            self.clock.sleep(GATHER).await;
        }
    }

    /// Also says whether any collection waits for its stored graphs.
    async fn fold_round(
        self: &Arc<Self>,
        view: &View,
        mut bodies: Bodies,
        consolidation: &mut Consolidation,
    ) -> (Outcome, bool) {
        let waiting = self.adopt_for_held(view, &bodies).await;
        bodies.retain(|stamp, _| !waiting.contains(stamp));
        let mut outcome = self
            .step_each(view, &bodies, Collection::fold_and_index)
            .await;

        let (pace, began) = (&mut consolidation.pace, self.clock.now());
        pace.watch(view.catalog.logged_bytes, began);
        if outcome.worked {
            pace.disturb(began);
        }
        bodies.retain(|_, body| body.wiring().is_some() && !has_backlog(body));
        consolidation.is_done = bodies.is_empty();
        if !bodies.is_empty() && began >= pace.due_at() {
            let Outcome { worked, failed } =
                self.step_each(view, &bodies, Collection::consolidate).await;
            pace.worked(began, self.clock.now(), failed);
            consolidation.is_done = !worked && !failed;
            self.metrics.consolidations.inc_by(worked.into());
            outcome.worked |= worked;
        }
        (outcome, !waiting.is_empty())
    }

    /// One step for each collection in turn, so that a busy one starves no other.
    async fn step_each(self: &Arc<Self>, view: &View, bodies: &Bodies, step: Step) -> Outcome {
        let spare = self.ledger.rewrite.clone().lock_owned().await;
        let (worker, bodies, catalog) = (self.clone(), bodies.clone(), view.catalog.clone());
        let steps = self.in_background(move || {
            let _spare = spare;
            let steps = bodies.iter().map(|(&stamp, body)| {
                let room_bytes = worker.ram_room_bytes().unwrap_or(0);
                let done = step(body, &catalog.schema(stamp), room_bytes);
                worker.count_linked_rows(body);
                match done {
                    // It was cut short, and the body's successor is due at once.
                    Err(_) if !worker.view.borrow().has_body(stamp, body) => Ok(true),
                    done => done,
                }
            });
            Ok(Vec::from_iter(steps))
        });
        let steps = steps.await.unwrap_or_else(|error| vec![Err(error)]);
        for error in steps.iter().filter_map(|step| step.as_ref().err()) {
            tracing::warn!("cannot move rows to the device: {error}");
            self.metrics.fold_failures.inc();
        }
        Outcome {
            worked: steps.contains(&Ok(true)),
            failed: steps.iter().any(Result::is_err),
        }
    }

    /// Cuts the work on each of `bodies` short once it has been replaced or dropped. A graph can take
    /// minutes to build, and would reach no reader. It never ends.
    async fn retire_replaced<T>(&self, bodies: &Bodies) -> T {
        let mut current = Vec::from_iter(bodies);
        while !current.is_empty() {
            let differs = |view: &View| current.iter().any(|it| !view.has_body(*it.0, it.1));
            let view = self.view.when(differs).await;
            let replaced = current.extract_if(.., |it| !view.has_body(*it.0, it.1));
            replaced.for_each(|(_, body)| body.retire());
        }
        pending().await
    }
}

fn has_backlog(body: &Collection) -> bool {
    let stats = body.stats();
    (stats.tail_rows + stats.outdated_rows) * BACKLOG_SHARE > stats.live_rows
}

//! What Kubernetes and the operator do: start workers, stop them, and propose layouts.

use std::{collections::BTreeSet, sync::Arc, time::Duration};

use sheaf_core::{Holder, Layout};
use tokio::time::{sleep, timeout};

use crate::{
    dice::{self, chance, within},
    executor::now,
    plan::Climate,
    tally::Event,
    trace::{count, judge, note},
    world::{Life, Process, World},
};

/// How long a cluster may take to get anything done, once faults have ended. A worker that kept
/// being marked out waits up to 30 s before it joins again.
pub const RECOVERY: Duration = Duration::from_secs(60);

// As `sheaf-worker` stops.
const SERVE_ON: Duration = Duration::from_secs(2);
const DRAIN: Duration = Duration::from_secs(10);

/// Tries until `attempt` succeeds, which it must within [`RECOVERY`].
pub async fn eventually(mut attempt: impl AsyncFnMut() -> Result<(), String>) {
    let (deadline, mut pause) = (now() + RECOVERY, Duration::from_millis(20));
    while let Err(why) = attempt().await {
        if now() > deadline {
            judge(
                "progress",
                Err(format!("after {RECOVERY:?} of calm, {why}")),
            );
        }
        sleep(pause).await;
        pause = (2 * pause).min(Duration::from_secs(1));
    }
}

impl World {
    pub fn names(&self) -> Vec<String> {
        Vec::from_iter((0..self.plan.workers).map(|number| format!("w{number}")))
    }

    pub fn start_missing(self: &Arc<Self>, names: &[String]) {
        for name in names.iter().filter(|name| self.bearer(name).is_none()) {
            self.start(name);
        }
    }

    pub fn layout(&self) -> Option<Layout> {
        self.history.lock().model.layout.clone()
    }

    pub fn lacks_a_holder(&self) -> bool {
        let mut holders = self.layout().into_iter().flat_map(|layout| layout.holders);
        holders.any(|holder| self.bearer(&holder.worker).is_none())
    }

    /// Any layout, or the one in force with a single shard moved.
    pub fn next_layout(&self) -> Layout {
        let (before, plan) = (self.layout(), &self.plan);
        let epoch = before.as_ref().map_or(0, |before| before.epoch) + 1;
        if let Some(mut layout) = before.filter(|_| chance(0.3)) {
            let shard = dice::below(plan.shards as usize) as u32;
            let taker = dice::pick(&layout.holders).unwrap();
            for holder in (layout.holders.iter_mut()).filter(|it| it.replica == taker.replica) {
                holder.shards.remove(&shard);
                holder
                    .shards
                    .extend((holder.worker == taker.worker).then_some(shard));
            }
            return Layout { epoch, ..layout };
        }
        let mut names = self.names();
        dice::shuffle(&mut names);
        let replicas = within(plan.least_replicas as u64..=names.len().min(3) as u64) as usize;
        if chance(0.4) {
            names.truncate(within(replicas as u64..=names.len() as u64) as usize);
        }
        let holders = names.into_iter().enumerate().map(|(at, worker)| Holder {
            worker,
            replica: (at % replicas) as u32,
            shards: BTreeSet::new(),
        });
        let mut holders = Vec::from_iter(holders);
        for replica in 0..replicas {
            let ring = Vec::from_iter((replica..holders.len()).step_by(replicas));
            for shard in 0..plan.shards {
                holders[dice::pick(&ring).unwrap()].shards.insert(shard);
            }
        }
        Layout {
            epoch,
            shards: plan.shards,
            holders,
        }
    }

    /// Proposes `layout` through any worker.
    pub async fn propose(&self, layout: Layout) -> Result<(), String> {
        let mut living = self.living();
        living.retain(|process| !process.is(Life::Stopping));
        let process = dice::pick(&living).ok_or("no worker runs")?;
        note!("{} is asked for epoch {}", process.pid, layout.epoch);
        let proposal = process.run(
            async move |worker| worker.propose_layout(layout).await,
            true,
        );
        match timeout(RECOVERY, proposal).await {
            Ok(Ok(result)) => result.map_err(|why| format!("a layout is refused: {why}")),
            _ => Err("a layout is not answered".into()),
        }
    }

    /// Waits until each holder serves what the layout gives it, and nobody serves anything else.
    pub async fn settle(&self) {
        eventually(async || self.is_settled()).await;
    }

    pub fn is_settled(&self) -> Result<(), String> {
        let layout = self.layout().ok_or("there is no layout")?;
        if self.lacks_a_holder() {
            return Err("a holder does not run".into());
        }
        for process in self.living() {
            let report = process.worker().unwrap().report();
            let is_settled = self.history.lock().has_member(&process)
                && report.layout.as_ref().map(|it| it.epoch) == Some(layout.epoch)
                && (report.not_ready.is_empty() || layout.holder(&process.name).is_none())
                && (report.arriving_shards, report.leaving_shards) == (0, 0);
            if !is_settled {
                return Err(format!("{} has not settled: {report:?}", process.pid));
            }
        }
        Ok(())
    }

    /// A planned stop.
    pub async fn stop(self: &Arc<Self>, process: &Process) {
        if !process.is(Life::Running) {
            return;
        }
        note!("{} is told to stop", process.pid);
        count(Event::PlannedStop);
        // Requests go on arriving until the Service has heard.
        sleep(SERVE_ON.mul_f64(dice::fraction())).await;
        if !process.is(Life::Running) {
            return;
        }
        *process.life.lock() = Life::Stopping;
        let deadline = now() + DRAIN;
        while Arc::strong_count(&process.requests) > 1 && now() < deadline {
            sleep(Duration::from_millis(50)).await;
        }
        if self.plan.climate != Climate::Wild {
            self.catch_requests_in_flight().await;
        }
        note!("{} hands over", process.pid);
        let leave = async |worker: Arc<sheaf_worker::Worker>| {
            worker.leave().await;
            worker.stop();
        };
        if process.run(leave, false).await.is_ok() && process.is_alive() {
            note!("{} exits", process.pid);
            self.end(process, Life::Exited);
        }
    }
}

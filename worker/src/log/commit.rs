//! Committing one entry at a time, and answering its writers.

use std::{sync::Arc, time::Duration};

use sheaf_core::{Error, ErrorKind, Result};
use sheaf_proto::v1::{Member, Push, Write};
use sheaf_store::{Commit, blocking};
use tokio::sync::{Semaphore, oneshot};

use super::{
    OUTLAST_LEASE,
    draft::{Draft, is_for_clients},
    queue::{Waiting, WaitingWrites},
    quota::Quota,
};
use crate::{Worker, catalog::stamp};

/// Slots that one batch may lose to other writers before it is refused.
const MAX_RACES: usize = 1_000;
/// Entries that may be on their way to members while the next is committed. Beyond, the queue fills.
const MAX_UNPUSHED: usize = 4;

struct Committed {
    slot: u64,
    verdicts: Vec<Result<()>>,
    /// Empty if every write was refused.
    pushes: Vec<(Member, Push)>,
}

impl Worker {
    pub(crate) async fn commit_writes(self: Arc<Self>, mut waiting: WaitingWrites) {
        let (mut quota, unpushed) = (Quota::default(), Arc::new(Semaphore::new(MAX_UNPUSHED)));
        while let Some(batch) = waiting.next_batch().await {
            let writes = batch.iter().map(|waiting| waiting.write.clone()).collect();
            let Committed {
                slot,
                verdicts,
                pushes,
            } = match self.commit(writes, &mut quota).await {
                Ok(committed) => committed,
                Err(error) => {
                    batch.into_iter().for_each(|w| w.answer(Err(error.clone())));
                    continue;
                }
            };
            let mut patient = Vec::new();
            for (waiting, verdict) in batch.into_iter().zip(verdicts) {
                match verdict {
                    Ok(()) if !waiting.write.asynchronous => patient.push(waiting),
                    verdict => waiting.answer(verdict.map(|()| slot)),
                }
            }
            if pushes.is_empty() {
                continue;
            }
            // `Sync` writes keep the pace of the slowest member, unless that has fallen silent.
            let members = pushes.iter().map(|(member, _)| member);
            let others = Vec::from_iter(members.filter(|member| !self.is_me(member)).cloned());
            let (paced, (done, rooms)) = (!patient.is_empty(), oneshot::channel());
            let (worker, place) = (self.clone(), unpushed.clone().acquire_owned().await);
            self.spawn(async move {
                let pushed = worker.push(slot, pushes).await;
                drop((place, done.send(pushed.rooms)));
                worker.acknowledge(patient, slot, pushed.visible_at).await;
            });
            if paced {
                tokio::select! {
                    biased;
                    rooms = rooms => quota.hear(self.clock.now(), rooms.unwrap_or_default()),
                    () = self.until_any_is_suspect(&others) => {}
                }
            }
            // The next draft starts from this entry.
            let applied = self.view.when(|view| view.position >= slot);
            self.clock.within(OUTLAST_LEASE, applied).await;
        }
    }

    /// Answers `batch` once its entry is visible. The next entry does not wait for that.
    async fn acknowledge(&self, batch: Vec<Waiting>, slot: u64, visible_at: Duration) {
        if batch.iter().any(|waiting| is_for_clients(&waiting.write)) {
            self.clock.sleep_until(visible_at).await;
        }
        batch
            .into_iter()
            .for_each(|waiting| waiting.answer(Ok(slot)));
    }

    /// Whether `writes` were sent here before another worker became the primary. A writer that has
    /// to catch up before each try may never win against it, so their senders had better ask again.
    fn are_misdirected(&self, writes: &[Write]) -> bool {
        let view = self.view();
        let outdated = |write: &Write| {
            is_for_clients(write) && stamp(write.position + 1, 0) <= view.catalog.arranged
        };
        !self.is_primary(&view) && writes.iter().all(outdated)
    }

    async fn commit(
        self: &Arc<Self>,
        writes: Arc<[Write]>,
        quota: &mut Quota,
    ) -> Result<Committed> {
        quota.refusal = None;
        if writes.iter().any(is_for_clients) {
            self.refresh(quota).await;
        }
        for race in 0..MAX_RACES {
            // A refusal must not rest on an old view, and a store that is down should refuse a
            // write plainly, before its outcome can become unknown.
            if race > 0
                || self.is_current(&self.view(), Duration::ZERO).is_err()
                || self.position() < self.store.boundary_slot()
            {
                self.catch_up().await?;
            }
            if race > 0 && self.are_misdirected(&writes) {
                return Err(Error::unavailable("another worker has become the primary"));
            }
            let (worker, before, writes) = (self.clone(), quota.clone(), writes.clone());
            let draft = blocking(move || Draft::new(&worker, before, &writes)).await?;
            let Draft {
                slot,
                verdicts,
                record,
                pushes,
                quota: after,
            } = draft;
            let Some(record) = record else {
                return Ok(Committed {
                    slot,
                    verdicts,
                    pushes,
                });
            };
            let start = self.clock.now();
            let outcome = self.store.commit(slot, &record).await;
            let in_doubt = |error: &Error| error.kind == ErrorKind::OutcomeUnknown;
            let failed_at = outcome
                .as_ref()
                .is_err_and(in_doubt)
                .then(|| self.clock.now());
            *self.commit_failed_at.lock() = failed_at;
            match outcome {
                Ok(Commit::Won) => {
                    let seconds = (self.clock.now() - start).as_secs_f64();
                    self.metrics.commit_seconds.observe(seconds);
                    self.metrics
                        .committed_bytes
                        .inc_by(record.body.len() as u64);
                    *quota = after;
                    return Ok(Committed {
                        slot,
                        verdicts,
                        pushes,
                    });
                }
                Ok(Commit::Lost) => self.metrics.lost_races.inc(),
                // Without the upserts, the rest may still fit.
                Err(full) if full.kind == ErrorKind::Full && quota.refusal.is_none() => {
                    quota.refusal = Some(full);
                }
                Err(error) => return Err(error),
            }
        }
        Err(Error::new(
            ErrorKind::Busy,
            "other writers keep taking the log's next slot",
        ))
    }
}

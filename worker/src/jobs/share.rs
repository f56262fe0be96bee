//! A member's share of a job, from its enlisting until it is released or forsaken.

use std::{collections::BTreeMap, sync::Arc, time::Duration};

use parking_lot::Mutex;
use serde::{Deserialize, Serialize};
use sheaf_core::{
    Error, ErrorKind, Result, Schema, ShardId,
    job::{JobSpec, MAX_RUNNING_JOBS, Progress},
};
use sheaf_index::Collection;
use sheaf_proto::v1::{JobMessage, Member};
use tokio::sync::oneshot;
use tokio_util::sync::CancellationToken;

use super::{
    Jobs,
    calls::{Order, Who, plain},
    edges::Spool,
    kinds,
    metrics::Counted,
    stopping,
    task::Task,
};
use crate::{
    Worker,
    catalog::Stamp,
    view::{SERVING_WAIT, View},
    watch::Watch,
};

/// A member that its coordinator has not called for so long drops all that it holds of the job.
pub(super) const LEASE: Duration = Duration::from_secs(30);
/// How long a poll waits for the share to end, and so how often progress is reported.
const POLL_WAIT: Duration = Duration::from_millis(250);
/// Entries of the log that may pass between a member's enlisting and the job's beginning.
const MAX_MOMENTS: usize = 4_096;

/// A call to keep rows for a job. The answer is the member's place in the log.
#[derive(Serialize, Deserialize)]
pub(super) struct Enlist {
    pub run: u64,
    pub job: String,
    pub coordinator: Who,
    pub spec: JobSpec,
    /// The bytes of each.
    pub inputs: BTreeMap<String, u64>,
    pub collection: Stamp,
    /// The coordinator's place in the log.
    pub position: u64,
    /// Each member, and the shards that it answers for.
    pub ring: Vec<(Who, Vec<ShardId>)>,
}

/// A call to compute, on the rows as of `position`.
#[derive(Serialize, Deserialize)]
pub(super) struct Begin {
    pub position: u64,
    pub topology: String,
}

/// The answer to a poll, unless the share has failed.
#[derive(Clone, Default, Serialize, Deserialize)]
pub(super) struct Standing {
    /// Those that it has begun.
    pub stages: Vec<Progress>,
    pub ending: Option<Ending>,
}

#[derive(Clone, Serialize, Deserialize)]
pub(super) struct Ending {
    pub summary: serde_json::Value,
    /// Whether the members hold a result that clients fetch.
    pub has_edges: bool,
}

/// A collection as of one place in the log.
pub(super) struct Moment {
    pub rows: Collection,
    pub schema: Arc<Schema>,
}

/// What a share has until it begins.
struct Wait {
    /// Its rows as of each place in the log since it enlisted.
    moments: Vec<(u64, Moment)>,
    begin: oneshot::Sender<(Begin, Moment)>,
}

pub(super) struct Share {
    pub enlist: Enlist,
    pub ring: Vec<Member>,
    pub rank: usize,
    wait: Mutex<Option<Wait>>,
    heard: Mutex<Duration>,
    pub stages: Mutex<Vec<Progress>>,
    ending: Watch<Option<Result<Ending>>>,
    edges: Mutex<Option<Arc<Spool>>>,
    released: CancellationToken,
    gone: CancellationToken,
}

impl Share {
    pub fn shards(&self) -> &[ShardId] {
        &self.enlist.ring[self.rank].1
    }

    /// Only the holder of the turn to apply entries calls this, so no write is half made.
    fn note(&self, view: &View) {
        if let Some(Wait { moments, .. }) = &mut *self.wait.lock()
            && moments.len() < MAX_MOMENTS
            && self.shards().iter().all(|shard| view.held.contains(shard))
            && let Some(rows) = view.bodies.get(&self.enlist.collection)
        {
            let (rows, schema) = (
                rows.at_present(),
                view.catalog.schema(self.enlist.collection),
            );
            moments.push((view.position, Moment { rows, schema }));
        }
    }
}

/// Takes a share off its worker's list, however its task ends.
struct Listing(Arc<Worker>, Arc<Share>);

impl Drop for Listing {
    fn drop(&mut self) {
        let Self(worker, share) = self;
        let mut shares = worker.jobs.shares.lock();
        shares.remove(&share.enlist.run);
        worker.jobs.metrics.shares.set(shares.len() as i64);
        drop(shares);
        worker.ring.abandon(share.enlist.run);
        (*share.wait.lock(), *share.edges.lock()) = (None, None);
        share.gone.cancel();
    }
}

impl Jobs {
    /// Is told of the state after each entry of the log, before the next is applied.
    pub fn note_entry(&self, view: &View) {
        self.shares.lock().values().for_each(|it| it.note(view));
    }
}

impl Worker {
    pub(super) async fn enlist(self: &Arc<Self>, enlist: Enlist) -> Result<u64> {
        let slot = self.jobs.slots.clone().try_acquire_owned().map_err(|_| {
            let message = format!("it computes for {MAX_RUNNING_JOBS} jobs, which is its limit");
            Error::new(ErrorKind::Busy, message)
        })?;
        self.reach(enlist.position).await?;
        self.reading(SERVING_WAIT).await?;
        let ring = Vec::from_iter(enlist.ring.iter().map(|it| Member::from(it.0.clone())));
        let (begin, begun) = oneshot::channel();
        let moments = Vec::new();
        let share = Arc::new(Share {
            rank: self.rank_in(&ring)?,
            ring,
            enlist,
            wait: Mutex::new(Some(Wait { moments, begin })),
            heard: Mutex::new(self.clock.now()),
            stages: Mutex::default(),
            ending: Watch::default(),
            edges: Mutex::default(),
            released: CancellationToken::new(),
            gone: CancellationToken::new(),
        });
        let _turn = self.turn().await;
        let view = self.view();
        share.note(&view);
        let mut shares = self.jobs.shares.lock();
        shares.insert(share.enlist.run, share.clone());
        self.jobs.metrics.shares.set(shares.len() as i64);
        drop(shares);
        let listing = Listing(self.clone(), share);
        self.spawn(async move {
            let Listing(worker, share) = &listing;
            let work = async {
                if let Ok((begin, moment)) = begun.await {
                    let ending = worker.compute_share(share, begin, moment).await;
                    drop(slot);
                    share.ending.modify(|it| *it = Some(ending));
                }
                std::future::pending::<()>().await;
            };
            tokio::select! {
                biased;
                () = share.released.cancelled() => {}
                () = worker.until_forsaken(share) => {}
                () = work => {}
            }
        });
        Ok(view.position)
    }

    async fn until_forsaken(&self, share: &Share) {
        loop {
            let heard = *share.heard.lock();
            self.clock.sleep_until(heard + LEASE).await;
            if *share.heard.lock() == heard {
                let job = &share.enlist.job;
                return tracing::warn!(job, "drops a job whose coordinator no longer calls");
            }
        }
    }

    async fn compute_share(
        self: &Arc<Self>,
        share: &Arc<Share>,
        begin: Begin,
        moment: Moment,
    ) -> Result<Ending> {
        let _running = Counted::new(&self.jobs.metrics.running);
        let run = async {
            let task = Task::new(self, share, &begin.topology, moment).await?;
            kinds::run(&task, &share.enlist.spec).await
        };
        let outcome = tokio::select! {
            biased;
            _ = self.view.when(|view| view.leaving) => return Err(stopping()),
            outcome = run => outcome?,
        };
        let ending = Ending {
            summary: outcome.summary,
            has_edges: outcome.edges.is_some(),
        };
        *share.edges.lock() = outcome.edges.map(Arc::new);
        Ok(ending)
    }

    pub(super) async fn take_order(self: &Arc<Self>, run: u64, order: Order) -> Result<JobMessage> {
        let share = self.jobs.shares.lock().get(&run).cloned();
        let dropped = || Error::new(ErrorKind::NotFound, "it no longer has its share of the job");
        let share = share.ok_or_else(dropped)?;
        *share.heard.lock() = self.clock.now();
        match order {
            Order::Begin(begin) => self.begin_share(&share, begin).await.map(plain),
            Order::Poll => {
                let ended = share.ending.when(Option::is_some);
                let ending = self.clock.within(POLL_WAIT, ended).await.flatten();
                Ok(plain(Standing {
                    ending: ending.transpose()?,
                    stages: share.stages.lock().clone(),
                }))
            }
            Order::Edges(after, about_bytes) => {
                let spool = share.edges.lock().clone();
                spool.ok_or_else(dropped)?.page(after, about_bytes).await
            }
            Order::Release => {
                share.released.cancel();
                share.gone.cancelled().await;
                Ok(plain(()))
            }
        }
    }

    async fn begin_share(self: &Arc<Self>, share: &Share, begin: Begin) -> Result<()> {
        self.reach(begin.position).await?;
        // The entry may have been applied, and not yet noted.
        drop(self.turn().await);
        let wait = share.wait.lock().take();
        let wait = wait.ok_or_else(|| Error::internal("it has begun the job already"))?;
        let mut moments = wait.moments.into_iter();
        let Some((_, moment)) = moments.find(|it| it.0 == begin.position) else {
            return Err(match self.view().bodies.get(&share.enlist.collection) {
                Some(_) => Error::unavailable("its shards are moving"),
                None => Error::new(ErrorKind::NotFound, "the collection has been dropped"),
            });
        };
        (wait.begin.send((begin, moment))).map_err(|_| stopping())
    }
}

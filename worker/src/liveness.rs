//! Noticing that another worker has gone. A wrong guess costs time, and never an answer.

use std::{
    collections::{BTreeMap, BTreeSet},
    convert::Infallible,
    pin::pin,
    sync::Arc,
    time::Duration,
};

use futures::{
    FutureExt, StreamExt,
    future::{BoxFuture, WeakShared, join_all},
    stream::FuturesUnordered,
};
use parking_lot::Mutex;
use sheaf_core::Error;
use sheaf_proto::v1::{Empty, Member, Room, peer_reply::Reply, peer_request::Call};

use crate::{CallError, Worker, view::View};

const PING_TIMEOUT: Duration = Duration::from_secs(1);
/// A worker that answers no ping for this long is no longer waited for by writes.
const SUSPICION: Duration = Duration::from_millis(300);
/// How long a commit that has failed counts against a worker.
const COMMIT_FAILURE_MEMORY: Duration = Duration::from_secs(5);
/// Between pings to a worker from which an answer is awaited.
const PING_PAUSE: Duration = Duration::from_millis(50);
/// Between pings to a worker that reads avoid.
const SHUN_PAUSE: Duration = Duration::from_secs(1);
/// Between the checks that find a dead member of an idle index.
const CHECK_PERIOD: Duration = Duration::from_secs(10);

/// When a worker is given up on.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum Limit {
    /// When it leaves a ping unanswered for this long. A busy worker still answers.
    Silence(Duration),
    /// The same after [`SUSPICION`], or when it has lost the store and this worker has not.
    UnfitAsPrimary,
}

type Watch = WeakShared<BoxFuture<'static, ()>>;

/// What is known of other workers, by incarnation.
#[derive(Default)]
pub(crate) struct Contacts {
    /// All calls that wait on one worker with the same limit share one series of pings.
    watches: Mutex<BTreeMap<(u64, Limit), Watch>>,
    shunned: Mutex<BTreeSet<u64>>,
}

impl Contacts {
    /// The workers that reads avoid where they can.
    pub fn shunned(&self) -> BTreeSet<u64> {
        self.shunned.lock().clone()
    }
}

impl Worker {
    /// The room that `member` has, if it answers promptly.
    pub(crate) async fn ping(self: &Arc<Self>, member: &Member) -> Option<Room> {
        self.ping_within(member, PING_TIMEOUT).await
    }

    async fn ping_within(self: &Arc<Self>, member: &Member, patience: Duration) -> Option<Room> {
        if self.is_me(member) {
            return Some(self.room());
        }
        let mut reply = pin!(self.call_peer(member, Call::Ping(Empty {})));
        // In two halves: if it was this process that stood still, the answer gets time to be read.
        for _ in 0..2 {
            match self.clock.within(patience / 2, &mut reply).await {
                Some(Ok(Ok(Reply::Room(room)))) => return Some(room),
                Some(_) => return None,
                None => {}
            }
        }
        None
    }

    /// Ends once `member` has left a ping unanswered for `patience`.
    pub(crate) async fn until_silent(self: &Arc<Self>, member: &Member, patience: Duration) {
        self.until(member, Limit::Silence(patience)).await;
    }

    /// Ends once writes should no longer be forwarded to `primary`.
    pub(crate) async fn until_unfit(self: &Arc<Self>, primary: &Member) {
        self.until(primary, Limit::UnfitAsPrimary).await;
    }

    pub(crate) async fn until_any_is_suspect(self: &Arc<Self>, members: &[Member]) {
        let mut watches = FuturesUnordered::new();
        for member in members {
            watches.push(self.until_silent(member, SUSPICION));
        }
        if watches.next().await.is_none() {
            std::future::pending().await
        }
    }

    async fn until(self: &Arc<Self>, member: &Member, limit: Limit) {
        let watch = {
            let (mut watches, key) = (self.contacts.watches.lock(), (member.incarnation, limit));
            let running = watches.get(&key).and_then(WeakShared::upgrade);
            let running = running.filter(|watch| watch.peek().is_none());
            running.unwrap_or_else(|| {
                let watch = self.clone().watch(member.clone(), limit).boxed().shared();
                let catalog = self.view().catalog;
                watches.retain(|&(incarnation, _), _| catalog.seat(incarnation).is_some());
                watches.extend(watch.downgrade().map(|weak| (key, weak)));
                watch
            })
        };
        watch.await;
    }

    async fn watch(self: Arc<Self>, member: Member, limit: Limit) {
        loop {
            self.clock.sleep(PING_PAUSE).await;
            let passes = match limit {
                Limit::Silence(patience) => self.is_heard_within(&member, patience).await,
                Limit::UnfitAsPrimary => tokio::select! {
                    biased;
                    room = self.ping_within(&member, SUSPICION) => self.is_fit(room),
                    never = self.prepare_to_stand_in() => match never {},
                },
            };
            if !passes {
                return;
            }
        }
    }

    /// A ping that fails early is sent again: pings have a connection of their own, and its failure
    /// says little of the call that is being waited for.
    async fn is_heard_within(self: &Arc<Self>, member: &Member, patience: Duration) -> bool {
        let deadline = self.clock.now() + patience;
        while let Some(left) = deadline.checked_sub(self.clock.now()) {
            if self.ping_within(member, left).await.is_some() {
                return true;
            }
            self.clock.sleep(PING_PAUSE).await;
        }
        false
    }

    /// Runs beside a ping to the primary. One that has failed has often committed an entry that it
    /// never pushed, and the entry that marks it out would lose its first race to that.
    async fn prepare_to_stand_in(self: &Arc<Self>) -> Infallible {
        self.clock.sleep(SUSPICION / 3).await;
        // If this fails, the commit catches up by itself.
        let _ = self.catch_up_once().await;
        std::future::pending().await
    }

    /// Whether this worker cannot follow the log, or write to it.
    pub(crate) fn is_cut_off(&self) -> bool {
        let (view, now) = (self.view(), self.clock.now());
        let failed_at = *self.commit_failed_at.lock();
        view.log_fault.is_some() && view.lease_until.is_none_or(|until| until <= now)
            || failed_at.is_some_and(|at| now < at + COMMIT_FAILURE_MEMORY)
    }

    /// Whether the worker that answered a ping with `room` is no worse a primary than this one.
    fn is_fit(&self, room: Option<Room>) -> bool {
        room.is_some_and(|room| !room.cut_off || self.is_cut_off())
    }

    /// Has `member` marked out if it is silent, or has lost the store though this worker has not.
    /// It waits a moment for that to take effect, so that the next write goes elsewhere.
    pub(crate) async fn check(self: &Arc<Self>, member: &Member) {
        let room = match self.ping(member).await {
            None => self.ping(member).await,
            room => room,
        };
        if !self.is_fit(room) {
            self.mark_out(member, &unfit());
            let gone = |view: &View| view.catalog.seat(member.incarnation).is_none();
            self.clock.within(PING_TIMEOUT, self.view.when(gone)).await;
        }
    }

    /// Calls `member`, and gives up if it falls silent for `patience`.
    pub(crate) async fn call_while_alive(
        self: &Arc<Self>,
        member: &Member,
        call: Call,
        patience: Duration,
    ) -> Result<sheaf_core::Result<Reply>, CallError> {
        tokio::select! {
            biased;
            answer = self.try_call(member, call) => answer,
            () = self.until_silent(member, patience), if !self.is_me(member) => Err(CallError::Silent),
        }
    }

    /// Has `member` marked out after a failed call, unless only that call was at fault.
    pub(crate) async fn doubt(self: &Arc<Self>, member: &Member, error: &CallError) {
        if !matches!(error, CallError::Unanswered(_)) || self.ping(member).await.is_none() {
            self.mark_out(member, &error.naming(member));
        }
    }

    /// Keeps reads away from `member` until it answers a ping.
    pub(crate) fn shun(self: &Arc<Self>, member: &Member) {
        if !self.contacts.shunned.lock().insert(member.incarnation) {
            return;
        }
        let (worker, member) = (self.clone(), member.clone());
        self.spawn(async move {
            loop {
                worker.clock.sleep(SHUN_PAUSE).await;
                let seated = worker.view().catalog.seat(member.incarnation).is_some();
                if !seated || worker.ping(&member).await.is_some() {
                    break;
                }
            }
            worker.contacts.shunned.lock().remove(&member.incarnation);
        });
    }

    /// Writes find dead members. Without any, the primary checks the others, and they check it.
    pub(crate) async fn check_members(self: Arc<Self>) {
        loop {
            let before = self.position();
            self.clock.sleep(CHECK_PERIOD).await;
            let view = self.view();
            if view.position != before || self.is_current(&view, Duration::ZERO).is_err() {
                continue;
            }
            let checked = if self.is_primary(&view) {
                usize::MAX
            } else {
                1
            };
            let seats = view.catalog.seats.iter().take(checked);
            let checks = seats.map(|seat| self.check(&seat.member));
            join_all(Vec::from_iter(checks)).await;
        }
    }
}

pub(crate) fn unfit() -> Error {
    Error::unavailable("it is silent, or has lost the store")
}

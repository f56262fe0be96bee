//! Noticing that another worker has gone. A wrong guess costs time, and never an answer.

use std::{
    collections::{BTreeMap, BTreeSet},
    pin::pin,
    sync::Arc,
    time::Duration,
};

use futures::{
    FutureExt,
    future::{BoxFuture, WeakShared, join_all},
};
use parking_lot::Mutex;
use sheaf_proto::v1::{Empty, Member, Room, peer_reply::Reply, peer_request::Call};

use crate::{CallError, Worker};

const PING_TIMEOUT: Duration = Duration::from_secs(1);
/// Between pings to a worker from which an answer is awaited.
const PING_PAUSE: Duration = Duration::from_millis(100);
/// Between pings to a worker that reads avoid.
const SHUN_PAUSE: Duration = Duration::from_secs(1);
/// Between the checks that find a dead member of an idle index.
const CHECK_PERIOD: Duration = Duration::from_secs(10);

/// What is known of other workers, by incarnation.
#[derive(Default)]
pub(crate) struct Contacts {
    /// All calls that wait on one worker with the same patience share one series of pings.
    watches: Mutex<BTreeMap<(u64, Duration), WeakShared<BoxFuture<'static, ()>>>>,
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

    /// Ends once `member` has left a ping unanswered for `patience`. A busy worker still answers.
    pub(crate) async fn until_silent(self: &Arc<Self>, member: &Member, patience: Duration) {
        let watch = {
            let (mut watches, key) = (self.contacts.watches.lock(), (member.incarnation, patience));
            let running = watches.get(&key).and_then(WeakShared::upgrade);
            let running = running.filter(|watch| watch.peek().is_none());
            running.unwrap_or_else(|| {
                let watch = self
                    .clone()
                    .watch(member.clone(), patience)
                    .boxed()
                    .shared();
                let catalog = self.view().catalog;
                watches.retain(|&(incarnation, _), _| catalog.seat(incarnation).is_some());
                watches.extend(watch.downgrade().map(|weak| (key, weak)));
                watch
            })
        };
        watch.await;
    }

    async fn watch(self: Arc<Self>, member: Member, patience: Duration) {
        loop {
            self.clock.sleep(PING_PAUSE).await;
            if self.ping_within(&member, patience).await.is_none() {
                return;
            }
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
            () = self.until_silent(member, patience), if !self.is_me(member) => Err(silent()),
        }
    }

    /// Has `member` marked out after a failed call, unless only that call was at fault.
    pub(crate) async fn doubt(self: &Arc<Self>, member: &Member, error: &CallError) {
        if matches!(error, CallError::Undelivered(_)) || self.ping(member).await.is_none() {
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
            let checks = view.catalog.seats.iter().take(checked).map(|seat| async {
                if self.ping(&seat.member).await.is_none() {
                    self.doubt(&seat.member, &silent()).await;
                }
            });
            join_all(Vec::from_iter(checks)).await;
        }
    }
}

pub(crate) fn silent() -> CallError {
    CallError::Unanswered("it has fallen silent".into())
}

//! Handing each member its part of an entry, and deciding when the entry is visible (rule 8).

use std::{sync::Arc, time::Duration};

use futures::future::join_all;
use sheaf_core::Result;
use sheaf_proto::v1::{Member, Push, Room, peer_reply::Reply, peer_request::Call};

use super::OUTLAST_LEASE;
use crate::{CallError, Worker, view::View};

/// A member that answers no ping for this long is marked out, so that writes stop waiting for it.
const PATIENCE: Duration = Duration::from_millis(1500);

pub(super) struct Pushed {
    /// From this time on, no worker answers without the entry.
    pub visible_at: Duration,
    /// What the members that applied it have left.
    pub rooms: Vec<(Member, Room)>,
}

impl Worker {
    /// Pushes the entry of `slot`, whose commit has just been confirmed.
    pub(super) async fn push(self: &Arc<Self>, slot: u64, pushes: Vec<(Member, Push)>) -> Pushed {
        // By then every lease that predates the commit has run out, whoever holds it.
        let leases_end = self.clock.now() + OUTLAST_LEASE;
        let pushes = pushes
            .into_iter()
            .map(|(member, push)| self.push_to(member, push));
        let answers = join_all(Vec::from_iter(pushes)).await;

        let view = self.view();
        let all_applied = !answers.contains(&None) && view.position >= slot;
        // A worker that was removed is not pushed to, and may not know yet that it is out.
        let removed_until = view.last_removal.map(|at| at + OUTLAST_LEASE);
        Pushed {
            visible_at: match all_applied {
                true => removed_until.unwrap_or_default().min(leases_end),
                false => leases_end,
            },
            rooms: answers.into_iter().flatten().collect(),
        }
    }

    async fn push_to(self: &Arc<Self>, member: Member, push: Push) -> Option<(Member, Room)> {
        let reply = self.call_while_alive(&member, Call::Push(push), PATIENCE);
        // A slow member stays one: marking it out would fail queries that it can answer.
        match self.clock.within(OUTLAST_LEASE, reply).await? {
            Ok(Ok(Reply::Room(room))) => return Some((member, room)),
            Ok(Ok(_)) => {}
            Ok(Err(error)) => self.mark_out(&member, &error),
            Err(error @ (CallError::Undelivered(_) | CallError::Silent)) => {
                self.doubt(&member, &error).await
            }
            Err(error) => {
                let worker = self.clone();
                self.spawn(async move { worker.doubt(&member, &error).await });
            }
        }
        None
    }

    pub(crate) async fn take_push(self: &Arc<Self>, push: Push) -> Result<()> {
        self.reach(push.slot.saturating_sub(1)).await?;
        let turn = self.turn().await;
        let cut_for = |shard| push.shards.binary_search(shard).is_ok();
        let View { held, catalog, .. } = self.view();
        match push.part {
            // A release that reads only format 1 does not say what it has cut a part for.
            Some(part) if catalog.format() > 1 && held.iter().all(cut_for) => {
                self.apply(turn, push.slot, part, push.logged_bytes).await
            }
            _ => {
                drop(turn);
                self.fetch_through(push.slot).await
            }
        }
    }
}

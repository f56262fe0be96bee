//! The mailboxes of all operations: those that run here, and those that others have begun.

use std::{
    collections::{BTreeMap, BTreeSet, HashMap, VecDeque},
    time::Duration,
};

use parking_lot::Mutex;
use tokio::time::Instant;

use super::{Trouble, cost_bytes, mailbox::Mailbox};
use crate::{
    Error,
    limits::{EARLY_BYTES, REMEMBERED_EPOCHS, REMEMBERED_OPERATIONS},
    wire::{Empty, Fault, Frame, Key, Progress, frame::Content, receipt::Outcome},
};

/// A [`Key`], in a form that has an order.
type Id = (u64, u64, u64);

fn id(key: Key) -> Id {
    (key.epoch, key.group, key.operation)
}

#[derive(Default)]
pub(crate) struct Mailboxes(Mutex<State>);

#[derive(Default)]
struct State {
    first_epoch: u64,
    /// The latest epochs that were given up, oldest first.
    abandoned: VecDeque<u64>,
    boxes: HashMap<Id, Mailbox>,
    /// For those that have not begun here: when their senders give up, and the bytes that they hold.
    early: HashMap<Id, (Instant, usize)>,
    by_expiry: BTreeSet<(Instant, Id)>,
    early_bytes: usize,
    /// With the failure of each, if any.
    ended: BTreeMap<Id, Option<Error>>,
    oldest_first: VecDeque<Id>,
}

impl Mailboxes {
    /// Opens an operation's mailbox, or says why this rank cannot.
    pub fn begin(&self, key: Key, signature: String) -> Result<(), String> {
        let (mut state, id) = (self.0.lock(), id(key));
        if key.epoch < state.first_epoch {
            // Nobody else would close one that was announced.
            if !state.is_used(id) {
                state.boxes.remove(&id);
            }
            return Err(retired(key));
        }
        if state.is_used(id) {
            return Err(format!("has used the id {} twice", key.operation));
        }
        state.release(id);
        state.boxes.entry(id).or_default().begin(signature);
        Ok(())
    }

    /// Opens it ahead, for an operation that will surely be begun or forgone.
    pub fn announce(&self, key: Key) {
        let (mut state, id) = (self.0.lock(), id(key));
        if !state.is_used(id) {
            state.release(id);
            state.boxes.entry(id).or_default().is_announced = true;
        }
    }

    /// Frees all that the operation holds.
    pub fn end(&self, key: Key, failure: Option<Error>) {
        self.0.lock().end(id(key), failure);
    }

    /// The same, for one that will never begin here.
    pub fn forgo(&self, key: Key) {
        let (mut state, id) = (self.0.lock(), id(key));
        if !state.is_used(id) {
            state.release(id);
            state.end(id, None);
        }
    }

    /// Looks at the mailbox of an operation, unless that has ended.
    pub fn with<T>(&self, key: Key, look: impl FnOnce(&mut Mailbox) -> T) -> Option<T> {
        self.0.lock().boxes.get_mut(&id(key)).map(look)
    }

    /// Takes a frame that has reached its rank. `None` says that all is well.
    pub fn put(&self, frame: Frame, lifetime: Duration) -> Option<Outcome> {
        let cost_bytes = cost_bytes(&frame);
        let (Some(key), Some(content)) = (frame.key, frame.content) else {
            return Some(Outcome::Refused("knows no such kind of frame".into()));
        };
        let (mut state, id) = (self.0.lock(), id(key));
        if key.epoch < state.first_epoch {
            return Some(Outcome::Refused(retired(key)));
        }
        let ended = state.ended.contains_key(&id) || state.abandoned.contains(&key.epoch);
        let is_open = (state.boxes.get(&id)).is_some_and(|it| it.has_begun() || it.is_announced);
        match content {
            Content::Inquiry(_) => {
                let progress = state.boxes.get(&id).map(Mailbox::progress);
                let progress = progress.unwrap_or_default();
                return Some(Outcome::Progress(Progress { ended, ..progress }));
            }
            _ if is_open => {}
            Content::Credit(_) => return None,
            // Its sender would take a receipt for success, and may not have heard of the failure.
            Content::Piece(_) if ended && frame.prompt => {
                let Error { peer, cause } = state.ended.get(&id)?.clone()?;
                return Some(Outcome::Failed(Fault { peer, cause }));
            }
            _ if ended => return None,
            _ if !state.reserve(id, cost_bytes, lifetime) => return Some(Outcome::Busy(Empty {})),
            _ => {}
        }
        let mailbox = state.boxes.entry(id).or_default();
        match content {
            Content::Piece(piece) => mailbox.put(frame.sender, piece),
            Content::Credit(taken) => {
                let lane = mailbox.lane(frame.sender);
                lane.credit = lane.credit.max(taken.min(lane.sent));
            }
            Content::Fault(Fault { peer, cause }) => {
                mailbox.fail(Trouble::Reported(Error { peer, cause }));
            }
            Content::Inquiry(_) => {}
        }
        let waker = mailbox.waker.take();
        drop(state);
        waker.into_iter().for_each(|waker| waker.wake());
        None
    }

    /// Fails an operation. False if it has ended already.
    pub fn fail(&self, key: Key, trouble: Trouble) -> bool {
        let waker = self.with(key, |mailbox| {
            mailbox.fail(trouble);
            mailbox.waker.take()
        });
        let was_running = waker.is_some();
        waker.into_iter().flatten().for_each(|waker| waker.wake());
        was_running
    }

    pub fn retire_before(&self, epoch: u64) {
        let mut state = self.0.lock();
        state.first_epoch = state.first_epoch.max(epoch);
        let old = BTreeSet::from_iter(state.boxes.keys().copied().filter(|id| id.0 < epoch));
        for &id in &old {
            if state.release(id) {
                state.boxes.remove(&id);
            }
        }
        drop(state);
        for (epoch, group, operation) in old {
            let key = Key {
                epoch,
                operation,
                group,
            };
            self.fail(key, Trouble::Retired);
        }
    }

    pub fn abandon(&self, epoch: u64) {
        let mut state = self.0.lock();
        if state.abandoned.len() == REMEMBERED_EPOCHS {
            state.abandoned.pop_front();
        }
        state.abandoned.push_back(epoch);
        for id in Vec::from_iter(state.early.keys().copied().filter(|id| id.0 == epoch)) {
            state.release(id);
            state.boxes.remove(&id);
        }
    }

    /// The number of mailboxes, and the bytes in those that have not begun.
    pub fn held(&self) -> (usize, usize) {
        let mut state = self.0.lock();
        state.expire();
        (state.boxes.len(), state.early_bytes)
    }
}

impl State {
    fn is_used(&self, id: Id) -> bool {
        self.ended.contains_key(&id) || self.boxes.get(&id).is_some_and(Mailbox::has_begun)
    }

    fn end(&mut self, id: Id, failure: Option<Error>) {
        self.boxes.remove(&id);
        if self.oldest_first.len() == REMEMBERED_OPERATIONS
            && let Some(oldest) = self.oldest_first.pop_front()
        {
            self.ended.remove(&oldest);
        }
        self.ended.insert(id, failure);
        self.oldest_first.push_back(id);
    }

    /// Makes room for a frame of an operation that has not begun, if there is any.
    fn reserve(&mut self, id: Id, bytes: usize, lifetime: Duration) -> bool {
        self.expire();
        if self.early_bytes + bytes > EARLY_BYTES {
            return false;
        }
        let expiry = Instant::now() + lifetime;
        let (until, held_bytes) = self.early.entry(id).or_insert((expiry, 0));
        self.by_expiry.remove(&(*until, id));
        *until = expiry.max(*until);
        self.by_expiry.insert((*until, id));
        *held_bytes += bytes;
        self.early_bytes += bytes;
        true
    }

    /// Stops counting an operation as early. False if it was not.
    fn release(&mut self, id: Id) -> bool {
        let Some((until, bytes)) = self.early.remove(&id) else {
            return false;
        };
        self.by_expiry.remove(&(until, id));
        self.early_bytes -= bytes;
        true
    }

    fn expire(&mut self) {
        let now = Instant::now();
        while let Some(&(_, id)) = self.by_expiry.first().filter(|(until, _)| *until <= now) {
            self.release(id);
            self.boxes.remove(&id);
        }
    }
}

pub(crate) fn retired(key: Key) -> String {
    format!("has left epoch {}", key.epoch)
}

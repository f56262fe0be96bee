//! Writes that wait for the next entry.

use std::sync::Arc;

use prost::Message;
use sheaf_core::{Error, ErrorKind, Result};
use sheaf_proto::v1::{Write, operation::Kind};
use tokio::sync::{OwnedSemaphorePermit, Semaphore, mpsc, oneshot};

use super::draft::is_for_clients;
use crate::catalog::MAX_OPERATIONS;

const MAX_QUEUED_BYTES: usize = 512 << 20;
/// The last eighth of the queue is kept from upserts, so that deletes get through.
const KEPT_SHARE: usize = 8;
/// An entry takes no further write once it is this large.
const FULL_ENTRY_BYTES: usize = 16 << 20;

/// Workers' own operations have a lane of their own, and go first: a dead member slows every entry
/// until it is marked out.
pub(crate) struct WriteQueue {
    clients: mpsc::Sender<Waiting>,
    workers: mpsc::Sender<Waiting>,
    room: Arc<Semaphore>,
}

/// The committer's end of a [`WriteQueue`].
pub(crate) struct WaitingWrites {
    clients: mpsc::Receiver<Waiting>,
    workers: mpsc::Receiver<Waiting>,
}

pub(super) struct Waiting {
    pub write: Write,
    reply: oneshot::Sender<Result<u64>>,
    /// One permit to a byte.
    room: OwnedSemaphorePermit,
}

impl Waiting {
    pub fn answer(self, result: Result<u64>) {
        // A client that has gone needs no answer.
        let _ = self.reply.send(result);
    }
}

impl WriteQueue {
    pub fn new() -> (Self, WaitingWrites) {
        let (to_clients, clients) = mpsc::channel(MAX_OPERATIONS);
        let (to_workers, workers) = mpsc::channel(MAX_OPERATIONS);
        let queue = Self {
            clients: to_clients,
            workers: to_workers,
            room: Arc::new(Semaphore::new(MAX_QUEUED_BYTES)),
        };
        (queue, WaitingWrites { clients, workers })
    }

    /// Has this worker commit `write`, and gives its slot once it may be acknowledged.
    pub async fn commit(&self, write: Write) -> Result<u64> {
        let message = "the write may or may not have been committed: the worker is stopping";
        let reply = self.push(write)?.await;
        reply.map_err(|_| Error::new(ErrorKind::OutcomeUnknown, message))?
    }

    /// The same, for a write whose outcome nobody waits for. If the queue is full, it is dropped.
    pub fn post(&self, write: Write) {
        drop(self.push(write));
    }

    fn push(&self, write: Write) -> Result<oneshot::Receiver<Result<u64>>> {
        let busy = || Error::new(ErrorKind::Busy, "too many writes are waiting for the log");
        let bytes = write.encoded_len();
        let kind = write.operation.as_ref().and_then(|op| op.kind.as_ref());
        if matches!(kind, Some(Kind::Upsert(_) | Kind::Load(_)))
            && (self.room.available_permits() < bytes + MAX_QUEUED_BYTES / KEPT_SHARE
                || self.clients.capacity() <= MAX_OPERATIONS / KEPT_SHARE)
        {
            return Err(busy());
        }
        let bytes = u32::try_from(bytes).map_err(|_| busy())?;
        let room = self.room.clone().try_acquire_many_owned(bytes);
        let room = room.map_err(|_| busy())?;
        let (reply, receiver) = oneshot::channel();
        let lane = if is_for_clients(&write) {
            &self.clients
        } else {
            &self.workers
        };
        match lane.try_send(Waiting { write, reply, room }) {
            Ok(()) => Ok(receiver),
            Err(mpsc::error::TrySendError::Full(_)) => Err(busy()),
            Err(_) => Err(Error::unavailable("the worker is stopping")),
        }
    }
}

impl WaitingWrites {
    /// All that wait in one lane, up to an entry's worth. It waits for the first and for no other.
    pub(super) async fn next_batch(&mut self) -> Option<Vec<Waiting>> {
        let (first, lane) = tokio::select! {
            biased;
            first = self.workers.recv() => (first?, &mut self.workers),
            first = self.clients.recv() => (first?, &mut self.clients),
        };
        let mut batch = vec![first];
        let mut bytes = batch[0].room.num_permits();
        // One place is left for a switch of format.
        while bytes < FULL_ENTRY_BYTES
            && batch.len() + 1 < MAX_OPERATIONS
            && let Ok(next) = lane.try_recv()
        {
            bytes += next.room.num_permits();
            batch.push(next);
        }
        Some(batch)
    }
}

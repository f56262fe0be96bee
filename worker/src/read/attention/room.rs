//! Bounds on the attentions of one worker. They are their own, so no other read waits for them.

use std::{sync::Arc, time::Duration};

use sheaf_core::{Error, ErrorKind, Hit, Result};
use sheaf_proto::v1::Attend;
use tokio::sync::{OwnedSemaphorePermit, Semaphore, SemaphorePermit};

use crate::Clock;

/// Attentions that are worked on at once. A scan waits for at most one step of each.
const MAX_RUNNING: usize = 4;
/// How long another waits for its turn.
const TURN_WAIT: Duration = Duration::from_secs(30);
/// For the queries and sums of all that run, wait or merge.
const MAX_BYTES: usize = 512 << 20;
/// What each counts for at least, which bounds their number.
const MIN_BYTES: usize = MAX_BYTES / 1024;
/// While a step runs, the sums exist for all steps, the step, its pass and its tasks. Before and after
/// that, the messages of other holders take that room.
const SUMS_COPIES: usize = 4;

pub(crate) struct AttentionRoom {
    /// One permit to a byte.
    bytes: Semaphore,
    turns: Arc<Semaphore>,
}

impl Default for AttentionRoom {
    fn default() -> Self {
        Self {
            bytes: Semaphore::new(MAX_BYTES),
            turns: Arc::new(Semaphore::new(MAX_RUNNING)),
        }
    }
}

impl AttentionRoom {
    /// Takes room for all that `attend` holds on this worker.
    pub(super) fn reserve(&self, attend: &Attend) -> Result<SemaphorePermit<'_>> {
        let sums = attend.value_dimensions as usize + 2 * attend.heads as usize;
        // Queries and hits exist as numbers and as a message.
        let hit_bytes = 2 * attend.top as usize * size_of::<Hit>();
        let query_bytes = SUMS_COPIES * sums * size_of::<f64>() + hit_bytes;
        let bytes = 2 * attend.queries.len() + attend.query_count as usize * query_bytes;
        let bytes = bytes.clamp(MIN_BYTES, MAX_BYTES) as u32;
        self.bytes.try_acquire_many(bytes).map_err(|_| busy())
    }

    /// Waits, in order, for leave to work.
    pub(super) async fn turn(&self, clock: &Clock) -> Result<OwnedSemaphorePermit> {
        let turn = clock.within(TURN_WAIT, self.turns.clone().acquire_owned());
        turn.await.and_then(Result::ok).ok_or_else(busy)
    }
}

fn busy() -> Error {
    Error::new(ErrorKind::Busy, "too many attentions are waiting")
}

#[cfg(test)]
mod tests {
    use super::*;

    #[tokio::test(start_paused = true)]
    async fn memory_and_turns_run_out_and_are_given_back() {
        let (room, clock) = (AttentionRoom::default(), Clock::default());
        let large = Attend {
            query_count: 64,
            heads: 1,
            value_dimensions: (1 << 16) - 2,
            ..Attend::default()
        };
        for (attend, most) in [(Attend::default(), 1024), (large, 4)] {
            let held = Vec::from_iter((0..2_000).map_while(|_| room.reserve(&attend).ok()));
            assert_eq!(held.len(), most);
        }
        let mut turns = Vec::new();
        for _ in 0..MAX_RUNNING {
            turns.push(room.turn(&clock).await.unwrap());
        }
        assert_eq!(room.turn(&clock).await.unwrap_err().kind, ErrorKind::Busy);
        turns.pop();
        assert!(room.turn(&clock).await.is_ok());
    }
}

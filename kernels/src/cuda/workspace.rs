//! Streams with their scratch memory, lent to one operation at a time.
//!
//! Queries and background work share no workspace and no lock here. A background thread pauses while
//! queries run, so a query that needed what it holds would wait for itself.

use std::sync::Arc;

use parking_lot::{Condvar, FairMutex, Mutex};
use sheaf_core::{Result, memory::GPU_RESERVE_BYTES};

use super::{
    driver::Context,
    memory::{DeviceBuffer, PinnedBuffer},
    stream::{Priority, Stream},
};

/// Queries that run on a card at once: enough for copies and small kernels to hide behind
/// another's scan. More callers wait their turn. Background work has one workspace more.
const QUERY_WORKSPACES: usize = 3;
/// What a workspace takes on the card.
pub const SCRATCH_BYTES: usize = 48 << 20;
/// What a workspace takes of page-locked host memory.
pub const STAGING_BYTES: usize = 16 << 20;

const _: () = assert!(
    (QUERY_WORKSPACES + 1) * (SCRATCH_BYTES + STAGING_BYTES) <= GPU_RESERVE_BYTES as usize / 2
);

/// A stream, and the memory that its work passes through.
pub struct Workspace {
    pub stream: Stream,
    pub scratch: DeviceBuffer,
    pub staging: PinnedBuffer,
}

/// A workspace, and a second stream for work whose copies overlap its kernels.
struct Slot {
    workspace: Workspace,
    second: Stream,
}

/// The workspaces of one card. All are made when it opens, so a scan allocates nothing there, and
/// a card that has filled up still answers.
pub struct Workspaces {
    context: Arc<Context>,
    queries: Pool,
    background: Pool,
}

impl Workspaces {
    pub fn new(context: &Arc<Context>) -> Result<Self> {
        Ok(Self {
            context: context.clone(),
            queries: Pool::new(context, Priority::Query, QUERY_WORKSPACES)?,
            background: Pool::new(context, Priority::Background, 1)?,
        })
    }

    /// Runs `work` in a workspace of this thread's priority, with the card bound to the thread.
    ///
    /// However `work` ends, nothing that it queued is still running when this returns. It must not use
    /// rayon, which could hand this thread a task that waits for the same workspace.
    pub fn with<T>(&self, work: impl FnOnce(&mut Workspace) -> Result<T>) -> Result<T> {
        let (pool, priority) = self.pool()?;
        let _turn = (priority == Priority::Background).then(|| pool.turn.lock());
        pool.lend(false, |slot| work(&mut slot.workspace))
    }

    /// The same with a second stream, for work that keeps the bus busy. Such work takes turns, so it
    /// leaves the other workspaces to searches.
    pub fn with_two_streams<T>(
        &self,
        work: impl FnOnce(&mut Workspace, &Stream) -> Result<T>,
    ) -> Result<T> {
        let (pool, _) = self.pool()?;
        let _turn = pool.turn.lock();
        pool.lend(true, |slot| work(&mut slot.workspace, &slot.second))
    }

    fn pool(&self) -> Result<(&Pool, Priority)> {
        self.context.bind()?;
        Ok(match Priority::current() {
            Priority::Query => (&self.queries, Priority::Query),
            Priority::Background => (&self.background, Priority::Background),
        })
    }
}

/// The workspaces of one priority.
struct Pool {
    /// Those not lent; the last is the one used most recently.
    idle: Mutex<Vec<Slot>>,
    returned: Condvar,
    /// Fair, so that work which borrows again and again lets in whoever waits.
    turn: FairMutex<()>,
}

impl Pool {
    fn new(context: &Arc<Context>, priority: Priority, count: usize) -> Result<Self> {
        let slot = |_| {
            let workspace = Workspace {
                scratch: DeviceBuffer::new(context, SCRATCH_BYTES)?,
                staging: PinnedBuffer::new(context, STAGING_BYTES)?,
                stream: Stream::new(context, priority)?,
            };
            let second = Stream::new(context, priority)?;
            Ok(Slot { workspace, second })
        };
        Ok(Self {
            idle: Mutex::new((0..count).map(slot).collect::<Result<_>>()?),
            returned: Condvar::new(),
            turn: FairMutex::new(()),
        })
    }

    fn lend<T>(&self, uses_second: bool, work: impl FnOnce(&mut Slot) -> Result<T>) -> Result<T> {
        let mut loan = Loan {
            slot: None,
            uses_second,
            lender: self,
        };
        work(loan.slot.insert(self.take()))
    }

    fn take(&self) -> Slot {
        let mut idle = self.idle.lock();
        loop {
            match idle.pop() {
                Some(slot) => return slot,
                None => self.returned.wait(&mut idle),
            }
        }
    }
}

struct Loan<'a> {
    slot: Option<Slot>,
    uses_second: bool,
    lender: &'a Pool,
}

impl Drop for Loan<'_> {
    fn drop(&mut self) {
        if let Some(slot) = self.slot.take() {
            // Work that succeeded has waited already, and work that failed has its own error.
            let _ = slot.workspace.stream.wait();
            if self.uses_second {
                let _ = slot.second.wait();
            }
            self.lender.idle.lock().push(slot);
            self.lender.returned.notify_one();
        }
    }
}

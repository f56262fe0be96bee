//! The threads of background work. Queries have rayon's global pool to themselves.

use std::sync::Arc;

use parking_lot::Mutex;
use rayon::{ThreadPool, ThreadPoolBuilder};
use sheaf_core::{Error, Result};
use sheaf_kernels::background;
use sheaf_store::blocking;
use tokio::runtime::{Handle, RuntimeFlavor};

use super::pause::give_way;
use crate::Worker;

/// Pools that are kept while they have no work.
const MAX_IDLE_POOLS: usize = 4;

static IDLE_POOLS: Mutex<Vec<ThreadPool>> = Mutex::new(Vec::new());

/// Runs `work` in a pool of threads that give way to queries, and waits for it.
///
/// No other work shares the pool meanwhile. A thread that waits for a task runs others, and one of
/// those might want a lock that it holds.
pub(crate) fn in_pool<T: Send>(work: impl FnOnce() -> Result<T> + Send) -> Result<T> {
    let idle = IDLE_POOLS.lock().pop();
    let pool = idle.map_or_else(new_pool, Ok)?;
    let outcome = pool.install(work);
    let mut idle = IDLE_POOLS.lock();
    if idle.len() < MAX_IDLE_POOLS {
        idle.push(pool);
    }
    outcome
}

fn new_pool() -> Result<ThreadPool> {
    let builder = ThreadPoolBuilder::new()
        .thread_name(|number| format!("background-{number}"))
        .start_handler(|_| background::enter(give_way));
    (builder.build()).map_err(|why| Error::internal(format!("cannot start threads: {why}")))
}

impl Worker {
    /// [`blocking`], for work that comes after queries.
    pub(crate) async fn in_background<T: Send + 'static>(
        &self,
        work: impl FnOnce() -> Result<T> + Send + 'static,
    ) -> Result<T> {
        // A runtime of one thread has asked for no others.
        if Handle::current().runtime_flavor() == RuntimeFlavor::CurrentThread {
            return blocking(work).await;
        }
        let meter = Arc::clone(&self.meter);
        blocking(move || {
            let _busy = meter.chore();
            in_pool(work)
        })
        .await
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn every_thread_that_the_work_can_reach_gives_way_and_those_of_queries_do_not() {
        let marks = || rayon::broadcast(|_| background::is_current());
        assert!(!in_pool(|| Ok(marks())).unwrap().contains(&false));
        assert!(!marks().contains(&true));
    }
}

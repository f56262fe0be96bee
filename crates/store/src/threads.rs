//! Work that would hold up an async thread.

use sheaf_core::{Error, Result};
use tokio::runtime::{Handle, RuntimeFlavor};

/// Runs `work` off the async threads. Once begun, it goes on to its end even if the caller is
/// cancelled.
///
/// A runtime of one thread has asked for no others. There it runs in place, so that a run repeats.
pub async fn blocking<T: Send + 'static>(
    work: impl FnOnce() -> Result<T> + Send + 'static,
) -> Result<T> {
    if Handle::current().runtime_flavor() == RuntimeFlavor::CurrentThread {
        tokio::task::yield_now().await;
        return work();
    }
    let done = tokio::task::spawn_blocking(work).await;
    done.map_err(|why| Error::internal(why.to_string()))?
}

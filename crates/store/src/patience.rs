//! How long a request is waited for, and how often it is sent.
//!
//! A bucket now and then leaves one request hanging, and answers the next at once. So the first try
//! is given up early, and each one after gets twice as long, in case the store is just slow.

use std::time::Duration;

use sheaf_core::{Error, ErrorKind, Result};

use crate::Store;

/// Tries at most requests.
pub(crate) const TRIES: u32 = 5;
/// Tries at one whose failure would undo minutes of work. They span over half a minute.
pub(crate) const MANY_TRIES: u32 = 16;
/// For a request that is sent once, or for each page of a listing.
pub(crate) const LONG: Duration = Duration::from_secs(32);
const FIRST: Duration = Duration::from_secs(2);
const FIRST_PAUSE: Duration = Duration::from_millis(50);
const LONGEST_PAUSE: Duration = Duration::from_secs(4);
/// A body gets time to come at this speed.
const SLOWEST_BYTES_A_SECOND: f64 = (256 << 10) as f64;

/// The patience of a try that `failures` came before.
pub(crate) fn after(failures: u32) -> Duration {
    LONG.min(FIRST * (1 << failures))
}

/// `patience`, and the time for a body of `bytes`, which grows with it.
pub(crate) fn with_body(patience: Duration, bytes: u64) -> Duration {
    let seconds = bytes as f64 / SLOWEST_BYTES_A_SECOND;
    patience + Duration::from_secs_f64(seconds * patience.div_duration_f64(FIRST))
}

pub(crate) async fn pause_after(failures: u32) {
    tokio::time::sleep(LONGEST_PAUSE.min(FIRST_PAUSE * (1 << (failures - 1)))).await;
}

/// Runs `request`, with its patience, again while it fails in a way that may pass.
pub(crate) async fn with_retries<T, F>(request: impl FnMut(Duration) -> F) -> Result<T>
where
    F: Future<Output = Result<T>>,
{
    with_tries(TRIES, request).await
}

pub(crate) async fn with_tries<T, F>(
    tries: u32,
    mut request: impl FnMut(Duration) -> F,
) -> Result<T>
where
    F: Future<Output = Result<T>>,
{
    for failures in 0..tries - 1 {
        match request(after(failures)).await {
            Err(error) if error.kind == ErrorKind::Unavailable => pause_after(failures + 1).await,
            result => return result,
        }
    }
    request(after(tries - 1)).await
}

impl Store {
    /// What `request` gives within `patience`.
    pub(crate) async fn within<T>(
        &self,
        patience: Duration,
        request: impl Future<Output = T>,
    ) -> Result<T> {
        tokio::time::timeout(patience, request).await.map_err(|_| {
            let (location, seconds) = (self.location(), patience.as_secs());
            Error::unavailable(format!(
                "the store at {location} did not answer within {seconds}s"
            ))
        })
    }
}

//! A worker's own sense of time.

use std::time::{Duration, SystemTime};

use tokio::time::Instant;

/// A monotonic clock. It runs on the runtime's timer, which a test can pause.
#[derive(Clone, Copy, Debug)]
pub struct Clock {
    start: Instant,
    rate: f64,
    /// The wall clock at `start`; `None` for the system's.
    unix_start_seconds: Option<u64>,
}

impl Default for Clock {
    fn default() -> Self {
        Self::with_rate(1.0)
    }
}

impl Clock {
    /// A clock that runs `rate` times as fast as the runtime's, as another machine's might.
    pub fn with_rate(rate: f64) -> Self {
        let start = Instant::now();
        Self {
            start,
            rate,
            unix_start_seconds: None,
        }
    }

    /// The same, with a wall clock that starts at `seconds` since 1970 and follows it.
    #[must_use]
    pub fn at_unix_seconds(self, seconds: u64) -> Self {
        let unix_start_seconds = Some(seconds);
        Self {
            unix_start_seconds,
            ..self
        }
    }

    /// The wall clock. It dates snapshots and times retention, and no guarantee rests on it.
    pub(crate) fn unix_seconds(&self) -> u64 {
        match self.unix_start_seconds {
            Some(start) => start + self.now().as_secs(),
            None => SystemTime::UNIX_EPOCH
                .elapsed()
                .unwrap_or_default()
                .as_secs(),
        }
    }

    /// The time since the clock was made.
    pub(crate) fn now(&self) -> Duration {
        self.at(Instant::now())
    }

    /// What the clock showed at `instant`.
    pub(crate) fn at(&self, instant: Instant) -> Duration {
        (instant - self.start).mul_f64(self.rate)
    }

    pub(crate) async fn sleep_until(&self, time: Duration) {
        // The timer rounds up to a millisecond, which a time that has passed should not cost.
        if time > self.now() {
            tokio::time::sleep_until(self.start + time.div_f64(self.rate)).await;
        }
    }

    pub(crate) async fn sleep(&self, span: Duration) {
        self.sleep_until(self.now() + span).await;
    }

    /// What `future` gives within `span`, if anything.
    pub(crate) async fn within<T>(
        &self,
        span: Duration,
        future: impl Future<Output = T>,
    ) -> Option<T> {
        tokio::time::timeout(span.div_f64(self.rate), future)
            .await
            .ok()
    }
}

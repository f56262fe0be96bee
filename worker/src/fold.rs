//! Background work on the rows: tails go to the device, and masked rows give their memory back.

use std::{sync::Arc, time::Duration};

use sheaf_core::Result;
use sheaf_index::Collection;
use sheaf_store::blocking;

use crate::{Worker, view::View};

/// The wait after a write, so that a burst of small writes becomes one part.
const GATHER: Duration = Duration::from_millis(100);
/// The wait after a failure. The rows stay searchable meanwhile, from the tail.
const RETRY: Duration = Duration::from_secs(5);

impl Worker {
    pub(crate) async fn fold_tails(self: Arc<Self>) {
        loop {
            let seen = self.view();
            let (mut folded, mut failed) = (false, false);
            // One step for each collection in turn, so that a busy one starves no other.
            for body in seen.bodies.values() {
                match fold(body.clone()).await {
                    Ok(stepped) => folded |= stepped,
                    Err(error) => {
                        tracing::warn!("cannot move rows to the device: {error}");
                        self.metrics.fold_failures.inc();
                        failed = true;
                    }
                }
            }
            // The rest of the view would keep a dropped collection alive while this sleeps.
            let (position, held) = (seen.position, seen.held.clone());
            drop(seen);
            match (folded, failed) {
                (true, _) => {}
                (false, true) => self.clock.sleep(RETRY).await,
                (false, false) => {
                    // A move changes the rows without advancing the position.
                    let changed =
                        |view: &View| view.position != position || !Arc::ptr_eq(&view.held, &held);
                    self.view.when(changed).await;
                    self.clock.sleep(GATHER).await;
                }
            }
        }
    }
}

/// One step of work on `body`; false if there was none.
pub(crate) async fn fold(body: Arc<Collection>) -> Result<bool> {
    blocking(move || body.fold()).await
}

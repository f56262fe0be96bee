//! Tuning parts on clients' queries, and measuring the recall that they get.

use std::{collections::BTreeSet, sync::Arc, time::Duration};

use sheaf_core::{Codes, Result};

use crate::{Worker, catalog::Stamp, view::View};

/// Between two looks at the collections.
const TICK: Duration = Duration::from_secs(1);
/// The rest after any work, as a multiple of its time. The work may take every core.
const REST: u32 = 50;
/// The least time between rounds for one model or wiring at one target, and the pause after a failure.
const PERIOD: Duration = Duration::from_secs(30);

#[derive(Clone, Copy)]
pub(super) struct Measured {
    recall: Option<f32>,
    /// The model's number, the target, and the codes.
    subject: (u64, f32, Codes),
    /// The rows in lists or graphs, the log's writes and this worker's scans, by then.
    traffic: [u64; 3],
    at: Duration,
}

fn subject(view: &View, collection: Stamp) -> (u64, f32, Codes) {
    let (catalog, target) = (&view.catalog, view.catalog.indexing().target_recall);
    (
        catalog.model_number(collection),
        target,
        catalog.codes(collection),
    )
}

impl Worker {
    pub(crate) async fn keep_tuned(self: Arc<Self>) {
        loop {
            let has_any = |view: &View| !view.catalog.is_exact();
            let stamps = BTreeSet::from_iter(self.view.when(has_any).await.catalog.approximate());
            (self.models.measured.lock()).retain(|stamp, _| stamps.contains(stamp));
            for stamp in stamps {
                let start = self.clock.now();
                let tuned = self.tune(stamp).await;
                self.clock.sleep((self.clock.now() - start) * REST).await;
                if let Err(error) = tuned {
                    tracing::warn!("cannot measure an index: {error}");
                    self.clock.sleep(PERIOD).await;
                }
            }
            self.clock.sleep(TICK).await;
        }
    }

    /// The last measurement, if it is of the codes and the target that are in force.
    pub(super) fn measured_recall(&self, view: &View, collection: Stamp) -> Option<f32> {
        self.measured(view, collection)?.recall
    }

    fn measured(&self, view: &View, collection: Stamp) -> Option<Measured> {
        let measured = self.models.measured.lock().get(&collection).copied();
        measured.filter(|it| it.subject == subject(view, collection))
    }

    /// Tunes one part if any is due, and measures if anything has changed.
    async fn tune(&self, stamp: Stamp) -> Result<()> {
        let view = self.view();
        let Some(body) = view.bodies.get(&stamp).cloned() else {
            return Ok(());
        };
        let stats = body.stats();
        let rows = (stats.listed_rows + stats.graph_rows) as u64;
        if rows == 0 || self.progress_of(&view, stamp, &body, &stats).outdated_rows > 0 {
            return Ok(());
        }
        let (subject, last) = (subject(&view, stamp), self.measured(&view, stamp));
        let scans = self.metrics.scans.get();
        let traffic = [rows, view.catalog.logged_bytes, scans];
        if last.is_some_and(|it| self.clock.now() < it.at + PERIOD) {
            return Ok(());
        }
        drop(view);
        let has_changed = last.is_none_or(|it| it.traffic != traffic);
        let outcome = self.in_background(move || {
            let is_tuned = body.tune()?;
            let recall = (is_tuned || has_changed).then(|| body.measure(subject.1));
            Ok((is_tuned, recall.transpose()?))
        });
        let (is_tuned, recall) = outcome.await?;
        self.metrics.tunings.inc_by(is_tuned.into());
        let measured = Measured {
            recall: recall.unwrap_or(last.and_then(|it| it.recall)),
            subject,
            traffic,
            at: self.clock.now(),
        };
        self.models.measured.lock().insert(stamp, measured);
        Ok(())
    }
}

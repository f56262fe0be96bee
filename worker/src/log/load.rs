//! Bulk loads: the points go into a segment, and the log gets a reference to it.

use std::{sync::Arc, time::Duration};

use sheaf_core::{Error, ErrorKind, Points, Result, Update};
use sheaf_proto::v1::{FileProgress, Load, Operation, Upsert, operation::Kind};
use sheaf_store::blocking;

use super::{RENEWAL, quota::Demand, rows::inline_rows};
use crate::Worker;

/// Uploads of one batch, while hundreds of other loads keep coming first.
const MAX_UPLOADS: usize = 16;
/// How long a load waits for checkpoints that are behind.
const MAX_BUSY_WAIT: Duration = Duration::from_secs(600);
/// Between two tries at a source's row that found no room.
const ROOM_PAUSE: Duration = Duration::from_secs(5);

impl Worker {
    /// Upserts `points`, which pass neither through the primary nor through the log.
    pub async fn load(self: &Arc<Self>, collection: &str, points: Points) -> Result<u64> {
        if points.is_empty() || self.serving().await?.catalog.needs_format(2).is_err() {
            return self.update(collection, vec![Update::upsert(points)]).await;
        }
        self.load_rows(collection, Arc::new(points), None).await
    }

    /// The same for one point or more, committed together with their place in a source's file.
    pub(crate) async fn load_rows(
        self: &Arc<Self>,
        collection: &str,
        points: Arc<Points>,
        progress: Option<FileProgress>,
    ) -> Result<u64> {
        let catalog = self.serving().await?.catalog;
        let listed = catalog.collection(collection)?;
        let (spec, name) = (listed.spec, collection.to_owned());
        spec.check(&points.vectors()[..points.dimensions()])?;
        let (shards, codes) = (catalog.shards, catalog.codes(listed.stamp));
        let (rows, demand) = blocking(move || {
            let kind = Some(Kind::Upsert(Upsert::new(&name, &points)));
            let rows = inline_rows(&Operation { kind }, shards)?;
            Ok((rows, Demand::of(&points, codes, shards)))
        })
        .await?;
        let mut load = Load {
            collection: collection.to_owned(),
            spec: Some(spec.into()),
            rows: demand.rows,
            payload_bytes: demand.payload_bytes,
            progress,
            ..Load::default()
        };

        for _ in 0..MAX_UPLOADS {
            self.check_still_due(&load)?;
            load.number = self.view().catalog.next_load();
            let written =
                (self.store).write_load(load.number, spec.dimensions as u32, rows.clone());
            let segment = load.segment.insert(written.await?).clone();
            let mut was_full = false;
            let refusal = match self.write_when_free(&load, &mut was_full).await {
                Err(error) if error.kind != ErrorKind::OutcomeUnknown => error,
                result => return result,
            };
            // What stays is collected after later loads. A full bucket's refusal may have followed
            // a try, inside its client, that is still on its way.
            if !was_full || self.store.free_bytes().is_some() {
                let _ = self.store.discard_load(&segment).await;
            }
            if refusal.kind != ErrorKind::Conflict {
                return Err(refusal);
            }
            self.catch_up().await?;
        }
        Err(Error::new(ErrorKind::Busy, "other loads keep coming first"))
    }

    /// Refuses a source's rows once they are committed, or are no longer this worker's to load.
    fn check_still_due(&self, load: &Load) -> Result<()> {
        let Some(progress) = &load.progress else {
            return Ok(());
        };
        let catalog = self.view().catalog;
        catalog.check_target(&load.collection)?;
        catalog.check_progress(progress).map(drop)
    }

    async fn write_when_free(self: &Arc<Self>, load: &Load, was_full: &mut bool) -> Result<u64> {
        let deadline = self.clock.now() + MAX_BUSY_WAIT;
        let is_one_row = |rows: &FileProgress| rows.first_row + 1 == rows.end_row;
        loop {
            let refusal = match self.write(Kind::Load(load.clone())).await {
                Ok(slot) => return Ok(slot),
                Err(refusal) => refusal,
            };
            *was_full |= refusal.kind == ErrorKind::Full;
            match refusal.kind {
                ErrorKind::Busy if self.clock.now() < deadline => self.clock.sleep(RENEWAL).await,
                // A source that cannot try fewer rows waits for the index to grow, with the
                // segment that it has uploaded.
                ErrorKind::Full if load.progress.as_ref().is_some_and(is_one_row) => {
                    self.loader.note(Some(refusal));
                    self.clock.sleep(ROOM_PAUSE).await;
                    self.check_still_due(load)?;
                }
                _ => return Err(refusal),
            }
        }
    }
}

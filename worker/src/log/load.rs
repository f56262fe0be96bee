//! Bulk loads: the points go into a segment, and the log gets a reference to it.

use std::{sync::Arc, time::Duration};

use sheaf_core::{Error, ErrorKind, Points, Result};
use sheaf_proto::v1::{Load, Operation, Upsert, operation::Kind};
use sheaf_store::blocking;

use super::{RENEWAL, quota::Demand, rows::inline_rows};
use crate::Worker;

/// Uploads of one batch, while other loads keep coming first.
const MAX_UPLOADS: usize = 16;
/// How long a load waits for checkpoints that are behind.
const MAX_BUSY_WAIT: Duration = Duration::from_secs(600);

impl Worker {
    /// Upserts `points`, which pass neither through the primary nor through the log.
    pub async fn load(self: &Arc<Self>, collection: &str, points: Points) -> Result<u64> {
        let catalog = self.serving().await?.catalog;
        let (spec, name) = (catalog.collection(collection)?.spec, collection.to_owned());
        if points.is_empty() || catalog.needs_format_2().is_err() {
            return self.backend().upsert(collection, points).await;
        }
        spec.check(&points.vectors()[..points.dimensions()])?;
        let shards = catalog.shards;
        let (rows, demand) = blocking(move || {
            let kind = Some(Kind::Upsert(Upsert::new(&name, &points)));
            let rows = inline_rows(&Operation { kind }, shards)?;
            Ok((rows, Demand::of(&points, shards)))
        })
        .await?;

        for _ in 0..MAX_UPLOADS {
            let number = self.view().catalog.last_load + 1;
            let written = (self.store).write_load(number, spec.dimensions as u32, rows.clone());
            let segment = written.await?;
            let load = Load {
                collection: collection.to_owned(),
                number,
                segment: Some(segment.clone()),
                spec: Some(spec.into()),
                rows: demand.rows.clone(),
                payload_bytes: demand.payload_bytes.clone(),
            };
            let refusal = match self.write_when_free(Kind::Load(load)).await {
                Err(error) if error.kind != ErrorKind::OutcomeUnknown => error,
                result => return result,
            };
            // What stays is collected after the next load. A full bucket's refusal may have followed
            // a try, inside its client, that is still on its way.
            if refusal.kind != ErrorKind::Full || self.store.free_bytes().is_some() {
                let _ = self.store.discard_load(&segment).await;
            }
            if refusal.kind != ErrorKind::Conflict {
                return Err(refusal);
            }
            self.catch_up().await?;
        }
        Err(Error::new(ErrorKind::Busy, "other loads keep coming first"))
    }

    async fn write_when_free(self: &Arc<Self>, kind: Kind) -> Result<u64> {
        let deadline = self.clock.now() + MAX_BUSY_WAIT;
        loop {
            match self.write(kind.clone()).await {
                Err(error) if error.kind == ErrorKind::Busy && self.clock.now() < deadline => {
                    self.clock.sleep(RENEWAL).await;
                }
                result => return result,
            }
        }
    }
}

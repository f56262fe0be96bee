//! Leaving the rebuild of graphs to a ring that is clearly less busy, and adopting what it stores.
//!
//! Every replica needs the same links. One whose device is taken up by queries, or by a neighbour,
//! serves from its old codes meanwhile. If the other ring does not deliver, it builds after all.

use std::{sync::Arc, time::Duration};

use futures::future::try_join_all;
use sheaf_core::Schema;
use sheaf_index::{Collection, hnsw::MIN_ROWS};
use sheaf_proto::v1::StockItem;

use super::unlinked_rows;
use crate::{Worker, catalog::Stamp};

/// The longest wait for another ring's build.
const MAX_BUILD_WAIT: Duration = Duration::from_secs(3600);
/// The wait after that for its graphs to be stored, which writes delay by a minute.
const SAVE_WAIT: Duration = Duration::from_secs(90);
/// A wait ends when under one row in so many is left to link, or over that waits for a fold.
const REST_SHARE: usize = 8;

#[derive(Clone)]
pub(super) struct Deferral {
    replica: u32,
    began_at: Duration,
    /// When that ring was last seen building.
    building_at: Duration,
    /// As they were at the start.
    fold_failures: u64,
    schema: Arc<Schema>,
}

/// What another ring says of one collection.
struct Progress {
    is_building: bool,
    fold_failures: u64,
}

/// Whether most of the work on `body` is still to do, and nothing else that folds do is pressing.
pub(super) fn can_wait(body: &Collection) -> bool {
    let stats = body.stats();
    unlinked_rows(body) >= MIN_ROWS.max(stats.live_rows / REST_SHARE)
        && (stats.tail_rows + stats.masked_rows) * REST_SHARE <= stats.live_rows
        && stats.unsaved_bytes == 0
}

impl Worker {
    /// The ring to wait for, if the rows of `body` have older codes to serve from.
    pub(super) async fn defer(
        self: &Arc<Self>,
        stamp: Stamp,
        body: &Collection,
    ) -> Option<Deferral> {
        let catalog = self.view().catalog;
        let replicas = catalog.replicas_from(&self.me.worker);
        if replicas.len() < 2 || 2 * body.stats().outdated_rows < body.len() {
            return None;
        }
        // A ring has the memory for its own graphs, or the wiring would not have been committed.
        let spare = self.spare_rings(|_, _| Ok(())).await.ok()?;
        let replica = *spare.first().filter(|&&it| it != replicas[0])?;
        let (progress, now) = (self.progress_in(replica, stamp).await?, self.clock.now());
        progress.is_building.then(|| Deferral {
            replica,
            began_at: now,
            building_at: now,
            fold_failures: progress.fold_failures,
            schema: catalog.schema(stamp),
        })
    }

    /// `deferral`, while it is worth keeping to.
    pub(super) async fn renew(
        self: &Arc<Self>,
        stamp: Stamp,
        mut deferral: Deferral,
    ) -> Option<Deferral> {
        let (progress, now) = (
            self.progress_in(deferral.replica, stamp).await?,
            self.clock.now(),
        );
        if progress.is_building {
            deferral.building_at = now;
        }
        let until = (deferral.began_at + MAX_BUILD_WAIT).min(deferral.building_at + SAVE_WAIT);
        // Payload indexes are built by folds too.
        let is_indexed = self.view().catalog.schema(stamp).indexes == deferral.schema.indexes;
        (now < until && is_indexed && progress.fold_failures == deferral.fold_failures)
            .then_some(deferral)
    }

    /// `None` if one of that ring cannot be asked, or waits for another in its turn.
    async fn progress_in(self: &Arc<Self>, replica: u32, stamp: Stamp) -> Option<Progress> {
        let catalog = self.view().catalog;
        let ring = catalog.layout().ok()?.ring(replica);
        let members = ring.map(|it| Some(catalog.seat_of(&it.worker)?.member.clone()));
        let asked: Option<Vec<_>> = members.map(|it| Some(self.stock_of(it?))).collect();
        let stocks = try_join_all(asked?).await.ok()?;
        let items = stocks.iter().flat_map(|(_, stock)| &stock.collections);
        let items: Vec<&StockItem> = items.filter(|it| it.collection == stamp).collect();
        (!items.iter().any(|it| it.is_deferring)).then(|| Progress {
            is_building: items.iter().any(|it| it.is_outdated),
            fold_failures: stocks.iter().map(|(_, it)| it.fold_failures).sum(),
        })
    }
}

//! Leaving the rebuild of graphs to a ring that is clearly less busy, and adopting what it stores.
//!
//! Every replica needs the same links. One whose device is taken up by queries, or by a neighbour,
//! serves from its old codes meanwhile. If the other ring does not deliver, it builds after all.

use std::{sync::Arc, time::Duration};

use futures::future::try_join_all;
use sheaf_index::{Collection, hnsw::MIN_ROWS};
use sheaf_proto::v1::StockItem;

use super::unlinked_rows;
use crate::{Worker, catalog::Stamp};

/// The longest wait for another ring's build.
const MAX_BUILD_WAIT: Duration = Duration::from_secs(3600);
/// The wait after that for its graphs to be stored, which writes delay by a minute.
const SAVE_WAIT: Duration = Duration::from_secs(90);
/// What is left to link is not waited for once it is one row in so many.
const REST_SHARE: usize = 8;

#[derive(Clone, Copy)]
pub(super) struct Deferral {
    replica: u32,
    began_at: Duration,
    /// When that ring was last seen building.
    building_at: Duration,
}

/// Whether most of the work on `body` is still to do.
pub(super) fn is_far_behind(body: &Collection) -> bool {
    unlinked_rows(body) >= MIN_ROWS.max(body.len() / REST_SHARE)
}

impl Worker {
    /// The ring to wait for, if the rows of `body` have older codes to serve from.
    pub(super) async fn defer(
        self: &Arc<Self>,
        stamp: Stamp,
        body: &Collection,
    ) -> Option<Deferral> {
        let replicas = self.view().catalog.replicas_from(&self.me.worker);
        if replicas.len() < 2 || 2 * body.stats().outdated_rows < body.len() {
            return None;
        }
        // A ring has the memory for its own graphs, or the wiring would not have been committed.
        let replica = *self.spare_rings(|_, _| Ok(())).await.ok()?.first()?;
        let now = self.clock.now();
        (replica != replicas[0] && self.is_building(replica, stamp).await?).then_some(Deferral {
            replica,
            began_at: now,
            building_at: now,
        })
    }

    /// `deferral`, while it is worth keeping to.
    pub(super) async fn renew(
        self: &Arc<Self>,
        stamp: Stamp,
        mut deferral: Deferral,
    ) -> Option<Deferral> {
        let (is_building, now) = (
            self.is_building(deferral.replica, stamp).await?,
            self.clock.now(),
        );
        if is_building {
            deferral.building_at = now;
        }
        let until = (deferral.began_at + MAX_BUILD_WAIT).min(deferral.building_at + SAVE_WAIT);
        (now < until).then_some(deferral)
    }

    /// `None` if one of that ring cannot be asked, or waits for another in its turn.
    async fn is_building(self: &Arc<Self>, replica: u32, stamp: Stamp) -> Option<bool> {
        let catalog = self.view().catalog;
        let ring = catalog.layout().ok()?.ring(replica);
        let members = ring.map(|it| Some(catalog.seat_of(&it.worker)?.member.clone()));
        let asked: Option<Vec<_>> = members.map(|it| Some(self.stock_of(it?))).collect();
        let stocks = try_join_all(asked?).await.ok()?;
        let items = stocks.iter().flat_map(|(_, stock)| &stock.collections);
        let items: Vec<&StockItem> = items.filter(|it| it.collection == stamp).collect();
        let is_building = items.iter().any(|it| it.is_outdated);
        (!items.iter().any(|it| it.is_deferring)).then_some(is_building)
    }
}

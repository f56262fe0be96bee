//! Saying what this worker serves, and dropping what others have taken on.

use std::{collections::BTreeSet, sync::Arc, time::Duration};

use sheaf_core::{Result, ShardId};
use sheaf_index::Shards;
use sheaf_proto::v1::{Serve, operation::Kind};

use crate::{
    Worker,
    catalog::{Catalog, ShardSet},
    log::RENEWAL,
    view::View,
};

/// After a failure. Reads may be waiting for this worker's word.
const RETRY: Duration = Duration::from_millis(200);

impl Worker {
    pub(crate) async fn offer_shards(self: Arc<Self>) {
        let mut pause = RETRY;
        loop {
            let (arranged, held) = {
                let view = self.view.borrow();
                (view.catalog.arranged, view.held.clone())
            };
            if let Err(error) = self.offer().await {
                tracing::info!("cannot say which shards it serves: {error}");
                self.clock.sleep(pause).await;
                pause = (2 * pause).min(RENEWAL);
                continue;
            }
            pause = RETRY;
            let changed =
                |view: &View| view.catalog.arranged != arranged || !Arc::ptr_eq(&view.held, &held);
            self.view.when(changed).await;
        }
    }

    async fn offer(self: &Arc<Self>) -> Result<()> {
        let View { catalog, held, .. } = self.view();
        let needed = self.needed(&catalog, &held);
        match catalog.seat(self.me.incarnation) {
            Some(seat) if *seat.serves != needed && catalog.format() > 1 => {
                let serve = Serve {
                    incarnation: self.me.incarnation,
                    shards: needed.into_iter().collect(),
                };
                self.reach(self.submit(Kind::Serve(serve)).await?).await
            }
            _ if needed.len() < held.len() => {
                self.in_turn(self.turn().await, Self::drop_unneeded).await
            }
            _ => Ok(()),
        }
    }

    /// Those of `held` that the layout gives this worker, or that have yet to reach their new holder.
    fn needed(&self, catalog: &Catalog, held: &ShardSet) -> BTreeSet<ShardId> {
        let Ok(layout) = catalog.layout() else {
            return (**held).clone();
        };
        let own = layout.holder(&self.me.worker);
        // A worker that has left the layout cannot tell which ring was its own, and waits for all.
        let in_ring = |replica| own.is_none_or(|own| own.replica == replica);
        let has_moved = |shard: &ShardId| {
            let holders = layout.holders.iter();
            let holders = holders.filter(|h| in_ring(h.replica) && h.shards.contains(shard));
            let mut seats = holders.map(|holder| catalog.seat_of(&holder.worker));
            seats.all(|seat| seat.is_some_and(|seat| seat.serves.contains(shard)))
        };
        let assigned = catalog.assigned(&self.me.worker);
        let needed = held
            .iter()
            .filter(|s| assigned.contains(s) || !has_moved(s));
        needed.copied().collect()
    }

    fn drop_unneeded(&self) -> Result<()> {
        let before = self.view();
        let mut wanted = self.needed(&before.catalog, &before.held);
        if let Some(seat) = self.seat(&before) {
            wanted.extend(seat.serves.intersection(&before.held));
        }
        tracing::info!(shards = before.held.len() - wanted.len(), "drops shards");
        let kept = Arc::new(Shards {
            count: before.catalog.shards,
            wanted: wanted.clone(),
        });
        let bodies = before.bodies.iter();
        let bodies = bodies.map(|(&stamp, body)| (stamp, Arc::new(body.only(&kept))));
        let bodies = Arc::new(bodies.collect());
        self.view
            .modify(|view| (view.held, view.bodies) = (Arc::new(wanted), bodies));
        Ok(())
    }
}

//! HNSW graphs in the store, so that rows which arrive need not be linked again.
//!
//! Each worker `save`s its graphs, at a `pace`, and lets go of those that they supersede. When shards
//! arrive, folds wait for a `search` of what is `stored`: the worker makes a `choice`, and `adopt`s it.
//! A busy worker may `defer` a rebuild until another ring has stored its own. The primary collects
//! the `garbage` that nobody is left to delete.

mod adopt;
mod choice;
mod defer;
mod garbage;
mod pace;
mod save;
mod search;
mod stored;

use std::{collections::BTreeMap, time::Duration};

pub(crate) use pace::Pace;
use parking_lot::Mutex;
use sheaf_index::{Collection, hnsw::GraphPart};
use sheaf_store::{GraphHolder, GraphName};

use crate::{Worker, catalog::Stamp};

/// What a worker knows of stored graphs.
#[derive(Default)]
pub(crate) struct Graphs {
    searches: Mutex<BTreeMap<Stamp, search::Search>>,
    /// Held through a round of saving.
    last_round: tokio::sync::Mutex<save::Round>,
    /// The layout's epoch, and since when all of it has been served.
    served_since: Mutex<Option<(u64, Duration)>>,
}

impl Worker {
    fn holder(&self) -> GraphHolder {
        GraphHolder::of(&self.me.worker)
    }

    /// Adds what `body` has linked to the worker's count.
    pub(crate) fn count_linked_rows(&self, body: &Collection) {
        self.metrics.linked_rows.inc_by(body.take_linked_rows());
    }
}

fn named_graphs(collection: Stamp, body: &Collection) -> BTreeMap<GraphName, GraphPart> {
    let Some(wiring) = body.wiring() else {
        return BTreeMap::new();
    };
    let name = |part: &GraphPart| GraphName::new(collection, wiring, part.rows(), part.digest());
    let graphs = BTreeMap::from_iter(body.graphs().into_iter().map(|part| (name(&part), part)));
    // A name must not promise a wiring that was replaced just now.
    match body.wiring() == Some(wiring) {
        true => graphs,
        false => BTreeMap::new(),
    }
}

/// The live rows that are in no graph of the wiring that `body` follows, or somewhat more.
fn unlinked_rows(body: &Collection) -> usize {
    let stats = body.stats();
    (stats.live_rows - stats.graph_rows + stats.outdated_rows).min(stats.live_rows)
}

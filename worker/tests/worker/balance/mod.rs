//! Where queries and background work go.

mod background;
mod routing;

use crate::cluster::*;

impl Cluster {
    /// `rings` hold the shards. Worker 0 holds none, and is the primary.
    async fn with_an_outsider(mut self, rings: &[&[usize]]) -> Self {
        if !self.processes.contains_key(&0) {
            self.start(0).joined().await.unwrap();
        }
        self.with_rings(rings).await
    }

    /// One counter of each worker.
    fn counts(&self, name: &str) -> Vec<u64> {
        let name = format!("sheaf_worker_{name}_total");
        let each = |&number| self.metric(number, &name) as u64;
        self.processes.keys().map(each).collect()
    }
}

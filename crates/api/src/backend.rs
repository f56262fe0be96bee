//! What the API needs of whoever holds the data, in the core's types.

use async_trait::async_trait;
use sheaf_core::{
    Include, Point, PointId, Points, Query, Result, ScoredPoint, Snapshot, VectorSpec,
};

/// What any worker knows of a collection.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct CollectionInfo {
    /// Its dimension and metric.
    pub spec: VectorSpec,
    /// The shards of its index.
    pub shards: u32,
    /// The copies of each shard.
    pub replicas: u32,
}

/// An index. A call that names a missing collection fails with `ErrorKind::NotFound`.
///
/// A write returns once it is durable and, under `Sync` replication, every later read sees it.
#[async_trait]
pub trait Backend: Send + Sync + 'static {
    /// Creates a collection, or fails with `ErrorKind::Conflict` if the name is taken.
    async fn create_collection(&self, name: &str, spec: VectorSpec) -> Result<()>;

    /// Drops a collection and its points.
    async fn drop_collection(&self, name: &str) -> Result<()>;

    /// The names of all collections, sorted.
    async fn collections(&self) -> Result<Vec<String>>;

    /// Describes a collection, without asking other workers.
    async fn collection(&self, name: &str) -> Result<CollectionInfo>;

    /// The exact number of points in a collection.
    async fn count(&self, name: &str) -> Result<u64>;

    /// Writes all of `points` or none, and gives the write's place in the log.
    async fn upsert(&self, name: &str, points: Points) -> Result<u64>;

    /// Deletes those of `ids` that exist, and gives the write's place in the log.
    async fn delete(&self, name: &str, ids: Vec<PointId>) -> Result<u64>;

    /// Those of `ids` that exist, each once, in the order asked.
    async fn retrieve(&self, name: &str, ids: Vec<PointId>, include: Include)
    -> Result<Vec<Point>>;

    /// The neighbours of each query, best first. It checks vectors, `k` and the limits on a batch.
    async fn query(&self, name: &str, queries: Vec<Query>) -> Result<Vec<Vec<ScoredPoint>>>;

    /// Takes a snapshot that holds every write acknowledged before the call.
    ///
    /// Without a name, one is made of the time. A name that is taken is `ErrorKind::Conflict`.
    async fn create_snapshot(&self, name: Option<String>) -> Result<Snapshot>;

    /// All snapshots, oldest first.
    async fn snapshots(&self) -> Result<Vec<Snapshot>>;

    /// Deletes a snapshot, or fails with `ErrorKind::NotFound`.
    async fn delete_snapshot(&self, name: &str) -> Result<()>;
}

//! The worker as the API sees it.

use std::sync::Arc;

use async_trait::async_trait;
use sheaf_api::{Backend, CollectionInfo};
use sheaf_core::{
    Include, Point, PointId, Points, Query, Result, ScoredPoint, Snapshot, VectorSpec,
};
use sheaf_proto::{
    encode_ids,
    v1::{CreateCollection, Delete, DropCollection, Upsert, operation::Kind},
};

use sheaf_store::blocking;

use crate::{
    Worker,
    catalog::{Catalog, Listed},
    view::SERVING_WAIT,
};

impl Worker {
    /// The whole index, through this worker.
    pub fn backend(self: &Arc<Self>) -> Arc<dyn Backend> {
        Arc::new(Index(self.clone()))
    }
}

struct Index(Arc<Worker>);

impl Index {
    async fn catalog(&self) -> Result<Arc<Catalog>> {
        Ok(self.0.reading(SERVING_WAIT).await?.catalog)
    }

    async fn listed(&self, name: &str) -> Result<Listed> {
        self.catalog().await?.collection(name)
    }
}

#[async_trait]
impl Backend for Index {
    async fn create_collection(&self, name: &str, spec: VectorSpec) -> Result<()> {
        let create = CreateCollection {
            name: name.to_owned(),
            spec: Some(spec.into()),
            declared: false,
        };
        self.0.write(Kind::CreateCollection(create)).await.map(drop)
    }

    async fn drop_collection(&self, name: &str) -> Result<()> {
        let name = name.to_owned();
        self.0
            .write(Kind::DropCollection(DropCollection { name }))
            .await
            .map(drop)
    }

    async fn collections(&self) -> Result<Vec<String>> {
        Ok(self.catalog().await?.collections.keys().cloned().collect())
    }

    async fn collection(&self, name: &str) -> Result<CollectionInfo> {
        let catalog = self.catalog().await?;
        Ok(CollectionInfo {
            spec: catalog.collection(name)?.spec,
            shards: catalog.shards,
            replicas: catalog.layout()?.replicas(),
        })
    }

    async fn count(&self, name: &str) -> Result<u64> {
        self.0.count(self.listed(name).await?).await
    }

    async fn upsert(&self, name: &str, points: Points) -> Result<u64> {
        let name = name.to_owned();
        let upsert = blocking(move || Ok(Upsert::new(&name, &points))).await?;
        self.0.write(Kind::Upsert(upsert)).await
    }

    async fn delete(&self, name: &str, ids: Vec<PointId>) -> Result<u64> {
        let delete = Delete {
            collection: name.to_owned(),
            ids: encode_ids(&ids),
        };
        self.0.write(Kind::Delete(delete)).await
    }

    async fn retrieve(
        &self,
        name: &str,
        ids: Vec<PointId>,
        include: Include,
    ) -> Result<Vec<Point>> {
        let mut found = self
            .0
            .retrieve(self.listed(name).await?, &ids, include)
            .await?;
        Ok(ids.iter().filter_map(|id| found.remove(id)).collect())
    }

    async fn query(&self, name: &str, queries: Vec<Query>) -> Result<Vec<Vec<ScoredPoint>>> {
        self.0.query(self.listed(name).await?, &queries).await
    }

    async fn create_snapshot(&self, name: Option<String>) -> Result<Snapshot> {
        self.0.create_snapshot(name).await
    }

    async fn snapshots(&self) -> Result<Vec<Snapshot>> {
        self.0.snapshots().await
    }

    async fn delete_snapshot(&self, name: &str) -> Result<()> {
        self.0.delete_snapshot(name).await
    }
}

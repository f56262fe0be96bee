//! A backend that knows one collection, and answers all else with "unavailable".

use std::collections::BTreeMap;

use async_trait::async_trait;
use sheaf_api::{Backend, Census, CollectionInfo};
use sheaf_core::{
    AliasChange, Attended, Attention, Error, Facet, Filter, Group, Grouping, Include, Metric, Page,
    Point, PointId, Query, Result, Schema, SchemaChange, ScoredPoint, Scroll, Snapshot, Term,
    Update, VectorSpec,
};

pub const SPEC: VectorSpec = VectorSpec {
    dimensions: 2,
    metric: Metric::Dot,
};

pub struct Away;

fn away<T>() -> Result<T> {
    Err(Error::unavailable("the request was understood"))
}

#[async_trait]
impl Backend for Away {
    async fn collection(&self, name: &str) -> Result<CollectionInfo> {
        Ok(CollectionInfo {
            name: name.into(),
            spec: SPEC,
            schema: Default::default(),
            wiring: Default::default(),
            shards: 1,
            replicas: 1,
        })
    }

    async fn create_collection(&self, _: &str, _: VectorSpec, _: Schema) -> Result<()> {
        away()
    }

    async fn drop_collection(&self, _: &str) -> Result<()> {
        away()
    }

    async fn collections(&self) -> Result<Vec<String>> {
        away()
    }

    async fn change_schema(&self, _: &str, _: SchemaChange) -> Result<u64> {
        away()
    }

    async fn aliases(&self) -> Result<BTreeMap<String, String>> {
        away()
    }

    async fn change_aliases(&self, _: Vec<AliasChange>) -> Result<()> {
        away()
    }

    async fn update(&self, _: &str, _: Vec<Update>) -> Result<u64> {
        away()
    }

    async fn count_passing(&self, _: &str, _: Filter) -> Result<u64> {
        away()
    }

    async fn census(&self, _: &str) -> Result<Census> {
        away()
    }

    async fn retrieve(&self, _: &str, _: Vec<PointId>, _: Include) -> Result<Vec<Point>> {
        away()
    }

    async fn scroll(&self, _: &str, _: Scroll) -> Result<Page> {
        away()
    }

    async fn facet(&self, _: &str, _: Facet) -> Result<Vec<(Term, u64)>> {
        away()
    }

    async fn query(&self, _: &str, _: Vec<Query>) -> Result<Vec<Vec<ScoredPoint>>> {
        away()
    }

    async fn query_groups(&self, _: &str, _: Query, _: Grouping) -> Result<Vec<Group>> {
        away()
    }

    async fn attend(&self, _: &str, attention: Attention) -> Result<Attended> {
        attention.check(&SPEC, SPEC.dimensions).and_then(|_| away())
    }

    async fn create_snapshot(&self, _: Option<String>) -> Result<Snapshot> {
        away()
    }

    async fn snapshots(&self) -> Result<Vec<Snapshot>> {
        away()
    }

    async fn delete_snapshot(&self, _: &str) -> Result<()> {
        away()
    }
}

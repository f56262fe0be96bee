//! A client's changes to the catalog, as operations.

use std::sync::Arc;

use sheaf_core::{
    AliasChange, Result, Rewiring, Schema, SchemaChange, VectorSpec,
    limits::{MAX_ALIASES, at_most, check_collection_name},
};
use sheaf_proto::v1::{self, ChangeAliases, ChangeSchema, CreateCollection, operation::Kind};

use crate::Worker;

impl Worker {
    pub(crate) async fn create_collection(
        self: &Arc<Self>,
        name: &str,
        spec: VectorSpec,
        schema: Schema,
    ) -> Result<()> {
        // The primary would take a job's handle too.
        check_collection_name(name)?;
        self.clear_leftover(name).await;
        self.log_creation(name, spec, schema).await
    }

    pub(super) async fn log_creation(
        self: &Arc<Self>,
        name: &str,
        spec: VectorSpec,
        mut schema: Schema,
    ) -> Result<()> {
        if !schema.wiring.is_empty() && !self.takes_wiring(name, schema.wiring).await? {
            schema.wiring = Rewiring::NONE;
        }
        let schema = v1::Schema::of(&schema);
        let format = if schema.is_some() { 3 } else { 1 };
        let create = CreateCollection {
            name: name.to_owned(),
            spec: Some(spec.into()),
            declared: false,
            schema,
        };
        let created = self.write_in_format(format, Kind::CreateCollection(create));
        created.await.map(drop)
    }

    pub(crate) async fn change_schema(
        self: &Arc<Self>,
        name: &str,
        change: SchemaChange,
    ) -> Result<u64> {
        if let SchemaChange::Wiring(wiring) = change
            && !self.takes_wiring(name, wiring).await?
        {
            let view = self.view();
            return view.catalog.collection(name).map(|_| view.position);
        }
        let change = Kind::ChangeSchema(ChangeSchema::new(name, change));
        self.write_in_format(3, change).await
    }

    pub(crate) async fn change_aliases(self: &Arc<Self>, changes: Vec<AliasChange>) -> Result<()> {
        at_most("changes of aliases", changes.len(), 2 * MAX_ALIASES)?;
        let changes = changes.into_iter().map(Into::into).collect();
        let changes = Kind::ChangeAliases(ChangeAliases { changes });
        self.write_in_format(3, changes).await.map(drop)
    }

    /// Whether the log can hold `wiring`. Frameworks send one by habit and older releases ignore it,
    /// so while one of those is a member it is ignored still.
    async fn takes_wiring(&self, name: &str, wiring: Rewiring) -> Result<bool> {
        wiring.check()?;
        let format = self.serving().await?.catalog.needs_format(3);
        if let Err(why) = &format {
            tracing::warn!("ignoring the `hnsw_config` of `{name}`: {why}");
        }
        Ok(format.is_ok())
    }

    /// The primary checks the format too, but one of an older release would skip what it does not know.
    async fn write_in_format(self: &Arc<Self>, format: u32, kind: Kind) -> Result<u64> {
        self.serving().await?.catalog.needs_format(format)?;
        self.write(kind).await
    }
}

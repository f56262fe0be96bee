//! Collections, their schemas and their aliases.

use std::sync::Arc;

use sheaf_core::{
    AliasChange, Error, ErrorKind, PayloadEdit, Result, Schema, SchemaChange, VectorSpec,
    limits::{
        MAX_ALIASES, MAX_COLLECTIONS, MAX_METADATA_BYTES, MAX_NAME_BYTES, MAX_PAYLOAD_INDEXES,
        at_most, check_collection_name,
    },
};
use sheaf_proto::v1::{ChangeAliases, ChangeSchema, CreateCollection};

use super::{Catalog, Stamp, conflict};

/// Every checkpoint holds every index's key.
const MAX_INDEX_KEY_BYTES: usize = 1024;

#[derive(Clone, Copy, Debug)]
pub(crate) struct Listed {
    pub stamp: Stamp,
    pub spec: VectorSpec,
}

impl Catalog {
    /// The collection that has this name or alias. An unfinished one has only its job's handle.
    pub fn collection(&self, name: &str) -> Result<Listed> {
        self.logged(self.reach(name)?)
    }

    /// The collection that the log calls so, finished or not.
    pub fn logged(&self, name: &str) -> Result<Listed> {
        let listed = self.collections.get(self.own_name(name));
        listed.copied().ok_or_else(|| missing(name))
    }

    /// The name of the collection that was created at `stamp`, unless it has been dropped.
    pub fn name_of(&self, stamp: Stamp) -> Option<&String> {
        let found = self.collections.iter().find(|(_, it)| it.stamp == stamp);
        found.map(|(name, _)| name)
    }

    /// The name that the alias `name` stands for, or else `name`.
    pub fn own_name<'a>(&'a self, name: &'a str) -> &'a str {
        self.aliases.get(name).map_or(name, String::as_str)
    }

    pub fn schema(&self, collection: Stamp) -> Arc<Schema> {
        self.schemas.get(&collection).cloned().unwrap_or_default()
    }

    pub(super) fn create(&mut self, stamp: Stamp, create: &CreateCollection) -> Result<()> {
        let name = &create.name;
        check_collection_name(name)?;
        let spec = create.spec.clone().unwrap_or_default().try_into()?;
        let exists = self.logged(name).is_ok();
        // A declaration adopts a collection that a client made first.
        let taken = if create.declared {
            self.declared.contains(name)
        } else {
            exists
        };
        if taken {
            return Err(taken_by_a_collection(name));
        }
        if !exists {
            if self.collections.len() >= MAX_COLLECTIONS {
                let message = format!("an index has at most {MAX_COLLECTIONS} collections");
                return Err(Error::invalid(message));
            }
            if let Some(schema) = &create.schema {
                self.set_schema(stamp, schema.clone().try_into()?)?;
            }
            self.collections
                .insert(name.clone(), Listed { stamp, spec });
        }
        if create.declared {
            self.declared.insert(name.clone());
        }
        Ok(())
    }

    /// An alias will not do here: whoever drops by one may not mean to lose the points.
    pub(super) fn drop_collection(&mut self, name: &str) -> Result<()> {
        let dropped = self.collections.remove(name).ok_or_else(|| missing(name))?;
        Arc::make_mut(&mut self.schemas).remove(&dropped.stamp);
        Arc::make_mut(&mut self.verdicts).remove(&dropped.stamp);
        self.forget_codes(dropped.stamp);
        Arc::make_mut(&mut self.aliases).retain(|_, collection| collection != name);
        Ok(())
    }

    pub(super) fn change_schema(&mut self, change: &ChangeSchema) -> Result<()> {
        let stamp = self.logged(&change.collection)?.stamp;
        let mut schema = Arc::unwrap_or_clone(self.schema(stamp));
        match change.change()? {
            SchemaChange::Index(key, Some(index)) => _ = schema.indexes.insert(key, index),
            SchemaChange::Index(key, None) => _ = schema.indexes.remove(&key),
            SchemaChange::Metadata(object) => {
                let merge = PayloadEdit::Merge(object, None);
                schema.metadata = sheaf_payload::edit(&schema.metadata, &merge)?;
            }
            SchemaChange::Wiring(wiring) => schema.wiring = wiring.or(schema.wiring),
        }
        self.set_schema(stamp, schema)
    }

    fn set_schema(&mut self, collection: Stamp, schema: Schema) -> Result<()> {
        self.needs_format(3)?;
        let (indexes, metadata) = (&schema.indexes, &schema.metadata);
        let longest = indexes.keys().map(|key| key.to_string().len()).max();
        at_most("payload indexes", indexes.len(), MAX_PAYLOAD_INDEXES)?;
        at_most(
            "bytes of a payload index's key",
            longest.unwrap_or(0),
            MAX_INDEX_KEY_BYTES,
        )?;
        at_most("bytes of metadata", metadata.len(), MAX_METADATA_BYTES)?;
        let name = &schema.vector_name;
        at_most("bytes of a vector's name", name.len(), MAX_NAME_BYTES)?;
        Arc::make_mut(&mut self.schemas).insert(collection, Arc::new(schema));
        Ok(())
    }

    pub(super) fn change_aliases(&mut self, changes: &ChangeAliases) -> Result<()> {
        self.needs_format(3)?;
        let mut aliases = (*self.aliases).clone();
        for change in &changes.changes {
            let (alias, collection) = match change.clone().try_into()? {
                AliasChange::Create { alias, collection } => (alias, collection),
                AliasChange::Rename { from, to } => {
                    let message = format!("Alias {from} does not exist");
                    let missing = Error::new(ErrorKind::NotFound, message);
                    (to, aliases.remove(&from).ok_or(missing)?)
                }
                AliasChange::Delete(alias) => {
                    aliases.remove(&alias);
                    continue;
                }
            };
            check_collection_name(&alias).map_err(|why| why.context("an alias"))?;
            if !self.collections.contains_key(&collection) {
                return Err(missing(&collection));
            }
            if self.collections.contains_key(&alias) {
                return Err(taken_by_a_collection(&alias));
            }
            aliases.insert(alias, collection);
        }
        at_most("aliases", aliases.len(), MAX_ALIASES)?;
        self.aliases = Arc::new(aliases);
        Ok(())
    }
}

// These two have Qdrant's words, which its clients match on.

pub(super) fn missing(name: &str) -> Error {
    let message = format!("Collection `{name}` doesn't exist!");
    Error::new(ErrorKind::NotFound, message)
}

fn taken_by_a_collection(name: &str) -> Error {
    conflict(format!("Collection `{name}` already exists!"))
}

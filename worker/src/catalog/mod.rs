//! What the log says of an index, apart from its points.
//!
//! One function both admits an operation and applies it. The primary runs it before it commits,
//! so every holder that runs it afterwards gets the same result, and never a refusal.

mod collections;
mod models;
mod seats;
pub(crate) mod sources;
mod stored;
pub(crate) mod unfinished;
mod verdicts;

use std::{
    collections::{BTreeMap, BTreeSet},
    sync::Arc,
};

pub(crate) use collections::Listed;
pub(crate) use models::Adopted;
use prost::Message;
pub(crate) use seats::{Seat, ShardSet};
use sheaf_core::{Error, ErrorKind, Indexing, Layout, Result, Schema, Wiring};
use sheaf_proto::v1::{Entry, Load, Operation, Sources, operation::Kind};
pub(crate) use verdicts::{Terms, Verdict};

/// An operation's place in the log. A collection is known by the stamp of its creation, so that
/// one of the same name, created later, shares nothing with it.
pub(crate) type Stamp = u64;

/// Operations in one entry.
pub(crate) const MAX_OPERATIONS: usize = 1 << 12;

/// The stamp of the operation at `index` in the entry of `slot`.
pub(crate) fn stamp(slot: u64, index: usize) -> Stamp {
    slot * MAX_OPERATIONS as u64 + index as u64
}

#[derive(Clone, Debug, Default)]
pub(crate) struct Catalog {
    /// The format that the log has switched to; 0 while it is in the first.
    switched_format: u32,
    /// The members, in the order of joining. The first is the primary.
    pub seats: Vec<Seat>,
    pub layout: Option<Arc<Layout>>,
    /// The number of shards; 0 until a layout has fixed it.
    pub shards: u32,
    /// The last change to `seats` or `layout`.
    pub arranged: Stamp,
    pub collections: BTreeMap<String, Listed>,
    /// By collection; absent for the default.
    schemas: Arc<BTreeMap<Stamp, Arc<Schema>>>,
    /// Second names, none of which is a collection's own, and the collections that they stand for.
    pub aliases: Arc<BTreeMap<String, String>>,
    /// Collections that a manifest has declared, and which are therefore not created again.
    pub declared: BTreeSet<String>,
    /// Collections, and the URLs that have been loaded into them.
    pub loaded_sources: BTreeSet<(String, String)>,
    /// The sum of [`logged_bytes`] over the log.
    pub logged_bytes: u64,
    /// The highest identity that a member has joined under.
    pub identity: u64,
    /// No bulk load of this number or a lower one can be committed any more.
    pub last_load: u64,
    /// How far files have been loaded.
    pub sources: Arc<Sources>,
    /// `None` before the first.
    indexing: Option<Indexing>,
    /// By collection. One that is in neither these nor `graphs` is searched exactly.
    pub models: Arc<BTreeMap<Stamp, Adopted>>,
    pub graphs: Arc<BTreeMap<Stamp, Wiring>>,
    /// What `Auto` has chosen, by collection.
    pub verdicts: Arc<BTreeMap<Stamp, Verdict>>,
    /// No model of this number or a lower one can be committed any more.
    pub last_model: u64,
}

/// Whether `operation` changes what clients read. The others leave no reader with a stale answer: a
/// worker on an old layout, or an old list of members, refuses a query or fails it.
pub(crate) fn is_for_clients(operation: &Operation) -> bool {
    use Kind::{
        ChangeAliases, ChangeSchema, CreateCollection, Delete, DropCollection, Load, Upsert,
    };
    matches!(
        operation.kind,
        Some(
            CreateCollection(_)
                | DropCollection(_)
                | ChangeSchema(_)
                | ChangeAliases(_)
                | Upsert(_)
                | Delete(_)
                | Load(_)
        )
    )
}

/// The size of a client's write, wherever its points lie.
pub(crate) fn written_bytes(operation: &Operation) -> u64 {
    match &operation.kind {
        Some(Kind::Load(load)) => load.segment.as_ref().map_or(0, |segment| segment.bytes),
        _ if is_for_clients(operation) => operation.encoded_len() as u64,
        _ => 0,
    }
}

/// What `entry` leaves for a checkpoint to do.
pub(crate) fn logged_bytes(entry: &Entry) -> u64 {
    entry.operations.iter().map(written_bytes).sum()
}

impl Catalog {
    /// Applies the committed `entry` of `slot`, or a part of it, if the whole has `logged_bytes`.
    pub fn apply_entry(&mut self, slot: u64, entry: &Entry, logged_bytes: u64) -> Result<()> {
        self.logged_bytes += logged_bytes;
        let mut operations = entry.operations.iter().enumerate();
        operations.try_for_each(|(index, operation)| self.apply(stamp(slot, index), operation))
    }

    /// Applies `operation`, or refuses it and changes nothing.
    pub fn apply(&mut self, stamp: Stamp, operation: &Operation) -> Result<()> {
        let Some(kind) = &operation.kind else {
            return Err(Error::internal(
                "an operation is of a kind that this release does not know",
            ));
        };
        match kind {
            Kind::Join(member) => self.join(stamp, member)?,
            Kind::MarkOut(out) => self.mark_out(stamp, out.incarnation)?,
            Kind::Serve(serve) => self.serve(stamp, serve)?,
            Kind::SetLayout(layout) => self.set_layout(stamp, layout.clone().try_into()?)?,
            Kind::SetFormat(format) => self.set_format(format.version)?,
            Kind::CreateCollection(create) => self.create(stamp, create)?,
            Kind::DropCollection(drop) => self.drop_collection(&drop.name)?,
            Kind::ChangeSchema(change) => self.change_schema(change)?,
            Kind::ChangeAliases(changes) => self.change_aliases(changes)?,
            Kind::Upsert(upsert) => _ = self.writable(&upsert.collection)?,
            Kind::Delete(delete) => _ = self.writable(&delete.collection)?,
            Kind::Load(load) => self.load(load)?,
            Kind::Source(change) => self.change_source(change)?,
            Kind::SetIndexing(indexing) => self.set_indexing(indexing)?,
            Kind::SetModel(set) => self.set_model(set)?,
            Kind::SetVerdict(set) => self.set_verdict(set)?,
            Kind::SourceLoaded(source) => {
                self.loaded_sources
                    .insert((source.collection.clone(), source.url.clone()));
            }
        }
        Ok(())
    }

    /// The format that entries are written in.
    pub fn format(&self) -> u32 {
        self.switched_format.max(1)
    }

    /// Refuses what came with format `version`, while a member does not read it.
    pub fn needs_format(&self, version: u32) -> Result<()> {
        if self.format() < version {
            return Err(Error::unavailable(format!(
                "this needs format {version}, and a worker of an older release is a member, which \
                 reads only format {}",
                self.format()
            )));
        }
        Ok(())
    }

    pub fn layout(&self) -> Result<&Layout> {
        let layout = self.layout.as_deref();
        layout.ok_or_else(|| Error::unavailable("the index has no layout yet"))
    }

    fn writable(&self, collection: &str) -> Result<Listed> {
        self.layout()?;
        self.logged(collection)
    }

    fn set_layout(&mut self, stamp: Stamp, layout: Layout) -> Result<()> {
        let epoch = self.layout.as_ref().map_or(0, |before| before.epoch);
        if layout.epoch != epoch + 1 {
            let message = format!(
                "a layout of epoch {} cannot follow epoch {epoch}",
                layout.epoch
            );
            return Err(conflict(message));
        }
        if self.shards != 0 && self.shards != layout.shards {
            return Err(Error::invalid(format!(
                "the stored index has {} shards, which cannot change to {}",
                self.shards, layout.shards
            )));
        }
        (self.shards, self.layout) = (layout.shards, Some(Arc::new(layout)));
        self.rearranged(stamp);
        Ok(())
    }

    fn load(&mut self, load: &Load) -> Result<()> {
        self.needs_format(2)?;
        let spec = self.writable(&load.collection)?.spec;
        if load.spec != Some(spec.into()) {
            return Err(Error::invalid(
                "the collection was replaced during the load",
            ));
        }
        self.admit_load(load)
    }
}

fn conflict(message: String) -> Error {
    Error::new(ErrorKind::Conflict, message)
}

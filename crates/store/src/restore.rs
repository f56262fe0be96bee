//! Copying a snapshot into a new index, which then owes nothing to the old one.
//!
//! The new index's identity names the snapshot, and its first boundary marker says that the copy
//! is whole. In between, any number of workers may copy, and any may stop.

use futures::{StreamExt, TryStreamExt, stream};
use object_store::path::Path;
use sheaf_core::{Error, ErrorKind, Result, Snapshot};
use sheaf_proto::v1::{self, Boundary, Catalog, Segment};

use crate::{
    Checkpoint, Store, checkpoint::segments, envelope::Kind, series::key, snapshot::folder_of,
    store::with_retries,
};

/// Segments in memory at once.
const COPIES_AT_ONCE: usize = 4;

/// A snapshot to start an index from.
#[derive(Clone, Debug)]
pub struct Source {
    /// The index that has it.
    pub store: Store,
    /// Its name.
    pub snapshot: String,
    /// The name for that index's own collection, unless another collection has it.
    pub rename: Option<String>,
}

impl Source {
    /// Where it lies.
    pub fn url(&self) -> String {
        self.store.name(folder_of(&self.snapshot))
    }

    pub(crate) async fn read(&self) -> Result<Checkpoint> {
        Snapshot::check_name(&self.snapshot)?;
        let key = match self.store.last_checkpoint().await {
            Ok(last) => self.store.find_snapshot(&last, &self.snapshot)?.key,
            // A damaged index is just what a snapshot is for.
            Err(error) if error.kind == ErrorKind::Internal => {
                let listed = self.store.list(&folder_of(&self.snapshot), None).await?;
                listed.last().ok_or(error)?.1.to_string()
            }
            Err(error) => return Err(error),
        };
        self.store.read_snapshot(&key).await
    }
}

impl Store {
    /// Makes this store, which holds no index, a copy of `source`. A try that was cut short goes on.
    ///
    /// With no `owner`, the first to open it becomes one.
    pub async fn restore(&self, source: &Source, owner: Option<&str>) -> Result<Snapshot> {
        let snapshot = source.read().await?;
        self.probe().await?;
        let mut identity = self.identity().await?;
        if identity.is_none() && !self.has_format_1_log().await? {
            let owner = owner.unwrap_or_default();
            identity = Some(self.first_identity(owner, source.url()).await?);
        }
        let is_ours = identity.is_some_and(|(_, identity)| identity.origin == source.url());
        if !is_ours || self.is_restored().await? {
            let message = format!("{} already holds an index", self.location());
            return Err(Error::new(ErrorKind::Conflict, message));
        }
        self.copy(source, &snapshot).await?;
        Ok(Snapshot {
            name: source.snapshot.clone(),
            created_seconds: snapshot.state.created_seconds,
            bytes: snapshot.bytes(),
            url: source.url(),
        })
    }

    pub(crate) async fn is_restored(&self) -> Result<bool> {
        let first = key(Kind::Boundary, 1);
        Ok(with_retries(|| self.size(&first)).await?.is_some())
    }

    pub(crate) async fn copy(&self, source: &Source, snapshot: &Checkpoint) -> Result<()> {
        let mut wanted = Vec::from_iter(segments(&snapshot.state.slices));
        // Workers that copy at once start at different places, and skip what the others have done.
        let start = self.random_id() as usize % wanted.len().max(1);
        wanted.rotate_left(start);
        let copies = Vec::from_iter(
            wanted
                .into_iter()
                .map(|s| self.copy_segment(&source.store, s)),
        );
        let copies = stream::iter(copies).buffer_unordered(COPIES_AT_ONCE);
        copies.try_collect::<()>().await?;

        // Slots and checkpoints go on counting, so stamps and segments' numbers keep their meaning.
        let state = v1::Checkpoint {
            catalog: (snapshot.state.catalog.clone()).map(|old| vacated(old, source)),
            scheduled_seconds: 0,
            boundary: 0,
            ..snapshot.state.clone()
        };
        let boundary = Boundary {
            slot: state.slot,
            checkpoint: snapshot.number,
        };
        self.contend(Kind::Checkpoint, snapshot.number, &self.record_of(&state))
            .await?;
        self.contend(Kind::Boundary, 1, &self.record_of(&boundary))
            .await
            .map(drop)
    }

    async fn copy_segment(&self, from: &Store, segment: &Segment) -> Result<()> {
        let key = Path::from(segment.key.as_str());
        if with_retries(|| self.size(&key)).await?.is_some() {
            return Ok(());
        }
        self.upload(&key, from.read_segment(segment).await?.into())
            .await
    }
}

/// `catalog` without the old index's workers, and with its own collection under the new name.
fn vacated(mut catalog: Catalog, source: &Source) -> Catalog {
    (catalog.seats, catalog.layout, catalog.identity) = (Vec::new(), None, 0);
    let is_free = |name: &&String| catalog.collections.iter().all(|c| c.name != **name);
    let Some(name) = source.rename.as_ref().filter(is_free) else {
        return catalog;
    };
    let own = catalog.collections.iter_mut();
    let own = own.filter(|listed| catalog.declared.contains(&listed.name));
    if let Some(own) = own.max_by_key(|listed| listed.stamp) {
        own.name.clone_from(name);
        catalog.declared = vec![name.clone()];
    }
    catalog
}

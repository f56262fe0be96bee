//! The snapshot or the file that a manifest's `source.url` names.

use std::{
    path::{Path, PathBuf},
    sync::Arc,
};

use anyhow::{Context, Result, ensure};
use sheaf_core::{ErrorKind, PointId, Points, VectorSpec};
use sheaf_crds::VectorIndex;
use sheaf_formats::jsonl::{self, Row};
use sheaf_store::{Access, Location};
use sheaf_worker::Worker;
use tokio::task::block_in_place;

/// A batch is written once its vectors and payloads take this much.
const BATCH_BYTES: usize = 32 << 20;

/// What a new index starts from.
pub enum Source {
    Snapshot(sheaf_store::Source),
    File(SourceFile),
}

/// JSON Lines for the manifest's collection.
pub struct SourceFile {
    collection: String,
    url: String,
    path: PathBuf,
}

/// A point whose neighbours make a first query.
pub struct Example {
    pub collection: String,
    pub id: PointId,
}

impl Source {
    /// The source of `index`, if it has one. A relative path starts at the manifest's folder.
    pub fn of(index: &VectorIndex, manifest: &Path, access: &Access) -> Result<Option<Self>> {
        let (Some(source), Some(name)) = (&index.spec.source, &index.metadata.name) else {
            return Ok(None);
        };
        let url = match source.url.parse().context("spec.source.url")? {
            Location::Bucket(bucket) => bucket.to_string(),
            Location::Folder(path) => {
                let path = manifest.parent().unwrap_or(manifest).join(path);
                let url = path.display().to_string();
                if path.is_file() || Location::split_snapshot(&url).is_err() {
                    return Ok(Some(Self::File(SourceFile {
                        collection: name.clone(),
                        url: source.url.clone(),
                        path,
                    })));
                }
                url
            }
        };
        let mut snapshot = Location::snapshot_with(&url, access).context("spec.source.url")?;
        snapshot.rename = Some(name.clone());
        Ok(Some(Self::Snapshot(snapshot)))
    }
}

impl SourceFile {
    /// Writes the rows, unless an earlier start did: a point deleted since must not come back.
    pub async fn load(&self, worker: &Arc<Worker>) -> Result<Option<Example>> {
        let index = worker.backend();
        let spec = match index.collection(&self.collection).await {
            // A client has dropped it.
            Err(error) if error.kind == ErrorKind::NotFound => return Ok(None),
            found => found?.spec,
        };
        if !worker.has_loaded(&self.collection, &self.url) {
            let mut rows = jsonl::open(&self.path)?.peekable();
            // More likely a failed export than a wish. Recorded as loaded, it would never be read again.
            ensure!(rows.peek().is_some(), "{} has no rows", self.path.display());
            while let Some(points) = block_in_place(|| self.next_batch(&mut rows, &spec))? {
                worker.load(&self.collection, points).await?;
            }
            worker.finish_loading(&self.collection, &self.url).await?;
        }
        // A file that has been loaded need not be there any more.
        let first = jsonl::open(&self.path)
            .ok()
            .and_then(|mut rows| rows.next()?.ok());
        Ok(first.map(|row| Example {
            collection: self.collection.clone(),
            id: row.id,
        }))
    }

    fn next_batch(
        &self,
        rows: &mut impl Iterator<Item = Result<Row, sheaf_formats::Error>>,
        spec: &VectorSpec,
    ) -> Result<Option<Points>> {
        let (mut points, mut bytes) = (Points::default(), 0);
        while bytes < BATCH_BYTES
            && let Some(Row {
                id,
                vector,
                payload,
            }) = rows.next().transpose()?
        {
            bytes += size_of_val(&id) + size_of_val(&vector[..]) + payload.len();
            let pushed = points.push(spec, id, &vector, payload);
            pushed.with_context(|| format!("cannot load {}", self.path.display()))?;
        }
        Ok((!points.is_empty()).then_some(points))
    }
}

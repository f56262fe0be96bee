//! Writing edges. A file appears whole, or not at all.

use std::{
    fs::{self, File},
    io::{self, BufWriter, Write},
    os::unix::fs::FileExt,
    path::{Path, PathBuf},
    sync::Arc,
};

use arrow_array::{ArrayRef, Float32Array, RecordBatch, StringArray, UInt64Array};
use arrow_schema::{DataType, Field, Schema, SchemaRef};
use parquet::{arrow::ArrowWriter, basic::Compression, file::properties::WriterProperties};
use sheaf_core::{Edge, PointId};
use tempfile::NamedTempFile;

use crate::{Error, Format, Result, format::extension, npy::Header, write::draft};

/// A file that has yet to get its name.
struct Draft {
    name: PathBuf,
    target: PathBuf,
    file: NamedTempFile,
}

impl Draft {
    fn new(name: &Path) -> Result<Self> {
        let failed = |error| Error::io(name, &error);
        if fs::metadata(name).is_ok_and(|metadata| !metadata.is_file()) {
            return Err(Error::new(name, "edges are written to a plain file"));
        }
        let target = fs::canonicalize(name).or_else(|_| std::path::absolute(name));
        let target = target.map_err(failed)?;
        Ok(Self {
            name: name.into(),
            file: draft(&target).map_err(failed)?,
            target,
        })
    }

    fn out(&self) -> io::Result<BufWriter<File>> {
        Ok(BufWriter::new(self.file.as_file().try_clone()?))
    }

    /// Makes it durable, with `header` at its start.
    fn seal(&self, header: &[u8]) -> Result<()> {
        let file = self.file.as_file();
        let sealed = file.write_all_at(header, 0).and_then(|()| file.sync_all());
        sealed.map_err(|error| Error::io(&self.name, &error))
    }

    fn publish(self) -> Result<()> {
        let renamed = self.file.persist(&self.target).map(drop);
        renamed.map_err(|error| Error::io(&self.name, &error.error))
    }
}

enum Encoder {
    Parquet(Box<ArrowWriter<BufWriter<File>>>, SchemaRef),
    Npy(BufWriter<File>),
}

/// Writes edges to a file, a batch at a time. Nothing is at its path, or what was there stays, until
/// [`EdgeWriter::finish`].
pub struct EdgeWriter {
    draft: Draft,
    encoder: Encoder,
    scores: Option<(Draft, BufWriter<File>)>,
    has_uuids: bool,
    /// Whether an id is past what a signed integer holds.
    has_large_ids: bool,
    edges: usize,
}

impl EdgeWriter {
    /// Starts a file in the format of its extension. If any id may be a UUID, all are written as text.
    pub fn create(path: &Path, has_uuids: bool) -> Result<Self> {
        let is_parquet = match Format::of_name(path).filter(|_| !extension(path).1) {
            Some(Format::Parquet) => true,
            Some(Format::Npy) if has_uuids => {
                let cause = "NumPy holds integer ids alone, and there are UUIDs: write .parquet";
                return Err(Error::new(path, cause));
            }
            Some(Format::Npy) => false,
            _ => return Err(Error::new(path, "a file of edges ends in .parquet or .npy")),
        };
        let draft = Draft::new(path)?;
        let encoder = draft.out().and_then(|out| match is_parquet {
            true => table(out, has_uuids),
            false => after_header(out).map(Encoder::Npy),
        });
        Ok(Self {
            encoder: encoder.map_err(|error| Error::io(path, &error))?,
            draft,
            scores: None,
            has_uuids,
            has_large_ids: false,
            edges: 0,
        })
    }

    /// The same, and the scores go to a NumPy file of their own, as one row.
    pub fn with_scores(mut self, path: &Path) -> Result<Self> {
        if extension(path) != ("npy".into(), false) {
            return Err(Error::new(path, "a file of scores ends in .npy"));
        }
        let draft = Draft::new(path)?;
        if draft.target == self.draft.target {
            return Err(Error::new(path, "the edges go to this file"));
        }
        let out = draft.out().and_then(after_header);
        self.scores = Some((draft, out.map_err(|error| Error::io(path, &error))?));
        Ok(self)
    }

    /// Adds edges.
    pub fn write(&mut self, edges: &[Edge]) -> Result<()> {
        if let Some((draft, out)) = &mut self.scores {
            let bytes = Vec::from_iter(edges.iter().flat_map(|edge| edge.score.to_le_bytes()));
            (out.write_all(&bytes)).map_err(|error| Error::io(&draft.name, &error))?;
        }
        self.edges += edges.len();
        let written = self.encode(edges);
        written.map_err(|error| Error::io(&self.draft.name, &error))
    }

    fn encode(&mut self, edges: &[Edge]) -> io::Result<()> {
        let column = |id: fn(&Edge) -> PointId| -> io::Result<ArrayRef> {
            let ids = edges.iter().map(id);
            Ok(match self.has_uuids {
                true => Arc::new(StringArray::from_iter_values(ids.map(|id| id.to_string()))),
                false => Arc::new(UInt64Array::from(
                    ids.map(integer).collect::<io::Result<Vec<_>>>()?,
                )),
            })
        };
        match &mut self.encoder {
            Encoder::Parquet(writer, schema) => {
                let scores = Float32Array::from_iter_values(edges.iter().map(|edge| edge.score));
                let (sources, targets) = (column(|it| it.source)?, column(|it| it.target)?);
                let columns = vec![sources, targets, Arc::new(scores)];
                let batch = RecordBatch::try_new(schema.clone(), columns);
                Ok(writer.write(&batch.map_err(io::Error::other)?)?)
            }
            Encoder::Npy(out) => {
                for id in edges.iter().flat_map(|edge| [edge.source, edge.target]) {
                    let id = integer(id)?;
                    self.has_large_ids |= i64::try_from(id).is_err();
                    out.write_all(&id.to_le_bytes())?;
                }
                Ok(())
            }
        }
    }

    /// Ends the file, gives it its name, and tells how many edges it has.
    pub fn finish(self) -> Result<u64> {
        let (ended, header) = match self.encoder {
            Encoder::Parquet(writer, _) => {
                let out = writer.into_inner().map_err(io::Error::from);
                (out.and_then(|mut out| out.flush()), Vec::new())
            }
            Encoder::Npy(mut out) => {
                // PyTorch indexes by signed integers. In Fortran's order, two rows are pairs.
                let descr = if self.has_large_ids { "<u8" } else { "<i8" };
                let shape = format!("2, {}", self.edges);
                (out.flush(), Header::of_shape(descr, true, &shape))
            }
        };
        ended.map_err(|error| Error::io(&self.draft.name, &error))?;
        self.draft.seal(&header)?;
        if let Some((draft, mut out)) = self.scores {
            (out.flush()).map_err(|error| Error::io(&draft.name, &error))?;
            draft.seal(&Header::of_shape("<f4", false, &format!("{},", self.edges)))?;
            draft.publish()?;
        }
        self.draft.publish().map(|()| self.edges as u64)
    }
}

fn integer(id: PointId) -> io::Result<u64> {
    match id {
        PointId::Integer(n) => Ok(n),
        PointId::Uuid(_) => Err(io::Error::other(format!("the id {id} is no integer"))),
    }
}

/// Leaves room for a NumPy header, which holds the number of edges.
fn after_header(mut out: BufWriter<File>) -> io::Result<BufWriter<File>> {
    out.write_all(&Header::to_bytes("<i8", 0, 2)).map(|()| out)
}

fn table(out: BufWriter<File>, has_uuids: bool) -> io::Result<Encoder> {
    let id = match has_uuids {
        true => DataType::Utf8,
        false => DataType::UInt64,
    };
    let schema = Arc::new(Schema::new(vec![
        Field::new("source", id.clone(), false),
        Field::new("target", id, false),
        Field::new("score", DataType::Float32, false),
    ]));
    let properties = WriterProperties::builder().set_compression(Compression::SNAPPY);
    let properties = properties.set_dictionary_enabled(false).build();
    let writer = ArrowWriter::try_new(out, schema.clone(), Some(properties))?;
    Ok(Encoder::Parquet(writer.into(), schema))
}

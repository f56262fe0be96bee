//! Writing files that read back as the same points.

mod parquet;
mod rows;
mod sink;

use std::{
    fs::{self, File},
    io::{self, Write},
    os::unix::fs::FileExt,
    path::{Path, PathBuf},
};

use sheaf_core::{Payload, PointId, limits::MAX_DIMENSIONS};
use tempfile::NamedTempFile;

pub(crate) use self::sink::draft;
use self::{parquet::Table, rows::Rows, sink::Sink};
use crate::{Error, Format, Input, Options, Result, format::extension};

/// Writes points to a file, a batch at a time.
pub struct Writer {
    name: PathBuf,
    format: Format,
    dimensions: usize,
    encoder: Encoder,
    /// The file being written, and the path that it gets when it is whole.
    draft: Option<(NamedTempFile, PathBuf)>,
    rows: u64,
}

enum Encoder {
    Parquet(Box<Table>),
    Rows(Rows),
}

fn payload_text(payload: &Payload) -> io::Result<&str> {
    match str::from_utf8(payload) {
        Ok("") => Ok("{}"),
        text => text.map_err(io::Error::other),
    }
}

impl Writer {
    /// Starts a file in `format`, or in that of its extension. A name that ends in `.gz` is gzipped.
    ///
    /// Nothing is at `path`, or what was there stays, until [`Writer::finish`].
    pub fn create(path: &Path, format: Option<Format>, dimensions: usize) -> Result<Self> {
        let failed = |error| Error::io(path, &error);
        let Some(format) = format.or(Format::of_name(path)) else {
            let cause = "the name tells no format: end it in .parquet, .jsonl, .csv, .tsv, .npy, .fvecs or .fbin";
            return Err(Error::new(path, cause));
        };
        // Renaming would replace a pipe or a link, where the user means to write through it.
        if fs::metadata(path).is_ok_and(|metadata| !metadata.is_file()) {
            return Self::stream(
                path,
                File::create(path).map_err(failed)?,
                format,
                dimensions,
            );
        }
        let target = fs::canonicalize(path)
            .or_else(|_| std::path::absolute(path))
            .map_err(failed)?;
        let draft = sink::draft(&target).map_err(failed)?;
        let file = draft.as_file().try_clone().map_err(failed)?;
        Self::new(path.into(), file, format, dimensions, Some((draft, target)))
    }

    /// Starts writing to a stream, such as standard output.
    pub fn stream(
        name: impl Into<PathBuf>,
        out: impl Write + Send + 'static,
        format: Format,
        dimensions: usize,
    ) -> Result<Self> {
        Self::new(name.into(), out, format, dimensions, None)
    }

    fn new(
        name: PathBuf,
        out: impl Write + Send + 'static,
        format: Format,
        dimensions: usize,
        draft: Option<(NamedTempFile, PathBuf)>,
    ) -> Result<Self> {
        let refuse = |cause: String| Err(Error::new(&name, cause));
        let (extension, gzip) = extension(&name);
        let sink = || Sink::new(out, gzip);
        let encoder = match format {
            _ if !(1..=MAX_DIMENSIONS).contains(&dimensions) => {
                return refuse(format!(
                    "a vector has 1 to {MAX_DIMENSIONS} numbers, not {dimensions}"
                ));
            }
            Format::Bvecs | Format::U8bin | Format::I8bin => {
                return refuse(format!(
                    "{format} holds bytes, not floats: use fvecs or fbin"
                ));
            }
            Format::Npy | Format::Fbin if gzip || draft.is_none() => {
                return refuse(format!(
                    "{format} starts with its number of rows, so it cannot be piped or gzipped"
                ));
            }
            Format::Parquet => Table::new(sink(), dimensions, draft.is_some())
                .map(|table| Encoder::Parquet(table.into())),
            _ => {
                let delimiter = if matches!(&*extension, "tsv" | "tab") {
                    '\t'
                } else {
                    ','
                };
                let mut rows = Rows {
                    sink: sink(),
                    format,
                    dimensions,
                    delimiter,
                };
                rows.header(0)
                    .and_then(|header| rows.sink.write_all(&header))
                    .map(|()| Encoder::Rows(rows))
            }
        };
        Ok(Self {
            encoder: encoder.map_err(|error| Error::io(&name, &error))?,
            name,
            format,
            dimensions,
            draft,
            rows: 0,
        })
    }

    /// The format being written. See [`Format::holds_only_vectors`].
    pub fn format(&self) -> Format {
        self.format
    }

    /// Adds points. `vectors` holds theirs one after the other.
    pub fn write(&mut self, ids: &[PointId], vectors: &[f32], payloads: &[Payload]) -> Result<()> {
        if vectors.len() != ids.len() * self.dimensions || payloads.len() != ids.len() {
            let cause = format!(
                "each point needs a payload and a vector of {} numbers",
                self.dimensions
            );
            return Err(Error::new(&self.name, cause));
        }
        if let Some(at) = vectors.iter().position(|x| !x.is_finite()) {
            let cause = format!(
                "the vector of point {} is not finite",
                ids[at / self.dimensions]
            );
            return Err(Error::new(&self.name, cause));
        }
        if ids.iter().any(|id| parquet::integer(id).is_none()) {
            self.make_room_for_uuids()
                .map_err(|error| Error::io(&self.name, &error))?;
        }
        let written = match &mut self.encoder {
            Encoder::Parquet(table) => table.write(ids, vectors, payloads),
            Encoder::Rows(rows) => rows.write(ids, vectors, payloads),
        };
        self.rows += ids.len() as u64;
        written.map_err(|error| Error::io(&self.name, &error))
    }

    /// A Parquet column has one type, so the first UUID has the rows so far copied with ids as text.
    fn make_room_for_uuids(&mut self) -> io::Result<()> {
        let (Encoder::Parquet(table), Some((draft, target))) = (&mut self.encoder, &mut self.draft)
        else {
            return Ok(());
        };
        if !table.integer_ids {
            return Ok(());
        }
        let old = std::mem::replace(draft, sink::draft(target)?);
        let sink = Sink::new(draft.as_file().try_clone()?, extension(&self.name).1);
        std::mem::replace(&mut **table, Table::new(sink, self.dimensions, false)?).finish()?;
        let options = Options {
            scratch: target.parent().map(Path::to_owned),
            ..Options::default()
        };
        let reader = Input::path(old.path()).and_then(|input| crate::open(input, &options));
        for batch in reader.map_err(io::Error::other)? {
            let batch = batch.map_err(io::Error::other)?;
            table.write(
                &batch.ids.unwrap_or_default(),
                &batch.vectors,
                &batch.payloads,
            )?;
        }
        Ok(())
    }

    /// Ends the file, gives it its name, and tells how many rows it has.
    pub fn finish(self) -> Result<u64> {
        let finish = || -> io::Result<()> {
            let mut header = Vec::new();
            match self.encoder {
                Encoder::Parquet(table) => table.finish()?,
                Encoder::Rows(rows) => {
                    if rows.format.holds_only_vectors() {
                        header = rows.header(self.rows)?;
                    }
                    rows.sink.finish()?;
                }
            }
            if let Some((draft, target)) = self.draft {
                draft.as_file().write_all_at(&header, 0)?;
                draft.as_file().sync_all()?;
                draft.persist(target)?;
            }
            Ok(())
        };
        finish().map_err(|error| Error::io(&self.name, &error))?;
        Ok(self.rows)
    }
}

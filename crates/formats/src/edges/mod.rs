//! Files of edges between points: an [`EdgeReader`] reads them, and an [`EdgeWriter`] writes them.
//!
//! Parquet and CSV have the columns `source`, `target` and perhaps `score`. NumPy has a matrix of two
//! rows, as PyTorch Geometric's `edge_index` has, or of two columns.

mod npy;
mod write;

use std::path::{Path, PathBuf};

use sheaf_core::Edge;

pub use self::write::EdgeWriter;
use crate::{
    Error, Format, Input, Result,
    error::{Fault, quote},
    input::Body,
    read::{csv_edges, parquet_edges},
};

/// Edges that are read at a time.
const BATCH_EDGES: usize = 1 << 16;
const HEAD_BYTES: u64 = 4 << 10;

const SOURCES: [&str; 4] = ["source", "src", "from", "neighbour"];
const TARGETS: [&str; 4] = ["target", "dst", "to", "point"];

/// The edges of a file, in order.
pub(crate) type Edges = Box<dyn Iterator<Item = Result<Edge, Fault>> + Send>;

/// The places of a table's columns.
#[derive(Clone, Copy)]
pub(crate) struct Columns {
    pub source: usize,
    pub target: usize,
    pub score: Option<usize>,
}

impl Columns {
    pub fn named(names: &[&str]) -> Result<Self, String> {
        let find = |known: &[&str]| {
            let is_known = |name: &str| known.iter().any(|it| it.eq_ignore_ascii_case(name.trim()));
            let mut found = (0..names.len()).filter(|&at| is_known(names[at]));
            match (found.next(), found.next()) {
                (Some(one), Some(other)) => Err(format!(
                    "the columns {} and {} could both be the {}",
                    quote(names[one]),
                    quote(names[other]),
                    known[0]
                )),
                (found, _) => Ok(found),
            }
        };
        let (Some(source), Some(target)) = (find(&SOURCES)?, find(&TARGETS)?) else {
            let names = Vec::from_iter(names.iter().take(8).map(|name| quote(name))).join(", ");
            return Err(format!(
                "edges need the columns `source` and `target`, and these are {names}"
            ));
        };
        Ok(Self {
            source,
            target,
            score: find(&["score"])?,
        })
    }
}

/// Reads a file of edges, some at a time. Ids mean what they do in a file of points.
pub struct EdgeReader {
    path: PathBuf,
    edges: Edges,
}

impl EdgeReader {
    /// Opens a file of Parquet, NumPy or CSV, which may be gzipped.
    pub fn open(path: &Path) -> Result<Self> {
        Self::of(Input::path(path)?)
    }

    /// The same for any input.
    pub fn of(input: Input) -> Result<Self> {
        let path = input.name;
        let edges = open(&path, input.body).map_err(|fault| blame(&path, fault))?;
        Ok(Self { path, edges })
    }
}

fn open(path: &Path, mut body: Body) -> Result<Edges, Fault> {
    let (named, mut head) = (Format::of_name(path), body.peek(HEAD_BYTES)?);
    if Format::is_gzip(&head, named) {
        body = body.gunzip();
        head = body.peek(HEAD_BYTES)?;
    }
    match Format::detect(&head, named)? {
        Format::Parquet => parquet_edges(body),
        Format::Npy => npy::edges(body),
        Format::Csv => csv_edges(body, &head),
        other => Err(format!("edges are read from Parquet, NumPy or CSV, not from {other}").into()),
    }
}

fn blame(path: &Path, fault: Fault) -> Error {
    Error {
        place: fault.place,
        io: fault.io,
        ..Error::new(path, fault.cause)
    }
}

impl Iterator for EdgeReader {
    type Item = Result<Vec<Edge>>;

    fn next(&mut self) -> Option<Self::Item> {
        let batch: Result<Vec<_>, _> = self.edges.by_ref().take(BATCH_EDGES).collect();
        match batch {
            Ok(edges) => (!edges.is_empty()).then_some(Ok(edges)),
            Err(fault) => {
                self.edges = Box::new(std::iter::empty());
                Some(Err(blame(&self.path, fault)))
            }
        }
    }
}

//! A collection's points at one moment, for work that takes minutes while writes go on.
//!
//! It keeps the parts' tables, which lie on disk, and not their codes. A fold thus frees device
//! memory as ever, and what it has rewritten is searched by codes that are made for the occasion.

use std::{
    ops::Range,
    sync::{Arc, Weak},
};

use sheaf_core::{Hit, PointId, Result, VectorSpec, memory::Footprint};
use sheaf_kernels::{Codes, Rows};

use crate::{
    Collection, exact,
    hnsw::Graph,
    ivf::Inverted,
    part::{Index, Part},
    table::Table,
};

/// An [`Index`], for as long as the collection has it.
enum Lent {
    Tail,
    Flat(Weak<dyn Codes>),
    Ivf(Weak<Inverted>),
    Hnsw(Weak<Graph>),
}

/// Points that no write changes, numbered from 0 in the order of their ids.
pub struct Frozen {
    /// Without parts: it gives the spec and the device.
    collection: Collection,
    /// Each part without its index, and that.
    pieces: Vec<(Part, Lent)>,
    ids: Vec<PointId>,
    /// The piece of each point, and its row there.
    places: Vec<(u32, u32)>,
}

/// What the search of one piece of a [`Frozen`] takes.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Toil {
    /// The rows that each query is compared with, at most.
    pub rows: usize,
    /// Whether it goes through lists or a graph.
    pub is_approximate: bool,
    /// Device memory for codes that each call makes anew; 0 if it needs none.
    pub scratch_bytes: u64,
}

impl Collection {
    /// A new collection of the points as they are now. No row is copied.
    pub fn at_present(&self) -> Self {
        self.with_parts(self.snapshot().to_vec())
    }

    /// The same, in a form that can be kept for long. It takes [`Frozen::ROW_BYTES`] for each.
    pub fn frozen(&self) -> Frozen {
        let parts = self.snapshot();
        let mut places = Vec::with_capacity(parts.iter().map(|part| part.live.count()).sum());
        for (piece, part) in parts.iter().enumerate() {
            places.extend(part.live.iter().map(|row| (piece as u32, row as u32)));
        }
        let id = |&(piece, row): &(u32, u32)| parts[piece as usize].table.ids()[row as usize];
        // The stable sort finds each part as a run, and merges the runs.
        places.sort_by_key(id);
        let lend = |part: &Part| {
            let mut bare = part.clone();
            let lent = match std::mem::replace(&mut bare.index, Index::Tail) {
                Index::Tail => Lent::Tail,
                Index::Flat(codes) => Lent::Flat(Arc::downgrade(&codes)),
                Index::Ivf(lists) => Lent::Ivf(Arc::downgrade(&lists)),
                Index::Hnsw(graph) => Lent::Hnsw(Arc::downgrade(&graph)),
            };
            (bare, lent)
        };
        Frozen {
            collection: self.with_parts(Vec::new()),
            pieces: parts.iter().map(lend).collect(),
            ids: places.iter().map(id).collect(),
            places,
        }
    }
}

impl Frozen {
    /// RAM for each point: its id and place, and its id in a table that a fold has replaced.
    pub const ROW_BYTES: u64 = 64;

    /// What its vectors have in common.
    pub fn spec(&self) -> VectorSpec {
        self.collection.spec
    }

    /// The number of points.
    pub fn len(&self) -> usize {
        self.ids.len()
    }

    /// Whether there is no point.
    pub fn is_empty(&self) -> bool {
        self.ids.is_empty()
    }

    /// The id of each, ascending.
    pub fn ids(&self) -> &[PointId] {
        &self.ids
    }

    /// The number of the point `id`, if it is here.
    pub fn row_of(&self, id: PointId) -> Option<usize> {
        self.ids.binary_search(&id).ok()
    }

    /// A point's vector: of length 1 under `Cosine`.
    pub fn vector(&self, row: usize) -> &[f32] {
        let (table, row) = self.place(row);
        table.vectors().row(row)
    }

    /// The vectors of `rows`, one after the other.
    pub fn vectors(&self, rows: Range<usize>) -> Vec<f32> {
        let mut values = Vec::with_capacity(rows.len() * self.spec().dimensions);
        rows.for_each(|row| values.extend_from_slice(self.vector(row)));
        values
    }

    /// A point's payload.
    pub fn payload(&self, row: usize) -> &[u8] {
        let (table, row) = self.place(row);
        table.payload(row)
    }

    /// The pieces that its points lie in. Each is searched by itself, so that calls stay short.
    pub fn pieces(&self) -> usize {
        self.pieces.len()
    }

    /// What a search of `piece` at `recall` would take now.
    pub fn toil(&self, piece: usize, recall: f32) -> Toil {
        let part = self.part(piece);
        let (rows, is_approximate) = (part.live.rows(), recall < 1.0 && part.curves().is_some());
        let code_bytes = Footprint::of(rows as u64, self.spec().dimensions, 0).code_bytes;
        Toil {
            rows,
            is_approximate,
            scratch_bytes: match is_approximate || matches!(part.index, Index::Flat(_)) {
                true => 0,
                false => code_bytes.min(exact::PIECE_BYTES),
            },
        }
    }

    /// The `k` nearest points in `piece` of each of `queries`, which are stored vectors of any
    /// worker. Without `has_scratch` it makes no codes, and is slower for that.
    pub fn search(
        &self,
        piece: usize,
        queries: &[f32],
        k: usize,
        recall: f32,
        has_scratch: bool,
    ) -> Result<Vec<Vec<Hit>>> {
        let (part, VectorSpec { dimensions, metric }) = (self.part(piece), self.spec());
        if recall < 1.0 && part.curves().is_some() {
            return (self.collection).search_parts(&[part], queries, &[], k, recall.into());
        }
        let queries = Rows {
            values: queries,
            dimensions,
        };
        if !has_scratch || matches!(part.index, Index::Flat(_)) {
            return part.search(metric, queries, k);
        }
        let (device, rows) = (self.collection.device.as_ref(), part.table.vectors());
        let nearest = exact::nearest(device, metric, rows, &part.live, &[(queries, k)])?;
        let nearest = nearest.into_iter().flatten();
        Ok(nearest.map(|rows| part.hits(rows)).collect())
    }

    fn place(&self, row: usize) -> (&Table, usize) {
        let (piece, row) = self.places[row];
        (&self.pieces[piece as usize].0.table, row as usize)
    }

    fn part(&self, piece: usize) -> Part {
        let (bare, lent) = &self.pieces[piece];
        let index = match lent {
            Lent::Tail => None,
            Lent::Flat(codes) => codes.upgrade().map(Index::Flat),
            Lent::Ivf(lists) => lists.upgrade().map(Index::Ivf),
            Lent::Hnsw(graph) => graph.upgrade().map(Index::Hnsw),
        };
        Part {
            index: index.unwrap_or(Index::Tail),
            ..bare.clone()
        }
    }
}

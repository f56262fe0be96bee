//! Graphs as plain numbers, which can be stored, and given to a collection that has their rows.
//!
//! A saved graph is only advice. Its rows are known by id and checksum, so those that were changed or
//! moved since are left out, and no answer depends on its being current.

use std::sync::{Arc, atomic::Ordering::Relaxed};

use sheaf_core::{Bitmap, Error, PointId, Result, VectorSpec, Wiring};
use sheaf_kernels::{
    background::{give_way, give_way_at},
    graph::{Links, NO_ROW},
};

use super::{Graph, Heritage, MIN_ROWS};
use crate::{
    Collection,
    curve::{Curve, Effort, Level},
    part::{Index, Part},
    table::Table,
};

/// One graph of a collection, at one moment. It keeps the graph's memory until it is dropped.
#[derive(Clone)]
pub struct GraphPart {
    spec: VectorSpec,
    graph: Arc<Graph>,
    table: Arc<Table>,
}

/// All that it takes to have a graph again without building it, given its rows.
#[derive(Clone, Debug, PartialEq)]
pub struct Saved {
    /// The vectors that it is of.
    pub spec: VectorSpec,
    /// How it was linked.
    pub wiring: Wiring,
    /// The id of each row, ascending.
    pub ids: Vec<PointId>,
    /// The CRC-32 of each row's vector, as it is searched.
    pub checksums: Vec<u32>,
    /// For each row `2 * m` slots: the rows that it links to, and then `u32::MAX`.
    pub links: Vec<u32>,
    /// What was measured of it, by k and then by recall.
    pub efforts: Vec<SavedEffort>,
    /// Rows that have come or gone since.
    pub unmeasured_rows: u64,
}

/// What it takes to find `recall` of the `k` nearest.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct SavedEffort {
    /// The neighbours asked for.
    pub k: u32,
    /// The share of them that is found.
    pub recall: f32,
    /// The nodes that the walk keeps.
    pub beam: u32,
    /// Those that get true scores.
    pub depth: u32,
}

impl GraphPart {
    /// A checksum of its ids, vectors and links. It is the same after an adoption that changed nothing.
    pub fn digest(&self) -> u64 {
        self.graph.digest
    }

    /// Its rows, masked ones too.
    pub fn rows(&self) -> usize {
        self.table.ids().len()
    }

    /// A copy in RAM, of `28 + 8 * m` bytes to a row. It reads every vector.
    pub fn save(&self) -> Result<Saved> {
        let (graph, links) = (&self.graph, self.graph.held.links()?);
        let efforts = graph.curves.by_rows.0.iter().flat_map(|level| {
            // An effort that finds nothing keeps the place of a k for which none is known.
            let nothing = level.efforts.is_empty().then_some((-1.0, (1, 1)));
            let known = level.efforts.iter();
            let known = known.map(|(recall, it)| (*recall, (it.reach as u32, it.depth as u32)));
            known
                .chain(nothing)
                .map(|(recall, (beam, depth))| SavedEffort {
                    k: level.k as u32,
                    recall,
                    beam,
                    depth,
                })
        });
        let mut slots = Vec::with_capacity(self.rows() * links.degree());
        (0..self.rows() as u32).for_each(|row| slots.extend(links.padded(row)));
        Ok(Saved {
            spec: self.spec,
            wiring: graph.wiring,
            ids: self.table.ids().to_vec(),
            checksums: self.table.vectors().iter().map(checksum).collect(),
            links: slots,
            efforts: efforts.collect(),
            unmeasured_rows: graph.unmeasured_rows as u64,
        })
    }
}

fn checksum(vector: &[f32]) -> u32 {
    give_way();
    crc32fast::hash(bytemuck::cast_slice(vector))
}

impl Saved {
    /// Refuses numbers that no graph gives, since they may have been stored and damaged.
    fn check(&self) -> Result<()> {
        self.wiring.check()?;
        let rows = self.ids.len();
        let are_others = |(row, slots): (u32, &[u32])| {
            (slots.iter()).all(|&link| link == NO_ROW || (link != row && (link as usize) < rows))
        };
        let is_effort = |it: &SavedEffort| it.recall < 1.0 && it.k.min(it.beam).min(it.depth) > 0;
        let order = |it: &SavedEffort| (it.k, it.recall);
        let facts = [
            ("ids", rows > 0 && self.ids.is_sorted_by(|a, b| a < b)),
            ("checksums", self.checksums.len() == rows),
            (
                "links",
                self.links.len() == rows * self.wiring.degree()
                    && (0..)
                        .zip(self.links.chunks(self.wiring.degree()))
                        .all(are_others),
            ),
            (
                "efforts",
                self.efforts.iter().all(is_effort) && self.efforts.is_sorted_by_key(order),
            ),
        ];
        match facts.into_iter().find(|(_, holds)| !holds) {
            Some((name, _)) => Err(Error::invalid(format!("a saved graph has wrong {name}"))),
            None => Ok(()),
        }
    }

    /// `sources` with only those rows live that it has, and no more than `most` of them.
    fn narrow(&self, sources: &[Part], most: usize) -> Vec<Part> {
        let mut kept = 0;
        let pieces = Vec::from_iter(sources.iter().map(|part| {
            let rows = part.table.ids().iter().zip(part.table.vectors().iter());
            let shared = rows.enumerate().map(|(row, (id, vector))| {
                let is_same = |at| self.checksums[at] == checksum(vector);
                let is_kept = kept < most
                    && part.live.contains(row)
                    && self.ids.binary_search(id).is_ok_and(is_same);
                kept += usize::from(is_kept);
                is_kept
            });
            Part {
                live: Arc::new(Bitmap::from_iter(shared)),
                ..part.clone()
            }
        }));
        match kept >= MIN_ROWS && Heritage::is_worth(kept, self.ids.len()) {
            true => pieces,
            false => Vec::new(),
        }
    }

    /// Its bequest to `table`, all of whose rows it has.
    fn heritage(&self, table: &Table) -> Result<Heritage> {
        let (rows, degree) = (self.ids.len(), self.wiring.degree());
        let links = Links::new(rows, degree, vec![0])?;
        for (row, slots) in (0..).zip(self.links.chunks(degree)) {
            give_way_at(row as usize);
            links.set(
                row,
                slots.split(|&it| it == NO_ROW).next().unwrap_or_default(),
            );
        }
        let mut new = (0..).zip(table.ids()).peekable();
        let heir = |id| new.next_if(|it| it.1 == id).map_or(NO_ROW, |it| it.0);
        let level = |efforts: &[SavedEffort]| Level {
            k: efforts[0].k as usize,
            efforts: Vec::from_iter(efforts.iter().map(|it| {
                let (reach, depth) = (it.beam as f32, it.depth as usize);
                (it.recall, Effort { reach, depth })
            })),
        };
        let unmeasured_rows = self.unmeasured_rows.min(rows as u64) as usize;
        Ok(Heritage {
            wiring: self.wiring,
            links: Arc::new(links),
            heirs: self.ids.iter().map(heir).collect(),
            curve: Curve(
                self.efforts
                    .chunk_by(|a, b| a.k == b.k)
                    .map(level)
                    .collect(),
            ),
            unmeasured_rows: unmeasured_rows + rows - table.ids().len(),
        })
    }
}

impl Collection {
    /// Its graphs of the wiring that it follows.
    pub fn graphs(&self) -> Vec<GraphPart> {
        let (parts, wiring) = (self.snapshot(), self.wiring());
        let graphs = parts.iter().filter_map(|part| match &part.index {
            Index::Hnsw(graph) if Some(graph.wiring) == wiring => Some(GraphPart {
                spec: self.spec,
                graph: graph.clone(),
                table: part.table.clone(),
            }),
            _ => None,
        });
        graphs.collect()
    }

    /// Makes one part, with the links of `saved`, of its rows that are here and in no current graph.
    /// It gives their number: 0 if they are too few, or if it follows another wiring.
    ///
    /// It needs room as a fold does. An error of the kind `Invalid` is the saved graph's own.
    pub fn adopt(&self, saved: &Saved) -> Result<usize> {
        saved.check()?;
        if saved.spec != self.spec {
            return Err(Error::invalid("a saved graph is of other vectors"));
        }
        let _folding = self.folding.lock();
        if self.wiring() != Some(saved.wiring) {
            return Ok(0);
        }
        let is_free = |part: &&Part| part.graph().is_none_or(|it| it.wiring != saved.wiring);
        let (most, mut adopted) = (self.max_fold_rows(), 0);
        self.carve(
            |parts| parts.iter().filter(is_free).cloned().collect(),
            |sources| saved.narrow(sources, most),
            |part, _| {
                part.index = self.index_of(part, Some(saved.heritage(&part.table)?))?;
                adopted = part.live.count();
                Ok(())
            },
        )?;
        Ok(adopted)
    }

    /// The rows that its graphs have had to find links for, since the last call.
    pub fn take_linked_rows(&self) -> u64 {
        self.steering.linked_rows.swap(0, Relaxed)
    }
}

//! Some points of one member, with the neighbours that have been found for them so far.

use std::ops::Range;

use bytes::Bytes;
use sheaf_core::{
    Error, Hit, PointId, Result,
    job::{Knn, Near},
    limits::MAX_K,
    merge_top_k,
};
use sheaf_index::Frozen;
use sheaf_proto::decode_floats;

/// A search so deep finds a point itself, as many neighbours as it may have, and one too many.
const MAX_DEPTH: usize = MAX_K + 2;
/// Under a threshold, each further search of a point is so many times as deep.
const GROWTH: usize = 8;

#[derive(Debug, Default, PartialEq)]
pub(super) struct Block {
    pub ids: Vec<PointId>,
    /// Empty on the way home, where nobody searches by them.
    pub vectors: Vec<f32>,
    /// For each point, nearest first.
    pub hits: Vec<Vec<Hit>>,
}

/// One call's search of one piece of a member's rows.
pub(super) struct Search {
    pub piece: usize,
    /// Places in the block.
    pub points: Vec<usize>,
    /// The hits to ask for, among which a point may find itself.
    pub depth: usize,
}

impl Block {
    pub fn of(rows: &Frozen, range: Range<usize>) -> Self {
        Self {
            ids: rows.ids()[range.clone()].to_vec(),
            hits: vec![Vec::new(); range.len()],
            vectors: rows.vectors(range),
        }
    }

    /// Adds what `search` finds. It gives a deeper one for the points whose hits all met a threshold.
    pub fn search(
        &mut self,
        rows: &Frozen,
        knn: Knn,
        search: Search,
        has_scratch: bool,
    ) -> Result<Search> {
        let (spec, Search { piece, depth, .. }) = (rows.spec(), &search);
        let (piece, depth) = (*piece, *depth);
        let mut queries = Vec::with_capacity(search.points.len() * spec.dimensions);
        for &at in &search.points {
            queries.extend_from_slice(&self.vectors[at * spec.dimensions..][..spec.dimensions]);
        }
        // A point is sure to find itself, which must not count towards the recall.
        let recall = 1.0 - (1.0 - knn.recall) * (depth - 1) as f32 / depth as f32;
        let found = rows.search(piece, &queries, depth, recall, has_scratch)?;
        let mut points = Vec::new();
        for (at, mut hits) in search.points.into_iter().zip(found) {
            let (id, best) = (self.ids[at], &mut self.hits[at]);
            let most = match knn.near {
                Near::Nearest(k) => k,
                Near::Within(score) => {
                    // Turning a distance into a score is its own inverse.
                    hits.retain(|hit| hit.distance <= spec.metric.score(score));
                    if hits.len() == depth && depth < MAX_DEPTH {
                        points.push(at);
                        continue;
                    }
                    MAX_K + 1
                }
            };
            merge_top_k(best, hits.into_iter().filter(|hit| hit.id != id), most);
            if best.len() > MAX_K {
                return Err(Error::invalid(format!(
                    "more than {MAX_K} points meet the threshold of point {id}, which is the limit: \
                     tighten it"
                )));
            }
            best.shrink_to_fit();
        }
        Ok(Search {
            piece,
            points,
            depth: (depth * GROWTH).min(MAX_DEPTH),
        })
    }

    /// The number of points. For each, its id, the number of its hits, and those. Then the vectors.
    pub fn pack(&self) -> Bytes {
        let mut out = Vec::from((self.ids.len() as u32).to_le_bytes());
        for (id, hits) in self.ids.iter().zip(&self.hits) {
            id.pack(&mut out);
            out.extend_from_slice(&(hits.len() as u32).to_le_bytes());
            for hit in hits {
                hit.id.pack(&mut out);
                out.extend_from_slice(&hit.distance.to_le_bytes());
            }
        }
        out.extend_from_slice(bytemuck::cast_slice(&self.vectors));
        out.into()
    }

    pub fn unpack(mut bytes: &[u8]) -> Result<Self> {
        let (bytes, mut block) = (&mut bytes, Self::default());
        for _ in 0..u32::from_le_bytes(word(bytes)?) {
            block.ids.push(id(bytes)?);
            let hits = (0..u32::from_le_bytes(word(bytes)?)).map(|_| {
                let (id, distance) = (id(bytes)?, f32::from_le_bytes(word(bytes)?));
                Ok(Hit { distance, id })
            });
            block.hits.push(hits.collect::<Result<_>>()?);
        }
        block.vectors = decode_floats(bytes)?;
        Ok(block)
    }
}

fn cut_short() -> Error {
    Error::internal("a block of points is cut short")
}

fn id(bytes: &mut &[u8]) -> Result<PointId> {
    PointId::unpack(bytes)?.ok_or_else(cut_short)
}

fn word(bytes: &mut &[u8]) -> Result<[u8; 4]> {
    let (word, rest) = bytes.split_first_chunk().ok_or_else(cut_short)?;
    *bytes = rest;
    Ok(*word)
}

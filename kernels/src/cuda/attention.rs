//! Attention on the card, over rows that the host holds. The kernels are in `cuda/attention.cu`.

use std::ops::Range;

use bytemuck::{Pod, Zeroable};
use sheaf_core::{Result, limits::MAX_DIMENSIONS};

use super::{
    card::Card,
    memory::Address,
    module::{DOTS_LEFT, DOTS_RIGHT},
    pipeline::{
        CHUNK, CHUNK_BYTES, LANE_SCRATCH_BYTES, LANE_STAGING_BYTES, Lane, Pipelined, pad, ranges,
        whole_tiles,
    },
};
use crate::{
    Rows,
    attention::{Attention, Partial},
};

/// Where each array starts in a lane. The keys come first, and the values directly after them.
const QUERIES: usize = 4 << 20;
const ANSWERS: usize = 6 << 20;
/// The answers of each span, which stay on the card.
const SPANS: usize = LANE_STAGING_BYTES;

// With a head for each dimension, a chunk holds one number. A lane still has room for a pair and a query.
const _: () = assert!(2 * MAX_DIMENSIONS * CHUNK_BYTES <= QUERIES);
const _: () = assert!(MAX_DIMENSIONS * CHUNK_BYTES <= ANSWERS - QUERIES);
const _: () = assert!(MAX_DIMENSIONS * (CHUNK_BYTES + size_of::<Terms>()) <= SPANS - ANSWERS);

/// The most pairs that are summed in f32. The host folds the pieces in f64.
const PIECE_PAIRS: usize = 16_384;

/// The largest logit, and the sum of the weights against it.
type Terms = [f32; 2];

/// The argument of both kernels. Every head's slice is padded to whole chunks.
#[derive(Clone, Copy, Pod, Zeroable)]
#[repr(C)]
pub struct Attend {
    /// Already times the scale.
    queries: Address,
    keys: Address,
    values: Address,
    /// For each span, what `terms` and `sums` have for all pairs.
    span_terms: Address,
    span_sums: Address,
    /// Out: for each query and head, its [`Terms`].
    terms: Address,
    /// Out: for each query and head, the weighted sum of the values.
    sums: Address,
    query_count: u32,
    pair_count: u32,
    heads: u32,
    key_chunks: u32,
    value_chunks: u32,
    /// The pairs that one block takes: whole tiles.
    span_pairs: u32,
}

/// [`crate::Device::attend`], for an `attention` that has been checked.
pub fn attend(card: &Card, attention: &Attention<'_>) -> Result<Partial> {
    let (queries, heads) = (attention.queries.len(), attention.heads);
    let mut job = Job {
        card,
        attention,
        key_chunks: attention.key_width().div_ceil(CHUNK),
        value_chunks: attention.value_width().div_ceil(CHUNK),
        shares_rows: attention.shares_rows(),
        partial: Partial::empty(queries, heads, attention.values.dimensions),
    };
    let (key_bytes, value_bytes) = (job.key_bytes(), job.value_bytes());
    let pair_bytes = key_bytes + if job.shares_rows { 0 } else { value_bytes };
    let most_pairs = whole_tiles((QUERIES / pair_bytes).min(PIECE_PAIRS), DOTS_RIGHT);
    let most_queries =
        ((ANSWERS - QUERIES) / key_bytes).min((SPANS - ANSWERS) / job.answer_bytes());
    let pieces = ranges(queries, whole_tiles(most_queries, DOTS_LEFT)).flat_map(|queries| {
        ranges(attention.key_rows.len(), most_pairs).map(move |pairs| Piece {
            queries: queries.clone(),
            pairs,
        })
    });
    job.run(card, pieces)?;
    Ok(job.partial)
}

struct Job<'a> {
    card: &'a Card,
    attention: &'a Attention<'a>,
    key_chunks: usize,
    value_chunks: usize,
    shares_rows: bool,
    partial: Partial,
}

struct Piece {
    queries: Range<usize>,
    pairs: Range<usize>,
}

impl Job<'_> {
    /// Of a query too.
    fn key_bytes(&self) -> usize {
        self.attention.heads * self.key_chunks * CHUNK_BYTES
    }

    fn value_bytes(&self) -> usize {
        self.attention.heads * self.value_chunks * CHUNK_BYTES
    }

    /// The sums and the terms of one query.
    fn answer_bytes(&self) -> usize {
        self.value_bytes() + self.attention.heads * size_of::<Terms>()
    }

    /// Stages the rows of these `numbers` from `offset` on, and gives the offset after them.
    fn stage(
        &self,
        lane: &mut Lane<'_>,
        offset: usize,
        rows: Rows<'_>,
        numbers: impl ExactSizeIterator<Item = usize>,
    ) -> usize {
        let width = rows.dimensions / self.attention.heads;
        let padded = self.attention.heads * width.next_multiple_of(CHUNK);
        let staged = lane.staged::<f32>(offset, numbers.len() * padded);
        for (to, number) in staged.chunks_exact_mut(padded).zip(numbers) {
            pad(to, rows.row(number), width);
        }
        offset + size_of_val(staged)
    }

    /// The pairs of a span: few enough to fill the card twice, if the lane has room for the answers.
    fn span_pairs(&self, piece: &Piece, blocks_across: usize) -> usize {
        let wanted = (2 * self.card.properties.multiprocessors).div_ceil(blocks_across);
        let room = (LANE_SCRATCH_BYTES - SPANS) / (piece.queries.len() * self.answer_bytes());
        let pairs = piece.pairs.len().div_ceil(wanted.min(room));
        pairs.next_multiple_of(DOTS_RIGHT)
    }
}

impl Pipelined for Job<'_> {
    type Piece = Piece;

    fn start(&mut self, lane: &mut Lane<'_>, piece: &Piece, earlier: Option<&Piece>) -> Result<()> {
        let (attention, queries) = (self.attention, piece.queries.len());
        if earlier.is_none_or(|earlier| earlier.queries != piece.queries) {
            let bytes =
                self.stage(lane, QUERIES, attention.queries, piece.queries.clone()) - QUERIES;
            for number in lane.staged::<f32>(QUERIES, bytes / size_of::<f32>()) {
                *number *= attention.scale;
            }
            // SAFETY: the next piece in this lane is the next to touch them.
            unsafe { lane.upload(QUERIES, bytes)? };
        }
        let key_rows = attention.key_rows[piece.pairs.clone()].iter();
        let mut end = self.stage(lane, 0, attention.keys, key_rows.map(|&row| row as usize));
        let values = if self.shares_rows { 0 } else { end };
        if !self.shares_rows {
            let rows = attention.value_rows[piece.pairs.clone()].iter();
            end = self.stage(lane, end, attention.values, rows.map(|&row| row as usize));
        }

        let across = queries.div_ceil(DOTS_LEFT) * attention.heads;
        let span_pairs = self.span_pairs(piece, across);
        let spans = piece.pairs.len().div_ceil(span_pairs);
        let sum_bytes = queries * self.value_bytes();
        let argument = Attend {
            queries: lane.at(QUERIES),
            keys: lane.at(0),
            values: lane.at(values),
            span_terms: lane.at(SPANS + spans * sum_bytes),
            span_sums: lane.at(SPANS),
            terms: lane.at(ANSWERS + sum_bytes),
            sums: lane.at(ANSWERS),
            query_count: queries as u32,
            pair_count: piece.pairs.len() as u32,
            heads: attention.heads as u32,
            key_chunks: self.key_chunks as u32,
            value_chunks: self.value_chunks as u32,
            span_pairs: span_pairs as u32,
        };
        let module = &self.card.module;
        let merges = (sum_bytes / CHUNK_BYTES).div_ceil(module.attention_merge.threads as usize);
        // SAFETY: pieces and spans are cut to the room that each array has in the lane, and the host
        // next touches the lane when the piece finishes.
        unsafe {
            lane.upload(0, end)?;
            (lane.stream).launch(&module.attention_spans, (across, spans), argument)?;
            (lane.stream).launch(&module.attention_merge, (merges, 1), argument)?;
            lane.download(ANSWERS, queries * self.answer_bytes())
        }
    }

    fn finish(&mut self, lane: &mut Lane<'_>, piece: &Piece) {
        let (heads, width) = (self.attention.heads, self.attention.value_width());
        let (slots, padded) = (piece.queries.len() * heads, self.value_chunks * CHUNK);
        let answers = lane.staged::<f32>(ANSWERS, slots * (padded + 2));
        let (sums, terms) = answers.split_at(slots * padded);
        let terms: &[Terms] = terms.as_chunks().0;
        for (slot, (sums, &[largest, weight])) in sums.chunks(padded).zip(terms).enumerate() {
            let (query, head) = (piece.queries.start + slot / heads, slot % heads);
            (self.partial).absorb(query, head, largest.into(), weight.into(), &sums[..width]);
        }
    }
}

//! Aggregation over edges on the card, of rows that the host holds. The kernels are in `cuda/edges.cu`.
//!
//! A *window* of the sources' rows lies on the card while the edges that start in it pass through.

mod fold;
mod pieces;

use std::ops::Range;

use bytemuck::{Pod, Zeroable};
use sheaf_core::{Result, limits::MAX_DIMENSIONS};

use self::pieces::{PIECE_EDGES, Piece};
use super::{
    card::Card,
    memory::Address,
    pipeline::{
        CHUNK, CHUNK_BYTES, LANE_SCRATCH_BYTES, LANE_STAGING_BYTES, LOAN_PIECES, Lane, Pipelined,
        pace, pad, ranges,
    },
};
use crate::edges::{Aggregation, Combine, Total};

/// Where each array starts in a lane. What describes the segments comes first.
const RESULTS: usize = 4 << 20;
const WINDOW: usize = LANE_STAGING_BYTES;

// A segment's start and logits take at most half the room of its results and totals.
const _: () = assert!(8 * PIECE_EDGES + 4 + (WINDOW - RESULTS) / 2 <= RESULTS);
// With a head for each dimension, a chunk holds one number. A lane still has room for a segment.
const _: () = assert!(MAX_DIMENSIONS * (CHUNK_BYTES + size_of::<Total>()) <= WINDOW - RESULTS);

/// The host looks at every edge once for each window, which with more than these outweighs the sums.
const MOST_WINDOWS: usize = 16;

/// The argument of the three kernels. Every head's slice is padded to whole chunks.
#[derive(Clone, Copy, Pod, Zeroable)]
#[repr(C)]
pub struct Aggregate {
    /// The rows of the window.
    values: Address,
    /// For a softmax: for each of those rows, one for each head.
    source_logits: Address,
    /// These three are those of a [`Piece`].
    starts: Address,
    sources: Address,
    weights: Address,
    /// For a softmax: for each segment, one for each head.
    target_logits: Address,
    /// Out: a row for each segment.
    results: Address,
    /// Out, for a softmax: for each segment and head, a [`Total`].
    totals: Address,
    segment_count: u32,
    heads: u32,
    head_chunks: u32,
    negative_slope: f32,
}

/// How a row lies on the card.
#[derive(Clone, Copy)]
struct Shape {
    /// 1, but for a softmax.
    heads: usize,
    /// Numbers in a head.
    width: usize,
    /// The logits or totals that go with a row: none, or one for each head.
    logits: usize,
}

impl Shape {
    fn of(aggregation: &Aggregation<'_>) -> Self {
        let (heads, logits) = match aggregation.combine {
            Combine::Softmax { heads, .. } => (heads, heads),
            _ => (1, 0),
        };
        let width = aggregation.values.dimensions / heads;
        Self {
            heads,
            width,
            logits,
        }
    }

    fn row_bytes(self) -> usize {
        self.heads * self.width.div_ceil(CHUNK) * CHUNK_BYTES
    }

    /// The results and the totals of one segment.
    fn answer_bytes(self) -> usize {
        self.row_bytes() + self.logits * size_of::<Total>()
    }

    fn most_segments(self) -> usize {
        (WINDOW - RESULTS) / self.answer_bytes()
    }

    fn window_rows(self) -> usize {
        (LANE_SCRATCH_BYTES - WINDOW) / (self.row_bytes() + self.logits * size_of::<f32>())
    }
}

/// Whether fewer rows would cross the bus than the host would read by itself, which is one for each edge.
pub fn suits_a_card(aggregation: &Aggregation<'_>) -> bool {
    let (shape, rows) = (Shape::of(aggregation), aggregation.values.len());
    let (edges, targets) = (aggregation.sources.len(), aggregation.targets());
    let windows = rows.div_ceil(shape.window_rows()).max(1);
    // Of one window, if the edges are spread evenly.
    let pieces = (edges / windows).div_ceil(PIECE_EDGES);
    let pieces = pieces.max(targets.div_ceil(shape.most_segments()));
    // Each loan of a workspace sends the window to both lanes. A later window begins within a loan.
    let loans = pieces.div_ceil(LOAN_PIECES) + usize::from(windows > 1);
    let copies = pieces.min(2 * loans);
    windows <= MOST_WINDOWS && copies * rows + windows * targets < edges
}

/// [`crate::Device::aggregate`], for an `aggregation` that has been checked.
pub fn aggregate(
    card: &Card,
    aggregation: &Aggregation<'_>,
    out: &mut [f32],
    totals: &mut [Total],
) -> Result<()> {
    let shape = Shape::of(aggregation);
    let pieces = ranges(aggregation.values.len(), shape.window_rows())
        .flat_map(|window| pieces::of_window(aggregation, window, shape.most_segments()));
    let mut job = Job {
        card,
        aggregation,
        shape,
        out,
        totals,
    };
    job.run(card, pieces)
}

struct Job<'a> {
    card: &'a Card,
    aggregation: &'a Aggregation<'a>,
    shape: Shape,
    out: &'a mut [f32],
    totals: &'a mut [Total],
}

impl Job<'_> {
    /// Puts a window's rows on the card, and after them their logits. It is larger than the staging
    /// memory, which it passes through in parts.
    fn send_window(&self, lane: &mut Lane<'_>, window: &Range<usize>) -> Result<()> {
        let (values, Shape { heads, width, .. }) = (self.aggregation.values, self.shape);
        let mut offset = WINDOW;
        let mut send = |from: &[f32], width: usize, padded: usize| -> Result<()> {
            for part in from.chunks(LANE_STAGING_BYTES / size_of::<f32>() / padded * width) {
                let (stream, to) = (lane.stream, lane.at(offset));
                let staged = lane.staged(0, part.len() / width * padded);
                // Slices of one chunk need no padding, and `pad` gives way as it copies them.
                pad(staged, part, if padded == width { CHUNK } else { width });
                offset += size_of_val(staged);
                // SAFETY: a window is cut to its room in the lane, and the wait follows at once.
                unsafe { stream.upload::<f32>(to, staged)? };
                stream.wait_asleep()?;
            }
            Ok(())
        };
        let numbers = window.start * values.dimensions..window.end * values.dimensions;
        send(
            &values.values[numbers],
            width,
            width.next_multiple_of(CHUNK),
        )?;
        if let Combine::Softmax { source_logits, .. } = self.aggregation.combine {
            send(
                &source_logits[window.start * heads..window.end * heads],
                1,
                1,
            )?;
        }
        Ok(())
    }
}

impl Pipelined for Job<'_> {
    type Piece = Piece;

    fn start(&mut self, lane: &mut Lane<'_>, piece: &Piece, earlier: Option<&Piece>) -> Result<()> {
        if earlier.is_none_or(|earlier| earlier.window != piece.window) {
            self.send_window(lane, &piece.window)?;
        }
        let (shape, segments, module) = (self.shape, piece.targets.len(), &self.card.module);
        let mut end = 0;
        let mut stage = |words: &[u32]| {
            let address = lane.at(end);
            lane.staged(end, words.len()).copy_from_slice(words);
            end += size_of_val(words);
            address
        };
        let (starts, sources) = (stage(&piece.starts), stage(&piece.sources));
        let weights = stage(bytemuck::cast_slice(&piece.weights));
        let staged_logits = stage(&[]);
        let (kernel, negative_slope) = match self.aggregation.combine {
            Combine::Sum { .. } => (&module.edges_sum, 0.0),
            Combine::Max => (&module.edges_max, 0.0),
            Combine::Softmax {
                heads,
                target_logits,
                negative_slope,
                ..
            } => {
                for &target in &piece.targets {
                    stage(bytemuck::cast_slice(
                        &target_logits[target as usize * heads..][..heads],
                    ));
                }
                (&module.edges_softmax, negative_slope)
            }
        };

        let result_bytes = segments * shape.row_bytes();
        let argument = Aggregate {
            values: lane.at(WINDOW),
            source_logits: lane.at(WINDOW + piece.window.len() * shape.row_bytes()),
            starts,
            sources,
            weights,
            target_logits: staged_logits,
            results: lane.at(RESULTS),
            totals: lane.at(RESULTS + result_bytes),
            segment_count: segments as u32,
            heads: shape.heads as u32,
            head_chunks: shape.width.div_ceil(CHUNK) as u32,
            negative_slope,
        };
        let blocks = (result_bytes / CHUNK_BYTES).div_ceil(kernel.threads as usize);
        // SAFETY: pieces are cut to the room that each array has in the lane, every source lies in the
        // window, and the host next touches the lane when the piece finishes.
        unsafe {
            lane.upload(0, end)?;
            lane.stream.launch(kernel, (blocks, 1), argument)?;
            lane.download(RESULTS, segments * shape.answer_bytes())
        }
    }

    fn finish(&mut self, lane: &mut Lane<'_>, piece: &Piece) {
        let (shape, segments) = (self.shape, piece.targets.len());
        let answers =
            lane.staged::<f32>(RESULTS, segments * shape.answer_bytes() / size_of::<f32>());
        let padded = shape.width.next_multiple_of(CHUNK);
        let (results, totals) = answers.split_at(segments * shape.heads * padded);
        let totals: &[Total] = bytemuck::cast_slice(totals);
        for (at, result) in results.chunks(padded).enumerate() {
            pace(at, padded);
            let slot = piece.targets[at / shape.heads] as usize * shape.heads + at % shape.heads;
            let out = &mut self.out[slot * shape.width..][..shape.width];
            match self.aggregation.combine {
                Combine::Sum { .. } => fold::sum(out, result),
                Combine::Max => fold::max(out, result),
                Combine::Softmax { .. } => {
                    fold::softmax(out, &mut self.totals[slot], result, totals[at])
                }
            }
        }
    }
}

//! Cutting edges into pieces: by the window of their sources, and then in the order of their targets.

use std::ops::Range;

use crate::{
    cuda::pipeline::pace,
    edges::{Aggregation, Combine},
};

/// The most edges that one thread sums.
const SEGMENT_EDGES: usize = 256;
/// The most edges of a piece.
pub const PIECE_EDGES: usize = 128 << 10;

/// Segments whose sources all lie in one window of rows. A segment is some edges of one target.
pub struct Piece {
    pub window: Range<usize>,
    /// For each segment. A hub has many, and a target without an edge from the window has none.
    pub targets: Vec<u32>,
    /// For each segment its first edge, and then the number of edges.
    pub starts: Vec<u32>,
    /// For each edge, counted from the window's first row.
    pub sources: Vec<u32>,
    /// For each edge of a sum.
    pub weights: Vec<f32>,
}

/// The pieces of one window, each of at most `most_segments`.
pub fn of_window<'a>(
    aggregation: &'a Aggregation<'a>,
    window: Range<usize>,
    most_segments: usize,
) -> impl Iterator<Item = Piece> + 'a {
    let (mut target, mut edge) = (0, 0);
    std::iter::from_fn(move || {
        let mut piece = Piece {
            window: window.clone(),
            targets: Vec::new(),
            starts: vec![0],
            sources: Vec::new(),
            weights: Vec::new(),
        };
        while target < aggregation.targets()
            && piece.targets.len() < most_segments
            && piece.sources.len() + SEGMENT_EDGES <= PIECE_EDGES
        {
            let (first, end) = (piece.sources.len(), aggregation.starts[target + 1] as usize);
            while edge < end && piece.sources.len() < first + SEGMENT_EDGES {
                // An edge costs about as much as copying four numbers.
                pace(edge, 4);
                piece.take(aggregation, edge);
                edge += 1;
            }
            if piece.sources.len() > first {
                piece.targets.push(target as u32);
                piece.starts.push(piece.sources.len() as u32);
            }
            target += usize::from(edge == end);
        }
        (!piece.targets.is_empty()).then_some(piece)
    })
}

impl Piece {
    /// Adds `edge`, if its source is in the window.
    fn take(&mut self, aggregation: &Aggregation<'_>, edge: usize) {
        let source = aggregation.sources[edge] as usize;
        if self.window.contains(&source) {
            self.sources.push((source - self.window.start) as u32);
            if let Combine::Sum { weights } = aggregation.combine {
                self.weights.push(weights.map_or(1.0, |all| all[edge]));
            }
        }
    }
}

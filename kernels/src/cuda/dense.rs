//! The dense product on the card, of rows that the host holds. The kernel is in `cuda/dense.cu`.

use std::ops::Range;

use bytemuck::{Pod, Zeroable};
use sheaf_core::{Result, limits::MAX_DIMENSIONS};

use super::{
    card::Card,
    memory::Address,
    module::{DOTS_LEFT, DOTS_RIGHT},
    pipeline::{
        CHUNK, CHUNK_BYTES, LANE_STAGING_BYTES, Lane, Pipelined, pace, pad, ranges, whole_tiles,
    },
};
use crate::{Rows, dense::Product};

/// Where each array starts in a lane. The rows come first.
const WEIGHTS: usize = 2 << 20;
const PRODUCTS: usize = 6 << 20;

const _: () = assert!(MAX_DIMENSIONS * size_of::<f32>() <= WEIGHTS);

/// The argument of `dense_product`. Every row is padded to whole chunks.
#[derive(Clone, Copy, Pod, Zeroable)]
#[repr(C)]
pub struct Multiply {
    rows: Address,
    /// A row for each output.
    weights: Address,
    /// Out: for each row, `output_chunks`.
    products: Address,
    row_count: u32,
    output_count: u32,
    /// Of a row, and of an output's weights.
    chunks: u32,
    output_chunks: u32,
}

/// [`crate::Device::multiply`], for a `product` that has been checked.
pub fn multiply(card: &Card, product: &Product<'_>, out: &mut [f32]) -> Result<()> {
    let row_bytes = product.rows.dimensions.div_ceil(CHUNK) * CHUNK_BYTES;
    let most_outputs = whole_tiles((PRODUCTS - WEIGHTS) / row_bytes, DOTS_RIGHT);
    let pieces = ranges(product.weights.len(), most_outputs).flat_map(|outputs| {
        let product_bytes = outputs.len().div_ceil(CHUNK) * CHUNK_BYTES;
        let most_rows = (WEIGHTS / row_bytes).min((LANE_STAGING_BYTES - PRODUCTS) / product_bytes);
        ranges(product.rows.len(), whole_tiles(most_rows, DOTS_LEFT)).map(move |rows| Piece {
            outputs: outputs.clone(),
            rows,
        })
    });
    Job { card, product, out }.run(card, pieces)
}

struct Job<'a> {
    card: &'a Card,
    product: &'a Product<'a>,
    out: &'a mut [f32],
}

struct Piece {
    outputs: Range<usize>,
    rows: Range<usize>,
}

/// Queues the copy of some of `rows` to `offset`. The host leaves that alone until the piece finishes.
fn send(lane: &mut Lane<'_>, offset: usize, rows: Rows<'_>, range: &Range<usize>) -> Result<()> {
    let width = rows.dimensions;
    let staged = lane.staged(offset, range.len() * width.next_multiple_of(CHUNK));
    pad(
        staged,
        &rows.values[range.start * width..range.end * width],
        width,
    );
    let bytes = size_of_val(staged);
    // SAFETY: the next piece in this lane is the next to touch them.
    unsafe { lane.upload(offset, bytes) }
}

impl Pipelined for Job<'_> {
    type Piece = Piece;

    fn start(&mut self, lane: &mut Lane<'_>, piece: &Piece, earlier: Option<&Piece>) -> Result<()> {
        if earlier.is_none_or(|earlier| earlier.outputs != piece.outputs) {
            send(lane, WEIGHTS, self.product.weights, &piece.outputs)?;
        }
        send(lane, 0, self.product.rows, &piece.rows)?;

        let (rows, outputs) = (piece.rows.len(), piece.outputs.len());
        let argument = Multiply {
            rows: lane.at(0),
            weights: lane.at(WEIGHTS),
            products: lane.at(PRODUCTS),
            row_count: rows as u32,
            output_count: outputs as u32,
            chunks: self.product.rows.dimensions.div_ceil(CHUNK) as u32,
            output_chunks: outputs.div_ceil(CHUNK) as u32,
        };
        let grid = (outputs.div_ceil(DOTS_RIGHT), rows.div_ceil(DOTS_LEFT));
        // SAFETY: pieces are cut to the room that each array has in the lane, and the host next
        // touches the lane when the piece finishes.
        unsafe {
            (lane.stream).launch(&self.card.module.dense_product, grid, argument)?;
            lane.download(PRODUCTS, rows * outputs.div_ceil(CHUNK) * CHUNK_BYTES)
        }
    }

    /// The host adds to what `out` holds, which saves that a trip to the card.
    fn finish(&mut self, lane: &mut Lane<'_>, piece: &Piece) {
        let (width, padded) = (
            piece.outputs.len(),
            piece.outputs.len().next_multiple_of(CHUNK),
        );
        let products = lane.staged::<f32>(PRODUCTS, piece.rows.len() * padded);
        for (row, products) in piece.rows.clone().zip(products.chunks(padded)) {
            pace(row, padded);
            let out = &mut self.out[row * self.product.weights.len()..][piece.outputs.clone()];
            match self.product.adds {
                true => (out.iter_mut().zip(products)).for_each(|(sum, product)| *sum += product),
                false => out.copy_from_slice(&products[..width]),
            }
        }
    }
}

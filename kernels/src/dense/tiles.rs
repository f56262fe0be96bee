//! The product on the host. A tile of 6 rows by up to 64 outputs stays in registers while the inputs
//! pass: each input is broadcast, and multiplied by that column of the weights.

use std::{array::from_fn, ops::Range};

use rayon::prelude::*;
use sheaf_core::Result;

use super::{Product, store_some};
use crate::{
    Rows,
    background::give_way,
    simd::{Level, Simd, with_simd},
};

/// Numbers in a cache line.
pub(super) const LINE: usize = 16;
/// With four registers each, these take 24 of AVX-512's 32. With two, 12 of AVX2's 16.
const TILE_ROWS: usize = 6;
/// Rows that share one pass over the weights.
const TASK_ROWS: usize = 16 * TILE_ROWS;
/// Inputs that a tile sums at once. A panel of so many stays near the core, and short sums round less.
const DEPTH: usize = 256;

/// The weights of 16 outputs for one input.
#[derive(Clone, Copy)]
#[repr(align(64))]
struct Line([f32; LINE]);

/// The weights of a tile's outputs, input after input.
struct Panel {
    first_output: usize,
    lines: Vec<Line>,
}

impl Panel {
    fn new(weights: Rows<'_>, outputs: Range<usize>) -> Self {
        let across = outputs.len().div_ceil(LINE);
        let mut lines = vec![Line([0.0; LINE]); across * weights.dimensions];
        for (at, output) in outputs.clone().enumerate() {
            give_way();
            for (column, &weight) in lines.chunks_exact_mut(across).zip(weights.row(output)) {
                column[at / LINE].0[at % LINE] = weight;
            }
        }
        let first_output = outputs.start;
        Self {
            first_output,
            lines,
        }
    }
}

pub(crate) fn multiply(level: Level, product: &Product<'_>, out: &mut [f32]) -> Result<()> {
    product.check(out)?;
    let (inputs, outputs) = (product.rows.dimensions, product.weights.len());
    let width = if level.lanes() == LINE {
        4 * LINE
    } else {
        LINE
    };
    let firsts = (0..outputs).into_par_iter().step_by(width);
    let panel = |first: usize| Panel::new(product.weights, first..outputs.min(first + width));
    let panels: Vec<Panel> = firsts.map(panel).collect();
    let tasks = product.rows.values.par_chunks(TASK_ROWS * inputs);
    (tasks.zip(out.par_chunks_mut(TASK_ROWS * outputs))).for_each(|(values, out)| {
        let rows = Rows {
            values,
            dimensions: inputs,
        };
        with_simd!(level, |simd| task(simd, rows, &panels, product.adds, out));
    });
    Ok(())
}

#[inline(always)]
fn task<S: Simd>(simd: S, rows: Rows<'_>, panels: &[Panel], adds: bool, out: &mut [f32]) {
    let outputs = out.len() / rows.len();
    for first_input in (0..rows.dimensions).step_by(DEPTH) {
        let inputs = first_input..rows.dimensions.min(first_input + DEPTH);
        for panel in panels {
            give_way();
            let across = panel.lines.len() / rows.dimensions;
            let lines = &panel.lines[inputs.start * across..inputs.end * across];
            for (at, out) in out.chunks_mut(TILE_ROWS * outputs).enumerate() {
                // A short tile repeats the last row, and does not store the repeats.
                let row = |row: usize| rows.row((at * TILE_ROWS + row).min(rows.len() - 1));
                let tile = Tile {
                    rows: from_fn(|at| &row(at)[inputs.clone()]),
                    lines,
                    first_output: panel.first_output,
                    outputs,
                    adds: adds || first_input > 0,
                };
                match across {
                    4 if S::LANES == LINE => tile.run::<S, 4>(simd, out),
                    3 if S::LANES == LINE => tile.run::<S, 3>(simd, out),
                    2 if S::LANES == LINE => tile.run::<S, 2>(simd, out),
                    _ => tile.run::<S, 1>(simd, out),
                }
            }
        }
    }
}

struct Tile<'a> {
    rows: [&'a [f32]; TILE_ROWS],
    lines: &'a [Line],
    first_output: usize,
    outputs: usize,
    adds: bool,
}

impl Tile<'_> {
    #[inline(always)]
    fn run<S: Simd, const ACROSS: usize>(&self, simd: S, out: &mut [f32]) {
        let (columns, _) = self.lines.as_chunks::<ACROSS>();
        let rows: [_; TILE_ROWS] = from_fn(|row| &self.rows[row][..columns.len()]);
        let registers = LINE / S::LANES;
        let mut sums = [[[simd.floats(0.0); 2]; ACROSS]; TILE_ROWS];
        for (input, column) in columns.iter().enumerate() {
            for row in 0..TILE_ROWS {
                let number = simd.floats(rows[row][input]);
                for (sums, line) in sums[row].iter_mut().zip(column) {
                    for (at, sum) in sums[..registers].iter_mut().enumerate() {
                        *sum = simd.mul_add(number, simd.load(&line.0[at * S::LANES..]), *sum);
                    }
                }
            }
        }
        // Through a copy, so that no index that is unknown until now touches the sums above.
        let mut lanes = [[[0.0; LINE]; ACROSS]; TILE_ROWS];
        for row in 0..TILE_ROWS {
            for line in 0..ACROSS {
                for at in 0..registers {
                    simd.store(sums[row][line][at], &mut lanes[row][line][at * S::LANES..]);
                }
            }
        }
        for (out, lanes) in out.chunks_exact_mut(self.outputs).zip(&lanes) {
            let out = out[self.first_output..].chunks_mut(S::LANES);
            for (out, lanes) in out.zip(lanes.as_flattened().chunks_exact(S::LANES)) {
                let mut sum = simd.load(lanes);
                if self.adds {
                    sum = simd.add(sum, simd.load(out));
                }
                store_some(simd, sum, out);
            }
        }
    }
}

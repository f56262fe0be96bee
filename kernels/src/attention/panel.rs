//! The pass for many queries: each has a lane, in a panel of `R` registers.
//!
//! Keys and values are read where they lie, one number at a time, and multiplied into whole
//! registers. So no row is copied, a head may have any width, and the softmax never crosses lanes.
//!
//! ```text
//! logits[pair][query]  = Σ keys[pair][column]   * queries[column][query]   over the columns
//! sums[column][query] += Σ values[pair][column] * weights[pair][query]     over a block's pairs
//! ```

use std::ops::Range;

use super::{Attention, Partial};
use crate::simd::{Simd, prefetch};

/// Lines of a tile, which with up to four registers each stays in registers.
const TILE: usize = 6;
/// Pairs between two updates of the softmax. Their weights stay in the level-1 cache.
pub const BLOCK: usize = 8 * TILE;
/// Products that are added one after the other, which bounds the rounding of a logit.
pub const DEPTH: usize = 128;
/// The start of a row that is asked for ahead. The processor follows on by itself.
const PREFETCH_NUMBERS: usize = 128;

/// One number for each query of a panel.
pub type Line<S, const R: usize> = [<S as Simd>::Floats; R];

/// One head of the queries, scaled, and laid out column after column.
pub struct Panel<'a, S: Simd, const R: usize> {
    simd: S,
    attention: &'a Attention<'a>,
    head: usize,
    columns: Vec<Line<S, R>>,
}

impl<'a, S: Simd, const R: usize> Panel<'a, S, R> {
    /// Lanes past the last query hold zeros.
    #[inline(always)]
    pub fn new(simd: S, attention: &'a Attention<'a>, head: usize) -> Self {
        let (width, lanes) = (attention.key_width(), R * S::LANES);
        let mut numbers = vec![0.0; width * lanes];
        for (lane, query) in attention.queries.iter().enumerate() {
            for (column, number) in numbers.chunks_exact_mut(lanes).zip(&query[head * width..]) {
                column[lane] = number * attention.scale;
            }
        }
        let mut columns = vec![[simd.floats(0.0); R]; width];
        for (column, numbers) in columns.iter_mut().zip(numbers.chunks_exact(lanes)) {
            for (register, numbers) in column.iter_mut().zip(numbers.chunks_exact(S::LANES)) {
                *register = simd.load(numbers);
            }
        }
        Self {
            simd,
            attention,
            head,
            columns,
        }
    }

    /// Fills the first of `logits` for `pairs`, at most a block, and gives the largest.
    #[inline(always)]
    pub fn logits(&self, pairs: Range<usize>, logits: &mut [Line<S, R>; BLOCK]) -> Line<S, R> {
        let (simd, attention, width) = (self.simd, self.attention, self.columns.len());
        let key = |pair: usize| {
            let row = attention.keys.row(attention.key_rows[pair] as usize);
            &row[self.head * width..][..width]
        };
        let mut largest = [simd.floats(f32::MIN); R];
        let tiles = logits.as_chunks_mut::<TILE>().0;
        for (first, tile) in pairs.clone().step_by(TILE).zip(tiles) {
            for ahead in first + 2 * TILE..attention.key_rows.len().min(first + 3 * TILE) {
                prefetch(&key(ahead)[..width.min(PREFETCH_NUMBERS)]);
            }
            // The last pair fills up a tile that is short.
            let mut rows: [&[f32]; TILE] = [&[]; TILE];
            for (at, row) in rows.iter_mut().enumerate() {
                *row = key((first + at).min(pairs.end - 1));
            }
            for (piece, columns) in self.columns.chunks(DEPTH).enumerate() {
                let keys = slices(&rows, piece * DEPTH, columns.len());
                let mut sums = [[simd.floats(0.0); R]; TILE];
                for at in 0..columns.len() {
                    for line in 0..TILE {
                        add_product(simd, &mut sums[line], keys[line][at], &columns[at]);
                    }
                }
                for (line, sums) in tile.iter_mut().zip(sums) {
                    for at in 0..R {
                        line[at] = match piece {
                            0 => sums[at],
                            _ => simd.add(line[at], sums[at]),
                        };
                    }
                }
            }
            for line in tile {
                for at in 0..R {
                    largest[at] = simd.max(largest[at], line[at]);
                }
            }
        }
        largest
    }
}

/// The same columns of each of `rows`. Unlike `array::map` this is always inlined, so a loop over
/// them knows their length and checks no bounds.
#[inline(always)]
pub fn slices<'a, const N: usize>(
    rows: &[&'a [f32]; N],
    first: usize,
    length: usize,
) -> [&'a [f32]; N] {
    let mut slices = *rows;
    for slice in &mut slices {
        *slice = &slice[first..first + length];
    }
    slices
}

#[inline(always)]
fn add_product<S: Simd, const R: usize>(
    simd: S,
    sums: &mut Line<S, R>,
    number: f32,
    line: &Line<S, R>,
) {
    let number = simd.floats(number);
    for at in 0..R {
        sums[at] = simd.mul_add(number, line[at], sums[at]);
    }
}

/// Attention for at most `R` registers of queries.
#[inline(always)]
pub fn attend<S: Simd, const R: usize>(simd: S, attention: &Attention<'_>) -> Partial {
    let (pairs, width) = (attention.key_rows.len(), attention.value_width());
    let zeros = [simd.floats(0.0); R];
    let (mut partial, mut block) = (attention.nothing(), [zeros; BLOCK]);
    for head in 0..attention.heads {
        let panel = Panel::<S, R>::new(simd, attention, head);
        let (mut largest, mut weight) = ([simd.floats(f32::MIN); R], zeros);
        let mut sums = vec![zeros; width];
        for first in (0..pairs).step_by(BLOCK) {
            let count = BLOCK.min(pairs - first);
            let here = panel.logits(first..first + count, &mut block);
            let (mut kept, mut added) = (zeros, zeros);
            for at in 0..R {
                let before = largest[at];
                largest[at] = simd.max(before, here[at]);
                kept[at] = simd.exp(simd.sub(before, largest[at]));
            }
            let mut values: [&[f32]; BLOCK] = [&[]; BLOCK];
            for (pair, (line, value)) in block[..count].iter_mut().zip(&mut values).enumerate() {
                let row = attention.value_rows[first + pair] as usize;
                *value = &attention.values.row(row)[head * width..][..width];
                if !attention.shares_rows() {
                    prefetch(&value[..width.min(PREFETCH_NUMBERS)]);
                }
                for at in 0..R {
                    line[at] = simd.exp(simd.sub(line[at], largest[at]));
                    added[at] = simd.add(added[at], line[at]);
                }
            }
            for at in 0..R {
                weight[at] = simd.mul_add(weight[at], kept[at], added[at]);
            }
            let (weights, values) = (&block[..count], &values[..count]);
            let done = weigh::<S, R, TILE>(simd, weights, values, &kept, &mut sums, 0);
            let done = weigh::<S, R, 2>(simd, weights, values, &kept, &mut sums, done);
            weigh::<S, R, 1>(simd, weights, values, &kept, &mut sums, done);
        }
        sums.extend([largest, weight]);
        let by_query = by_lane(simd, &sums);
        let by_query = by_query.chunks_exact(width + 2);
        for (query, numbers) in by_query.take(attention.queries.len()).enumerate() {
            let (largest, weight) = (numbers[width].into(), numbers[width + 1].into());
            partial.absorb(query, head, largest, weight, &numbers[..width]);
        }
    }
    partial
}

/// Scales `sums` by `kept` and adds a block's weighted values, `T` columns at a time from column
/// `first` on. Gives the first column that is left.
#[inline(always)]
fn weigh<S: Simd, const R: usize, const T: usize>(
    simd: S,
    weights: &[Line<S, R>],
    values: &[&[f32]],
    kept: &Line<S, R>,
    sums: &mut [Line<S, R>],
    mut first: usize,
) -> usize {
    for tile in sums[first..].as_chunks_mut::<T>().0 {
        let mut added = [[simd.floats(0.0); R]; T];
        for (weights, value) in weights.iter().zip(values) {
            let numbers = &value[first..first + T];
            for line in 0..T {
                add_product(simd, &mut added[line], numbers[line], weights);
            }
        }
        for line in 0..T {
            for at in 0..R {
                tile[line][at] = simd.mul_add(tile[line][at], kept[at], added[line][at]);
            }
        }
        first += T;
    }
    first
}

/// The numbers of `lines`, lane after lane.
#[inline(always)]
fn by_lane<S: Simd, const R: usize>(simd: S, lines: &[Line<S, R>]) -> Vec<f32> {
    let mut numbers = vec![0.0; lines.len() * R * S::LANES];
    let mut lanes = [0.0; 16];
    for (place, line) in lines.iter().enumerate() {
        for (at, &register) in line.iter().enumerate() {
            simd.store(register, &mut lanes);
            for (lane, &number) in lanes[..S::LANES].iter().enumerate() {
                numbers[(at * S::LANES + lane) * lines.len() + place] = number;
            }
        }
    }
    numbers
}

//! The pass for a few queries, which memory bounds: a row's columns lie across the lanes.
//!
//! A block of pairs is read once, and stays in the level-1 cache for every query and head.

use super::{Attention, Partial, panel::slices};
use crate::simd::{Simd, prefetch};

/// Pairs between two updates of the softmax; a whole number of registers.
const BLOCK: usize = 16;
/// Sums that are worked on at once, so that none waits for its own last step.
const SUMS: usize = 4;
/// Columns whose products are added lane by lane, which bounds the rounding of a logit.
const DEPTH: usize = 2048;
/// The start of a row that is asked for ahead. The processor follows on by itself.
const PREFETCH_NUMBERS: usize = 128;

type Block<'a> = [&'a [f32]; BLOCK];

/// Attention for any number of queries, one after the other in each block.
#[inline(always)]
pub fn attend<S: Simd>(simd: S, attention: &Attention<'_>) -> Partial {
    let (key_width, value_width) = (attention.key_width(), attention.value_width());
    let (pairs, heads) = (attention.key_rows.len(), attention.heads);
    let queries = Vec::from_iter(attention.queries.values.iter().map(|q| q * attention.scale));
    let (count, registers) = (queries.len() / key_width, value_width.div_ceil(S::LANES));
    // For each query and head, its largest logit and weight, and its sums.
    let mut softmaxes = vec![(f32::MIN, 0.0_f32); count];
    let mut sums = vec![simd.floats(0.0); count * registers];
    // Asking for a whole block at once would stall until most of it has come. So each half of a
    // head's work asks for a few of the next pairs, which arrive while it computes.
    let share = BLOCK.div_ceil(2 * count.max(1));
    for first in (0..pairs).step_by(BLOCK) {
        let (mut keys, mut values): (Block<'_>, Block<'_>) = ([&[]; BLOCK], [&[]; BLOCK]);
        for at in 0..BLOCK {
            // The last pair fills up a block that is short, and gets no weight there.
            (keys[at], values[at]) = attention.pair((first + at).min(pairs - 1));
        }
        let mut ahead = first + BLOCK..pairs.min(first + 2 * BLOCK);
        let states = softmaxes.iter_mut().zip(sums.chunks_exact_mut(registers));
        let slices = queries.chunks_exact(key_width).zip((0..heads).cycle());
        for (((largest, weight), sums), (query, head)) in states.zip(slices) {
            ask_for(attention, ahead.by_ref().take(share));
            let mut weights = logits(simd, query, &keys, head * key_width);
            let before = *largest;
            for weights in weights.chunks_exact(S::LANES) {
                // The largest seldom changes, and one comparison shows that.
                let under = simd.at_most(simd.load(weights), simd.floats(before));
                if under != (1 << S::LANES) - 1 {
                    let larger = |a, &b: &f32| if b > a { b } else { a };
                    *largest = weights.iter().fold(*largest, larger);
                }
            }
            weights[BLOCK.min(pairs - first)..].fill(f32::NEG_INFINITY);
            let mut added = simd.floats(0.0);
            for weights in weights.chunks_exact_mut(S::LANES) {
                let terms = simd.exp(simd.sub(simd.load(weights), simd.floats(*largest)));
                added = simd.add(added, terms);
                simd.store(terms, weights);
            }
            if *largest > before {
                let kept = (before - *largest).exp();
                *weight *= kept;
                for sum in sums.iter_mut() {
                    *sum = simd.mul(*sum, simd.floats(kept));
                }
            }
            *weight += simd.sum(added);
            ask_for(attention, ahead.by_ref().take(share));
            weigh(
                simd,
                &weights,
                &values,
                head * value_width,
                value_width,
                sums,
            );
        }
    }
    let (mut partial, mut numbers) = (attention.nothing(), vec![0.0; registers * S::LANES]);
    for (at, (sums, (largest, weight))) in sums.chunks(registers).zip(softmaxes).enumerate() {
        for (&sum, numbers) in sums.iter().zip(numbers.chunks_exact_mut(S::LANES)) {
            simd.store(sum, numbers);
        }
        let sums = &numbers[..value_width];
        partial.absorb(at / heads, at % heads, largest.into(), weight.into(), sums);
    }
    partial
}

#[inline(always)]
fn ask_for(attention: &Attention<'_>, pairs: impl Iterator<Item = usize>) {
    for at in pairs {
        let (key, value) = attention.pair(at);
        prefetch(&key[..key.len().min(PREFETCH_NUMBERS)]);
        if !attention.shares_rows() {
            prefetch(&value[..value.len().min(PREFETCH_NUMBERS)]);
        }
    }
}

/// The dot product of `query` with each key's columns from `first` on.
#[inline(always)]
fn logits<S: Simd>(simd: S, query: &[f32], keys: &Block<'_>, first: usize) -> [f32; BLOCK] {
    let mut logits = [0.0; BLOCK];
    for (piece, query) in query.chunks(DEPTH).enumerate() {
        let first = first + piece * DEPTH;
        for (logits, keys) in logits
            .chunks_exact_mut(SUMS)
            .zip(keys.as_chunks::<SUMS>().0)
        {
            let keys = slices(keys, first, query.len());
            let mut sums = [simd.floats(0.0); SUMS];
            let mut column = 0;
            while query.len() - column >= S::LANES {
                let numbers = simd.load(&query[column..column + S::LANES]);
                for at in 0..SUMS {
                    let key = simd.load(&keys[at][column..column + S::LANES]);
                    sums[at] = simd.mul_add(numbers, key, sums[at]);
                }
                column += S::LANES;
            }
            if column < query.len() {
                let numbers = simd.load(&query[column..]);
                for at in 0..SUMS {
                    sums[at] = simd.mul_add(numbers, simd.load(&keys[at][column..]), sums[at]);
                }
            }
            for at in 0..SUMS {
                logits[at] += simd.sum(sums[at]);
            }
        }
    }
    logits
}

/// Adds to `sums` the weighted values' `width` columns from `first` on.
#[inline(always)]
fn weigh<S: Simd>(
    simd: S,
    weights: &[f32; BLOCK],
    values: &Block<'_>,
    first: usize,
    width: usize,
    sums: &mut [S::Floats],
) {
    let (tiled, rest) = sums.split_at_mut(width / (SUMS * S::LANES) * SUMS);
    let (mut column, end) = (first, first + width);
    for tile in tiled.chunks_exact_mut(SUMS) {
        let mut added = [simd.floats(0.0); SUMS];
        for (&weight, value) in weights.iter().zip(values) {
            let value = &value[column..column + SUMS * S::LANES];
            for at in 0..SUMS {
                let numbers = simd.load(&value[at * S::LANES..]);
                added[at] = simd.mul_add(simd.floats(weight), numbers, added[at]);
            }
        }
        for at in 0..SUMS {
            tile[at] = simd.add(tile[at], added[at]);
        }
        column += SUMS * S::LANES;
    }
    for sum in rest {
        let mut added = [simd.floats(0.0); 2];
        for (at, (&weight, value)) in weights.iter().zip(values).enumerate() {
            let numbers = simd.load(&value[column..end]);
            added[at % 2] = simd.mul_add(simd.floats(weight), numbers, added[at % 2]);
        }
        *sum = simd.add(*sum, simd.add(added[0], added[1]));
        column += S::LANES;
    }
}

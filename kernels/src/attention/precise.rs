//! The pass in f64, for logits so large that their rounding in f32 would change the weights.
//!
//! Under such logits few rows weigh anything. So a panel of queries first takes them all in f32,
//! and only those that its error bound cannot rule out are taken again.

use super::{
    Attention, Partial,
    panel::{BLOCK, DEPTH, Panel},
};
use crate::{
    Rows,
    simd::{Level, Simd, with_simd},
    wide::sum_over,
};

/// Rows so far under the largest logit weigh less than an f32's rounding, even 4 billion together.
const NEGLIGIBLE: f64 = 40.0;

/// The online softmax of one query and head.
#[derive(Clone)]
struct Softmax {
    largest: f64,
    weight: f64,
    sums: Vec<f64>,
}

impl Softmax {
    fn new(value_width: usize) -> Self {
        Self {
            largest: f64::NEG_INFINITY,
            weight: 0.0,
            sums: vec![0.0; value_width],
        }
    }

    /// `query` is one head's slice, and the key and the value are whole.
    #[inline(always)]
    fn add(&mut self, scale: f32, query: &[f32], head: usize, (key, value): (&[f32], &[f32])) {
        let logit = f64::from(scale) * sum_over(query, &key[head * query.len()..], |q, k| q * k);
        if logit < self.largest - NEGLIGIBLE {
            return;
        }
        let (kept, taken) = match logit > self.largest {
            true => ((self.largest - logit).exp(), 1.0),
            false => (1.0, (logit - self.largest).exp()),
        };
        self.largest = self.largest.max(logit);
        self.weight = self.weight * kept + taken;
        let value = &value[head * self.sums.len()..];
        for (sum, &number) in self.sums.iter_mut().zip(value) {
            *sum = *sum * kept + taken * f64::from(number);
        }
    }
}

/// Adds `pairs` of a key and a value to `partial`, in f64 and on this thread. All shapes fit.
pub fn attend_precisely(
    queries: Rows<'_>,
    heads: usize,
    scale: f32,
    pairs: &[(&[f32], &[f32])],
    partial: &mut Partial,
) {
    let Some((_, value)) = pairs.first() else {
        return;
    };
    let slices = queries.values.chunks_exact(queries.dimensions / heads);
    let mut softmaxes = vec![Softmax::new(value.len() / heads); slices.len()];
    with_simd!(Level::best(), |_simd| {
        for &pair in pairs {
            let slices = slices.clone().zip((0..heads).cycle());
            for (softmax, (query, head)) in softmaxes.iter_mut().zip(slices) {
                softmax.add(scale, query, head, pair);
            }
        }
    });
    for (at, it) in softmaxes.iter().enumerate() {
        partial.absorb(at / heads, at % heads, it.largest, it.weight, &it.sums);
    }
}

/// Attention for at most `R` registers of queries, none of which reaches past `reach`.
#[inline(always)]
pub(super) fn sift<S: Simd, const R: usize>(
    simd: S,
    attention: &Attention<'_>,
    reach: f64,
) -> Partial {
    let (pairs, width) = (attention.key_rows.len(), attention.key_width());
    // Each rounding moves a logit by at most half an epsilon of the reach, and the largest logit
    // may be off in the other direction. The 1 allows for products that underflow.
    let roundings = width.min(DEPTH) + width / DEPTH + 8;
    let margin = NEGLIGIBLE + 1.0 + roundings as f64 * f64::from(f32::EPSILON) * reach;
    let margin = simd.floats(margin as f32);
    let (mut partial, mut logits) = (attention.nothing(), [[simd.floats(0.0); R]; BLOCK]);
    for head in 0..attention.heads {
        let panel = Panel::<S, R>::new(simd, attention, head);
        let mut softmaxes = vec![Softmax::new(attention.value_width()); attention.queries.len()];
        let mut least = [simd.floats(f32::MIN); R];
        for first in (0..pairs).step_by(BLOCK) {
            let block = first..pairs.min(first + BLOCK);
            let largest = panel.logits(block.clone(), &mut logits);
            for at in 0..R {
                least[at] = simd.max(least[at], simd.sub(largest[at], margin));
            }
            for (pair, line) in block.zip(&logits) {
                let mut open = 0_u64;
                for at in 0..R {
                    open |= u64::from(simd.at_most(least[at], line[at])) << (at * S::LANES);
                }
                // With no bit left, or only those of idle lanes, there is no such query.
                while let Some(softmax) = softmaxes.get_mut(open.trailing_zeros() as usize) {
                    let query = attention.queries.row(open.trailing_zeros() as usize);
                    let query = &query[head * width..][..width];
                    softmax.add(attention.scale, query, head, attention.pair(pair));
                    open &= open - 1;
                }
            }
        }
        for (query, it) in softmaxes.iter().enumerate() {
            partial.absorb(query, head, it.largest, it.weight, &it.sums);
        }
    }
    partial
}

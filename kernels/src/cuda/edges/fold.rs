//! Folding a segment's result, which may be padded, into what its target has so far.

use crate::edges::Total;

pub fn sum(out: &mut [f32], result: &[f32]) {
    (out.iter_mut().zip(result)).for_each(|(sum, more)| *sum += more);
}

pub fn max(out: &mut [f32], result: &[f32]) {
    (out.iter_mut().zip(result)).for_each(|(top, other)| *top = top.max(*other));
}

/// For one head. Both sides are scaled to the larger of their largest logits.
pub fn softmax(out: &mut [f32], total: &mut Total, result: &[f32], more: Total) {
    let largest = total.largest.max(more.largest);
    let [old, new] = [total.largest, more.largest].map(|own| (own - largest).exp());
    (out.iter_mut().zip(result)).for_each(|(sum, more)| *sum = old * *sum + new * more);
    let weight = old * total.weight + new * more.weight;
    *total = Total { largest, weight };
}

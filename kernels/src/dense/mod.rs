//! What a layer of a network does to each row: a product with its weights, and an activation.

mod tiles;

use sheaf_core::{Error, Result};
pub(crate) use tiles::multiply;

use crate::{
    Rows,
    simd::{Level, Simd, with_simd},
};

/// The dot product of each of `rows` with each of `weights`, in f32.
#[derive(Clone, Copy, Debug)]
pub struct Product<'a> {
    /// The inputs.
    pub rows: Rows<'a>,
    /// One row for each output, as `torch.nn.Linear` keeps them.
    pub weights: Rows<'a>,
    /// Whether the products are added to what `out` holds, or replace it.
    pub adds: bool,
}

impl Product<'_> {
    /// Checks the shapes. `out` has a row for each of `rows`, and a column for each of `weights`.
    pub fn check(&self, out: &[f32]) -> Result<()> {
        let Self { rows, weights, .. } = self;
        let is_whole =
            |it: &Rows| it.dimensions > 0 && it.values.len().is_multiple_of(it.dimensions);
        if is_whole(rows)
            && is_whole(weights)
            && !weights.is_empty()
            && rows.dimensions == weights.dimensions
            && rows.len().checked_mul(weights.len()) == Some(out.len())
        {
            return Ok(());
        }
        Err(Error::invalid(format!(
            "{} numbers in rows of {}, times {} weights in rows of {}, do not make {} numbers",
            rows.values.len(),
            rows.dimensions,
            weights.values.len(),
            weights.dimensions,
            out.len()
        )))
    }

    /// The most that the host allocates for a product with weights of this shape.
    pub fn scratch_bytes(inputs: usize, outputs: usize) -> u64 {
        4 * inputs as u64 * outputs.next_multiple_of(tiles::LINE) as u64
    }
}

/// Replaces each negative number `x` by `exp(x) - 1`, to within 2e-7, on this thread.
pub fn elu(values: &mut [f32]) {
    #[inline(always)]
    fn run<S: Simd>(simd: S, values: &mut [f32]) {
        for values in values.chunks_mut(S::LANES) {
            let x = simd.load(values);
            let positive = simd.max(simd.floats(0.0), x);
            let negative = simd.sub(simd.exp(simd.sub(x, positive)), simd.floats(1.0));
            store_some(simd, simd.add(positive, negative), values);
        }
    }
    with_simd!(Level::best(), |simd| run(simd, values));
}

/// Writes as many lanes as `values` has room for.
#[inline(always)]
pub(crate) fn store_some<S: Simd>(simd: S, floats: S::Floats, values: &mut [f32]) {
    if values.len() >= S::LANES {
        return simd.store(floats, values);
    }
    let mut lanes = [0.0; tiles::LINE];
    simd.store(floats, &mut lanes);
    values.copy_from_slice(&lanes[..values.len()]);
}

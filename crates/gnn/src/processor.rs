//! Calls to the device, in pieces short enough that a pass can be stopped.

use std::ops::Range;

use sheaf_core::Result;
use sheaf_kernels::{
    Device, Rows,
    dense::Product,
    edges::{Aggregation, Combine, Total},
};

use crate::{graph::Inflow, weights::Matrix};

/// Multiply-adds in a piece of a product: some tens of milliseconds on one core.
const PIECE_PRODUCTS: usize = 1 << 31;
/// So many rows are worth laying the weights out for.
const MIN_PIECE_ROWS: usize = 1 << 10;
/// Numbers that a piece of an aggregation reads, unless one target has more.
const PIECE_NUMBERS: usize = 1 << 28;

/// What a pass computes with.
#[derive(Clone, Copy)]
pub struct Processor<'a> {
    /// It takes the products and the aggregations. The rest runs on the current rayon pool.
    pub device: &'a dyn Device,
    /// Called before each piece of work. It may wait, and its error ends the pass.
    pub go_on: &'a (dyn Fn() -> Result<()> + Sync),
}

impl Processor<'_> {
    /// Writes to the start of `out` the product of `rows` and `weights`.
    pub(crate) fn multiply(self, rows: &[f32], weights: &Matrix, out: &mut [f32]) -> Result<()> {
        self.product(rows, weights, false, out)
    }

    /// Adds `rows` times `weights` to `out`.
    pub(crate) fn add_product(self, rows: &[f32], weights: &Matrix, out: &mut [f32]) -> Result<()> {
        self.product(rows, weights, true, out)
    }

    fn product(self, rows: &[f32], weights: &Matrix, adds: bool, out: &mut [f32]) -> Result<()> {
        let piece = (PIECE_PRODUCTS / weights.values.len()).max(MIN_PIECE_ROWS);
        let (weights, dimensions) = (weights.rows(), weights.inputs);
        let out = &mut out[..rows.len() / dimensions * weights.len()];
        let pieces = rows.chunks(piece * dimensions);
        for (values, out) in pieces.zip(out.chunks_mut(piece * weights.len())) {
            (self.go_on)()?;
            let rows = Rows { values, dimensions };
            let product = Product {
                rows,
                weights,
                adds,
            };
            self.device.multiply(&product, out)?;
        }
        Ok(())
    }

    /// Folds `values` into `out` along `inflow`. `combine` says how, for some targets and their edges.
    pub(crate) fn aggregate<'c>(
        self,
        inflow: &Inflow,
        values: Rows<'_>,
        combine: impl Fn(Range<usize>, Range<usize>) -> Combine<'c>,
        out: &mut [f32],
        totals: &mut [Total],
    ) -> Result<()> {
        let (width, mut first) = (values.dimensions, 0);
        while let [start, ends @ ..] = &inflow.starts[first..]
            && ends.last().is_some_and(|end| end > start)
        {
            (self.go_on)()?;
            let fits = |end: &u32| (end - start) as usize <= PIECE_NUMBERS / width;
            let targets = first..first + ends.partition_point(fits).max(1);
            let edges = *start as usize..inflow.starts[targets.end] as usize;
            let starts = inflow.starts[first..=targets.end].iter();
            let aggregation = Aggregation {
                values,
                starts: &Vec::from_iter(starts.map(|it| it - start)),
                sources: &inflow.sources[edges.clone()],
                combine: combine(targets.clone(), edges),
            };
            let heads = aggregation.heads();
            self.device.aggregate(
                &aggregation,
                &mut out[first * width..targets.end * width],
                &mut totals[first * heads..targets.end * heads],
            )?;
            first = targets.end;
        }
        Ok(())
    }
}

//! The kinds of layer, and what they share.

pub(crate) mod gat;
pub(crate) mod gcn;
pub(crate) mod plain;
pub(crate) mod sage;

use rayon::prelude::*;
use sheaf_core::Result;
use sheaf_kernels::{background::give_way, edges::Total};

use crate::{
    Graph, Processor,
    design::{Options, Plan},
    graph::Inflow,
};

/// The least numbers that are worth a task.
const TASK_NUMBERS: usize = 1 << 14;

/// A layer with its weights. [`crate::Pass`] explains the steps.
pub(crate) trait Layer: Send + Sync {
    /// Fills `block`, which has its size already, and starts `sums` with the self-loops.
    fn begin(&self, _step: Step<'_>, _buffers: &mut Buffers) -> Result<()> {
        Ok(())
    }

    /// Folds a worker's `block` into `sums`.
    fn absorb(
        &self,
        _processor: Processor<'_>,
        _inflow: &Inflow,
        _block: &[f32],
        _buffers: &mut Buffers,
    ) -> Result<()> {
        Ok(())
    }

    /// Leaves the output, before its activation, in `rows`.
    fn finish(&self, step: Step<'_>, buffers: &mut Buffers) -> Result<()>;
}

#[derive(Clone, Copy)]
pub(crate) struct Step<'a> {
    pub processor: Processor<'a>,
    pub graph: &'a Graph,
}

/// A pass's memory. Layers reuse it, since fresh pages cost as much as an aggregation does.
#[derive(Default)]
pub(crate) struct Buffers {
    /// The layer's input.
    pub rows: Vec<f32>,
    pub block: Vec<f32>,
    /// What has come in along edges.
    pub sums: Vec<f32>,
    /// For each head of each row, under attention.
    pub totals: Vec<Total>,
    pub target_logits: Vec<f32>,
    /// Those of both ends, as the product gives them.
    pub logits: Vec<f32>,
}

/// The numbers that a layer keeps for each row.
pub(crate) struct Widths {
    /// In the block; 0 if it uses no edges.
    pub block: usize,
    /// In the buffers of attention.
    pub beside: usize,
}

impl Widths {
    pub fn of(plan: &Plan) -> Self {
        let (block, beside) = match plan.options {
            Options::Gcn(_) => (plan.outputs, 0),
            Options::Sage(sage) => (sage.width(plan), 0),
            Options::Gat(gat) => (gat.width() + gat.heads, 5 * gat.heads),
            Options::Linear(_) | Options::BatchNorm(_) => (0, 0),
        };
        Self { block, beside }
    }
}

/// Gives `buffer` this length, and any contents.
pub(crate) fn resize(buffer: &mut Vec<f32>, numbers: usize) {
    if numbers > buffer.capacity() {
        // The old one goes first. The new one's pages are first touched by the threads that fill them.
        *buffer = Vec::new();
        *buffer = vec![0.0; numbers];
    }
    buffer.resize(numbers, 0.0);
}

/// Each row, on all threads, with pauses for queries.
pub(crate) fn rows_mut(
    values: &mut [f32],
    width: usize,
) -> impl IndexedParallelIterator<Item = &mut [f32]> {
    let task_rows = TASK_NUMBERS.div_ceil(width).next_power_of_two();
    let rows = values.par_chunks_exact_mut(width).with_min_len(task_rows);
    rows.enumerate().map(move |(at, row)| {
        if at & (task_rows - 1) == 0 {
            give_way();
        }
        row
    })
}

fn add(row: &mut [f32], other: &[f32]) {
    row.iter_mut().zip(other).for_each(|(x, y)| *x += y);
}

fn scale(row: &mut [f32], factor: f32) {
    row.iter_mut().for_each(|x| *x *= factor);
}

fn set_scaled(row: &mut [f32], other: &[f32], factor: f32) {
    row.iter_mut().zip(other).for_each(|(x, y)| *x = y * factor);
}

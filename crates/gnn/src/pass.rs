//! One worker's way through the layers.

use std::sync::Arc;

use rayon::prelude::*;
use sheaf_core::{Error, Result};

use crate::{
    Design, Graph, Model, Processor,
    design::label,
    layers::{Buffers, Step, Widths, resize, rows_mut},
};

/// A forward pass over one worker's rows. Each layer takes three steps:
///
/// 1. [`Pass::begin`] makes this worker's [`Pass::block`], which is what its rows send along edges.
/// 2. [`Pass::absorb`] takes each other worker's block, in any order.
/// 3. [`Pass::finish`] leaves the layer's output in place of the rows.
///
/// So a worker holds one other worker's rows at a time, however many workers there are.
pub struct Pass {
    model: Arc<Model>,
    graph: Graph,
    buffers: Buffers,
    /// The layer that is under way, or next.
    layer: usize,
}

impl Pass {
    /// A pass of `model` over `rows`, which are the targets of `graph`.
    pub fn new(model: Arc<Model>, graph: Graph, rows: Vec<f32>) -> Result<Self> {
        if rows.len() != graph.targets.len() * model.design.layers[0].inputs {
            return Err(Error::invalid(
                "the rows do not fit the graph and the model",
            ));
        }
        let buffers = Buffers {
            rows,
            ..Buffers::default()
        };
        Ok(Self {
            model,
            graph,
            buffers,
            layer: 0,
        })
    }

    /// The most memory that a pass over so many `rows` takes, beside its model and its graph.
    pub fn bytes(design: &Design, rows: u64) -> u64 {
        let widths = || design.layers.iter().map(|plan| (plan, Widths::of(plan)));
        let widest = widths().map(|(plan, it)| it.block.max(plan.inputs).max(plan.outputs));
        let beside = widths().map(|(_, it)| it.beside).max().unwrap_or(0);
        // The three large buffers change places.
        4 * rows * (3 * widest.max().unwrap_or(0) + beside + 1) as u64
    }

    /// The size of the largest block of a worker with so many `rows`.
    pub fn block_bytes(design: &Design, rows: u64) -> u64 {
        let widths = design.layers.iter().map(|plan| Widths::of(plan).block);
        4 * rows * widths.max().unwrap_or(0) as u64
    }

    /// Starts the next layer, and takes in the edges among this worker's own rows.
    pub fn begin(&mut self, processor: Processor<'_>) -> Result<()> {
        let (model, graph) = (&self.model, &self.graph);
        let layer = model.layers.get(self.layer);
        let layer = layer.ok_or_else(|| Error::internal("the pass has ended"))?;
        let numbers = Self::width(model, self.layer) * graph.targets.len();
        resize(&mut self.buffers.block, numbers);
        let begun = layer.begin(Step { processor, graph }, &mut self.buffers);
        begun.map_err(|error| error.context(self.label()))?;
        let block = std::mem::take(&mut self.buffers.block);
        let absorbed = self.absorb(processor, self.graph.rank, &block);
        self.buffers.block = block;
        absorbed
    }

    /// What the other workers need of this one, unless the layer uses no edges.
    pub fn block(&self) -> Option<&[f32]> {
        (Self::width(&self.model, self.layer) > 0).then_some(&self.buffers.block)
    }

    /// Takes in the edges from the worker of this `rank`, whose block this is.
    pub fn absorb(&mut self, processor: Processor<'_>, rank: usize, block: &[f32]) -> Result<()> {
        let (width, graph) = (Self::width(&self.model, self.layer), &self.graph);
        let inflow = graph.inflows.get(rank);
        let inflow = inflow.filter(|_| block.len().is_multiple_of(width));
        let inflow = inflow.ok_or_else(|| Error::internal("a block does not fit its layer"))?;
        if width == 0 || inflow.sources.is_empty() {
            return Ok(());
        }
        self.model.layers[self.layer].absorb(processor, inflow, block, &mut self.buffers)
    }

    /// Ends the layer.
    pub fn finish(&mut self, processor: Processor<'_>) -> Result<()> {
        let (plan, graph) = (&self.model.design.layers[self.layer], &self.graph);
        self.model.layers[self.layer].finish(Step { processor, graph }, &mut self.buffers)?;
        // An activation could hide an overflow.
        let activate = |row: &mut [f32]| {
            let is_finite = row.iter().fold(true, |all, x| all & x.is_finite());
            plan.activation.apply(row);
            is_finite
        };
        if !rows_mut(&mut self.buffers.rows, plan.outputs).all(activate) {
            let label = self.label();
            return Err(Error::invalid(format!("{label} overflows 32-bit numbers")));
        }
        self.layer += 1;
        Ok(())
    }

    /// The output of the last layer that has ended, row after row.
    pub fn into_rows(self) -> Vec<f32> {
        self.buffers.rows
    }

    /// The numbers of one row in a block.
    fn width(model: &Model, layer: usize) -> usize {
        let plan = model.design.layers.get(layer);
        plan.map_or(0, |plan| Widths::of(plan).block)
    }

    fn label(&self) -> String {
        label(self.layer, &self.model.design.layers[self.layer].name)
    }
}

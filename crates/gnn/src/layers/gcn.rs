//! `GCNConv`: a sum over edges, each divided by the roots of the degrees of its ends.
//!
//! A row is divided by its own root before it is sent and again after the sum, so no worker needs
//! another's degrees.

use std::{mem::swap, ops::Range};

use rayon::prelude::*;
use sheaf_core::{Error, Result};
use sheaf_kernels::{Rows, edges::Combine};

use super::{Buffers, Layer, Step, add, resize, rows_mut, scale, set_scaled};
use crate::{
    Processor,
    design::Plan,
    graph::{Inflow, Target},
    members::Members,
    weights::{Matrix, Weights},
};

#[derive(Clone, Copy, Debug)]
pub(crate) struct Options {
    improved: bool,
    normalize: bool,
    add_self_loops: bool,
    bias: bool,
    pub edge_weight: bool,
}

impl Options {
    pub fn read(members: &mut Members) -> Result<Self> {
        // It matters only while training.
        members.optional::<bool>("cached")?;
        let normalize = members.or("normalize", true)?;
        let add_self_loops = members.or("add_self_loops", normalize)?;
        if add_self_loops && !normalize {
            return Err(Error::invalid("`add_self_loops` needs `normalize`"));
        }
        Ok(Self {
            improved: members.or("improved", false)?,
            normalize,
            add_self_loops,
            bias: members.or("bias", true)?,
            edge_weight: members.or("edge_weight", false)?,
        })
    }

    /// The weight of a row in its own sum.
    fn own_weight(self, target: &Target) -> f64 {
        match (self.add_self_loops, self.edge_weight) {
            (false, false) => target.loops.edges as f64,
            (false, true) => target.loops.weight,
            // PyTorch Geometric heeds `improved` only where edges have weights.
            (true, false) => 1.0,
            (true, true) if target.loops.edges > 0 => target.last_loop_weight.into(),
            (true, true) => 1.0 + f64::from(self.improved),
        }
    }

    /// One over the root of the degree; NaN if that is negative.
    fn factor(self, target: &Target) -> f32 {
        let others = match self.edge_weight {
            true => target.others.weight,
            false => target.others.edges as f64,
        };
        match others + self.own_weight(target) {
            _ if !self.normalize => 1.0,
            0.0 => 0.0,
            degree => degree.sqrt().recip() as f32,
        }
    }
}

pub(crate) struct Gcn {
    options: Options,
    weights: Matrix,
    bias: Vec<f32>,
}

impl Gcn {
    pub fn load(plan: &Plan, options: Options, weights: &mut Weights) -> Result<Self> {
        Ok(Self {
            options,
            // The first is that of releases before 2.0.
            weights: match weights.has("weight") && !weights.has("lin.weight") {
                true => weights.transposed("weight", plan.outputs, plan.inputs)?,
                false => weights.matrix("lin.weight", plan.outputs, plan.inputs)?,
            },
            bias: weights.bias("bias", options.bias, plan.outputs)?,
        })
    }
}

impl Layer for Gcn {
    fn begin(&self, step: Step<'_>, buffers: &mut Buffers) -> Result<()> {
        let (options, width, targets) = (self.options, self.bias.len(), &step.graph.targets);
        if options.edge_weight && targets.iter().any(|it| options.factor(it).is_nan()) {
            return Err(Error::invalid(
                "the scores of a point's edges have a negative sum, which cannot be normalised",
            ));
        }
        let Buffers { rows, block, .. } = buffers;
        step.processor.multiply(rows, &self.weights, block)?;
        swap(rows, &mut buffers.sums);
        resize(&mut buffers.sums, block.len());
        let pairs = rows_mut(block, width).zip(rows_mut(&mut buffers.sums, width));
        pairs.zip(targets).for_each(|((sent, sum), target)| {
            scale(sent, options.factor(target));
            set_scaled(sum, sent, options.own_weight(target) as f32);
        });
        Ok(())
    }

    fn absorb(
        &self,
        processor: Processor<'_>,
        inflow: &Inflow,
        values: &[f32],
        buffers: &mut Buffers,
    ) -> Result<()> {
        let (dimensions, weighs) = (self.bias.len(), self.options.edge_weight);
        let combine = |_, edges: Range<usize>| Combine::Sum {
            weights: weighs.then_some(&inflow.weights[edges]),
        };
        let values = Rows { values, dimensions };
        processor.aggregate(inflow, values, combine, &mut buffers.sums, &mut [])
    }

    fn finish(&self, step: Step<'_>, buffers: &mut Buffers) -> Result<()> {
        swap(&mut buffers.rows, &mut buffers.sums);
        let rows = rows_mut(&mut buffers.rows, self.bias.len());
        rows.zip(&step.graph.targets).for_each(|(row, target)| {
            scale(row, self.options.factor(target));
            add(row, &self.bias);
        });
        Ok(())
    }
}

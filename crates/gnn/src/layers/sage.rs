//! `SAGEConv`: one product with the mean of a row's neighbours, plus another with the row itself.

use std::mem::swap;

use rayon::prelude::*;
use serde::Deserialize;
use sheaf_core::Result;
use sheaf_kernels::{Rows, edges::Combine};

use super::{Buffers, Layer, Step, add, resize, rows_mut, scale, set_scaled};
use crate::{
    Processor,
    activation::Activation,
    design::Plan,
    graph::Inflow,
    members::Members,
    weights::{Matrix, Weights},
};

/// The least length that `torch.nn.functional.normalize` divides by.
const MIN_LENGTH: f64 = 1e-12;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Deserialize)]
#[serde(rename_all = "snake_case")]
enum Aggr {
    Mean,
    #[serde(alias = "add")]
    Sum,
    Max,
    /// The negated maximum of negated rows.
    Min,
}

#[derive(Clone, Copy, Debug)]
pub(crate) struct Options {
    aggr: Aggr,
    normalize: bool,
    root_weight: bool,
    project: bool,
    bias: bool,
}

impl Options {
    pub fn read(members: &mut Members) -> Result<Self> {
        Ok(Self {
            aggr: members.or("aggr", Aggr::Mean)?,
            normalize: members.or("normalize", false)?,
            root_weight: members.or("root_weight", true)?,
            project: members.or("project", false)?,
            bias: members.or("bias", true)?,
        })
    }

    fn is_sum(self) -> bool {
        matches!(self.aggr, Aggr::Mean | Aggr::Sum)
    }

    /// The numbers that a row sends. A sum commutes with the product, so it takes the narrower side.
    pub fn width(self, plan: &Plan) -> usize {
        match self.is_sum() {
            true => plan.inputs.min(plan.outputs),
            false => plan.inputs,
        }
    }
}

pub(crate) struct Sage {
    options: Options,
    width: usize,
    /// With its bias.
    projection: Option<(Matrix, Vec<f32>)>,
    neighbours: Matrix,
    root: Option<Matrix>,
    bias: Vec<f32>,
}

impl Sage {
    pub fn load(plan: &Plan, options: Options, weights: &mut Weights) -> Result<Self> {
        let (inputs, outputs) = (plan.inputs, plan.outputs);
        let neighbours = weights.matrix("lin_l.weight", outputs, inputs)?;
        let bias = weights.bias("lin_l.bias", options.bias, outputs)?;
        let root = (options.root_weight).then(|| weights.matrix("lin_r.weight", outputs, inputs));
        let mut projection = None;
        if options.project {
            let matrix = weights.matrix("lin.weight", inputs, inputs)?;
            projection = Some((matrix, weights.take("lin.bias", &[inputs])?));
        }
        Ok(Self {
            options,
            width: options.width(plan),
            projection,
            neighbours,
            root: root.transpose()?,
            bias,
        })
    }

    fn multiplies_first(&self) -> bool {
        self.width < self.neighbours.inputs
    }
}

impl Layer for Sage {
    fn begin(&self, step: Step<'_>, buffers: &mut Buffers) -> Result<()> {
        let Buffers {
            rows, block, sums, ..
        } = buffers;
        let mut input = &*rows;
        if let Some((matrix, bias)) = &self.projection {
            resize(sums, rows.len());
            step.processor.multiply(rows, matrix, sums)?;
            rows_mut(sums, bias.len()).for_each(|row| {
                add(row, bias);
                Activation::Relu.apply(row);
            });
            input = sums;
        }
        match self.multiplies_first() {
            true => step.processor.multiply(input, &self.neighbours, block)?,
            false => block.copy_from_slice(input),
        }
        resize(sums, block.len());
        let pairs = rows_mut(block, self.width).zip(rows_mut(sums, self.width));
        (pairs.zip(&step.graph.targets)).for_each(|((sent, sum), target)| {
            if self.options.aggr == Aggr::Min {
                scale(sent, -1.0);
            }
            match target.loops.edges {
                loops if self.options.is_sum() => set_scaled(sum, sent, loops as f32),
                0 => sum.fill(f32::NEG_INFINITY),
                _ => sum.copy_from_slice(sent),
            }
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
        let combine = |_, _| match self.options.is_sum() {
            true => Combine::Sum { weights: None },
            false => Combine::Max,
        };
        let dimensions = self.width;
        let values = Rows { values, dimensions };
        processor.aggregate(inflow, values, combine, &mut buffers.sums, &mut [])
    }

    fn finish(&self, step: Step<'_>, buffers: &mut Buffers) -> Result<()> {
        let Buffers {
            rows, block, sums, ..
        } = buffers;
        let targets = &step.graph.targets;
        (rows_mut(sums, self.width).zip(targets)).for_each(|(sum, target)| {
            match (target.others.edges + target.loops.edges, self.options.aggr) {
                (0, _) => sum.fill(0.0),
                (edges, Aggr::Mean) => scale(sum, (edges as f32).recip()),
                (_, Aggr::Min) => scale(sum, -1.0),
                (_, Aggr::Sum | Aggr::Max) => {}
            }
        });
        if !self.multiplies_first() {
            resize(block, targets.len() * self.bias.len());
            step.processor.multiply(sums, &self.neighbours, block)?;
            swap(block, sums);
        }
        if let Some(root) = &self.root {
            step.processor.add_product(rows, root, sums)?;
        }
        swap(rows, sums);
        rows_mut(rows, self.bias.len()).for_each(|row| {
            add(row, &self.bias);
            if self.options.normalize {
                let squares: f64 = row.iter().map(|&x| f64::from(x).powi(2)).sum();
                scale(row, squares.sqrt().max(MIN_LENGTH).recip() as f32);
            }
        });
        Ok(())
    }
}

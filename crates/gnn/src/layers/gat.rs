//! `GATConv`: each head takes a mean of a row's neighbours, weighted by a softmax over its edges.
//!
//! A block is its rows' values, and then their logits as sources.

use std::{mem::swap, ops::Range};

use rayon::prelude::*;
use sheaf_core::Result;
use sheaf_kernels::{
    Rows,
    edges::{Combine, Total},
};

use super::{Buffers, Layer, Step, add, resize, rows_mut, scale, set_scaled};
use crate::{
    Processor,
    design::Plan,
    graph::Inflow,
    members::Members,
    weights::{Matrix, Weights},
};

#[derive(Clone, Copy, Debug)]
pub(crate) struct Options {
    pub heads: usize,
    /// Of one head.
    channels: usize,
    concat: bool,
    negative_slope: f32,
    add_self_loops: bool,
    residual: bool,
    bias: bool,
}

impl Options {
    pub fn read(members: &mut Members, channels: usize) -> Result<Self> {
        // It matters only while training.
        members.number("dropout", 0.0)?;
        Ok(Self {
            heads: members.count("heads", Some(1))?,
            channels,
            concat: members.or("concat", true)?,
            negative_slope: members.number("negative_slope", 0.2)?,
            add_self_loops: members.or("add_self_loops", true)?,
            residual: members.or("residual", false)?,
            bias: members.or("bias", true)?,
        })
    }

    /// The channels of all heads.
    pub fn width(self) -> usize {
        self.heads * self.channels
    }

    pub fn outputs(self) -> usize {
        if self.concat {
            self.width()
        } else {
            self.channels
        }
    }
}

pub(crate) struct Gat {
    options: Options,
    values: Matrix,
    /// From an input to each head's logit as a source, and then to each as a target.
    logits: Matrix,
    residual: Option<Matrix>,
    bias: Vec<f32>,
}

impl Gat {
    pub fn load(plan: &Plan, options: Options, weights: &mut Weights) -> Result<Self> {
        let (inputs, outputs, width) = (plan.inputs, plan.outputs, options.width());
        // Releases before 2.5 saved one matrix under two names, and those before 2.0 had other names.
        let (keys, vectors) = match weights.has("lin_l.weight") {
            true => (["lin_l.weight", "lin_r.weight"], ["att_l", "att_r"]),
            false => (["lin_src.weight", "lin_dst.weight"], ["att_src", "att_dst"]),
        };
        // `safetensors.torch.save_model` keeps only one of two names for a tensor.
        let keys = match keys.map(|key| weights.has(key)) {
            [true, true] => keys,
            [true, false] => [keys[0]; 2],
            [false, true] => [keys[1]; 2],
            [false, false] => ["lin.weight"; 2],
        };
        let mut logits = Vec::new();
        for (key, vector) in keys.into_iter().zip(vectors) {
            let matrix = weights.matrix(key, width, inputs)?;
            let vector = weights.take(vector, &[1, options.heads, options.channels])?;
            logits.extend(logit_weights(&matrix, &vector, options.channels));
        }
        let residual = (options.residual).then(|| weights.matrix("res.weight", outputs, inputs));
        Ok(Self {
            options,
            values: weights.matrix(keys[0], width, inputs)?,
            logits: Matrix {
                values: logits,
                inputs,
            },
            residual: residual.transpose()?,
            bias: weights.bias("bias", options.bias, outputs)?,
        })
    }
}

/// A logit is a head's values times its attention vector, and so is linear in the input too.
fn logit_weights(values: &Matrix, attention: &[f32], channels: usize) -> Vec<f32> {
    let mut sums = vec![vec![0.0; values.inputs]; attention.len() / channels];
    for (at, (row, &factor)) in values.rows().iter().zip(attention).enumerate() {
        for (sum, &weight) in sums[at / channels].iter_mut().zip(row) {
            *sum += f64::from(factor) * f64::from(weight);
        }
    }
    sums.into_iter()
        .flatten()
        .map(|it: f64| it as f32)
        .collect()
}

impl Layer for Gat {
    fn begin(&self, step: Step<'_>, buffers: &mut Buffers) -> Result<()> {
        let (options, targets) = (self.options, &step.graph.targets);
        let (heads, width, count) = (options.heads, options.width(), targets.len());
        let Buffers {
            rows,
            block,
            sums,
            totals,
            target_logits,
            logits,
        } = buffers;
        let (values, source_logits) = block.split_at_mut(count * width);
        resize(logits, count * 2 * heads);
        step.processor.multiply(rows, &self.values, values)?;
        step.processor.multiply(rows, &self.logits, logits)?;
        if self.residual.is_none() {
            swap(rows, sums);
        }
        resize(sums, count * width);
        resize(target_logits, count * heads);
        *totals = Vec::new();
        totals.resize(count * heads, Total::EMPTY);

        let ends = rows_mut(source_logits, heads).zip(rows_mut(target_logits, heads));
        let each = rows_mut(sums, width).zip(totals.par_chunks_exact_mut(heads));
        (each.zip(ends).enumerate()).for_each(|(row, ((sum, totals), (source, target)))| {
            let both = logits[row * 2 * heads..][..2 * heads].split_at(heads);
            source.copy_from_slice(both.0);
            target.copy_from_slice(both.1);
            let weight = match options.add_self_loops {
                true => 1.0,
                false => targets[row].loops.edges as f32,
            };
            set_scaled(sum, &values[row * width..][..width], weight);
            for head in (0..heads).filter(|_| weight > 0.0) {
                let sum = source[head] + target[head];
                let largest = sum.max(0.0) + options.negative_slope * sum.min(0.0);
                totals[head] = Total { largest, weight };
            }
        });
        Ok(())
    }

    fn absorb(
        &self,
        processor: Processor<'_>,
        inflow: &Inflow,
        block: &[f32],
        buffers: &mut Buffers,
    ) -> Result<()> {
        let (heads, dimensions) = (self.options.heads, self.options.width());
        let (values, source_logits) =
            block.split_at(block.len() / (dimensions + heads) * dimensions);
        let combine = |targets: Range<usize>, _| Combine::Softmax {
            heads,
            source_logits,
            target_logits: &buffers.target_logits[targets.start * heads..targets.end * heads],
            negative_slope: self.options.negative_slope,
        };
        let values = Rows { values, dimensions };
        processor.aggregate(
            inflow,
            values,
            combine,
            &mut buffers.sums,
            &mut buffers.totals,
        )
    }

    fn finish(&self, step: Step<'_>, buffers: &mut Buffers) -> Result<()> {
        let Options {
            heads,
            channels,
            concat,
            ..
        } = self.options;
        let Buffers {
            rows, block, sums, ..
        } = buffers;
        let (width, totals) = (heads * channels, buffers.totals.par_chunks_exact(heads));
        // A row without edges has no weight, and sums of 0.
        let share = |total: &Total| {
            if total.weight == 0.0 {
                0.0
            } else {
                total.weight.recip()
            }
        };
        if concat {
            (rows_mut(sums, width).zip(totals)).for_each(|(sum, totals)| {
                for (head, total) in sum.chunks_exact_mut(channels).zip(totals) {
                    scale(head, share(total));
                }
                add(sum, &self.bias);
            });
        } else {
            resize(block, sums.len() / heads);
            let pairs = rows_mut(block, channels).zip(rows_mut(sums, width));
            pairs.zip(totals).for_each(|((mean, sum), totals)| {
                mean.copy_from_slice(&self.bias);
                for (head, total) in sum.chunks_exact_mut(channels).zip(totals) {
                    scale(head, share(total) / heads as f32);
                    add(mean, head);
                }
            });
            swap(block, sums);
        }
        if let Some(residual) = &self.residual {
            step.processor.add_product(rows, residual, sums)?;
        }
        swap(rows, sums);
        Ok(())
    }
}

//! Layers that use no edges, as models have between and after the others.

use std::mem::swap;

use rayon::prelude::*;
use sheaf_core::{Error, Result};

use super::{Buffers, Layer, Step, add, resize, rows_mut};
use crate::{
    design::Plan,
    members::Members,
    weights::{Matrix, Weights},
};

#[derive(Clone, Copy, Debug)]
pub(crate) struct LinearOptions {
    bias: bool,
}

impl LinearOptions {
    pub fn read(members: &mut Members) -> Result<Self> {
        members.or("bias", true).map(|bias| Self { bias })
    }
}

/// `torch.nn.Linear`.
pub(crate) struct Linear {
    weights: Matrix,
    bias: Vec<f32>,
}

impl Linear {
    pub fn load(plan: &Plan, options: LinearOptions, weights: &mut Weights) -> Result<Self> {
        Ok(Self {
            weights: weights.matrix("weight", plan.outputs, plan.inputs)?,
            bias: weights.bias("bias", options.bias, plan.outputs)?,
        })
    }
}

impl Layer for Linear {
    fn finish(&self, step: Step<'_>, buffers: &mut Buffers) -> Result<()> {
        let Buffers { rows, block, .. } = buffers;
        resize(block, step.graph.targets.len() * self.bias.len());
        step.processor.multiply(rows, &self.weights, block)?;
        swap(rows, block);
        rows_mut(rows, self.bias.len()).for_each(|row| add(row, &self.bias));
        Ok(())
    }
}

#[derive(Clone, Copy, Debug)]
pub(crate) struct NormOptions {
    eps: f32,
    affine: bool,
}

impl NormOptions {
    pub fn read(members: &mut Members) -> Result<Self> {
        Ok(Self {
            eps: members.number("eps", 1e-5)?,
            affine: members.or("affine", true)?,
        })
    }
}

/// `torch.nn.BatchNorm1d`, with the statistics that it kept while training.
pub(crate) struct Norm {
    means: Vec<f32>,
    factors: Vec<f32>,
    bias: Vec<f32>,
}

impl Norm {
    pub fn load(plan: &Plan, options: NormOptions, weights: &mut Weights) -> Result<Self> {
        // PyTorch Geometric's `BatchNorm` wraps PyTorch's.
        let inner = if weights.has("module.running_mean") {
            "module."
        } else {
            ""
        };
        let (key, shape) = (|key: &str| format!("{inner}{key}"), [plan.inputs]);
        weights.skip(&key("num_batches_tracked"));
        let means = weights.take(&key("running_mean"), &shape)?;
        let variances = weights.take(&key("running_var"), &shape)?;
        let mut factors = match options.affine {
            true => weights.take(&key("weight"), &shape)?,
            false => vec![1.0; plan.inputs],
        };
        for (factor, variance) in factors.iter_mut().zip(variances) {
            if variance + options.eps <= 0.0 {
                let message =
                    format!("`running_var` has {variance}, which has no root to divide by");
                return Err(Error::invalid(message));
            }
            *factor /= (variance + options.eps).sqrt();
        }
        Ok(Self {
            means,
            factors,
            bias: weights.bias(&key("bias"), options.affine, plan.inputs)?,
        })
    }
}

impl Layer for Norm {
    fn finish(&self, _step: Step<'_>, buffers: &mut Buffers) -> Result<()> {
        rows_mut(&mut buffers.rows, self.bias.len()).for_each(|row| {
            for ((x, mean), factor) in row.iter_mut().zip(&self.means).zip(&self.factors) {
                *x = (*x - mean) * factor;
            }
            add(row, &self.bias);
        });
        Ok(())
    }
}

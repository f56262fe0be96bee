//! A design with its weights.

use sheaf_core::Result;
use sheaf_kernels::dense::Product;

use crate::{
    Design,
    design::{Options, Plan, label},
    layers::{Layer, Widths, gat::Gat, gcn::Gcn, plain, sage::Sage},
    weights::Weights,
};

/// A trained network.
pub struct Model {
    pub(crate) design: Design,
    pub(crate) layers: Vec<Box<dyn Layer>>,
}

impl Model {
    /// Gives `design` the weights in a safetensors `file`. Each tensor must be used, or ignored by name.
    pub fn load(design: Design, file: &[u8]) -> Result<Self> {
        let mut weights = Weights::open(file)?;
        let mut layers = Vec::new();
        for (at, plan) in design.layers.iter().enumerate() {
            weights.module.clone_from(&plan.name);
            let layer = load(plan, &mut weights);
            layers.push(layer.map_err(|error| error.context(label(at, &plan.name)))?);
        }
        weights.finish(&design.ignored)?;
        Ok(Self { design, layers })
    }

    /// The most memory that loading a file of `file_bytes` and using its weights takes, with the file.
    pub fn bytes(design: &Design, file_bytes: u64) -> u64 {
        // Halves double when they are read, and a matrix may be copied once more, to be turned.
        let copies = 1 + 2 * (design.most_copies() as u64 + 1);
        let packed = design.layers.iter().map(|plan| {
            let outputs = Widths::of(plan).block.max(plan.outputs);
            Product::scratch_bytes(plan.inputs, outputs).min(32 * file_bytes)
        });
        // Attention derives a matrix for its logits, by way of f64.
        let derived = design.layers.iter().map(|plan| {
            let numbers = Widths::of(plan).beside as u64 * plan.inputs as u64;
            (4 * numbers).min(10 * file_bytes)
        });
        copies * file_bytes + 2 * packed.max().unwrap_or(0) + derived.sum::<u64>()
    }

    /// What it was made from.
    pub fn design(&self) -> &Design {
        &self.design
    }

    /// The number of layers.
    pub fn depth(&self) -> usize {
        self.layers.len()
    }
}

fn load(plan: &Plan, weights: &mut Weights) -> Result<Box<dyn Layer>> {
    Ok(match plan.options {
        Options::Gcn(options) => Box::new(Gcn::load(plan, options, weights)?),
        Options::Sage(options) => Box::new(Sage::load(plan, options, weights)?),
        Options::Gat(options) => Box::new(Gat::load(plan, options, weights)?),
        Options::Linear(options) => Box::new(plain::Linear::load(plan, options, weights)?),
        Options::BatchNorm(options) => Box::new(plain::Norm::load(plan, options, weights)?),
    })
}

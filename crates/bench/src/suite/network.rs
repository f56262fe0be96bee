//! One layer of a graph network, with random weights over a random graph: checked, and timed.

use std::{sync::Arc, time::Duration};

use anyhow::{Result, ensure};
use rand::{RngExt, SeedableRng};
use rayon::prelude::*;
use safetensors::{Dtype, tensor::TensorView};
use serde_json::json;
use sheaf_core::memory::DeviceKind;
use sheaf_gnn::{Design, Graph, Link, Model, Pass, Processor};
use sheaf_kernels::Device;

use super::{
    Measured, Run,
    ask::Work,
    timing::Times,
    vectors::{Random, Vectors, uniform},
};
use crate::search::timed;

/// How far an output may lie from the reference, for each unit of 1 plus its size.
const TOLERANCE: f64 = 1e-4;
/// PyTorch Geometric's default, and so the model file's.
const NEGATIVE_SLOPE: f64 = 0.2;

/// A layer with as many outputs as inputs, and no bias.
#[derive(Clone, Copy, Debug)]
pub enum Layer {
    Gcn,
    Sage,
    Gat,
}

impl Layer {
    pub const ALL: [Self; 3] = [Self::Gcn, Self::Sage, Self::Gat];

    pub fn class(self) -> &'static str {
        match self {
            Self::Gcn => "GCNConv",
            Self::Sage => "SAGEConv",
            Self::Gat => "GATConv",
        }
    }

    pub fn design(self, dimensions: usize) -> sheaf_core::Result<Design> {
        let (heads, channels) = self.heads(dimensions);
        let mut layer =
            json!({"type": self.class(), "name": "", "out_channels": channels, "bias": false});
        if let Self::Gat = self {
            layer["heads"] = heads.into();
        }
        Design::new(&json!({"layers": [layer]}), dimensions)
    }

    /// Its heads, and the channels of each. Attention has as many of 8, 4, 2 or 1 as divide the rows.
    fn heads(self, dimensions: usize) -> (usize, usize) {
        let heads = match self {
            Self::Gat => 1 << dimensions.trailing_zeros().min(3),
            Self::Gcn | Self::Sage => 1,
        };
        (heads, dimensions / heads)
    }
}

/// A layer and its input.
struct Network {
    layer: Layer,
    dimensions: usize,
    rows: Vec<f32>,
    /// `k` into each node in turn, none from the node itself.
    links: Vec<Link>,
    k: usize,
    /// By name and shape. The first is the matrix that neighbours pass through.
    tensors: Vec<(&'static str, Vec<usize>, Vec<f32>)>,
}

pub(super) fn measure(run: &Run<'_>, device: &dyn Device, layer: Layer) -> Result<Measured> {
    let (plan, go_on) = (&run.plan, &|| run.watch.check());
    let network = Network::new(layer, plan.dimensions, plan.rows, plan.k);
    let (model, graph) = network.load()?;
    let (processor, mut last) = (Processor { device, go_on }, None);
    let forward = || -> sheaf_core::Result<(Pass, Duration)> {
        let mut pass = Pass::new(model.clone(), graph.clone(), network.rows.clone())?;
        let mut took = Duration::ZERO;
        timed(&mut took, || {
            pass.begin(processor)?;
            pass.finish(processor)
        })?;
        Ok((pass, took))
    };
    network.check(&forward()?.0.into_rows(), plan.checked_queries(), go_on)?;
    let times = Times::take(&run.machine.setup, &run.watch, 1, |_| {
        // One pass is held at a time, and the last while its memory is read.
        drop(last.take());
        Ok(last.insert(forward()?).1)
    })?;
    Ok(Measured {
        gpu_enabled: device.kind() == DeviceKind::Gpu,
        ..Measured::new(run, Work::Network(layer), "forward_pass", plan.rows, &times)?
    })
}

impl Network {
    fn new(layer: Layer, dimensions: usize, nodes: usize, k: usize) -> Self {
        let random = &mut Random::seed_from_u64(1);
        let link = |at: usize| Link {
            source: ((at / k + random.random_range(1..nodes)) % nodes) as u32,
            target: (at / k) as u32,
            weight: 1.0,
        };
        let links = (0..nodes * k).map(link).collect();
        let (heads, channels) = layer.heads(dimensions);
        let (square, attention) = (&[dimensions, dimensions][..], &[1, heads, channels][..]);
        let shapes = match layer {
            Layer::Gcn => vec![("lin.weight", square)],
            Layer::Sage => vec![("lin_l.weight", square), ("lin_r.weight", square)],
            Layer::Gat => vec![
                ("lin.weight", square),
                ("att_src", attention),
                ("att_dst", attention),
            ],
        };
        let tensors = shapes.into_iter().map(|(name, shape)| {
            let reach = (shape[shape.len() - 1] as f32).sqrt().recip();
            (
                name,
                shape.to_vec(),
                uniform(random, shape.iter().product(), reach),
            )
        });
        Self {
            layer,
            dimensions,
            rows: Vectors::new(dimensions).next(nodes),
            links,
            k,
            tensors: tensors.collect(),
        }
    }

    /// By way of a weights file, as a job loads them.
    fn load(&self) -> Result<(Arc<Model>, Graph)> {
        let bytes = |values: &[f32]| Vec::from_iter(values.iter().flat_map(|it| it.to_le_bytes()));
        let (data, mut views) = (
            Vec::from_iter(self.tensors.iter().map(|it| bytes(&it.2))),
            Vec::new(),
        );
        for ((name, shape, _), data) in self.tensors.iter().zip(&data) {
            views.push((*name, TensorView::new(Dtype::F32, shape.clone(), data)?));
        }
        let file = safetensors::serialize(views, None)?;
        let model = Model::load(self.layer.design(self.dimensions)?, &file)?;
        let mut graph = Graph::new(0, 1, self.links.len() / self.k);
        graph.add(0, &self.links)?;
        Ok((Arc::new(model), graph))
    }

    /// Holds so many nodes of `outputs`, evenly spaced, against the reference.
    fn check(
        &self,
        outputs: &[f32],
        count: usize,
        go_on: &(dyn Fn() -> sheaf_core::Result<()> + Sync),
    ) -> Result<()> {
        let nodes = self.links.len() / self.k;
        let count = count.min(nodes);
        ensure!(outputs.len() == self.rows.len(), "the pass lost rows");
        (1..=count).into_par_iter().try_for_each(|at| {
            let node = at * nodes / count - 1;
            let found = &outputs[node * self.dimensions..];
            for (&found, right) in found.iter().zip(self.reference(node, go_on)?) {
                let is_close = (f64::from(found) - right).abs() <= TOLERANCE * (1.0 + right.abs());
                ensure!(is_close, "node {node} got {found}, where {right} is right");
            }
            Ok(())
        })
    }

    /// One node's output, in f64. All nodes have one degree, so a convolution is a plain mean.
    fn reference(
        &self,
        node: usize,
        go_on: &dyn Fn() -> sheaf_core::Result<()>,
    ) -> Result<Vec<f64>> {
        let (dimensions, channels) = (self.dimensions, self.layer.heads(self.dimensions).1);
        let tensor = |at: usize| &self.tensors[at].2;
        let through = |matrix: usize, node: usize| {
            let row = &self.rows[node * dimensions..][..dimensions];
            Vec::from_iter(tensor(matrix).chunks(dimensions).map(|it| dot(it, row)))
        };
        let (own, links) = (through(0, node), &self.links[node * self.k..][..self.k]);
        let (mut output, own_loop) = match self.layer {
            Layer::Sage => (through(1, node), None),
            Layer::Gcn | Layer::Gat => (vec![0.0; dimensions], Some(node)),
        };
        let (mut sums, mut totals) = (vec![0.0; dimensions], vec![0.0; dimensions / channels]);
        for source in links.iter().map(|it| it.source as usize).chain(own_loop) {
            go_on()?;
            let values = through(0, source);
            for (head, total) in totals.iter_mut().enumerate() {
                let span = || head * channels..(head + 1) * channels;
                let mut weight = 1.0;
                if let Layer::Gat = self.layer {
                    let logit = dot(&tensor(1)[span()], &values[span()])
                        + dot(&tensor(2)[span()], &own[span()]);
                    weight = logit.max(NEGATIVE_SLOPE * logit).exp();
                }
                *total += weight;
                span().for_each(|at| sums[at] += weight * values[at]);
            }
        }
        for (at, output) in output.iter_mut().enumerate() {
            *output += sums[at] / totals[at / channels];
        }
        Ok(output)
    }
}

fn dot<T: Copy + Into<f64>>(weights: &[f32], values: &[T]) -> f64 {
    let pairs = weights.iter().zip(values);
    pairs.map(|(&a, &b)| f64::from(a) * b.into()).sum()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn one_wrong_number_in_the_last_node_fails_the_check() {
        for layer in Layer::ALL {
            let (network, go_on) = (Network::new(layer, 12, 50, 3), &|| Ok(()));
            let rows = (0..50).flat_map(|node| network.reference(node, go_on).unwrap());
            let mut outputs = Vec::from_iter(rows.map(|it| it as f32));
            network.check(&outputs, 7, go_on).unwrap();
            for wrong in [outputs[599] + 0.01, f32::NAN] {
                outputs[599] = wrong;
                let said = network.check(&outputs, 7, go_on).unwrap_err().to_string();
                assert!(said.starts_with("node 49 got"), "{layer:?}: {said}");
            }
        }
    }
}

//! Models, against PyTorch Geometric's outputs and a plain reference.

mod files;
mod fixture;
mod outputs;
mod reference;

use std::{collections::BTreeMap, sync::Arc};

use safetensors::{Dtype, tensor::TensorView};
use serde_json::Value;
use sheaf_core::Result;
use sheaf_gnn::{Design, Graph, Link, Model, Pass, Processor};
use sheaf_kernels::Cpu;

/// A source, a target and a weight.
type Edge = (usize, usize, f32);
/// The shape and the numbers of each tensor.
type State = BTreeMap<String, (Vec<usize>, Vec<f32>)>;

fn save(state: &State) -> Vec<u8> {
    let bytes = |values: &[f32]| Vec::from_iter(values.iter().flat_map(|it| it.to_le_bytes()));
    let data = Vec::from_iter(state.values().map(|(_, values)| bytes(values)));
    let views = state.iter().zip(&data).map(|((name, (shape, _)), data)| {
        (
            name,
            TensorView::new(Dtype::F32, shape.clone(), data).unwrap(),
        )
    });
    safetensors::serialize(views, None).unwrap()
}

fn load(json: &Value, weights: &[u8], dimensions: usize) -> Result<Arc<Model>> {
    Model::load(Design::new(json, dimensions)?, weights).map(Arc::new)
}

/// The forward pass, with the rows dealt in turn to so many `ranks`.
fn forward(
    model: &Arc<Model>,
    rows: &[f32],
    dimensions: usize,
    edges: &[Edge],
    ranks: usize,
) -> Result<Vec<f32>> {
    let processor = Processor {
        device: &Cpu::new(),
        go_on: &|| Ok(()),
    };
    let mut passes = Vec::new();
    for rank in 0..ranks {
        let own = Vec::from_iter(rows.chunks(dimensions).skip(rank).step_by(ranks));
        let mut graph = Graph::new(rank, ranks, own.len());
        for from in 0..ranks {
            let edges = edges.iter();
            let edges = edges.filter(|edge| (edge.0 % ranks, edge.1 % ranks) == (from, rank));
            let links = edges.map(|&(source, target, weight)| Link {
                source: (source / ranks) as u32,
                target: (target / ranks) as u32,
                weight,
            });
            graph.add(from, &Vec::from_iter(links))?;
        }
        passes.push(Pass::new(model.clone(), graph, own.concat())?);
    }
    for _ in 0..model.depth() {
        passes.iter_mut().try_for_each(|it| it.begin(processor))?;
        let blocks = Vec::from_iter(passes.iter().map(|it| it.block().map(<[f32]>::to_vec)));
        for (rank, pass) in passes.iter_mut().enumerate() {
            for (from, block) in blocks.iter().enumerate().filter(|it| it.0 != rank) {
                (block.iter()).try_for_each(|block| pass.absorb(processor, from, block))?;
            }
            pass.finish(processor)?;
        }
    }
    let (outputs, width) = (
        passes.into_iter().map(Pass::into_rows),
        model.design().outputs(),
    );
    let outputs = Vec::from_iter(outputs);
    let row = |row: usize| &outputs[row % ranks][row / ranks * width..][..width];
    Ok((0..rows.len() / dimensions)
        .flat_map(row)
        .copied()
        .collect())
}

//! The readers of a graph network's model file and of its weights.

use std::sync::Arc;

use sheaf_gnn::{Design, Graph, Link, Model, ModelFile, Pass, Processor};
use sheaf_kernels::Cpu;

use crate::Target;

/// Of the vectors that the samples take.
const DIMENSIONS: usize = 6;

/// An input is a model file, a zero byte and the weights.
macro_rules! samples {
    ($($name:literal),*) => {
        vec![$([
            &include_bytes!(concat!("../../crates/gnn/tests/fixtures/", $name, ".json"))[..],
            include_bytes!(concat!("../../crates/gnn/tests/fixtures/", $name, ".safetensors")),
        ].join(&0)),*]
    };
}

pub const MODEL: Target = Target {
    name: "model",
    run: model,
    samples: || {
        samples!(
            "gcn_weighted",
            "sage_extremes",
            "gat_no_loops",
            "mixed",
            "older"
        )
    },
};

/// A model that is taken gives finite rows of the length that it states, or an error.
fn model(bytes: &[u8]) -> bool {
    let mut files = bytes.splitn(2, |&byte| byte == 0);
    let (text, weights) = (files.next().unwrap_or(&[]), files.next().unwrap_or(&[]));
    let design = ModelFile::parse(text).and_then(|file| Design::new(&file.json, DIMENSIONS));
    let Ok(model) = design.and_then(|design| Model::load(design, weights)) else {
        return false;
    };
    let (depth, outputs) = (model.depth(), model.design().outputs());
    let link = |(source, target)| Link {
        source,
        target,
        weight: 0.5,
    };
    let mut graph = Graph::new(0, 1, 3);
    (graph.add(0, &[(0, 1), (1, 1), (1, 0)].map(link))).expect("the edges fit");
    let rows = vec![0.5; 3 * DIMENSIONS];
    let mut pass = Pass::new(Arc::new(model), graph, rows).expect("the rows fit");
    let processor = Processor {
        device: &Cpu::new(),
        go_on: &|| Ok(()),
    };
    match (0..depth).try_for_each(|_| pass.begin(processor).and_then(|()| pass.finish(processor))) {
        Err(error) => assert!(error.message.contains("overflows"), "{error}"),
        Ok(()) => {
            let rows = pass.into_rows();
            assert!(rows.len() == 3 * outputs && rows.iter().all(|it| it.is_finite()));
        }
    }
    true
}

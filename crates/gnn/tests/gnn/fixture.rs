//! What `tests/fixtures/make.py` has made with PyTorch Geometric. The worker's tests use it too.

use std::path::{Path, PathBuf};

use safetensors::SafeTensors;

pub const MODELS: [&str; 8] = [
    "gcn",
    "gcn_weighted",
    "sage",
    "sage_extremes",
    "gat",
    "gat_no_loops",
    "mixed",
    "older",
];
pub const DIMENSIONS: usize = 6;

pub fn path(file: &str) -> PathBuf {
    let mut folders = Path::new(env!("CARGO_MANIFEST_DIR")).ancestors();
    let found = folders.find(|it| it.join("Cargo.lock").exists());
    found.unwrap().join("crates/gnn/tests/fixtures").join(file)
}

/// A model file, and its weights.
pub fn model(name: &str) -> (serde_json::Value, Vec<u8>) {
    let read = |ending| std::fs::read(path(&format!("{name}.{ending}"))).unwrap();
    let json = serde_json::from_slice(&read("json")).unwrap();
    (json, read("safetensors"))
}

fn tensor<T, const BYTES: usize>(name: &str, number: fn([u8; BYTES]) -> T) -> Vec<T> {
    let file = std::fs::read(path("graph.safetensors")).unwrap();
    let tensor = SafeTensors::deserialize(&file)
        .unwrap()
        .tensor(name)
        .unwrap();
    let numbers = tensor.data().as_chunks().0.iter();
    numbers.copied().map(number).collect()
}

/// The inputs under `x`, and under a model's name its outputs.
pub fn rows(name: &str) -> Vec<f32> {
    tensor(name, f32::from_le_bytes)
}

/// The source, target and weight of each edge.
pub fn edges() -> Vec<(usize, usize, f32)> {
    let (ends, weights) = (
        tensor("edge_index", u64::from_le_bytes),
        rows("edge_weight"),
    );
    let edge = |at| {
        (
            ends[at] as usize,
            ends[weights.len() + at] as usize,
            weights[at],
        )
    };
    (0..weights.len()).map(edge).collect()
}

/// Each number must be within 1e-4 of the one expected, or that share of one above 1.
#[track_caller]
pub fn assert_close(found: &[f32], expected: &[f32], what: &str) {
    assert_eq!(found.len(), expected.len(), "{what}");
    for (at, (found, expected)) in found.iter().zip(expected).enumerate() {
        let is_close = (found - expected).abs() <= 1e-4 * expected.abs().max(1.0);
        assert!(is_close, "{what}: number {at} is {found}, not {expected}");
    }
}

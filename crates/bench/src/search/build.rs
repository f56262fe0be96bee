//! Filling a collection, and overwriting it, as a lone worker would. No query or truth is seen.

use std::{sync::Arc, time::Duration};

use anyhow::{Result, ensure};
use rand::{SeedableRng, rngs::StdRng, seq::SliceRandom};
use sheaf_core::{
    Codes, Payload, PointId, Points, Quantization, Schema, VectorSpec,
    memory::{DeviceKind, Footprint},
};
use sheaf_index::{Collection, Options, hnsw, ivf};
use sheaf_kernels::{Cpu, Device};

use super::{Graphs, timed};
use crate::dataset::Dataset;

/// As on a worker with a budget of 8 GiB.
pub const MAX_PART_BYTES: u64 = 1 << 30;
/// Folds catch up so many times while every point is overwritten once.
const FOLDS_PER_OVERWRITE: usize = 10;

/// A collection with no background work left.
pub struct Built {
    pub collection: Collection,
    /// The time that the load, or the latest overwrites, spent in the collection.
    pub took: Duration,
    device: Arc<dyn Device>,
    resident_bytes_before: Option<u64>,
}

impl Built {
    pub fn load(dataset: &mut Dataset, codes: Codes) -> Result<Self> {
        let cpu = Arc::new(Cpu::new());
        Self::fill(dataset.spec, cpu.clone(), cpu.as_ref(), codes, || {
            dataset.next_points()
        })
    }

    /// A collection on `device` of all that `next_points` gives. Centroids are learnt and held
    /// through `trainer`, which is the same device.
    pub fn fill(
        spec: VectorSpec,
        device: Arc<dyn Device>,
        trainer: &dyn Device,
        codes: Codes,
        mut next_points: impl FnMut() -> Result<Option<Points>>,
    ) -> Result<Self> {
        let options = Options {
            cache_dir: std::env::temp_dir(),
            max_part_bytes: MAX_PART_BYTES,
        };
        let resident_bytes_before = resident_bytes();
        let collection = Collection::new(spec, device.clone(), options)?;
        let mut took = Duration::ZERO;
        while let Some(points) = next_points()? {
            timed(&mut took, || collection.upsert(&points))?;
        }
        timed(&mut took, || {
            follow(&collection, trainer, codes)?;
            settle(&collection)
        })?;
        Ok(Self {
            collection,
            took,
            device,
            resident_bytes_before,
        })
    }

    /// Writes every point so many `times`, in random order. Each time it gets the row of another id,
    /// and the last time its own, so that the truth holds again.
    pub fn overwrite(&mut self, dataset: &Dataset, times: usize) -> Result<()> {
        let (base, spec) = (dataset.all_rows()?, dataset.spec);
        let (rows, collection) = (base.len() / spec.dimensions, &self.collection);
        let (mut ids, mut rng) = (Vec::from_iter(0..rows), StdRng::seed_from_u64(0));
        self.took = Duration::ZERO;
        for shift in (0..times).rev().map(|left| left * rows / times) {
            ids.shuffle(&mut rng);
            for between_folds in ids.chunks(rows.div_ceil(FOLDS_PER_OVERWRITE)) {
                for batch in between_folds.chunks(dataset.batch_rows()) {
                    let mut points = Points::default();
                    for &id in batch {
                        let row = &base[(id + shift) % rows * spec.dimensions..][..spec.dimensions];
                        points.push(&spec, PointId::Integer(id as u64), row, Payload::new())?;
                    }
                    timed(&mut self.took, || collection.upsert(&points))?;
                }
                while timed(&mut self.took, || collection.fold())? {}
            }
        }
        timed(&mut self.took, || settle(collection))
    }

    pub fn device_bytes(&self) -> u64 {
        self.device.held_bytes()
    }

    /// What is reported of graphs alone.
    pub fn graphs(&self) -> Option<Graphs> {
        let (wiring, rows) = (self.collection.wiring()?, self.collection.len() as u64);
        let dimensions = self.collection.spec().dimensions;
        let model = Footprint::with_codes(Codes::Hnsw(wiring), rows, dimensions, 0);
        let resident = resident_bytes().zip(self.resident_bytes_before);
        Some(Graphs {
            m: wiring.m,
            ef_construction: wiring.ef_construction,
            model_device_bytes: model.code_bytes,
            resident_bytes: resident.map(|(now, before)| now.saturating_sub(before)),
            model_resident_bytes: model.budgeted_bytes(DeviceKind::Cpu),
        })
    }
}

fn follow(collection: &Collection, device: &dyn Device, codes: Codes) -> Result<()> {
    let need = |kind, least| {
        let rows = collection.len();
        ensure!(
            rows >= least,
            "an {kind} index needs at least {least} rows, and base.npy has {rows}"
        );
        Ok(())
    };
    match codes {
        Codes::Flat => Ok(()),
        Codes::Ivf(quantization) => {
            need("IVF", ivf::MIN_ROWS)?;
            train(collection, device, quantization)
        }
        Codes::Hnsw(wiring) => {
            need("HNSW", hnsw::MIN_ROWS)?;
            Ok(collection.follow_graphs(wiring)?)
        }
    }
}

fn train(collection: &Collection, device: &dyn Device, quantization: Quantization) -> Result<()> {
    let part_rows = collection.part_rows(collection.len());
    let recipe = ivf::Recipe::new(collection.spec(), quantization, part_rows);
    let sample = collection.sample(recipe.sample_rows(), 0);
    let learnt = ivf::train(device, &mut ivf::Alone, recipe, &sample)?;
    Ok(collection.follow(Some(Arc::new(ivf::Model::new(device, &learnt)?)))?)
}

/// Does all that an idle worker would.
fn settle(collection: &Collection) -> Result<()> {
    while collection.fold()? || collection.consolidate(&Schema::default(), 0)? {}
    Ok(())
}

/// The process's resident memory without mapped files, if the system tells it as Linux does.
fn resident_bytes() -> Option<u64> {
    let status = std::fs::read_to_string("/proc/self/status").ok()?;
    let kibibytes = status.split_once("RssAnon:")?.1.split_whitespace().next()?;
    Some(kibibytes.parse::<u64>().ok()? << 10)
}

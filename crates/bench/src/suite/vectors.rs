//! Made-up vectors, the same in every run.
//!
//! Uniform noise in many dimensions has no near neighbours, and no index helps with it. These lie in
//! clusters, close to a space of few dimensions, as embeddings do.

use rand::{RngExt, SeedableRng, rngs::Xoshiro256PlusPlus};
use sheaf_kernels::{Matrix, Rows};

use crate::dataset::BATCH_BYTES;

const LATENT_DIMENSIONS: usize = 20;
const CLUSTERS: usize = 64;
/// How far a vector lies from its cluster's centre, and off the space, along each axis. Centres lie
/// within 1 of the origin.
const CLUSTER_SPREAD: f32 = 0.7;
const NOISE: f32 = 0.1;

pub type Random = Xoshiro256PlusPlus;

/// So many numbers between `-reach` and `reach`.
pub fn uniform(random: &mut Random, count: usize, reach: f32) -> Vec<f32> {
    (0..count).map(|_| within(random, reach)).collect()
}

fn within(random: &mut Random, reach: f32) -> f32 {
    (2.0 * random.random::<f32>() - 1.0) * reach
}

/// An endless series of vectors.
pub struct Vectors {
    dimensions: usize,
    centres: Vec<f32>,
    embedding: Matrix,
    random: Random,
}

impl Vectors {
    pub fn new(dimensions: usize) -> Self {
        let mut random = Random::seed_from_u64(0);
        let embedding = Matrix::new(Rows {
            values: &uniform(&mut random, dimensions * LATENT_DIMENSIONS, 1.0),
            dimensions: LATENT_DIMENSIONS,
        });
        Self {
            dimensions,
            centres: uniform(&mut random, CLUSTERS * LATENT_DIMENSIONS, 1.0),
            embedding,
            random,
        }
    }

    /// The most rows that [`Self::next`] makes at once.
    pub fn batch_rows(&self) -> usize {
        BATCH_BYTES / size_of::<f32>() / self.dimensions.max(LATENT_DIMENSIONS)
    }

    /// The next `count` vectors, one after the other.
    pub fn next(&mut self, count: usize) -> Vec<f32> {
        let (batch_rows, random) = (self.batch_rows(), &mut self.random);
        let mut values = Vec::with_capacity(count * self.dimensions);
        for first in (0..count).step_by(batch_rows) {
            let mut latent = Vec::new();
            for _ in first..count.min(first + batch_rows) {
                let centre = random.random_range(0..CLUSTERS) * LATENT_DIMENSIONS;
                let centre = &self.centres[centre..][..LATENT_DIMENSIONS];
                latent.extend(centre.iter().map(|x| x + within(random, CLUSTER_SPREAD)));
            }
            let embedded = self.embedding.times(Rows {
                values: &latent,
                dimensions: LATENT_DIMENSIONS,
            });
            values.extend(embedded.iter().map(|x| x + within(random, NOISE)));
        }
        values
    }
}

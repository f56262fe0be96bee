//! The space that lists, graphs and their codes live in: centred, of unit spread, and often of fewer dimensions.

use rayon::prelude::*;
use sheaf_core::Metric;
use sheaf_kernels::{Matrix, Mixer, Rows, background::give_way, distance, normalize};

/// The dimensions of a space are a multiple of this.
pub const DIMENSION_MULTIPLE: usize = 16;
/// Coordinates are cut here, in units of the spread, so that no product of them overflows.
pub const MAX_COORDINATE: f32 = 1e6;
/// Vectors that one thread maps at once.
const TASK_VECTORS: usize = 48;

/// How vectors are turned into a space.
#[derive(Clone, Debug, PartialEq)]
pub enum Turn {
    /// They keep their axes, and are padded with zeros.
    Keep,
    /// They are padded to a multiple of 16, rotated by [`sheaf_kernels::Mixer`], and cut or padded.
    Mix,
    /// They are projected on these axes, one for each dimension of the space.
    Project(Vec<f32>),
}

/// A map from vectors to points of the space.
pub struct Space {
    centre: Vec<f32>,
    scale: f32,
    turner: Turner,
    pub dimensions: usize,
}

enum Turner {
    Keep,
    Mix(Mixer),
    Project(Matrix),
}

/// Points of a [`Space`].
pub struct Mapped {
    pub values: Vec<f32>,
    pub dimensions: usize,
    /// For each, the square of its distance from the space.
    pub lost: Vec<f32>,
}

impl Mapped {
    pub fn rows(&self) -> Rows<'_> {
        Rows {
            values: &self.values,
            dimensions: self.dimensions,
        }
    }
}

impl Space {
    /// See [`crate::ivf::Learnt`].
    pub fn new(centre: &[f32], scale: f32, turn: &Turn, dimensions: usize) -> Self {
        let turner = match turn {
            Turn::Keep => Turner::Keep,
            Turn::Mix => Turner::Mix(Mixer::new(padded(centre.len()))),
            Turn::Project(values) => Turner::Project(Matrix::new(Rows {
                values,
                dimensions: centre.len(),
            })),
        };
        Self {
            centre: centre.to_vec(),
            scale,
            turner,
            dimensions,
        }
    }

    /// The points of `vectors`.
    pub fn points(&self, vectors: Rows<'_>) -> Mapped {
        self.map(vectors, |vector| {
            for (x, centre) in vector.iter_mut().zip(&self.centre) {
                *x = ((*x - centre) * self.scale).clamp(-MAX_COORDINATE, MAX_COORDINATE);
            }
        })
    }

    /// The directions of `vectors`, which order points by their dot product as they order vectors.
    pub fn directions(&self, vectors: Rows<'_>) -> Mapped {
        self.map(vectors, normalize)
    }

    fn map(&self, vectors: Rows<'_>, first: impl Fn(&mut [f32]) + Sync) -> Mapped {
        let (own, dimensions) = (vectors.dimensions, self.dimensions);
        let mut mapped = Mapped {
            values: vec![0.0; vectors.len() * dimensions],
            dimensions,
            lost: vec![0.0; vectors.len()],
        };
        let tasks = (vectors.values.par_chunks(TASK_VECTORS * own))
            .zip(mapped.values.par_chunks_mut(TASK_VECTORS * dimensions))
            .zip(mapped.lost.par_chunks_mut(TASK_VECTORS));
        tasks.for_each(|((given, points), lost)| {
            give_way();
            let values = &mut given.to_vec();
            values.chunks_mut(own).for_each(&first);
            self.turn(Rows { values, ..vectors }, points);
            if dimensions < own {
                let pairs = values.chunks(own).zip(points.chunks(dimensions));
                for (lost, (whole, kept)) in lost.iter_mut().zip(pairs) {
                    *lost = (dot(whole, whole) - dot(kept, kept)).max(0.0);
                }
            }
        });
        mapped
    }

    /// Writes over `points`, which are zeros.
    fn turn(&self, vectors: Rows<'_>, points: &mut [f32]) {
        if let Turner::Project(axes) = &self.turner {
            return points.copy_from_slice(&axes.times(vectors));
        }
        let mut whole = Vec::new();
        for (vector, point) in vectors.iter().zip(points.chunks_mut(self.dimensions)) {
            let Turner::Mix(mixer) = &self.turner else {
                point[..vector.len()].copy_from_slice(vector);
                continue;
            };
            vector.clone_into(&mut whole);
            whole.resize(padded(vector.len()), 0.0);
            mixer.mix(&mut whole);
            let kept = whole.len().min(point.len());
            point[..kept].copy_from_slice(&whole[..kept]);
        }
    }
}

/// The fewest dimensions of a space that holds all of `dimensions`.
pub fn padded(dimensions: usize) -> usize {
    dimensions.next_multiple_of(DIMENSION_MULTIPLE)
}

/// Those of a `sample` of at least 32 rows: by medians, which a few rows far from the rest do not move.
pub fn centre_and_scale(sample: Rows<'_>) -> (Vec<f32>, f32) {
    let median = |mut values: Vec<f32>| {
        let middle = values.len() / 2;
        *values.select_nth_unstable_by(middle, f32::total_cmp).1
    };
    // Medians of means: of single rows they would lie far from the mean of sparse or skewed data.
    let groups = sample.values.chunks(sample.len() / 32 * sample.dimensions);
    let means = Vec::from_iter(groups.map(|group| {
        let mut sums = vec![0.0_f64; sample.dimensions];
        for row in group.chunks(sample.dimensions) {
            (sums.iter_mut().zip(row)).for_each(|(sum, &value)| *sum += f64::from(value));
        }
        let rows = (group.len() / sample.dimensions) as f64;
        Vec::from_iter(sums.into_iter().map(|sum| (sum / rows) as f32))
    }));
    let middle = |at| median(means.iter().map(|mean: &Vec<f32>| mean[at]).collect());
    let centre = Vec::from_iter((0..sample.dimensions).map(middle));
    let spreads = (sample.iter()).map(|row| distance(Metric::Euclid, row, &centre));
    let scale = median(spreads.collect()).recip().max(f32::MIN_POSITIVE);
    (centre, if scale.is_normal() { scale } else { 1.0 })
}

pub fn dot(a: &[f32], b: &[f32]) -> f32 {
    -distance(Metric::Dot, a, b)
}

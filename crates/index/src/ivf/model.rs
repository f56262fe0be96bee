//! What was learnt, ready for use on one device.

use rayon::prelude::*;
use sheaf_core::{Metric, Quantization, Result, VectorSpec};
use sheaf_kernels::{
    Device, Rows,
    background::give_way,
    lists::{Code, Codebook, ListQuery, Probe, Table},
};

use super::{
    Learnt, MIN_ROWS,
    centroids::{Centroids, Nearness},
};
use crate::space::Space;

/// A part with fewer rows than this to a list would be mostly padding.
const MIN_ROWS_PER_LIST: usize = 4;
/// Queries that one thread makes tables for at once.
const TASK_QUERIES: usize = 32;

/// A trained model on a device. Any number of parts and collections may share one.
pub struct Model {
    pub(crate) spec: VectorSpec,
    pub(super) quantization: Quantization,
    pub(super) space: Space,
    pub(super) centroids: Centroids,
    /// The same for queries under `Dot`. Rows still go to the lists that they are nearest to.
    by_product: Option<Centroids>,
    /// For codes of nibbles.
    pub(super) codebook: Option<Codebook>,
    pub(super) code: Code,
    pub(super) code_bytes: usize,
    pub(crate) misfit: f32,
}

/// What every part of a model needs to know of one query.
pub struct Prepared {
    pub(super) table: Table,
    /// Its nearest lists, in order.
    pub(super) nearest: Vec<Probe>,
}

impl Prepared {
    /// The scan of every list that it knows.
    pub(super) fn whole_scan(&self) -> ListQuery<'_> {
        ListQuery {
            table: &self.table,
            probes: &self.nearest,
        }
    }
}

impl Model {
    /// Puts the centroids of `learnt` on `device`.
    pub fn new(device: &dyn Device, learnt: &Learnt) -> Result<Self> {
        learnt.check()?;
        let dimensions = learnt.dimensions;
        let (code, code_bytes, codebook) = match learnt.quantization {
            Quantization::None => (Code::Floats, 4 * dimensions, None),
            Quantization::Fp16 => (Code::Halves, 2 * dimensions, None),
            Quantization::Int8 => (Code::Bytes, dimensions, None),
            Quantization::Pq => {
                let codebook = Codebook::new(learnt.words.clone(), learnt.subspaces);
                (Code::Nibbles, learnt.subspaces / 2, Some(codebook))
            }
            Quantization::Binary => {
                let codebook = Codebook::of_signs(dimensions);
                (Code::Nibbles, dimensions / 8, Some(codebook))
            }
        };
        let values = &learnt.centroids;
        let centroids = |nearness| Centroids::new(device, Rows { values, dimensions }, nearness);
        let by_product = (learnt.spec.metric == Metric::Dot).then(|| centroids(Nearness::Product));
        Ok(Self {
            spec: learnt.spec,
            quantization: learnt.quantization,
            space: Space::new(&learnt.centre, learnt.scale, &learnt.turn, dimensions),
            centroids: centroids(Nearness::Distance)?,
            by_product: by_product.transpose()?,
            codebook,
            code,
            code_bytes,
            misfit: learnt.misfit,
        })
    }

    /// The number of lists.
    pub fn lists(&self) -> usize {
        self.centroids.rows().len()
    }

    /// The kind of its codes.
    pub fn quantization(&self) -> Quantization {
        self.quantization
    }

    /// What its centroids take on the device.
    pub fn device_bytes(&self) -> u64 {
        let sets = [&self.centroids].into_iter().chain(&self.by_product);
        sets.map(Centroids::device_bytes).sum()
    }

    /// The fewest rows of a part that gets lists. A smaller one is searched exactly.
    pub fn min_part_rows(&self) -> usize {
        MIN_ROWS.max(MIN_ROWS_PER_LIST * self.lists())
    }

    /// The table of each of `queries`, and so many of its nearest `lists`.
    pub(crate) fn prepare(&self, queries: Rows<'_>, lists: usize) -> Result<Vec<Prepared>> {
        let (points, centroids) = match &self.by_product {
            Some(centroids) => (self.space.directions(queries), centroids),
            None => (self.space.points(queries), &self.centroids),
        };
        let nearest = centroids.nearest(points.rows(), lists)?;
        let pairs = points.values.par_chunks(points.dimensions).zip(nearest);
        let prepared = pairs.with_min_len(TASK_QUERIES).map(|(point, nearest)| {
            give_way();
            let table = match (&self.codebook, self.code) {
                (Some(codebook), _) => codebook.table(point),
                (None, Code::Bytes) => Table::of_bytes(point).0,
                (None, code) => Table::of_floats(code, point),
            };
            Prepared { table, nearest }
        });
        Ok(prepared.collect())
    }
}

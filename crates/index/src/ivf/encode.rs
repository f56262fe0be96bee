//! Turns rows into the entries of lists.
//!
//! A row `x` in the list of centroid `c` leaves the residual `r = x - c`, and its code stands for a
//! vector `r̂`. That is scaled so that `r·r̂ = ‖r‖²`. Then
//!
//! ```text
//! Euclid   ‖q - x‖²/2 = ‖q - c‖²/2 + ‖r‖²/2 - (q - c)·r  ≈  ‖q - c‖²/2 + (‖r‖²/2 + c·r̂) - q·r̂
//! Dot            -q·x = -q·c                - q·r        ≈  -q·c                        - q·r̂
//! ```
//!
//! which is a term for the list, a bias for the entry, and one table for all of a query's lists. By
//! the scaling, the estimate is exact for `q = x`, and so is best for the nearest rows.

use half::{f16, slice::HalfFloatSliceExt};
use rayon::prelude::*;
use sheaf_core::{Metric, Quantization, Result};
use sheaf_kernels::{
    Rows,
    background::give_way,
    distance,
    lists::{Code, Entries, Lists, Probe, round_to_bytes},
};

use super::Model;
use crate::space::{Mapped, dot};

/// Rows that are mapped at once, and that one thread takes of those.
const PIECE_ROWS: usize = 4_096;
const TASK_ROWS: usize = 256;
/// The nearest lists, among which a row's second is chosen.
const SPILL_CHOICES: usize = 8;
/// What it costs a second list that its residual points the way of the first.
const SPILL_PENALTY: f32 = 1.5;
/// A second list is taken if its loss is under this many times the first's.
const SPILL_LIMIT: f32 = 2.0;
/// The least share of a residual that its code is taken to cover, which bounds the scale.
const MIN_COVER: f32 = 0.25;

/// The lists of one row.
type Homes = (u32, Option<u32>);

impl Model {
    /// The lists of `rows`, and the rows' mean distance from their centroids.
    ///
    /// Rows are assigned first and coded afterwards, so that each code is written once, in its place.
    pub(super) fn encode(&self, rows: Rows<'_>) -> Result<(Lists, f32)> {
        let pieces = rows.values.chunks(PIECE_ROWS * rows.dimensions);
        let pieces = pieces.map(|values| self.space.points(Rows { values, ..rows }));
        let (mut homes, mut lengths) = (Vec::with_capacity(rows.len()), 0.0);
        for points in pieces.clone() {
            let assigned = self.assign(&points)?;
            homes.extend(assigned.iter().map(|&(homes, _)| homes));
            lengths += assigned.iter().map(|it| f64::from(it.1)).sum::<f64>();
        }
        let mut sizes = vec![0; self.lists()];
        for list in homes
            .iter()
            .flat_map(|&(first, second)| [Some(first), second])
            .flatten()
        {
            sizes[list as usize] += 1;
        }

        let mut lists = Lists::new(self.code, self.code_bytes, &sizes)?;
        for (points, first_row) in pieces.zip((0..).step_by(PIECE_ROWS)) {
            let tasks = (0..points.lost.len()).into_par_iter();
            let tasks = tasks.fold_chunks(
                TASK_ROWS,
                || Coder::new(self),
                |mut coder, at| {
                    give_way();
                    let (row, (first, second)) = (first_row + at, homes[first_row + at]);
                    for list in [Some(first), second].into_iter().flatten() {
                        coder.add(row as u32, list, points.rows().row(at), points.lost[at]);
                    }
                    coder
                },
            );
            for coder in tasks.collect::<Vec<_>>() {
                lists.extend(&coder.entries);
            }
        }
        Ok((lists, (lengths / rows.len() as f64) as f32))
    }

    /// The lists of each of `points`, and its distance from the first.
    fn assign(&self, points: &Mapped) -> Result<Vec<(Homes, f32)>> {
        let choices = match self.quantization {
            Quantization::Pq => SPILL_CHOICES,
            _ => 1,
        };
        let nearest = self.centroids.nearest(points.rows(), choices)?;
        let pairs = points.values.par_chunks(points.dimensions).zip(nearest);
        let assigned = pairs.with_min_len(TASK_ROWS).map(|(point, nearest)| {
            let length = distance(Metric::Euclid, point, self.centroid(nearest[0].list));
            ((nearest[0].list, self.second(&nearest)), length)
        });
        Ok(assigned.collect())
    }

    /// A second list for a point with these `nearest` centroids.
    ///
    /// A query misses the first when it lies along the residual. So the second is one whose own
    /// residual is short and, above all, points another way.
    fn second(&self, nearest: &[Probe]) -> Option<u32> {
        let (first, others) = nearest.split_first()?;
        let losses = others.iter().map(|other| {
            let apart = distance(
                Metric::Euclid,
                self.centroid(first.list),
                self.centroid(other.list),
            );
            // The law of cosines gives the product of the two residuals.
            let shared = first.term + other.term - apart * apart / 2.0;
            let along = shared * shared.abs() / (2.0 * first.term);
            (2.0 * other.term + SPILL_PENALTY * along, other.list)
        });
        let (loss, list) = losses.min_by(|a, b| a.0.total_cmp(&b.0))?;
        (first.term > 0.0 && loss < SPILL_LIMIT * 2.0 * first.term).then_some(list)
    }

    fn centroid(&self, list: u32) -> &[f32] {
        self.centroids.rows().row(list as usize)
    }
}

struct Coder<'a> {
    model: &'a Model,
    entries: Entries,
    /// Of the last entry, at length 1.
    residual: Vec<f32>,
    /// What its code stands for.
    decoded: Vec<f32>,
    halves: Vec<f16>,
}

impl<'a> Coder<'a> {
    fn new(model: &'a Model) -> Self {
        let dimensions = model.space.dimensions;
        Self {
            model,
            entries: Entries::default(),
            residual: vec![0.0; dimensions],
            decoded: vec![0.0; dimensions],
            halves: vec![f16::ZERO; dimensions],
        }
    }

    /// Adds the entry of `point` in `list`. `lost` is the square of what the space has dropped of it.
    fn add(&mut self, row: u32, list: u32, point: &[f32], lost: f32) {
        let centroid = self.model.centroid(list);
        let length = distance(Metric::Euclid, point, centroid);
        let inverse = length.max(f32::EPSILON).recip();
        for ((residual, x), c) in self.residual.iter_mut().zip(point).zip(centroid) {
            *residual = (x - c) * inverse;
        }
        let step = self.push_code();
        let scale = step * length / (step * dot(&self.residual, &self.decoded)).max(MIN_COVER);
        let bias = match self.model.spec.metric {
            Metric::Dot => 0.0,
            _ => (length * length + lost) / 2.0 + scale * dot(centroid, &self.decoded),
        };
        self.entries.lists.push(list);
        self.entries.rows.push(row);
        self.entries.terms.push([-scale, bias]);
    }

    /// Codes the residual, and gives what `decoded` must be multiplied by to come near it.
    fn push_code(&mut self) -> f32 {
        let (codes, bytes) = (&mut self.entries.codes, self.model.code_bytes);
        let end = codes.len();
        codes.resize(end + bytes, 0);
        let (code, residual, decoded) = (&mut codes[end..], &self.residual, &mut self.decoded);
        match (&self.model.codebook, self.model.code) {
            (Some(codebook), _) => codebook.encode(residual, code, decoded),
            (None, Code::Bytes) => return round_to_bytes(residual, code, decoded),
            (None, Code::Halves) => {
                self.halves.convert_from_f32_slice(residual);
                self.halves.convert_to_f32_slice(decoded);
                code.copy_from_slice(bytemuck::cast_slice(&self.halves));
            }
            (None, _) => {
                decoded.copy_from_slice(residual);
                code.copy_from_slice(bytemuck::cast_slice(residual));
            }
        }
        1.0
    }
}

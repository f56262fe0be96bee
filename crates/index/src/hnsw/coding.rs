//! Turns rows into nodes, and queries into walkers.
//!
//! Both are centred and rounded to bytes, after a rotation if a few coordinates stand out. With a bias
//! of half the square of its length, a node's key orders the nodes by Euclid's distance.
//!
//! A dot product is no distance: under it a few long rows are everybody's nearest, and nobody links to
//! the rest. So under `Dot` a graph is wired by the distances of the *inverted* rows, `x / ‖x‖²`.
//! Those lie in the same directions, so only the terms of the nodes differ.
//!
//! Under `Cosine` a row of zeros is at a right angle to every other, yet lies nearer to them than that.
//! So its bias lifts it out of the space, by the length of a row.

use rayon::prelude::*;
use sheaf_core::{Metric, Result, Wiring};
use sheaf_kernels::{
    Rows,
    background::give_way,
    graph::{Nodes, Terms, round},
};

use crate::space::{MAX_COORDINATE, Space, Turn, centre_and_scale, dot};

/// Rows that the centre and the spread are taken from.
const SAMPLE_ROWS: usize = 2_048;
/// Rows that one thread maps at once.
const TASK_ROWS: usize = 48;
/// Rows are rotated if their largest coordinate is, on average, so many times the usual one.
const SPIKY: f32 = 5.0;
/// Under `Dot`, a shorter row is wired as if it had this length, in units of the usual one.
const MIN_LENGTH: f32 = 1e-6;

/// The codes of one graph.
pub struct Coding {
    pub metric: Metric,
    space: Space,
    /// What a length of 1 becomes in the space.
    unit: f32,
}

/// The codes of some queries.
pub struct Coded {
    pub codes: Vec<i8>,
    pub steps: Vec<f32>,
}

impl Coding {
    /// The same `rows` always get the same.
    pub fn fit(metric: Metric, rows: Rows<'_>) -> Self {
        // A prime keeps the steps from falling in with a pattern of the rows.
        let picked = (0..SAMPLE_ROWS as u64).map(|at| at * 2_654_435_761 % rows.len() as u64);
        let values = &Vec::from_iter(picked.flat_map(|row| rows.row(row as usize)).copied());
        let (mut centre, mut scale) = centre_and_scale(Rows { values, ..rows });
        if metric == Metric::Dot {
            let offset = sheaf_kernels::distance(Metric::Euclid, &centre, &vec![0.0; centre.len()]);
            scale = Some(scale.recip().hypot(offset).recip())
                .filter(|it| it.is_normal())
                .unwrap_or(scale);
            centre.fill(0.0);
        }
        let dimensions = Wiring::code_bytes(rows.dimensions);
        let space = |turn| Space::new(&centre, scale, &turn, dimensions);
        let spikiness = |point: &[f32]| {
            let peak = point.iter().fold(0.0, |peak, it| it.abs().max(peak));
            peak / (dot(point, point) / rows.dimensions as f32)
                .sqrt()
                .max(f32::EPSILON)
        };
        let points = space(Turn::Keep).points(Rows { values, ..rows });
        let sum: f32 = points.rows().iter().map(spikiness).sum();
        let space = space(match sum > SPIKY * SAMPLE_ROWS as f32 {
            true => Turn::Mix,
            false => Turn::Keep,
        });
        let unit = scale.min(MAX_COORDINATE);
        Self {
            metric,
            space,
            unit,
        }
    }

    pub fn code_bytes(&self) -> usize {
        self.space.dimensions
    }

    /// The nodes of `rows`, with the terms that they are wired by.
    pub fn nodes(&self, rows: Rows<'_>) -> Result<Nodes> {
        let bytes = self.code_bytes();
        let mut nodes = Nodes::new(rows.len(), bytes)?;
        let (codes, terms) = nodes.parts_mut();
        let tasks = (rows.values.par_chunks(TASK_ROWS * rows.dimensions))
            .zip(codes.par_chunks_mut(TASK_ROWS * bytes))
            .zip(terms.par_chunks_mut(TASK_ROWS));
        tasks.for_each(|((values, codes), terms)| {
            let points = self.space.points(Rows { values, ..rows });
            let nodes = codes.chunks_mut(bytes).zip(terms);
            let pairs = values
                .chunks(rows.dimensions)
                .zip(points.values.chunks(bytes));
            for ((vector, point), (code, terms)) in pairs.zip(nodes) {
                give_way();
                let (step, squares) = round(point, code);
                let square = step * step * squares as f32;
                let (scale, square) = match self.metric {
                    Metric::Dot => {
                        let inverse = square.max(MIN_LENGTH * MIN_LENGTH).recip();
                        (step * inverse, inverse)
                    }
                    Metric::Cosine if vector.iter().all(|&it| it == 0.0) => {
                        (step, square + self.unit * self.unit)
                    }
                    _ => (step, square),
                };
                let bias = square / 2.0;
                *terms = Terms { scale, bias };
            }
        });
        Ok(nodes)
    }

    /// Whether queries need other terms than the wiring did.
    pub fn is_inverted(&self) -> bool {
        self.metric == Metric::Dot
    }

    /// Turns the terms of inverted rows into those of the dot product.
    pub fn revert(nodes: &mut Nodes) {
        for terms in nodes.parts_mut().1 {
            *terms = Terms {
                scale: terms.scale / (2.0 * terms.bias),
                bias: 0.0,
            };
        }
    }

    pub fn queries(&self, queries: Rows<'_>) -> Coded {
        let points = match self.metric {
            Metric::Dot => self.space.directions(queries),
            _ => self.space.points(queries),
        };
        let mut codes = vec![0; points.values.len()];
        let pairs = points
            .rows()
            .iter()
            .zip(codes.chunks_mut(points.dimensions));
        let steps = pairs.map(|(point, code)| round(point, code).0).collect();
        Coded { codes, steps }
    }
}

//! The centres of the lists, and the search for the nearest of them on the device.

use rayon::prelude::*;
use sheaf_core::Result;
use sheaf_kernels::{
    Device, Rows,
    background::give_way,
    lists::{
        BLOCK_ENTRIES, Code, Entries, Found, HeldLists, ListQuery, Lists, Probe, Table,
        round_to_bytes,
    },
};

use crate::space::dot;

/// Centroids that stay in the level-1 cache while a batch of points passes over them.
const TILE_BYTES: usize = 16 << 10;
/// Points that one thread rounds at once.
const TASK_POINTS: usize = 256;

/// What makes a centroid near.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Nearness {
    /// Half the square of the distance.
    Distance,
    /// The negated dot product.
    Product,
}

/// Centroids, rounded to a byte a dimension. The rounded ones are the real ones, so that rounding
/// moves them a little and is no error.
pub struct Centroids {
    values: Vec<f32>,
    dimensions: usize,
    nearness: Nearness,
    /// They are lists themselves, which every point probes.
    held: Box<dyn HeldLists>,
    tiles: Vec<Probe>,
}

impl Centroids {
    pub fn new(device: &dyn Device, given: Rows<'_>, nearness: Nearness) -> Result<Self> {
        let dimensions = given.dimensions;
        let tile = (TILE_BYTES / dimensions)
            .max(1)
            .next_multiple_of(BLOCK_ENTRIES);
        let (mut values, mut entries) = (vec![0.0; given.values.len()], Entries::default());
        let mut code = vec![0; dimensions];
        for (at, (given, rounded)) in given.iter().zip(values.chunks_mut(dimensions)).enumerate() {
            let step = round_to_bytes(given, &mut code, rounded);
            rounded.iter_mut().for_each(|value| *value *= step);
            let bias = match nearness {
                Nearness::Distance => dot(rounded, rounded) / 2.0,
                Nearness::Product => 0.0,
            };
            entries.lists.push((at / tile) as u32);
            entries.rows.push(at as u32);
            entries.terms.push([-step, bias]);
            entries.codes.extend(&code);
        }
        let sizes = Vec::from_iter(entries.rows.chunks(tile).map(<[u32]>::len));
        let mut lists = Lists::new(Code::Bytes, dimensions, &sizes)?;
        lists.extend(&entries);
        let tiles = (0..sizes.len() as u32).map(|list| Probe { list, term: 0.0 });
        Ok(Self {
            values,
            dimensions,
            nearness,
            held: device.hold(lists)?,
            tiles: tiles.collect(),
        })
    }

    pub fn rows(&self) -> Rows<'_> {
        Rows {
            values: &self.values,
            dimensions: self.dimensions,
        }
    }

    pub fn device_bytes(&self) -> u64 {
        self.held.bytes()
    }

    /// The `count` nearest centroids of each of `points`, in order, each with its nearness.
    pub fn nearest(&self, points: Rows<'_>, count: usize) -> Result<Vec<Vec<Probe>>> {
        let points = points.values.par_chunks(self.dimensions);
        let tables: Vec<_> = points
            .with_min_len(TASK_POINTS)
            .inspect(|_| give_way())
            .map(Table::of_bytes)
            .collect();
        let probes = &self.tiles;
        let queries = Vec::from_iter(tables.iter().map(|(table, _)| ListQuery { table, probes }));
        let found = self.held.scan(&queries, count, None)?.into_iter();
        let nearest = found.zip(&tables).map(|(found, (_, square))| {
            let probe = |Found { key, row, .. }| Probe {
                list: row,
                term: match self.nearness {
                    Nearness::Distance => (key + square / 2.0).max(0.0),
                    Nearness::Product => key,
                },
            };
            found.into_iter().map(probe).collect()
        });
        Ok(nearest.collect())
    }
}

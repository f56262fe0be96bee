//! Points in full, sorted by id: the ids in RAM and the rest in one mapped file.
//!
//! The order makes the ids their own index, and makes a tie broken by row a tie broken by id.

use std::{
    io::Write,
    sync::{Arc, OnceLock},
};

use sheaf_core::{Bitmap, Include, Point, PointId, Result};
use sheaf_kernels::{Rows, background::give_way_at, normalize};

use crate::{
    contents::{Contents, Place},
    payload::{BLOCK_ROWS, Block, Shelf},
    shards::{ShardRows, Shards},
};

// Vectors pass from the store to the file, and from the file to the kernels, as they are.
const _: () = assert!(cfg!(target_endian = "little"));

/// One point, borrowed.
#[derive(Clone, Copy, Debug)]
pub struct Record<'a> {
    pub id: PointId,
    /// Little-endian `f32`, at any alignment.
    pub vector: &'a [u8],
    pub payload: &'a [u8],
}

/// What becomes of vectors on their way into a table.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Scale {
    Keep,
    ToUnitLength,
}

/// The file holds every vector, then where each payload ends (8 bytes), then every payload.
pub struct Table {
    ids: Vec<PointId>,
    dimensions: usize,
    file: Contents,
    shard_rows: ShardRows,
    /// The payload indexes of each block.
    shelves: Vec<Shelf>,
    /// The length of each block's longest vector, once an attention has measured it.
    longest: Vec<OnceLock<f64>>,
}

impl Table {
    /// Writes `records`, of which there is at least one, and whose ids ascend.
    pub fn write<'a>(
        place: Place<'_>,
        dimensions: usize,
        scale: Scale,
        records: impl Iterator<Item = Record<'a>> + Clone,
    ) -> Result<Self> {
        let records = (records.enumerate()).map(|(at, record)| {
            // A row's bytes take about as long to write as 16 steps of a tight loop.
            give_way_at(16 * at);
            record
        });
        let mut bytes = 0;
        let measured = records.clone().map(|record| {
            bytes += record.vector.len() + size_of::<u64>() + record.payload.len();
            record.id
        });
        let ids: Vec<PointId> = measured.collect();
        debug_assert!(!ids.is_empty() && ids.is_sorted_by(|a, b| a < b));
        let file = Contents::write(place, bytes, |file: &mut dyn Write| {
            let mut scaled = vec![0.0_f32; dimensions];
            for Record { mut vector, .. } in records.clone() {
                if scale == Scale::ToUnitLength {
                    bytemuck::cast_slice_mut(&mut scaled).copy_from_slice(vector);
                    normalize(&mut scaled);
                    vector = bytemuck::cast_slice(&scaled);
                }
                file.write_all(vector)?;
            }
            let mut end = 0;
            for record in records.clone() {
                end += record.payload.len() as u64;
                file.write_all(&end.to_ne_bytes())?;
            }
            records
                .clone()
                .try_for_each(|record| file.write_all(record.payload))
        })?;
        Ok(Self {
            shelves: ids.chunks(BLOCK_ROWS).map(|_| Shelf::default()).collect(),
            longest: ids.chunks(BLOCK_ROWS).map(|_| OnceLock::new()).collect(),
            ids,
            dimensions,
            file,
            shard_rows: ShardRows::default(),
        })
    }

    pub fn ids(&self) -> &[PointId] {
        &self.ids
    }

    /// Whether its file is in RAM, for want of room on disk.
    pub fn is_unsaved(&self) -> bool {
        matches!(self.file, Contents::Unsaved(_))
    }

    pub fn file_bytes(&self) -> u64 {
        self.file.bytes().len() as u64
    }

    pub fn vectors(&self) -> Rows<'_> {
        Rows {
            values: bytemuck::cast_slice(&self.file.bytes()[..self.vector_bytes()]),
            dimensions: self.dimensions,
        }
    }

    pub fn payload(&self, row: usize) -> &[u8] {
        let rest = &self.file.bytes()[self.vector_bytes()..];
        let (ends, payloads) = rest.split_at(8 * self.ids.len());
        let end = |row: usize| u64::from_ne_bytes(ends.as_chunks().0[row]) as usize;
        &payloads[row.checked_sub(1).map_or(0, end)..end(row)]
    }

    pub fn record(&self, row: usize) -> Record<'_> {
        Record {
            id: self.ids[row],
            vector: bytemuck::cast_slice(self.vectors().row(row)),
            payload: self.payload(row),
        }
    }

    /// A copy of one row.
    pub fn point(&self, row: usize, include: Include) -> Point {
        Point {
            id: self.ids[row],
            vector: include.vector.then(|| self.vectors().row(row).to_vec()),
            payload: include.payload.then(|| self.payload(row).to_vec().into()),
        }
    }

    /// The block that `row` lies in.
    pub fn block_of(&self, row: usize) -> Block<'_> {
        Block {
            table: self,
            first_row: row - row % BLOCK_ROWS,
            shelf: &self.shelves[row / BLOCK_ROWS],
        }
    }

    pub fn longest_in_block(&self, row: usize) -> &OnceLock<f64> {
        &self.longest[row / BLOCK_ROWS]
    }

    pub fn blocks(&self) -> impl Iterator<Item = Block<'_>> {
        let first_rows = (0..self.ids.len()).step_by(BLOCK_ROWS);
        first_rows.map(|row| self.block_of(row))
    }

    /// The rows of those of `sorted_ids` that are here.
    pub fn rows_of(&self, sorted_ids: &[PointId]) -> impl Iterator<Item = usize> {
        let first = sorted_ids.partition_point(|id| *id < self.ids[0]);
        let last = self.ids[self.ids.len() - 1];
        let within = sorted_ids[first..]
            .iter()
            .take_while(move |id| **id <= last);
        let mut row = 0;
        within.filter_map(move |id| {
            // Gallop from the last find: a large batch then costs little more than a merge.
            let rest = &self.ids[row..];
            let mut reach = 1;
            while reach < rest.len() && rest[reach] < *id {
                reach *= 2;
            }
            row += rest[..reach.min(rest.len())].partition_point(|other| other < id);
            (self.ids[row] == *id).then_some(row)
        })
    }

    /// The rows that lie in `shards`.
    pub fn rows_in(&self, shards: &Arc<Shards>) -> Arc<Bitmap> {
        self.shard_rows.get(&self.ids, shards)
    }

    /// Says that the file will hardly be read again.
    pub fn release(&self) {
        if let Contents::Saved(file) = &self.file {
            file.release();
        }
    }

    fn vector_bytes(&self) -> usize {
        self.ids.len() * self.dimensions * size_of::<f32>()
    }
}

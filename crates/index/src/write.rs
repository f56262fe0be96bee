//! Upserts, loads and deletes. Each makes a new list of parts, which readers see whole or not at all.

use std::cmp::Reverse;

use bytes::Bytes;
use sheaf_core::{Error, Metric, PointId, Points, Result};
use sheaf_kernels::Rows;

use crate::{
    Collection,
    contents::Place,
    part::Part,
    policy,
    table::{Record, Scale, Table},
};

impl Collection {
    /// Adds or replaces `points`, which are searchable at once. On an error nothing changes.
    ///
    /// It touches no device, and rows that the disk refuses stay in RAM until a fold can save them.
    /// Once 256 MiB of the process's RAM are so taken, it returns the disk's error.
    pub fn upsert(&self, points: &Points) -> Result<()> {
        let Some((_, first, _)) = points.iter().next() else {
            return Ok(());
        };
        self.spec.check(first)?;
        let (ids, values, dimensions) = (points.ids(), points.vectors(), self.spec.dimensions);
        let mut order: Vec<usize> = (0..points.len()).collect();
        order.sort_unstable_by_key(|&at| (ids[at], Reverse(at)));
        order.dedup_by_key(|at| ids[*at]);
        let record = |&at: &usize| Record {
            id: ids[at],
            vector: bytemuck::cast_slice(Rows { values, dimensions }.row(at)),
            payload: &points.payloads()[at],
        };
        let pieces = self.write_pieces(Place::DiskOrRam(&self.cache_dir), &order, record)?;

        let folding = self.writing.lock();
        let mut parts = self.snapshot().to_vec();
        self.tidy_tail(&mut parts, &folding, pieces[0].table.is_unsaved());
        for piece in &pieces {
            parts
                .iter_mut()
                .for_each(|part| part.mask(piece.table.ids()));
        }
        parts.extend(pieces);
        self.publish(parts);
        Ok(())
    }

    /// Adds `rows` of an id, a vector of finite little-endian `f32` and a payload, in any order.
    /// On an error nothing changes, and a full disk is one.
    ///
    /// No id may be here yet. That spares it a look at the other parts, so each call costs the
    /// same however many came before, and several can write at once.
    pub fn load(&self, rows: &[(PointId, Bytes, Bytes)]) -> Result<()> {
        let vector_bytes = self.spec.dimensions * size_of::<f32>();
        if let Some((id, vector, _)) = rows.iter().find(|row| row.1.len() != vector_bytes) {
            return Err(Error::invalid(format!(
                "the vector of point {id} has {} bytes, not {vector_bytes}",
                vector.len()
            )));
        }
        let mut order: Vec<(PointId, usize)> = rows.iter().map(|row| row.0).zip(0..).collect();
        // The stable sort finds each shard as a run, and merges the runs.
        order.sort_by_key(|&(id, _)| id);
        if let Some(pair) = order.windows(2).find(|pair| pair[0].0 == pair[1].0) {
            let id = pair[0].0;
            return Err(Error::invalid(format!("point {id} is loaded twice")));
        }
        let record = |&(id, at): &(PointId, usize)| Record {
            id,
            vector: &rows[at].1,
            payload: &rows[at].2,
        };
        let pieces = self.write_pieces(Place::Disk(&self.cache_dir), &order, record)?;

        let _writing = self.writing.lock();
        let parts = self.snapshot();
        let is_new = |id| parts.iter().all(|part| part.find(id).is_none());
        debug_assert!(order.iter().all(|&(id, _)| is_new(id)));
        self.publish(parts.iter().cloned().chain(pieces).collect());
        Ok(())
    }

    /// Removes those of `ids` that exist.
    pub fn delete(&self, ids: &[PointId]) {
        let mut ids = ids.to_vec();
        ids.sort_unstable();
        let _writing = self.writing.lock();
        let mut parts = self.snapshot().to_vec();
        parts.iter_mut().for_each(|part| part.mask(&ids));
        self.publish(parts);
    }

    /// Makes pieces of the tail of a client's points, which are in `order` of id.
    fn write_pieces<'a, T>(
        &self,
        place: Place<'_>,
        order: &[T],
        record: impl Fn(&T) -> Record<'a> + Copy,
    ) -> Result<Vec<Part>> {
        let scale = match self.spec.metric {
            Metric::Cosine => Scale::ToUnitLength,
            _ => Scale::Keep,
        };
        let write = |piece: &[T]| {
            Table::write(place, self.spec.dimensions, scale, piece.iter().map(record))
        };
        let tables = order.chunks(self.max_part_rows).map(write);
        tables.map(|table| table.map(Part::new)).collect()
    }

    /// Merges pieces of the tail if they pile up, other than those that a fold is `folding`.
    /// It takes either `unsaved` pieces or saved ones, so that nothing moves from disk to RAM.
    fn tidy_tail(&self, parts: &mut Vec<Part>, folding: &[Part], unsaved: bool) {
        let free = |part: &&Part| {
            part.is_tail()
                && part.table.is_unsaved() == unsaved
                && !folding.iter().any(|other| other.is(part))
        };
        let pieces: Vec<&Part> = parts.iter().filter(free).collect();
        let shapes: Vec<_> = pieces.iter().map(|piece| piece.shape()).collect();
        let Some(sources) = policy::next_tidy(&shapes, self.max_part_rows) else {
            return;
        };
        let sources: Vec<Part> = sources.iter().map(|&at| pieces[at].clone()).collect();
        let place = match unsaved {
            true => Place::DiskOrRam(&self.cache_dir),
            false => Place::Disk(&self.cache_dir),
        };
        // Without room the pieces stay as they are, which fails no write. A fold reports the disk.
        if let Ok(merged) = Part::merge(place, &sources) {
            parts.retain(|part| !sources.iter().any(|source| source.is(part)));
            parts.push(merged);
        }
    }

    /// Shows `parts` to readers, less those with no live row. The caller holds `writing`.
    pub(crate) fn publish(&self, mut parts: Vec<Part>) {
        parts.retain(|part| part.live.count() > 0);
        let parts = parts.into();
        let old = std::mem::replace(&mut *self.parts.write(), parts);
        // Only now, with the lock released: freeing a part can take a while.
        drop(old);
    }
}

//! Finding each key's value, by id, in the parts of another collection.

use std::ops::Range;

use sheaf_core::{Error, PointId, Result};
use sheaf_kernels::{Rows, attention::longest};

use crate::{part::Part, table::Table};

/// A read of under one row in so many measures its own rows, and spares the disk the others.
const SPARSE: usize = 16;

/// Rows of keys, and the rows of their values in one part.
pub struct Pairs<'a> {
    pub values: Rows<'a>,
    pub key_rows: Vec<u32>,
    pub value_rows: Vec<u32>,
}

/// Pairs each of `rows` of `keys`, which ascend, with the live row of its id in `values`.
pub fn join<'a>(keys: &Table, rows: &[u32], values: &'a [Part]) -> Result<Vec<Pairs<'a>>> {
    let mut joined = Vec::from_iter(values.iter().map(|part| pairs_in(part, keys.ids(), rows)));
    joined.retain(|pairs| !pairs.key_rows.is_empty());
    // An id is live in one part at most, so the count tells whether any is missing.
    let count: usize = joined.iter().map(|pairs| pairs.key_rows.len()).sum();
    if count < rows.len() {
        let mut ids = rows.iter().map(|&row| keys.ids()[row as usize]);
        if let Some(id) = ids.find(|&id| values.iter().all(|part| part.find(id).is_none())) {
            return Err(no_value(id));
        }
    }
    Ok(joined)
}

/// A merge of both lists of ids. They are mostly the same, so it tests for that first.
fn pairs_in<'a>(values: &'a Part, key_ids: &[PointId], rows: &[u32]) -> Pairs<'a> {
    let (value_ids, mut at, mut row) = (values.table.ids(), 0, 0);
    let (mut key_rows, mut value_rows) = (Vec::new(), Vec::new());
    while at < rows.len() && row < value_ids.len() {
        let (key, value) = (&key_ids[rows[at] as usize], &value_ids[row]);
        if key == value {
            if values.live.contains(row) {
                key_rows.push(rows[at]);
                value_rows.push(row as u32);
            }
            (at, row) = (at + 1, row + 1);
        } else if key < value {
            at += gallop(&rows[at..], |&row| key_ids[row as usize] < *value);
        } else {
            row += gallop(&value_ids[row..], |id| id < key);
        }
    }
    Pairs {
        values: values.table.vectors(),
        key_rows,
        value_rows,
    }
}

/// `partition_point`, but quick where that is near the start.
fn gallop<T>(items: &[T], is_before: impl Fn(&T) -> bool) -> usize {
    let mut reach = 1;
    while items.get(reach).is_some_and(&is_before) {
        reach *= 2;
    }
    items[..reach.min(items.len())].partition_point(is_before)
}

/// The key and the value of each of `ids` that is in `keys`.
pub fn of_ids<'a>(
    ids: &[PointId],
    keys: &'a [Part],
    values: Option<&'a [Part]>,
) -> Result<Vec<(&'a [f32], &'a [f32])>> {
    let vector = |parts: &'a [Part], id| {
        let in_part = |part: &'a Part| Some(part.table.vectors().row(part.find(id)?));
        parts.iter().find_map(in_part)
    };
    let found = ids.iter().filter_map(|&id| Some((id, vector(keys, id)?)));
    let pair = |(id, key)| {
        let value = values.map_or(Some(key), |values| vector(values, id));
        Ok((key, value.ok_or_else(|| no_value(id))?))
    };
    found.map(pair).collect()
}

fn no_value(id: PointId) -> Error {
    Error::invalid(format!(
        "point {id} has no value: the collection of `values` lacks that id"
    ))
}

/// A length that none of `rows` exceeds. They lie in the block of the rows `block`.
pub fn key_length(keys: &Table, block: Range<usize>, rows: &[u32]) -> f64 {
    let (vectors, known) = (keys.vectors(), keys.longest_in_block(block.start));
    if known.get().is_none() && rows.len() < block.len() / SPARSE {
        return longest(rows.iter().map(|&row| vectors.row(row as usize)));
    }
    *known.get_or_init(|| longest(block.map(|row| vectors.row(row))))
}

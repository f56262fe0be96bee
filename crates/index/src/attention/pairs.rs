//! Finding each key's value, by id, in the parts of another collection.

use std::ops::Range;

use sheaf_core::{Error, PointId, Result};
use sheaf_kernels::{Rows, attention::longest};

use crate::{part::Part, table::Table};

/// A read of under one row in so many measures its own rows, and spares the disk the others.
const SPARSE: usize = 16;

/// At least one row of keys, and the rows of their values in one part.
pub struct Pairs<'a> {
    pub values: Rows<'a>,
    pub key_rows: Vec<u32>,
    pub value_rows: Vec<u32>,
}

/// Pairs each of `rows` of `keys`, which ascend, with the live row of its id in `values`.
pub fn join<'a>(keys: &Table, rows: &[u32], values: &'a [Part]) -> Result<Vec<Pairs<'a>>> {
    let ids = Vec::from_iter(rows.iter().map(|&row| keys.ids()[row as usize]));
    let (mut joined, mut has_value) = (Vec::new(), vec![false; ids.len()]);
    for Part { table, live, .. } in values {
        let (mut key_rows, mut value_rows, mut at) = (Vec::new(), Vec::new(), 0);
        for row in table.rows_of(&ids).filter(|&row| live.contains(row)) {
            while ids[at] != table.ids()[row] {
                at += 1;
            }
            has_value[at] = true;
            key_rows.push(rows[at]);
            value_rows.push(row as u32);
        }
        if !key_rows.is_empty() {
            joined.push(Pairs {
                values: table.vectors(),
                key_rows,
                value_rows,
            });
        }
    }
    match has_value.iter().position(|&has| !has) {
        Some(at) => Err(no_value(ids[at])),
        None => Ok(joined),
    }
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

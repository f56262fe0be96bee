//! Edges in Parquet.

use arrow_array::Array;
use sheaf_core::Edge;

use super::{Chunks, groups::Groups, values};
use crate::{
    Options, Place,
    edges::{Columns, Edges},
    error::Fault,
    input::Body,
};

pub fn read(body: Body) -> Result<Edges, Fault> {
    let groups = Groups::open(body.into_ranges(&Options::default())?)?;
    let fields = groups.metadata.schema().fields().iter();
    let columns = Columns::named(&Vec::from_iter(fields.map(|field| field.name().as_str())))?;
    let rows = 0..groups.rows();
    let mut chunks = Chunks {
        groups,
        index: None,
        rows: 0..0,
        arrays: Vec::new(),
    };
    let mut scratch = Vec::new();
    Ok(Box::new(rows.map(move |row| {
        let at = chunks.reach(row)?;
        let id = |column: usize| match values::id(&chunks.arrays[column], at) {
            Ok(id) => Ok(id.point),
            Err(cause) => Err(Place::Row(row + 1).fault(cause)),
        };
        let score = columns
            .score
            .and_then(|it| score(&chunks.arrays[it], at, &mut scratch));
        Ok(Edge {
            source: id(columns.source)?,
            target: id(columns.target)?,
            score: score.unwrap_or(f32::NAN),
        })
    })))
}

/// A number of any type, or the text of one.
fn score(array: &dyn Array, at: usize, scratch: &mut Vec<f32>) -> Option<f32> {
    if values::is_null(array, at) {
        return None;
    }
    match values::numbers(array, at..at + 1, scratch) {
        Ok(()) => scratch.pop(),
        Err(_) => values::text(array, at)?.trim().parse().ok(),
    }
}

//! Edges in Parquet.

use arrow_array::{
    Array,
    cast::AsArray,
    types::{Float32Type, Float64Type},
};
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
    Ok(Box::new(rows.map(move |row| {
        let at = chunks.reach(row)?;
        let id = |column: usize| match values::id(&chunks.arrays[column], at) {
            Ok(id) => Ok(id.point),
            Err(cause) => Err(Place::Row(row + 1).fault(cause)),
        };
        let score = columns.score.and_then(|it| score(&chunks.arrays[it], at));
        Ok(Edge {
            source: id(columns.source)?,
            target: id(columns.target)?,
            score: score.unwrap_or(f32::NAN),
        })
    })))
}

fn score(array: &dyn Array, at: usize) -> Option<f32> {
    let narrow = (array.as_primitive_opt::<Float32Type>()).map(|it| it.value(at));
    let wide = || (array.as_primitive_opt::<Float64Type>()).map(|it| it.value(at) as f32);
    narrow.or_else(wide).filter(|_| array.is_valid(at))
}

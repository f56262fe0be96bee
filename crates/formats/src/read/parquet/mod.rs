//! Parquet.

mod edges;
mod groups;
mod int96;
mod pandas;
mod values;
mod windows;

use std::ops::Range;

use arrow_array::ArrayRef;
use arrow_schema::DataType;
use parquet::basic::ConvertedType;

pub use self::edges::read as edges;
use self::{
    groups::Groups,
    pandas::{Frame, RangeIndex},
};
use super::{
    About, NoRows, Options, Rows,
    columns::{self, Column, Index, Roles},
    csv::is_json,
    row::Row,
};
use crate::{
    Place,
    error::{Fault, quote},
    input::Body,
};

struct Parquet {
    chunks: Chunks,
    names: Vec<String>,
    /// Whether each column's text is marked as JSON.
    holds_json: Vec<bool>,
    roles: Roles,
    /// Whether parts can be read without copying the whole file first.
    splits: bool,
    next_row: u64,
}

/// The decoded columns of some rows.
struct Chunks {
    groups: Groups,
    index: Option<RangeIndex>,
    rows: Range<u64>,
    arrays: Vec<ArrayRef>,
}

impl Chunks {
    /// The place of `row` in the arrays, which are decoded if need be.
    fn reach(&mut self, row: u64) -> Result<usize, Fault> {
        if !self.rows.contains(&row) {
            self.arrays.clear();
            let chunk = self
                .groups
                .read(row)
                .map_err(|cause| Place::Row(row + 1).fault(cause))?;
            self.rows = row..row + chunk.num_rows() as u64;
            self.arrays.extend_from_slice(chunk.columns());
            self.arrays.extend(
                self.index
                    .iter()
                    .map(|index| index.column(row, chunk.num_rows())),
            );
        }
        Ok((row - self.rows.start) as usize)
    }
}

pub fn open(body: Body, options: &Options, about: &mut About) -> Result<Box<dyn Rows>, Fault> {
    let splits = body.size_bytes().is_some();
    let groups = Groups::open(body.into_ranges(options)?)?;
    about.rows = Some(groups.rows());
    if groups.rows() == 0 {
        return Ok(Box::new(NoRows));
    }
    let metadata = groups.metadata.clone();
    let frame = Frame::of(metadata.metadata().file_metadata());
    let mut names: Vec<_> = metadata
        .schema()
        .fields()
        .iter()
        .map(|field| field.name().clone())
        .collect();
    let mut indexes: Vec<_> = names.iter().map(|name| frame.is_index(name)).collect();
    let mut index = frame.named_range(groups.rows());
    index.take_if(|index| index.name.as_ref().is_some_and(|name| names.contains(name)));
    names.extend(index.iter().filter_map(|index| index.name.clone()));
    indexes.resize(names.len(), true);
    let mut chunks = Chunks {
        groups,
        index,
        rows: 0..0,
        arrays: Vec::new(),
    };
    chunks.reach(0)?;

    let column = |((name, array), is_index): ((&String, &ArrayRef), bool)| {
        let counts = || (0..array.len()).all(|at| values::integer(array, at) == Some(at as i128));
        let index = match name.as_str() {
            "__index_level_0__" if is_index && counts() => Some(Index::Counter),
            "__index_level_0__" => Some(Index::Unnamed),
            _ => Some(Index::Named),
        };
        Column {
            name: name.clone(),
            kind: values::kind(array),
            index: index.filter(|_| is_index),
        }
    };
    let columns: Vec<_> = names
        .iter()
        .zip(&chunks.arrays)
        .zip(indexes)
        .map(column)
        .collect();
    let fields = metadata.parquet_schema().root_schema().get_fields();
    let is_json = |at| {
        fields
            .get(at)
            .is_some_and(|field: &parquet::schema::types::TypePtr| {
                field.get_basic_info().converted_type() == ConvertedType::JSON
            })
    };
    Ok(Box::new(Parquet {
        roles: columns::choose(&columns, options, about)?,
        holds_json: (0..names.len()).map(is_json).collect(),
        names,
        chunks,
        splits,
        next_row: 0,
    }))
}

impl Parquet {
    fn convert(&self, at: usize, row: &mut Row) -> Result<(), String> {
        let (arrays, names) = (&self.chunks.arrays, &self.names);
        let named =
            |column: usize| move |cause| format!("column {}: {cause}", quote(&names[column]));
        for &column in &self.roles.vector {
            let read = if self.roles.spread {
                values::numbers(&arrays[column], at..at + 1, &mut row.vector)
            } else {
                values::list(&arrays[column], at, &mut row.vector)
            };
            read.map_err(named(column))?;
        }
        for &column in &self.roles.payload {
            self.add_payload(column, at, row).map_err(named(column))?;
        }
        if let Some(column) = self.roles.id {
            row.set_id(
                &names[column],
                values::id(&arrays[column], at).map_err(named(column))?,
            );
        }
        Ok(())
    }

    fn add_payload(&self, column: usize, at: usize, row: &mut Row) -> Result<(), String> {
        let (array, name) = (self.chunks.arrays[column].as_ref(), &self.names[column]);
        if values::is_null(array, at) {
            return Ok(());
        }
        let is_object = matches!(array.data_type(), DataType::Struct(_) | DataType::Map(..));
        if self.roles.envelope && is_object {
            let mut object = Vec::new();
            values::json(array, at, 0, &mut object)?;
            return row.set_payload(&String::from_utf8_lossy(&object));
        }
        match values::text(array, at) {
            Some(text) if self.roles.envelope && row.set_payload(text).is_ok() => {}
            Some(text) if self.holds_json[column] && is_json(text) => {
                row.add(name, |out| out.extend(text.as_bytes()));
            }
            _ => row.add(name, |out| values::json(array, at, 1, out))?,
        }
        Ok(())
    }
}

impl Rows for Parquet {
    fn read(&mut self, row: &mut Row) -> Result<Option<Place>, Fault> {
        if self.next_row >= self.chunks.groups.rows() {
            return Ok(None);
        }
        let at = self.chunks.reach(self.next_row)?;
        self.next_row += 1;
        let place = Place::Row(self.next_row);
        self.convert(at, row).map_err(|cause| place.fault(cause))?;
        Ok(Some(place))
    }

    fn seek(&mut self, row: u64) -> bool {
        self.next_row = row;
        true
    }

    fn cuts(&self, about_bytes: u64) -> Vec<u64> {
        self.chunks
            .groups
            .cuts(if self.splits { about_bytes } else { u64::MAX })
    }
}

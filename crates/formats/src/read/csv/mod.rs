//! CSV and its kin, as people and spreadsheets save them.

mod edges;
mod layout;
mod record;
mod types;

use std::{collections::VecDeque, iter};

pub use self::{edges::read as edges, types::is_json};
use self::{
    layout::Layout,
    record::Record,
    types::{Commas, Survey, Type},
};
use super::{
    About, NoRows, Options, Rows,
    columns::{self, Roles},
    ids::Id,
    lines::{Line, Lines},
    row::Row,
    vector,
};
use crate::{
    Place,
    error::{Fault, quote},
};

/// The start of a file that settles the types of its columns.
const SAMPLE_BYTES: usize = 16 << 20;
/// Rows that are looked at even if every column has turned out to be text.
const MIN_SURVEY_ROWS: usize = 100;
/// What a spreadsheet's last row has in the place of an id.
const TOTALS: [&str; 4] = ["total", "totals", "grand total", "sum"];

struct Csv {
    /// Lines that were read ahead, which come before `lines`.
    sample: VecDeque<Line>,
    lines: Lines,
    delimiter: char,
    record: Record,
    header: Option<Record>,
    names: Vec<String>,
    /// The cells that every row must have. Nameless ones may follow.
    min_width: usize,
    roles: Roles,
    /// The type of each payload column, and whether a cell has been noted for breaking it.
    types: Vec<(Type, bool)>,
    commas: Commas,
    /// Whether spaces around cells are layout, as they are in the header.
    padded: bool,
    /// Whether the ids are integers that were saved as `1.0`.
    float_ids: bool,
    /// Whether the ids are numbers, among which `NA` and `Total` are none.
    number_ids: bool,
}

pub fn open(
    mut lines: Lines,
    options: &Options,
    about: &mut About,
) -> Result<Box<dyn Rows>, Fault> {
    let (mut sample, mut bytes) = (Vec::new(), 0);
    while bytes < SAMPLE_BYTES
        && let Some(line) = lines.next().transpose()?
    {
        bytes += size_of::<Line>() + line.text.len();
        sample.push(line);
    }
    let layout = Layout::find(&sample, options)?;
    if layout.rows.is_empty() && bytes < SAMPLE_BYTES {
        return Ok(Box::new(NoRows));
    }
    let Some(top) = layout
        .header
        .as_ref()
        .or(layout.rows.first())
        .filter(|_| !layout.rows.is_empty())
    else {
        return Err(format!("there is no row in the first {SAMPLE_BYTES} bytes").into());
    };
    if layout.has_title {
        about.notes.push(format!(
            "what stands above line {} is skipped as a title",
            top.line
        ));
    }
    let (columns, mut options) = (layout.columns(), options.clone());
    if layout.header.is_none() {
        about
            .notes
            .push("there is no header, so the columns are named column_1 and so on".into());
        layout
            .complete(&columns, &mut options)
            .map_err(|cause| top.place().fault(cause))?;
    }
    let roles =
        columns::choose(&columns, &options, about).map_err(|cause| top.place().fault(cause))?;
    let commas = commas(&layout, &roles)?;
    let mut csv = Csv {
        sample: sample.into_iter().skip(layout.skipped_lines).collect(),
        lines,
        delimiter: layout.delimiter,
        record: Record::default(),
        names: columns.into_iter().map(|column| column.name).collect(),
        min_width: top
            .cells()
            .rposition(|cell| !cell.is_empty())
            .map_or(0, |at| at + 1),
        types: Vec::new(),
        commas,
        padded: layout
            .header
            .as_ref()
            .is_some_and(|header| (1..header.width()).all(|at| header.cell(at).starts_with(' '))),
        float_ids: roles
            .id
            .is_some_and(|at| layout.values(at).all(|id| whole_float(id).is_some())),
        number_ids: roles.id.is_some_and(|at| {
            (layout.values(at))
                .all(|id| is_missing(id) || is_total(id) || id.parse::<f64>().is_ok())
        }),
        roles,
        header: layout.header.clone(),
    };
    csv.find_types();
    Ok(Box::new(csv))
}

/// What the first vectors show of commas in numbers.
fn commas(layout: &Layout, roles: &Roles) -> Result<Commas, Fault> {
    let mut marked = (layout.rows.iter().filter(|_| roles.spread))
        .flat_map(|row| roles.vector.iter().map(move |&at| (row, row.cell(at))))
        .filter(|(_, number)| number.contains(['.', ',']));
    let may_group = |number| Type::of(number, Commas::Unknown) == Type::Grouped;
    match marked.next() {
        Some((row, first)) if may_group(first) && marked.all(|(_, n)| may_group(n)) => {
            Err(row.place().fault(format!(
                "the comma in {} may be decimal or mark thousands: save the numbers with decimal \
                 points, and no other marks",
                quote(first)
            )))
        }
        Some((_, first)) if first.contains(',') => Ok(Commas::Decimal),
        _ if layout.delimiter == ',' => Ok(Commas::Delimit),
        _ => Ok(Commas::Unknown),
    }
}

/// Whether `cell` stands for no value, as `NA` does.
fn is_missing(cell: &str) -> bool {
    Type::of(cell, Commas::Unknown) == Type::Missing
}

fn is_total(cell: &str) -> bool {
    let word = cell.trim_end_matches(':');
    TOTALS.iter().any(|total| total.eq_ignore_ascii_case(word))
}

/// The `17` of `17.0`.
fn whole_float(cell: &str) -> Option<f64> {
    let (whole, zeros) = cell.split_once(['.', ','])?;
    let plain = whole.parse::<i64>().is_ok_and(|n| n.to_string() == whole);
    whole.parse().ok().filter(|_| plain && zeros == "0")
}

/// Whether `cell` is what a spreadsheet leaves of a long number, as in `1.23457E+18`.
fn is_rounded(cell: &str) -> bool {
    let parts = cell.split_once("E+").or_else(|| cell.split_once("e+"));
    parts.is_some() && cell.replacen(',', ".", 1).parse::<f64>().is_ok()
}

impl Csv {
    fn find_types(&mut self) {
        let mut surveys = vec![Survey::EMPTY; self.roles.payload.len()];
        let (mut lines, mut rows) = (self.sample.iter().cloned().map(Ok), 0);
        while surveys
            .iter()
            .any(|survey| survey.kind != Type::Text || rows < MIN_SURVEY_ROWS)
            && let Ok(true) = self.record.read(&mut lines, self.delimiter)
        {
            if self.repeats_header() {
                continue;
            }
            rows += 1;
            for (&at, survey) in self.roles.payload.iter().zip(&mut surveys) {
                survey.add(self.record.line, self.record.cell(at), self.commas);
            }
        }
        for (&at, survey) in self.roles.payload.iter().zip(surveys) {
            self.lines.notes.extend(survey.note(&self.names[at]));
            self.types.push((survey.kind, false));
        }
    }

    /// Files that were joined keep their headers.
    fn repeats_header(&self) -> bool {
        let is_same = |header: &Record| header.cells().eq(self.record.cells());
        // A header of numbers alone might equal a row.
        let has_words = |header: &Record| header.cells().any(|cell| cell.parse::<f64>().is_err());
        self.header
            .as_ref()
            .is_some_and(|header| is_same(header) && has_words(header))
    }

    fn convert(&mut self, row: &mut Row) -> Result<(), String> {
        let (record, names) = (&self.record, &self.names);
        if record.width() < self.min_width
            || record
                .cells()
                .skip(names.len())
                .any(|cell| !cell.is_empty())
        {
            let first = if self.header.is_some() {
                "header"
            } else {
                "first row"
            };
            return Err(format!(
                "the row has {} cells, but the {first} has {}",
                record.width(),
                names.len()
            ));
        }
        for &at in &self.roles.vector {
            let read = if self.roles.spread {
                vector::number(record.cell(at), self.commas == Commas::Decimal)
                    .map(|x| row.vector.push(x))
            } else {
                vector::append(record.cell(at), &mut row.vector)
            };
            read.map_err(|cause| format!("column {}: {cause}", quote(&names[at])))?;
        }
        for (&at, (column, noted)) in self.roles.payload.iter().zip(&mut self.types) {
            let cell = if self.padded {
                record.cell(at).trim()
            } else {
                record.cell(at)
            };
            if cell.is_empty() || self.roles.envelope && row.set_payload(cell).is_ok() {
                continue;
            }
            let own = if *column == Type::Text {
                Type::Text
            } else {
                Type::of(cell, self.commas)
            };
            let joined = column.join(own);
            if column.is_text() {
                row.add(&names[at], |out| Type::Text.write(cell, out));
            } else if joined.is_text() && *column != Type::Empty {
                if !std::mem::replace(noted, true) {
                    let (name, line) = (quote(&names[at]), record.line);
                    self.lines.notes.push(format!("{name} on line {line} is not of the type of the cells above it: such cells are kept as text"));
                }
                row.add(&names[at], |out| Type::Text.write(cell, out));
            } else if !matches!(own, Type::Empty | Type::Missing) {
                *column = joined;
                row.add(&names[at], |out| joined.write(cell, out));
            }
        }
        let Some(at) = self.roles.id else {
            return Ok(());
        };
        let cell = record.cell(at).trim();
        let id = match (self.float_ids, whole_float(cell)) {
            _ if self.number_ids && is_missing(cell) => {
                Err(format!("the id is missing: its cell is {}", quote(cell)))
            }
            _ if self.number_ids && is_total(cell) => Err(format!(
                "the id {} marks a row of totals: remove it",
                quote(cell)
            )),
            _ if is_rounded(cell) => Err(format!(
                "the id {} has lost digits: format the column as text before saving",
                quote(cell)
            )),
            (true, Some(x)) => Id::float(x, f64::MANTISSA_DIGITS),
            (true, None) if !cell.is_empty() => Err(format!(
                "the id {} is not spelled like the first ids, which end in `.0`",
                quote(cell)
            )),
            _ => Id::text(cell),
        };
        row.set_id(&names[at], id?);
        Ok(())
    }
}

impl Rows for Csv {
    fn read(&mut self, row: &mut Row) -> Result<Option<Place>, Fault> {
        loop {
            let mut lines = iter::from_fn(|| {
                self.sample
                    .pop_front()
                    .map(Ok)
                    .or_else(|| self.lines.next())
            });
            if !self.record.read(&mut lines, self.delimiter)? {
                return Ok(None);
            }
            if !self.repeats_header() {
                let place = self.record.place();
                self.convert(row).map_err(|cause| place.fault(cause))?;
                return Ok(Some(place));
            }
        }
    }

    fn notes(&mut self) -> Vec<String> {
        std::mem::take(&mut self.lines.notes)
    }
}

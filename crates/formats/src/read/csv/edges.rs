//! Edges in CSV and its kin: under a header, or as two bare columns.

use std::iter;

use sheaf_core::{Edge, PointId};

use super::record::Record;
use crate::{
    edges::{Columns, Edges},
    error::{Fault, quote},
    input::Body,
    read::{
        ids::Id,
        lines::{Line, Lines},
    },
};

const DELIMITERS: [char; 5] = [',', '\t', ';', '|', ' '];
const THOUSANDS_MARKS: [char; 6] = [',', '\'', '’', ' ', '\u{a0}', '\u{202f}'];
/// A header is looked for among so many rows, since a title may stand above it.
const TOP_ROWS: usize = 32;
/// Those, and the comments and blank lines among them.
const MAX_TOP_LINES: usize = 1_024;
const BARE: Columns = Columns {
    source: 0,
    target: 1,
    score: None,
};

/// Published edge lists start with lines of this kind.
fn is_comment(text: &str) -> bool {
    text.trim_start().starts_with(['#', '%'])
}

fn is_row(line: &Line) -> bool {
    !is_comment(&line.text) && !line.text.trim().is_empty()
}

fn cells(text: &str, delimiter: char) -> Record {
    let text = text.to_owned();
    let (mut line, mut record) = (iter::once(Ok(Line { number: 1, text })), Record::default());
    match record.read(&mut line, delimiter) {
        Ok(true) => record,
        _ => Record::default(),
    }
}

fn is_plain_id(cell: &str) -> bool {
    cell.parse::<f64>().is_ok() || PointId::parse_uuid(cell).is_some()
}

/// As a spreadsheet shows a number: `1,203` or `1 203`.
fn marks_thousands(cell: &str) -> bool {
    let is_digits = |group: &str| group.bytes().all(|it| it.is_ascii_digit());
    cell.split_once(THOUSANDS_MARKS)
        .is_some_and(|(first, rest)| {
            (1..=3).contains(&first.len())
                && is_digits(first)
                && (rest.split(THOUSANDS_MARKS)).all(|it| it.len() == 3 && is_digits(it))
        })
}

/// Refuses a first row of words above rows of numbers or UUIDs. Any text can be an id, so the job would
/// only say that some UUID is not in the collection.
fn refuse_units(lines: &[Line], delimiter: char, columns: Columns) -> Result<(), Fault> {
    let ends = |line: &Line| {
        let record = cells(&line.text, delimiter);
        [columns.source, columns.target].map(|at| record.cell(at).trim().to_owned())
    };
    let is_word = |cell: &String| !cell.is_empty() && !is_plain_id(cell) && !marks_thousands(cell);
    match &Vec::from_iter(lines.iter().filter(|it| is_row(it)))[..] {
        [first, rest @ ..]
            if !rest.is_empty()
                && ends(first).iter().all(is_word)
                && (rest.iter().flat_map(|it| ends(it))).all(|it| is_plain_id(&it)) =>
        {
            let [source, target] = ends(first).map(|it| quote(&it));
            Err(first.place().fault(format!(
                "{source} and {target} look like units, not like the ids below them: remove the \
                 row, or move it down if it is an edge"
            )))
        }
        _ => Ok(()),
    }
}

/// The delimiter, the columns, how many cells a row has, and the lines above the first row.
fn layout(top: &[Line]) -> Result<(char, Columns, usize, usize), Fault> {
    for (at, line) in top.iter().enumerate() {
        // `numpy.savetxt` makes a comment of the header.
        let text = line.text.trim_start_matches(['#', '%']);
        for delimiter in DELIMITERS {
            let record = cells(text, delimiter);
            let names = Vec::from_iter(record.cells());
            // A sentence may hold the words "from" and "to".
            let is_prose = delimiter == ' ' && names.len() > 3;
            if let (Ok(columns), false) = (Columns::named(&names), is_prose) {
                return Ok((delimiter, columns, names.len(), at + 1));
            }
        }
    }
    let Some(first) = top.iter().find(|line| is_row(line)) else {
        // A failed export leaves such a file. One that means to have no edge has a header.
        let cause = "the file has neither a header nor an edge";
        return Err(cause.to_owned().into());
    };
    let split = DELIMITERS.map(|delimiter| (delimiter, cells(&first.text, delimiter)));
    let (delimiter, record) = (split.iter().find(|it| it.1.width() > 1)).unwrap_or(&split[0]);
    // Other text could as well be names as ids.
    match Columns::named(&Vec::from_iter(record.cells())) {
        Err(cause) if record.width() != 2 || !record.cells().all(is_plain_id) => {
            Err(first.place().fault(cause))
        }
        _ => Ok((*delimiter, BARE, 2, 0)),
    }
}

fn id(cell: &str) -> Result<PointId, String> {
    let is_float = cell.contains('.') && cell.starts_with(|c: char| c.is_ascii_digit());
    match cell.parse() {
        // pandas and `numpy.savetxt` save integers so.
        Ok(number) if is_float => Id::float(number, f64::MANTISSA_DIGITS),
        Err(_) if marks_thousands(cell) => Err(format!(
            "the id {} may be text, or a number with its thousands marked: save numbers plainly, \
             and such text as Parquet",
            quote(cell)
        )),
        _ => Id::text(cell),
    }
    .map(|id| id.point)
}

fn edge(record: &Record, columns: Columns, width: usize) -> Result<Edge, String> {
    if let Some(cell) = record.cells().skip(width).find(|cell| !cell.is_empty()) {
        return Err(format!("the cell {} is in no column", quote(cell)));
    }
    let cell = |at| record.cell(at).trim();
    let score = (columns.score).and_then(|at| cell(at).replace(',', ".").parse().ok());
    Ok(Edge {
        source: id(cell(columns.source)).map_err(|why| format!("the source: {why}"))?,
        target: id(cell(columns.target)).map_err(|why| format!("the target: {why}"))?,
        score: score.unwrap_or(f32::NAN),
    })
}

pub fn read(body: Body, head: &[u8]) -> Result<Edges, Fault> {
    let mut lines = Lines::new(body, head);
    let (mut top, mut rows) = (Vec::new(), 0);
    while rows < TOP_ROWS
        && top.len() < MAX_TOP_LINES
        && let Some(line) = lines.next().transpose()?
    {
        rows += usize::from(is_row(&line));
        top.push(line);
    }
    let (delimiter, columns, width, above) = layout(&top)?;
    refuse_units(&top[above..], delimiter, columns)?;
    let lines = top.into_iter().skip(above).map(Ok).chain(lines);
    let mut lines = lines.filter(|line| !line.as_ref().is_ok_and(|it| is_comment(&it.text)));
    let mut record = Record::default();
    Ok(Box::new(iter::from_fn(move || {
        match record.read(&mut lines, delimiter) {
            Ok(true) => Some(edge(&record, columns, width).map_err(|it| record.place().fault(it))),
            Ok(false) => None,
            Err(fault) => Some(Err(fault)),
        }
    })))
}

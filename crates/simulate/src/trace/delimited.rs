//! CSV, with any usual delimiter and perhaps a title above the header.

use anyhow::{Context, Result, bail, ensure};
use csv::{Reader, ReaderBuilder, StringRecord};

use super::{Field, Trace, count, line_at};

const DELIMITERS: [u8; 4] = *b",;\t|";
/// The header is among so many records.
const HEADER_RECORDS: usize = 50;

/// A file whose header is found.
pub struct Sheet<'a> {
    text: &'a str,
    delimiter: u8,
    header: StringRecord,
    reader: Reader<&'a [u8]>,
}

impl<'a> Sheet<'a> {
    /// The header is the first record that names both fields, under some delimiter.
    pub fn with(text: &'a str, fields: [&Field; 2]) -> Result<Option<(Self, [usize; 2])>> {
        for delimiter in DELIMITERS {
            let mut builder = ReaderBuilder::new();
            builder
                .delimiter(delimiter)
                .has_headers(false)
                .flexible(true);
            let mut sheet = Self {
                text,
                delimiter,
                header: StringRecord::new(),
                reader: builder.from_reader(text.as_bytes()),
            };
            for _ in 0..HEADER_RECORDS {
                let Ok(true) = sheet.reader.read_record(&mut sheet.header) else {
                    break;
                };
                let is_named = |field: &&Field| !field.find(sheet.header.iter()).is_empty();
                if fields.iter().all(is_named)
                    && let (Some(one), Some(other)) =
                        (sheet.column(fields[0])?, sheet.column(fields[1])?)
                {
                    return Ok(Some((sheet, [one, other])));
                }
            }
        }
        Ok(None)
    }

    pub fn column(&self, field: &Field) -> Result<Option<usize>> {
        match field.find(self.header.iter())[..] {
            [] => Ok(None),
            [at] => Ok(Some(at)),
            [at, ..] => bail!("two columns are called {:?}", &self.header[at]),
        }
    }

    /// Gives `take` each row under the header, until the trace is full.
    pub fn read(
        mut self,
        trace: &mut Trace,
        mut take: impl FnMut(&Row, &mut Trace) -> Result<()>,
    ) -> Result<()> {
        let mut cells = StringRecord::new();
        while !trace.is_full() && self.reader.read_record(&mut cells)? {
            // Files that were joined end to end have their headers in between.
            if cells.iter().all(|cell| cell.trim().is_empty()) || cells == self.header {
                continue;
            }
            let row = Row {
                sheet: &self,
                cells: &cells,
            };
            (row.check().and_then(|()| take(&row, trace)))
                .with_context(|| format!("line {}", row.line()))?;
        }
        Ok(())
    }
}

/// The record that a sheet read last.
pub struct Row<'a> {
    sheet: &'a Sheet<'a>,
    cells: &'a StringRecord,
}

impl Row<'_> {
    pub fn count(&self, column: usize) -> Result<u64> {
        self.parse(column, count::parse)
    }

    pub fn seconds(&self, column: usize) -> Result<f64> {
        self.parse(column, count::seconds)
    }

    fn parse<T>(&self, column: usize, parse: fn(&str, &str, bool) -> Result<T>) -> Result<T> {
        parse(
            self.sheet.header[column].trim(),
            self.cells.get(column).unwrap_or(""),
            self.sheet.delimiter == b',',
        )
    }

    /// A record's position is that of any blank lines before it.
    fn start(&self) -> usize {
        let start = (self.cells.position()).map_or(0, |position| position.byte() as usize);
        let rest = self.sheet.text.as_bytes()[start..].iter();
        start + rest.take_while(|byte| b"\r\n".contains(byte)).count()
    }

    pub fn line(&self) -> u64 {
        line_at(self.sheet.text, self.start())
    }

    fn check(&self) -> Result<()> {
        let (cells, width) = (self.cells, self.sheet.header.len());
        // The reader ends such a cell with the file, so all later rows would go unseen.
        let rest = &self.sheet.text.as_bytes()[self.start()..];
        let swallows_rows = self.sheet.reader.position().byte() == self.sheet.text.len() as u64
            && (cells.iter().next_back()).is_some_and(|cell| cell.trim().contains(['\r', '\n']))
            && !rest.trim_ascii_end().ends_with(b"\"");
        ensure!(!swallows_rows, "it opens a quote that is never closed");
        ensure!(
            cells.iter().skip(width).all(|cell| cell.trim().is_empty()),
            "it has {} cells, and the header has {width}",
            cells.len()
        );
        let is_total = |word: &&str| cells[0].trim().eq_ignore_ascii_case(word);
        ensure!(
            !["total", "totals", "sum", "grand total"]
                .iter()
                .any(is_total),
            "it is a row of totals: delete it"
        );
        Ok(())
    }
}

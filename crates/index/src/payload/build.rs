//! Makes a column of a block's payloads, within a limit on memory.

use std::collections::HashMap;

use sheaf_core::{KeyPath, PayloadIndex, Place};
use sheaf_kernels::background::give_way_at;
use sheaf_payload::{Json, Value, any_word, is_on_earth};

use super::{
    block::{Block, Row},
    column::{Column, Values},
    postings::{Dictionary, Sorted},
    verdict::marked,
};

/// The most that building one column may take, whatever the room.
pub const MAX_BYTES: u64 = 1 << 30;

/// What a row takes in the lists behind a column's bitmaps, and in those.
const ROW_BYTES: u64 = 16;
/// What a new string takes beside its characters: its place in a table that may be growing, and
/// two small allocations.
const STRING_BYTES: u64 = 200;
/// What a row takes in a string's list, which may be growing, and then in the column.
const POSTING_BYTES: u64 = 8;

/// `None` if it would take more than `limit_bytes` at some point.
pub fn column(
    block: Block<'_>,
    key: &KeyPath,
    kind: PayloadIndex,
    limit_bytes: u64,
) -> Option<Column> {
    let rows = block.rows().len();
    let mut found = Found {
        limit_bytes,
        bytes: size_of::<Column>() as u64 + ROW_BYTES * rows as u64,
        ..Found::default()
    };
    let [mut filled, mut null, mut strays, mut several] = [const { Vec::new() }; 4];
    for row in (0..=Row::MAX).take(rows) {
        give_way_at(16 * usize::from(row));
        let payload = Json::new(block.payload(row.into()));
        let (mut values, mut has_null, mut is_stray) = (0, false, false);
        payload.any_value(key, |value| {
            if matches!(value, Value::Null) {
                has_null = true;
            } else {
                values += 1;
                is_stray |= found.add(kind, &value, row).is_none();
            }
            found.is_over_limit()
        });
        if found.is_over_limit() {
            return None;
        }
        // A null alone is empty, but an array of nulls is not.
        let is_filled = values > 0 || (has_null && !payload.is_empty_at(key));
        filled.extend(is_filled.then_some(row));
        null.extend(has_null.then_some(row));
        strays.extend(is_stray.then_some(row));
        several.extend((values > 1).then_some(row));
    }
    let bitmap = |list: Vec<Row>| marked(rows, [list.as_slice()]);
    let by_latitude =
        |a: &Place, b: &Place| (a.lat.total_cmp(&b.lat)).then(a.lon.total_cmp(&b.lon));
    let values = match kind {
        PayloadIndex::Keyword | PayloadIndex::Uuid => {
            Values::Strings(Dictionary::new(found.strings))
        }
        PayloadIndex::Integer | PayloadIndex::Float => Values::Numbers(
            Sorted::new(found.integers, i64::cmp),
            Sorted::new(found.floats, f64::total_cmp),
        ),
        PayloadIndex::Bool => Values::Bools(Sorted::new(found.bools, bool::cmp)),
        PayloadIndex::Datetime => Values::Times(Sorted::new(found.integers, i64::cmp)),
        PayloadIndex::Geo => Values::Places(Sorted::new(found.places, by_latitude)),
        PayloadIndex::Text(tokenizer) => Values::Words {
            tokenizer,
            words: Dictionary::new(found.strings),
            several: bitmap(several),
        },
    };
    Some(Column {
        values,
        filled: bitmap(filled),
        null: bitmap(null),
        strays: bitmap(strays),
    })
}

/// The values so far. One kind of index uses one or two of the fields.
#[derive(Default)]
struct Found {
    strings: HashMap<Box<str>, Vec<Row>>,
    bools: Vec<(bool, Row)>,
    integers: Vec<(i64, Row)>,
    floats: Vec<(f64, Row)>,
    places: Vec<(Place, Row)>,
    /// No less than these and the column that is made of them take together.
    bytes: u64,
    limit_bytes: u64,
}

impl Found {
    fn is_over_limit(&self) -> bool {
        self.bytes > self.limit_bytes
    }

    /// `None` if `value` is not of the type that `kind` expects.
    fn add(&mut self, kind: PayloadIndex, value: &Value<'_>, row: Row) -> Option<()> {
        use PayloadIndex::{Bool, Datetime, Float, Geo, Integer, Keyword, Text, Uuid};
        self.bytes += match (kind, value) {
            (Keyword | Uuid, Value::String(text)) => self.add_string(text, row),
            (Text(tokenizer), Value::String(text)) => {
                any_word(&tokenizer, text, |word| {
                    self.bytes += self.add_string(word, row);
                    self.is_over_limit()
                });
                0
            }
            (Bool, Value::Bool(truth)) => push(&mut self.bools, *truth, row),
            (Integer | Float, Value::Integer(integer)) => push(&mut self.integers, *integer, row),
            (Integer | Float, Value::Float(float)) => push(&mut self.floats, *float, row),
            (Datetime, _) => push(&mut self.integers, value.datetime()?, row),
            (Geo, _) => {
                let place = value.place().filter(|&place| is_on_earth(place))?;
                push(&mut self.places, place, row)
            }
            _ => return None,
        };
        Some(())
    }

    /// Gives the bytes that it took.
    fn add_string(&mut self, string: &str, row: Row) -> u64 {
        match self.strings.get_mut(string) {
            Some(rows) if rows.last() == Some(&row) => 0,
            Some(rows) => {
                rows.push(row);
                POSTING_BYTES
            }
            None => {
                self.strings.insert(string.into(), vec![row]);
                STRING_BYTES + 2 * string.len() as u64
            }
        }
    }
}

/// Gives the bytes that it took: a vector may be half empty, and the column is a third copy.
fn push<T>(pairs: &mut Vec<(T, Row)>, value: T, row: Row) -> u64 {
    pairs.push((value, row));
    3 * size_of::<(T, Row)>() as u64
}

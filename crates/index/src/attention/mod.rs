//! Attention over a collection: over all its points, or over each query's own few.
//!
//! It reads the f32 rows, so a part with lists or a graph and a piece of the tail are all alike.

mod pairs;
mod steps;

use std::sync::Arc;

use sheaf_core::{Bitmap, PointId, Result, check_heads};
use sheaf_kernels::{
    Rows,
    attention::{self, Attention, Partial},
};

use self::steps::Steps;
use crate::{Collection, part::Part};

/// What attends, and how.
#[derive(Clone, Copy)]
pub struct Attend<'a> {
    /// Whole vectors, one after the other. They are used as they are, under `Cosine` too.
    pub queries: &'a [f32],
    /// Each takes an equal slice of queries and keys, and one of values.
    pub heads: usize,
    /// What dot products are multiplied by; finite.
    pub scale: f32,
    /// Where each point's value is found, by its id; `None` if its key is its value.
    pub values: Option<&'a Collection>,
}

impl Collection {
    /// Attention over every point. It fails if one has no value.
    pub fn attend(&self, how: &Attend<'_>) -> Result<Partial> {
        let (queries, value_dimensions) = self.checked(how)?;
        let (parts, values) = (self.snapshot(), how.values.map(Self::snapshot));
        let mut whole = Partial::empty(queries.len(), how.heads, value_dimensions);
        for part in parts.iter() {
            for (block, live) in part.live_blocks() {
                self.halt.check()?;
                let first = block.rows().start as u32;
                let rows = match live.count() == live.rows() {
                    true => Vec::from_iter(first..first + live.rows() as u32),
                    false => Vec::from_iter(live.iter().map(|row| first + row as u32)),
                };
                let key_length = pairs::key_length(&part.table, block.rows(), &rows);
                let own = Attention {
                    queries,
                    heads: how.heads,
                    scale: how.scale,
                    keys: part.table.vectors(),
                    values: part.table.vectors(),
                    key_rows: &rows,
                    value_rows: &rows,
                };
                let Some(values) = &values else {
                    self.attend_in_steps(&own, key_length, &mut whole)?;
                    continue;
                };
                for pairs in pairs::join(&part.table, &rows, values)? {
                    let attention = Attention {
                        values: pairs.values,
                        key_rows: &pairs.key_rows,
                        value_rows: &pairs.value_rows,
                        ..own
                    };
                    self.attend_in_steps(&attention, key_length, &mut whole)?;
                }
            }
        }
        Ok(whole)
    }

    /// Attention of each query over those of its `chosen` points that are here, and the number of
    /// such points. No row serves two queries, so a device would gain nothing.
    pub fn attend_among(
        &self,
        how: &Attend<'_>,
        chosen: &[Vec<PointId>],
    ) -> Result<(Partial, usize)> {
        let (queries, value_dimensions) = self.checked(how)?;
        assert_eq!(chosen.len(), queries.len());
        let (parts, values) = (self.snapshot(), how.values.map(Self::snapshot));
        let step_pairs = steps::precise_pairs(queries.dimensions + value_dimensions, how.heads);
        let each = self.halt.in_turns(chosen.len(), |at| {
            let pairs = pairs::of_ids(&chosen[at], &parts, values.as_deref())?;
            let (values, mut partial) = (
                queries.row(at),
                Partial::empty(1, how.heads, value_dimensions),
            );
            let query = Rows { values, ..queries };
            for pairs in pairs.chunks(step_pairs) {
                self.halt.check()?;
                attention::attend_precisely(query, how.heads, how.scale, pairs, &mut partial);
            }
            Result::Ok((partial, pairs.len()))
        });
        self.halt.check()?;
        let (mut whole, mut found) = (
            Partial::empty(queries.len(), how.heads, value_dimensions),
            0,
        );
        for (at, outcome) in each.into_iter().enumerate() {
            let (partial, count) = outcome?;
            whole.merge_at(at, &partial);
            found += count;
        }
        Ok((whole, found))
    }

    /// A new collection of those of `sorted_ids` that are here now. No row is copied, and later
    /// changes to either do not reach the other.
    pub fn among(&self, sorted_ids: &[PointId]) -> Self {
        let narrow = |part: &Part| {
            let mut words = vec![0; part.live.words().len()];
            for row in part.table.rows_of(sorted_ids) {
                words[row / 64] |= u64::from(part.live.contains(row)) << (row % 64);
            }
            Part {
                live: Arc::new(Bitmap::from_words(part.live.rows(), words)),
                ..part.clone()
            }
        };
        self.with_parts(self.snapshot().iter().map(narrow).collect())
    }

    /// The queries, and the length of a value.
    fn checked<'a>(&self, how: &Attend<'a>) -> Result<(Rows<'a>, usize)> {
        let (values, dimensions) = (how.queries, self.spec.dimensions);
        let value_dimensions = how.values.unwrap_or(self).spec.dimensions;
        check_heads(how.heads, dimensions, value_dimensions)?;
        for query in values.chunks(dimensions) {
            self.spec.check(query)?;
        }
        Ok((Rows { values, dimensions }, value_dimensions))
    }

    /// A device may block, so it is called from this thread and not from the pool.
    fn attend_in_steps(
        &self,
        all: &Attention<'_>,
        key_length: f64,
        whole: &mut Partial,
    ) -> Result<()> {
        let dimensions = all.keys.dimensions;
        let steps = Steps::new(all, key_length, self.device.kind());
        let count = steps.queries(all);
        for (at, values) in all.queries.values.chunks(count * dimensions).enumerate() {
            let queries = Rows { values, dimensions };
            let most = steps.pairs(&Attention { queries, ..*all });
            let pairs = all.key_rows.len();
            let pairs = pairs.div_ceil(pairs.div_ceil(most));
            for (key_rows, value_rows) in
                all.key_rows.chunks(pairs).zip(all.value_rows.chunks(pairs))
            {
                self.halt.check()?;
                let step = Attention {
                    queries,
                    key_rows,
                    value_rows,
                    ..*all
                };
                let partial = attention::attend(self.device.as_ref(), &step, key_length)?;
                whole.merge_at(at * count, &partial);
            }
        }
        Ok(())
    }
}

//! The cases of [`Device::attend`] that every device must pass, and their checker.

use rand::{SeedableRng, rngs::StdRng, seq::SliceRandom};

use super::{Data, Mask};
use crate::{
    Device, Rows,
    attention::{self, Attention, MAX_REACH, Partial, longest},
};

/// One call on seeded data.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Case {
    /// The kind of queries and keys.
    pub data: Data,
    /// Which keys take part.
    pub mask: Mask,
    /// The number of keys.
    pub rows: usize,
    /// The number of queries. The first copies a key.
    pub queries: usize,
    /// The number of heads.
    pub heads: usize,
    /// Numbers of a key in each head.
    pub key_width: usize,
    /// The kind of the values, and their numbers in each head; `None` if they are the keys.
    pub values: Option<(Data, usize)>,
    /// The scale is chosen to give this reach, and has its sign.
    pub reach: f64,
    /// The seed of all its numbers.
    pub seed: u64,
}

/// Every case. They are small enough for an interpreted GPU.
pub fn cases() -> Vec<Case> {
    let mut cases = Vec::new();
    // A device may take one path for a lone query and another for a batch.
    for queries in [1, 19] {
        let mut add = |change: &dyn Fn(&mut Case)| {
            let mut case = Case {
                data: Data::Ordinary,
                mask: Mask::Full,
                rows: 103,
                queries,
                heads: 1,
                key_width: 24,
                values: None,
                reach: 10.0,
                seed: cases.len() as u64,
            };
            change(&mut case);
            cases.push(case);
        };
        for reach in [0.0, -30.0, 250.0, 1e3, -1e6, 1e30] {
            add(&|case| case.reach = reach);
        }
        for data in Data::ALL {
            for reach in [200.0, 1e7] {
                add(&|case| (case.data, case.reach, case.rows) = (data, reach, 55));
            }
        }
        for data in [Data::Huge, Data::Tiny, Data::Zeros, Data::CommonOffset] {
            add(&|case| (case.values, case.reach) = (Some((data, 5)), 1.0));
        }
        for mask in [Mask::Half, Mask::Sparse, Mask::Last, Mask::Empty] {
            add(&|case| case.mask = mask);
            add(&|case| (case.mask, case.values) = (mask, Some((Data::Ordinary, 10))));
        }
        let shapes = [(1, 1, 1), (3, 1, 2), (8, 16, 3), (2, 17, 65), (1, 129, 133)];
        for (heads, key_width, value_width) in shapes.into_iter().chain([(1, 2_051, 9)]) {
            for reach in [10.0, 1e4] {
                add(&|case| {
                    (case.heads, case.key_width, case.reach) = (heads, key_width, reach);
                    case.values = Some((Data::Ordinary, value_width));
                    case.rows = (8_000 / (heads * key_width)).clamp(7, 70);
                });
            }
        }
        add(&|case| (case.heads, case.key_width) = (4, 6));
        for rows in [1, 16, 48, 49, 64, 65, 600] {
            add(&|case| (case.rows, case.key_width) = (rows, 8));
        }
        for more in [2, 6, 15, 32, 51] {
            for reach in [10.0, 400.0] {
                add(&|case| (case.queries, case.reach) = (queries + more, reach));
            }
        }
    }
    cases
}

/// [`Case::check`].
pub fn check(device: &dyn Device, case: &Case) -> Result<(), String> {
    case.check(device)
}

impl Case {
    /// Runs it on `device` as the index would, and says how the result differs from the reference.
    pub fn check(&self, device: &dyn Device) -> Result<(), String> {
        let rng = &mut StdRng::seed_from_u64(self.seed);
        let dimensions = self.heads * self.key_width;
        let keys = self.data.vectors(rng, self.rows, dimensions);
        let mut queries = self.data.vectors(rng, self.queries, dimensions);
        queries[..dimensions].copy_from_slice(&keys[..dimensions]);
        let allowed = self.mask.bitmap(rng, self.rows);
        let key_rows = Vec::from_iter(allowed.iter().map(|row| row as u32));
        let rows = |values| Rows { values, dimensions };
        let mut attention = Attention {
            queries: rows(&queries),
            heads: self.heads,
            scale: 1.0,
            keys: rows(&keys),
            values: rows(&keys),
            key_rows: &key_rows,
            value_rows: &key_rows,
        };
        let (values, mut value_rows);
        if let Some((data, width)) = self.values {
            let dimensions = self.heads * width;
            values = data.vectors(rng, self.rows + 2, dimensions);
            value_rows = Vec::from_iter(key_rows.iter().map(|row| row + 2));
            value_rows.shuffle(rng);
            let values = &values[..];
            (attention.values, attention.value_rows) = (Rows { values, dimensions }, &value_rows);
        }
        let key_length = longest(attention.keys.iter());
        let unscaled = (0..self.queries).map(|query| attention.reach(query, key_length));
        let scale = self.reach / unscaled.fold(f64::MIN_POSITIVE, f64::max);
        attention.scale = (scale as f32).clamp(f32::MIN, f32::MAX);
        let got = attention::attend(device, &attention, key_length);
        let got = got.map_err(|error| error.to_string());
        let compared = got.and_then(|got| compare(&attention, key_length, &got));
        compared.map_err(|why| format!("{self:?} on {}: {why}", device.name()))
    }
}

fn compare(attention: &Attention<'_>, key_length: f64, got: &Partial) -> Result<(), String> {
    let expected = attention::reference(attention);
    let values = attention.value_rows.iter();
    let values = values.flat_map(|&row| attention.values.row(row as usize));
    let largest_value = f64::from(values.fold(f32::MIN_POSITIVE, |a, b| a.max(b.abs())));
    for query in 0..attention.queries.len() {
        if got.has_rows(query) != expected.has_rows(query) {
            return Err(format!(
                "query {query} has rows that it should lack, or lacks them"
            ));
        }
        if !expected.has_rows(query) {
            continue;
        }
        let tolerance = match attention.reach(query, key_length) {
            reach if reach <= MAX_REACH => 2e-6 * (4.0 + reach),
            reach => 2e-7 + 1e-14 * reach,
        };
        let agree = |what: &str, got: f64, expected: f64, unit: f64| {
            let is_near = (got - expected).abs() <= tolerance * unit;
            let failure = || format!("{what} of query {query} is {got}, and not {expected}");
            is_near.then_some(()).ok_or_else(failure)
        };
        for (got, expected) in got.log_sum_exp(query).zip(expected.log_sum_exp(query)) {
            agree("a log-sum-exp", got, expected, 1.0)?;
        }
        for (got, expected) in got.output(query).zip(expected.output(query)) {
            agree("an output", got.into(), expected.into(), largest_value)?;
        }
    }
    Ok(())
}

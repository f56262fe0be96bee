//! Attention: `softmax(scale * q Kᵀ) V`, in one pass over the rows and with no matrix of scores.
//!
//! A [`Device`] works in f32, which is enough while logits are small. [`attend`] gives it the
//! queries for which that is certain, and does the others on the host in f64.
//!
//! On the host, `host` cuts the work into tasks. In f32, `panel` takes many queries and `lone` a
//! few; `precise` is the pass in f64. Every pass gives a [`Partial`], and those merge.

pub(crate) mod host;
mod lone;
mod panel;
mod partial;
mod precise;

use std::{borrow::Cow, ops::Range};

pub use partial::Partial;
pub use precise::attend_precisely;
use sheaf_core::{Error, Result};

use crate::{
    Device, Rows,
    simd::{Level, with_simd},
    wide::sum_over,
};

/// The largest *reach* that is left to f32. A query's reach bounds its logits and every sum on the
/// way to one: it is `|scale|`, times its longest head's length, times the longest key's.
pub const MAX_REACH: f64 = 256.0;

/// Products up to this are far from overflowing an f32.
const MAX_PRODUCT: f64 = 1e30;

/// With fewer queries, the host has answered in about the time that it takes to stage a card's rows.
const CARD_QUERIES: usize = 32;
/// A head whose key and value have fewer numbers between them leaves most of a card's tile idle.
const CARD_WIDTH: usize = 16;

/// Queries, and the pairs of a key and a value that they attend to.
#[derive(Clone, Copy, Debug)]
pub struct Attention<'a> {
    /// As wide as the keys.
    pub queries: Rows<'a>,
    /// Each head takes an equal slice of queries and keys, and one of values.
    pub heads: usize,
    /// What dot products are multiplied by; finite.
    pub scale: f32,
    /// On the host.
    pub keys: Rows<'a>,
    /// On the host.
    pub values: Rows<'a>,
    /// The row of each pair's key, in any order.
    pub key_rows: &'a [u32],
    /// The row of each pair's value.
    pub value_rows: &'a [u32],
}

impl<'a> Attention<'a> {
    /// Refuses shapes that do not fit together, and rows that do not exist.
    pub fn check(&self) -> Result<()> {
        let (keys, values) = (self.keys.dimensions, self.values.dimensions);
        sheaf_core::check_heads(self.heads, keys, values)?;
        let exist = |picked: &[u32], rows: Rows<'_>| {
            let last = picked.iter().copied().reduce(u32::max);
            last.is_none_or(|last| (last as usize) < rows.len())
        };
        let why = if self.queries.dimensions != keys {
            "queries and keys differ in length"
        } else if self.key_rows.len() != self.value_rows.len() {
            "keys and values differ in number"
        } else if !exist(self.key_rows, self.keys) || !exist(self.value_rows, self.values) {
            "a row is out of range"
        } else if !self.scale.is_finite() {
            "the scale is not finite"
        } else {
            return Ok(());
        };
        Err(Error::invalid(format!("cannot attend: {why}")))
    }

    /// The numbers of a query or key that one head takes.
    pub fn key_width(&self) -> usize {
        self.keys.dimensions / self.heads
    }

    /// The numbers of a value that one head takes.
    pub fn value_width(&self) -> usize {
        self.values.dimensions / self.heads
    }

    /// Whether each value is its own key, so that one copy serves as both.
    #[inline]
    pub fn shares_rows(&self) -> bool {
        std::ptr::eq(self.keys.values, self.values.values)
            && self.keys.dimensions == self.values.dimensions
            && std::ptr::eq(self.key_rows, self.value_rows)
    }

    /// The reach of one query, as [`MAX_REACH`] defines it, if no key is longer than `key_length`.
    pub fn reach(&self, query: usize, key_length: f64) -> f64 {
        f64::from(self.scale.abs()) * self.head_length(query) * key_length
    }

    /// Whether a query needs f64 for its logits, if no key is longer than `key_length`.
    pub fn is_steep(&self, key_length: f64) -> bool {
        (0..self.queries.len()).any(|query| self.reach_in_f32(query, key_length) > MAX_REACH)
    }

    /// Whether a card should beat the host, although every row must cross the bus.
    pub fn suits_a_card(&self) -> bool {
        self.queries.len() >= CARD_QUERIES && self.key_width() + self.value_width() >= CARD_WIDTH
    }

    fn head_length(&self, query: usize) -> f64 {
        longest(self.queries.row(query).chunks(self.key_width()))
    }

    /// The reach, or infinity if a product in f32 might overflow before or after it is scaled.
    fn reach_in_f32(&self, query: usize, key_length: f64) -> f64 {
        let (scale, length) = (f64::from(self.scale.abs()), self.head_length(query));
        match scale.max(1.0) * length * key_length.max(1.0) <= MAX_PRODUCT {
            true => scale * length * key_length,
            false => f64::INFINITY,
        }
    }

    fn nothing(&self) -> Partial {
        Partial::empty(self.queries.len(), self.heads, self.values.dimensions)
    }

    #[inline(always)]
    fn pair(&self, at: usize) -> (&'a [f32], &'a [f32]) {
        let (key, value) = (self.key_rows[at] as usize, self.value_rows[at] as usize);
        (self.keys.row(key), self.values.row(value))
    }

    fn piece(&self, queries: Range<usize>, pairs: Range<usize>) -> Self {
        let Rows { values, dimensions } = self.queries;
        let values = &values[queries.start * dimensions..queries.end * dimensions];
        Self {
            queries: Rows { values, dimensions },
            key_rows: &self.key_rows[pairs.clone()],
            value_rows: &self.value_rows[pairs],
            ..*self
        }
    }

    /// Runs `pass` for the `chosen` queries, which ascend, and merges its result into `whole`.
    fn merge_some(
        &self,
        chosen: &[usize],
        whole: &mut Partial,
        pass: impl FnOnce(&Attention<'_>) -> Result<Partial>,
    ) -> Result<()> {
        let values = &match chosen.len() {
            0 => return Ok(()),
            all if all == self.queries.len() => Cow::Borrowed(self.queries.values),
            _ => Vec::from_iter(chosen.iter().map(|&at| self.queries.row(at)))
                .concat()
                .into(),
        };
        let dimensions = self.queries.dimensions;
        let queries = Rows { values, dimensions };
        let some = pass(&Attention { queries, ..*self })?;
        for (at, &query) in chosen.iter().enumerate() {
            whole.merge_query(query, &some, at);
        }
        Ok(())
    }
}

/// The length of the longest of `vectors`; 0 if there is none.
pub fn longest<'a>(vectors: impl Iterator<Item = &'a [f32]>) -> f64 {
    with_simd!(Level::best(), |_simd| {
        let mut most = 0.0_f64;
        for vector in vectors {
            most = most.max(sum_over(vector, vector, |a, b| a * b));
        }
        most.sqrt()
    })
}

/// Attention that is right for any finite numbers, if no key is longer than `key_length`.
pub fn attend(device: &dyn Device, attention: &Attention<'_>, key_length: f64) -> Result<Partial> {
    attention.check()?;
    let is_mild = |&query: &usize| attention.reach_in_f32(query, key_length) <= MAX_REACH;
    let (mild, mut steep): (Vec<_>, Vec<_>) = (0..attention.queries.len()).partition(is_mild);
    let mut whole = attention.nothing();
    attention.merge_some(&mild, &mut whole, |some| device.attend(some))?;
    // Values near the largest f32 overflow their sums.
    for query in mild {
        if !whole.is_finite(query) {
            whole.clear_query(query);
            steep.push(query);
        }
    }
    steep.sort_unstable();
    attention.merge_some(&steep, &mut whole, |some| {
        Ok(host::in_f64(Level::best(), some, key_length))
    })?;
    Ok(whole)
}

/// The definition, in f64 and with every logit in memory: what each pass is checked against.
pub fn reference(attention: &Attention<'_>) -> Partial {
    let (key_width, value_width) = (attention.key_width(), attention.value_width());
    let pairs = Vec::from_iter((0..attention.key_rows.len()).map(|at| attention.pair(at)));
    let mut partial = attention.nothing();
    for (at, query) in attention.queries.iter().enumerate() {
        for (head, query) in query.chunks(key_width).enumerate() {
            let logits = Vec::from_iter(pairs.iter().map(|(key, _)| {
                let terms = query.iter().zip(&key[head * key_width..]);
                let dot: f64 = terms.map(|(&q, &k)| f64::from(q) * f64::from(k)).sum();
                f64::from(attention.scale) * dot
            }));
            let largest = logits.iter().copied().fold(f64::NEG_INFINITY, f64::max);
            let (mut total, mut sums) = (0.0, vec![0.0; value_width]);
            for (logit, (_, value)) in logits.iter().zip(&pairs) {
                let weight = (logit - largest).exp();
                total += weight;
                for (sum, &number) in sums.iter_mut().zip(&value[head * value_width..]) {
                    *sum += weight * f64::from(number);
                }
            }
            partial.absorb(at, head, largest, total, &sums);
        }
    }
    partial
}

//! A request for attention over a collection, and its answer.

use crate::{
    Error, Filter, Result, VectorSpec, check_recall,
    limits::{MAX_ATTENTION_NUMBERS, MAX_K, MAX_QUERIES, MAX_RESULTS, at_most},
};

/// `softmax(scale * q Kᵀ) V` for each query `q`, where `K` is a collection's stored vectors.
#[derive(Clone, Debug, PartialEq)]
pub struct Attention {
    /// They are used as they are, under `Cosine` too.
    pub queries: Vec<Vec<f32>>,
    /// Each head takes an equal slice of queries and keys, and one of values.
    pub heads: usize,
    /// `None` for 1 over the square root of a head's slice of a key.
    pub scale: Option<f32>,
    /// The collection whose vectors of the same ids are `V`; `None` for `K` itself.
    pub values: Option<String>,
    /// The points that take part.
    pub filter: Filter,
    /// Of those, only so many nearest ones of each query take part.
    pub top: Option<usize>,
    /// The recall of that search; `None` for the index's.
    pub recall: Option<f32>,
}

/// The answer to an [`Attention`], query after query.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Attended {
    /// As long as a value.
    pub outputs: Vec<Vec<f32>>,
    /// For each head, the logarithm of the sum of `exp(logit)`. It may be past any f32.
    pub log_sum_exp: Vec<Vec<f64>>,
}

impl Attention {
    /// That of `queries` with one head over all points.
    pub fn of(queries: Vec<Vec<f32>>) -> Self {
        Self {
            queries,
            heads: 1,
            scale: None,
            values: None,
            filter: Filter::default(),
            top: None,
            recall: None,
        }
    }

    /// Checks all but the filter against the limits and both collections, and gives the scale.
    pub fn check(&self, keys: &VectorSpec, value_dimensions: usize) -> Result<f32> {
        check_heads(self.heads, keys.dimensions, value_dimensions)?;
        let count = self.queries.len();
        if count == 0 {
            return Err(Error::invalid("`queries` is empty"));
        }
        at_most("queries in one request", count, MAX_QUERIES)?;
        for (at, query) in self.queries.iter().enumerate() {
            let checked = keys.check(query);
            checked.map_err(|error| error.context(format_args!("query {at}")))?;
        }
        let numbers = count * keys.dimensions.max(value_dimensions);
        at_most(
            "numbers in queries or outputs",
            numbers,
            MAX_ATTENTION_NUMBERS,
        )?;
        if let Some(top) = self.top {
            if top == 0 {
                return Err(Error::invalid("`top` must be at least 1"));
            }
            at_most("nearest points of one query", top, MAX_K)?;
            at_most("nearest points of all queries", count * top, MAX_RESULTS)?;
        }
        self.recall.map_or(Ok(()), check_recall)?;
        let usual = 1.0 / ((keys.dimensions / self.heads) as f64).sqrt();
        match self.scale.unwrap_or(usual as f32) {
            scale if scale.is_finite() => Ok(scale),
            scale => Err(Error::invalid(format!(
                "`scale` is {scale}, which is not a finite 32-bit number"
            ))),
        }
    }
}

/// Checks that keys and values can both be cut into so many `heads`.
pub fn check_heads(heads: usize, key_dimensions: usize, value_dimensions: usize) -> Result<()> {
    for (what, dimensions) in [("keys", key_dimensions), ("values", value_dimensions)] {
        if heads == 0 || !dimensions.is_multiple_of(heads) {
            return Err(Error::invalid(format!(
                "{heads} heads do not divide the {dimensions} dimensions of the {what}"
            )));
        }
    }
    Ok(())
}

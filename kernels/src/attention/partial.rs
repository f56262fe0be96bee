//! Attention over some of the rows, in the form in which it merges with that over others.

/// Numbers of a head before its sums: the largest logit, and the weight.
const LEAD: usize = 2;

/// For each query and head: a logit near the largest, the sum of `exp(logit - largest)`, which is
/// the *weight*, and the sum of those terms times their values. With no rows, all are 0.
#[derive(Clone, Debug, PartialEq)]
pub struct Partial {
    heads: usize,
    value_width: usize,
    numbers: Vec<f64>,
}

impl Partial {
    /// That of no rows. `heads` divides `value_dimensions`.
    pub fn empty(queries: usize, heads: usize, value_dimensions: usize) -> Self {
        Self {
            heads,
            value_width: value_dimensions / heads,
            numbers: vec![0.0; queries * (heads * LEAD + value_dimensions)],
        }
    }

    /// The number of queries.
    pub fn queries(&self) -> usize {
        self.numbers.len() / self.query_numbers()
    }

    /// Takes in more rows of one query and head. A `weight` of 0 stands for no rows.
    #[inline(always)]
    pub fn absorb<T: Copy + Into<f64>>(
        &mut self,
        query: usize,
        head: usize,
        largest: f64,
        weight: f64,
        sums: &[T],
    ) {
        assert!(head < self.heads && sums.len() == self.value_width);
        if weight == 0.0 {
            return;
        }
        let length = LEAD + self.value_width;
        let ours = &mut self.numbers[(query * self.heads + head) * length..][..length];
        let (kept, taken) = if ours[1] == 0.0 {
            ours[0] = largest;
            (0.0, 1.0)
        } else if largest > ours[0] {
            let before = std::mem::replace(&mut ours[0], largest);
            ((before - largest).exp(), 1.0)
        } else {
            (1.0, (largest - ours[0]).exp())
        };
        ours[1] = ours[1] * kept + weight * taken;
        for (ours, &theirs) in ours[LEAD..].iter_mut().zip(sums) {
            *ours = *ours * kept + theirs.into() * taken;
        }
    }

    /// Takes in the rows of `other`, which has the same shape.
    pub fn merge(&mut self, other: &Self) {
        assert_eq!(self.numbers.len(), other.numbers.len());
        self.merge_at(0, other);
    }

    /// The same, where `other` is of the queries from `first` on.
    pub fn merge_at(&mut self, first: usize, other: &Self) {
        (0..other.queries()).for_each(|at| self.merge_query(first + at, other, at));
    }

    pub(super) fn merge_query(&mut self, query: usize, other: &Self, theirs: usize) {
        for (head, numbers) in other.heads_of(theirs).enumerate() {
            self.absorb(query, head, numbers[0], numbers[1], &numbers[LEAD..]);
        }
    }

    /// Whether `query` has met a row.
    pub fn has_rows(&self, query: usize) -> bool {
        self.heads_of(query).all(|head| head[1] > 0.0)
    }

    /// The weighted mean of the values, head after head, for a query that has rows.
    pub fn output(&self, query: usize) -> impl Iterator<Item = f32> {
        // Rounding may take a mean of the largest f32 just past it.
        let mean = |sum: f64, weight: f64| ((sum / weight) as f32).clamp(f32::MIN, f32::MAX);
        let heads = self.heads_of(query);
        heads.flat_map(move |head| head[LEAD..].iter().map(move |&sum| mean(sum, head[1])))
    }

    /// For each head, the logarithm of the sum of `exp(logit)`; minus infinity with no rows.
    pub fn log_sum_exp(&self, query: usize) -> impl Iterator<Item = f64> {
        self.heads_of(query).map(|head| head[0] + head[1].ln())
    }

    /// All that it holds, in an order that is fixed, since workers send it to each other: query
    /// after query and head after head, the largest logit, the weight and the sums.
    pub fn numbers(&self) -> &[f64] {
        &self.numbers
    }

    /// One of the same shape that holds `numbers`, if there are as many.
    pub fn with_numbers(&self, numbers: Vec<f64>) -> Option<Self> {
        (numbers.len() == self.numbers.len()).then_some(Self { numbers, ..*self })
    }

    /// Forgets every row.
    pub fn clear(&mut self) {
        self.numbers.fill(0.0);
    }

    pub(super) fn clear_query(&mut self, query: usize) {
        let length = self.query_numbers();
        self.numbers[query * length..][..length].fill(0.0);
    }

    pub(super) fn is_finite(&self, query: usize) -> bool {
        let numbers = self.of_query(query).iter();
        numbers.fold(true, |all, number| all & number.is_finite())
    }

    fn query_numbers(&self) -> usize {
        self.heads * (LEAD + self.value_width)
    }

    fn of_query(&self, query: usize) -> &[f64] {
        &self.numbers[query * self.query_numbers()..][..self.query_numbers()]
    }

    fn heads_of(&self, query: usize) -> impl Iterator<Item = &[f64]> {
        self.of_query(query).chunks_exact(LEAD + self.value_width)
    }
}

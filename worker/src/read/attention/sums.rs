//! Attention over some workers' rows, as a value that the ring reduces.

use bytes::{Buf, BufMut, Bytes};
use sheaf_collective::Reduction;
use sheaf_kernels::attention::Partial;
use sheaf_proto::v1::Attend;

#[derive(Clone, Debug, PartialEq)]
pub(super) struct Sums {
    pub partial: Partial,
    /// The points that were attended to, once for each query.
    pub points: u64,
}

impl Sums {
    /// Those of a worker that holds no shard.
    pub fn empty(attend: &Attend) -> Self {
        let (queries, heads) = (attend.query_count as usize, attend.heads as usize);
        Self {
            partial: Partial::empty(queries, heads, attend.value_dimensions as usize),
            points: 0,
        }
    }
}

/// The points, and then the partial's numbers. They stay f64, since a huge logit needs every bit.
impl Reduction for Sums {
    const NAME: &str = "log-sum-exp";

    fn encode(&self) -> Bytes {
        let numbers = self.partial.numbers();
        let mut bytes = Vec::with_capacity(size_of::<u64>() + size_of_val(numbers));
        bytes.put_u64_le(self.points);
        numbers.iter().for_each(|&number| bytes.put_f64_le(number));
        bytes.into()
    }

    fn combine(&mut self, mut other: Bytes) -> Result<(), String> {
        let mismatch = "its sums are for other queries";
        let points = other.try_get_u64_le().map_err(|_| mismatch)?;
        let (numbers, []) = other.as_chunks() else {
            return Err(mismatch.into());
        };
        let numbers = numbers.iter().map(|bytes| f64::from_le_bytes(*bytes));
        let theirs = self.partial.with_numbers(numbers.collect());
        self.partial.merge(&theirs.ok_or(mismatch)?);
        self.points += points;
        Ok(())
    }

    fn clear(&mut self) {
        self.partial.clear();
        self.points = 0;
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn sums_merge_through_their_encoding_and_a_cut_one_is_refused() {
        let of = |logit: f64, weight: f64, sum: f32| {
            let mut partial = Partial::empty(1, 1, 1);
            partial.absorb(0, 0, logit, weight, &[sum]);
            let points = weight as u64;
            Sums { partial, points }
        };
        let mut merged = of(0.0, 0.0, 0.0);
        for other in [of(-1e90, 1.0, 2.0), of(0.0, 0.0, 0.0), of(-1e90, 3.0, 18.0)] {
            merged.combine(other.encode()).unwrap();
        }
        assert_eq!(merged, of(-1e90, 4.0, 20.0));
        let whole = merged.encode();
        for length in 0..whole.len() {
            assert!(merged.combine(whole.slice(..length)).is_err());
        }
    }
}

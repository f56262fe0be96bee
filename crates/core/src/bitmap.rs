//! The set of rows that may answer a query.

/// One bit to a row. Deletes, overwrites and shards that have left all end up here.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Bitmap {
    words: Vec<u64>,
    rows: usize,
    count: usize,
}

impl Bitmap {
    /// A bitmap in which each of `rows` rows may answer.
    pub fn full(rows: usize) -> Self {
        let mut words = vec![u64::MAX; rows / 64];
        if !rows.is_multiple_of(64) {
            words.push((1 << (rows % 64)) - 1);
        }
        let count = rows;
        Self { words, rows, count }
    }

    /// The number of rows, set or not.
    pub fn rows(&self) -> usize {
        self.rows
    }

    /// The number of rows that may answer.
    pub fn count(&self) -> usize {
        self.count
    }

    /// Whether `row` may answer. A row past the end may not.
    #[inline]
    pub fn contains(&self, row: usize) -> bool {
        let word = self.words.get(row / 64);
        word.is_some_and(|word| word >> (row % 64) & 1 == 1)
    }

    /// Masks `row`.
    pub fn remove(&mut self, row: usize) {
        if self.contains(row) {
            self.words[row / 64] &= !(1 << (row % 64));
            self.count -= 1;
        }
    }

    /// The rows that may answer in both, which have equally many.
    pub fn intersection(&self, other: &Self) -> Self {
        assert_eq!(self.rows, other.rows);
        let pairs = self.words.iter().zip(&other.words);
        let words: Vec<u64> = pairs.map(|(a, b)| a & b).collect();
        let count = words.iter().map(|word| word.count_ones() as usize).sum();
        let rows = self.rows;
        Self { words, rows, count }
    }

    /// Adds a row at the end.
    pub fn push(&mut self, allowed: bool) {
        if self.rows.is_multiple_of(64) {
            self.words.push(0);
        }
        self.words[self.rows / 64] |= u64::from(allowed) << (self.rows % 64);
        self.rows += 1;
        self.count += usize::from(allowed);
    }

    /// The bits: row `r` is bit `r % 64` of word `r / 64`. Bits past the last row are 0.
    pub fn words(&self) -> &[u64] {
        &self.words
    }

    /// The rows that may answer, ascending.
    pub fn iter(&self) -> impl Iterator<Item = usize> + '_ {
        self.words.iter().enumerate().flat_map(|(at, &word)| {
            let without_lowest = |bits: &u64| Some(bits & (bits - 1)).filter(|&rest| rest != 0);
            std::iter::successors(Some(word).filter(|&bits| bits != 0), without_lowest)
                .map(move |bits| at * 64 + bits.trailing_zeros() as usize)
        })
    }
}

impl FromIterator<bool> for Bitmap {
    fn from_iter<I: IntoIterator<Item = bool>>(rows: I) -> Self {
        let mut bitmap = Self::full(0);
        rows.into_iter().for_each(|allowed| bitmap.push(allowed));
        bitmap
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn masking_and_collecting_agree_at_word_boundaries() {
        for rows in [0, 1, 63, 64, 65, 128, 130] {
            let mut masked = Bitmap::full(rows);
            for row in (0..rows + 5).step_by(3).chain([0]) {
                masked.remove(row);
            }
            let expected: Vec<usize> = (0..rows).filter(|row| row % 3 != 0).collect();
            assert_eq!(masked, (0..rows).map(|row| row % 3 != 0).collect());
            assert_eq!(masked.iter().collect::<Vec<_>>(), expected);
            assert_eq!(masked.count(), expected.len());
        }
    }
}

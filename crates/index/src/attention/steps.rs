//! The size of an attention's steps. Between two, a scan gets the pool and a halt is seen.
//!
//! A *pairing* is one query with one pair of a key and a value.

use sheaf_core::memory::DeviceKind;
use sheaf_kernels::attention::Attention;

/// Products of two numbers in one step, for each thread: a few milliseconds.
const THREAD_PRODUCTS: usize = 1 << 28;
/// The same for a card. It is no more, since the host redoes the step if its sums overflow.
const CARD_PRODUCTS: usize = 1 << 31;
/// Queries of a step on the host, if it has the time: whole panels.
const PANEL_QUERIES: usize = 64;
const MAX_QUERIES: usize = 1024;
/// With so many pairs, a step's work outweighs laying out its queries and merging its result.
const AMPLE_PAIRS: usize = 2048;
/// Rather than leave a thread fewer pairs, a step takes fewer queries.
const THREAD_PAIRS: usize = 64;
/// Pairs that a step has however long they are. No pass is quicker for fewer.
const MIN_PAIRS: usize = 16;
/// Reading a number from memory takes about as long as so many products.
const PRODUCTS_TO_READ: usize = 8;
/// The same for the softmax of one logit.
const PRODUCTS_TO_WEIGH: usize = 24;
/// A step with queries that need f64 is so many times shorter, since it may be that much slower.
const F64_SLOWDOWN: usize = 8;

pub struct Steps {
    thread_pairings: usize,
    threads: usize,
    /// `None` if there is no card, or if it would leave queries to f64.
    card_pairings: Option<usize>,
}

impl Steps {
    pub fn new(all: &Attention<'_>, key_length: f64, device: DeviceKind) -> Self {
        let products = pairing_products(all.keys.dimensions + all.values.dimensions, all.heads);
        let is_steep = all.is_steep(key_length);
        let has_card = device == DeviceKind::Gpu && !is_steep;
        Self {
            thread_pairings: THREAD_PRODUCTS / products / if is_steep { F64_SLOWDOWN } else { 1 },
            threads: rayon::current_num_threads(),
            card_pairings: has_card.then_some(CARD_PRODUCTS / products),
        }
    }

    /// The most queries of a step.
    pub fn queries(&self, all: &Attention<'_>) -> usize {
        let most = match self.card_pairings.filter(|_| all.suits_a_card()) {
            // The least crosses the bus with as many queries as pairs.
            Some(pairings) => pairings.isqrt(),
            None => {
                let panels = self.thread_pairings * self.threads / AMPLE_PAIRS / PANEL_QUERIES;
                (panels.max(1) * PANEL_QUERIES).min(self.thread_pairings / THREAD_PAIRS)
            }
        };
        match most.clamp(1, MAX_QUERIES) {
            // These fill whole registers.
            few @ ..PANEL_QUERIES => 1 << few.ilog2(),
            many => many - many % PANEL_QUERIES,
        }
    }

    /// The most pairs of a step with the queries of `some`.
    pub fn pairs(&self, some: &Attention<'_>) -> usize {
        let on_card = self.card_pairings.filter(|_| some.suits_a_card());
        let pairings = on_card.unwrap_or(self.thread_pairings * self.threads);
        (pairings / some.queries.len().max(PRODUCTS_TO_READ)).max(MIN_PAIRS)
    }
}

/// The same for one query in f64 on one thread, where a key and a value have `numbers` together.
pub fn precise_pairs(numbers: usize, heads: usize) -> usize {
    (THREAD_PRODUCTS / F64_SLOWDOWN / pairing_products(numbers, heads)).max(MIN_PAIRS)
}

fn pairing_products(numbers: usize, heads: usize) -> usize {
    numbers + PRODUCTS_TO_WEIGH * heads
}

#[cfg(test)]
mod tests {
    use sheaf_kernels::Rows;

    use super::*;

    /// The queries and pairs of a step on one thread, for `count` queries of ones.
    fn step(device: DeviceKind, count: usize, shape: [usize; 2], key_length: f64) -> [usize; 2] {
        let [dimensions, heads] = shape;
        let values = &vec![1.0; count * dimensions];
        let rows = Rows { values, dimensions };
        let all = Attention {
            queries: rows,
            heads,
            scale: 1.0,
            keys: rows,
            values: rows,
            key_rows: &[],
            value_rows: &[],
        };
        let steps = Steps {
            threads: 1,
            ..Steps::new(&all, key_length, device)
        };
        let count = steps.queries(&all).min(count);
        let values = &values[..count * dimensions];
        let queries = Rows { values, dimensions };
        [count, steps.pairs(&Attention { queries, ..all })]
    }

    #[test]
    fn no_number_of_heads_takes_a_step_past_its_budget() {
        for heads in [1, 128, 1_536, 65_536] {
            for (key_length, slowdown) in [(1.0, 1), (1e6, F64_SLOWDOWN)] {
                let [queries, pairs] = step(DeviceKind::Cpu, 64, [heads, heads], key_length);
                let products = queries * pairs * pairing_products(2 * heads, heads) * slowdown;
                assert!(products <= THREAD_PRODUCTS, "{heads}: {queries} x {pairs}");
            }
        }
    }

    #[test]
    fn a_card_gets_each_row_once_and_what_it_leaves_goes_in_the_steps_of_the_host() {
        assert_eq!(step(DeviceKind::Gpu, 1_024, [128, 1], 1.0), [1_024, 7_489]);
        for (count, heads, key_length) in [(31, 1, 1.0), (1_024, 32, 1.0), (1_024, 1, 1e6)] {
            let on = |device| step(device, count, [128, heads], key_length);
            assert_eq!(on(DeviceKind::Gpu), on(DeviceKind::Cpu));
        }
    }
}

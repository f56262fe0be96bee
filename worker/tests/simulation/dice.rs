//! The one source of chance. A run keeps to one thread, whose generator its seed starts.

use std::{cell::RefCell, ops::RangeInclusive, time::Duration};

use rand::{Rng, SeedableRng, rngs::Xoshiro256PlusPlus};

thread_local! {
    static DICE: RefCell<Xoshiro256PlusPlus> = RefCell::new(Xoshiro256PlusPlus::seed_from_u64(0));
}

pub fn seed(seed: u64) {
    DICE.set(Xoshiro256PlusPlus::seed_from_u64(seed));
}

pub fn any() -> u64 {
    DICE.with_borrow_mut(Rng::next_u64)
}

pub fn within(range: RangeInclusive<u64>) -> u64 {
    range.start() + any() % (range.end() - range.start() + 1)
}

pub fn below(bound: usize) -> usize {
    (any() % bound as u64) as usize
}

/// From 0 up to, but not including, 1.
pub fn fraction() -> f64 {
    (any() >> 11) as f64 / (1u64 << 53) as f64
}

pub fn chance(probability: f64) -> bool {
    probability > 0.0 && fraction() < probability
}

/// A time in which each order of magnitude is as likely as any other.
pub fn millis(range: RangeInclusive<u64>) -> Duration {
    let (low, high) = (*range.start() as f64, *range.end() as f64 + 1.0);
    Duration::from_millis((low * (high / low).powf(fraction())) as u64)
}

/// A rate for one seed: half of all seeds go without, and the rest get up to `most`.
pub fn intensity(most: f64) -> f64 {
    match chance(0.5) {
        true => most * 0.05f64.powf(fraction()),
        false => 0.0,
    }
}

pub fn pick<T: Clone>(options: &[T]) -> Option<T> {
    (!options.is_empty()).then(|| options[below(options.len())].clone())
}

pub fn one_of<T: Clone, const N: usize>(options: [T; N]) -> T {
    options[below(N)].clone()
}

/// One of `options`, by their weights; `None` if all are 0.
pub fn weighted<T: Copy>(options: &[(T, f64)]) -> Option<T> {
    let mut left = fraction() * options.iter().map(|(_, weight)| weight).sum::<f64>();
    let found = options.iter().find(|(_, weight)| {
        left -= weight;
        left < 0.0
    });
    found.map(|&(option, _)| option)
}

pub fn shuffle<T>(items: &mut [T]) {
    for at in 1..items.len() {
        items.swap(at, below(at + 1));
    }
}

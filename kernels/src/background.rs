//! Threads whose work comes after queries.
//!
//! Every long loop calls [`give_way`] a few times in each tenth of a millisecond. On most threads that
//! does nothing. What it does on the others is up to whoever marked them, who also has the clock.

use std::cell::Cell;

thread_local! {
    static GIVE_WAY: Cell<Option<fn()>> = const { Cell::new(None) };
}

/// Marks this thread for good. `give_way` returns when its work may go on.
pub fn enter(give_way: fn()) {
    GIVE_WAY.set(Some(give_way));
}

/// Whether this thread is marked.
pub fn is_current() -> bool {
    GIVE_WAY.get().is_some()
}

/// [`give_way`] at one `step` in 256, for loops whose steps take nanoseconds.
#[inline]
pub fn give_way_at(step: usize) {
    if step.is_multiple_of(256) {
        give_way();
    }
}

/// Lets queries go first, if this thread is marked. Hold no lock that they need across it.
#[inline]
pub fn give_way() {
    if let Some(give_way) = GIVE_WAY.get() {
        give_way();
    }
}

//! The checkers. Each holds one kind of fact against the model, and knows nothing of the faults.
//!
//! They run as things happen, so a trace ends at the first broken promise.

pub mod errors;
pub mod log;
pub mod objects;
pub mod reads;
pub mod snapshots;
pub mod workers;
pub mod writes;

/// Fails the enclosing check with a message, unless a condition holds.
macro_rules! demand {
    ($condition:expr, $($message:tt)*) => {
        if !$condition {
            return Err(format!($($message)*));
        }
    };
}
pub(crate) use demand;

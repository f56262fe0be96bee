//! The JSON of Qdrant's requests and answers.
//!
//! Every struct denies unknown fields. Some fields are checked and never read: either they must
//! be empty, or they tune something that Sheaf has no need of.

pub mod collection;
mod keys;
pub mod point;
pub mod query;
pub mod selection;
mod shapes;
pub mod snapshot;
mod tuning;

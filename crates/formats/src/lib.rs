//! Vector files in and out: [`open`] reads any of them, and a [`Writer`] writes them.
//!
//! Readers stream, so a file may be larger than memory, and they trust nothing in it. This crate
//! is synchronous and knows no network: a bucket's object is just another [`Input`].

pub mod edges;
mod error;
mod format;
mod input;
pub mod json;
pub mod npy;
mod read;
mod write;

pub use error::{Error, Place, Result};
pub use format::Format;
pub use input::{Input, Ranges};
pub use read::{About, Batch, Options, Reader, derived_id, id_of_text, open, parse_vector};
pub use write::Writer;

//! The command line's client of Qdrant's REST API, which Sheaf and other servers speak.
//!
//! It has what moving points in and out needs: bounded retries, pages that adapt to the size of
//! the points, and payloads that keep their text.

mod collection;
mod endpoint;
mod filter;
mod http;
mod jobs;
mod pages;
mod point;
mod retry;

pub use collection::{Collection, Description, Vector};
pub use endpoint::Endpoint;
pub use filter::Filter;
pub use http::{Client, Failure, Request};
pub use pages::Pages;
pub use point::{Found, json_upsert};
pub use reqwest::{Method, StatusCode, Url};
pub use retry::Patience;

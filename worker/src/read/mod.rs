//! The path of a read.
//!
//! `query` checks a request, `batch` gathers concurrent queries, `route` picks who answers
//! for each shard, `retry` picks again after a failure, `ring` asks them, and `holder` answers for
//! one worker. `hits` is what the ring reduces. `fetch` gets the winners'
//! vectors and payloads, within the bounds of `size`.

mod batch;
mod fetch;
mod hits;
mod holder;
mod query;
mod retry;
mod ring;
mod route;
mod size;

pub(crate) use batch::QueryQueue;
pub(crate) use size::AnswerMemory;

//! The path of a read.
//!
//! **What is meant.** `check` holds a request against the limits, `targets` turns its points into
//! vectors, and a `ranker` and a `sieve` then say which points come first. `query`, `groups`,
//! `scroll` and `tally` are the kinds of read; `examples` and `diverse` hold their arithmetic.
//!
//! **How it is asked.** Nearest queries wait in a `queue` for a `batch`, which `ring` takes to the
//! holders; `hits` is what the ring reduces. Any other read is a `question`, whose answers the asker
//! merges. `route` picks who answers for each shard, `retry` picks again after a failure, and
//! `holder` answers for one worker. A `training` reads a sample of every shard, and is routed alike.
//! So is `attention`, whose sums the ring reduces.
//!
//! **Where it goes.** `balance` puts the rings in order, `hedge` sends a late batch to a second one, and
//! `workload` records what batches took.
//!
//! **What is returned.** `fetch` gets the winners' vectors and payloads, within the bounds of `size`,
//! and `dress` makes sure that those versions still deserve their places.

mod attention;
mod balance;
mod batch;
mod check;
mod diverse;
mod dress;
mod examples;
mod fetch;
mod groups;
mod hedge;
mod hits;
mod holder;
mod query;
mod question;
mod queue;
mod ranker;
mod retry;
mod ring;
mod route;
mod scroll;
mod sieve;
mod size;
mod tally;
mod targets;
mod training;
mod workload;

pub(crate) use attention::AttentionRoom;
pub(crate) use balance::Balancer;
pub(crate) use batch::{QUERY_LANES, QueryQueue};
pub(crate) use holder::{ring_error, was_dropped};
pub(crate) use size::AnswerMemory;
pub(crate) use workload::Workload;

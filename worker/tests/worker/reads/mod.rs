//! Every kind of read: against a naive model, while things change, and past its limits.

mod attention;
mod batches;
mod changes;
mod listing;
mod model;
mod ranking;
mod refusals;
mod slow;

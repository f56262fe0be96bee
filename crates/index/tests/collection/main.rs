//! A collection against a brute-force model, on a device and a disk that misbehave.

mod concurrency;
mod device;
mod failures;
mod model;
mod operations;
mod shards;

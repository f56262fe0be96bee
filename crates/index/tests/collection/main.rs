//! A collection against a brute-force model, on a device and a disk that misbehave.

mod approximate;
mod attention;
mod concurrency;
mod device;
mod failures;
mod filters;
mod frozen;
mod hnsw;
mod indexes;
mod ivf;
mod model;
mod naive;
mod operations;
mod random;
mod shards;

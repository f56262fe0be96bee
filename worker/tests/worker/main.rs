//! Whole clusters of real workers, on a network, a store and a clock that the test controls.

mod aliases;
mod balance;
mod cluster;
mod edits;
mod failures;
mod folklore;
mod format;
mod gpu_buffers;
mod graphs;
mod grpc;
mod hnsw;
mod ivf;
mod jobs;
mod moves;
mod network;
mod owners;
mod queries;
mod reads;
mod replicas;
mod snapshots;
mod sources;
mod store;
mod tls;
mod upkeep;
mod writes;

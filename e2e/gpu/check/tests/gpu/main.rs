//! The CUDA kernels and their host code, on the simulated GPU.

mod collection;
mod device;
mod graphs;
mod host_rows;
mod journal;
mod lists;
mod priority;
mod program;

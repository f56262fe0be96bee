//! Benchmarks of the code that serves.

mod collective;
mod dataset;
mod load;
// These are public for the tests alone.
#[doc(hidden)]
pub mod search;
#[doc(hidden)]
pub mod serve;
#[doc(hidden)]
pub mod suite;

pub use collective::Collective;
pub use load::Load;
pub use search::{Graphs, Report, Search};
pub use serve::Serve;
use suite::Kind;
pub use suite::Suite;

/// What `sheaf bench` can measure.
#[derive(clap::Subcommand)]
pub enum Command {
    /// Time exact search of 10,000 made-up vectors of 128 dimensions
    Quick(Suite),
    /// Time exact search under each metric
    Distance(Suite),
    /// Build an HNSW index, and measure its recall and speed
    Hnsw(Suite),
    /// Time the forward pass of a GCN, a GraphSAGE and a GAT layer
    Gnn(Suite),
    /// Build an IVF index with each kind of codes, and measure its recall, speed and size
    Quantization(Suite),
    /// Time exact search on the GPU, and on the CPU beside it. Without a GPU it fails
    Cuda(Suite),
    /// Run distance, hnsw, quantization and gnn, and cuda if there is a GPU
    Full(Suite),
    /// Offer the benchmarks above over HTTP, with no key
    Serve(Serve),
    /// Measure recall and speed of search for the 10 nearest rows, in this process
    Search(Search),
    /// Query a running index at a fixed concurrency or rate
    Load(Box<Load>),
    /// Time an f32 sum allreduce between processes on this machine
    Collective(Collective),
}

impl Command {
    /// Runs the benchmark, and prints its report.
    pub fn run(self) -> anyhow::Result<()> {
        self.run_into(&mut std::io::stdout())
    }

    /// The same, but the benchmarks on made-up vectors write their report to `out`.
    pub fn run_into(self, out: &mut dyn std::io::Write) -> anyhow::Result<()> {
        match self {
            Self::Quick(suite) => suite.run(Kind::Quick, out),
            Self::Distance(suite) => suite.run(Kind::Distance, out),
            Self::Hnsw(suite) => suite.run(Kind::Hnsw, out),
            Self::Gnn(suite) => suite.run(Kind::Gnn, out),
            Self::Quantization(suite) => suite.run(Kind::Quantization, out),
            Self::Cuda(suite) => suite.run(Kind::Cuda, out),
            Self::Full(suite) => suite.run(Kind::Full, out),
            Self::Serve(serve) => serve.run(),
            Self::Search(search) => search.run(),
            Self::Load(load) => load.run(),
            Self::Collective(collective) => collective.run(),
        }
    }
}

/// The form of a report.
#[derive(Clone, Copy, Debug, clap::ValueEnum)]
enum Output {
    Text,
    Json,
}

//! The seam between index code and hardware.

use std::sync::Arc;

use sheaf_core::{Bitmap, Error, Metric, Result, memory::DeviceKind};

use crate::{
    attention::{Attention, Partial},
    dense::Product,
    edges::{Aggregation, Total},
    graph::{HeldGraph, Links, Nodes},
    lists::{HeldLists, Lists},
};

/// Candidates that the queries of one scan may hold between them, beyond twice k for each. This
/// bounds its memory.
pub(crate) const SCAN_CANDIDATES: usize = 16 << 20;

/// Vectors of one length, one after the other. All numbers are finite.
#[derive(Clone, Copy, Debug)]
pub struct Rows<'a> {
    /// The numbers; a whole number of rows.
    pub values: &'a [f32],
    /// Numbers in a row; at least 1.
    pub dimensions: usize,
}

impl<'a> Rows<'a> {
    /// The number of rows.
    pub fn len(&self) -> usize {
        self.values.len() / self.dimensions
    }

    /// Whether there is no row.
    pub fn is_empty(&self) -> bool {
        self.values.is_empty()
    }

    /// One row.
    pub fn row(&self, row: usize) -> &'a [f32] {
        &self.values[row * self.dimensions..][..self.dimensions]
    }

    /// Every row, in order.
    pub fn iter(&self) -> std::slice::ChunksExact<'a, f32> {
        self.values.chunks_exact(self.dimensions)
    }
}

/// The rows that a scan could not rule out for one query.
///
/// It holds every allowed row whose true distance is at most the k-th smallest, ties included,
/// and no masked row.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Shortlist {
    /// These rows, each once, in any order.
    Rows(Vec<u32>),
    /// The error bound ruled out too little: score every allowed row.
    All,
}

/// A processor, and the memory that it scans.
pub trait Device: Send + Sync {
    /// Whether it is a CPU or a GPU.
    fn kind(&self) -> DeviceKind;

    /// A name for people: the card's model, or the SIMD level.
    fn name(&self) -> String;

    /// The card's UUID as NVML writes it (`GPU-…`); `None` for a CPU.
    fn uuid(&self) -> Option<String>;

    /// The bytes that live [`Codes`], [`HeldLists`] and [`HeldGraph`]s take on it, with what its
    /// allocator rounds them up by.
    fn held_bytes(&self) -> u64;

    /// A failure that only a new process can mend, once an operation has met one.
    fn fault(&self) -> Option<Error> {
        None
    }

    /// Makes low-precision codes of `rows` and keeps them on the device until they are dropped.
    ///
    /// Under `Cosine` the rows are already normalised. A device without room answers
    /// [`sheaf_core::ErrorKind::Full`].
    fn encode(&self, metric: Metric, rows: Rows<'_>) -> Result<Box<dyn Codes>>;

    /// Keeps `lists` on the device until they are dropped, or answers [`sheaf_core::ErrorKind::Full`].
    fn hold(&self, lists: Lists) -> Result<Box<dyn HeldLists>>;

    /// The same for a graph. Both are of the same rows. A device with memory of its own keeps neither.
    fn hold_graph(&self, nodes: &Arc<Nodes>, links: &Arc<Links>) -> Result<Box<dyn HeldGraph>>;

    /// Attention in f32, over rows on the host. It holds nothing afterwards.
    ///
    /// [`crate::attention::attend`] calls it for the queries that f32 is enough for. By default the
    /// host's cores do the work.
    fn attend(&self, attention: &Attention<'_>) -> Result<Partial> {
        crate::Cpu::new().attend(attention)
    }

    /// Writes `product` to `out`, row after row. All are on the host, which by default does the work.
    fn multiply(&self, product: &Product<'_>, out: &mut [f32]) -> Result<()> {
        crate::Cpu::new().multiply(product, out)
    }

    /// Folds `aggregation` into `out` and, under a softmax, `totals`. The same holds of the host.
    fn aggregate(
        &self,
        aggregation: &Aggregation<'_>,
        out: &mut [f32],
        totals: &mut [Total],
    ) -> Result<()> {
        crate::Cpu::new().aggregate(aggregation, out, totals)
    }
}

/// An immutable body of rows on a [`Device`].
pub trait Codes: Send + Sync {
    /// The bytes that it asked the device for.
    fn bytes(&self) -> u64;

    /// Shortlists the `k` nearest of the `allowed` rows, for each of `queries`.
    fn scan(&self, queries: Rows<'_>, k: usize, allowed: &Bitmap) -> Result<Vec<Shortlist>>;

    /// About how long a scan for so many `queries` takes, to weigh against [`crate::Ranker::nanos`].
    /// Codes that do not say are always scanned.
    fn scan_nanos(&self, _queries: usize, _allowed: &Bitmap) -> f64 {
        0.0
    }
}

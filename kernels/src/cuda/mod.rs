//! The work of an NVIDIA card. `docs/gpu.md` explains the methods; the kernels are in `cuda/`.
//!
//! The driver is found at run time, so this builds and links on any machine.

#![allow(unsafe_code)]

mod arguments;
mod array;
mod attention;
mod bounds;
mod budget;
mod card;
mod dense;
mod driver;
mod edges;
mod encode;
mod frame;
mod graph;
mod lists;
mod memory;
mod module;
mod pipeline;
mod plan;
mod round;
mod scan;
mod stream;
mod workspace;

use std::sync::{
    Arc,
    atomic::{AtomicU64, Ordering::SeqCst},
};

pub use array::Array;
pub use module::Target;
use sheaf_core::{Bitmap, Error, Metric, Result, memory::DeviceKind};

use self::{card::Card, encode::Part, graph::GpuGraph, lists::GpuLists, pipeline::check_width};
use crate::{
    Codes, Cpu, Device, Rows, Shortlist,
    attention::{Attention, Partial},
    dense::Product,
    edges::{Aggregation, Total},
    graph::{HeldGraph, Links, Nodes},
    lists::{HeldLists, Lists},
};

/// An NVIDIA card of compute capability 7.5 or later.
///
/// A process may open one card many times. Each `Gpu` counts its own codes, and they share the
/// card's kernels, streams and scratch memory.
pub struct Gpu {
    card: Arc<Card>,
    held_bytes: Arc<AtomicU64>,
    /// Whether work that the bus would slow down is left to the host.
    weighs_the_bus: bool,
}

impl Gpu {
    /// The number of cards that this process can see; 0 where there is no driver that works.
    pub fn count() -> usize {
        driver::device_count().unwrap_or(0)
    }

    /// Opens a card, with the newest kernels that it can run.
    pub fn open(ordinal: usize) -> Result<Self> {
        Card::shared(ordinal, None).map(Self::on)
    }

    /// Opens a card with the kernels for `target`, so that a new card can test an old one's.
    pub fn open_as(ordinal: usize, target: Target) -> Result<Self> {
        Card::shared(ordinal, Some(target)).map(Self::on)
    }

    fn on(card: Arc<Card>) -> Self {
        Self {
            card,
            held_bytes: Arc::default(),
            weighs_the_bus: true,
        }
    }

    /// The same card, which attends and aggregates even where the host should be quicker. It is for
    /// testing and timing those kernels.
    pub fn card_only(&self) -> Self {
        Self {
            card: self.card.clone(),
            held_bytes: self.held_bytes.clone(),
            weighs_the_bus: false,
        }
    }

    /// The kernels that it runs.
    pub fn target(&self) -> Target {
        self.card.target
    }

    /// Takes `bytes` of the card's memory, filled with zeros. They count as held.
    pub fn allocate(&self, bytes: usize) -> Result<Array> {
        Array::zeroed(&self.card, &self.held_bytes, bytes)
    }

    /// The card's memory that no program holds.
    pub fn free_bytes(&self) -> Result<u64> {
        self.card.context.free_bytes()
    }
}

impl Device for Gpu {
    fn kind(&self) -> DeviceKind {
        DeviceKind::Gpu
    }

    fn name(&self) -> String {
        self.card.properties.name.clone()
    }

    fn uuid(&self) -> Option<String> {
        Some(self.card.properties.uuid.clone())
    }

    fn held_bytes(&self) -> u64 {
        self.held_bytes.load(SeqCst)
    }

    fn fault(&self) -> Option<Error> {
        driver::fault()
    }

    fn encode(&self, metric: Metric, rows: Rows<'_>) -> Result<Box<dyn Codes>> {
        Ok(Box::new(Resident {
            part: Part::encode(&self.card, &self.held_bytes, metric, rows)?,
            card: self.card.clone(),
        }))
    }

    fn hold(&self, lists: Lists) -> Result<Box<dyn HeldLists>> {
        let held = GpuLists::upload(&self.card, &self.held_bytes, lists)?;
        Ok(Box::new(held))
    }

    fn hold_graph(&self, nodes: &Arc<Nodes>, links: &Arc<Links>) -> Result<Box<dyn HeldGraph>> {
        let held = GpuGraph::upload(&self.card, &self.held_bytes, nodes, links)?;
        Ok(Box::new(held))
    }

    fn attend(&self, attention: &Attention<'_>) -> Result<Partial> {
        attention.check()?;
        check_width(attention.keys.dimensions.max(attention.values.dimensions))?;
        if self.weighs_the_bus && !attention.suits_a_card() {
            return Cpu::new().attend(attention);
        }
        attention::attend(&self.card, attention)
    }

    fn multiply(&self, product: &Product<'_>, out: &mut [f32]) -> Result<()> {
        product.check(out)?;
        check_width(product.rows.dimensions)?;
        dense::multiply(&self.card, product, out)
    }

    fn aggregate(
        &self,
        aggregation: &Aggregation<'_>,
        out: &mut [f32],
        totals: &mut [Total],
    ) -> Result<()> {
        aggregation.check(out, totals)?;
        check_width(aggregation.values.dimensions)?;
        if self.weighs_the_bus && !edges::suits_a_card(aggregation) {
            return Cpu::new().aggregate(aggregation, out, totals);
        }
        edges::aggregate(&self.card, aggregation, out, totals)
    }
}

/// A part, and the card that it lies on.
struct Resident {
    part: Part,
    card: Arc<Card>,
}

impl Codes for Resident {
    fn bytes(&self) -> u64 {
        self.part.bytes()
    }

    fn scan(&self, queries: Rows<'_>, k: usize, allowed: &Bitmap) -> Result<Vec<Shortlist>> {
        scan::shortlists(&self.card, &self.part, queries, k, allowed)
    }

    fn scan_nanos(&self, queries: usize, _allowed: &Bitmap) -> f64 {
        crate::cost::gpu_scan_nanos(self.part.rows, self.part.bytes(), queries)
    }
}

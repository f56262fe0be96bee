//! What a graph network does along edges: each target folds in the rows of its sources.
//!
//! Every form adds to what is there already, so the sources may come a block at a time.

mod fold;

use bytemuck::{Pod, Zeroable};
pub(crate) use fold::aggregate;
use sheaf_core::{Error, Result};

use crate::Rows;

/// Edges in order of target, and the rows that they bring.
#[derive(Clone, Copy, Debug)]
pub struct Aggregation<'a> {
    /// The rows of the sources.
    pub values: Rows<'a>,
    /// Where each target's edges start in `sources`, and then where the last one's end.
    pub starts: &'a [u32],
    /// For each edge, its row in `values`.
    pub sources: &'a [u32],
    /// What a target does with them.
    pub combine: Combine<'a>,
}

/// How rows are folded into a target's row of `out`. A target without edges keeps its row.
#[derive(Clone, Copy, Debug)]
pub enum Combine<'a> {
    /// They are added.
    Sum {
        /// A factor for each edge, unless all are 1.
        weights: Option<&'a [f32]>,
    },
    /// The largest number of each column is kept.
    Max,
    /// Each head's slice is added with the weight `exp(logit - largest)`, as its [`Total`] records.
    /// An edge's logit is the leaky ReLU of the sum of those of its ends.
    Softmax {
        /// The equal slices of a row.
        heads: usize,
        /// For each row of `values`, one for each head.
        source_logits: &'a [f32],
        /// The same for each target.
        target_logits: &'a [f32],
        /// The factor of a negative sum.
        negative_slope: f32,
    },
}

/// The softmax so far of one head of one target. Its slice of `out`, over `weight`, is the result.
#[derive(Clone, Copy, Debug, PartialEq, Pod, Zeroable)]
#[repr(C)]
pub struct Total {
    /// The largest logit.
    pub largest: f32,
    /// The sum of `exp(logit - largest)`.
    pub weight: f32,
}

impl Total {
    /// Before the first edge.
    pub const EMPTY: Self = Self {
        largest: f32::NEG_INFINITY,
        weight: 0.0,
    };
}

impl Aggregation<'_> {
    /// The number of targets.
    pub fn targets(&self) -> usize {
        self.starts.len().saturating_sub(1)
    }

    /// The totals of one target.
    pub fn heads(&self) -> usize {
        match self.combine {
            Combine::Softmax { heads, .. } => heads,
            Combine::Sum { .. } | Combine::Max => 0,
        }
    }

    /// Checks every length and row number. `out` has a row for each target.
    pub fn check(&self, out: &[f32], totals: &[Total]) -> Result<()> {
        let require = |holds: bool, what: &str| match holds {
            true => Ok(()),
            false => Err(Error::invalid(format!("an aggregation needs {what}"))),
        };
        let (width, targets, edges) = (self.values.dimensions, self.targets(), self.sources.len());
        require(
            width > 0 && self.values.values.len().is_multiple_of(width),
            "whole rows",
        )?;
        let ends = (
            self.starts.first(),
            self.starts.last().map(|&end| end as usize),
        );
        require(
            ends == (Some(&0), Some(edges)) && self.starts.is_sorted(),
            "starts that rise from 0 to the number of edges",
        )?;
        let last = self.sources.iter().copied().max();
        require(
            last.is_none_or(|last| (last as usize) < self.values.len()),
            "a row for each source",
        )?;
        require(out.len() == targets * width, "a row for each target")?;
        match self.combine {
            Combine::Sum { weights } => require(
                weights.is_none_or(|weights| weights.len() == edges),
                "a weight for each edge",
            )?,
            Combine::Max => {}
            Combine::Softmax {
                heads,
                source_logits,
                target_logits,
                ..
            } => {
                require(width.is_multiple_of(heads), "heads that divide a row")?;
                require(
                    source_logits.len() == self.values.len() * heads
                        && target_logits.len() == targets * heads,
                    "a logit for each head of each source and target",
                )?;
            }
        }
        require(
            totals.len() == targets * self.heads(),
            "a total for each head of each target",
        )
    }
}

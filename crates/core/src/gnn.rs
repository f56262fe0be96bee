//! The forward pass of a graph network, as it is asked for.

use serde::{Deserialize, Serialize};

use crate::{
    Metric, Result,
    job::{Knn, Near},
    limits::check_collection_name,
};

/// The name of the input that holds the safetensors file.
pub const WEIGHTS: &str = "weights";
/// The name of the input that holds packed edges.
pub const EDGES: &str = "edges";

/// A model to run over a collection, and where its output goes.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Gnn {
    /// The model file.
    pub model: serde_json::Value,
    /// The edges that it runs over.
    pub graph: GraphSource,
    /// The collection to make, which must not exist.
    pub into: String,
    /// That collection's metric.
    pub metric: Metric,
}

/// Where a pass takes its edges from.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub enum GraphSource {
    /// An edge leads to each point from each of its nearest.
    Neighbours {
        /// How many those are.
        k: usize,
        /// See [`Knn::recall`].
        recall: f32,
    },
    /// The input [`EDGES`].
    Uploaded,
}

impl Gnn {
    /// Holds all but the model against the limits.
    pub fn check(&self) -> Result<()> {
        check_collection_name(&self.into).map_err(|why| why.context("`into`"))?;
        let GraphSource::Neighbours { k, recall } = self.graph else {
            return Ok(());
        };
        let near = Near::Nearest(k);
        Knn { near, recall }.check()
    }

    /// See [`crate::job::JobSpec::inputs`].
    pub fn inputs(&self) -> &'static [&'static str] {
        match self.graph {
            GraphSource::Neighbours { .. } => &[WEIGHTS],
            GraphSource::Uploaded => &[WEIGHTS, EDGES],
        }
    }
}

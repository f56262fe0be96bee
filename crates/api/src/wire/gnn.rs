//! Starting a graph network's forward pass.

use schemars::JsonSchema;
use serde::Deserialize;
use sheaf_core::{
    Metric,
    gnn::{Gnn, GraphSource},
};

use crate::reply::{Failure, Result};

const DEFAULT_K: usize = 10;

/// Sheaf's own: a model's output for every point, as a new collection. The job waits for the
/// safetensors file as its input `weights`.
#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct GnnRequest {
    /// The model file.
    model: serde_json::Map<String, serde_json::Value>,
    /// The collection to make, which must not exist.
    into: String,
    /// Its metric: `Cosine`, the default, `Dot`, `Euclid` or `Manhattan`.
    #[schemars(with = "Option<String>")]
    metric: Option<Metric>,
    /// An edge leads to each point from so many of its nearest; 10 by default.
    k: Option<usize>,
    /// The share of those to find, through the index. Without it the graph is exact.
    recall: Option<f32>,
    /// In place of `k` and `recall`: the edges are uploaded, as the input `edges`.
    edges: Option<bool>,
}

impl GnnRequest {
    pub fn into_gnn(self) -> Result<Gnn> {
        let graph = match (self.edges, self.k, self.recall) {
            (Some(true), None, None) => GraphSource::Uploaded,
            (Some(true), ..) => {
                let message =
                    "give `edges`, or `k` and `recall`: uploaded edges are the whole graph";
                return Err(Failure::bad_request(message));
            }
            (_, k, recall) => GraphSource::Neighbours {
                k: k.unwrap_or(DEFAULT_K),
                recall: recall.unwrap_or(1.0),
            },
        };
        let gnn = Gnn {
            model: self.model.into(),
            graph,
            into: self.into,
            metric: self.metric.unwrap_or_default(),
        };
        gnn.check().map_err(Failure::out_of_range)?;
        Ok(gnn)
    }
}

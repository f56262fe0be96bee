//! Starting a neighbour graph, and reading its edges.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use sheaf_core::{
    PointId,
    job::{EdgePage, Knn, Near},
};
use sheaf_formats::json;

use super::shapes::Id;
use crate::reply::{Failure, Result};

const DEFAULT_K: usize = 10;

/// Sheaf's own: the neighbours of every point.
#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct KnnRequest {
    /// The neighbours of each point; 10 by default.
    k: Option<usize>,
    /// In place of `k`: every pair of points with this score or a better one, once.
    threshold: Option<f32>,
    /// The share of the neighbours to find, through the index. Without it the graph is exact.
    recall: Option<f32>,
}

impl KnnRequest {
    pub fn into_knn(self) -> Result<Knn> {
        let near = match (self.k, self.threshold) {
            (k, None) => Near::Nearest(k.unwrap_or(DEFAULT_K)),
            (None, Some(score)) => Near::Within(score),
            (Some(_), Some(_)) => {
                let message = "give `k` or `threshold`, not both: a threshold lists every pair";
                return Err(Failure::bad_request(message));
            }
        };
        let recall = self.recall.unwrap_or(1.0);
        let knn = Knn { near, recall };
        knn.check().map_err(Failure::out_of_range)?;
        Ok(knn)
    }
}

/// Sheaf's own: a page of a job's edges.
#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct EdgesRequest {
    /// The `next` of the page before.
    after: Option<Id>,
}

impl EdgesRequest {
    pub fn after(self) -> Option<PointId> {
        self.after.map(PointId::from)
    }
}

/// An [`EdgePage`] by columns, which take a third of the text.
#[derive(Serialize)]
pub struct Edges {
    sources: Vec<json::Id>,
    targets: Vec<json::Id>,
    scores: Vec<f32>,
    next: Option<json::Id>,
}

impl From<EdgePage> for Edges {
    fn from(EdgePage { edges, next }: EdgePage) -> Self {
        Self {
            sources: edges.iter().map(|edge| json::Id(edge.source)).collect(),
            targets: edges.iter().map(|edge| json::Id(edge.target)).collect(),
            scores: edges.iter().map(|edge| edge.score).collect(),
            next: next.map(json::Id),
        }
    }
}

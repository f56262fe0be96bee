//! Attention, which is Sheaf's own.

use schemars::JsonSchema;
use serde::Deserialize;
use sheaf_core::{Attention, limits::MAX_QUERIES};
use sheaf_formats::json::Finite;

use super::{filter::Filter, shapes::List, vector::Vector};
use crate::shared::Recall;

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct AttentionRequest {
    /// They are used as they are, under `Cosine` too.
    queries: List<Vector, MAX_QUERIES>,
    /// Each head takes an equal slice of the dimensions. 1 by default.
    heads: Option<usize>,
    /// What dot products are multiplied by. By default, 1 over the square root of a head's slice.
    #[schemars(with = "Option<f32>")]
    scale: Option<Finite>,
    /// The collection whose vectors of the same ids are the values. By default, the keys are.
    values: Option<String>,
    filter: Option<Filter>,
    /// Attend to only so many nearest points of each query.
    top: Option<usize>,
}

impl AttentionRequest {
    pub fn into_attention(self, Recall(recall): Recall) -> Attention {
        Attention {
            queries: self.queries.map(|query| query.0),
            heads: self.heads.unwrap_or(1),
            scale: self.scale.map(|scale| scale.0),
            values: self.values,
            filter: self.filter.unwrap_or_default().0,
            top: self.top,
            recall,
        }
    }
}

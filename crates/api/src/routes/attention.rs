//! Attention over a collection.

use super::State;
use crate::{
    extract::{Json, Path, offload},
    reply::{Reply, Result},
    shared::Recall,
    wire::attention::AttentionRequest,
};

/// About what a number takes as JSON.
const NUMBER_BYTES: usize = 12;

pub async fn attend(
    backend: State,
    Path(name): Path<String>,
    recall: Recall,
    Json(body): Json<AttentionRequest>,
) -> Result {
    let answer = backend.attend(&name, body.into_attention(recall)).await?;
    let numbers: usize = answer.outputs.iter().map(Vec::len).sum();
    offload(numbers * NUMBER_BYTES, move || {
        let mut reply = Reply::start();
        reply.raw(r#"{"outputs":"#).value(&answer.outputs);
        reply.raw(r#","log_sum_exp":"#).value(&answer.log_sum_exp);
        reply.raw("}");
        Ok(reply)
    })
    .await
}

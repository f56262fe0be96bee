//! Jobs, which Qdrant lacks.

use sheaf_core::{Edge, job::JobSpec};

use super::State;
use crate::{
    extract::{Json, Path, Raw, offload},
    reply::{Reply, Result},
    wire::{
        gnn::GnnRequest,
        job::{Edges, EdgesRequest, KnnRequest},
    },
};

pub async fn knn(backend: State, Path(name): Path<String>, Json(body): Json<KnnRequest>) -> Result {
    let spec = JobSpec::Knn(body.into_knn()?);
    Ok(Reply::of(backend.start_job(&name, spec).await?))
}

pub async fn gnn(backend: State, Path(name): Path<String>, Json(body): Json<GnnRequest>) -> Result {
    let spec = JobSpec::Gnn(body.into_gnn()?);
    Ok(Reply::of(backend.start_job(&name, spec).await?))
}

pub async fn list(backend: State) -> Result {
    Ok(Reply::of(backend.jobs().await?))
}

pub async fn show(backend: State, Path(id): Path<String>) -> Result {
    Ok(Reply::of(backend.job(&id).await?))
}

pub async fn upload(
    backend: State,
    Path((id, input, offset)): Path<(String, String, u64)>,
    Raw(piece): Raw,
) -> Result {
    let bytes = backend.upload_input(&id, &input, offset, piece).await?;
    Ok(Reply::of(bytes))
}

pub async fn start(backend: State, Path(id): Path<String>) -> Result {
    Ok(Reply::of(backend.run_job(&id).await?))
}

pub async fn cancel(backend: State, Path(id): Path<String>) -> Result {
    Ok(Reply::of(backend.cancel_job(&id).await?))
}

pub async fn delete(backend: State, Path(id): Path<String>) -> Result {
    backend.delete_job(&id).await?;
    Ok(Reply::of(true))
}

pub async fn edges(
    backend: State,
    Path(id): Path<String>,
    body: Option<Json<EdgesRequest>>,
) -> Result {
    let after = body.and_then(|Json(body)| body.after());
    let page = backend.job_edges(&id, after).await?;
    let bytes = page.edges.len() * Edge::MAX_PACKED_BYTES;
    offload(bytes, move || Ok(Reply::of(Edges::from(page)))).await
}

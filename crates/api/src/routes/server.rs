//! What clients and tools ask of the server itself.

use std::sync::LazyLock;

use axum::{Json, http::header::CONTENT_TYPE, response::IntoResponse};
use serde_json::{Value, json};

use super::State;
use crate::{
    openapi,
    reply::{Failure, Reply},
    shared::QDRANT_VERSION,
};

pub async fn version() -> Json<Value> {
    let title = concat!("sheaf ", env!("CARGO_PKG_VERSION"));
    Json(json!({"title": title, "version": QDRANT_VERSION}))
}

pub async fn alive() -> &'static str {
    "alive\n"
}

/// Qdrant's answer when there are no peers for a client to manage. The operator manages Sheaf's.
pub async fn cluster() -> Reply {
    Reply::of(json!({"status": "disabled"}))
}

pub async fn workload(backend: State) -> Result<impl IntoResponse, Failure> {
    Ok(([(CONTENT_TYPE, "text/csv")], backend.workload().await?))
}

pub async fn document() -> Json<&'static Value> {
    static DOCUMENT: LazyLock<Value> = LazyLock::new(|| openapi::document(&super::ROUTES));
    Json(&DOCUMENT)
}

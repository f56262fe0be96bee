//! The routes, each of which makes one kind of call to the backend.

mod collections;
mod points;
mod query;
mod snapshots;

use std::sync::Arc;

use axum::{
    Json, Router,
    http::{Method, StatusCode, Uri},
    middleware::map_request,
    routing::{any, delete, get, post},
};
use serde_json::{Value, json};

use crate::{Backend, extract::check_parameters, reply::Failure};

/// The release of Qdrant whose format this is. Its clients warn of a server that is far from theirs.
const QDRANT_VERSION: &str = "1.21.0";

/// The one route that frees space and has a body.
pub const DELETE_POINTS: &str = "/collections/{name}/points/delete";

type State = axum::extract::State<Arc<dyn Backend>>;

pub fn all() -> Router<Arc<dyn Backend>> {
    let collection = get(collections::describe)
        .put(collections::create)
        .delete(collections::drop);
    let points = post(points::retrieve).put(points::upsert);
    // `scroll`, `search` and other operations of Qdrant look like a point's id.
    let point = get(points::retrieve_one).fallback(unknown_route);
    let snapshot = delete(snapshots::delete).get(snapshots::refuse_download);
    Router::new()
        .route("/", get(version))
        .route("/collections", get(collections::list))
        .route("/collections/{name}", collection)
        .route("/collections/{name}/exists", get(collections::exists))
        .route("/collections/{name}/points", points)
        .route("/collections/{name}/points/{id}", point)
        .route("/collections/{name}/points/count", post(points::count))
        .route(DELETE_POINTS, post(points::delete))
        .route("/collections/{name}/points/query", post(query::one))
        .route("/collections/{name}/points/query/batch", post(query::batch))
        .route("/snapshots", get(snapshots::list).post(snapshots::create))
        .route("/snapshots/{name}", snapshot)
        .route_layer(map_request(check_parameters))
        .route("/collections/{name}/snapshots", any(snapshots::refuse_part))
        .route(
            "/collections/{name}/snapshots/{rest}",
            any(snapshots::refuse_part),
        )
        .method_not_allowed_fallback(unknown_method)
        .fallback(unknown_route)
}

async fn version() -> Json<Value> {
    let title = concat!("sheaf ", env!("CARGO_PKG_VERSION"));
    Json(json!({"title": title, "version": QDRANT_VERSION}))
}

async fn unknown_route(method: Method, uri: Uri) -> Failure {
    let message = format!("the route {method} {} is not supported", uri.path());
    Failure::new(StatusCode::NOT_FOUND, message)
}

async fn unknown_method(method: Method, uri: Uri) -> Failure {
    let message = format!("the method {method} is not supported on {}", uri.path());
    Failure::new(StatusCode::METHOD_NOT_ALLOWED, message)
}

//! The service's routes.

use std::{collections::BTreeMap, sync::Arc, time::Instant};

use axum::{
    Json, Router,
    body::Bytes,
    extract::{
        DefaultBodyLimit, Query, RawQuery, State,
        rejection::{BytesRejection, QueryRejection},
    },
    http::{Method, StatusCode, Uri, header::CONTENT_TYPE},
    response::{IntoResponse, Response},
    routing::{MethodRouter, get, post},
};
use clap::ValueEnum;
use serde::Deserialize;
use serde_json::{Value, json};

use super::{
    answer::{Answer, Refusal},
    runs::{MAX_RESULTS, Runs},
};
use crate::suite::{Ask, Form, Kind, Room};

const MAX_BODY_BYTES: usize = 16 << 10;

type Shared = State<Arc<Runs>>;
type Body = Result<Bytes, BytesRejection>;

pub fn router(runs: Runs) -> Router {
    #[rustfmt::skip]
    let routes = [
        ("GET", "/health", get(health), "Whether it works, and on what. It answers during a run."),
        ("GET", "/info", get(info), "The machine, its free memory and disk, and the limits."),
        ("GET", "/results", get(results), "The latest results. ?output= is json, csv, html or text."),
        ("POST", "/results/clear", post(clear), "Forgets the results."),
        ("POST", "/benchmark", post(by_body), "Runs {dims, num_vectors, num_queries, k, benchmark_type}."),
        ("POST", "/benchmark/quick", by_query(Kind::Quick), "Exact search of 10,000 vectors of 128 dimensions."),
        ("POST", "/benchmark/distance", by_query(Kind::Distance), "Exact search under each metric, by ?dims, num_vectors, batch_size and k."),
        ("POST", "/benchmark/hnsw", by_query(Kind::Hnsw), "An HNSW index, by ?dims, num_vectors, batch_size and k."),
    ];
    let mut router = Router::new();
    let mut listed = BTreeMap::from([("GET /".to_owned(), "These routes.")]);
    for (method, path, handler, about) in routes {
        router = router.route(path, handler);
        listed.insert(format!("{method} {path}"), about);
    }
    let index = Json(json!({"name": "sheaf bench serve", "routes": listed}));
    let refuse = |code| {
        move |method: Method, uri: Uri| async move {
            let path = uri.path();
            Refusal(
                code,
                format!("there is no {method} {path}; GET / lists the routes"),
            )
        }
    };
    router
        .route("/", get(move || async move { index }))
        .fallback(refuse(StatusCode::NOT_FOUND))
        .method_not_allowed_fallback(refuse(StatusCode::METHOD_NOT_ALLOWED))
        .layer(DefaultBodyLimit::max(MAX_BODY_BYTES))
        .with_state(Arc::new(runs))
}

/// After a fault of the card no run can succeed, so this asks for a restart.
async fn health(State(runs): Shared) -> (StatusCode, Json<Value>) {
    let (code, status) = match runs.machine.fault() {
        None => (StatusCode::OK, "healthy"),
        Some(_) => (StatusCode::SERVICE_UNAVAILABLE, "unhealthy"),
    };
    let about = &runs.machine.about;
    let health = json!({
        "status": status,
        "version": about.version,
        "gpu_available": about.gpu_available,
        "gpu_name": about.gpu_name,
        "simd_capability": about.simd_capability,
        "uptime_secs": runs.started.elapsed().as_secs(),
    });
    (code, Json(health))
}

async fn info(State(runs): Shared) -> Result<Json<Value>, Refusal> {
    // The driver may block.
    let info = tokio::task::spawn_blocking(move || {
        let (room, setup) = (Room::of(&runs.machine)?, &runs.machine.setup);
        let megabytes = |bytes: u64| bytes / 1_000_000;
        anyhow::Ok(json!({
            "machine": runs.machine.about,
            "running": runs.is_running(),
            "benchmark_types": Kind::value_variants(),
            "free_ram_mb": megabytes(room.ram_bytes),
            "free_gpu_mb": room.gpu_bytes.map(megabytes),
            "free_disk_mb": megabytes(room.disk_bytes),
            "warmup_secs": setup.warmup.as_secs_f64(),
            "duration_secs": setup.duration.as_secs_f64(),
            "time_limit_secs": setup.time_limit.as_secs_f64(),
            "max_results": MAX_RESULTS,
        }))
    });
    Ok(Json(info.await.map_err(anyhow::Error::from)??))
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct Shown {
    #[serde(default)]
    output: Form,
}

async fn results(
    State(runs): Shared,
    shown: Result<Query<Shown>, QueryRejection>,
) -> Result<Response, Refusal> {
    let form = shown?.output;
    let report = form.print(&runs.machine.about, &runs.results())?;
    Ok(([(CONTENT_TYPE, form.content_type())], report).into_response())
}

async fn clear(State(runs): Shared) -> Answer {
    Answer::success(format!("results cleared: {}", runs.clear()), Vec::new())
}

/// The body is JSON whatever its content type, since `curl -d` gives another.
async fn by_body(
    State(runs): Shared,
    RawQuery(query): RawQuery,
    body: Body,
) -> Result<Answer, Refusal> {
    if query.is_some_and(|query| !query.is_empty()) {
        return Err(invalid(
            "this route takes a JSON body, and no query parameters",
        ));
    }
    let body = body?;
    let text = if body.is_empty() { b"{}" } else { &body[..] };
    let bad_body = |why: &dyn std::fmt::Display| invalid(format!("the body: {why}"));
    let json: Value = serde_json::from_slice(text).map_err(|why| bad_body(&why))?;
    let ask: Ask = serde_path_to_error::deserialize(json).map_err(|why| bad_body(&why))?;
    run(runs, ask.benchmark_type.unwrap_or(Kind::Distance), ask).await
}

fn by_query(kind: Kind) -> MethodRouter<Arc<Runs>> {
    post(
        move |State(runs): Shared, ask: Result<Query<Ask>, QueryRejection>, body: Body| async move {
            let (Query(ask), body) = (ask?, body?);
            if ask.benchmark_type.is_some() || !matches!(body.trim_ascii(), b"" | b"{}") {
                return Err(invalid(
                    "only POST /benchmark takes a body or a benchmark_type",
                ));
            }
            run(runs, kind, ask).await
        },
    )
}

async fn run(runs: Arc<Runs>, kind: Kind, ask: Ask) -> Result<Answer, Refusal> {
    let (start, results) = (Instant::now(), runs.run(kind, ask).await?);
    let message = format!("the run took {:.1} s", start.elapsed().as_secs_f64());
    Ok(Answer::success(message, results))
}

fn invalid(why: impl Into<String>) -> Refusal {
    Refusal(StatusCode::BAD_REQUEST, why.into())
}

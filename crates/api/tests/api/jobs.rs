//! The routes of jobs.

use serde_json::json;
use sheaf_core::{
    gnn::{Gnn, GraphSource},
    job::{JobSpec, Knn, Near},
};

use crate::{recorder::Call, *};

const KNN: &str = "POST /collections/c/knn";
const GNN: &str = "POST /collections/c/gnn";

#[tokio::test]
async fn a_graph_is_of_ten_exact_neighbours_unless_the_request_says_otherwise() {
    let api = Api::new(Recorder::default());
    for (body, near, recall) in [
        (json!({}), Near::Nearest(10), 1.0),
        (json!({"k": 3, "recall": 0.75}), Near::Nearest(3), 0.75),
        (json!({"threshold": -0.5}), Near::Within(-0.5), 1.0),
    ] {
        let spec = JobSpec::Knn(Knn { near, recall });
        assert_eq!(api.recorded(KNN, &body).await, Call::StartJob(spec));
    }
    for (body, status, cause) in [
        (r#"{"k": 0}"#, 422, "between 1 and 10000"),
        (r#"{"k": 10001}"#, 422, "between 1 and 10000"),
        (r#"{"recall": 0.1}"#, 422, "a recall is between"),
        (r#"{"k": 1, "threshold": 1}"#, 400, "not both"),
        (r#"{"filter": {}}"#, 400, "unknown field `filter`"),
    ] {
        api.send(KNN, body).await.assert_refused(status, cause);
    }
    assert_eq!(api.backend.take_calls(), []);
}

#[tokio::test]
async fn a_network_runs_over_ten_neighbours_or_over_uploaded_edges() {
    let api = Api::new(Recorder::default());
    let with =
        |key: &str, value| json!({"model": {}, "into": "new", "edges": key == "k", key: value});
    let near = |recall| GraphSource::Neighbours { k: 10, recall };
    for (body, graph) in [
        (with("metric", json!("Cosine")), near(1.0)),
        (with("recall", json!(0.75)), near(0.75)),
        (with("edges", json!(true)), GraphSource::Uploaded),
    ] {
        let spec = JobSpec::Gnn(Gnn {
            model: json!({}),
            graph,
            into: "new".into(),
            metric: sheaf_core::Metric::Cosine,
        });
        assert_eq!(api.recorded(GNN, &body).await, Call::StartJob(spec));
    }
    for (body, status, cause) in [
        (with("k", json!(3)), 400, "the whole graph"),
        (with("recall", json!(2)), 422, "a recall is between"),
        (with("into", json!("a/b")), 422, "`into`"),
        (with("metric", json!("Hamming")), 400, "Hamming"),
        (with("model", json!("model.json")), 400, "model"),
    ] {
        (api.send(GNN, body.to_string()).await).assert_refused(status, cause);
    }
    assert_eq!(api.backend.take_calls(), []);
}

#[tokio::test]
async fn inputs_arrive_as_they_are_and_edges_leave_by_column() {
    let api = Api::new(Recorder::default());
    let taken = api.send("PUT /jobs/j/inputs/w/7", &b"\0\xff"[..]).await;
    assert_eq!(taken.result(), 9);
    let upload = Call::Upload("w".into(), 7, vec![0, 255]);
    assert_eq!(api.backend.take_calls(), [upload]);

    let after = json!({"after": UUID}).to_string();
    let page = json!({"sources": [u64::MAX], "targets": [1], "scores": [0.5], "next": UUID});
    assert_eq!(api.send("POST /jobs/j/edges", after).await.result(), &page);
}

#[tokio::test]
async fn a_read_only_key_watches_jobs_and_neither_starts_nor_ends_one() {
    let keys = sheaf_api::ApiKeys::new("writer").unwrap();
    let api = Api::with_keys(Recorder::default(), keys.and_read_only("reader").ok());
    for (route, status) in [
        ("GET /jobs", 200),
        ("GET /jobs/j", 200),
        ("POST /jobs/j/edges", 200),
        (KNN, 403),
        (GNN, 403),
        ("PUT /jobs/j/inputs/w/0", 403),
        ("POST /jobs/j/start", 403),
        ("POST /jobs/j/cancel", 403),
        ("DELETE /jobs/j", 403),
    ] {
        api.send(route, "{}").await.assert_refused(401, "API key");
        let (method, uri) = route.split_once(' ').unwrap();
        let request = Request::builder().method(method).uri(uri);
        let request = request.header("api-key", "reader").body("{}".into());
        assert_eq!(api.call(request.unwrap()).await.status, status, "{route}");
    }
    assert_eq!(api.backend.take_calls(), []);
}

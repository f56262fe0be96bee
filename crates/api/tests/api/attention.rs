//! The route for attention.

use axum::{body::Body, http::Request};
use serde_json::json;
use sheaf_api::ApiKeys;
use sheaf_core::{Attention, Condition, PointId};

use crate::{
    Api,
    recorder::{Call, Recorder},
};

const ATTEND: &str = "POST /collections/c/attention";

#[tokio::test]
async fn only_queries_are_required_and_a_log_sum_exp_may_be_past_any_f32() {
    let api = Api::new(Recorder::default());
    let answer = api.send(ATTEND, r#"{"queries": [[1, 0.1], [0, 2]]}"#).await;
    let expected = json!({"outputs": [[1.0, 0.1], [0.0, 2.0]], "log_sum_exp": [[1e90], [1e90]]});
    assert_eq!(answer.result(), &expected);
    let asked = Attention::of(vec![vec![1.0, 0.1], vec![0.0, 2.0]]);
    assert_eq!(api.backend.take_calls(), [Call::Attend(asked)]);
}

#[tokio::test]
async fn every_field_and_the_recall_reach_the_backend_with_a_read_only_key() {
    let keys = ApiKeys::new("writer").unwrap().and_read_only("reader");
    let api = Api::with_keys(Recorder::default(), Some(keys.unwrap()));
    let body = json!({
        "queries": [[1, 2]], "heads": 2, "scale": -0.5, "values": "other", "top": 7,
        "filter": {"must": [{"has_id": [3]}]},
    });
    let request = Request::post("/collections/c/attention").header("api-key", "reader");
    let request = request.header("sheaf-recall", "0.9");
    let answer = api.call(request.body(Body::from(body.to_string())).unwrap());
    answer.await.result();
    let asked = Attention {
        queries: vec![vec![1.0, 2.0]],
        heads: 2,
        scale: Some(-0.5),
        values: Some("other".into()),
        filter: Condition::HasId([PointId::Integer(3)].into()).into(),
        top: Some(7),
        recall: Some(0.9),
    };
    assert_eq!(api.backend.take_calls(), [Call::Attend(asked)]);
}

#[tokio::test]
async fn a_body_that_is_wrong_is_refused_by_the_field() {
    let api = Api::new(Recorder::default());
    for (body, cause) in [
        ("{}", "missing field `queries`"),
        (r#"{"queries": [[1]], "mask": 1}"#, "unknown field `mask`"),
        (r#"{"queries": [1, 2]}"#, "queries[0]: invalid type"),
        (r#"{"queries": [[1, 1e39]]}"#, "a finite 32-bit number"),
        (
            r#"{"queries": [[1]], "scale": 1e39}"#,
            "scale: invalid value",
        ),
        (r#"{"queries": [[1]], "heads": -1}"#, "heads: invalid value"),
        (r#"{"queries": [[1]], "top": 1.5}"#, "top: invalid type"),
    ] {
        api.send(ATTEND, body).await.assert_refused(400, cause);
    }
    let many = json!({"queries": vec![[0]; 10_001]});
    let answer = api.post("attention", &many).await;
    answer.assert_refused(400, "the limit is 10000 items");
    assert_eq!(api.backend.take_calls(), []);
}

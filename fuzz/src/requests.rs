//! The bodies of requests. REST and gRPC go through the real routers, in this process.

use std::sync::{Arc, LazyLock};

use axum::{
    Router,
    body::{Body, Bytes},
    http::{Request, StatusCode, response::Parts},
};
use http_body_util::BodyExt;
use sheaf_api::{Routers, packed};
use sheaf_core::{PointId, Points};
use tokio::runtime::{Builder, Runtime};
use tower::ServiceExt;

use crate::{
    Target,
    backend::{Away, SPEC},
    check_payload,
};

pub const PACKED: Target = Target {
    name: "packed",
    run: |bytes| {
        let Ok(points) = packed::decode(bytes, &SPEC) else {
            return false;
        };
        points.payloads().iter().for_each(|p| check_payload(p));
        let again = packed::encode(SPEC.dimensions, &points);
        assert_eq!(packed::decode(&again, &SPEC), Ok(points));
        true
    },
    samples: || {
        let mut points = Points::default();
        for (id, payload) in [(&[1; 8][..], ""), (&[2; 16], r#"{"a":[1.5,"b"]}"#)] {
            let id = PointId::from_bytes(id).unwrap();
            (points.push(&SPEC, id, &[0.5, -2.0], payload.into())).unwrap();
        }
        vec![packed::encode(SPEC.dimensions, &points)]
    },
};

static RUNTIME: LazyLock<Runtime> =
    LazyLock::new(|| Builder::new_current_thread().enable_time().build().unwrap());
static ROUTERS: LazyLock<Routers> =
    LazyLock::new(|| sheaf_api::routers(Arc::new(Away), None, &Default::default()).unwrap());

fn send(router: &Router, path: &str, content_type: &str, body: Vec<u8>) -> (Parts, Bytes) {
    let request = Request::post(path).header("content-type", content_type);
    RUNTIME.block_on(async {
        let request = request.body(Body::from(body)).unwrap();
        let (head, body) = router.clone().oneshot(request).await.unwrap().into_parts();
        (head, body.collect().await.unwrap().to_bytes())
    })
}

/// Routes under a collection, each with a body that it takes.
const ROUTES: [(&str, &str); 8] = [
    (
        "points/query",
        r#"{"query":[0.5,1],"limit":3,"with_payload":["a"],"filter":{"must":[{"key":"a","match":{"any":[1,2]}},{"has_id":[1]}]}}"#,
    ),
    (
        "points/query/groups",
        r#"{"query":{"recommend":{"positive":[1,[0.5,1]]}},"group_by":"a"}"#,
    ),
    (
        "points/search",
        r#"{"vector":[0.5,1],"limit":3,"offset":1}"#,
    ),
    (
        "points/scroll",
        r#"{"order_by":{"key":"a"},"filter":{"should":{"key":"a","range":{"gt":"2024-06-15"}}}}"#,
    ),
    (
        "points/count",
        r#"{"filter":{"must_not":[{"nested":{"key":"a","filter":{"must":[{"key":"b","geo_radius":{"center":{"lon":1,"lat":2},"radius":3}}]}}}]}}"#,
    ),
    (
        "points/payload",
        r#"{"payload":{"a":1},"points":[1],"key":"b"}"#,
    ),
    (
        "points/batch",
        r#"{"operations":[{"upsert":{"points":[{"id":1,"vector":[0.5,1],"payload":{"a":1}}]}},{"delete":{"points":[2]}}]}"#,
    ),
    (
        "attention",
        r#"{"queries":[[0.5,1],[2,-1]],"heads":2,"scale":0.5,"values":"v","top":3,"filter":{"must":{"has_id":[1]}}}"#,
    ),
];

/// The first byte chooses the route. The answer is JSON, and never blames the server.
pub const REST: Target = Target {
    name: "rest",
    run: |bytes| {
        let Some((&at, body)) = bytes.split_first() else {
            return false;
        };
        let (route, _) = ROUTES[usize::from(at) % ROUTES.len()];
        let path = format!("/collections/c/{route}");
        let (head, answer) = send(&ROUTERS.rest, &path, "application/json", body.into());
        let answer: serde_json::Value = serde_json::from_slice(&answer).unwrap();
        assert_ne!(head.status, StatusCode::INTERNAL_SERVER_ERROR, "{answer}");
        head.status == StatusCode::SERVICE_UNAVAILABLE
    },
    samples: || {
        let sample = |(at, (_, body)): (u8, (_, &str))| [&[at], body.as_bytes()].concat();
        (0..).zip(ROUTES).map(sample).collect()
    },
};

const METHODS: [&str; 12] = [
    "Points/Query",
    "Points/Upsert",
    "Points/Scroll",
    "Points/QueryBatch",
    "Points/QueryGroups",
    "Points/Search",
    "Points/Recommend",
    "Points/Facet",
    "Points/SetPayload",
    "Points/UpdateBatch",
    "Points/CreateFieldIndex",
    "Collections/Create",
];
const INTERNAL: &[u8] = b"13";
const UNAVAILABLE: &[u8] = b"14";

/// The first byte chooses the method. Under 128, the rest gets a frame's prefix before it.
pub const GRPC: Target = Target {
    name: "grpc",
    run: |bytes| {
        let Some((&at, rest)) = bytes.split_first() else {
            return false;
        };
        let path = format!("/qdrant.{}", METHODS[usize::from(at) % METHODS.len()]);
        let body = match at {
            ..128 => [&[0][..], &(rest.len() as u32).to_be_bytes(), rest].concat(),
            _ => rest.into(),
        };
        let (head, _) = send(&ROUTERS.grpc, &path, "application/grpc", body);
        let status = head.headers.get("grpc-status").map(|code| code.as_bytes());
        assert_ne!(status, Some(INTERNAL), "{head:?}");
        status == Some(UNAVAILABLE)
    },
    samples: grpc_samples,
};

/// `bytes` inside the fields with these numbers, the outermost first.
fn nest(numbers: &[u8], bytes: &[u8]) -> Vec<u8> {
    numbers
        .iter()
        .rfold(bytes.into(), |inner: Vec<u8>, number| {
            [&[number << 3 | 2, inner.len() as u8][..], &inner].concat()
        })
}

fn grpc_samples() -> Vec<Vec<u8>> {
    let name = nest(&[1], b"c");
    let vector = [0.5f32, 1.0].map(f32::to_le_bytes).concat();
    let key = nest(&[1], b"a");
    let filter = nest(&[2, 1], &[key.clone(), nest(&[2, 1], b"b")].concat());
    let query = [
        name.clone(),
        nest(&[3, 1, 2, 1], &vector),
        nest(&[5], &filter),
    ]
    .concat();
    let point = [
        nest(&[1], b"\x08\x07"),
        nest(&[3], &[key, nest(&[2, 4], b"b")].concat()),
        nest(&[4, 1, 1], &vector),
    ]
    .concat();
    vec![
        [vec![0], query.clone()].concat(),
        [vec![1], name.clone(), nest(&[3], &point)].concat(),
        [vec![2], name.clone(), nest(&[2, 3, 4], &filter)].concat(),
        [vec![3], name.clone(), nest(&[2], &query)].concat(),
        [vec![9], name, nest(&[3, 1, 1], &point)].concat(),
        [vec![132, 0, 0, 0, 0, query.len() as u8], query].concat(),
    ]
}

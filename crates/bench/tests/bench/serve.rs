//! `sheaf bench serve`, through its router.

use std::time::Duration;

use axum::{Router, body::Body, http::Request};
use serde_json::{Value, json};
use sheaf_bench::{Command, serve::answer::Refusal};
use sheaf_core::{Error, ErrorKind};
use sheaf_service::CancellationToken;
use tokio::{
    io::AsyncWriteExt,
    net::{TcpListener, TcpStream},
    time::{sleep, timeout},
};
use tower::ServiceExt;

use crate::{BRIEFLY, parse};

/// With these a run goes on until it is stopped.
const ENDLESS: &str = "--device cpu --warmup 1h --time-limit 9h";
const ENDLESS_RUN: &str = "POST /benchmark/quick?batch_size=1000";
const TINY: &str = "dims=4&num_vectors=50&num_queries=2";

#[derive(Clone)]
struct Service(Router, CancellationToken);

impl Service {
    fn new(flags: &str) -> Self {
        let Ok(Command::Serve(serve)) = parse(&format!("serve {flags}")) else {
            panic!("these are not the flags of the service: {flags}");
        };
        let shutdown = CancellationToken::new();
        Self(serve.router(shutdown.clone()).unwrap(), shutdown)
    }

    async fn text(&self, route: &str, body: &str) -> (u16, String) {
        let (method, path) = route.split_once(' ').unwrap();
        let request = Request::builder().method(method).uri(path);
        let request = request.body(Body::from(body.to_owned())).unwrap();
        let (head, body) = self.0.clone().oneshot(request).await.unwrap().into_parts();
        let body = axum::body::to_bytes(body, usize::MAX).await.unwrap();
        (
            head.status.as_u16(),
            String::from_utf8(body.into()).unwrap(),
        )
    }

    async fn json(&self, route: &str, body: &str) -> Value {
        let (status, text) = self.text(route, body).await;
        assert_eq!(status, 200, "{route}: {text}");
        serde_json::from_str(&text).unwrap()
    }

    async fn refuses(&self, route: &str, body: &str, status: u16, cause: &str) {
        let (found, text) = self.text(route, body).await;
        assert!(
            found == status && text.contains(cause),
            "{route}: {found} {text}"
        );
        let answer: Value = serde_json::from_str(&text).unwrap();
        assert!(answer["status"] == "error" && answer["result"].is_null());
    }

    async fn until_running_is(&self, wanted: bool) {
        let wait = async {
            while self.json("GET /info", "").await["running"] != wanted {
                sleep(Duration::from_millis(5)).await;
            }
        };
        timeout(Duration::from_secs(60), wait).await.unwrap();
    }
}

fn has_all(object: &Value, fields: &str) -> bool {
    fields.split_whitespace().all(|it| object.get(it).is_some())
}

#[tokio::test]
async fn every_route_that_is_listed_answers_with_its_fields() {
    let service = Service::new(BRIEFLY);
    let index = service.json("GET /", "").await;
    let routes = index["routes"].as_object().unwrap();
    assert_eq!(routes.len(), 9);
    for route in routes
        .keys()
        .filter(|it| !it.starts_with("POST /benchmark"))
    {
        service.json(route, "").await;
    }
    let health = service.json("GET /health", "").await;
    assert!(has_all(
        &health,
        "version gpu_name simd_capability uptime_secs"
    ));
    assert!(health["status"] == "healthy" && health["gpu_available"] == false);

    let gnn =
        json!({"dims": 8, "num_vectors": 2100, "num_queries": 5, "k": 3, "benchmark_type": "gnn"});
    let size = "dims=8&num_vectors=2100&batch_size=250&k=3";
    let mut kept = Vec::new();
    for (route, body, operation) in [
        (
            "POST /benchmark".to_owned(),
            gnn.to_string(),
            "forward_pass",
        ),
        (
            format!("POST /benchmark/quick?{size}"),
            "{}".into(),
            "exact_search",
        ),
        (
            format!("POST /benchmark/distance?{size}"),
            "".into(),
            "exact_search",
        ),
        (
            format!("POST /benchmark/hnsw?{size}&recall=0.9"),
            "".into(),
            "hnsw_search",
        ),
    ] {
        let answer = service.json(&route, &body).await;
        assert!(answer["status"] == "success" && answer["message"].is_string());
        let result = &answer["result"];
        assert!(has_all(
            result,
            "name mean_time_ms p50_ms p95_ms p99_ms qps memory_mb gpu_enabled"
        ));
        let size = ["dimensions", "num_vectors", "k"].map(|it| result[it].as_u64().unwrap());
        assert_eq!(
            (size, result["operation"].as_str()),
            ([8, 2100, 3], Some(operation))
        );
        kept.extend(answer["results"].as_array().unwrap().clone());
    }
    assert_eq!(kept.len(), 3 + 1 + 4 + 1);
    let names = |results: &[Value]| Vec::from_iter(results.iter().map(|it| it["name"].clone()));
    let listed = service.json("GET /results", "").await;
    assert_eq!(names(listed["results"].as_array().unwrap()), names(&kept));
    let (_, csv) = service.text("GET /results?output=csv", "").await;
    assert_eq!(csv.lines().count(), 10);

    service.json("POST /results/clear", "").await;
    assert_eq!(service.json("GET /results", "").await["count"], 0);
    let (_, header) = service.text("GET /results?output=csv", "").await;
    assert_eq!(Some(header.as_str()), csv.split_inclusive('\n').next());
    for form in ["text", "html"] {
        let (status, text) = service
            .text(&format!("GET /results?output={form}"), "")
            .await;
        assert!(status == 200 && text.contains("p99 ms"), "{text}");
    }
}

#[test]
fn a_disk_or_card_that_fills_during_a_run_is_a_failure_and_no_refusal() {
    let full = anyhow::Error::from(Error::new(ErrorKind::Full, "no space left"));
    let Refusal(status, message) = full.context("IVF/PQ").into();
    assert!(
        status == 500 && message.contains("no space left"),
        "{status} {message}"
    );
}

#[tokio::test]
async fn a_mistake_gets_its_cause_and_leaves_no_result() {
    let (service, long) = (Service::new(BRIEFLY), " ".repeat(20_000));
    for (route, body, status, cause) in [
        (
            "POST /benchmark",
            r#"{"benchmark_type": "cuda"}"#,
            400,
            "cuda needs a GPU",
        ),
        (
            "POST /benchmark",
            r#"{"benchmark_type": "lsh"}"#,
            400,
            "unknown variant `lsh`",
        ),
        (
            "POST /benchmark",
            r#"{"dimensions": 3}"#,
            400,
            "unknown field `dimensions`",
        ),
        ("POST /benchmark", r#"{"k": -1}"#, 400, "k: invalid value"),
        ("POST /benchmark", "{", 400, "the body: EOF"),
        ("POST /benchmark", &long, 413, "limit"),
        ("POST /benchmark?dims=3", "", 400, "no query parameters"),
        (
            "POST /benchmark/hnsw",
            r#"{"dims": 3}"#,
            400,
            "only POST /benchmark",
        ),
        (
            "POST /benchmark/hnsw?benchmark_type=gnn",
            "",
            400,
            "only POST /benchmark",
        ),
        ("POST /benchmark/hnsw?k=ten", "", 400, "k: invalid digit"),
        (
            "POST /benchmark/hnsw?dims=8000&num_vectors=4000000000",
            "",
            422,
            "of RAM",
        ),
        ("GET /results?output=xml", "", 400, "unknown variant `xml`"),
        ("GET /benchmark", "", 405, "no GET /benchmark"),
        ("POST /benchmark/lsh", "", 404, "GET / lists the routes"),
    ] {
        service.refuses(route, body, status, cause).await;
    }
    assert_eq!(service.json("GET /results", "").await["count"], 0);
}

#[tokio::test]
async fn a_run_keeps_others_out_but_not_health_and_ends_when_its_client_goes() {
    let service = Service::new(ENDLESS);
    let listener = TcpListener::bind("127.0.0.1:0").await.unwrap();
    let address = listener.local_addr().unwrap();
    let _ends_any_run = service.1.clone().drop_guard();
    tokio::spawn(sheaf_service::serve(
        listener,
        service.0.clone(),
        service.1.clone(),
    ));

    let mut client = TcpStream::connect(address).await.unwrap();
    let request = format!("{ENDLESS_RUN} HTTP/1.1\r\nhost: sheaf\r\n\r\n");
    client.write_all(request.as_bytes()).await.unwrap();
    service.until_running_is(true).await;
    service
        .refuses(ENDLESS_RUN, "", 409, "another run is under way")
        .await;
    assert_eq!(service.json("GET /health", "").await["status"], "healthy");
    drop(client);
    service.until_running_is(false).await;

    // The next run is taken, and a shutdown ends that one.
    let shut_down = async {
        service.until_running_is(true).await;
        service.1.cancel();
    };
    tokio::join!(
        service.refuses(ENDLESS_RUN, "", 503, "was stopped"),
        shut_down
    );
}

#[tokio::test]
async fn only_the_latest_results_are_kept() {
    let service = Service::new(BRIEFLY);
    service
        .json(&format!("POST /benchmark/quick?{TINY}&k=1"), "")
        .await;
    for _ in 0..1_000 / 8 {
        service
            .json(&format!("POST /benchmark/distance?{TINY}&k=2"), "")
            .await;
    }
    let kept = service.json("GET /results", "").await;
    assert!(kept["count"] == 1_000 && kept["results"][0]["k"] == 2);
}

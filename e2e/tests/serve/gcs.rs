//! A mock of the four requests of Google Cloud Storage's XML API that Sheaf makes.

use std::{
    collections::{BTreeMap, HashMap},
    ffi::OsString,
    sync::{Arc, Mutex, MutexGuard},
};

use anyhow::Result;
use axum::{
    Router,
    body::Bytes,
    extract::{DefaultBodyLimit, Path, Query, State},
    http::{HeaderMap, Method, StatusCode},
    response::{IntoResponse, Response},
    routing::{any, get},
};
use tokio::net::TcpListener;

const TOKEN: &str = "test-token";
/// Small, so that listings have several pages.
const PAGE_KEYS: usize = 5;

#[derive(Default)]
pub struct Bucket {
    pub objects: BTreeMap<String, Bytes>,
    /// Whether it overwrites when told not to.
    pub careless: bool,
    pub deleted: bool,
}

type Shared = Arc<Mutex<Bucket>>;

/// Serves the bucket `vectors` until its test ends.
pub struct Gcs {
    bucket: Shared,
    url: String,
}

impl Gcs {
    pub async fn start() -> Result<Self> {
        let listener = TcpListener::bind("127.0.0.1:0").await?;
        let (bucket, url) = (
            Shared::default(),
            format!("http://{}", listener.local_addr()?),
        );
        let router = Router::new()
            .route("/vectors", get(list))
            .route("/vectors/{key}", any(object))
            .layer(DefaultBodyLimit::disable());
        tokio::spawn(axum::serve(listener, router.with_state(bucket.clone())).into_future());
        Ok(Self { bucket, url })
    }

    pub fn bucket(&self) -> MutexGuard<'_, Bucket> {
        self.bucket.lock().unwrap()
    }

    /// What a program needs to reach it.
    pub fn environment(&self) -> [(&'static str, OsString); 3] {
        [
            ("GOOGLE_BEARER_TOKEN", TOKEN),
            ("SHEAF_STORE_ENDPOINT", &self.url),
            ("SHEAF_STORE_ALLOW_HTTP", "true"),
        ]
        .map(|(name, value)| (name, value.into()))
    }
}

fn error(status: StatusCode, code: &str) -> Response {
    let body = format!("<Error><Code>{code}</Code><Message>The mock says no.</Message></Error>");
    (status, body).into_response()
}

async fn list(
    State(bucket): State<Shared>,
    Query(query): Query<HashMap<String, String>>,
) -> Response {
    let bucket = bucket.lock().unwrap();
    if bucket.deleted {
        return error(StatusCode::NOT_FOUND, "NoSuchBucket");
    }
    let parameter = |name| query.get(name).map_or("", String::as_str);
    let after = parameter("start-after").max(parameter("continuation-token"));
    let wanted = |key: &str| key > after && key.starts_with(parameter("prefix"));
    let mut objects = bucket.objects.iter().filter(|(key, _)| wanted(key));
    let (mut page, mut last) = (String::new(), "");
    for (key, body) in objects.by_ref().take(PAGE_KEYS) {
        page += &format!(
            "<Contents><Key>{key}</Key><Size>{}</Size>\
             <LastModified>2020-01-01T00:00:00Z</LastModified></Contents>",
            body.len()
        );
        last = key;
    }
    if objects.next().is_some() {
        page += &format!("<NextContinuationToken>{last}</NextContinuationToken>");
    }
    format!("<ListBucketResult>{page}</ListBucketResult>").into_response()
}

async fn object(
    State(bucket): State<Shared>,
    Path(key): Path<String>,
    method: Method,
    headers: HeaderMap,
    body: Bytes,
) -> Response {
    let mut bucket = bucket.lock().unwrap();
    let header = |name| headers.get(name).and_then(|value| value.to_str().ok());
    if header("authorization") != Some(&format!("Bearer {TOKEN}")) {
        return error(StatusCode::UNAUTHORIZED, "AuthenticationRequired");
    }
    if bucket.deleted {
        return error(StatusCode::NOT_FOUND, "NoSuchBucket");
    }
    let if_absent = header("x-goog-if-generation-match") == Some("0") && !bucket.careless;
    let about = [
        ("etag", "\"1\""),
        ("last-modified", "Wed, 01 Jan 2020 00:00:00 GMT"),
    ];
    match (method, bucket.objects.get(&key).cloned()) {
        (Method::PUT, Some(_)) if if_absent => {
            error(StatusCode::PRECONDITION_FAILED, "PreconditionFailed")
        }
        (Method::PUT, _) => {
            bucket.objects.insert(key, body);
            about.into_response()
        }
        (_, None) => error(StatusCode::NOT_FOUND, "NoSuchKey"),
        (Method::DELETE, _) => {
            bucket.objects.remove(&key);
            StatusCode::NO_CONTENT.into_response()
        }
        (_, Some(whole)) => match header("range").and_then(parse_range) {
            None => (about, whole).into_response(),
            Some((first, _)) if first >= whole.len() => {
                error(StatusCode::RANGE_NOT_SATISFIABLE, "InvalidRange")
            }
            Some((first, last)) => {
                let last = last.min(whole.len() - 1);
                let range = [(
                    "content-range",
                    format!("bytes {first}-{last}/{}", whole.len()),
                )];
                (
                    StatusCode::PARTIAL_CONTENT,
                    about,
                    range,
                    whole.slice(first..=last),
                )
                    .into_response()
            }
        },
    }
}

fn parse_range(range: &str) -> Option<(usize, usize)> {
    let (first, last) = range.strip_prefix("bytes=")?.split_once('-')?;
    Some((first.parse().ok()?, last.parse().unwrap_or(usize::MAX)))
}

//! Takes a request apart. Unlike axum's own extractors, these refuse in Qdrant's error shape.

use axum::{
    body::HttpBody,
    extract::{self, FromRequest, FromRequestParts, OptionalFromRequest, Query, Request},
    http::{StatusCode, header, request::Parts},
};
use bytes::Bytes;
use serde::de::DeserializeOwned;
use sheaf_core::Error;
use sheaf_formats::json;

use crate::{
    limits::SMALL_BYTES,
    packed,
    reply::{Failure, Result},
    shared::Recall,
    wire::budget,
};

/// Runs `work`, which handles about `bytes` of JSON, where it holds up no other request.
pub async fn offload<T: Send + 'static>(
    bytes: usize,
    work: impl FnOnce() -> Result<T> + Send + 'static,
) -> Result<T> {
    if bytes <= SMALL_BYTES {
        return work();
    }
    let ended = tokio::task::spawn_blocking(work).await;
    ended.map_err(|error| Error::internal(error.to_string()))?
}

/// The variable segments of the path.
pub struct Path<T>(pub T);

impl<T: DeserializeOwned + Send, S: Send + Sync> FromRequestParts<S> for Path<T> {
    type Rejection = Failure;

    async fn from_request_parts(parts: &mut Parts, state: &S) -> Result<Self> {
        match extract::Path::from_request_parts(parts, state).await {
            Ok(extract::Path(segments)) => Ok(Self(segments)),
            Err(rejection) => Err(Failure::bad_request(rejection.body_text())),
        }
    }
}

impl<S: Send + Sync> FromRequestParts<S> for Recall {
    type Rejection = Failure;

    async fn from_request_parts(parts: &mut Parts, _: &S) -> Result<Self> {
        Ok(Self::of(&parts.headers)?)
    }
}

/// Checks the query string. No parameter has an effect: every write already waits, and every
/// read already sees all acknowledged writes.
pub async fn check_parameters(request: Request) -> Result<Request> {
    let parameters = Query::<Vec<(String, String)>>::try_from_uri(request.uri());
    let parameters = parameters.map_err(|error| Failure::bad_request(error.body_text()))?;
    for (name, value) in &parameters.0 {
        let among = |words: &[&str]| words.contains(&value.as_str());
        let positive = value.parse::<std::num::NonZeroU64>().is_ok();
        let (valid, expected) = match name.as_str() {
            "wait" => (among(&["true", "false"]), "true or false"),
            "ordering" => (
                among(&["weak", "medium", "strong"]),
                "weak, medium or strong",
            ),
            "consistency" => (
                positive || among(&["majority", "quorum", "all"]),
                "a number of replicas, majority, quorum or all",
            ),
            "timeout" => (positive, "a whole number of seconds, from 1"),
            _ => {
                return Err(Failure::bad_request(format!(
                    "unknown query parameter `{name}`, expected wait, ordering, consistency or timeout"
                )));
            }
        };
        if !valid {
            let message = format!("query parameter `{name}` is `{value}`, expected {expected}");
            return Err(Failure::bad_request(message));
        }
    }
    Ok(request)
}

async fn body_bytes<S: Send + Sync>(request: Request, state: &S) -> Result<Bytes> {
    let encoding = request.headers().get(header::CONTENT_ENCODING);
    if let Some(encoding) = encoding.filter(|name| *name != "identity") {
        let message = format!("the content encoding {encoding:?} is not supported");
        return Err(Failure::new(StatusCode::UNSUPPORTED_MEDIA_TYPE, message));
    }
    let body = <Bytes as FromRequest<S>>::from_request(request, state).await;
    body.map_err(|rejection| Failure::bad_request(rejection.body_text()))
}

/// The body as it is.
pub struct Raw(pub Bytes);

impl<S: Send + Sync> FromRequest<S> for Raw {
    type Rejection = Failure;

    async fn from_request(request: Request, state: &S) -> Result<Self> {
        body_bytes(request, state).await.map(Self)
    }
}

/// The body, read as JSON whatever its content type, since `curl -d` claims a form.
pub struct Json<T>(pub T);

impl<T: DeserializeOwned + Send + 'static, S: Send + Sync> FromRequest<S> for Json<T> {
    type Rejection = Failure;

    async fn from_request(request: Request, state: &S) -> Result<Self> {
        let body = body_bytes(request, state).await?;
        offload(body.len(), move || {
            let format_error = |cause| format!("Format error in JSON body: {cause}");
            parse(&body).map_err(|cause| Failure::bad_request(format_error(cause)))
        })
        .await
        .map(Self)
    }
}

/// `Option<Json<T>>` is `None` for an empty body.
impl<T: DeserializeOwned + Send + 'static, S: Send + Sync> OptionalFromRequest<S> for Json<T> {
    type Rejection = Failure;

    async fn from_request(request: Request, state: &S) -> Result<Option<Self>> {
        // Admission has buffered the body, so its size is known.
        if request.body().size_hint().exact() == Some(0) {
            return Ok(None);
        }
        let body = <Self as FromRequest<S>>::from_request(request, state);
        body.await.map(Some)
    }
}

/// The body as JSON, unless its content type says that it is [`packed`].
pub enum JsonOrPacked<T> {
    Json(T),
    Packed(Bytes),
}

impl<T: DeserializeOwned + Send + 'static, S: Send + Sync> FromRequest<S> for JsonOrPacked<T> {
    type Rejection = Failure;

    async fn from_request(request: Request, state: &S) -> Result<Self> {
        let content_type = request.headers().get(header::CONTENT_TYPE);
        if content_type.is_some_and(|name| name == packed::CONTENT_TYPE) {
            return body_bytes(request, state).await.map(Self::Packed);
        }
        let Json(body) = <Json<T> as FromRequest<S>>::from_request(request, state).await?;
        Ok(Self::Json(body))
    }
}

fn parse<T: DeserializeOwned>(body: &[u8]) -> Result<T, String> {
    let text = str::from_utf8(body).map_err(|error| error.to_string())?;
    let text = text.strip_prefix('\u{feff}').unwrap_or(text);
    if !text.trim_start().starts_with('{') {
        return Err("the body must be a JSON object".into());
    }
    budget::renew();
    serde_json::from_str(text).map_err(|error| {
        // Tracking the path costs time at every number, so only a second pass does it.
        budget::renew();
        let mut again = serde_json::Deserializer::from_str(text);
        let path = match serde_path_to_error::deserialize::<_, T>(&mut again) {
            Err(error) if error.path().iter().len() > 0 => {
                format!("{:.400}: ", error.path().to_string())
            }
            _ => String::new(),
        };
        let cause = json::cause(&error, text.as_bytes());
        let (line, column) = (error.line(), error.column());
        format!("{path}{cause} at line {line} column {column}")
    })
}

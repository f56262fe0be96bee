//! Requests, and their retries.

use std::{
    sync::{
        Arc,
        atomic::{AtomicBool, Ordering::Relaxed},
    },
    time::Duration,
};

use anyhow::{Context, Result};
use bytes::Bytes;
use reqwest::{
    Certificate, Method, Response, StatusCode, Url,
    header::{CONTENT_TYPE, LOCATION, RETRY_AFTER},
    redirect::Policy,
};
use serde::{Deserialize, Serialize, de::DeserializeOwned};
use serde_json::Value;

use crate::{Endpoint, Patience, retry::Backoff};

const CONNECT_DEADLINE: Duration = Duration::from_secs(10);
const ANSWER_DEADLINE: Duration = Duration::from_secs(120);
/// Of an answer in plain text that a message quotes.
const MAX_QUOTED_BYTES: usize = 200;

/// Why a request has no result.
#[derive(Debug, thiserror::Error)]
#[error("{message}")]
pub struct Failure {
    /// The HTTP status, if there was an answer. An answer that is too large counts as 413.
    pub status: Option<StatusCode>,
    message: String,
    retry_after: Option<Duration>,
    /// No connection was made.
    is_unsent: bool,
}

impl Failure {
    fn new(status: Option<StatusCode>, message: String) -> Self {
        Self {
            status,
            message,
            retry_after: None,
            is_unsent: false,
        }
    }

    /// Whether the server answered with one of `statuses`.
    pub fn is(&self, statuses: &[u16]) -> bool {
        self.status.is_some_and(|s| statuses.contains(&s.as_u16()))
    }

    /// Whether the same request may succeed later.
    pub fn may_pass(&self) -> bool {
        self.status.is_none() || self.is(&[408, 429, 502, 503, 504])
    }

    /// Whether it may pass, and the server has surely not acted on the request.
    fn was_turned_away(&self) -> bool {
        self.is_unsent || self.is(&[408, 429, 503])
    }
}

/// A request that can be sent more than once.
#[derive(Clone)]
pub struct Request {
    method: Method,
    url: Url,
    body: Option<(&'static str, Bytes)>,
    is_repeatable: bool,
    /// How long one try may take.
    pub deadline: Duration,
    /// A larger answer is not read to its end.
    pub max_answer_bytes: usize,
}

impl Request {
    /// The same, with this body.
    pub fn body(mut self, content_type: &'static str, body: impl Into<Bytes>) -> Self {
        self.body = Some((content_type, body.into()));
        self
    }

    /// The same, with a JSON body.
    pub fn json(self, body: &impl Serialize) -> Self {
        let body = serde_json::to_vec(body).expect("the keys of our maps are strings");
        self.body("application/json", body)
    }

    /// The same, for what must not be done twice. It is sent again only if it was turned away.
    pub(crate) fn at_most_once(mut self) -> Self {
        self.is_repeatable = false;
        self
    }

    /// The same, for a write that a server could otherwise acknowledge before it has made it.
    pub fn waiting(mut self) -> Self {
        self.url.set_query(Some("wait=true"));
        self
    }
}

/// A client of one server, to which alone it sends its key.
#[derive(Clone)]
pub struct Client {
    http: reqwest::Client,
    url: Url,
    key: Option<String>,
    server: String,
    patience: Patience,
    tell: Arc<dyn Fn(String) + Send + Sync>,
    has_answered: Arc<AtomicBool>,
}

impl Client {
    /// A client that tries each request once.
    pub fn new(endpoint: &Endpoint) -> Result<Self> {
        let mut http = reqwest::Client::builder()
            .connect_timeout(CONNECT_DEADLINE)
            // A redirect could turn a write into a read, or lead to another host.
            .redirect(Policy::none());
        // A proxy's loopback is not ours.
        if let Some("localhost" | "127.0.0.1" | "[::1]") = endpoint.url.host_str() {
            http = http.no_proxy();
        }
        if let (Some(pem), Some(path)) = (endpoint.authorities()?, &endpoint.ca_cert) {
            let trusted = Certificate::from_pem_bundle(&pem).ok();
            let trusted = trusted.filter(|certificates| !certificates.is_empty());
            let none = format!("{} holds no certificate in PEM", path.display());
            http = http.tls_certs_only(trusted.context(none)?);
        }
        Ok(Self {
            http: http.build()?,
            url: endpoint.url.clone(),
            key: endpoint.key()?,
            server: endpoint.shown(),
            patience: Patience::always(Duration::ZERO),
            tell: Arc::new(drop),
            has_answered: Arc::default(),
        })
    }

    /// The same, but it tries a request again for this long, and `tell`s when it starts to.
    pub fn patient(
        mut self,
        patience: Patience,
        tell: impl Fn(String) + Send + Sync + 'static,
    ) -> Self {
        (self.patience, self.tell) = (patience, Arc::new(tell));
        self
    }

    /// The server's address, for messages.
    pub fn server(&self) -> &str {
        &self.server
    }

    /// A request with no body, for the path of these segments.
    pub fn request(&self, method: Method, segments: &[&str]) -> Request {
        let mut url = self.url.clone();
        if let Ok(mut path) = url.path_segments_mut() {
            path.pop_if_empty().extend(segments);
        }
        Request {
            method,
            url,
            body: None,
            is_repeatable: true,
            deadline: ANSWER_DEADLINE,
            max_answer_bytes: 1 << 30,
        }
    }

    /// The `result` of a request, or the server's reason for refusing it.
    pub async fn call<T: DeserializeOwned>(&self, request: &Request) -> Result<T, Failure> {
        self.result(&self.send(request).await?)
    }

    /// The `result` in a successful answer.
    pub fn result<T: DeserializeOwned>(&self, answer: &[u8]) -> Result<T, Failure> {
        #[derive(Deserialize)]
        struct Envelope<T> {
            result: T,
        }
        let envelope = serde_json::from_slice::<Envelope<T>>(answer).map_err(|error| {
            let message = format!("{} answered, and not as Sheaf does: {error}", self.server);
            Failure::new(Some(StatusCode::OK), message)
        });
        Ok(envelope?.result)
    }

    /// The body of a successful answer.
    pub async fn send(&self, request: &Request) -> Result<Vec<u8>, Failure> {
        let mut backoff = None;
        loop {
            let mut failure = match self.send_once(request).await {
                Err(failure) if failure.was_turned_away() => failure,
                Err(failure) if failure.may_pass() && request.is_repeatable => failure,
                ended => return ended,
            };
            let patience = match self.has_answered.load(Relaxed) {
                true => self.patience.later,
                false => self.patience.at_first,
            };
            // A short wait is over before anyone wonders.
            let is_long = patience > Patience::USUAL.at_first;
            let is_first = backoff.is_none();
            let pauses = backoff.get_or_insert_with(Backoff::start);
            let Some(pause) = pauses.next(failure.retry_after, patience) else {
                if is_long && !is_first {
                    failure.message += &format!(" (tried for {patience:?})");
                }
                return Err(failure);
            };
            if is_long && is_first {
                (self.tell)(format!("{failure}; trying again for up to {patience:?}"));
            }
            tokio::time::sleep(pause).await;
        }
    }

    async fn send_once(&self, request: &Request) -> Result<Vec<u8>, Failure> {
        let mut http = (self.http).request(request.method.clone(), request.url.clone());
        if let Some(key) = &self.key {
            // Not as a bearer token: a password in the address needs that header.
            http = http.header("api-key", key);
        }
        if let Some((content_type, body)) = &request.body {
            http = http.header(CONTENT_TYPE, *content_type).body(body.clone());
        }
        let silence = |error: reqwest::Error| {
            let is_unsent = error.is_connect();
            let cause = anyhow::Error::from(error).root_cause().to_string();
            // That is what rustls makes of an answer in plain text.
            let cause = match cause.ends_with("InvalidContentType") {
                true => "it does not speak TLS, so try http://",
                false => &cause,
            };
            Failure {
                is_unsent,
                ..Failure::new(None, format!("no answer from {}: {cause}", self.server))
            }
        };
        let sent = http.timeout(request.deadline).send().await;
        let mut response = sent.map_err(silence)?;
        self.has_answered.store(true, Relaxed);
        let (mut body, limit) = (Vec::new(), request.max_answer_bytes);
        while let Some(chunk) = response.chunk().await.map_err(silence)? {
            if body.len() + chunk.len() > limit {
                let message = format!("{} answered more than {limit} bytes", self.server);
                return Err(Failure::new(Some(StatusCode::PAYLOAD_TOO_LARGE), message));
            }
            body.extend_from_slice(&chunk);
        }
        match response.status().is_success() {
            true => Ok(body),
            false => Err(self.refusal(&response, &body)),
        }
    }

    fn refusal(&self, response: &Response, body: &[u8]) -> Failure {
        let (server, status) = (&self.server, response.status());
        let header = |name| response.headers().get(name)?.to_str().ok();
        let answer: Value = serde_json::from_slice(body).unwrap_or_default();
        let cause = answer["status"]["error"].as_str();
        let message = match (cause, header(LOCATION), plain_text(body)) {
            _ if status == StatusCode::UNAUTHORIZED => match self.key {
                Some(_) => format!("the API key is wrong for {server}"),
                None => format!("an API key is required by {server}"),
            },
            (Some(cause), ..) => cause.into(),
            (_, Some(place), _) => format!("{server} answered {status}: use the address {place}"),
            (.., Some(text)) => format!("{server} answered {status}: {text}"),
            _ => format!("{server} answered {status}, and not as Sheaf does"),
        };
        let seconds = header(RETRY_AFTER).and_then(|seconds| seconds.trim().parse().ok());
        Failure {
            retry_after: seconds.map(Duration::from_secs),
            ..Failure::new(Some(status), message)
        }
    }
}

/// `body`, if it is one short line and no markup.
fn plain_text(body: &[u8]) -> Option<&str> {
    let text = str::from_utf8(body).ok()?.trim();
    let is_plain = !text.starts_with('<') && !text.contains(char::is_control);
    (is_plain && (1..=MAX_QUOTED_BYTES).contains(&text.len())).then_some(text)
}

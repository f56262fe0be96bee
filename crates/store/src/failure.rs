//! The store's failures, in words for the user.

use std::{fmt::Display, io, sync::atomic::Ordering};

use sheaf_core::{Error, ErrorKind};

use crate::Store;

/// What stores answer when they have no room. The last two are MinIO's, when its disk ends halfway
/// through an object.
const FULL_CODES: [&str; 5] = [
    "StorageFull",
    "QuotaExceeded",
    "Insufficient Storage",
    "no space left on device",
    "IncompleteBody",
];

impl Store {
    pub(crate) fn failed(&self, error: &object_store::Error) -> Error {
        use object_store::Error::{NotFound, PermissionDenied, Unauthenticated};
        let (location, cause) = (self.location(), root_cause(error));
        if is_full(error) {
            let message = format!("the store at {location} is full: {cause}");
            return Error::new(ErrorKind::Full, message);
        }
        // A missing bucket and wrong keys do not pass by themselves. Keys that have worked may be
        // in the middle of a rotation, which counts as an outage.
        let opened = self.opened.load(Ordering::Relaxed);
        let kind = match error {
            NotFound { .. } | PermissionDenied { .. } | Unauthenticated { .. } if !opened => {
                ErrorKind::Internal
            }
            _ => ErrorKind::Unavailable,
        };
        Error::new(kind, format!("the store at {location} failed: {cause}"))
    }

    pub(crate) fn missing(&self, key: impl Display) -> Error {
        Error::internal(format!("{} is missing", self.name(key)))
    }

    pub(crate) fn damaged(&self, key: impl Display, why: impl Display) -> Error {
        Error::internal(format!("cannot read {}: {why}", self.name(key)))
    }
}

pub(crate) fn is_full(error: &object_store::Error) -> bool {
    causes(error).any(|cause| match cause.downcast_ref::<io::Error>() {
        Some(io) => matches!(
            io.kind(),
            io::ErrorKind::StorageFull | io::ErrorKind::QuotaExceeded
        ),
        None => {
            let text = cause.to_string();
            FULL_CODES.iter().any(|code| text.contains(code))
        }
    })
}

/// Whether the key is absent. Clouds answer the same 404 when the whole bucket is.
pub(crate) fn is_absent(error: &object_store::Error) -> bool {
    let names = |code| root_cause(error).starts_with(code);
    matches!(error, object_store::Error::NotFound { .. })
        && !names("NoSuchBucket")
        && !names("ContainerNotFound")
}

fn causes<'a>(
    error: &'a (dyn std::error::Error + 'static),
) -> impl Iterator<Item = &'a (dyn std::error::Error + 'static)> {
    std::iter::successors(Some(error), |&error| error.source())
}

/// The cause alone. The library's own message holds timings and request ids, and so differs with
/// each try, which would make an operator rewrite the status that quotes it.
fn root_cause(error: &(dyn std::error::Error + 'static)) -> String {
    let text = causes(error).last().unwrap_or(error).to_string();
    let element = |name: &str| {
        let (_, rest) = text.split_once(&format!("<{name}>"))?;
        Some(rest.split_once('<')?.0)
    };
    match (element("Code"), element("Message")) {
        // Azure's request id and time follow on further lines.
        (Some(code), Some(message)) => format!("{code}: {}", message.lines().next().unwrap_or("")),
        _ if text.contains("scheme is not allowed") => {
            "its endpoint is plain HTTP, which needs SHEAF_STORE_ALLOW_HTTP=true".into()
        }
        _ if text.contains("UnknownIssuer") => {
            "its certificate is from an unknown authority: name that one in SHEAF_STORE_CA_FILE, \
             or in storage.caBundle on a cluster"
                .into()
        }
        _ => text,
    }
}

#[cfg(test)]
mod tests {
    use std::sync::Arc;

    use object_store::aws::AmazonS3Builder;

    use super::*;

    #[tokio::test]
    async fn a_plain_http_endpoint_says_what_it_needs() {
        let s3 = AmazonS3Builder::new()
            .with_bucket_name("b")
            .with_endpoint("http://127.0.0.1:1");
        let s3 = s3
            .with_access_key_id("dummy")
            .with_secret_access_key("dummy");
        let error = Store::new(Arc::new(s3.build().unwrap()), "s3://b".into())
            .probe()
            .await;
        assert!(
            error
                .unwrap_err()
                .message
                .ends_with("SHEAF_STORE_ALLOW_HTTP=true")
        );
    }

    #[test]
    fn an_answer_from_s3_is_cut_down_to_its_code_and_message() {
        let answer = "404: <Error><Code>NoSuchBucket</Code><Message>It is gone</Message>\
                      <RequestId>17</RequestId></Error>";
        let error = object_store::Error::Generic {
            store: "S3",
            source: answer.into(),
        };
        assert_eq!(root_cause(&error), "NoSuchBucket: It is gone");
    }
}

//! The envelope of a run's answer, and of every refusal.

use axum::{
    Json,
    extract::rejection::{BytesRejection, QueryRejection},
    http::StatusCode,
    response::{IntoResponse, Response},
};
use serde::Serialize;
use sheaf_core::{Error, ErrorKind};

use crate::suite::{Measured, TooMuch};

#[derive(Serialize)]
pub struct Answer {
    #[serde(skip)]
    code: StatusCode,
    status: &'static str,
    message: String,
    /// The first of `results`.
    result: Option<Measured>,
    results: Vec<Measured>,
}

/// An [`Answer`] with no result.
pub struct Refusal(pub StatusCode, pub String);

impl Answer {
    pub fn success(message: String, results: Vec<Measured>) -> Self {
        Self {
            code: StatusCode::OK,
            status: "success",
            message,
            result: results.first().cloned(),
            results,
        }
    }
}

impl IntoResponse for Answer {
    fn into_response(self) -> Response {
        (self.code, Json(self)).into_response()
    }
}

impl IntoResponse for Refusal {
    fn into_response(self) -> Response {
        let answer = Answer {
            code: self.0,
            status: "error",
            ..Answer::success(self.1, Vec::new())
        };
        answer.into_response()
    }
}

impl From<anyhow::Error> for Refusal {
    fn from(error: anyhow::Error) -> Self {
        let code = match error.downcast_ref::<Error>().map(|it| it.kind) {
            _ if error.is::<TooMuch>() => StatusCode::UNPROCESSABLE_ENTITY,
            Some(ErrorKind::Invalid) => StatusCode::BAD_REQUEST,
            Some(ErrorKind::Busy) => StatusCode::CONFLICT,
            Some(ErrorKind::Unavailable) => StatusCode::SERVICE_UNAVAILABLE,
            _ => StatusCode::INTERNAL_SERVER_ERROR,
        };
        Self(code, format!("{error:#}"))
    }
}

impl From<QueryRejection> for Refusal {
    fn from(rejection: QueryRejection) -> Self {
        Self(rejection.status(), rejection.body_text())
    }
}

impl From<BytesRejection> for Refusal {
    fn from(rejection: BytesRejection) -> Self {
        Self(rejection.status(), rejection.body_text())
    }
}

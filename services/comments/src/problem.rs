//! Why a request was not done, as RFC 9457 has it.

use axum::response::{IntoResponse, Response};
use http::header::{CACHE_CONTROL, CONTENT_TYPE, RETRY_AFTER, WWW_AUTHENTICATE};
use http::{HeaderValue, StatusCode};
use serde::Serialize;
use utoipa::ToSchema;

use crate::store;

pub const MEDIA_TYPE: &str = "application/problem+json";

#[derive(Clone, Debug, Serialize, ToSchema, thiserror::Error)]
#[error("{detail}")]
pub struct Problem {
    r#type: &'static str,
    title: &'static str,
    pub status: u16,
    pub detail: String,
    /// The field, parameter or header at fault.
    #[serde(skip_serializing_if = "Option::is_none")]
    field: Option<String>,
    /// In seconds.
    #[serde(skip)]
    retry_after: Option<u64>,
    /// It may work if it is begun again at once.
    #[serde(skip)]
    pub is_conflict: bool,
}

pub type Outcome<T> = Result<T, Problem>;

impl Problem {
    pub fn new(status: StatusCode, detail: impl ToString) -> Self {
        let (title, detail) = (status.canonical_reason().unwrap_or_default(), detail.to_string());
        Self {
            r#type: "about:blank",
            title,
            status: status.as_u16(),
            detail,
            field: None,
            retry_after: None,
            is_conflict: false,
        }
    }

    pub fn invalid(field: &str, cause: impl ToString) -> Self {
        // A parser's words may quote the input.
        let cause: String = cause.to_string().chars().take(300).collect();
        Self {
            field: Some(field.into()),
            ..Self::new(StatusCode::BAD_REQUEST, format!("{field}: {cause}"))
        }
    }

    pub fn unauthorized(detail: impl ToString) -> Self {
        Self::new(StatusCode::UNAUTHORIZED, detail)
    }

    pub fn forbidden(detail: impl ToString) -> Self {
        Self::new(StatusCode::FORBIDDEN, detail)
    }

    pub fn missing(what: &str) -> Self {
        Self::new(StatusCode::NOT_FOUND, format!("there is no such {what}"))
    }

    pub fn too_many(detail: impl ToString, seconds: u64) -> Self {
        Self { retry_after: Some(seconds), ..Self::new(StatusCode::TOO_MANY_REQUESTS, detail) }
    }

    pub fn unavailable(detail: impl ToString) -> Self {
        Self { retry_after: Some(1), ..Self::new(StatusCode::SERVICE_UNAVAILABLE, detail) }
    }

    pub fn is_outage(&self) -> bool {
        self.status == StatusCode::SERVICE_UNAVAILABLE
    }
}

/// The store's own words stay in the log.
impl From<store::Error> for Problem {
    fn from(error: store::Error) -> Self {
        Self { is_conflict: matches!(error, store::Error::Conflict), ..Self::unavailable(error) }
    }
}

impl From<graff_messaging::Error> for Problem {
    fn from(error: graff_messaging::Error) -> Self {
        store::Error::from(error).into()
    }
}

impl IntoResponse for Problem {
    fn into_response(self) -> Response {
        let status = StatusCode::from_u16(self.status).expect("it was made of one");
        let fixed = [(CONTENT_TYPE, MEDIA_TYPE), (CACHE_CONTROL, "no-store")];
        let mut response = (status, fixed, axum::Json(&self)).into_response();
        let headers = response.headers_mut();
        headers.extend(self.retry_after.map(|seconds| (RETRY_AFTER, HeaderValue::from(seconds))));
        if status == StatusCode::UNAUTHORIZED {
            headers.insert(WWW_AUTHENTICATE, HeaderValue::from_static("Bearer"));
        }
        response
    }
}

//! Why a caller gets no page, in the form of Kubernetes's `Status`.

use axum::http::{StatusCode, header};
use axum::response::{IntoResponse, Response};
use serde_json::json;

pub(super) enum Refusal {
    Unauthorized,
    Forbidden(String),
    Busy,
    /// The API server could not say whether the caller may.
    Undecided,
}

impl IntoResponse for Refusal {
    fn into_response(self) -> Response {
        let (code, reason, message) = match &self {
            Self::Unauthorized => (StatusCode::UNAUTHORIZED, "Unauthorized", "Unauthorized"),
            Self::Forbidden(message) => (StatusCode::FORBIDDEN, "Forbidden", message.as_str()),
            Self::Busy => {
                (StatusCode::TOO_MANY_REQUESTS, "TooManyRequests", "too many callers are being checked")
            }
            Self::Undecided => (
                StatusCode::INTERNAL_SERVER_ERROR,
                "InternalError",
                "the caller's rights could not be checked",
            ),
        };
        let status = json!({
            "kind": "Status", "apiVersion": "v1", "metadata": {}, "status": "Failure",
            "message": message, "reason": reason, "code": code.as_u16(),
        });
        (code, [(header::CONTENT_TYPE, "application/json")], status.to_string()).into_response()
    }
}

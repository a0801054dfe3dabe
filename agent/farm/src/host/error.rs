//! Lists the host's error responses.

use std::fmt::Display;

use axum::Json;
use axum::http::StatusCode;
use axum::response::{IntoResponse, Response};

use crate::wire::ErrorBody;

pub(super) const MAX_BODY_BYTES: usize = 256 << 10;

/// Why the host does not serve a request. The message becomes the `detail` of the response.
#[derive(Debug, thiserror::Error)]
pub(super) enum HostError {
    #[error("the bearer token is missing or wrong")]
    Unauthorized,
    #[error(transparent)]
    InvalidRequest(serde_json::Error),
    #[error("a body is limited to {} KiB", MAX_BODY_BYTES >> 10)]
    BodyTooLarge,
    #[error("there is no op {0:?}")]
    UnknownOp(String),
    /// The phone with this serial is not on offer, or no phone is if there is no serial.
    #[error("the farm has no phone{} online", .0.as_ref().map(|serial| format!(" {serial}")).unwrap_or_default())]
    PhoneNotFound(Option<String>),
    /// The phone with this serial is in use, or all phones are if there is no serial.
    #[error("{} is in use", .0.as_deref().unwrap_or("every phone"))]
    PhoneBusy(Option<String>),
    #[error("the lease has ended")]
    LeaseEnded,
    /// The phone is still connected, but reading from it failed. `code` says what was read, as in `state_failed`.
    #[error("{reason}")]
    ReadFailed { code: &'static str, reason: String },
    #[error("{0}")]
    Disconnected(String),
}

impl HostError {
    pub fn read_failed(code: &'static str, reason: impl Display) -> Self {
        Self::ReadFailed { code, reason: reason.to_string() }
    }

    pub fn disconnected(reason: impl Display) -> Self {
        Self::Disconnected(reason.to_string())
    }
}

impl IntoResponse for HostError {
    fn into_response(self) -> Response {
        let (status, code) = match &self {
            Self::Unauthorized => (StatusCode::UNAUTHORIZED, "unauthorized"),
            Self::InvalidRequest(_) => (StatusCode::BAD_REQUEST, "invalid_request"),
            Self::BodyTooLarge => (StatusCode::PAYLOAD_TOO_LARGE, "invalid_request"),
            Self::UnknownOp(_) => (StatusCode::BAD_REQUEST, "unknown_op"),
            Self::PhoneNotFound(_) => (StatusCode::NOT_FOUND, "device_not_found"),
            Self::PhoneBusy(_) => (StatusCode::CONFLICT, "device_busy"),
            Self::LeaseEnded => (StatusCode::GONE, "session_expired"),
            Self::ReadFailed { code, .. } => (StatusCode::INTERNAL_SERVER_ERROR, *code),
            Self::Disconnected(_) => (StatusCode::BAD_GATEWAY, "device_disconnected"),
        };
        (status, Json(ErrorBody { code: code.to_owned(), detail: self.to_string() })).into_response()
    }
}

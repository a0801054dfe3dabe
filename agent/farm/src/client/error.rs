//! Classifies the ways in which a request to a host can fail.

use std::error::Error;

use reqwest::StatusCode;

use crate::wire::ErrorBody;

/// Why a request to a host failed. Each message is written to follow "the farm ADDRESS: ".
#[derive(Clone, Debug, thiserror::Error)]
pub enum FarmError {
    /// No connection could be made, so the request was not sent.
    #[error("it cannot be reached ({0})")]
    Unreachable(String),
    /// The host's TLS certificate failed verification, so the request was not sent.
    #[error("it cannot be reached ({0})")]
    UntrustedCertificate(String),
    /// The request was sent but not answered. The host may or may not have carried it out.
    #[error("it did not answer ({0})")]
    NoReply(String),
    /// The host rejected the token.
    #[error("it does not accept the token")]
    Unauthorized,
    /// Somebody else has the phone.
    #[error("{0}")]
    Busy(String),
    /// The host does not have the phone, or the lease has ended.
    #[error("{0}")]
    Gone(String),
    /// The host refused for another reason, or its response does not follow the protocol.
    #[error("{0}")]
    Refused(String),
}

impl FarmError {
    /// Returns true if the host gave no answer at all, so that a later attempt may succeed.
    pub fn is_outage(&self) -> bool {
        matches!(self, Self::Unreachable(_) | Self::UntrustedCertificate(_) | Self::NoReply(_))
    }

    pub(super) fn from_transport(error: reqwest::Error) -> Self {
        let cause = root_cause(&error);
        if !error.is_connect() {
            Self::NoReply(cause)
        } else if let Some(rustls::Error::InvalidCertificate(_)) = events::find_cause(&error) {
            Self::UntrustedCertificate(cause)
        } else {
            Self::Unreachable(cause)
        }
    }

    /// Classifies a response that has an error status.
    pub(super) fn from_response(status: StatusCode, body: &[u8]) -> Self {
        match (status, serde_json::from_slice::<ErrorBody>(body)) {
            (StatusCode::UNAUTHORIZED, _) => Self::Unauthorized,
            (StatusCode::CONFLICT, Ok(body)) => Self::Busy(body.detail),
            (StatusCode::NOT_FOUND | StatusCode::GONE | StatusCode::BAD_GATEWAY, Ok(body)) => {
                Self::Gone(body.detail)
            }
            (_, Ok(body)) => Self::Refused(body.detail),
            // This error comes from a proxy, so it does not show whether the host carried out the request.
            (_, Err(_)) if status.is_server_error() => Self::NoReply(format!("HTTP {status}")),
            (_, Err(_)) => {
                Self::Refused(format!("it answered HTTP {status}, and does not seem to be a farm"))
            }
        }
    }
}

/// Returns the message of the innermost cause. reqwest's own message has the URL, which can hold a lease's id.
pub(super) fn root_cause(error: &reqwest::Error) -> String {
    error.source().map_or_else(|| "no reason is known".to_owned(), events::root_cause)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_status_is_believed_only_with_a_farms_error_body() {
        let check = |status: u16, body: &str, expected: &str| {
            let error = FarmError::from_response(StatusCode::from_u16(status).unwrap(), body.as_bytes());
            assert_eq!(format!("{error:?}").split('(').next(), Some(expected), "{status} {body}");
        };
        let from_host = r#"{"type": "code", "detail": "why"}"#;
        check(401, "", "Unauthorized");
        check(409, from_host, "Busy");
        check(404, from_host, "Gone");
        check(410, from_host, "Gone");
        check(502, from_host, "Gone");
        check(500, from_host, "Refused");
        check(502, "<html>", "NoReply");
        check(404, "<html>", "Refused");
    }
}

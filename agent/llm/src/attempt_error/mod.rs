//! Parses and classifies the errors that providers send.

mod topics;

use std::time::Duration;

use serde_json::Value;

pub(crate) use topics::ErrorTopic;

use crate::ErrorKind;
use crate::profile::Vendor;
use crate::protocol::as_list;

/// Why one attempt of a call failed.
pub(crate) struct AttemptError {
    pub kind: ErrorKind,
    /// The provider's message, or a description of the fault. It is not redacted yet, so it may hold a key.
    pub detail: String,
    /// The delay that the provider asks for before the next attempt.
    pub retry_after: Option<Duration>,
    /// The HTTP status. For an error inside a response with status 200, this is the status in the error's own
    /// fields.
    pub status: Option<u16>,
    /// The subjects that the provider's message mentions.
    pub topics: Vec<ErrorTopic>,
}

impl AttemptError {
    pub fn new(kind: ErrorKind, detail: impl Into<String>) -> Self {
        Self { kind, detail: detail.into(), retry_after: None, status: None, topics: Vec::new() }
    }

    /// Parses a response whose HTTP status is an error.
    pub fn from_response(status: u16, body: &[u8], vendor: Vendor) -> Self {
        let parsed: Value = serde_json::from_slice(body).unwrap_or_default();
        // Gemini's OpenAI-style endpoint wraps its error in a list.
        let parsed = parsed.get(0).unwrap_or(&parsed);
        let error = find_error(parsed).unwrap_or(parsed);
        let message = match error {
            Value::Null => String::from_utf8_lossy(body).into_owned(),
            error => error_message(error),
        };
        let topics = detect_topics(error, &message);
        let kind = classify(Some(status), &topics, vendor).unwrap_or(ErrorKind::BadRequest);
        let detail = format!("HTTP {status} {message}");
        Self { kind, detail, retry_after: retry_delay(error), status: Some(status), topics }
    }

    /// Returns the error that a body or chunk with status 200 holds, if any.
    pub fn from_payload(payload: &Value, vendor: Vendor, has_output: bool) -> Option<Self> {
        let error =
            [payload, &payload["choices"][0], &payload["response"]].into_iter().find_map(find_error)?;
        let status = find_status(error);
        let detail = error_message(error);
        let topics = detect_topics(error, &detail);
        let blames_request = status.is_some() || topics.iter().any(|topic| topic.blames_request());
        // A server that began to answer had accepted the request, whatever code it gives afterwards.
        let default_kind =
            if blames_request && !has_output { ErrorKind::BadRequest } else { ErrorKind::StreamError };
        let kind = classify(status, &topics, vendor).unwrap_or(default_kind);
        Some(Self { kind, detail, retry_after: retry_delay(error), status, topics })
    }
}

fn find_error(payload: &Value) -> Option<&Value> {
    match &payload["error"] {
        Value::Object(fields) if !fields.is_empty() => Some(&payload["error"]),
        Value::String(text) if !text.is_empty() => Some(&payload["error"]),
        // vLLM and the Responses protocol send the error as the payload itself.
        _ if payload["object"] == "error" || payload["type"] == "error" => Some(payload),
        // MiniMax adds a status to every reply, which is 0 on success.
        _ => {
            payload.get("base_resp").filter(|base| base["status_code"].as_u64().is_some_and(|code| code != 0))
        }
    }
}

/// Returns the HTTP status among an error's fields. A number outside 400 to 599 is a vendor's own code, and
/// is ignored.
fn find_status(error: &Value) -> Option<u16> {
    let number = |value: &Value| value.as_u64().or_else(|| value.as_str()?.parse().ok())?.try_into().ok();
    let fields = ["code", "status", "status_code", "http_code"].into_iter();
    fields.filter_map(|name| number(&error[name])).find(|status| (400..600).contains(status))
}

fn detect_topics(error: &Value, message: &str) -> Vec<ErrorTopic> {
    // A validation error names the invalid field in `loc` or `param`, and not in its message.
    let location = as_list(&error["detail"][0]["loc"]).iter().chain([&error["param"]]);
    let field = location.filter_map(Value::as_str).collect::<Vec<_>>().join(".");
    topics::detect_topics(&format!("{} {field} {message}", error_labels(error)))
}

/// Joins the fields that explain an error. Other fields are left out, because they may repeat the request.
fn error_message(error: &Value) -> String {
    let fields = [
        error,
        &error["message"],
        &error["msg"],
        &error["status_msg"],
        &error["metadata"]["raw"],
        &error["detail"],
        &error["detail"][0]["msg"],
    ];
    let texts: Vec<_> = fields.into_iter().filter_map(Value::as_str).collect();
    if texts.is_empty() { error_labels(error) } else { texts.join(": ") }
}

/// Joins an error's machine-readable codes, such as `invalid_api_key`.
fn error_labels(error: &Value) -> String {
    let reasons = details(error).map(|detail| &detail["reason"]);
    let labels = [&error["code"], &error["type"], &error["status"]].into_iter().chain(reasons);
    labels.filter_map(Value::as_str).collect::<Vec<_>>().join(" ")
}

fn details(error: &Value) -> impl Iterator<Item = &Value> {
    as_list(&error["details"]).iter()
}

/// Reads the delay that Gemini puts in an error's details, such as `"12.5s"`.
fn retry_delay(error: &Value) -> Option<Duration> {
    let delay = details(error).find_map(|detail| detail["retryDelay"].as_str())?;
    Duration::try_from_secs_f64(delay.strip_suffix('s')?.parse().ok()?).ok()
}

/// Returns the kind that the status and topics indicate, if any. The first matching rule wins.
fn classify(status: Option<u16>, topics: &[ErrorTopic], vendor: Vendor) -> Option<ErrorKind> {
    let mentions = |topic| topics.contains(&topic);
    Some(match status {
        _ if mentions(ErrorTopic::InsufficientBalance) => ErrorKind::InsufficientBalance,
        // DashScope uses this code for its limit on tokens per minute.
        _ if mentions(ErrorTopic::Quota) && vendor == Vendor::DashScope => ErrorKind::RateLimit,
        _ if mentions(ErrorTopic::Quota) => ErrorKind::InsufficientBalance,
        Some(402) => ErrorKind::InsufficientBalance,
        Some(429) => ErrorKind::RateLimit,
        None if mentions(ErrorTopic::RateLimit) => ErrorKind::RateLimit,
        _ if mentions(ErrorTopic::Filtered) => ErrorKind::Refusal,
        Some(401 | 403) => ErrorKind::Auth,
        _ if mentions(ErrorTopic::BadKey) => ErrorKind::Auth,
        Some(413) => ErrorKind::ContextOverflow,
        _ if mentions(ErrorTopic::TooLong) => ErrorKind::ContextOverflow,
        // llama.cpp and Ollama answer 500 to requests that they can never serve.
        _ if mentions(ErrorTopic::ServerOption) || mentions(ErrorTopic::Images) => ErrorKind::BadRequest,
        Some(501 | 505) => ErrorKind::BadRequest,
        Some(408 | 500..=599) => ErrorKind::Overloaded,
        None if mentions(ErrorTopic::Overloaded) => ErrorKind::Overloaded,
        _ => return None,
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn insufficient_quota_is_a_rate_limit_only_on_dashscope() {
        let body = br#"{"error":{"code":"insufficient_quota","message":"Quota exceeded"}}"#;
        assert_eq!(AttemptError::from_response(429, body, Vendor::DashScope).kind, ErrorKind::RateLimit);
        assert_eq!(
            AttemptError::from_response(429, body, Vendor::OpenAi).kind,
            ErrorKind::InsufficientBalance
        );
    }
}

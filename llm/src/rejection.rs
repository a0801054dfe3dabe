//! Reading a provider's error.

use std::time::Duration;

use serde_json::Value;

use crate::ErrorKind;
use crate::profile::Vendor;

/// Why one attempt failed. `detail` may still hold a key.
pub(crate) struct Rejection {
    pub kind: ErrorKind,
    pub detail: String,
    pub retry_after: Option<Duration>,
}

const BAD_KEY: &[&str] = &["api_key_invalid", "invalid_api_key", "authentication_error"];
const NO_MONEY: &[&str] =
    &["arrearage", "credit balance is too low", "insufficient balance", "billing_error"];
const FILTERED: &[&str] =
    &["data_inspection_failed", "datainspectionfailed", "content_filter", "content_policy"];
const TOO_LONG: &[&str] = &[
    "context_length_exceeded",
    "exceed_context_size",
    "prompt is too long",
    "maximum context length",
    "exceed context limit",
    "exceeds the context",
    "exceeds the maximum number of tokens",
    "range of input length",
];
/// llama.cpp answers 500 when it was started without what the request needs.
const SERVER_LACKS: &[&str] = &["--jinja", "mmproj"];

impl Rejection {
    pub fn new(kind: ErrorKind, detail: impl Into<String>) -> Self {
        Self { kind, detail: detail.into(), retry_after: None }
    }

    pub fn of_status(status: u16, body: &[u8], vendor: Vendor) -> Self {
        let parsed: Value = serde_json::from_slice(body).unwrap_or_default();
        // Gemini's OpenAI-style endpoint wraps its error in a list.
        let parsed = parsed.get(0).unwrap_or(&parsed);
        let error = error_in(parsed).unwrap_or(parsed);
        let message = match error {
            Value::Null => String::from_utf8_lossy(body).into_owned(),
            error => message_of(error),
        };
        let kind = classify(Some(status), error, &message, vendor).unwrap_or(ErrorKind::BadRequest);
        Self { kind, detail: format!("HTTP {status} {message}"), retry_after: retry_delay(error) }
    }

    /// The error that a body or chunk with status 200 holds, if any.
    pub fn inside(piece: &Value, vendor: Vendor) -> Option<Self> {
        let error = error_in(piece).or_else(|| error_in(&piece["choices"][0]))?;
        let status = error["code"].as_u64().and_then(|code| u16::try_from(code).ok());
        let detail = message_of(error);
        let kind = classify(status, error, &detail, vendor).unwrap_or(ErrorKind::StreamError);
        Some(Self { kind, detail, retry_after: retry_delay(error) })
    }
}

pub(crate) fn mentions(text: &str, phrases: &[&str]) -> bool {
    phrases.iter().any(|phrase| text.contains(phrase))
}

fn error_in(piece: &Value) -> Option<&Value> {
    Some(&piece["error"]).filter(|error| match error {
        Value::Object(fields) => !fields.is_empty(),
        Value::String(text) => !text.is_empty(),
        _ => false,
    })
}

/// Only the fields that explain, since others may repeat the request.
fn message_of(error: &Value) -> String {
    let fields =
        [error, &error["message"], &error["metadata"]["raw"], &error["detail"], &error["detail"][0]["msg"]];
    let texts: Vec<_> = fields.into_iter().filter_map(Value::as_str).collect();
    if texts.is_empty() { labels_of(error) } else { texts.join(": ") }
}

fn labels_of(error: &Value) -> String {
    let reasons = details(error).map(|detail| &detail["reason"]);
    let labels = [&error["code"], &error["type"], &error["status"]].into_iter().chain(reasons);
    labels.filter_map(Value::as_str).collect::<Vec<_>>().join(" ")
}

fn details(error: &Value) -> impl Iterator<Item = &Value> {
    error["details"].as_array().into_iter().flatten()
}

fn retry_delay(error: &Value) -> Option<Duration> {
    let delay = details(error).find_map(|detail| detail["retryDelay"].as_str())?;
    Duration::try_from_secs_f64(delay.strip_suffix('s')?.parse().ok()?).ok()
}

fn classify(status: Option<u16>, error: &Value, message: &str, vendor: Vendor) -> Option<ErrorKind> {
    let words = format!("{} {message}", labels_of(error)).to_lowercase();
    let says = |phrases| mentions(&words, phrases);
    Some(match status {
        _ if says(NO_MONEY) => ErrorKind::OutOfMoney,
        // DashScope uses this code for its limit on tokens a minute.
        _ if says(&["insufficient_quota"]) && vendor == Vendor::DashScope => ErrorKind::RateLimit,
        _ if says(&["insufficient_quota"]) => ErrorKind::OutOfMoney,
        Some(402) => ErrorKind::OutOfMoney,
        Some(429) => ErrorKind::RateLimit,
        _ if says(FILTERED) => ErrorKind::Refusal,
        Some(401 | 403) => ErrorKind::Auth,
        _ if says(BAD_KEY) => ErrorKind::Auth,
        Some(413) => ErrorKind::ContextOverflow,
        _ if says(TOO_LONG) => ErrorKind::ContextOverflow,
        _ if says(SERVER_LACKS) => ErrorKind::BadRequest,
        Some(501 | 505) => ErrorKind::BadRequest,
        Some(408 | 500..=599) => ErrorKind::Overloaded,
        None if says(&["rate_limit", "limit_requests", "throttling"]) => ErrorKind::RateLimit,
        None if says(&["overloaded"]) => ErrorKind::Overloaded,
        _ => return None,
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn insufficient_quota_is_a_rate_limit_only_on_dashscope() {
        let body = br#"{"error":{"code":"insufficient_quota","message":"Quota exceeded"}}"#;
        assert_eq!(Rejection::of_status(429, body, Vendor::DashScope).kind, ErrorKind::RateLimit);
        assert_eq!(Rejection::of_status(429, body, Vendor::OpenAi).kind, ErrorKind::OutOfMoney);
    }
}

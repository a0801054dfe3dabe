//! Reading a provider's error.

mod wording;

use std::time::Duration;

use serde_json::Value;

pub(crate) use wording::Topic;

use crate::ErrorKind;
use crate::profile::Vendor;

/// Why one attempt failed. `detail` may still hold a key.
pub(crate) struct Rejection {
    pub kind: ErrorKind,
    pub detail: String,
    pub retry_after: Option<Duration>,
    /// The HTTP status, or the one that an error inside a reply gives itself.
    pub status: Option<u16>,
    pub topics: Vec<Topic>,
}

impl Rejection {
    pub fn new(kind: ErrorKind, detail: impl Into<String>) -> Self {
        Self { kind, detail: detail.into(), retry_after: None, status: None, topics: Vec::new() }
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
        let topics = topics_of(error, &message);
        let kind = classify(Some(status), &topics, vendor).unwrap_or(ErrorKind::BadRequest);
        let detail = format!("HTTP {status} {message}");
        Self { kind, detail, retry_after: retry_delay(error), status: Some(status), topics }
    }

    /// Returns the error that a body or chunk with status 200 holds, if any.
    pub fn inside(piece: &Value, vendor: Vendor, has_output: bool) -> Option<Self> {
        let error = [piece, &piece["choices"][0], &piece["response"]].into_iter().find_map(error_in)?;
        let (status, detail) = (status_of(error), message_of(error));
        let topics = topics_of(error, &detail);
        let blames_request = status.is_some() || topics.iter().any(|topic| topic.is_about_the_request());
        // A server that began to answer had accepted the request, whatever code it gives afterwards.
        let otherwise =
            if blames_request && !has_output { ErrorKind::BadRequest } else { ErrorKind::StreamError };
        let kind = classify(status, &topics, vendor).unwrap_or(otherwise);
        Some(Self { kind, detail, retry_after: retry_delay(error), status, topics })
    }
}

fn error_in(piece: &Value) -> Option<&Value> {
    match &piece["error"] {
        Value::Object(fields) if !fields.is_empty() => Some(&piece["error"]),
        Value::String(text) if !text.is_empty() => Some(&piece["error"]),
        // vLLM and the Responses protocol send the error as the piece itself.
        _ if piece["object"] == "error" || piece["type"] == "error" => Some(piece),
        // MiniMax adds a status to every reply, which is 0 on success.
        _ => piece.get("base_resp").filter(|base| base["status_code"].as_u64().is_some_and(|code| code != 0)),
    }
}

/// Returns the HTTP status among an error's fields. Vendors' own codes lie outside that range.
fn status_of(error: &Value) -> Option<u16> {
    let number = |value: &Value| value.as_u64().or_else(|| value.as_str()?.parse().ok())?.try_into().ok();
    let fields = ["code", "status", "status_code", "http_code"].into_iter();
    fields.filter_map(|name| number(&error[name])).find(|status| (400..600).contains(status))
}

fn topics_of(error: &Value, message: &str) -> Vec<Topic> {
    // A validation error names the field apart from its message.
    let path = error["detail"][0]["loc"].as_array().into_iter().flatten().chain([&error["param"]]);
    let field = path.filter_map(Value::as_str).collect::<Vec<_>>().join(".");
    wording::topics_of(&format!("{} {field} {message}", labels_of(error)))
}

/// Only the fields that explain, since others may repeat the request.
fn message_of(error: &Value) -> String {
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

fn classify(status: Option<u16>, topics: &[Topic], vendor: Vendor) -> Option<ErrorKind> {
    let says = |topic| topics.contains(&topic);
    Some(match status {
        _ if says(Topic::NoMoney) => ErrorKind::OutOfMoney,
        // DashScope uses this code for its limit on tokens a minute.
        _ if says(Topic::Quota) && vendor == Vendor::DashScope => ErrorKind::RateLimit,
        _ if says(Topic::Quota) => ErrorKind::OutOfMoney,
        Some(402) => ErrorKind::OutOfMoney,
        Some(429) => ErrorKind::RateLimit,
        None if says(Topic::RateLimit) => ErrorKind::RateLimit,
        _ if says(Topic::Filtered) => ErrorKind::Refusal,
        Some(401 | 403) => ErrorKind::Auth,
        _ if says(Topic::BadKey) => ErrorKind::Auth,
        Some(413) => ErrorKind::ContextOverflow,
        _ if says(Topic::TooLong) => ErrorKind::ContextOverflow,
        // llama.cpp and Ollama answer 500 to requests that they can never serve.
        _ if says(Topic::ServerOption) || says(Topic::Images) => ErrorKind::BadRequest,
        Some(501 | 505) => ErrorKind::BadRequest,
        Some(408 | 500..=599) => ErrorKind::Overloaded,
        None if says(Topic::Overloaded) => ErrorKind::Overloaded,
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

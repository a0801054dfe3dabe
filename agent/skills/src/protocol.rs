//! JSON-RPC 2.0, a message a line.

use std::time::Duration;

use serde_json::{Value, json};
use user_files::{Mistake, child_pointer};

/// The error code with which a skill says that it has no answer yet.
const PENDING: i64 = 202;
/// JSON-RPC's own, such as for an unknown method or an exception.
pub(crate) const RESERVED_CODES: std::ops::RangeInclusive<i64> = -32768..=-32000;

pub(crate) enum Reply {
    Output(Value),
    Error { code: i64, message: String },
    Pending { state: Value, pause: Duration },
}

pub(crate) enum Message {
    Reply(Reply),
    /// To call another skill.
    Request {
        id: Value,
        method: String,
        params: Value,
    },
}

pub(crate) fn request(id: u64, method: &str, params: &Value) -> Value {
    json!({"jsonrpc": "2.0", "id": id, "method": method, "params": params})
}

pub(crate) fn reply(id: &Value, outcome: Result<Value, (i64, String)>) -> Value {
    match outcome {
        Ok(result) => json!({"jsonrpc": "2.0", "id": id, "result": result}),
        Err((code, message)) => {
            json!({"jsonrpc": "2.0", "id": id, "error": {"code": code, "message": message}})
        }
    }
}

/// The first text in `value` that held bytes which are not UTF-8.
fn garbled(value: &Value, at: &str) -> Option<String> {
    match value {
        Value::String(text) => text.contains(char::REPLACEMENT_CHARACTER).then(|| at.to_owned()),
        Value::Array(items) => {
            items.iter().zip(0..).find_map(|(item, position)| garbled(item, &child_pointer(at, position)))
        }
        Value::Object(fields) => {
            fields.iter().find_map(|(name, field)| garbled(field, &child_pointer(at, name)))
        }
        _ => None,
    }
}

/// `asked` is the id of the open request. `excerpt` gives the line as it may be shown.
pub(crate) fn parse(line: &[u8], asked: u64, excerpt: impl Fn(&str) -> String) -> Result<Message, String> {
    let (text, had_invalid_bytes) = events::decode_text(line);
    let message = serde_json::from_str::<Value>(&text);
    if had_invalid_bytes {
        let at = message
            .ok()
            .and_then(|message| garbled(&message["result"], "/output").or_else(|| garbled(&message, "")));
        return Err(
            Mistake::new(at.unwrap_or_default(), "it wrote text that is not UTF-8, such as GBK").to_string()
        );
    }
    let mut message = message
        .map_err(|_| format!("it printed what is not JSON, which belongs on stderr: {}", excerpt(&text)))?;
    let has = |key: &str| message.get(key).is_some_and(|value| !value.is_null());
    if let Some(method) = message["method"].as_str().filter(|_| has("id")).map(str::to_owned) {
        let params = message.get("params").cloned().unwrap_or(json!({}));
        return Ok(Message::Request { id: message["id"].take(), method, params });
    }
    if message["id"] != asked || has("result") == has("error") {
        return Err(format!(
            "its reply must have the id {asked}, and a result or an error: {}",
            excerpt(&text)
        ));
    }
    if has("result") {
        return Ok(Message::Reply(Reply::Output(message["result"].take())));
    }
    let error = &message["error"];
    Ok(Message::Reply(match error["code"].as_i64().zip(error["message"].as_str()) {
        Some((PENDING, _)) => {
            let seconds = error["data"]["retry_after"].as_f64().unwrap_or(1.0).clamp(0.05, 3600.0);
            Reply::Pending { state: error["data"]["state"].clone(), pause: Duration::from_secs_f64(seconds) }
        }
        Some((code, message)) => Reply::Error { code, message: message.to_owned() },
        None => {
            return Err(format!(
                "its error must have a whole number as its code, and a message: {}",
                excerpt(&text)
            ));
        }
    }))
}

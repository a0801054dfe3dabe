//! Encodes and parses the messages of a skill's program: JSON-RPC 2.0, with one message on each line.

use std::ops::RangeInclusive;
use std::time::Duration;

use serde_json::{Value, json};
use user_files::{DocumentMistake, child_pointer};

/// The error code with which a skill says that it has no answer yet.
const PENDING: i64 = 202;
/// The codes that JSON-RPC reserves for itself, for example for an unknown method or an exception.
pub(crate) const RESERVED_CODES: RangeInclusive<i64> = -32768..=-32000;
pub(crate) const METHOD_NOT_FOUND: i64 = -32601;
pub(crate) const INTERNAL_ERROR: i64 = -32603;

#[derive(Debug)]
pub(crate) struct RpcError {
    pub code: i64,
    pub message: String,
}

#[derive(Debug)]
pub(crate) enum WorkerReply {
    Output(Value),
    Error(RpcError),
    Pending { state: Value, retry_after: Duration },
}

#[derive(Debug)]
pub(crate) enum WorkerMessage {
    Reply(WorkerReply),
    /// The program asks to call one of its dependencies.
    Request {
        id: Value,
        method: String,
        params: Value,
    },
}

/// Why a line from the program is not a valid message. Each text is an excerpt of that line.
#[derive(Debug, thiserror::Error)]
pub(crate) enum ProtocolError {
    #[error("{}", DocumentMistake::new(pointer, "it wrote text that is not UTF-8, such as GBK"))]
    NotUtf8 { pointer: String },
    #[error("it printed a line that is not JSON, which belongs on stderr: {0}")]
    NotJson(String),
    #[error("its reply must have the id {0}, and a result or an error: {1}")]
    InvalidReply(u64, String),
    #[error("its error must have a whole number as its code, and a message: {0}")]
    InvalidError(String),
}

pub(crate) fn request(id: u64, method: &str, params: &Value) -> Value {
    json!({"jsonrpc": "2.0", "id": id, "method": method, "params": params})
}

pub(crate) fn reply(id: &Value, result: Result<Value, RpcError>) -> Value {
    match result {
        Ok(result) => json!({"jsonrpc": "2.0", "id": id, "result": result}),
        Err(RpcError { code, message }) => {
            json!({"jsonrpc": "2.0", "id": id, "error": {"code": code, "message": message}})
        }
    }
}

/// Parses one line from the program. `request_id` is the id of the request that awaits a reply. `excerpt`
/// redacts and shortens the line for an error message.
pub(crate) fn parse(
    line: &[u8],
    request_id: u64,
    excerpt: impl Fn(&str) -> String,
) -> Result<WorkerMessage, ProtocolError> {
    let (text, had_invalid_bytes) = events::decode_text(line);
    let parsed = serde_json::from_str::<Value>(&text);
    if had_invalid_bytes {
        let message = parsed.unwrap_or_default();
        let pointer =
            find_invalid_text(&message["result"], "/output").or_else(|| find_invalid_text(&message, ""));
        return Err(ProtocolError::NotUtf8 { pointer: pointer.unwrap_or_default() });
    }
    let mut message = parsed.map_err(|_| ProtocolError::NotJson(excerpt(&text)))?;
    let has = |key: &str| !message[key].is_null();
    if let Some(method) = message["method"].as_str()
        && has("id")
    {
        let params = message.get("params").cloned().unwrap_or(json!({}));
        return Ok(WorkerMessage::Request { id: message["id"].clone(), method: method.to_owned(), params });
    }
    if message["id"] != request_id || has("result") == has("error") {
        return Err(ProtocolError::InvalidReply(request_id, excerpt(&text)));
    }
    if has("result") {
        return Ok(WorkerMessage::Reply(WorkerReply::Output(message["result"].take())));
    }
    let reply = parse_error(&message["error"]).ok_or_else(|| ProtocolError::InvalidError(excerpt(&text)))?;
    Ok(WorkerMessage::Reply(reply))
}

fn parse_error(error: &Value) -> Option<WorkerReply> {
    let code = error["code"].as_i64()?;
    let message = error["message"].as_str()?.to_owned();
    if code != PENDING {
        return Some(WorkerReply::Error(RpcError { code, message }));
    }
    let seconds = error["data"]["retry_after"].as_f64().unwrap_or(1.0).clamp(0.05, 3600.0);
    Some(WorkerReply::Pending {
        state: error["data"]["state"].clone(),
        retry_after: Duration::from_secs_f64(seconds),
    })
}

/// Returns the JSON pointer of the first string in `value` that held bytes which are not UTF-8.
fn find_invalid_text(value: &Value, pointer: &str) -> Option<String> {
    match value {
        Value::String(text) => text.contains(char::REPLACEMENT_CHARACTER).then(|| pointer.to_owned()),
        Value::Array(items) => items
            .iter()
            .enumerate()
            .find_map(|(index, item)| find_invalid_text(item, &child_pointer(pointer, index))),
        Value::Object(fields) => {
            fields.iter().find_map(|(name, field)| find_invalid_text(field, &child_pointer(pointer, name)))
        }
        _ => None,
    }
}

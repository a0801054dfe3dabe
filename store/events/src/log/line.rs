//! Serialises an event as one line that is short enough for a reader to accept.

use serde_json::Value;

use super::reader::{MAX_LINE_MIB, parse_line};
use crate::Event;

const MAX_LINE_BYTES: usize = MAX_LINE_MIB << 20;
/// Ids, names and paths are shorter than this, and are never cut.
const MIN_TRUNCATED_BYTES: usize = 256;

/// Returns the line without its line break, or `None` if the event cannot be made to fit.
///
/// If the event is over the limit, its long strings are truncated, both in the line and in `event`.
pub(super) fn to_line(event: &mut Event) -> Option<Vec<u8>> {
    let mut line = serde_json::to_vec(event).expect("an event has a JSON form");
    // A model's arguments are stored as it wrote them, and may be spread over several lines.
    for byte in &mut line {
        if matches!(byte, b'\n' | b'\r') {
            *byte = b' ';
        }
    }
    if line.len() <= MAX_LINE_BYTES {
        return Some(line);
    }
    let mut fields: Value = serde_json::from_slice(&line).ok()?;
    let mut max_bytes = MAX_LINE_BYTES / 16;
    while max_bytes >= MIN_TRUNCATED_BYTES {
        truncate_strings(&mut fields, max_bytes);
        let line = fields.to_string();
        if line.len() <= MAX_LINE_BYTES {
            *event = parse_line(&line).ok()?.ok()?;
            return Some(line.into_bytes());
        }
        max_bytes /= 4;
    }
    None
}

/// Truncates each string in `value` to `max_bytes`, and appends a remark that says so.
fn truncate_strings(value: &mut Value, max_bytes: usize) {
    match value {
        Value::String(text) if text.len() > max_bytes => {
            text.truncate(text.floor_char_boundary(max_bytes));
            text.push_str("… [The rest is left out, because the line was too long.]");
        }
        Value::Array(items) => {
            for item in items {
                truncate_strings(item, max_bytes);
            }
        }
        Value::Object(fields) => {
            for field in fields.values_mut() {
                truncate_strings(field, max_bytes);
            }
        }
        _ => {}
    }
}

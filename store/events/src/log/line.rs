//! Turning an event into one line that a reader will accept.

use serde_json::Value;

use super::reader::{LONGEST_LINE_MIB, parse_line};
use crate::Event;

const LONGEST_LINE_BYTES: usize = LONGEST_LINE_MIB << 20;
/// Ids, names and paths are shorter than this, and are never cut.
const SHORTEST_CUT_BYTES: usize = 256;

/// Returns the line without its line break, or `None` if the event cannot be made to fit.
///
/// The long texts of an event that is over the limit are cut, in `event` too.
pub(super) fn to_line(event: &mut Event) -> Option<Vec<u8>> {
    let mut line = serde_json::to_vec(event).expect("an event has a JSON form");
    // A model's arguments are stored as it wrote them, and may be spread over several lines.
    line.iter_mut().filter(|byte| matches!(byte, b'\n' | b'\r')).for_each(|byte| *byte = b' ');
    if line.len() <= LONGEST_LINE_BYTES {
        return Some(line);
    }
    let mut fields: Value = serde_json::from_slice(&line).ok()?;
    let mut most = LONGEST_LINE_BYTES / 16;
    while most >= SHORTEST_CUT_BYTES {
        cut(&mut fields, most);
        let line = fields.to_string();
        if line.len() <= LONGEST_LINE_BYTES {
            *event = parse_line(&line).ok()?.ok()?;
            return Some(line.into_bytes());
        }
        most /= 4;
    }
    None
}

/// Cuts each text in `value` to `most` bytes, and marks the place.
fn cut(value: &mut Value, most: usize) {
    match value {
        Value::String(text) if text.len() > most => {
            text.truncate(text.floor_char_boundary(most));
            text.push_str("… [The rest is left out, because the line was too long.]");
        }
        Value::Array(items) => items.iter_mut().for_each(|item| cut(item, most)),
        Value::Object(fields) => fields.values_mut().for_each(|field| cut(field, most)),
        _ => {}
    }
}

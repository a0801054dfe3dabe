//! Reads `meta.json` and the other JSON files leniently, so that one bad field does not lose the others.

use std::io::ErrorKind;

use events::{Problem, RunFiles, Timestamp, decode_text};
use serde_json::Value;

use crate::screens::{parse_problem, read_problem};

/// Returns `None` if the file is missing. If it exists but holds no JSON object, a problem is added as well.
pub(super) fn read_object(files: &RunFiles, name: &str, problems: &mut Vec<Problem>) -> Option<Value> {
    match files.read(name).map(|bytes| serde_json::from_str::<Value>(&decode_text(&bytes).0)) {
        Ok(Ok(value)) if value.is_object() => return Some(value),
        Ok(Ok(_)) => problems.push(Problem::in_file(name, "is not a JSON object")),
        Ok(Err(error)) => problems.push(parse_problem(name, &error)),
        Err(error) if error.kind() == ErrorKind::NotFound => {}
        Err(error) => problems.push(read_problem(name, &error)),
    }
    None
}

/// Returns `None` for null and for an empty string, both of which the tool writes for an absent text.
pub(super) fn text(value: &Value) -> Option<String> {
    value.as_str().filter(|text| !text.is_empty()).map(str::to_owned)
}

pub(super) fn time(value: &Value) -> Option<Timestamp> {
    value.as_str()?.parse().ok()
}

pub(super) fn items(value: &Value) -> &[Value] {
    value.as_array().map_or(&[], Vec::as_slice)
}

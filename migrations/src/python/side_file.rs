//! `meta.json` and its kin, read leniently: one odd field costs only itself.

use std::io::ErrorKind;

use events::{Problem, RunFiles, Timestamp, decode_text};
use serde_json::Value;

use crate::screens::{damaged, unreadable};

/// `None` if the file is missing, or with a problem added if it cannot be read.
pub(super) fn read_object(files: &RunFiles, name: &str, problems: &mut Vec<Problem>) -> Option<Value> {
    match files.read(name).map(|bytes| serde_json::from_str::<Value>(&decode_text(&bytes).0)) {
        Ok(Ok(value)) if value.is_object() => return Some(value),
        Ok(Ok(_)) => problems.push(Problem::in_file(name, "is not a JSON object")),
        Ok(Err(error)) => problems.push(damaged(name, &error)),
        Err(error) if error.kind() == ErrorKind::NotFound => {}
        Err(error) => problems.push(unreadable(name, &error)),
    }
    None
}

/// The tool writes an absent text as null, or as an empty string.
pub(super) fn text(value: &Value) -> Option<String> {
    value.as_str().filter(|text| !text.is_empty()).map(str::to_owned)
}

pub(super) fn time(value: &Value) -> Option<Timestamp> {
    value.as_str()?.parse().ok()
}

pub(super) fn items(value: &Value) -> &[Value] {
    value.as_array().map_or(&[], Vec::as_slice)
}

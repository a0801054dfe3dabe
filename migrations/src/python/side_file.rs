//! Reads `meta.json` and the other JSON files leniently, so that one bad field does not lose the others.
//!
//! Their values borrow from the text of the file, which takes half the time of a `serde_json::Value`.

use std::io::ErrorKind;

use events::{Problem, RunFiles, Timestamp};
use serde_json_borrow::{OwnedValue, Value};

use crate::screens::{parse_problem, read_problem};

/// Returns `None` if the file is missing. If it exists but holds no JSON object, a problem is added as well.
pub(super) fn read_object(files: &RunFiles, name: &str, problems: &mut Vec<Problem>) -> Option<OwnedValue> {
    match files.read_text(name).and_then(OwnedValue::from_string) {
        Ok(value) if value.is_object() => return Some(value),
        Ok(_) => problems.push(Problem::in_file(name, "is not a JSON object")),
        Err(error) if error.kind() == ErrorKind::NotFound => {}
        Err(error) => problems.push(match error.downcast() {
            Ok(error) => parse_problem(name, &error),
            Err(error) => read_problem(name, &error),
        }),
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

pub(super) fn items<'a>(value: &'a Value<'a>) -> &'a [Value<'a>] {
    value.as_array().unwrap_or_default()
}

/// Returns the field `key`. Unlike [`Value::get`], it tells a missing field from one that is null.
pub(super) fn existing<'a>(object: &'a Value<'a>, key: &str) -> Option<&'a Value<'a>> {
    object.as_object()?.get(key)
}

/// Returns the contents of a file that may be missing, or else null.
pub(super) fn or_null(file: &Option<OwnedValue>) -> &Value<'_> {
    file.as_ref().map_or(&Value::Null, OwnedValue::get_value)
}

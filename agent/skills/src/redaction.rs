//! Secrets within JSON values.

use events::Mask;
use serde_json::Value;

use crate::template::placeholder;

/// Changes each text, field name and number. A number that is changed becomes a text.
fn rewritten(value: Value, change: &impl Fn(&str) -> String) -> Value {
    match value {
        Value::String(text) => change(&text).into(),
        Value::Number(number) => {
            let digits = number.to_string();
            Some(change(&digits)).filter(|changed| *changed != digits).map_or(number.into(), Value::String)
        }
        Value::Array(items) => items.into_iter().map(|item| rewritten(item, change)).collect(),
        Value::Object(fields) => Value::Object(
            fields.into_iter().map(|(name, field)| (change(&name), rewritten(field, change))).collect(),
        ),
        Value::Null | Value::Bool(_) => value,
    }
}

pub(crate) fn masked(value: Value, mask: &Mask) -> Value {
    if mask.is_empty() { value } else { rewritten(value, &|text| mask.label(text).into_owned()) }
}

/// `secrets` are names with their values.
pub(crate) fn unmasked(value: Value, secrets: &[(&str, String)]) -> Value {
    rewritten(value, &|text| {
        secrets.iter().fold(text.to_owned(), |text, (name, secret)| text.replace(&placeholder(name), secret))
    })
}

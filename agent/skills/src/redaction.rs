//! Replaces secrets in JSON values with placeholders, and puts them back.

use events::{Redactor, SECRET_PREFIX, secret_placeholder};
use serde_json::Value;

/// Why `${secret:NAME}` has no value.
#[derive(Debug, thiserror::Error)]
pub enum SecretLookupError {
    /// No variable has this name.
    #[error("the secret {0} has no value; set it in the environment or a .env file")]
    Unset(String),
    /// The caller does not allow this secret here. The text says why.
    #[error("{0}")]
    NotAllowed(String),
}

/// Returns the value of a secret, given its name.
pub(crate) type SecretLookup<'a> = &'a dyn Fn(&str) -> Result<String, SecretLookupError>;

/// Returns the names of the secrets whose placeholders are in `text`.
pub(crate) fn placeholder_names(text: &str) -> impl Iterator<Item = &str> {
    text.split(SECRET_PREFIX).skip(1).filter_map(|rest| Some(rest.split_once('}')?.0))
}

/// Redacts every string, field name and number in `value`. A number that holds a secret becomes a string.
pub(crate) fn redact_json(value: Value, redactor: &Redactor) -> Value {
    if redactor.is_empty() {
        value
    } else {
        replace_texts(value, &|text| redactor.redact_element_text(text).into_owned())
    }
}

/// Replaces placeholders in `value` with the secrets' values. `secrets` holds pairs of a name and a value.
pub(crate) fn restore_secrets(value: Value, secrets: &[(&str, String)]) -> Value {
    replace_texts(value, &|text| {
        secrets
            .iter()
            .fold(text.to_owned(), |text, (name, secret)| text.replace(&secret_placeholder(name), secret))
    })
}

fn replace_texts(value: Value, replace: &impl Fn(&str) -> String) -> Value {
    match value {
        Value::String(text) => replace(&text).into(),
        Value::Number(number) => {
            let digits = number.to_string();
            let replaced = replace(&digits);
            if replaced == digits { number.into() } else { replaced.into() }
        }
        Value::Array(items) => items.into_iter().map(|item| replace_texts(item, replace)).collect(),
        Value::Object(fields) => Value::Object(
            fields.into_iter().map(|(name, field)| (replace(&name), replace_texts(field, replace))).collect(),
        ),
        Value::Null | Value::Bool(_) => value,
    }
}

/// Calls `visit` on every part of `value` that is neither a list nor an object.
pub(crate) fn visit_scalars(value: &mut Value, visit: &impl Fn(&mut Value)) {
    match value {
        Value::Array(items) => {
            for item in items {
                visit_scalars(item, visit);
            }
        }
        Value::Object(fields) => {
            for field in fields.values_mut() {
                visit_scalars(field, visit);
            }
        }
        scalar => visit(scalar),
    }
}

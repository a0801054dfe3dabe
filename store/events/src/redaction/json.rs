//! Redacts the strings in a JSON value.

use serde_json::Value;

use super::redactor::{Redactor, Secret, TextContext};
use crate::Json;

/// The values under these keys are ids and signatures. A provider rejects a request in which they have changed.
const OPAQUE_KEYS: [&str; 6] =
    ["id", "tool_call_id", "call_id", "signature", "thoughtSignature", "thought_signature"];

impl Redactor {
    /// Redacts the strings in `value`, except for ids and a provider's encrypted data.
    /// A short secret is replaced where it is the whole value of a `text` key.
    pub fn redact_json(&self, value: &mut Value) {
        self.redact_json_in(value, TextContext::Other);
    }

    fn redact_json_in(&self, value: &mut Value, context: TextContext) {
        match value {
            Value::String(text) => self.redact_in_place(text, context),
            Value::Array(items) => {
                for item in items {
                    self.redact_json_in(item, context);
                }
            }
            Value::Object(fields) => {
                let kind = fields.get("type").and_then(Value::as_str);
                if matches!(kind, Some("redacted_thinking" | "reasoning.encrypted")) {
                    return;
                }
                for (key, field) in fields {
                    if (key == "text" || (field.is_number() && super::detect::names_a_password(key)))
                        && let Some(secret) = self.find_typed_secret(field)
                    {
                        *field = secret.placeholder.clone().into();
                    } else if !OPAQUE_KEYS.contains(&key.as_str()) {
                        self.redact_json_in(field, context);
                    }
                }
            }
            Value::Null | Value::Bool(_) | Value::Number(_) => {}
        }
    }

    /// Returns the secret that equals `typed`. Models give a PIN as a number as often as they give it as a string.
    fn find_typed_secret(&self, typed: &Value) -> Option<&Secret> {
        match typed {
            Value::String(text) => self.find_secret(text),
            Value::Number(number) => self.find_secret(&number.to_string()),
            _ => None,
        }
    }

    /// Redacts stored JSON. It is parsed only if it may hold a secret, which most JSON in a log does not.
    pub(super) fn redact_raw_json(&self, json: &mut Json, context: TextContext) {
        if self.may_find_secret_in_json(json.as_str()) {
            let mut value = json.to_value();
            self.redact_json_in(&mut value, context);
            *json = value.into();
        }
    }

    /// Returns false if the JSON text `raw` certainly holds no secret, without parsing it.
    pub fn may_find_secret_in_json(&self, raw: &str) -> bool {
        raw.contains("\\u")
            || raw.contains("\\/")
            || self.secrets.iter().any(|secret| secret.is_short || secret.value.contains(['\\', '"', '\'']))
            || self.has_match_in(raw)
    }
}

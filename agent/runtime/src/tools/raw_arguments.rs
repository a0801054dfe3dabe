//! A call's arguments. Models often quote numbers, flags and lists, so those are taken too.

use events::Json;
use serde::de::DeserializeOwned;
use serde_json::Value;

use super::ToolError;

pub(crate) struct Arguments(Value);

impl Arguments {
    pub fn of(args: &Json) -> Self {
        Self(args.to_value())
    }

    pub fn optional<T: DeserializeOwned>(&self, name: &str, expected: &str) -> Result<Option<T>, ToolError> {
        let value = &self.0[name];
        let unquoted = || {
            let text = value.as_str()?.trim();
            let spellings =
                [text.to_owned(), text.to_lowercase(), format!("[{}]", text.trim_matches(['(', ')']))];
            spellings.iter().find_map(|spelling| serde_json::from_str(spelling).ok())
        };
        let parsed = serde_json::from_value(value.clone()).ok().or_else(unquoted);
        parsed.ok_or_else(|| ToolError::Invalid(format!("`{name}` must be {expected}")))
    }

    pub fn required<T: DeserializeOwned>(&self, name: &str, expected: &str) -> Result<T, ToolError> {
        self.optional(name, expected)?
            .ok_or_else(|| ToolError::Invalid(format!("`{name}` is missing; it must be {expected}")))
    }

    pub fn number(&self, name: &str) -> Result<f64, ToolError> {
        self.required(name, "a number")
    }

    pub fn whole_number(&self, name: &str) -> Result<i64, ToolError> {
        let number = self.required::<f64>(name, "a whole number")?;
        if number.fract() == 0.0 {
            Ok(number as i64)
        } else {
            Err(ToolError::Invalid(format!("`{name}` must be a whole number")))
        }
    }

    pub fn flag(&self, name: &str) -> Result<Option<bool>, ToolError> {
        self.optional(name, "true or false")
    }

    pub fn required_flag(&self, name: &str) -> Result<bool, ToolError> {
        self.required(name, "true or false")
    }

    /// A phone number given as a number is still meant as text. A fraction or a longer number may have lost digits.
    pub fn text(&self, name: &str) -> Result<String, ToolError> {
        match &self.0[name] {
            Value::Number(number) if !number.is_f64() => Ok(number.to_string()),
            _ => self.required(name, "a text, in quotes"),
        }
    }

    /// For what is only read, where a number or an object says as much as a text.
    pub fn words(&self, name: &str) -> Option<String> {
        match &self.0[name] {
            Value::Null => None,
            Value::String(text) => Some(text.clone()),
            other => Some(other.to_string()),
        }
    }
}

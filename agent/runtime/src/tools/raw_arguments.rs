//! Lenient reading of one argument at a time. Models often quote numbers, flags and lists, so those are accepted.

use events::Json;
use serde::de::DeserializeOwned;
use serde_json::Value;

/// Why an argument cannot be used. The text is sent to the model.
#[derive(Clone, Debug, PartialEq, thiserror::Error)]
pub(crate) enum ArgumentError {
    #[error("`{name}` is missing; it must be {expected}")]
    Missing { name: &'static str, expected: &'static str },
    #[error("`{name}` must be {expected}")]
    Invalid { name: &'static str, expected: &'static str },
    #[error("for that direction, `scale_percent` must be from {min} to {max}")]
    ScaleOutOfRange { min: f64, max: f64 },
}

/// A call's arguments as the model wrote them.
pub(crate) struct RawArguments(Value);

impl RawArguments {
    pub fn new(arguments: &Json) -> Self {
        Self(arguments.to_value())
    }

    /// Reads an argument that may be absent or null. `expected` describes a valid value, for the error.
    pub fn optional<T: DeserializeOwned>(
        &self,
        name: &'static str,
        expected: &'static str,
    ) -> Result<Option<T>, ArgumentError> {
        let value = &self.0[name];
        let parsed = serde_json::from_value(value.clone()).ok().or_else(|| parse_quoted(value.as_str()?));
        parsed.ok_or(ArgumentError::Invalid { name, expected })
    }

    pub fn required<T: DeserializeOwned>(
        &self,
        name: &'static str,
        expected: &'static str,
    ) -> Result<T, ArgumentError> {
        self.optional(name, expected)?.ok_or(ArgumentError::Missing { name, expected })
    }

    pub fn number(&self, name: &'static str) -> Result<f64, ArgumentError> {
        self.required(name, "a number")
    }

    /// Reads a whole number, which may be written as `3.0`.
    pub fn optional_integer(&self, name: &'static str) -> Result<Option<i64>, ArgumentError> {
        let expected = "a whole number";
        match self.optional::<f64>(name, expected)? {
            Some(number) if number.fract() != 0.0 => Err(ArgumentError::Invalid { name, expected }),
            number => Ok(number.map(|number| number as i64)),
        }
    }

    pub fn integer(&self, name: &'static str) -> Result<i64, ArgumentError> {
        self.optional_integer(name)?.ok_or(ArgumentError::Missing { name, expected: "a whole number" })
    }

    pub fn optional_flag(&self, name: &'static str) -> Result<Option<bool>, ArgumentError> {
        self.optional(name, "true or false")
    }

    pub fn flag(&self, name: &'static str) -> Result<bool, ArgumentError> {
        self.required(name, "true or false")
    }

    /// Reads a text that must be exact. An integer, such as a phone number, is accepted as its digits.
    ///
    /// A fraction or a number beyond 64 bits is refused, because it may have lost digits.
    pub fn text(&self, name: &'static str) -> Result<String, ArgumentError> {
        match &self.0[name] {
            Value::Number(number) if !number.is_f64() => Ok(number.to_string()),
            _ => self.required(name, "a text, in quotes"),
        }
    }

    /// Reads a text that only people and models will read. Any other value is accepted as its JSON.
    pub fn prose(&self, name: &str) -> Option<String> {
        match &self.0[name] {
            Value::Null => None,
            Value::String(text) => Some(text.clone()),
            other => Some(other.to_string()),
        }
    }

    /// Returns the argument if it is a string with more than white space in it.
    pub fn nonblank_string(&self, name: &str) -> Option<String> {
        self.0[name].as_str().filter(|text| !text.trim().is_empty()).map(str::to_owned)
    }
}

/// Parses a value that the model put in quotes, such as `"3"`, `"True"` or `"(10, 20)"`.
fn parse_quoted<T: DeserializeOwned>(text: &str) -> Option<T> {
    let text = text.trim();
    let as_list = format!("[{}]", text.trim_matches(['(', ')']));
    [text, &text.to_lowercase(), &as_list].iter().find_map(|spelling| serde_json::from_str(spelling).ok())
}

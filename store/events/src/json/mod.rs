//! JSON that the log stores without interpreting it.

mod scan;
mod slice;

use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};
use serde_json::Value;
use serde_json::value::RawValue;

pub use slice::{JsonField, JsonSlice};

/// A JSON value kept as its text, since most of a log is copied and never inspected.
#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(transparent)]
pub struct Json(Box<RawValue>);

impl Json {
    /// Serialises `value`.
    ///
    /// # Panics
    /// If `value` is a map whose keys are not text.
    pub fn of(value: &impl Serialize) -> Self {
        Self(serde_json::value::to_raw_value(value).expect("the value has a JSON form"))
    }

    /// Returns the JSON text as it is stored.
    pub fn as_str(&self) -> &str {
        self.0.get()
    }

    /// Parses the text. The result is null if a `Value` cannot hold it, as with more than 128 levels of
    /// nesting.
    pub fn to_value(&self) -> Value {
        self.parse().unwrap_or_default()
    }

    /// Deserialises the text, or returns `None` if it does not fit `T`.
    pub fn parse<T: DeserializeOwned>(&self) -> Option<T> {
        serde_json::from_str(self.as_str()).ok()
    }
}

impl From<Value> for Json {
    fn from(value: Value) -> Self {
        Self::of(&value)
    }
}

/// The default is the empty object.
impl Default for Json {
    fn default() -> Self {
        Self::from_fields(&[])
    }
}

impl PartialEq for Json {
    fn eq(&self, other: &Self) -> bool {
        self.as_str() == other.as_str() || self.to_value() == other.to_value()
    }
}

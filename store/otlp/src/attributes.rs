//! Builds lists of OTLP attributes. An attribute whose value is unknown is left out.

use opentelemetry_proto::tonic::common::v1::any_value::Value;
use opentelemetry_proto::tonic::common::v1::{AnyValue, KeyValue};
use runs::RunId;

/// Converts a Rust value to an attribute's value, or to `None` if the attribute is to be left out.
pub(crate) trait IntoValue {
    fn into_value(self) -> Option<Value>;
}

macro_rules! impl_into_value {
    ($($from:ty => $make:expr,)*) => {
        $(impl IntoValue for $from {
            fn into_value(self) -> Option<Value> {
                Some($make(self))
            }
        })*
    };
}

impl_into_value! {
    String => Value::StringValue,
    &str => |text: &str| Value::StringValue(text.to_owned()),
    &RunId => |id: &RunId| Value::StringValue(id.to_string()),
    bool => Value::BoolValue,
    f64 => Value::DoubleValue,
    u32 => |number: u32| Value::IntValue(number.into()),
    u64 => |number: u64| Value::IntValue(number.try_into().unwrap_or(i64::MAX)),
}

impl IntoValue for &Option<String> {
    fn into_value(self) -> Option<Value> {
        self.as_deref().into_value()
    }
}

impl<T: IntoValue> IntoValue for Option<T> {
    fn into_value(self) -> Option<Value> {
        self?.into_value()
    }
}

#[derive(Default)]
pub(crate) struct Attributes(Vec<KeyValue>);

impl Attributes {
    pub fn with(mut self, key: &str, value: impl IntoValue) -> Self {
        if let Some(value) = value.into_value() {
            let value = Some(AnyValue { value: Some(value) });
            self.0.push(KeyValue { key: key.to_owned(), value, ..KeyValue::default() });
        }
        self
    }

    pub fn with_if(self, condition: bool, key: &str, value: impl IntoValue) -> Self {
        if condition { self.with(key, value) } else { self }
    }

    /// Returns the finished list, with each string value cut to at most `max_bytes`.
    pub fn truncate_values(mut self, max_bytes: usize) -> Vec<KeyValue> {
        for pair in &mut self.0 {
            if let Some(AnyValue { value: Some(Value::StringValue(text)) }) = &mut pair.value {
                text.truncate(text.floor_char_boundary(max_bytes));
            }
        }
        self.0
    }

    pub fn from_pairs<'a>(pairs: impl IntoIterator<Item = (&'a str, &'a str)>) -> Vec<KeyValue> {
        pairs.into_iter().fold(Self::default(), |all, (key, value)| all.with(key, value)).0
    }
}

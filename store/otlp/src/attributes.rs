//! Lists of attributes, from which whatever is unknown is left out.

use opentelemetry_proto::tonic::common::v1::any_value::Value;
use opentelemetry_proto::tonic::common::v1::{AnyValue, KeyValue};

pub(super) trait Attribute {
    fn value(self) -> Option<Value>;
}

macro_rules! attributes {
    ($($from:ty => $make:expr,)*) => {
        $(impl Attribute for $from {
            fn value(self) -> Option<Value> {
                Some($make(self))
            }
        })*
    };
}

attributes! {
    String => Value::StringValue,
    &str => |text: &str| Value::StringValue(text.to_owned()),
    bool => Value::BoolValue,
    f64 => Value::DoubleValue,
    u32 => |number: u32| Value::IntValue(number.into()),
    u64 => |number: u64| Value::IntValue(number.try_into().unwrap_or(i64::MAX)),
}

impl Attribute for &Option<String> {
    fn value(self) -> Option<Value> {
        self.as_deref().value()
    }
}

impl<T: Attribute> Attribute for Option<T> {
    fn value(self) -> Option<Value> {
        self?.value()
    }
}

#[derive(Default)]
pub(super) struct Attributes(Vec<KeyValue>);

impl Attributes {
    pub fn with(mut self, key: &str, value: impl Attribute) -> Self {
        if let Some(value) = value.value() {
            let value = Some(AnyValue { value: Some(value) });
            self.0.push(KeyValue { key: key.to_owned(), value, ..KeyValue::default() });
        }
        self
    }

    /// With no text longer than `longest` bytes.
    pub fn cut_to(mut self, longest: usize) -> Vec<KeyValue> {
        for pair in &mut self.0 {
            if let Some(AnyValue { value: Some(Value::StringValue(text)) }) = &mut pair.value {
                text.truncate(text.floor_char_boundary(longest));
            }
        }
        self.0
    }

    pub fn of<'a>(pairs: impl IntoIterator<Item = (&'a str, &'a str)>) -> Vec<KeyValue> {
        pairs.into_iter().fold(Self::default(), |all, (key, value)| all.with(key, value)).0
    }
}

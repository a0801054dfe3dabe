//! Writes spans as OTLP JSON.

use std::sync::Arc;

use serde::ser::SerializeMap;
use serde::{Serialize, Serializer};
use serde_json::{Value, json};

use super::{Attributes, Span, SpanEvent};

/// Returns `spans` as one line of OTLP JSON, with its line break.
pub fn to_json_line(spans: &[Span]) -> Vec<u8> {
    #[derive(Serialize)]
    #[serde(rename_all = "camelCase")]
    struct ExportRequest<'a> {
        resource_spans: Vec<EncodedResource<'a>>,
    }
    #[derive(Serialize)]
    #[serde(rename_all = "camelCase")]
    struct EncodedResource<'a> {
        resource: EncodedAttributes<'a>,
        scope_spans: Vec<EncodedScope<'a>>,
    }
    #[derive(Serialize)]
    struct EncodedScope<'a> {
        scope: Value,
        spans: Vec<EncodedSpan<'a>>,
    }

    let encode_resource = |spans| {
        let spans: &[Span] = spans;
        let scopes = spans.chunk_by(|left, right| left.scope == right.scope).map(|spans| EncodedScope {
            scope: json!({"name": &*spans[0].scope}),
            spans: spans.iter().map(EncodedSpan).collect(),
        });
        EncodedResource { resource: EncodedAttributes::of(&spans[0].resource), scope_spans: scopes.collect() }
    };
    let resources = spans.chunk_by(|left, right| {
        Arc::ptr_eq(&left.resource, &right.resource) || left.resource == right.resource
    });
    let request = ExportRequest { resource_spans: resources.map(encode_resource).collect() };
    let mut line = serde_json::to_vec(&request).expect("spans have a JSON form");
    line.push(b'\n');
    line
}

struct EncodedSpan<'a>(&'a Span);

impl Serialize for EncodedSpan<'_> {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        let span = self.0;
        let mut fields = serializer.serialize_map(None)?;
        fields.serialize_entry("traceId", &span.trace_id.to_string())?;
        fields.serialize_entry("spanId", &span.id.to_string())?;
        if let Some(parent_id) = span.parent_id {
            fields.serialize_entry("parentSpanId", &parent_id.to_string())?;
        }
        fields.serialize_entry("name", &span.name)?;
        fields.serialize_entry("startTimeUnixNano", &span.start_nanos.to_string())?;
        fields.serialize_entry("endTimeUnixNano", &span.end_nanos.to_string())?;
        if let Some(ok) = span.ok {
            fields.serialize_entry(
                "status",
                &json!({"code": if ok { 1 } else { 2 }, "message": span.status_message}),
            )?;
        }
        fields.serialize_entry("attributes", &encode_pairs(&span.attributes))?;
        if !span.events.is_empty() {
            let encode = |event: &SpanEvent| {
                let time = event.time_nanos.to_string();
                json!({"name": event.name, "timeUnixNano": time, "attributes": encode_pairs(&event.attributes)})
            };
            fields.serialize_entry("events", &span.events.iter().map(encode).collect::<Value>())?;
        }
        fields.end()
    }
}

#[derive(Serialize)]
struct EncodedAttributes<'a> {
    attributes: Vec<EncodedPair<'a>>,
}

impl<'a> EncodedAttributes<'a> {
    fn of(attributes: &'a Attributes) -> Self {
        Self { attributes: encode_pairs(attributes) }
    }
}

#[derive(Serialize)]
struct EncodedPair<'a> {
    key: &'a str,
    value: EncodedValue<'a>,
}

#[derive(Serialize)]
enum EncodedValue<'a> {
    #[serde(rename = "stringValue")]
    Text(Option<&'a str>),
    #[serde(rename = "boolValue")]
    Flag(bool),
    #[serde(rename = "intValue")]
    Integer(i64),
    #[serde(rename = "doubleValue")]
    Real(Option<f64>),
    #[serde(rename = "arrayValue")]
    List { values: Vec<EncodedValue<'a>> },
    #[serde(rename = "kvlistValue")]
    Pairs { values: Vec<EncodedPair<'a>> },
}

fn encode_pairs(attributes: &Attributes) -> Vec<EncodedPair<'_>> {
    attributes.iter().map(|(key, value)| EncodedPair { key, value: encode_value(value) }).collect()
}

fn encode_value(value: &Value) -> EncodedValue<'_> {
    match value {
        Value::Null | Value::String(_) => EncodedValue::Text(value.as_str()),
        Value::Bool(flag) => EncodedValue::Flag(*flag),
        Value::Number(number) => {
            number.as_i64().map_or(EncodedValue::Real(number.as_f64()), EncodedValue::Integer)
        }
        Value::Array(items) => EncodedValue::List { values: items.iter().map(encode_value).collect() },
        Value::Object(fields) => EncodedValue::Pairs { values: encode_pairs(fields) },
    }
}

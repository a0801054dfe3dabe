//! Reads spans from OTLP's protobuf encoding.

use std::sync::Arc;

use base64::prelude::{BASE64_STANDARD, Engine};
use migrations::traces::{Attributes, ParsedSpans, Span, SpanEvent, SpanId, TraceId};
use opentelemetry_proto::tonic::collector::trace::v1::ExportTraceServiceRequest;
use opentelemetry_proto::tonic::common::v1::{AnyValue, KeyValue, any_value};
use opentelemetry_proto::tonic::trace::v1::{self as wire, status::StatusCode};
use prost::Message;
use prost::encoding::{DecodeContext, WireType, decode_key, decode_varint, skip_field};
use serde_json::Value;

use super::limits::FIELDS_PER_SPAN;

pub(super) const NAME: &str = "OTLP protobuf";
/// A run stores its spans as JSON, whose parser refuses much deeper values.
const MAX_DEPTH: usize = 64;

/// Returns `None` if `bytes` is not a request.
pub(super) fn parse_spans(bytes: &[u8]) -> Option<ParsedSpans> {
    let mut parsed = ParsedSpans::default();
    for of_resource in ExportTraceServiceRequest::decode(bytes).ok()?.resource_spans {
        let resource = Arc::new(to_attributes(of_resource.resource.unwrap_or_default().attributes));
        for of_scope in of_resource.scope_spans {
            let scope: Arc<str> = of_scope.scope.unwrap_or_default().name.into();
            for span in of_scope.spans {
                parsed.add_span(to_span(span, &resource, &scope));
            }
        }
    }
    Some(parsed)
}

fn to_span(span: wire::Span, resource: &Arc<Attributes>, scope: &Arc<str>) -> Option<Span> {
    let status = span.status.unwrap_or_default();
    let to_event = |event: wire::span::Event| SpanEvent {
        name: event.name,
        time_nanos: event.time_unix_nano,
        attributes: to_attributes(event.attributes),
    };
    Some(Span {
        trace_id: TraceId::from_bytes(&span.trace_id)?,
        id: SpanId::from_bytes(&span.span_id)?,
        parent_id: SpanId::from_bytes(&span.parent_span_id),
        name: span.name,
        start_nanos: span.start_time_unix_nano,
        end_nanos: span.end_time_unix_nano,
        ok: match status.code() {
            StatusCode::Unset => None,
            StatusCode::Ok => Some(true),
            StatusCode::Error => Some(false),
        },
        status_message: status.message,
        attributes: to_attributes(span.attributes),
        events: span.events.into_iter().map(to_event).collect(),
        scope: scope.clone(),
        resource: resource.clone(),
    })
}

fn to_attributes(pairs: Vec<KeyValue>) -> Attributes {
    pairs.into_iter().map(|pair| (pair.key, pair.value.map_or(Value::Null, to_value))).collect()
}

fn to_value(value: AnyValue) -> Value {
    match value.value {
        Some(any_value::Value::StringValue(text)) => text.into(),
        Some(any_value::Value::BoolValue(flag)) => flag.into(),
        Some(any_value::Value::IntValue(number)) => number.into(),
        Some(any_value::Value::DoubleValue(number)) => number.into(),
        Some(any_value::Value::BytesValue(bytes)) => BASE64_STANDARD.encode(bytes).into(),
        Some(any_value::Value::ArrayValue(list)) => list.values.into_iter().map(to_value).collect(),
        Some(any_value::Value::KvlistValue(list)) => to_attributes(list.values).into(),
        // Only profiles have a table of strings to refer to.
        Some(any_value::Value::StringValueStrindex(_)) | None => Value::Null,
    }
}

/// The messages of a request that hold lists.
#[derive(Clone, Copy)]
enum MessageType {
    Request,
    ResourceSpans,
    Resource,
    EntityRef,
    ScopeSpans,
    Span,
    /// A scope and an event both have their attributes in field 3.
    ScopeOrEvent,
    Link,
    KeyValue,
    AnyValue,
    ArrayValue,
    KeyValueList,
}

impl MessageType {
    /// Returns the type of the field with this number, as `trace.proto` and `common.proto` give it.
    fn of_field(self, number: u32) -> Option<Self> {
        Some(match (self, number) {
            (Self::Request, 1) => Self::ResourceSpans,
            (Self::ResourceSpans, 1) => Self::Resource,
            (Self::ResourceSpans, 2) => Self::ScopeSpans,
            (Self::Resource, 3) => Self::EntityRef,
            (Self::ScopeSpans, 2) => Self::Span,
            (Self::ScopeSpans, 1) | (Self::Span, 11) => Self::ScopeOrEvent,
            (Self::Span, 13) => Self::Link,
            (Self::Resource | Self::KeyValueList, 1)
            | (Self::ScopeOrEvent, 3)
            | (Self::Link, 4)
            | (Self::Span, 9) => Self::KeyValue,
            (Self::KeyValue, 2) | (Self::ArrayValue, 1) => Self::AnyValue,
            (Self::AnyValue, 5) => Self::ArrayValue,
            (Self::AnyValue, 6) => Self::KeyValueList,
            _ => return None,
        })
    }
}

/// Counts the fields of a request without decoding it. Returns `None` if it is damaged.
pub(super) fn count_fields(request: &[u8]) -> Option<usize> {
    count_fields_of(MessageType::Request, request, 0)
}

fn count_fields_of(message: MessageType, mut bytes: &[u8], depth: usize) -> Option<usize> {
    let holds_spans =
        matches!(message, MessageType::Request | MessageType::ResourceSpans | MessageType::ScopeSpans);
    let mut fields = 0;
    while !bytes.is_empty() {
        let (number, wire_type) = decode_key(&mut bytes).ok().filter(|_| depth < MAX_DEPTH)?;
        fields += if holds_spans { FIELDS_PER_SPAN } else { 1 };
        match message.of_field(number).filter(|_| wire_type == WireType::LengthDelimited) {
            Some(inner) => {
                let length = usize::try_from(decode_varint(&mut bytes).ok()?).ok()?;
                fields += count_fields_of(inner, bytes.split_off(..length)?, depth + 1)?;
            }
            None => skip_field(wire_type, number, &mut bytes, DecodeContext::default()).ok()?,
        }
    }
    Some(fields)
}

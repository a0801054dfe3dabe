//! Reads spans from OTLP JSON. It also accepts what generic protobuf printers and Tempo write.

use std::sync::Arc;

use serde::Deserialize;
use serde_json::Value;

use super::jaeger::{JaegerProcesses, JaegerSpan};
use super::{Attributes, Span, SpanEvent, SpanId, TraceId};
use crate::event_list::count_of;
use crate::surrogates::replace_lone_surrogates;

/// The contents of a request or a file.
#[derive(Default)]
pub struct ParsedSpans {
    /// The valid spans, in their stored order.
    pub spans: Vec<Span>,
    /// The number of spans that have no valid trace id or span id.
    pub invalid_spans: usize,
    /// The places at which the text is not valid.
    pub faults: Vec<JsonFault>,
}

/// A place at which a text is not valid OTLP JSON. The parser's message is left out, as it may quote a secret.
pub struct JsonFault {
    /// The line's number, from 1.
    pub line: usize,
    /// The text ends too early.
    pub is_cut_short: bool,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct TraceDocument {
    #[serde(alias = "resource_spans", alias = "batches")]
    resource_spans: Option<Vec<ResourceSpans>>,
    /// The APIs of Tempo and Jaeger put a document inside another.
    #[serde(alias = "result")]
    trace: Option<Box<TraceDocument>>,
    data: Option<Vec<TraceDocument>>,
    spans: Vec<JaegerSpan>,
    processes: JaegerProcesses,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct ResourceSpans {
    resource: Option<NamedAttributes>,
    #[serde(alias = "scope_spans", alias = "instrumentationLibrarySpans")]
    scope_spans: Option<Vec<ScopeSpans>>,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct ScopeSpans {
    #[serde(alias = "instrumentationLibrary")]
    scope: Option<NamedAttributes>,
    spans: Option<Vec<OtlpSpan>>,
}

/// A resource, a scope or an event.
#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct NamedAttributes {
    name: Option<String>,
    #[serde(alias = "time_unix_nano")]
    time_unix_nano: Value,
    attributes: Option<Vec<KeyValue>>,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct OtlpSpan {
    #[serde(alias = "trace_id")]
    trace_id: Option<String>,
    #[serde(alias = "span_id")]
    span_id: Option<String>,
    #[serde(alias = "parent_span_id")]
    parent_span_id: Option<String>,
    name: Option<String>,
    #[serde(alias = "start_time_unix_nano")]
    start_time_unix_nano: Value,
    #[serde(alias = "end_time_unix_nano")]
    end_time_unix_nano: Value,
    attributes: Option<Vec<KeyValue>>,
    events: Option<Vec<NamedAttributes>>,
    status: Value,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct KeyValue {
    key: String,
    value: Option<AttributeValue>,
}

#[derive(Default, Deserialize)]
#[serde(from = "AnyValue")]
struct AttributeValue(Value);

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct AnyValue {
    #[serde(rename = "stringValue", alias = "string_value", alias = "bytesValue", alias = "bytes_value")]
    #[serde(alias = "boolValue", alias = "bool_value", alias = "doubleValue", alias = "double_value")]
    scalar: Value,
    #[serde(alias = "int_value")]
    int_value: Value,
    #[serde(alias = "array_value")]
    array_value: Option<ValueList<AttributeValue>>,
    #[serde(alias = "kvlist_value")]
    kvlist_value: Option<ValueList<KeyValue>>,
}

#[derive(Deserialize)]
struct ValueList<T> {
    values: Option<Vec<T>>,
}

impl From<AnyValue> for AttributeValue {
    fn from(value: AnyValue) -> Self {
        Self(match value {
            AnyValue { array_value: Some(list), .. } => {
                list.values.into_iter().flatten().map(|item| item.0).collect()
            }
            AnyValue { kvlist_value: Some(list), .. } => to_attributes(list.values).into(),
            AnyValue { int_value: Value::String(digits), .. } => digits.parse::<i64>().ok().into(),
            AnyValue { int_value: Value::Null, scalar, .. } => to_scalar(scalar),
            AnyValue { int_value, .. } => to_scalar(int_value),
        })
    }
}

/// An object or a list in place of a scalar becomes text. As OTLP JSON, it could be too deep to be read again.
fn to_scalar(value: Value) -> Value {
    if value.is_object() || value.is_array() { value.to_string().into() } else { value }
}

fn to_attributes(pairs: Option<Vec<KeyValue>>) -> Attributes {
    pairs.unwrap_or_default().into_iter().map(|pair| (pair.key, pair.value.unwrap_or_default().0)).collect()
}

/// Reads the body of one OTLP request, whose unknown fields are ignored. Returns `None` if it is not valid.
pub fn parse_request(text: &str) -> Option<ParsedSpans> {
    #[derive(Deserialize)]
    #[serde(rename_all = "camelCase")]
    struct ExportRequest {
        #[serde(alias = "resource_spans", alias = "batches")]
        resource_spans: Option<Vec<ResourceSpans>>,
    }
    let mut parsed = ParsedSpans::default();
    if !text.trim().is_empty() {
        let ExportRequest { resource_spans } = serde_json::from_str(&replace_lone_surrogates(text)).ok()?;
        parsed.add(TraceDocument { resource_spans, ..TraceDocument::default() });
    }
    Some(parsed)
}

/// Reads one document, an array of documents, or a sequence of them. After a fault, it goes on at the next line that
/// begins a document.
pub fn parse_spans(text: &str) -> ParsedSpans {
    let mut parsed = ParsedSpans::default();
    let mut rest = text.trim_start();
    // The lines before `counted_to` have been counted, so that many faults do not each count the whole text.
    let (mut line, mut counted_to) = (1, 0);
    while !rest.is_empty() {
        let outcome = if rest.starts_with('[') {
            parse_next(rest)
        } else {
            parse_next(rest).map(|(one, end)| (vec![one], end))
        };
        match outcome {
            Ok((documents, end)) => {
                documents.into_iter().for_each(|document| parsed.add(document));
                rest = rest[end..].trim_start();
            }
            Err(error) => {
                let start = text.len() - rest.len();
                line += memchr::memchr_iter(b'\n', &text.as_bytes()[counted_to..start]).count();
                counted_to = start;
                rest = rest.find("\n{").map_or("", |newline| &rest[newline + 1..]);
                let within = if rest.is_empty() { error.line().saturating_sub(1) } else { 0 };
                parsed.faults.push(JsonFault { line: line + within, is_cut_short: error.is_eof() });
            }
        }
    }
    parsed
}

/// Returns the first value of `text`, which is not empty, and the position of its end.
fn parse_next<T: serde::de::DeserializeOwned + Default>(text: &str) -> serde_json::Result<(T, usize)> {
    let mut values = serde_json::Deserializer::from_str(text).into_iter();
    let value = values.next().transpose()?;
    Ok(value.map_or((T::default(), text.len()), |value| (value, values.byte_offset())))
}

impl ParsedSpans {
    fn add(&mut self, document: TraceDocument) {
        for inner in document.data.into_iter().flatten().chain(document.trace.map(|inner| *inner)) {
            self.add(inner);
        }
        let resources = super::jaeger::to_resources(document.processes);
        for span in document.spans {
            self.add_span(span.into_span(&resources));
        }
        for of_resource in document.resource_spans.into_iter().flatten() {
            let resource =
                Arc::new(to_attributes(of_resource.resource.and_then(|resource| resource.attributes)));
            for of_scope in of_resource.scope_spans.into_iter().flatten() {
                let scope: Arc<str> = of_scope.scope.and_then(|scope| scope.name).unwrap_or_default().into();
                for span in of_scope.spans.into_iter().flatten() {
                    self.add_span(span.into_span(&resource, &scope));
                }
            }
        }
    }

    /// Adds a span, or counts it as invalid if it is `None`.
    pub fn add_span(&mut self, span: Option<Span>) {
        self.invalid_spans += usize::from(span.is_none());
        self.spans.extend(span);
    }
}

impl OtlpSpan {
    fn into_span(self, resource: &Arc<Attributes>, scope: &Arc<str>) -> Option<Span> {
        let to_event = |event: NamedAttributes| SpanEvent {
            name: event.name.unwrap_or_default(),
            time_nanos: nanos_of(&event.time_unix_nano),
            attributes: to_attributes(event.attributes),
        };
        let code = &self.status["code"];
        let is_code = |number: u8, name: &str| {
            *code == number || code.as_str().is_some_and(|code| code.ends_with(name))
        };
        Some(Span {
            trace_id: TraceId::parse(&self.trace_id?)?,
            id: SpanId::parse(&self.span_id?)?,
            parent_id: self.parent_span_id.and_then(|id| SpanId::parse(&id)),
            name: self.name.unwrap_or_default(),
            start_nanos: nanos_of(&self.start_time_unix_nano),
            end_nanos: nanos_of(&self.end_time_unix_nano),
            ok: if is_code(2, "ERROR") { Some(false) } else { is_code(1, "OK").then_some(true) },
            status_message: self.status["message"].as_str().unwrap_or("").to_owned(),
            attributes: to_attributes(self.attributes),
            events: self.events.into_iter().flatten().map(to_event).collect(),
            scope: scope.clone(),
            resource: resource.clone(),
        })
    }
}

/// A float would lose digits of a time that is written as a string.
fn nanos_of(value: &Value) -> u64 {
    value.as_str().and_then(|digits| digits.parse().ok()).or_else(|| count_of(value)).unwrap_or(0)
}

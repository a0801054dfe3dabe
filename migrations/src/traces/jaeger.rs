//! Reads the spans of Jaeger's JSON export, whose times are in microseconds.

use std::collections::HashMap;
use std::sync::Arc;

use serde::Deserialize;
use serde_json::Value;

use super::{Attributes, Span, SpanEvent, SpanId, TraceId};
use crate::event_list::{count_of, text_or_json};

/// The services of a trace, by the ids that its spans use.
pub(super) type JaegerProcesses = HashMap<String, JaegerProcess>;

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub(super) struct JaegerProcess {
    service_name: Value,
    tags: Option<Vec<JaegerTag>>,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub(super) struct JaegerSpan {
    #[serde(rename = "traceID")]
    trace_id: String,
    #[serde(rename = "spanID")]
    span_id: String,
    #[serde(rename = "processID")]
    process_id: String,
    operation_name: String,
    references: Value,
    start_time: Value,
    duration: Value,
    tags: Option<Vec<JaegerTag>>,
    logs: Option<Vec<JaegerLog>>,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct JaegerTag {
    key: String,
    value: Value,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct JaegerLog {
    timestamp: Value,
    fields: Option<Vec<JaegerTag>>,
}

fn to_attributes(tags: Option<Vec<JaegerTag>>) -> Attributes {
    tags.into_iter().flatten().map(|tag| (tag.key, tag.value)).collect()
}

fn take_text(attributes: &mut Attributes, name: &str) -> Option<String> {
    text_or_json(&attributes.shift_remove(name)?)
}

fn nanos_of(micros: &Value) -> u64 {
    count_of(micros).unwrap_or(0).saturating_mul(1000)
}

pub(super) fn to_resources(processes: JaegerProcesses) -> HashMap<String, Arc<Attributes>> {
    let to_resource = |(id, process): (String, JaegerProcess)| {
        let mut attributes = to_attributes(process.tags);
        attributes.insert("service.name".to_owned(), process.service_name);
        (id, Arc::new(attributes))
    };
    processes.into_iter().map(to_resource).collect()
}

impl JaegerSpan {
    pub fn into_span(self, resources: &HashMap<String, Arc<Attributes>>) -> Option<Span> {
        let mut attributes = to_attributes(self.tags);
        let code = take_text(&mut attributes, "otel.status_code");
        let has_failed = code.as_deref() == Some("ERROR")
            || take_text(&mut attributes, "error").as_deref() == Some("true");
        let scope = take_text(&mut attributes, "otel.scope.name")
            .or_else(|| take_text(&mut attributes, "otel.library.name"));
        let mut references = self.references.as_array().into_iter().flatten();
        let parent = references.find(|reference| reference["refType"] == "CHILD_OF");
        let to_event = |log: JaegerLog| {
            let mut attributes = to_attributes(log.fields);
            let name = take_text(&mut attributes, "event").unwrap_or_default();
            SpanEvent { name, time_nanos: nanos_of(&log.timestamp), attributes }
        };
        let start_nanos = nanos_of(&self.start_time);
        Some(Span {
            trace_id: TraceId::parse(&self.trace_id)?,
            id: SpanId::parse(&self.span_id)?,
            parent_id: parent.and_then(|parent| SpanId::parse(parent["spanID"].as_str()?)),
            name: self.operation_name,
            start_nanos,
            end_nanos: start_nanos.saturating_add(nanos_of(&self.duration)),
            ok: if has_failed { Some(false) } else { (code.as_deref() == Some("OK")).then_some(true) },
            status_message: take_text(&mut attributes, "otel.status_description").unwrap_or_default(),
            attributes,
            events: self.logs.into_iter().flatten().map(to_event).collect(),
            scope: scope.unwrap_or_default().into(),
            resource: resources.get(&self.process_id).cloned().unwrap_or_default(),
        })
    }
}

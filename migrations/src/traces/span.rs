//! A span, in a form that does not depend on how it was encoded.

use std::fmt;
use std::sync::Arc;

use base64::prelude::{BASE64_STANDARD, Engine};
use events::{SpanKind, Timestamp, Usage};
use serde_json::Value;

use super::names::{self, AttributeNames};
use crate::event_list::{count_of, text_of};

/// The attributes of a span, a resource or an event, by name.
pub type Attributes = serde_json::Map<String, Value>;
/// The id of a trace, which is shown as 32 hex digits.
pub type TraceId = HexId<16>;
/// The id of a span, which is shown as 16 hex digits.
pub type SpanId = HexId<8>;

/// An id of `N` bytes, which are not all zero.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct HexId<const N: usize>([u8; N]);

impl<const N: usize> HexId<N> {
    /// Returns `None` if `bytes` has the wrong length or is all zero.
    pub fn from_bytes(bytes: &[u8]) -> Option<Self> {
        bytes.try_into().ok().filter(|bytes| *bytes != [0; N]).map(Self)
    }

    /// Reads hex or base64. Hex is valid base64 too, but base64 of an id always ends with `=`.
    pub fn parse(text: &str) -> Option<Self> {
        // Jaeger leaves out leading zeros.
        let bytes = if text.ends_with('=') {
            BASE64_STANDARD.decode(text).ok()?
        } else {
            hex::decode(format!("{text:0>0$}", 2 * N)).ok()?
        };
        Self::from_bytes(&bytes)
    }
}

impl<const N: usize> fmt::Display for HexId<N> {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        out.write_str(&hex::encode(self.0))
    }
}

/// One span of a trace.
#[derive(Clone, Debug, PartialEq)]
pub struct Span {
    /// The trace that the span belongs to.
    pub trace_id: TraceId,
    /// The span's own id.
    pub id: SpanId,
    /// The span that this one is part of, or `None` for a root.
    pub parent_id: Option<SpanId>,
    /// The span's name.
    pub name: String,
    /// The start, in nanoseconds since 1970.
    pub start_nanos: u64,
    /// The end, in nanoseconds since 1970.
    pub end_nanos: u64,
    /// The status is OK or an error. It is `None` if it is unset.
    pub ok: Option<bool>,
    /// The message of the status.
    pub status_message: String,
    /// The span's attributes.
    pub attributes: Attributes,
    /// The span's events, such as exceptions.
    pub events: Vec<SpanEvent>,
    /// The name of the library that recorded the span.
    pub scope: Arc<str>,
    /// The attributes of the service that sent the span.
    pub resource: Arc<Attributes>,
}

/// Something that happened during a span.
#[derive(Clone, Debug, PartialEq, serde::Serialize)]
pub struct SpanEvent {
    /// The event's name, such as `exception`.
    pub name: String,
    /// The time, in nanoseconds since 1970.
    #[serde(skip)]
    pub time_nanos: u64,
    /// The event's attributes.
    pub attributes: Attributes,
}

impl Span {
    /// Returns true if the span names no parent.
    pub fn is_root(&self) -> bool {
        self.parent_id.is_none()
    }

    /// Returns true if the span follows one of the conventions for agents. A trace with such a span is a run.
    pub fn is_agent_span(&self) -> bool {
        self.kind() != SpanKind::Other
    }

    /// Calls `change` with each text in the span, except those of its resource.
    pub fn for_each_text(&mut self, change: &mut impl FnMut(&mut String)) {
        change(&mut self.name);
        change(&mut self.status_message);
        self.events.iter_mut().for_each(|event| change(&mut event.name));
        let of_events = self.events.iter_mut().flat_map(|event| event.attributes.values_mut());
        for value in self.attributes.values_mut().chain(of_events) {
            for_each_string(value, change);
        }
    }

    /// Sets the cost of a model call to what `cost_of` returns for its endpoint, model and usage, unless the span
    /// states a cost itself.
    pub fn add_cost(&mut self, cost_of: impl Fn(Option<&str>, &str, &Usage) -> Option<f64>) {
        if self.get(names::COST).is_none()
            && let Some(cost) = self.model().and_then(|model| cost_of(self.endpoint(), model, &self.usage()))
        {
            self.attributes.insert(names::COST[0].to_owned(), cost.into());
        }
    }

    /// Returns the value of the first of `names` that the span has.
    pub(super) fn get(&self, names: AttributeNames) -> Option<&Value> {
        names.iter().find_map(|name| self.attributes.get(*name).filter(|value| !value.is_null()))
    }

    pub(super) fn text(&self, names: AttributeNames) -> Option<&str> {
        names.iter().find_map(|name| text_of(self.attributes.get(*name)?))
    }

    /// Works like [`Self::text`], but looks in the resource too.
    pub(super) fn own_or_resource_text(&self, names: AttributeNames) -> Option<&str> {
        self.text(names).or_else(|| names.iter().find_map(|name| text_of(self.resource.get(*name)?)))
    }

    pub(super) fn count(&self, names: AttributeNames) -> Option<u64> {
        count_of(self.get(names)?)
    }

    pub(super) fn kind(&self) -> SpanKind {
        let named = names::KIND.iter().find_map(|name| names::kind_of(self.attributes.get(*name)?.as_str()?));
        let is_model = || self.get(names::REQUEST_TYPE).is_some() || self.get(names::INPUT_TOKENS).is_some();
        match named {
            None | Some(SpanKind::Chain) if is_model() => SpanKind::Model,
            Some(kind) => kind,
            None if self.get(names::MODEL).is_some() => SpanKind::Model,
            None if self.get(names::KIND).is_some() => SpanKind::Chain,
            None => SpanKind::Other,
        }
    }

    pub(super) fn model(&self) -> Option<&str> {
        self.text(names::MODEL)
    }

    /// Returns the URL or host that a model call went to. Without one, a well-known provider stands for its own host.
    pub(super) fn endpoint(&self) -> Option<&str> {
        self.text(names::ENDPOINT).or_else(|| names::host_of_provider(self.text(names::PROVIDER)?))
    }

    pub(super) fn usage(&self) -> Usage {
        let mut usage = Usage {
            input_tokens: self.count(names::INPUT_TOKENS),
            output_tokens: self.count(names::OUTPUT_TOKENS),
            cached_tokens: self.count(names::CACHE_READ_TOKENS),
            cache_write_tokens: self.count(names::CACHE_WRITE_TOKENS),
            reasoning_tokens: self.count(names::REASONING_TOKENS),
        };
        // Some producers copy Anthropic's input count, which leaves out the cache.
        let in_cache = usage.cached_tokens.unwrap_or(0).saturating_add(usage.cache_write_tokens.unwrap_or(0));
        if let Some(input) = usage.input_tokens.as_mut().filter(|input| **input < in_cache) {
            *input = input.saturating_add(in_cache);
        }
        usage
    }

    /// Returns what went wrong, or `None` unless the span has failed.
    pub(super) fn error(&self) -> Option<String> {
        if self.ok != Some(false) {
            return None;
        }
        let of_exception =
            self.events.iter().rev().find_map(|event| text_of(event.attributes.get("exception.message")?));
        let message = Some(self.status_message.as_str()).filter(|message| !message.is_empty());
        Some(message.or(of_exception).or(self.text(names::ERROR_TYPE)).unwrap_or("error").to_owned())
    }

    pub(super) fn start(&self) -> Timestamp {
        time_of(self.start_nanos)
    }

    pub(super) fn end(&self) -> Timestamp {
        time_of(self.end_nanos.max(self.start_nanos))
    }

    pub(super) fn duration_ms(&self) -> f64 {
        events::millis_between(self.start(), self.end())
    }
}

/// A log keeps microseconds.
fn time_of(nanos: u64) -> Timestamp {
    Timestamp::from_timestamp_micros((nanos / 1000) as i64).unwrap_or_default()
}

pub(super) fn for_each_string(value: &mut Value, change: &mut impl FnMut(&mut String)) {
    match value {
        Value::String(text) => change(text),
        Value::Array(items) => items.iter_mut().for_each(|item| for_each_string(item, change)),
        Value::Object(fields) => fields.values_mut().for_each(|field| for_each_string(field, change)),
        Value::Null | Value::Bool(_) | Value::Number(_) => {}
    }
}

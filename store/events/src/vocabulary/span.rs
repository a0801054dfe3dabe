//! The event that keeps one span of another agent's trace.

use serde::{Deserialize, Serialize};
use serde_with::skip_serializing_none;

use super::known_or_default;
use crate::{Json, string_enum};

string_enum! {
    /// What a span stands for.
    #[derive(Default)]
    SpanKind {
        /// An agent or a sub-agent did a task.
        Agent = "agent",
        /// A model was called. The span may wrap another one that reports the same call.
        Model = "model",
        /// A tool ran.
        Tool = "tool",
        /// Documents were searched or ranked.
        Retrieval = "retrieval",
        /// Another part of an agent's framework ran, such as a workflow or a chain.
        Chain = "chain",
        /// The span is not an agent's, as with an HTTP request or a queue.
        #[default]
        Other = "other",
    }
}

/// A span of a trace has ended. A model call or a tool call also has its own events, which hold its content.
#[skip_serializing_none]
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct SpanRecorded {
    /// The span's id, as 16 hex digits. If the span is a call, this is also its `call_id`.
    pub span_id: String,
    /// The id of the span that this one is part of. The run may lack that span.
    pub parent_id: Option<String>,
    /// The span's name.
    pub name: String,
    /// What the span stands for.
    #[serde(default, deserialize_with = "known_or_default")]
    pub kind: SpanKind,
    /// The service that sent the span.
    pub service: Option<String>,
    /// The library that recorded the span.
    pub scope: Option<String>,
    /// How long the span lasted.
    pub duration_ms: Option<f64>,
    /// The span's status was OK or an error. Most libraries leave it unset after a success.
    pub ok: Option<bool>,
    /// What went wrong.
    pub error: Option<String>,
    /// What the span was given, unless it is a call.
    pub input: Option<String>,
    /// What the span returned, unless it is a call.
    pub output: Option<String>,
    /// The span's other attributes, as a JSON object.
    pub attributes: Option<Json>,
    /// The span's own events, such as an exception, as a JSON list of `name` and `attributes`.
    pub events: Option<Json>,
}

//! Accumulates a reply while its response arrives.

use events::{Json, LlmReplied, ToolRequest};
use serde_json::{Map, Value};

use crate::{Reply, ReplyDefect};

/// The part of a reply that has arrived so far.
#[derive(Default)]
pub(crate) struct PartialReply {
    pub text: String,
    pub reasoning: String,
    pub calls: Vec<PartialCall>,
    /// The protocol's own content blocks, parts or reasoning details, which later requests must send back.
    pub parts: Vec<Value>,
    /// Other fields of the provider's message that later requests must send back.
    pub fields: Map<String, Value>,
    /// The token counts as the provider sent them.
    pub raw_usage: Option<Value>,
    pub finish_reason: Option<String>,
    /// Whether the model reached the limit on output tokens.
    pub truncated: bool,
    /// The reason that the model or its safety filter gave for not answering.
    pub refusal: Option<String>,
    /// Whether the end of the stream, or an unstreamed reply, has arrived.
    pub complete: bool,
}

/// The part of a tool call that has arrived so far.
#[derive(Default)]
pub(crate) struct PartialCall {
    /// The number by which the stream's later chunks refer to this call.
    pub index: Option<u64>,
    /// The provider's id for the call. It is empty if the provider gave none.
    pub id: String,
    pub name: String,
    pub arguments: String,
    /// Whether the arguments are known to be unfinished, even if they are valid JSON.
    pub is_cut_off: bool,
    /// The signature that Gemini's OpenAI-style endpoint attaches to a call, or null.
    pub extra_content: Value,
}

impl PartialCall {
    /// Creates a call without arguments. An `id` or `name` that is not a string counts as empty.
    pub fn new(index: Option<u64>, id: &Value, name: &Value) -> Self {
        let text = |value: &Value| value.as_str().unwrap_or_default().to_owned();
        Self { index, id: text(id), name: text(name), ..Self::default() }
    }

    /// Adds the next fragment of the arguments' text, or sets the whole arguments from an object.
    pub fn add_arguments(&mut self, arguments: &Value) {
        match arguments {
            Value::Null => {}
            Value::String(fragment) => self.arguments.push_str(fragment),
            whole => self.arguments = whole.to_string(),
        }
    }

    /// Returns the arguments as an object. If they are cut off or invalid, it returns their text as a string.
    pub fn args(&self) -> Value {
        let parsed = match self.arguments.trim() {
            "" | "null" => Some(Map::new()),
            text => serde_json::from_str(text).ok(),
        };
        match parsed {
            Some(fields) if !self.is_cut_off => Value::Object(fields),
            _ => Value::String(self.arguments.clone()),
        }
    }
}

impl PartialReply {
    pub fn output_bytes(&self) -> u64 {
        let argument_bytes: usize = self.calls.iter().map(|call| call.arguments.len()).sum();
        (self.text.len() + self.reasoning.len() + argument_bytes) as u64
    }

    pub fn has_output(&self) -> bool {
        !(self.text.is_empty() && self.reasoning.is_empty() && self.calls.is_empty())
    }

    /// Records why the model stopped. The two lists hold the protocol's terms for truncation and for refusal.
    pub fn set_finish_reason(
        &mut self,
        reason: &Value,
        truncation_reasons: &[&str],
        refusal_reasons: &[&str],
    ) {
        let Some(reason) = reason.as_str().filter(|reason| !reason.is_empty()) else { return };
        self.finish_reason = Some(reason.to_owned());
        self.truncated = truncation_reasons.contains(&reason);
        if refusal_reasons.contains(&reason) {
            self.refusal.get_or_insert_with(|| format!("the finish reason is {reason}"));
        }
    }

    /// Records the token counts. A chunk that has none leaves the earlier counts in place.
    pub fn set_usage(&mut self, usage: &Value) {
        if usage.as_object().is_some_and(|counts| !counts.is_empty()) {
            self.raw_usage = Some(usage.clone());
        }
    }

    /// Adds the text, reasoning and tool calls to `event`, which already has the call's id, usage and timing.
    pub fn into_reply(mut self, mut event: LlmReplied) -> Reply {
        // Empty arguments normally mean "no arguments", but at the end of a truncated reply they were cut
        // off.
        if let Some(last) = self.calls.last_mut() {
            last.is_cut_off |= self.truncated && last.arguments.trim().is_empty();
        }
        let non_blank = |text: String| Some(text).filter(|text| !text.trim().is_empty());
        event.text = non_blank(self.text);
        event.reasoning = non_blank(self.reasoning);
        for (call, number) in self.calls.into_iter().zip(1..) {
            event.tool_calls.push(ToolRequest {
                call_id: format!("{}-{number}", event.call_id),
                args: Json::from(call.args()),
                provider_call_id: non_blank(call.id),
                name: call.name,
            });
        }
        let defect = ReplyDefect::find(&event);
        Reply { event, finish_reason: self.finish_reason, truncated: self.truncated, defect }
    }
}

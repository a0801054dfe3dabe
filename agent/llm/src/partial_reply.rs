//! A reply as it is put together, and when it is whole.

use events::{Json, LlmReplied, ToolRequest};
use serde_json::{Map, Value};

/// An answered call.
#[derive(Clone, Debug)]
pub struct Reply {
    /// For the log and for history. Its `tool_calls` include broken ones.
    pub event: LlmReplied,
    /// The provider's word for why it stopped.
    pub finish_reason: Option<String>,
    /// Whether the limit on output tokens ended it.
    pub truncated: bool,
    pub defect: Option<ReplyDefect>,
}

/// Why a reply cannot be acted on. Asking again needs a new message, so it is left to the caller.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum ReplyDefect {
    /// Neither text nor a call.
    Empty,
    /// A call's arguments are cut or not a JSON object; its `args` is then their text, as a JSON string.
    BadArguments,
}

impl Reply {
    /// The calls to run, in order: those before the first broken one, on which the rest may depend.
    pub fn runnable_calls(&self) -> &[ToolRequest] {
        let calls = &self.event.tool_calls;
        &calls[..calls.iter().take_while(|call| has_valid_arguments(call)).count()]
    }
}

fn has_valid_arguments(call: &ToolRequest) -> bool {
    call.args.as_str().starts_with('{')
}

#[derive(Default)]
pub(crate) struct PartialReply {
    pub text: String,
    pub reasoning: String,
    pub calls: Vec<PartialCall>,
    /// What the protocol must send back: content blocks, parts or reasoning details.
    pub parts: Vec<Value>,
    /// Likewise, fields of the message.
    pub fields: Map<String, Value>,
    pub raw_usage: Option<Value>,
    pub finish_reason: Option<String>,
    pub truncated: bool,
    pub refusal: Option<String>,
    /// Whether the protocol's completion mark, or a whole reply, has come.
    pub complete: bool,
}

#[derive(Default)]
pub(crate) struct PartialCall {
    /// The provider's number for it within the reply.
    pub index: Option<u64>,
    pub id: String,
    pub name: String,
    pub arguments: String,
    /// Set where the arguments are known to be unfinished, though they may parse.
    pub is_cut_off: bool,
    pub extra_content: Value,
}

impl PartialCall {
    /// Arguments come as an object, or as pieces of its text.
    pub fn add_arguments(&mut self, arguments: &Value) {
        match arguments {
            Value::Null => {}
            Value::String(payload) => self.arguments.push_str(payload),
            whole => self.arguments = whole.to_string(),
        }
    }

    pub fn args(&self) -> Value {
        let parsed = match self.arguments.trim() {
            "" | "null" => Some(Map::new()),
            text => serde_json::from_str(text).ok(),
        };
        parsed.filter(|_| !self.is_cut_off).map_or_else(|| self.arguments.as_str().into(), Value::Object)
    }
}

impl PartialReply {
    pub fn output_bytes(&self) -> u64 {
        let of_calls: usize = self.calls.iter().map(|call| call.arguments.len()).sum();
        (self.text.len() + self.reasoning.len() + of_calls) as u64
    }

    pub fn has_output(&self) -> bool {
        !(self.text.is_empty() && self.reasoning.is_empty() && self.calls.is_empty())
    }

    pub fn set_finish_reason(&mut self, word: &Value, truncation_reasons: &[&str], refusal_reasons: &[&str]) {
        let Some(word) = word.as_str().filter(|word| !word.is_empty()) else { return };
        self.finish_reason = Some(word.to_owned());
        self.truncated = truncation_reasons.contains(&word);
        if refusal_reasons.contains(&word) {
            self.refusal.get_or_insert_with(|| format!("it stopped with {word}"));
        }
    }

    pub fn set_usage(&mut self, usage: &Value) {
        if usage.as_object().is_some_and(|counts| !counts.is_empty()) {
            self.raw_usage = Some(usage.clone());
        }
    }

    /// Fills in what was said; `event` brings the rest.
    pub fn into_reply(mut self, mut event: LlmReplied) -> Reply {
        if let Some(last) = self.calls.last_mut() {
            last.is_cut_off |= self.truncated && last.arguments.trim().is_empty();
        }
        let kept = |text: String| Some(text).filter(|text| !text.trim().is_empty());
        event.text = kept(self.text);
        event.reasoning = kept(self.reasoning);
        for (call, number) in self.calls.into_iter().zip(1..) {
            event.tool_calls.push(ToolRequest {
                call_id: format!("{}-{number}", event.call_id),
                args: Json::from(call.args()),
                provider_call_id: kept(call.id),
                name: call.name,
            });
        }
        let defect = if event.text.is_none() && event.tool_calls.is_empty() {
            Some(ReplyDefect::Empty)
        } else {
            (!event.tool_calls.iter().all(has_valid_arguments)).then_some(ReplyDefect::BadArguments)
        };
        Reply { event, finish_reason: self.finish_reason, truncated: self.truncated, defect }
    }
}

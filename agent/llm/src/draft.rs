//! A reply as it is put together, and when it is whole.

use events::{Json, LlmReplied, ToolRequest};
use serde_json::{Map, Value};

/// An answered call.
#[derive(Clone, Debug)]
pub struct Reply {
    /// For the log and for history. Its `tool_calls` include broken ones.
    pub event: LlmReplied,
    /// The provider's word for why it stopped.
    pub finish: Option<String>,
    /// Whether the limit on output tokens ended it.
    pub truncated: bool,
    pub flaw: Option<Flaw>,
}

/// Why a reply cannot be acted on. Asking again needs a new message, so it is left to the caller.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Flaw {
    /// Neither text nor a call.
    Empty,
    /// A call's arguments are cut or not a JSON object; its `args` is then their text, as a JSON string.
    BadArguments,
}

impl Reply {
    /// The calls to run, in order: those before the first broken one, on which the rest may depend.
    pub fn runnable_calls(&self) -> &[ToolRequest] {
        let calls = &self.event.tool_calls;
        &calls[..calls.iter().take_while(|call| is_whole(call)).count()]
    }
}

fn is_whole(call: &ToolRequest) -> bool {
    call.args.as_str().starts_with('{')
}

#[derive(Default)]
pub(crate) struct Draft {
    pub text: String,
    pub reasoning: String,
    pub calls: Vec<DraftCall>,
    /// What the protocol must send back: content blocks, parts or reasoning details.
    pub parts: Vec<Value>,
    /// Likewise, fields of the message.
    pub fields: Map<String, Value>,
    pub raw_usage: Option<Value>,
    pub finish: Option<String>,
    pub truncated: bool,
    pub refusal: Option<String>,
    /// Whether the protocol's completion mark, or a whole reply, has come.
    pub complete: bool,
}

#[derive(Default)]
pub(crate) struct DraftCall {
    /// The provider's number for it within the reply.
    pub index: Option<u64>,
    pub id: String,
    pub name: String,
    pub arguments: String,
    /// Set where the arguments are known to be unfinished, though they may parse.
    pub cut: bool,
    pub extra_content: Value,
}

impl DraftCall {
    /// Arguments come as an object, or as pieces of its text.
    pub fn add_arguments(&mut self, arguments: &Value) {
        match arguments {
            Value::Null => {}
            Value::String(piece) => self.arguments.push_str(piece),
            whole => self.arguments = whole.to_string(),
        }
    }

    pub fn args(&self) -> Value {
        let parsed = match self.arguments.trim() {
            "" | "null" => Some(Map::new()),
            text => serde_json::from_str(text).ok(),
        };
        parsed.filter(|_| !self.cut).map_or_else(|| self.arguments.as_str().into(), Value::Object)
    }
}

impl Draft {
    pub fn output_bytes(&self) -> u64 {
        let of_calls: usize = self.calls.iter().map(|call| call.arguments.len()).sum();
        (self.text.len() + self.reasoning.len() + of_calls) as u64
    }

    pub fn has_output(&self) -> bool {
        !(self.text.is_empty() && self.reasoning.is_empty() && self.calls.is_empty())
    }

    pub fn set_finish(&mut self, word: &Value, truncating: &[&str], refusing: &[&str]) {
        let Some(word) = word.as_str().filter(|word| !word.is_empty()) else { return };
        self.finish = Some(word.to_owned());
        self.truncated = truncating.contains(&word);
        if refusing.contains(&word) {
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
            last.cut |= self.truncated && last.arguments.trim().is_empty();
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
        let flaw = if event.text.is_none() && event.tool_calls.is_empty() {
            Some(Flaw::Empty)
        } else {
            (!event.tool_calls.iter().all(is_whole)).then_some(Flaw::BadArguments)
        };
        Reply { event, finish: self.finish, truncated: self.truncated, flaw }
    }
}

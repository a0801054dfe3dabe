//! The result of a successful call.

use events::{LlmReplied, ToolRequest};

/// A model's complete reply.
#[derive(Clone, Debug)]
pub struct Reply {
    /// The event for the log and for later requests. Its `tool_calls` include those with invalid arguments.
    pub event: LlmReplied,
    /// Why the model stopped, in the provider's own term, such as `stop` or `end_turn`.
    pub finish_reason: Option<String>,
    /// Whether the model stopped because it reached the limit on output tokens.
    pub truncated: bool,
    /// What is wrong with the reply, or `None` if all of it can be used.
    pub defect: Option<ReplyDefect>,
}

/// Why a reply cannot be used as it is. The client does not retry, because the model needs a new message.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum ReplyDefect {
    /// The reply has neither text nor a tool call.
    Empty,
    /// A tool call's arguments were cut off or are not a JSON object. Its `args` holds their text as a
    /// string.
    BadArguments,
}

impl Reply {
    /// Returns the tool calls to run, in order. The list ends before the first call with invalid arguments,
    /// because later calls may depend on that one.
    pub fn runnable_calls(&self) -> &[ToolRequest] {
        let calls = &self.event.tool_calls;
        let count = calls.iter().take_while(|call| has_valid_arguments(call)).count();
        &calls[..count]
    }
}

impl ReplyDefect {
    pub(crate) fn find(event: &LlmReplied) -> Option<Self> {
        if event.text.is_none() && event.tool_calls.is_empty() {
            Some(Self::Empty)
        } else if !event.tool_calls.iter().all(has_valid_arguments) {
            Some(Self::BadArguments)
        } else {
            None
        }
    }
}

fn has_valid_arguments(call: &ToolRequest) -> bool {
    call.args.as_str().starts_with('{')
}

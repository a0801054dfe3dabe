//! The model's tools.
//!
//! A [`ToolSelection`] gives the definitions for a request. Each call in the reply becomes a [`ParsedCall`], which
//! holds a typed [`ToolCall`]. [`resolve_target`] finds what the call is aimed at, and [`PhoneCall::execute`] acts.

mod app_lookup;
mod call;
mod definitions;
mod parsed_call;
mod phone;
mod raw_arguments;
mod scrolling;
mod target;
#[cfg(test)]
mod tests;

pub(crate) use call::{
    CheckpointArguments, CompleteArguments, PhoneCall, PlanArguments, ScrollDirection, ToolCall,
};
pub(crate) use definitions::{RequestRole, ToolSelection};
pub use definitions::{is_a_tool, withholdable_tools};
use device::{DeviceError, TargetError};
use events::LlmReplied;
use llm::Message;
pub(crate) use parsed_call::ParsedCall;
use raw_arguments::ArgumentError;
pub(crate) use raw_arguments::RawArguments;
pub(crate) use scrolling::MAX_SWIPES;
pub(crate) use target::{
    ResolvedTarget, ToolTarget, find_on_later_screen, is_password_input, resolve_target,
};

use crate::verdict::Verdict;

/// Why a tool call did not work. Unless the error is `Fatal`, the model is given its text and goes on.
#[derive(Debug)]
pub(crate) enum ToolError {
    /// The tool is unknown, an argument is invalid, or no element has the given number.
    Invalid(String),
    /// The coordinates are not on the screen, which happens when the model uses other units.
    OutsideScreen(String),
    /// The call is valid, but cannot be accepted now.
    Refused(String),
    /// The phone did not carry the action out.
    Device(String),
    /// The task ends with this verdict.
    Fatal(Verdict),
}

impl ToolError {
    /// Returns the text that is recorded as the call's result.
    pub fn text(&self) -> &str {
        match self {
            Self::Invalid(text) | Self::OutsideScreen(text) | Self::Refused(text) | Self::Device(text) => {
                text
            }
            Self::Fatal(verdict) => &verdict.reason,
        }
    }
}

impl From<&ArgumentError> for ToolError {
    fn from(error: &ArgumentError) -> Self {
        Self::Invalid(error.to_string())
    }
}

impl From<DeviceError> for ToolError {
    fn from(error: DeviceError) -> Self {
        match error {
            DeviceError::Lost(_) | DeviceError::PinRefused => Self::Fatal(error.into()),
            DeviceError::Invalid(reason) => Self::Invalid(reason),
            _ => Self::Device(error.to_string()),
        }
    }
}

impl From<TargetError> for ToolError {
    fn from(error: TargetError) -> Self {
        match error {
            TargetError::Covered(_) | TargetError::OffScreen(_) => Self::Refused(error.to_string()),
            TargetError::Outside { .. } => Self::OutsideScreen(error.to_string()),
            TargetError::NoSuchIndex { .. } => Self::Invalid(error.to_string()),
        }
    }
}

impl From<Verdict> for ToolError {
    fn from(verdict: Verdict) -> Self {
        Self::Fatal(verdict)
    }
}

/// Returns the messages that reject `reply` and ask for another one.
///
/// The messages only extend the prompt, so the model's own thinking is still valid and is sent back with them.
pub(crate) fn retry_messages(reply: LlmReplied, problem: &str) -> Vec<Message> {
    let text = format!("That cannot be used: {problem}. Try again.");
    let answer = match reply.tool_calls.first() {
        Some(call) => Message::ToolResult { call_id: call.call_id.clone(), text, is_error: true },
        None => Message::user(text),
    };
    vec![Message::assistant(reply, true), answer]
}

//! The model's tools.

mod app_lookup;
mod call;
mod phone;
mod raw_arguments;
mod scrolling;

pub(crate) use call::{Audience, offered};
pub use call::{is_a_tool, withholdable_tools};
use device::{DeviceError, TargetError};
use events::LlmReplied;
use llm::Message;
pub(crate) use phone::{
    ResolvedTarget, aim, execute, find_on_later_screen, is_a_tap, is_password_input, is_typing,
};
pub(crate) use raw_arguments::Arguments;

use crate::verdict::Verdict;

/// Why a tool call did not work. All but the last are told to the model, which goes on.
#[derive(Debug)]
pub(crate) enum ToolError {
    /// The call makes no sense: an unknown tool, a bad argument, a number that is not on the screen.
    Invalid(String),
    /// Its coordinates are not on the screen, as happens when the model uses other units.
    OutsideScreen(String),
    /// It makes sense, but not now.
    Refused(String),
    /// The phone did not do it.
    Device(String),
    Fatal(Verdict),
}

impl ToolError {
    pub fn text(&self) -> &str {
        match self {
            Self::Invalid(text) | Self::OutsideScreen(text) | Self::Refused(text) | Self::Device(text) => {
                text
            }
            Self::Fatal(verdict) => &verdict.reason,
        }
    }
}

impl From<DeviceError> for ToolError {
    fn from(error: DeviceError) -> Self {
        match error {
            DeviceError::Lost(_) | DeviceError::PinRefused => Self::Fatal(error.into()),
            DeviceError::Invalid(why) => Self::Invalid(why),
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

/// The messages that ask for another reply. They only add to the prompt, so the model gets its
/// own thinking back.
pub(crate) fn correction(reply: LlmReplied, complaint: &str) -> Vec<Message> {
    let text = format!("That cannot be used: {complaint}. Try again.");
    let answer = match reply.tool_calls.first() {
        Some(call) => Message::ToolResult { call_id: call.call_id.clone(), text, is_error: true },
        None => Message::user(text),
    };
    vec![Message::assistant(reply, true), answer]
}

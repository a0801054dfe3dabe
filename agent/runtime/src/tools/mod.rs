//! The model's tools.

mod arguments;
mod catalogue;
mod on_phone;
mod scrolling;

pub(crate) use arguments::Arguments;
pub(crate) use catalogue::{Audience, offered};
pub use catalogue::{is_a_tool, withholdable_tools};
use device::{DeviceError, TargetError};
use events::LlmReplied;
use llm::Message;
pub(crate) use on_phone::{
    Aimed, aim, carry_out, find_on_later_screen, is_a_tap, is_typing, takes_a_password,
};

use crate::verdict::Verdict;

/// Why a tool call did not work. All but the last are told to the model, which goes on.
#[derive(Debug)]
pub(crate) enum Fault {
    /// The call makes no sense: an unknown tool, a bad argument, a number that is not on the screen.
    Invalid(String),
    /// Its coordinates are not on the screen, as happens when the model uses other units.
    OutsideTheScreen(String),
    /// It makes sense, but not now.
    Refused(String),
    /// The phone did not do it.
    Phone(String),
    Ends(Verdict),
}

impl Fault {
    pub fn text(&self) -> &str {
        match self {
            Self::Invalid(text) | Self::OutsideTheScreen(text) | Self::Refused(text) | Self::Phone(text) => {
                text
            }
            Self::Ends(verdict) => &verdict.reason,
        }
    }
}

impl From<DeviceError> for Fault {
    fn from(error: DeviceError) -> Self {
        match error {
            DeviceError::Lost(_) | DeviceError::PinRefused => Self::Ends(error.into()),
            DeviceError::Invalid(why) => Self::Invalid(why),
            _ => Self::Phone(error.to_string()),
        }
    }
}

impl From<TargetError> for Fault {
    fn from(error: TargetError) -> Self {
        match error {
            TargetError::Covered(_) | TargetError::OffScreen(_) => Self::Refused(error.to_string()),
            TargetError::Outside { .. } => Self::OutsideTheScreen(error.to_string()),
            TargetError::NoSuchIndex { .. } => Self::Invalid(error.to_string()),
        }
    }
}

impl From<Verdict> for Fault {
    fn from(verdict: Verdict) -> Self {
        Self::Ends(verdict)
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

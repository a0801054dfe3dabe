//! One call of a model's reply, with its arguments parsed.

use events::{ToolCategory, ToolName, ToolRequest};

use super::call::{PhoneCall, ToolCall};
use super::raw_arguments::{ArgumentError, RawArguments};
use super::target::ToolTarget;

/// A call as the model made it, together with its meaning.
pub(crate) struct ParsedCall {
    pub request: ToolRequest,
    /// This is `None` for a skill, and for an unknown name.
    pub tool: Option<ToolName>,
    /// This is `None` exactly when `tool` is.
    pub call: Option<Result<ToolCall, ArgumentError>>,
    /// The text of a typing call. It is known even if other arguments are invalid, because it may be a password.
    pub typed_text: Option<String>,
}

impl ParsedCall {
    pub fn new(request: &ToolRequest) -> Self {
        let tool = ToolName::parse(&request.name);
        let call = tool.map(|tool| ToolCall::parse(tool, &request.args));
        let mut parsed = Self { request: request.clone(), tool, call, typed_text: None };
        if parsed.is_typing() {
            parsed.typed_text = RawArguments::new(&request.args).text("text").ok();
        }
        parsed
    }

    /// Returns the call if it is of a built-in tool and its arguments could be parsed.
    pub fn valid_call(&self) -> Option<&ToolCall> {
        self.call.as_ref()?.as_ref().ok()
    }

    /// Returns the part of the screen that the call depends on, if it depends on any.
    pub fn target(&self) -> Option<ToolTarget<'_>> {
        self.phone_call()?.target()
    }

    fn phone_call(&self) -> Option<&PhoneCall> {
        match self.valid_call()? {
            ToolCall::Phone(call) => Some(call),
            ToolCall::Remember(_) | ToolCall::Plan(_) | ToolCall::Checkpoint(_) | ToolCall::Complete(_) => {
                None
            }
        }
    }

    pub fn category(&self) -> Option<ToolCategory> {
        self.tool.map(ToolName::category)
    }

    pub fn is_typing(&self) -> bool {
        self.category() == Some(ToolCategory::Typing)
    }

    /// Returns true for a tap, a double tap or a long press.
    pub fn is_tap(&self) -> bool {
        self.category().is_some_and(|category| match category {
            ToolCategory::Tap | ToolCategory::DoubleTap | ToolCategory::LongPress => true,
            ToolCategory::Typing
            | ToolCategory::Scrolling
            | ToolCategory::Gesture
            | ToolCategory::System
            | ToolCategory::Wait
            | ToolCategory::Note
            | ToolCategory::Verdict => false,
        })
    }

    /// Returns true if the screen may be different after the call. A skill is assumed to change it.
    pub fn may_change_the_screen(&self) -> bool {
        self.category().is_none_or(ToolCategory::may_change_the_screen)
    }
}

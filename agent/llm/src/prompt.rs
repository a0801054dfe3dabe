//! Normalises a request into the order and shape that every provider requires.

use std::collections::HashSet;

use events::{Json, LlmReplied, ToolRequest};
use serde_json::{Value, json};

use crate::capabilities::Capabilities;
use crate::family::SendReasoning;
use crate::{ContentPart, Message, ModelRequest, Tool};

/// Anthropic accepts at most this many cache anchors in one request.
const MAX_CACHE_ANCHORS: usize = 4;
const NOT_RUN: &str = "This call was not run.";
const IMAGE_OMITTED: &str = "(A picture is left out here, because this model reads only text.)";

/// A normalised request, which each protocol encodes in its own way.
pub(crate) struct Prompt<'a> {
    pub system: Option<&'a str>,
    /// Whether a cache anchor follows the tools and the system prompt.
    pub system_cache_anchor: bool,
    pub tools: &'a [Tool],
    pub forced_tool: Option<&'a str>,
    /// Whether the model accepts no images.
    pub text_only: bool,
    pub send_reasoning: SendReasoning,
    /// The conversation. No text in it is blank, and each turn is directly followed by one result for each of
    /// its tool calls.
    pub items: Vec<PromptItem<'a>>,
}

pub(crate) struct PromptItem<'a> {
    pub content: PromptContent<'a>,
    /// Whether a cache anchor follows this item.
    pub cache_anchor: bool,
}

pub(crate) enum PromptContent<'a> {
    Text(&'a str),
    Image { jpeg: &'a [u8], path: &'a str },
    Turn(ModelTurn<'a>),
    ToolResult(ToolResult<'a>),
}

/// An earlier reply of the model.
pub(crate) struct ModelTurn<'a> {
    pub text: Option<&'a str>,
    pub reasoning: Option<&'a str>,
    pub calls: Vec<ToolCall<'a>>,
    /// The turn as the provider sent it, or null if the log lacks it.
    pub raw: Value,
    /// Whether the signed parts of `raw` may be sent back. A signature is valid only for the prompt that
    /// produced it.
    may_resend: bool,
}

impl ModelTurn<'_> {
    /// Returns the provider's own turn if its signed parts may be sent back, and null otherwise.
    pub fn resendable(&self) -> &Value {
        if self.may_resend { &self.raw } else { &Value::Null }
    }
}

#[derive(Clone)]
pub(crate) struct ToolCall<'a> {
    /// The call's id in the log.
    call_id: &'a str,
    /// The id to send, which is unique in the prompt. It is the provider's id, or the log's id if the
    /// provider's is missing or repeated.
    pub wire_id: String,
    pub provider_id: Option<&'a str>,
    pub name: &'a str,
    /// The arguments, which are always an object, because providers also reject invalid arguments in earlier
    /// turns.
    pub args: Value,
}

impl<'a> ToolCall<'a> {
    /// Converts a logged call, and adds its `wire_id` to `used_ids`.
    fn new(call: &'a ToolRequest, used_ids: &mut HashSet<String>) -> Self {
        let provider_id = call.provider_call_id.as_deref();
        let mut wire_id =
            provider_id.filter(|id| !used_ids.contains(*id)).unwrap_or(&call.call_id).to_owned();
        while !used_ids.insert(wire_id.clone()) {
            wire_id.push('_');
        }
        let args = call.args.to_value();
        let args = if args.is_object() { args } else { json!({}) };
        Self { call_id: &call.call_id, wire_id, provider_id, name: &call.name, args }
    }
}

pub(crate) struct ToolResult<'a> {
    pub call: ToolCall<'a>,
    pub text: &'a str,
    pub is_error: bool,
}

impl<'a> Prompt<'a> {
    /// Normalises `request`. Its cache anchors are ignored unless `with_anchors` is true.
    pub fn new(request: &'a ModelRequest, with_anchors: bool) -> Self {
        let mut prompt = Self {
            system: non_blank(&request.system),
            system_cache_anchor: false,
            tools: &request.tools,
            forced_tool: request.forced_tool.as_deref().filter(|_| !request.tools.is_empty()),
            text_only: false,
            send_reasoning: SendReasoning::default(),
            items: Vec::new(),
        };
        let mut wire_ids = HashSet::new();
        for message in &request.messages {
            match message {
                Message::User(parts) => {
                    for part in parts {
                        prompt.add_part(part);
                    }
                }
                Message::Assistant { reply, prefix_unchanged } => {
                    prompt.add_turn(reply, *prefix_unchanged, &mut wire_ids);
                }
                Message::ToolResult { call_id, text, is_error } => {
                    prompt.set_tool_result(call_id, text, *is_error)
                }
                Message::CacheAnchor => match prompt.items.last_mut() {
                    Some(item) => item.cache_anchor = with_anchors,
                    None => prompt.system_cache_anchor = with_anchors,
                },
            }
        }
        prompt.drop_excess_anchors();
        prompt
    }

    /// Removes whatever the model does not accept.
    pub fn restrict_to(&mut self, capabilities: Capabilities) {
        self.text_only = !capabilities.images;
        self.send_reasoning = capabilities.send_reasoning;
        let mut may_resend = self.send_reasoning != SendReasoning::Never;
        // If the model cannot be forced to call a tool, it is offered only that tool. Signatures cover the
        // list of tools, so changing the list invalidates them.
        if let Some(name) = self.forced_tool.take_if(|_| !capabilities.forced_tool)
            && let Some(tool) = self.tools.iter().find(|tool| tool.name == name)
        {
            may_resend &= self.tools.len() == 1;
            self.tools = std::slice::from_ref(tool);
        }
        for item in &mut self.items {
            match &mut item.content {
                PromptContent::Image { .. } if self.text_only => {
                    item.content = PromptContent::Text(IMAGE_OMITTED)
                }
                PromptContent::Turn(turn) => turn.may_resend &= may_resend,
                _ => {}
            }
        }
    }

    pub fn has_images(&self) -> bool {
        self.items.iter().any(|item| matches!(item.content, PromptContent::Image { .. }))
    }

    pub fn turns(&self) -> impl Iterator<Item = &ModelTurn<'a>> {
        self.items.iter().filter_map(|item| match &item.content {
            PromptContent::Turn(turn) => Some(turn),
            _ => None,
        })
    }

    fn push(&mut self, content: PromptContent<'a>) {
        self.items.push(PromptItem { content, cache_anchor: false });
    }

    fn add_text(&mut self, text: &'a str) {
        if let Some(text) = non_blank(text) {
            self.push(PromptContent::Text(text));
        }
    }

    fn add_part(&mut self, part: &'a ContentPart) {
        match part {
            ContentPart::Text(text) => self.add_text(text),
            ContentPart::Image { jpeg, path } => self.push(PromptContent::Image { jpeg, path }),
        }
    }

    fn add_turn(&mut self, reply: &'a LlmReplied, prefix_unchanged: bool, wire_ids: &mut HashSet<String>) {
        let text = reply.text.as_deref().and_then(non_blank);
        if text.is_none() && reply.tool_calls.is_empty() {
            return;
        }
        let calls: Vec<_> = reply.tool_calls.iter().map(|call| ToolCall::new(call, wire_ids)).collect();
        self.push(PromptContent::Turn(ModelTurn {
            text,
            reasoning: reply.reasoning.as_deref().and_then(non_blank),
            calls: calls.clone(),
            raw: reply.turn.as_ref().map(Json::to_value).unwrap_or_default(),
            may_resend: prefix_unchanged,
        }));
        // Each call gets a placeholder result, which `set_tool_result` replaces.
        for call in calls {
            self.push(PromptContent::ToolResult(ToolResult { call, text: NOT_RUN, is_error: true }));
        }
    }

    /// Fills in the result of the latest call with this id. Without such a call, the text is added as user
    /// text.
    fn set_tool_result(&mut self, call_id: &str, text: &'a str, is_error: bool) {
        let placeholder = self.items.iter_mut().rev().find_map(|item| match &mut item.content {
            PromptContent::ToolResult(result) if result.call.call_id == call_id => Some(result),
            _ => None,
        });
        match placeholder {
            Some(result) => {
                result.text = non_blank(text).unwrap_or("(no output)");
                result.is_error = is_error;
            }
            None => self.add_text(text),
        }
    }

    /// Keeps the first cache anchor, and as many of the last ones as the limit allows.
    fn drop_excess_anchors(&mut self) {
        let mut anchors = vec![&mut self.system_cache_anchor];
        anchors.extend(self.items.iter_mut().map(|item| &mut item.cache_anchor));
        anchors.retain(|is_set| **is_set);
        let excess = anchors.len().saturating_sub(MAX_CACHE_ANCHORS);
        for anchor in anchors.into_iter().skip(1).take(excess) {
            *anchor = false;
        }
    }
}

fn non_blank(text: &str) -> Option<&str> {
    (!text.trim().is_empty()).then_some(text)
}

//! A request put into the order and shape that every provider demands.

use std::collections::HashSet;

use events::{Json, LlmReplied};
use serde_json::{Value, json};

use crate::capabilities::Capabilities;
use crate::{ContentPart, Message, Request, SendReasoning, Tool};

const MAX_CACHE_ANCHORS: usize = 4;
const NOT_RUN: &str = "This call was not run.";
const IMAGE_OMITTED: &str = "(A picture is left out here, because this model reads only text.)";

pub(crate) struct Prompt<'a> {
    pub system: Option<&'a str>,
    pub system_cache_anchor: bool,
    pub tools: &'a [Tool],
    pub forced_tool: Option<&'a str>,
    pub text_only: bool,
    pub send_reasoning: SendReasoning,
    /// No text is blank, and a turn is followed at once by one answer for each of its calls.
    pub items: Vec<PromptItem<'a>>,
}

pub(crate) struct PromptItem<'a> {
    pub content: Content<'a>,
    pub cache_anchor: bool,
}

pub(crate) enum Content<'a> {
    Text(&'a str),
    Image { jpeg: &'a [u8], path: &'a str },
    Turn(Turn<'a>),
    ToolResult(ToolResult<'a>),
}

pub(crate) struct Turn<'a> {
    pub text: Option<&'a str>,
    pub reasoning: Option<&'a str>,
    pub calls: Vec<ToolCall<'a>>,
    /// The turn as the provider sent it, or null if the log lacks it.
    pub raw: Value,
    may_resend: bool,
}

impl Turn<'_> {
    /// Returns the provider's own turn if its signed parts may be sent back, and null otherwise.
    pub fn resendable(&self) -> &Value {
        if self.may_resend { &self.raw } else { &Value::Null }
    }
}

#[derive(Clone)]
pub(crate) struct ToolCall<'a> {
    call_id: &'a str,
    /// Unique in the prompt: the provider's id if it can serve, else ours.
    pub wire_id: String,
    pub provider_id: Option<&'a str>,
    pub name: &'a str,
    /// Always an object, since providers refuse broken arguments in history too.
    pub args: Value,
}

pub(crate) struct ToolResult<'a> {
    pub call: ToolCall<'a>,
    pub text: &'a str,
    pub is_error: bool,
}

impl<'a> Prompt<'a> {
    pub fn new(request: &'a Request, with_anchors: bool) -> Self {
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
                Message::User(parts) => parts.iter().for_each(|part| prompt.add_part(part)),
                Message::Assistant { reply, prefix_unchanged } => {
                    prompt.add_turn(reply, *prefix_unchanged, &mut wire_ids);
                }
                Message::ToolResult { call_id, text, is_error } => prompt.answer(call_id, text, *is_error),
                Message::CacheAnchor => match prompt.items.last_mut() {
                    Some(item) => item.cache_anchor = with_anchors,
                    None => prompt.system_cache_anchor = with_anchors,
                },
            }
        }
        prompt.drop_excess_anchors();
        prompt
    }

    /// Takes out what the model does not accept.
    pub fn restrict_to(&mut self, capabilities: Capabilities) {
        self.text_only = !capabilities.images;
        self.send_reasoning = capabilities.send_reasoning;
        let mut may_resend = self.send_reasoning != SendReasoning::Never;
        // The nearest thing to forcing a tool is to offer no other. That changes what signatures cover.
        if let Some(name) = self.forced_tool.take_if(|_| !capabilities.forced_tool)
            && let Some(tool) = self.tools.iter().find(|tool| tool.name == name)
        {
            may_resend &= self.tools.len() == 1;
            self.tools = std::slice::from_ref(tool);
        }
        for item in &mut self.items {
            match &mut item.content {
                Content::Image { .. } if self.text_only => item.content = Content::Text(IMAGE_OMITTED),
                Content::Turn(turn) => turn.may_resend &= may_resend,
                _ => {}
            }
        }
    }

    pub fn has_images(&self) -> bool {
        self.items.iter().any(|item| matches!(item.content, Content::Image { .. }))
    }

    pub fn turns(&self) -> impl Iterator<Item = &Turn<'a>> {
        self.items.iter().filter_map(|item| match &item.content {
            Content::Turn(turn) => Some(turn),
            _ => None,
        })
    }

    fn push(&mut self, content: Content<'a>) {
        self.items.push(PromptItem { content, cache_anchor: false });
    }

    fn add_text(&mut self, text: &'a str) {
        if let Some(text) = non_blank(text) {
            self.push(Content::Text(text));
        }
    }

    fn add_part(&mut self, part: &'a ContentPart) {
        match part {
            ContentPart::Text(text) => self.add_text(text),
            ContentPart::Image { jpeg, path } => self.push(Content::Image { jpeg, path }),
        }
    }

    fn add_turn(&mut self, reply: &'a LlmReplied, prefix_unchanged: bool, wire_ids: &mut HashSet<String>) {
        let text = reply.text.as_deref().and_then(non_blank);
        if text.is_none() && reply.tool_calls.is_empty() {
            return;
        }
        let mut calls = Vec::new();
        for call in &reply.tool_calls {
            let provider_id = call.provider_call_id.as_deref();
            let mut wire_id = match provider_id.filter(|id| !wire_ids.contains(*id)) {
                Some(id) => id.to_owned(),
                None => call.call_id.clone(),
            };
            while !wire_ids.insert(wire_id.clone()) {
                wire_id.push('_');
            }
            let args = Some(call.args.to_value()).filter(Value::is_object).unwrap_or_else(|| json!({}));
            calls.push(ToolCall { call_id: &call.call_id, wire_id, provider_id, name: &call.name, args });
        }
        let raw = reply.turn.as_ref().map(Json::to_value).unwrap_or_default();
        self.push(Content::Turn(Turn {
            text,
            reasoning: reply.reasoning.as_deref().and_then(non_blank),
            calls: calls.clone(),
            raw,
            may_resend: prefix_unchanged,
        }));
        for call in calls {
            self.push(Content::ToolResult(ToolResult { call, text: NOT_RUN, is_error: true }));
        }
    }

    fn answer(&mut self, call_id: &str, text: &'a str, is_error: bool) {
        let slot = self.items.iter_mut().rev().find_map(|item| match &mut item.content {
            Content::ToolResult(answer) if answer.call.call_id == call_id => Some(answer),
            _ => None,
        });
        match slot {
            Some(answer) => {
                answer.text = non_blank(text).unwrap_or("(no output)");
                answer.is_error = is_error;
            }
            None => self.add_text(text),
        }
    }

    fn drop_excess_anchors(&mut self) {
        let anchors = self.items.iter_mut().map(|item| &mut item.cache_anchor);
        let all =
            [&mut self.system_cache_anchor].into_iter().chain(anchors).filter(|cache_anchor| **cache_anchor);
        let after_first: Vec<_> = all.skip(1).collect();
        after_first
            .into_iter()
            .rev()
            .skip(MAX_CACHE_ANCHORS - 1)
            .for_each(|cache_anchor| *cache_anchor = false);
    }
}

fn non_blank(text: &str) -> Option<&str> {
    (!text.trim().is_empty()).then_some(text)
}

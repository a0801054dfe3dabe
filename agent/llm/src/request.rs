//! A request to a model, in a form that is the same for every provider.

use std::sync::Arc;

use events::{BlockKind, LlmReplied, PromptBlock};
use serde::Serialize;
use serde_json::{Value, json};

use crate::prompt::{Prompt, PromptContent};

/// Everything that a model is given in one call.
#[derive(Clone, Debug, Default)]
pub struct ModelRequest {
    /// The system prompt. A blank one is not sent.
    pub system: String,
    /// The tools that the model may call.
    pub tools: Vec<Tool>,
    /// The conversation so far, oldest message first.
    pub messages: Vec<Message>,
    /// The name of the tool that the model must call. Some models cannot be forced, so check the reply.
    pub forced_tool: Option<String>,
}

/// A function that the model may ask the caller to run.
#[derive(Clone, Debug, PartialEq, Serialize)]
pub struct Tool {
    /// The name by which the model calls the tool.
    pub name: String,
    /// The text that tells the model what the tool does and when to use it.
    pub description: String,
    /// The JSON Schema of the arguments, which must have the type `object`.
    pub parameters: Value,
}

/// One entry of a request's conversation.
#[derive(Clone, Debug)]
pub enum Message {
    /// Text and images from the user. Consecutive user messages are sent as one.
    User(Vec<ContentPart>),
    /// An earlier reply of the model. A reply with neither text nor tool calls is left out.
    Assistant {
        /// The reply as the log stores it.
        reply: Box<LlmReplied>,
        /// Whether the model, tools, system prompt and all earlier messages are what they were when the
        /// reply was given. Only then is its signed or encrypted reasoning sent back.
        prefix_unchanged: bool,
    },
    /// The result of a tool call. If a call has no result, the model is told that it was not run. A result
    /// that matches no call is sent as user text.
    ToolResult {
        /// The `ToolRequest::call_id` of the call.
        call_id: String,
        /// The tool's output, or its error message.
        text: String,
        /// Whether the tool failed.
        is_error: bool,
    },
    /// Asks the provider to cache everything before this point. As the first message, it covers the tools and
    /// the system prompt. If there are more than four anchors, only the first and the last three count.
    CacheAnchor,
}

/// One part of a user message.
#[derive(Clone, Debug)]
pub enum ContentPart {
    /// Plain text. Blank text is not sent.
    Text(String),
    /// An image, which is replaced by a short note for a model that reads only text.
    Image {
        /// The bytes of the JPEG file.
        jpeg: Arc<[u8]>,
        /// The path that stands for the image in the log. It is not sent.
        path: String,
    },
}

impl Message {
    /// Creates a user message that has only text.
    pub fn user(text: impl Into<String>) -> Self {
        Self::User(vec![ContentPart::Text(text.into())])
    }

    /// Creates a [`Message::Assistant`], which explains `prefix_unchanged`.
    pub fn assistant(reply: LlmReplied, prefix_unchanged: bool) -> Self {
        Self::Assistant { reply: Box::new(reply), prefix_unchanged }
    }
}

impl ModelRequest {
    /// Returns the prompt as the `llm_requested` event stores it, in the order in which it is sent.
    pub fn blocks(&self) -> Vec<PromptBlock> {
        let prompt = Prompt::new(self, true);
        let mut blocks = Vec::new();
        if !self.tools.is_empty() {
            blocks.push(PromptBlock::new("system", BlockKind::Tools, &json!(self.tools).to_string()));
        }
        if let Some(system) = prompt.system {
            blocks.push(PromptBlock::new("system", BlockKind::Text, system));
        }
        if let Some(last) = blocks.last_mut() {
            last.cache_anchor |= prompt.system_cache_anchor;
        }
        for item in &prompt.items {
            add_blocks(&mut blocks, &item.content);
            if let Some(last) = blocks.last_mut() {
                last.cache_anchor |= item.cache_anchor;
            }
        }
        blocks
    }

    /// Returns the size of all images in the request, before they are encoded for sending.
    pub fn image_bytes(&self) -> usize {
        let parts = self.messages.iter().flat_map(|message| match message {
            Message::User(parts) => parts.as_slice(),
            _ => &[],
        });
        parts.map(|part| if let ContentPart::Image { jpeg, .. } = part { jpeg.len() } else { 0 }).sum()
    }
}

fn add_blocks(blocks: &mut Vec<PromptBlock>, content: &PromptContent) {
    match content {
        PromptContent::Text(text) => blocks.push(PromptBlock::new("user", BlockKind::Text, text)),
        PromptContent::Image { path, .. } => blocks.push(PromptBlock::new("user", BlockKind::Image, path)),
        PromptContent::ToolResult(result) => {
            blocks.push(PromptBlock::new("tool", BlockKind::ToolResult, result.text))
        }
        PromptContent::Turn(turn) => {
            if let Some(text) = turn.text {
                blocks.push(PromptBlock::new("assistant", BlockKind::Text, text));
            }
            for call in &turn.calls {
                let call = json!({"name": call.name, "args": call.args});
                blocks.push(PromptBlock::new("assistant", BlockKind::ToolCall, &call.to_string()));
            }
        }
    }
}

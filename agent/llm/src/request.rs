//! What is asked of a model, in no provider's terms.

use std::sync::Arc;

use events::{Block, BlockKind, LlmReplied};
use serde::Serialize;
use serde_json::{Value, json};

use crate::prompt::{Content, Prompt};

#[derive(Clone, Debug, Default)]
pub struct Request {
    pub system: String,
    pub tools: Vec<Tool>,
    pub messages: Vec<Message>,
    /// The tool that the model should call. Some models cannot be forced, so check the reply.
    pub forced_tool: Option<String>,
}

#[derive(Clone, Debug, PartialEq, Serialize)]
pub struct Tool {
    pub name: String,
    pub description: String,
    /// A JSON schema of type `object`.
    pub parameters: Value,
}

#[derive(Clone, Debug)]
pub enum Message {
    /// User messages that follow each other are sent as one.
    User(Vec<ContentPart>),
    /// An earlier reply. One with neither text nor calls is left out.
    Assistant {
        reply: Box<LlmReplied>,
        /// Whether the model, tools, system prompt and all earlier messages are what they were when the
        /// reply was given. Only then is its signed or encrypted reasoning sent back.
        prefix_unchanged: bool,
    },
    /// The answer to the call with this `ToolRequest::call_id`. A call without one is answered "not run",
    /// and an answer without a call is sent as user text.
    ToolResult { call_id: String, text: String, is_error: bool },
    /// Everything before this point is worth caching; in first place, the tools and system prompt.
    /// Of more than four, the first and the last three count.
    CacheAnchor,
}

#[derive(Clone, Debug)]
pub enum ContentPart {
    Text(String),
    /// `path` stands for the image in the log, and is not sent.
    Image {
        jpeg: Arc<[u8]>,
        path: String,
    },
}

impl Message {
    pub fn user(text: impl Into<String>) -> Self {
        Self::User(vec![ContentPart::Text(text.into())])
    }

    pub fn assistant(reply: LlmReplied, prefix_unchanged: bool) -> Self {
        Self::Assistant { reply: Box::new(reply), prefix_unchanged }
    }
}

impl Request {
    /// The prompt for `llm_requested`, in the order in which it is sent.
    pub fn blocks(&self) -> Vec<Block> {
        let prompt = Prompt::new(self, true);
        let mut blocks = Vec::new();
        let anchor_last = |blocks: &mut Vec<Block>, cache_anchor: bool| {
            if let Some(last) = blocks.last_mut() {
                last.cache_anchor |= cache_anchor;
            }
        };
        if !self.tools.is_empty() {
            blocks.push(Block::new("system", BlockKind::Tools, &json!(self.tools).to_string()));
        }
        blocks.extend(prompt.system.map(|text| Block::new("system", BlockKind::Text, text)));
        anchor_last(&mut blocks, prompt.system_cache_anchor);
        for item in &prompt.items {
            match &item.content {
                Content::Text(text) => blocks.push(Block::new("user", BlockKind::Text, text)),
                Content::Image { path, .. } => blocks.push(Block::new("user", BlockKind::Image, path)),
                Content::ToolResult(answer) => {
                    blocks.push(Block::new("tool", BlockKind::ToolResult, answer.text))
                }
                Content::Turn(turn) => {
                    blocks.extend(turn.text.map(|text| Block::new("assistant", BlockKind::Text, text)));
                    blocks.extend(turn.calls.iter().map(|call| {
                        let call = json!({"name": call.name, "args": call.args});
                        Block::new("assistant", BlockKind::ToolCall, &call.to_string())
                    }));
                }
            }
            anchor_last(&mut blocks, item.cache_anchor);
        }
        blocks
    }
}

//! Events about calls to a model: the prompt, the reply and the tokens that were used.

use std::sync::Arc;

use serde::{Deserialize, Serialize};
use serde_with::skip_serializing_none;
use sha2::{Digest, Sha256};

use super::is_false;
use crate::Json;
use crate::string_enum;

/// A request was sent to a model. A retry has no such event of its own.
#[skip_serializing_none]
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct LlmRequested {
    /// An id that is unique in the run. The reply and any failures repeat it.
    pub call_id: String,
    /// The `call_id` of the call that caused this one.
    pub parent: Option<String>,
    /// The job that the model has in the agent, such as `fast_agent`.
    pub role: Option<String>,
    /// The provider's name, such as `anthropic`.
    pub provider: Option<String>,
    /// The provider's name for the model.
    pub model: Option<String>,
    /// The whole prompt, in order. It is empty if the prompt was not recorded.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub prompt: Vec<PromptBlock>,
    /// The sizes of the parts of the prompt that its blocks do not show.
    #[serde(default, skip_serializing_if = "PromptSizes::is_empty")]
    pub sizes: PromptSizes,
}

/// The sizes of some parts of a prompt, in bytes. A size that was not recorded is `None`.
#[skip_serializing_none]
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct PromptSizes {
    /// The text about earlier steps.
    pub history_bytes: Option<u32>,
    /// The text of the current screen.
    pub screen_bytes: Option<u32>,
    /// The image files that were sent. It is 0 if the model reads only text.
    pub image_bytes: Option<u32>,
}

impl PromptSizes {
    fn is_empty(&self) -> bool {
        *self == Self::default()
    }
}

string_enum! {
    /// What the text of a [`PromptBlock`] holds.
    BlockKind {
        /// The text is plain text.
        Text = "text",
        /// The text is the path of an image.
        Image = "image",
        /// The text is the JSON of the tools that the model may call.
        Tools = "tools",
        /// The text is the JSON of an earlier tool call.
        ToolCall = "tool_call",
        /// The text is the result of an earlier tool call.
        ToolResult = "tool_result",
    }
}

/// A piece of a prompt.
#[skip_serializing_none]
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct PromptBlock {
    /// The role of the message that the block is in: `system`, `user`, `assistant` or `tool`.
    pub role: String,
    /// What the text holds.
    pub kind: BlockKind,
    /// The first 16 hex digits of the SHA-256 of the text.
    pub hash: String,
    /// The content. A log stores it only in the run's first block with this hash, and the fold fills in the
    /// others.
    pub text: Option<Arc<str>>,
    /// The provider was asked to cache the prompt up to and including this block.
    #[serde(default, skip_serializing_if = "is_false")]
    pub cache_anchor: bool,
}

impl PromptBlock {
    /// Creates a block and computes its hash.
    pub fn new(role: &str, kind: BlockKind, text: &str) -> Self {
        Self {
            role: role.to_owned(),
            kind,
            hash: Self::hash_of(text),
            text: Some(text.into()),
            cache_anchor: false,
        }
    }

    pub(crate) fn hash_of(text: &str) -> String {
        hex::encode(&Sha256::digest(text)[..8])
    }
}

/// Token counts, which mean the same for every provider. A count that was not reported is `None`.
#[skip_serializing_none]
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Usage {
    /// All tokens of the prompt, including `cached_tokens` and `cache_write_tokens`.
    pub input_tokens: Option<u64>,
    /// All tokens of the reply, including `reasoning_tokens`.
    pub output_tokens: Option<u64>,
    /// The input tokens that were read from the provider's cache.
    pub cached_tokens: Option<u64>,
    /// The input tokens that were written to the provider's cache.
    pub cache_write_tokens: Option<u64>,
    /// The output tokens that the model spent on reasoning.
    pub reasoning_tokens: Option<u64>,
}

impl Usage {
    /// No tokens were used. This differs from the default, in which every count is unknown.
    pub const ZERO: Self = Self {
        input_tokens: Some(0),
        output_tokens: Some(0),
        cached_tokens: Some(0),
        cache_write_tokens: Some(0),
        reasoning_tokens: Some(0),
    };

    /// Returns true if the input or the output count is known.
    pub fn is_reported(&self) -> bool {
        self.input_tokens.is_some() || self.output_tokens.is_some()
    }

    fn is_empty(&self) -> bool {
        *self == Self::default()
    }

    /// Adds two usages. A count stays unknown only if it is unknown on both sides.
    #[must_use]
    pub fn plus(self, other: Self) -> Self {
        let sum = |left: Option<u64>, right: Option<u64>| match (left, right) {
            (Some(left), Some(right)) => Some(left.saturating_add(right)),
            _ => left.or(right),
        };
        Self {
            input_tokens: sum(self.input_tokens, other.input_tokens),
            output_tokens: sum(self.output_tokens, other.output_tokens),
            cached_tokens: sum(self.cached_tokens, other.cached_tokens),
            cache_write_tokens: sum(self.cache_write_tokens, other.cache_write_tokens),
            reasoning_tokens: sum(self.reasoning_tokens, other.reasoning_tokens),
        }
    }
}

/// A model's prices, in US dollars for a million tokens. They are only for the record: totals use `cost_usd`.
#[skip_serializing_none]
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub struct Price {
    /// The price of input tokens.
    pub input: f64,
    /// The price of output tokens.
    pub output: f64,
    /// The price of input tokens that are read from the cache.
    pub cache_read: Option<f64>,
    /// The price of input tokens that are written to the cache.
    pub cache_write: Option<f64>,
}

/// A tool call as the model asked for it.
#[skip_serializing_none]
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct ToolRequest {
    /// An id that is unique in the run. The `tool_called` event repeats it.
    pub call_id: String,
    /// The id that the provider gave the call.
    pub provider_call_id: Option<String>,
    /// The tool's name.
    pub name: String,
    /// The arguments as a JSON object. If the model did not write valid JSON, this is its text as a JSON
    /// string.
    #[serde(default)]
    pub args: Json,
}

/// A model answered a request.
#[skip_serializing_none]
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct LlmReplied {
    /// The `call_id` of the request.
    pub call_id: String,
    /// The reply's text, without reasoning and tool calls.
    pub text: Option<String>,
    /// The model's reasoning, if the provider returns it.
    pub reasoning: Option<String>,
    /// The tools that the model asked to call, in order.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub tool_calls: Vec<ToolRequest>,
    /// The reply in the provider's own form, which later requests send back unchanged.
    pub turn: Option<Json>,
    /// The tokens that this attempt used.
    #[serde(default, skip_serializing_if = "Usage::is_empty")]
    pub usage: Usage,
    /// The token counts in the provider's own form.
    pub raw_usage: Option<Json>,
    /// The prices from which `cost_usd` was computed.
    pub price: Option<Price>,
    /// The cost in US dollars, or `None` if the price or the usage is unknown.
    pub cost_usd: Option<f64>,
    /// The time from sending this attempt to the end of the reply.
    pub duration_ms: Option<f64>,
    /// The time from sending this attempt to the first piece of the reply.
    pub first_token_ms: Option<f64>,
}

/// One attempt at a model call failed.
#[skip_serializing_none]
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct LlmFailed {
    /// The `call_id` of the request, which all of its attempts share.
    pub call_id: String,
    /// The attempt's number, from 1.
    pub attempt: Option<u32>,
    /// What went wrong.
    pub error: String,
    /// The wait before the next attempt, or `None` if this was the last one.
    pub retry_in_ms: Option<f64>,
    /// The size of the output that had arrived when the attempt was cut off or timed out. It is absent
    /// if the provider refused the request, and so billed nothing.
    pub cut_off_after_bytes: Option<u64>,
    /// The tokens that the provider reported before the attempt failed.
    #[serde(default, skip_serializing_if = "Usage::is_empty")]
    pub usage: Usage,
    /// The token counts in the provider's own form.
    pub raw_usage: Option<Json>,
    /// The cost of the reported tokens, in US dollars.
    pub cost_usd: Option<f64>,
    /// The time from sending this attempt to its failure.
    pub duration_ms: Option<f64>,
}

/// Some answered calls were not recorded one by one, and only their sum is known.
#[skip_serializing_none]
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct UsageAdjusted {
    /// How many calls the sum covers.
    pub calls: u32,
    /// The job that the model had in the agent.
    pub role: Option<String>,
    /// The tokens of all those calls together.
    #[serde(default, skip_serializing_if = "Usage::is_empty")]
    pub usage: Usage,
}

//! Calls to a model: the prompt, the reply and what it used.

use std::sync::Arc;

use serde::{Deserialize, Serialize};
use serde_with::skip_serializing_none;
use sha2::{Digest, Sha256};

use super::is_false;
use crate::Json;
use crate::string_enum;

#[skip_serializing_none]
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct LlmRequested {
    pub call_id: String,
    pub parent: Option<String>,
    pub role: Option<String>,
    pub provider: Option<String>,
    pub model: Option<String>,
    /// Empty where the prompt was not recorded.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub prompt: Vec<Block>,
}

string_enum! {
    BlockKind {
        Text = "text",
        /// Its text is the path of the image.
        Image = "image",
        /// Its text is the JSON of the tools on offer.
        Tools = "tools",
        /// Its text is the JSON of the call.
        ToolCall = "tool_call",
        ToolResult = "tool_result",
    }
}

/// A piece of a prompt.
#[skip_serializing_none]
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Block {
    /// `system`, `user`, `assistant` or `tool`.
    pub role: String,
    pub kind: BlockKind,
    pub hash: String,
    /// In a log, only on the run's first block with this hash.
    pub text: Option<Arc<str>>,
    #[serde(default, skip_serializing_if = "is_false")]
    pub cache_anchor: bool,
}

impl Block {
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

/// Token counts, with one meaning for every provider. What was not reported is `None`.
#[skip_serializing_none]
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Usage {
    /// Includes cached and cache-write tokens.
    pub input_tokens: Option<u64>,
    /// Includes reasoning tokens.
    pub output_tokens: Option<u64>,
    pub cached_tokens: Option<u64>,
    pub cache_write_tokens: Option<u64>,
    pub reasoning_tokens: Option<u64>,
}

impl Usage {
    pub const ZERO: Self = Self {
        input_tokens: Some(0),
        output_tokens: Some(0),
        cached_tokens: Some(0),
        cache_write_tokens: Some(0),
        reasoning_tokens: Some(0),
    };

    pub fn is_reported(&self) -> bool {
        self.input_tokens.is_some() || self.output_tokens.is_some()
    }

    fn is_empty(&self) -> bool {
        *self == Self::default()
    }

    /// A count stays unknown only if it is unknown on both sides.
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

/// US dollars a million tokens.
#[skip_serializing_none]
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub struct Price {
    pub input: f64,
    pub output: f64,
    pub cache_read: Option<f64>,
    pub cache_write: Option<f64>,
}

/// A tool call as the model asked for it.
#[skip_serializing_none]
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct ToolRequest {
    pub call_id: String,
    pub provider_call_id: Option<String>,
    pub name: String,
    /// A JSON string where the model's arguments were not valid JSON.
    #[serde(default)]
    pub args: Json,
}

#[skip_serializing_none]
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct LlmReplied {
    pub call_id: String,
    pub text: Option<String>,
    pub reasoning: Option<String>,
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub tool_calls: Vec<ToolRequest>,
    /// The provider's turn as it came, to be sent back unchanged.
    pub turn: Option<Json>,
    #[serde(default, skip_serializing_if = "Usage::is_empty")]
    pub usage: Usage,
    pub raw_usage: Option<Json>,
    pub price: Option<Price>,
    pub cost_usd: Option<f64>,
    pub duration_ms: Option<f64>,
    pub first_token_ms: Option<f64>,
}

/// One failed attempt. Another attempt at the same request keeps the `call_id`.
#[skip_serializing_none]
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct LlmFailed {
    pub call_id: String,
    pub attempt: Option<u32>,
    pub error: String,
    /// The wait before the next attempt; absent if there is none.
    pub retry_in_ms: Option<f64>,
    /// The size of the output that had arrived when the attempt was cut off or timed out. It is absent
    /// if the provider refused the request, and so billed nothing.
    pub cut_off_after_bytes: Option<u64>,
    #[serde(default, skip_serializing_if = "Usage::is_empty")]
    pub usage: Usage,
    pub raw_usage: Option<Json>,
    pub cost_usd: Option<f64>,
    pub duration_ms: Option<f64>,
}

/// Answered calls, and their tokens, that are known only as a sum.
#[skip_serializing_none]
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct UsageAdjusted {
    pub calls: u32,
    pub role: Option<String>,
    #[serde(default, skip_serializing_if = "Usage::is_empty")]
    pub usage: Usage,
}

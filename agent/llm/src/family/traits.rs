//! The ways in which models differ.

use std::num::NonZeroU64;

use events::TokenPrice;
use serde::{Deserialize, Serialize};

/// Facts about a model, from the built-in table or from a profile's `traits`. A field that is `None` is
/// unspecified, so another source or a default decides.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct ModelTraits {
    /// The protocol to use at an OpenAI-style endpoint.
    pub(crate) protocol: Option<OpenAiProtocol>,
    pub(crate) coordinates: Option<Coordinates>,
    /// Whether the model accepts images.
    pub(crate) images: Option<bool>,
    /// Whether the model can be forced to call a tool.
    pub(crate) forced_tool: Option<bool>,
    /// Whether the model accepts a temperature.
    pub(crate) temperature: Option<bool>,
    pub(crate) send_reasoning: Option<SendReasoning>,
    /// The limit on output tokens if the `kwargs` set none. A value from the built-in table is sent only with
    /// Anthropic's protocol, which requires a limit.
    pub(crate) max_output_tokens: Option<NonZeroU64>,
    /// This price overrides the config's `prices` and the built-in ones.
    pub(crate) price: Option<TokenPrice>,
}

impl ModelTraits {
    /// Takes each trait from `self`, or from `fallback` if `self` does not state it.
    pub(crate) fn or(self, fallback: Self) -> Self {
        Self {
            protocol: self.protocol.or(fallback.protocol),
            coordinates: self.coordinates.or(fallback.coordinates),
            images: self.images.or(fallback.images),
            forced_tool: self.forced_tool.or(fallback.forced_tool),
            temperature: self.temperature.or(fallback.temperature),
            send_reasoning: self.send_reasoning.or(fallback.send_reasoning),
            max_output_tokens: self.max_output_tokens.or(fallback.max_output_tokens),
            price: self.price.or(fallback.price),
        }
    }

    pub(crate) fn is_empty(&self) -> bool {
        *self == Self::default()
    }
}

/// The two protocols that an OpenAI-style endpoint may offer.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub(crate) enum OpenAiProtocol {
    ChatCompletions,
    Responses,
}

/// The unit in which a model gives a point on a screenshot.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Coordinates {
    /// The model counts pixels.
    #[default]
    Pixels,
    /// Each axis runs from 0 to 1000.
    Thousandths,
}

/// When the reasoning of earlier turns is sent back to the model.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub(crate) enum SendReasoning {
    /// Unsigned reasoning is sent back in the field in which the server produced it.
    #[default]
    IfProduced,
    /// Every earlier turn carries its reasoning, or a space if it has none.
    Always,
    /// No reasoning is sent back.
    Never,
}

//! What a model accepts in a request, and how the request changes after the provider rejects it.

use crate::ErrorKind;
use crate::attempt_error::{AttemptError, ErrorTopic};
use crate::family::{ModelTraits, SendReasoning};
use crate::protocol::Protocol;

/// The request features that a model accepts. The model table and the profile give the first values, and the
/// provider's errors correct them for as long as the client exists.
#[derive(Clone, Copy)]
pub(crate) struct Capabilities {
    pub protocol: Protocol,
    pub images: bool,
    pub forced_tool: bool,
    pub temperature: bool,
    pub send_reasoning: SendReasoning,
}

/// The features of one request that a model may reject.
#[derive(Clone, Copy)]
pub(crate) struct RequestFeatures {
    pub images: bool,
    pub forced_tool: bool,
    pub temperature: bool,
    pub earlier_turns: bool,
    /// Whether the request may be sent again in another protocol. This is false if the profile chose the
    /// protocol.
    pub may_switch_protocol: bool,
}

/// A change that may make a rejected request acceptable.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum RequestAdjustment {
    UseResponses,
    UseChatCompletions,
    OmitTemperature,
    OmitImages,
    SendReasoning,
    OmitReasoning,
    OmitForcedTool,
    /// The request is sent without its forced tool, after an error that names no cause. Later calls keep
    /// this change only if it helps.
    GuessOmitForcedTool,
}

impl Capabilities {
    /// Assumes that the model accepts whatever `traits` do not rule out.
    pub fn new(protocol: Protocol, traits: &ModelTraits) -> Self {
        Self {
            protocol,
            images: traits.images.unwrap_or(true),
            forced_tool: traits.forced_tool.unwrap_or(true),
            temperature: traits.temperature.unwrap_or(true),
            send_reasoning: traits.send_reasoning.unwrap_or_default(),
        }
    }

    /// Returns the changes that may fix `failure`, the most specific first.
    pub fn adjustments(
        self,
        sent: RequestFeatures,
        failure: &AttemptError,
    ) -> impl Iterator<Item = RequestAdjustment> {
        let mentions = |topic| failure.topics.contains(&topic);
        let may_switch_from = |protocol| sent.may_switch_protocol && self.protocol == protocol;
        let lacks_route =
            matches!(failure.status, Some(404 | 405 | 501)) && !mentions(ErrorTopic::UnknownModel);
        let may_add_reasoning = sent.earlier_turns && self.send_reasoning != SendReasoning::Always;
        let may_hold_reasoning = (sent.earlier_turns || self.protocol == Protocol::Responses)
            && self.send_reasoning != SendReasoning::Never;
        let rejects_reasoning = mentions(ErrorTopic::Reasoning) && !mentions(ErrorTopic::MissingReasoning);
        let candidates = [
            (
                RequestAdjustment::UseResponses,
                may_switch_from(Protocol::ChatCompletions) && mentions(ErrorTopic::ResponsesProtocol),
            ),
            (RequestAdjustment::OmitTemperature, sent.temperature && mentions(ErrorTopic::Temperature)),
            (RequestAdjustment::OmitForcedTool, sent.forced_tool && mentions(ErrorTopic::ForcedTool)),
            (RequestAdjustment::OmitImages, sent.images && mentions(ErrorTopic::Images)),
            (RequestAdjustment::SendReasoning, may_add_reasoning && mentions(ErrorTopic::MissingReasoning)),
            (RequestAdjustment::OmitReasoning, may_hold_reasoning && rejects_reasoning),
            (RequestAdjustment::UseChatCompletions, may_switch_from(Protocol::Responses) && lacks_route),
            (
                RequestAdjustment::GuessOmitForcedTool,
                sent.forced_tool && matches!(failure.status, None | Some(400 | 422)),
            ),
        ];
        let is_bad_request = failure.kind == ErrorKind::BadRequest;
        candidates
            .into_iter()
            .filter(move |(_, applies)| is_bad_request && *applies)
            .map(|(adjustment, _)| adjustment)
    }

    pub fn apply(&mut self, adjustment: RequestAdjustment) {
        match adjustment {
            RequestAdjustment::UseResponses => self.protocol = Protocol::Responses,
            RequestAdjustment::UseChatCompletions => self.protocol = Protocol::ChatCompletions,
            RequestAdjustment::OmitTemperature => self.temperature = false,
            RequestAdjustment::OmitImages => self.images = false,
            RequestAdjustment::SendReasoning => self.send_reasoning = SendReasoning::Always,
            RequestAdjustment::OmitReasoning => self.send_reasoning = SendReasoning::Never,
            RequestAdjustment::OmitForcedTool | RequestAdjustment::GuessOmitForcedTool => {
                self.forced_tool = false
            }
        }
    }
}

impl RequestAdjustment {
    /// Returns the sentence that ends the failed attempt's message.
    pub fn retry_notice(self) -> &'static str {
        match self {
            Self::UseResponses => "The request is sent again with the Responses protocol",
            Self::UseChatCompletions => "The request is sent again as a chat completion",
            Self::OmitTemperature => "The request is sent again without a temperature",
            Self::OmitImages => "The request is sent again without images",
            Self::SendReasoning => "The request is sent again with the reasoning of earlier turns",
            Self::OmitReasoning => "The request is sent again without the reasoning of earlier turns",
            Self::OmitForcedTool | Self::GuessOmitForcedTool => {
                "The request is sent again without forcing a tool"
            }
        }
    }
}

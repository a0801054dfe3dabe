//! Chooses between chat completions and Responses at an OpenAI-style endpoint.

use url::Url;

use super::kwargs::Kwargs;
use super::provider::Provider;
use super::{Profile, ProfileError};
use crate::family::{ModelTraits, OpenAiProtocol};
use crate::protocol::Protocol;

pub(super) struct ProtocolChoice {
    /// The protocol of the first request.
    pub protocol: Protocol,
    /// Whether an error may make the client switch protocols. A choice in the profile is never overridden.
    pub may_switch: bool,
}

/// Follows the profile if it names a protocol, and the model's `traits` otherwise.
pub(super) fn choose_protocol(
    profile: &Profile,
    provider: &Provider,
    url: &Url,
    traits: &ModelTraits,
    kwargs: &mut Kwargs,
    warnings: &mut Vec<String>,
) -> Result<ProtocolChoice, ProfileError> {
    if provider.protocol != Protocol::ChatCompletions {
        if profile.traits.protocol.is_some() {
            warnings.push(format!("`traits.protocol` has no effect with {}", provider.name));
        }
        return Ok(ProtocolChoice { protocol: provider.protocol, may_switch: false });
    }
    if let Some(protocol) = protocol_in_profile(profile, url, kwargs)? {
        return Ok(ProtocolChoice { protocol, may_switch: false });
    }
    let uses_responses = traits.protocol == Some(OpenAiProtocol::Responses) && provider.offers_responses(url);
    let protocol = if uses_responses { Protocol::Responses } else { Protocol::ChatCompletions };
    Ok(ProtocolChoice { protocol, may_switch: true })
}

/// Returns the protocol that a kwarg, the profile's traits or its URL names, in that order of priority.
fn protocol_in_profile(
    profile: &Profile,
    url: &Url,
    kwargs: &mut Kwargs,
) -> Result<Option<Protocol>, ProfileError> {
    Ok(match (kwargs.take_flag("use_responses_api")?, profile.traits.protocol) {
        (Some(true), _) | (None, Some(OpenAiProtocol::Responses)) => Some(Protocol::Responses),
        (Some(false), _) | (None, Some(OpenAiProtocol::ChatCompletions)) => Some(Protocol::ChatCompletions),
        (None, None) if url.path().trim_end_matches('/').ends_with("/responses") => Some(Protocol::Responses),
        (None, None) => None,
    })
}

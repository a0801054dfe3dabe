//! Chooses between chat completions and Responses at an OpenAI-style address.

use url::Url;

use super::kwargs::Kwargs;
use super::provider::Provider;
use super::{Profile, ProfileError};
use crate::protocol::Protocol;
use crate::{ModelTraits, OpenAiProtocol};

/// Returns the protocol of the first request, and whether a refusal may change it.
pub(super) fn initial_protocol(
    profile: &Profile,
    provider: &Provider,
    url: &Url,
    family: &ModelTraits,
    kwargs: &mut Kwargs,
    warnings: &mut Vec<String>,
) -> Result<(Protocol, bool), ProfileError> {
    if provider.protocol != Protocol::ChatCompletions {
        if profile.traits.protocol.is_some() {
            warnings.push(format!("`traits.protocol` has no effect with {}", provider.name));
        }
        return Ok((provider.protocol, false));
    }
    let is_responses = |protocol| protocol == OpenAiProtocol::Responses;
    let by_kwarg = kwargs.flag("use_responses_api")?;
    let by_url = url.path().trim_end_matches('/').ends_with("/responses").then_some(true);
    let by_profile = by_kwarg.or(profile.traits.protocol.map(is_responses)).or(by_url);
    let by_family = family.protocol.is_some_and(is_responses) && provider.offers_responses(url);
    let protocol =
        if by_profile.unwrap_or(by_family) { Protocol::Responses } else { Protocol::ChatCompletions };
    Ok((protocol, by_profile.is_none()))
}

//! Finds a profile's API key, and builds the headers of its requests.

use reqwest::header::{HeaderMap, HeaderName, HeaderValue};
use serde_json::Value;
use url::Url;

use super::kwargs::{Kwargs, scalar_text};
use super::provider::Provider;
use super::{ProfileError, VariableLookup, is_loopback};
use crate::protocol::Protocol;

pub(super) struct ApiKey {
    pub value: String,
    /// The name of the kwarg or environment variable that held the key.
    pub source: String,
}

/// Returns the headers of every request, and the API key among them, if there is one.
pub(super) fn build_headers(
    provider: &Provider,
    url: &Url,
    kwargs: &mut Kwargs,
    variable: VariableLookup,
) -> Result<(HeaderMap, Option<ApiKey>), ProfileError> {
    let protocol = provider.protocol;
    let custom_headers = take_custom_headers(protocol, kwargs)?;
    let key = find_key(provider, kwargs, variable)?;
    let mut headers = HeaderMap::new();
    if protocol == Protocol::Anthropic {
        headers.insert("anthropic-version", HeaderValue::from_static("2023-06-01"));
    }
    if let Some(key) = &key {
        headers.insert(protocol.key_header(), key_header_value(protocol, key)?);
    } else if !is_loopback(url) && !custom_headers.contains_key(protocol.key_header()) {
        check_key_is_optional(provider, url, variable)?;
    }
    headers.extend(custom_headers);
    Ok((headers, key))
}

/// Returns the key in the kwargs, or else the key in one of the provider's environment variables.
fn find_key(
    provider: &Provider,
    kwargs: &mut Kwargs,
    variable: VariableLookup,
) -> Result<Option<ApiKey>, ProfileError> {
    let aliases: &[&str] = match provider.protocol {
        Protocol::ChatCompletions | Protocol::Responses => &["api_key", "openai_api_key"],
        Protocol::Anthropic => &["api_key", "anthropic_api_key"],
        Protocol::Gemini => &["api_key", "google_api_key"],
        Protocol::Ollama => &["api_key"],
    };
    if let Some(value) = kwargs.take_text(aliases)? {
        return Ok(Some(ApiKey { value, source: "kwargs.api_key".to_owned() }));
    }
    let from_variable = |name: &&str| Some(ApiKey { value: variable(name)?, source: (*name).to_owned() });
    Ok(provider.key_variables.iter().find_map(from_variable))
}

fn key_header_value(protocol: Protocol, key: &ApiKey) -> Result<HeaderValue, ProfileError> {
    let scheme = if protocol.key_header() == "authorization" { "Bearer " } else { "" };
    match sensitive_header_value(&format!("{scheme}{}", key.value)) {
        Some(value) if key.value.is_ascii() => Ok(value),
        _ => Err(ProfileError::BadKey(key.source.clone())),
    }
}

/// Fails with advice on where to put the key, unless the provider uses no keys.
fn check_key_is_optional(
    provider: &Provider,
    url: &Url,
    variable: VariableLookup,
) -> Result<(), ProfileError> {
    let Some(&name) = provider.key_variables.first() else { return Ok(()) };
    if provider.protocol == Protocol::ChatCompletions && variable("OPENAI_API_KEY").is_some() {
        return Err(ProfileError::RenameKey { provider: provider.name, variable: name });
    }
    Err(ProfileError::MissingKey { host: url.host_str().unwrap_or_default().to_owned(), variable: name })
}

/// Takes the kwargs that become headers.
fn take_custom_headers(protocol: Protocol, kwargs: &mut Kwargs) -> Result<HeaderMap, ProfileError> {
    let mut headers =
        kwargs.take_maps(&["headers", "default_headers", "extra_headers", "additional_headers"])?;
    match protocol {
        Protocol::ChatCompletions | Protocol::Responses => {
            if let Some(id) = kwargs.take_text(&["organization", "openai_organization"])? {
                headers.insert("openai-organization".to_owned(), id.into());
            }
        }
        Protocol::Anthropic => {
            let to_names =
                |list: &Value| list.as_array()?.iter().map(scalar_text).collect::<Option<Vec<_>>>();
            if let Some(names) = kwargs.take(&["betas"], "a list of names", to_names)? {
                headers.insert("anthropic-beta".to_owned(), names.join(",").into());
            }
        }
        Protocol::Gemini | Protocol::Ollama => {}
    }
    let parsed: Option<HeaderMap> = headers.iter().map(|(name, value)| parse_header(name, value)).collect();
    parsed.ok_or_else(|| ProfileError::BadValue {
        name: "kwargs.default_headers".to_owned(),
        expected: "a map from header names to one line of text each",
    })
}

fn parse_header(name: &str, value: &Value) -> Option<(HeaderName, HeaderValue)> {
    let name = HeaderName::try_from(name).ok()?;
    Some((name, sensitive_header_value(&scalar_text(value)?)?))
}

/// Creates a header value that `Debug` output does not show.
fn sensitive_header_value(text: &str) -> Option<HeaderValue> {
    let mut value = HeaderValue::from_str(text).ok()?;
    value.set_sensitive(true);
    Some(value)
}

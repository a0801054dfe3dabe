//! A profile as users write it, and the settings that follow from it.

mod kwargs;
mod protocol_choice;
mod provider;
mod secrets;
mod settings;

use std::fmt;

use serde::{Deserialize, Deserializer, Serialize};
use serde_json::{Map, Value};

pub use provider::KEY_VARIABLES;
pub(crate) use provider::{Vendor, is_azure, is_loopback};
pub(crate) use settings::Settings;

use crate::ModelTraits;

const DEFAULT_TEMPERATURE: f64 = 0.2;

/// One entry of `llm_profiles`. Its `Debug` form shows no secret; its serialised form does.
#[derive(Clone, PartialEq, Serialize, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Profile {
    pub provider: String,
    /// Only Anthropic has a default.
    pub model: Option<String>,
    /// Null leaves it to the provider. It is not sent to a model that refuses one.
    pub temperature: Option<f64>,
    pub base_url: Option<String>,
    /// The retired name of `base_url`.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub api_base: Option<String>,
    #[serde(deserialize_with = "empty_if_null")]
    pub kwargs: Map<String, Value>,
    /// These override what the built-in table says about the model.
    #[serde(deserialize_with = "empty_if_null", skip_serializing_if = "ModelTraits::is_empty")]
    pub traits: ModelTraits,
}

impl Default for Profile {
    fn default() -> Self {
        Self {
            provider: "anthropic".to_owned(),
            model: None,
            temperature: Some(DEFAULT_TEMPERATURE),
            base_url: None,
            api_base: None,
            kwargs: Map::new(),
            traits: ModelTraits::default(),
        }
    }
}

impl fmt::Debug for Profile {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        let mut out = out.debug_struct("Profile");
        out.field("provider", &self.provider)
            .field("model", &self.model)
            .field("temperature", &self.temperature);
        out.field("kwargs", &self.kwargs.keys().collect::<Vec<_>>()).finish_non_exhaustive()
    }
}

fn empty_if_null<'de, D: Deserializer<'de>, T: Default + Deserialize<'de>>(input: D) -> Result<T, D::Error> {
    Ok(Option::deserialize(input)?.unwrap_or_default())
}

/// A profile that cannot be used. The caller adds which profile it is.
#[derive(Debug, PartialEq, Eq, thiserror::Error)]
pub enum ProfileError {
    #[error("there is no provider `{0}`; use one of {names}", names = provider::names())]
    UnknownProvider(String),
    #[error("provider {0} has no default model; set `model`")]
    MissingModel(&'static str),
    #[error("provider OpenAILike has no address of its own; set `base_url`")]
    MissingUrl,
    #[error("`base_url` is not an http:// or https:// address; write it as in https://host/v1")]
    BadUrl,
    #[error("`{0}` and `{1}` mean the same; keep one")]
    Conflict(String, String),
    #[error("`{name}` must be {expected}")]
    BadValue { name: String, expected: &'static str },
    #[error(
        "there is no key for {host}; set {variable} in the environment or a .env file, or `kwargs.api_key`"
    )]
    MissingKey { host: String, variable: &'static str },
    #[error(
        "{variable} is not set, and OPENAI_API_KEY is not sent to {provider}; \
         if that variable holds your {provider} key, rename it to {variable}"
    )]
    RenameKey { provider: &'static str, variable: &'static str },
    #[error("the key in {0} holds a character that no key has; copy it again")]
    BadKey(String),
    #[error(
        "the proxy is not an address with the scheme http, https or socks5; check `kwargs.proxy`, HTTPS_PROXY, HTTP_PROXY and ALL_PROXY"
    )]
    BadProxy,
    #[error("HTTPS cannot be set up ({0}); check that the system's CA certificates are installed")]
    Http(String),
}

//! A model profile as users write it in the config, and the errors that it can have.

mod auth;
mod extra_body;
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
pub(crate) use settings::ProfileSettings;

use crate::ModelTraits;

const DEFAULT_TEMPERATURE: f64 = 0.2;

/// Looks up an environment variable by name. A blank value counts as unset.
pub(crate) type VariableLookup<'a> = &'a dyn Fn(&str) -> Option<String>;

/// One entry of the config's `llm_profiles`. Its `Debug` output hides secrets, but its serialised form does
/// not.
#[derive(Clone, PartialEq, Serialize, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Profile {
    /// The provider's name, such as `Anthropic` or `OpenAILike`, in any letter case.
    pub provider: String,
    /// The model's name. Only Anthropic has a default.
    pub model: Option<String>,
    /// The sampling temperature, from 0 to 2. With `None`, the provider's default applies. The value is not
    /// sent to a model that rejects it.
    pub temperature: Option<f64>,
    /// The URL of the API. With `None`, the provider's default applies.
    pub base_url: Option<String>,
    /// The deprecated name of `base_url`.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub api_base: Option<String>,
    /// Further options, such as `api_key` and `max_tokens`, under the names that LangChain uses.
    #[serde(deserialize_with = "empty_if_null")]
    pub kwargs: Map<String, Value>,
    /// Facts about the model that override the built-in model table.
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
        out.debug_struct("Profile")
            .field("provider", &self.provider)
            .field("model", &self.model)
            .field("temperature", &self.temperature)
            .field("kwargs", &self.kwargs.keys().collect::<Vec<_>>())
            .finish_non_exhaustive()
    }
}

fn empty_if_null<'de, D: Deserializer<'de>, T: Default + Deserialize<'de>>(input: D) -> Result<T, D::Error> {
    Ok(Option::deserialize(input)?.unwrap_or_default())
}

/// Why a profile cannot be used. The message does not name the profile, so the caller should add that.
#[derive(Debug, PartialEq, Eq, thiserror::Error)]
pub enum ProfileError {
    /// No provider has this name.
    #[error("there is no provider `{0}`; use one of {names}", names = provider::names())]
    UnknownProvider(String),
    /// The profile names no model, and this provider has no default.
    #[error("provider {0} has no default model; set `model`")]
    MissingModel(&'static str),
    /// The profile has no `base_url`, and its provider has no default.
    #[error("provider OpenAILike has no default URL; set `base_url`")]
    MissingUrl,
    /// The `base_url` cannot be parsed, or has a scheme other than HTTP or HTTPS.
    #[error("`base_url` is not an http:// or https:// address; write it as in https://host/v1")]
    BadUrl,
    /// The profile sets one option under both of these names.
    #[error("`{0}` and `{1}` are two names for the same option; keep one")]
    Conflict(String, String),
    /// An option has the wrong type or is out of range.
    #[error("`{name}` must be {expected}")]
    BadValue {
        /// The option's path in the profile, such as `kwargs.timeout`.
        name: String,
        /// A description of the valid values.
        expected: &'static str,
    },
    /// The provider needs an API key, and none was found.
    #[error(
        "there is no key for {host}; set {variable} in the environment or a .env file, or `kwargs.api_key`"
    )]
    MissingKey {
        /// The host to which the key would be sent.
        host: String,
        /// The environment variable from which the provider's key is read.
        variable: &'static str,
    },
    /// The provider has no key, but `OPENAI_API_KEY` is set and may have been meant for it.
    #[error(
        "{variable} is not set, and OPENAI_API_KEY is not sent to {provider}; \
         if that variable holds your {provider} key, rename it to {variable}"
    )]
    RenameKey {
        /// The provider's name as users write it.
        provider: &'static str,
        /// The environment variable from which the provider's key is read.
        variable: &'static str,
    },
    /// The key in this kwarg or environment variable has a control character or one that is not ASCII.
    #[error("the key in {0} contains an invalid character; copy it again")]
    BadKey(String),
    /// The proxy's URL cannot be parsed, or has an unsupported scheme.
    #[error(
        "the proxy is not an address with the scheme http, https or socks5; \
         check `kwargs.proxy`, HTTPS_PROXY, HTTP_PROXY and ALL_PROXY"
    )]
    BadProxy,
    /// The HTTP client cannot be built, for this reason.
    #[error("HTTPS cannot be set up ({0}); check that the system's CA certificates are installed")]
    Http(String),
}

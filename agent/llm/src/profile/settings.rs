//! Resolves a profile into the URL, headers and options of its requests.

use std::time::Duration;

use reqwest::header::HeaderMap;
use serde_json::Value;
use url::Url;

use super::auth::build_headers;
use super::extra_body::build_extra_body;
use super::kwargs::Kwargs;
use super::protocol_choice::choose_protocol;
use super::provider::{self, Provider};
use super::{DEFAULT_TEMPERATURE, Profile, ProfileError, VariableLookup, Vendor, is_loopback, secrets};
use crate::capabilities::Capabilities;
use crate::family::{MODEL_TABLE, ModelTraits};
use crate::protocol::{FIELDS_NOT_IN_RESPONSES, Protocol};

const DEFAULT_ANTHROPIC_MODEL: &str = "claude-sonnet-5-5";

/// A validated profile, with its defaults and environment variables filled in.
pub(crate) struct ProfileSettings {
    /// The provider's name as the log stores it.
    pub provider: &'static str,
    /// The profile's traits, completed from the built-in model table.
    pub traits: ModelTraits,
    /// What the model accepts, as far as that is known before the first call.
    pub capabilities: Capabilities,
    /// Whether an error may make the client switch between chat completions and Responses.
    pub may_switch_protocol: bool,
    pub vendor: Vendor,
    pub model: String,
    pub base_url: Url,
    /// The proxy from the kwargs, which overrides any proxy in the environment.
    pub proxy: Option<String>,
    /// The headers of every request, including the API key.
    pub headers: HeaderMap,
    /// The name of the kwarg or environment variable that held the API key. It is `None` if there is no key.
    pub key_source: Option<String>,
    pub temperature: Option<f64>,
    /// The fields that are merged into the body of every request.
    pub extra_body: Value,
    pub timeout: Option<Duration>,
    pub may_stream: bool,
    /// Whether a request's cache anchors are sent, as `cache_control` fields.
    pub cache_marks: bool,
    pub secrets: Vec<String>,
    pub warnings: Vec<String>,
}

impl ProfileSettings {
    pub fn resolve(profile: &Profile, variable: VariableLookup) -> Result<Self, ProfileError> {
        let provider = provider::find(&profile.provider)
            .ok_or_else(|| ProfileError::UnknownProvider(profile.provider.clone()))?;
        let protocol = provider.protocol;
        let mut kwargs = Kwargs::new(&profile.kwargs);
        let mut warnings = Vec::new();

        let base_url = resolve_base_url(profile, provider, &mut kwargs, variable, &mut warnings)?;
        let vendor = Vendor::detect(&base_url, provider);
        let model = resolve_model(profile, provider, &mut kwargs)?;
        let traits = profile.traits.or(MODEL_TABLE.traits(&model, vendor));
        let choice = choose_protocol(profile, provider, &base_url, &traits, &mut kwargs, &mut warnings)?;
        let temperature = resolve_temperature(profile, &mut kwargs)?;
        let timeout = take_timeout(&mut kwargs)?;

        let (headers, key) = build_headers(provider, &base_url, &mut kwargs, variable)?;
        let mut secrets = profile.secrets();
        if let Some(key) = &key {
            secrets.push(key.value.clone());
            if base_url.scheme() == "http" && !is_loopback(&base_url) {
                warnings.push("`base_url` starts with http://, so the key is sent unencrypted".to_owned());
            }
        }

        // Anthropic's protocol applies this trait itself, because it adds the thinking budget to it.
        let default_limit = profile.traits.max_output_tokens.filter(|_| protocol != Protocol::Anthropic);
        let supports_cache_marks =
            protocol == Protocol::Anthropic || matches!(vendor, Vendor::DashScope | Vendor::OpenRouter);
        let mut settings = Self {
            provider: provider.id,
            traits,
            capabilities: Capabilities::new(choice.protocol, &traits),
            may_switch_protocol: choice.may_switch,
            vendor,
            model,
            base_url,
            proxy: kwargs.take_text(&["proxy", "openai_proxy", "anthropic_proxy"])?,
            headers,
            key_source: key.map(|key| key.source),
            temperature,
            extra_body: build_extra_body(&mut kwargs, protocol, vendor, default_limit, &mut warnings)?,
            timeout,
            may_stream: kwargs.take_flag("disable_streaming")? != Some(true),
            cache_marks: kwargs.take_flag("cache_marks")?.unwrap_or(supports_cache_marks),
            secrets: secrets::sort_longest_first(secrets),
            warnings,
        };
        for name in kwargs.unused_names() {
            settings.warnings.push(format!("`kwargs.{name}` has no effect with {}", provider.name));
        }
        settings.warn_about_unsent_fields();
        Ok(settings)
    }

    /// Returns the full URL of a request. Its query may hold a secret.
    pub fn url(&self, protocol: Protocol, stream: bool) -> Url {
        protocol.url(&self.base_url, &self.model, stream)
    }

    fn warn_about_unsent_fields(&mut self) {
        let has_custom_temperature = self.temperature.is_some_and(|value| value != DEFAULT_TEMPERATURE);
        if has_custom_temperature && !self.capabilities.temperature {
            self.warnings
                .push(format!("`temperature` is not sent, because {} does not accept it", self.model));
        }
        if self.capabilities.protocol == Protocol::Responses {
            for name in FIELDS_NOT_IN_RESPONSES {
                if !self.extra_body[name].is_null() {
                    self.warnings.push(format!("`kwargs.{name}` has no effect with the Responses protocol"));
                }
            }
        }
    }
}

/// Trims a field of the profile. A blank field counts as absent.
fn trimmed(field: Option<&str>) -> Option<String> {
    field.map(str::trim).filter(|text| !text.is_empty()).map(str::to_owned)
}

fn resolve_model(
    profile: &Profile,
    provider: &Provider,
    kwargs: &mut Kwargs,
) -> Result<String, ProfileError> {
    match kwargs.take_text(&["model", "model_name"])?.or_else(|| trimmed(profile.model.as_deref())) {
        Some(model) => Ok(model),
        None if provider.protocol == Protocol::Anthropic => Ok(DEFAULT_ANTHROPIC_MODEL.to_owned()),
        None => Err(ProfileError::MissingModel(provider.name)),
    }
}

fn resolve_temperature(profile: &Profile, kwargs: &mut Kwargs) -> Result<Option<f64>, ProfileError> {
    let temperature = kwargs.take(&["temperature"], "a number", Value::as_f64)?.or(profile.temperature);
    if temperature.is_some_and(|value| !(0.0..=2.0).contains(&value)) {
        return Err(ProfileError::BadValue { name: "temperature".to_owned(), expected: "from 0 to 2" });
    }
    Ok(temperature)
}

fn take_timeout(kwargs: &mut Kwargs) -> Result<Option<Duration>, ProfileError> {
    kwargs.take(
        &["timeout", "request_timeout", "default_request_timeout"],
        "a number of seconds above 0",
        |value| {
            let seconds = value.as_f64().filter(|seconds| *seconds > 0.0)?;
            Duration::try_from_secs_f64(seconds).ok()
        },
    )
}

/// Returns the URL in the profile, or else the provider's default. An environment variable never chooses the
/// URL, so one that other tools would read causes a warning.
fn resolve_base_url(
    profile: &Profile,
    provider: &Provider,
    kwargs: &mut Kwargs,
    variable: VariableLookup,
    warnings: &mut Vec<String>,
) -> Result<Url, ProfileError> {
    let base_url = trimmed(profile.base_url.as_deref());
    let api_base = trimmed(profile.api_base.as_deref());
    if api_base.is_some() {
        if base_url.is_some() {
            return Err(ProfileError::Conflict("base_url".to_owned(), "api_base".to_owned()));
        }
        warnings.push("`api_base` is now called `base_url`".to_owned());
    }
    let aliases: &[&str] = match provider.protocol {
        Protocol::ChatCompletions | Protocol::Responses => &["base_url", "api_base", "openai_api_base"],
        Protocol::Anthropic => &["base_url", "api_base", "anthropic_api_url"],
        Protocol::Gemini | Protocol::Ollama => &["base_url", "api_base"],
    };
    let text = match kwargs.take_text(aliases)?.or(base_url).or(api_base) {
        Some(text) => text,
        None => {
            for name in ignored_url_variables(provider.protocol) {
                if variable(name).is_some() {
                    warnings.push(format!("{name} is not read; to use that address, write it as `base_url`"));
                }
            }
            provider.default_url.ok_or(ProfileError::MissingUrl)?.to_owned()
        }
    };
    match Url::parse(&text) {
        Ok(url) if matches!(url.scheme(), "http" | "https") => Ok(url),
        _ => Err(ProfileError::BadUrl),
    }
}

/// Lists the environment variables from which other tools read the protocol's URL.
fn ignored_url_variables(protocol: Protocol) -> &'static [&'static str] {
    match protocol {
        Protocol::ChatCompletions | Protocol::Responses => &["OPENAI_BASE_URL", "OPENAI_API_BASE"],
        Protocol::Anthropic => &["ANTHROPIC_BASE_URL", "ANTHROPIC_API_URL"],
        Protocol::Gemini => &[],
        Protocol::Ollama => &["OLLAMA_HOST"],
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;
    use crate::prompt::Prompt;
    use crate::{Message, ModelRequest};

    /// Builds the request body for a hosted provider, without sending it.
    fn body_at(url: &str) -> Value {
        let profile =
            json!({"provider": "OpenAILike", "model": "m", "base_url": url, "kwargs": {"max_tokens": 9}});
        let settings =
            ProfileSettings::resolve(&serde_json::from_value(profile).unwrap(), &|_| Some("key".into()))
                .unwrap();
        let turn = serde_json::from_str(r#"{"call_id":"c","tool_calls":[{"call_id":"c-1","name":"back"}]}"#)
            .unwrap();
        let messages = vec![Message::user("Go"), Message::CacheAnchor, Message::assistant(turn, false)];
        let request = ModelRequest { messages, ..ModelRequest::default() };
        let mut prompt = Prompt::new(&request, settings.cache_marks);
        prompt.restrict_to(settings.capabilities);
        settings.capabilities.protocol.build_body(&settings, &prompt, None, false)
    }

    #[test]
    fn the_host_chooses_the_dialect() {
        let has_mark = |url| body_at(url).to_string().contains("cache_control");
        assert!(has_mark("https://dashscope.aliyuncs.com/compatible-mode/v1"));
        assert!(has_mark("https://ws1.cn-beijing.maas.aliyuncs.com/compatible-mode/v1"));
        assert!(has_mark("https://openrouter.ai/api/v1"));
        assert!(!has_mark("https://api.openai.com/v1"));
        assert!(!has_mark("https://api.deepseek.com"));

        assert_eq!(body_at("https://api.openai.com/v1")["max_completion_tokens"], 9);
        assert_eq!(body_at("https://api.deepseek.com")["max_tokens"], 9);
        assert_eq!(body_at("https://api.deepseek.com")["messages"][1]["reasoning_content"], " ");
        let google = body_at("https://generativelanguage.googleapis.com/v1beta/openai/");
        assert_eq!(
            google["messages"][1]["tool_calls"][0]["extra_content"]["google"]["thought_signature"],
            "skip_thought_signature_validator"
        );
    }
}

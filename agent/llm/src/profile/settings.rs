//! Where a profile's requests go, with which key and which fields.

use std::time::Duration;

use reqwest::header::{HeaderMap, HeaderName, HeaderValue};
use serde_json::Value;
use url::Url;

use super::kwargs::{Kwargs, scalar_text};
use super::protocol_choice::initial_protocol;
use super::provider::{self, Provider};
use super::{DEFAULT_TEMPERATURE, Profile, ProfileError, Vendor, is_loopback, secrets};
use crate::capabilities::Capabilities;
use crate::family::{MODEL_TABLE, ModelTraits};
use crate::protocol::{FIELDS_NOT_IN_RESPONSES, Protocol};

const DEFAULT_ANTHROPIC_MODEL: &str = "claude-sonnet-5-5";

type Variables<'a> = &'a dyn Fn(&str) -> Option<String>;

pub(crate) struct Settings {
    pub provider: &'static str,
    /// The profile's traits, completed from the table.
    pub traits: ModelTraits,
    /// What the model accepts, as far as that is known before the first call.
    pub capabilities: Capabilities,
    pub may_switch_protocol: bool,
    pub vendor: Vendor,
    pub model: String,
    pub base_url: Url,
    pub proxy: Option<String>,
    /// They include the key.
    pub headers: HeaderMap,
    pub key_source: Option<String>,
    pub temperature: Option<f64>,
    /// Laid over every request's body.
    pub extra_body: Value,
    pub timeout: Option<Duration>,
    pub may_stream: bool,
    pub cache_marks: bool,
    pub secrets: Vec<String>,
    pub warnings: Vec<String>,
}

struct Key {
    value: String,
    source: String,
}

impl Settings {
    pub fn resolve(profile: &Profile, variable: Variables) -> Result<Self, ProfileError> {
        let provider = provider::find(&profile.provider)
            .ok_or_else(|| ProfileError::UnknownProvider(profile.provider.clone()))?;
        let protocol = provider.protocol;
        let mut kwargs = Kwargs::new(&profile.kwargs);
        let mut warnings = Vec::new();

        let base_url = address(profile, provider, &mut kwargs, variable, &mut warnings)?;
        let vendor = Vendor::detect(&base_url, provider);
        let model = kwargs.text(&["model", "model_name"])?.or_else(|| written(&profile.model));
        let model =
            model.or_else(|| (protocol == Protocol::Anthropic).then(|| DEFAULT_ANTHROPIC_MODEL.to_owned()));
        let model = model.ok_or(ProfileError::MissingModel(provider.name))?;

        let traits = profile.traits.or(MODEL_TABLE.traits(&model, vendor));
        let (initial_protocol, may_switch_protocol) =
            initial_protocol(profile, provider, &base_url, &traits, &mut kwargs, &mut warnings)?;
        // Anthropic's protocol applies the trait itself, with room for a thinking budget.
        let default_limit = profile.traits.max_output_tokens.filter(|_| protocol != Protocol::Anthropic);

        let temperature = kwargs.take(&["temperature"], "a number", Value::as_f64)?.or(profile.temperature);
        if temperature.is_some_and(|degree| !(0.0..=2.0).contains(&degree)) {
            return Err(ProfileError::BadValue { name: "temperature".to_owned(), expected: "from 0 to 2" });
        }
        let seconds = |value: &Value| Duration::try_from_secs_f64(value.as_f64().filter(|s| *s > 0.0)?).ok();
        let timeout = kwargs.take(
            &["timeout", "request_timeout", "default_request_timeout"],
            "seconds above 0",
            seconds,
        )?;
        let defines_marks =
            protocol == Protocol::Anthropic || matches!(vendor, Vendor::DashScope | Vendor::OpenRouter);

        let custom_headers = custom_headers(protocol, &mut kwargs)?;
        let needs_key = !is_loopback(&base_url) && !custom_headers.contains_key(protocol.key_header());
        let key = key(provider, &mut kwargs, variable)?;
        if key.is_none() && needs_key {
            check_key_is_optional(provider, &base_url, variable)?;
        }
        let mut headers = HeaderMap::new();
        if protocol == Protocol::Anthropic {
            headers.insert("anthropic-version", HeaderValue::from_static("2023-06-01"));
        }
        let mut secrets = profile.secrets();
        if let Some(key) = &key {
            let scheme = if protocol.key_header() == "authorization" { "Bearer " } else { "" };
            let value = header_value(&format!("{scheme}{}", key.value)).filter(|_| key.value.is_ascii());
            headers.insert(
                protocol.key_header(),
                value.ok_or_else(|| ProfileError::BadKey(key.source.clone()))?,
            );
            secrets.push(key.value.clone());
            if base_url.scheme() == "http" && !is_loopback(&base_url) {
                warnings.push("`base_url` is http://, so the key travels unencrypted".to_owned());
            }
        }
        headers.extend(custom_headers);

        let mut settings = Self {
            provider: provider.id,
            traits,
            capabilities: Capabilities::new(initial_protocol, &traits),
            may_switch_protocol,
            vendor,
            model,
            base_url,
            proxy: kwargs.text(&["proxy", "openai_proxy", "anthropic_proxy"])?,
            headers,
            key_source: key.map(|key| key.source),
            temperature,
            extra_body: kwargs.body(protocol, vendor, default_limit, &mut warnings)?,
            timeout,
            may_stream: kwargs.flag("disable_streaming")? != Some(true),
            cache_marks: kwargs.flag("cache_marks")?.unwrap_or(defines_marks),
            secrets: secrets::sort_longest_first(secrets),
            warnings,
        };
        let ignored =
            kwargs.unused_names().map(|name| format!("`kwargs.{name}` has no effect with {}", provider.name));
        settings.warnings.extend(ignored);
        settings.warn_about_unsent_fields();
        Ok(settings)
    }

    fn warn_about_unsent_fields(&mut self) {
        if !self.capabilities.temperature && self.temperature.is_some_and(|set| set != DEFAULT_TEMPERATURE) {
            self.warnings.push(format!("`temperature` is not sent, because {} refuses one", self.model));
        }
        if self.capabilities.protocol == Protocol::Responses {
            let unsent = FIELDS_NOT_IN_RESPONSES.iter().filter(|name| !self.extra_body[name].is_null());
            self.warnings.extend(
                unsent.map(|name| format!("`kwargs.{name}` has no effect with the Responses protocol")),
            );
        }
    }

    pub fn url(&self, protocol: Protocol, stream: bool) -> Url {
        protocol.url(&self.base_url, &self.model, stream)
    }
}

fn written(field: &Option<String>) -> Option<String> {
    field.as_deref().map(str::trim).filter(|text| !text.is_empty()).map(str::to_owned)
}

/// The address in the profile, else the provider's own. No variable can choose it.
fn address(
    profile: &Profile,
    provider: &Provider,
    kwargs: &mut Kwargs,
    variable: Variables,
    warnings: &mut Vec<String>,
) -> Result<Url, ProfileError> {
    let (base_url, api_base) = (written(&profile.base_url), written(&profile.api_base));
    if api_base.is_some() {
        if base_url.is_some() {
            return Err(ProfileError::Conflict("base_url".to_owned(), "api_base".to_owned()));
        }
        warnings.push("`api_base` is now called `base_url`".to_owned());
    }
    let (aliases, unread): (&[&str], &[&str]) = match provider.protocol {
        Protocol::ChatCompletions | Protocol::Responses => {
            (&["base_url", "api_base", "openai_api_base"], &["OPENAI_BASE_URL", "OPENAI_API_BASE"])
        }
        Protocol::Anthropic => {
            (&["base_url", "api_base", "anthropic_api_url"], &["ANTHROPIC_BASE_URL", "ANTHROPIC_API_URL"])
        }
        Protocol::Gemini => (&["base_url", "api_base"], &[]),
        Protocol::Ollama => (&["base_url", "api_base"], &["OLLAMA_HOST"]),
    };
    let text = match kwargs.text(aliases)?.or(base_url).or(api_base) {
        Some(text) => text,
        None => {
            let set = unread.iter().filter(|name| variable(name).is_some());
            warnings.extend(
                set.map(|name| format!("{name} is not read; to use that address, write it as `base_url`")),
            );
            provider.default_url.ok_or(ProfileError::MissingUrl)?.to_owned()
        }
    };
    Url::parse(&text).ok().filter(|url| matches!(url.scheme(), "http" | "https")).ok_or(ProfileError::BadUrl)
}

fn key(provider: &Provider, kwargs: &mut Kwargs, variable: Variables) -> Result<Option<Key>, ProfileError> {
    let aliases: &[&str] = match provider.protocol {
        Protocol::ChatCompletions | Protocol::Responses => &["api_key", "openai_api_key"],
        Protocol::Anthropic => &["api_key", "anthropic_api_key"],
        Protocol::Gemini => &["api_key", "google_api_key"],
        Protocol::Ollama => &["api_key"],
    };
    let own = kwargs.text(aliases)?.map(|value| Key { value, source: "kwargs.api_key".to_owned() });
    let from_variable = |name: &&str| Some(Key { value: variable(name)?, source: (*name).to_owned() });
    Ok(own.or_else(|| provider.key_variables.iter().find_map(from_variable)))
}

/// The error for having no key, if the provider uses keys.
fn check_key_is_optional(provider: &Provider, url: &Url, variable: Variables) -> Result<(), ProfileError> {
    match provider.key_variables.first() {
        None => Ok(()),
        Some(name)
            if provider.protocol == Protocol::ChatCompletions && variable("OPENAI_API_KEY").is_some() =>
        {
            Err(ProfileError::RenameKey { provider: provider.name, variable: name })
        }
        Some(name) => Err(ProfileError::MissingKey {
            host: url.host_str().unwrap_or_default().to_owned(),
            variable: name,
        }),
    }
}

fn custom_headers(protocol: Protocol, kwargs: &mut Kwargs) -> Result<HeaderMap, ProfileError> {
    let mut written = kwargs.maps(&["headers", "default_headers", "extra_headers", "additional_headers"])?;
    match protocol {
        Protocol::ChatCompletions | Protocol::Responses => {
            let organization = kwargs.text(&["organization", "openai_organization"])?;
            written.extend(organization.map(|id| ("openai-organization".to_owned(), id.into())));
        }
        Protocol::Anthropic => {
            let names = |list: &Value| list.as_array()?.iter().map(scalar_text).collect::<Option<Vec<_>>>();
            let betas = kwargs.take(&["betas"], "a list of names", names)?;
            written.extend(betas.map(|names| ("anthropic-beta".to_owned(), names.join(",").into())));
        }
        Protocol::Gemini | Protocol::Ollama => {}
    }
    let header =
        |name: &str, value| Some((HeaderName::try_from(name).ok()?, header_value(&scalar_text(value)?)?));
    let invalid = || ProfileError::BadValue {
        name: "kwargs.default_headers".to_owned(),
        expected: "a map from header names to one line of text each",
    };
    written.iter().map(|(name, value)| header(name, value).ok_or_else(invalid)).collect()
}

fn header_value(text: &str) -> Option<HeaderValue> {
    let mut value = HeaderValue::from_str(text).ok()?;
    value.set_sensitive(true);
    Some(value)
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;
    use crate::prompt::Prompt;
    use crate::{Message, Request};

    /// The body for a hosted address, which no test may call.
    fn body_at(url: &str) -> Value {
        let profile =
            json!({"provider": "OpenAILike", "model": "m", "base_url": url, "kwargs": {"max_tokens": 9}});
        let settings =
            Settings::resolve(&serde_json::from_value(profile).unwrap(), &|_| Some("key".into())).unwrap();
        let turn = serde_json::from_str(r#"{"call_id":"c","tool_calls":[{"call_id":"c-1","name":"back"}]}"#)
            .unwrap();
        let messages = vec![Message::user("Go"), Message::CacheAnchor, Message::assistant(turn, false)];
        let request = Request { messages, ..Request::default() };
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

//! A profile's `kwargs`, which carry the names of LangChain's chat classes.

use std::num::NonZeroU64;

use serde_json::{Map, Value, json};

use super::{ProfileError, Vendor};
use crate::protocol::{Protocol, merge};

/// Each kwarg that becomes a field of the body: its spellings, then its path for OpenAI, Anthropic, Gemini
/// and Ollama. An empty path means that the protocol has no such field.
const BODY_FIELDS: &[(&[&str], [&str; 4])] = &[
    (&["top_p"], ["top_p", "top_p", "generationConfig.topP", "options.top_p"]),
    (&["top_k"], ["top_k", "top_k", "generationConfig.topK", "options.top_k"]),
    (&["seed"], ["seed", "", "generationConfig.seed", "options.seed"]),
    (
        &["presence_penalty"],
        ["presence_penalty", "", "generationConfig.presencePenalty", "options.presence_penalty"],
    ),
    (
        &["frequency_penalty"],
        ["frequency_penalty", "", "generationConfig.frequencyPenalty", "options.frequency_penalty"],
    ),
    (&["thinking"], ["thinking", "thinking", "", "think"]),
    (&["enable_thinking"], ["enable_thinking", "", "", ""]),
    (&["thinking_budget"], ["thinking_budget", "", "generationConfig.thinkingConfig.thinkingBudget", ""]),
    (&["thinking_level"], ["", "", "generationConfig.thinkingConfig.thinkingLevel", ""]),
    (&["include_thoughts"], ["", "", "generationConfig.thinkingConfig.includeThoughts", ""]),
    (&["reasoning_effort", "effort"], ["reasoning_effort", "output_config.effort", "", ""]),
    (&["reasoning"], ["reasoning", "", "", "think"]),
    (&["verbosity"], ["verbosity", "", "", ""]),
    (&["service_tier"], ["service_tier", "service_tier", "", ""]),
    (&["num_ctx", "context_window"], ["", "", "", "options.num_ctx"]),
    (&["repeat_penalty"], ["", "", "", "options.repeat_penalty"]),
    (&["keep_alive"], ["", "", "", "keep_alive"]),
];
const MAX_TOKENS: &[&str] =
    &["max_tokens", "max_completion_tokens", "max_output_tokens", "max_tokens_to_sample", "num_predict"];
/// Fields that `extra_body` may not replace, since the log would then differ from what was sent.
const RESERVED_FIELDS: &[&str] = &[
    "model",
    "messages",
    "contents",
    "system",
    "systemInstruction",
    "tools",
    "stream",
    "input",
    "instructions",
];

/// The kwargs that nothing has taken yet.
pub(super) struct Kwargs(Map<String, Value>);

impl Kwargs {
    pub fn new(written: &Map<String, Value>) -> Self {
        Self(written.clone())
    }

    /// Takes the value written under any of `spellings`, as `convert` reads it. Null counts as absent.
    pub fn take<T>(
        &mut self,
        aliases: &[&str],
        expected: &'static str,
        convert: impl Fn(&Value) -> Option<T>,
    ) -> Result<Option<T>, ProfileError> {
        let written =
            aliases.iter().filter_map(|name| Some((format!("kwargs.{name}"), self.0.shift_remove(*name)?)));
        let written: Vec<_> = written.filter(|(_, value)| !value.is_null()).collect();
        let Some((name, value)) = written.first() else { return Ok(None) };
        if let Some((other, _)) = written.iter().find(|(_, other)| other != value) {
            return Err(ProfileError::Conflict(name.clone(), other.clone()));
        }
        convert(value).map(Some).ok_or_else(|| ProfileError::BadValue { name: name.clone(), expected })
    }

    /// Blank text counts as absent.
    pub fn text(&mut self, aliases: &[&str]) -> Result<Option<String>, ProfileError> {
        Ok(self.take(aliases, "text", scalar_text)?.filter(|text| !text.is_empty()))
    }

    pub fn flag(&mut self, name: &str) -> Result<Option<bool>, ProfileError> {
        self.take(&[name], "true or false", Value::as_bool)
    }

    /// Several maps, joined.
    pub fn maps(&mut self, names: &[&str]) -> Result<Map<String, Value>, ProfileError> {
        let mut joined = Map::new();
        for name in names {
            joined
                .extend(self.take(&[name], "a map", |value| value.as_object().cloned())?.unwrap_or_default());
        }
        Ok(joined)
    }

    /// The fields to lay over every request's body.
    pub fn body(
        &mut self,
        protocol: Protocol,
        vendor: Vendor,
        default_limit: Option<NonZeroU64>,
        warnings: &mut Vec<String>,
    ) -> Result<Value, ProfileError> {
        let column = match protocol {
            // The Responses protocol translates the fields of chat completions.
            Protocol::ChatCompletions | Protocol::Responses => 0,
            Protocol::Anthropic => 1,
            Protocol::Gemini => 2,
            Protocol::Ollama => 3,
        };
        let mut body = json!({});
        let mut set = |path: &str, value: Option<Value>| {
            if let Some(value) = value {
                merge(&mut body, &path.rsplit('.').fold(value, |inner, name| json!({name: inner})));
            }
        };
        let is_new_spelling = vendor == Vendor::OpenAi || self.0.contains_key("max_completion_tokens");
        let cap = if is_new_spelling { "max_completion_tokens" } else { "max_tokens" };
        let cap = [cap, "max_tokens", "generationConfig.maxOutputTokens", "options.num_predict"];
        // Ollama reads -1 as no limit.
        let count = |value: &Value| value.as_i64().filter(|count| *count > 0 || protocol == Protocol::Ollama);
        let limit = self.take(MAX_TOKENS, "a whole number above 0", count)?.map(Value::from);
        set(cap[column], limit.or(default_limit.map(|tokens| tokens.get().into())));

        let stop = ["stop", "stop_sequences", "generationConfig.stopSequences", "options.stop"];
        let list = |value: &Value| match value {
            Value::String(_) => Some(json!([value])),
            _ => value.is_array().then(|| value.clone()),
        };
        set(stop[column], self.take(&["stop", "stop_sequences"], "text or a list", list)?);

        for (aliases, paths) in BODY_FIELDS {
            let path = paths[column];
            if !path.is_empty() {
                set(path, self.take(aliases, "a value", |value| Some(value.clone()))?);
            }
        }
        for (name, value) in self.maps(&["model_kwargs", "additional_kwargs", "extra_body"])? {
            match (name.as_str(), &value) {
                (name, _) if RESERVED_FIELDS.contains(&name) => {
                    warnings.push(format!("`{name}` among the extra body fields is ignored"));
                }
                // Older LangChain versions needed `extra_body` inside `model_kwargs`.
                ("extra_body", Value::Object(inner)) if !inner.contains_key("google") => {
                    let allowed = inner
                        .clone()
                        .into_iter()
                        .filter(|(name, _)| !RESERVED_FIELDS.contains(&name.as_str()));
                    merge(&mut body, &Value::Object(allowed.collect()));
                }
                _ => merge(&mut body, &json!({name: value})),
            }
        }
        Ok(body)
    }

    pub fn unused_names(&self) -> impl Iterator<Item = &str> {
        self.0.keys().map(String::as_str)
    }
}

/// YAML reads an unquoted run of digits as a number.
pub(super) fn scalar_text(value: &Value) -> Option<String> {
    match value {
        Value::String(text) => Some(text.trim().to_owned()),
        Value::Number(_) | Value::Bool(_) => Some(value.to_string()),
        _ => None,
    }
}

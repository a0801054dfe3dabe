//! The five wire protocols, and the JSON helpers that they share.
//!
//! Each protocol's module has the same jobs: it builds the URL and the request body, reads the response into
//! a `PartialReply`, and parses the token counts.

mod anthropic;
mod chat_completions;
mod gemini;
mod ollama;
mod responses;

use base64::Engine;
use base64::engine::general_purpose::STANDARD;
use events::Usage;
use serde_json::{Value, json};
use url::Url;

pub(crate) use responses::UNSUPPORTED_FIELDS as FIELDS_NOT_IN_RESPONSES;

use crate::partial_reply::PartialReply;
use crate::profile::ProfileSettings;
use crate::prompt::Prompt;

/// Gemini accepts this value in place of a signature that cannot be sent back.
const SKIP_SIGNATURE: &str = "skip_thought_signature_validator";

/// The format of a provider's requests and responses.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Protocol {
    /// OpenAI's chat completions, which most other vendors also offer.
    ChatCompletions,
    /// OpenAI's Responses API.
    Responses,
    Anthropic,
    Gemini,
    Ollama,
}

impl Protocol {
    /// Returns the name of the header that carries the API key.
    pub fn key_header(self) -> &'static str {
        match self {
            Self::ChatCompletions | Self::Responses | Self::Ollama => "authorization",
            Self::Anthropic => "x-api-key",
            Self::Gemini => "x-goog-api-key",
        }
    }

    /// Returns the full URL of a request. `base` may already end in the API's version or path.
    pub fn url(self, base: &Url, model: &str, stream: bool) -> Url {
        let root = base.path().trim_end_matches('/');
        let mut url = base.clone();
        url.set_path(&match self {
            Self::ChatCompletions => chat_completions::endpoint_path(root),
            Self::Responses => return responses::url(base),
            Self::Anthropic => anthropic::endpoint_path(root),
            Self::Gemini => gemini::endpoint_path(root, model, stream),
            Self::Ollama => ollama::endpoint_path(root),
        });
        if self == Self::Gemini && stream {
            url.query_pairs_mut().append_pair("alt", "sse");
        }
        url
    }

    /// Encodes the prompt, and merges the profile's extra fields into it.
    pub fn build_body(
        self,
        settings: &ProfileSettings,
        prompt: &Prompt,
        temperature: Option<f64>,
        stream: bool,
    ) -> Value {
        let mut body = match self {
            Self::ChatCompletions => chat_completions::build_body(settings, prompt, temperature, stream),
            Self::Responses => responses::build_body(settings, prompt, temperature, stream),
            Self::Anthropic => anthropic::build_body(settings, prompt, temperature, stream),
            Self::Gemini => gemini::build_body(settings, prompt, temperature),
            Self::Ollama => ollama::build_body(settings, prompt, temperature, stream),
        };
        match self {
            Self::Responses => merge(&mut body, &responses::translate_extra_body(&settings.extra_body)),
            _ => merge(&mut body, &settings.extra_body),
        }
        // A null field is not sent. This also lets a profile's `extra_body` remove a field.
        drop_nulls(&mut body);
        for nested in ["generationConfig", "options"] {
            if let Some(object) = body.get_mut(nested) {
                drop_nulls(object);
            }
        }
        body
    }

    /// Adds a whole response, or one chunk of a stream, to `partial`.
    pub fn read_payload(self, payload: &Value, partial: &mut PartialReply) {
        match self {
            Self::ChatCompletions => chat_completions::read_payload(payload, partial),
            Self::Responses => responses::read_payload(payload, partial),
            Self::Anthropic => anthropic::read_payload(payload, partial),
            Self::Gemini => gemini::read_payload(payload, partial),
            Self::Ollama => ollama::read_payload(payload, partial),
        }
    }

    /// Returns the model's turn as the provider would have sent it without streaming. The log stores this, so
    /// that later requests can send it back.
    pub fn build_turn(self, partial: &PartialReply) -> Value {
        match self {
            Self::ChatCompletions => chat_completions::build_turn(partial),
            Self::Responses => json!({"output": partial.parts}),
            Self::Anthropic => anthropic::build_turn(partial),
            Self::Gemini => json!({"role": "model", "parts": partial.parts}),
            Self::Ollama => ollama::build_turn(partial),
        }
    }

    /// Converts the provider's token counts. The input count includes cached tokens, and the output count
    /// includes reasoning tokens.
    pub fn parse_usage(self, raw: &Value) -> Usage {
        match self {
            Self::ChatCompletions => chat_completions::parse_usage(raw),
            Self::Responses => responses::parse_usage(raw),
            Self::Anthropic => anthropic::parse_usage(raw),
            Self::Gemini => gemini::parse_usage(raw),
            Self::Ollama => ollama::parse_usage(raw),
        }
    }
}

/// Merges `overlay` into `base`. Objects are merged field by field, and any other value is replaced.
pub(crate) fn merge(base: &mut Value, overlay: &Value) {
    match (base, overlay) {
        (Value::Object(base), Value::Object(overlay)) => {
            for (name, value) in overlay {
                merge(base.entry(name).or_insert(Value::Null), value);
            }
        }
        (base, overlay) => base.clone_from(overlay),
    }
}

/// Returns the fields of an object, or no fields for any other kind of value.
fn fields_of(value: &Value) -> impl Iterator<Item = (&String, &Value)> {
    value.as_object().into_iter().flatten()
}

/// Converts `items` to a JSON list. No items give null, because servers reject an empty list.
fn list_or_null(items: impl IntoIterator<Item = Value>) -> Value {
    let items = Vec::from_iter(items);
    if items.is_empty() { Value::Null } else { Value::Array(items) }
}

fn drop_nulls(object: &mut Value) {
    if let Some(fields) = object.as_object_mut() {
        fields.retain(|_, value| !value.is_null());
    }
}

/// Returns the string, or an empty one for any other kind of value.
fn as_text(value: &Value) -> &str {
    value.as_str().unwrap_or_default()
}

/// Returns the items of a list, or no items for any other kind of value.
pub(crate) fn as_list(value: &Value) -> &[Value] {
    value.as_array().map_or(&[], Vec::as_slice)
}

/// Appends `fragment` to the string in a field of `object`, and creates the field if it is missing.
fn append(object: &mut Value, field: &str, fragment: &str) {
    let Some(fields) = object.as_object_mut() else { return };
    match fields.entry(field).or_insert(Value::Null) {
        Value::String(text) => text.push_str(fragment),
        other => *other = fragment.into(),
    }
}

/// Adds `parts` to the last message if that has this role, and as a new message otherwise.
fn extend_message(messages: &mut Vec<Value>, role: &str, field: &str, parts: Vec<Value>) {
    let last = messages.last_mut().filter(|last| last["role"] == role);
    match last.and_then(|last| last[field].as_array_mut()) {
        Some(earlier) => earlier.extend(parts),
        None => messages.push(json!({"role": role, field: parts})),
    }
}

fn with_cache_control(mut block: Value, cache_anchor: bool) -> Value {
    if cache_anchor {
        block["cache_control"] = json!({"type": "ephemeral"});
    }
    block
}

fn text_block(text: &str, cache_anchor: bool) -> Value {
    with_cache_control(json!({"type": "text", "text": text}), cache_anchor)
}

fn strip_any_suffix<'a>(path: &'a str, suffixes: &[&str]) -> &'a str {
    suffixes.iter().find_map(|suffix| path.strip_suffix(suffix)).unwrap_or(path)
}

fn jpeg_data_url(jpeg: &[u8]) -> String {
    format!("data:image/jpeg;base64,{}", encode_base64(jpeg))
}

fn encode_base64(bytes: &[u8]) -> String {
    STANDARD.encode(bytes)
}

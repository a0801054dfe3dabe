//! The five wire protocols, and the little that they share.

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
use crate::profile::Settings;
use crate::prompt::Prompt;

/// What Gemini takes in place of a signature that the history no longer has.
const SKIP_SIGNATURE: &str = "skip_thought_signature_validator";

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Protocol {
    /// OpenAI's chat completions.
    ChatCompletions,
    Responses,
    Anthropic,
    Gemini,
    Ollama,
}

impl Protocol {
    pub fn key_header(self) -> &'static str {
        match self {
            Self::ChatCompletions | Self::Responses | Self::Ollama => "authorization",
            Self::Anthropic => "x-api-key",
            Self::Gemini => "x-goog-api-key",
        }
    }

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

    pub fn build_body(
        self,
        settings: &Settings,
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
        // Null stands for "not sent", which also lets `extra_body` take a field away.
        drop_nulls(&mut body);
        for nested in ["generationConfig", "options"] {
            body.get_mut(nested).map(drop_nulls);
        }
        body
    }

    /// Adds a whole reply, or one chunk of a stream, to the draft.
    pub fn read_payload(self, payload: &Value, partial: &mut PartialReply) {
        match self {
            Self::ChatCompletions => chat_completions::read_payload(payload, partial),
            Self::Responses => responses::read_payload(payload, partial),
            Self::Anthropic => anthropic::read_payload(payload, partial),
            Self::Gemini => gemini::read_payload(payload, partial),
            Self::Ollama => ollama::read_payload(payload, partial),
        }
    }

    /// The assistant's turn as the provider would have sent it in one piece.
    pub fn build_turn(self, partial: &PartialReply) -> Value {
        match self {
            Self::ChatCompletions => chat_completions::build_turn(partial),
            Self::Responses => json!({"output": partial.parts}),
            Self::Anthropic => anthropic::build_turn(partial),
            Self::Gemini => json!({"role": "model", "parts": partial.parts}),
            Self::Ollama => ollama::build_turn(partial),
        }
    }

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

/// Lays `over` on `base`: objects field by field, anything else whole.
pub(crate) fn merge(base: &mut Value, overlay: &Value) {
    match (base, overlay) {
        (Value::Object(base), Value::Object(overlay)) => {
            overlay.iter().for_each(|(name, value)| merge(base.entry(name).or_insert(Value::Null), value));
        }
        (base, overlay) => base.clone_from(overlay),
    }
}

fn drop_nulls(object: &mut Value) {
    if let Some(fields) = object.as_object_mut() {
        fields.retain(|_, value| !value.is_null());
    }
}

fn as_text(value: &Value) -> &str {
    value.as_str().unwrap_or_default()
}

fn as_list(value: &Value) -> &[Value] {
    value.as_array().map_or(&[], Vec::as_slice)
}

/// Adds `piece` to the text in a field of `object`.
fn append(object: &mut Value, field: &str, payload: &str) {
    match object.as_object_mut().map(|fields| fields.entry(field).or_insert(Value::Null)) {
        Some(Value::String(text)) => text.push_str(payload),
        Some(other) => *other = payload.into(),
        None => {}
    }
}

/// Adds `pieces` to the last message if it has this role, else as a new message.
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

fn encode_base64(bytes: &[u8]) -> String {
    STANDARD.encode(bytes)
}

//! The five wire protocols, and the little that they share.

mod anthropic;
mod gemini;
mod ollama;
mod openai;
mod responses;

use base64::Engine;
use base64::engine::general_purpose::STANDARD;
use events::Usage;
use serde_json::{Value, json};
use url::Url;

pub(crate) use responses::UNSUPPORTED_FIELDS as NOT_IN_RESPONSES;

use crate::draft::Draft;
use crate::profile::Settings;
use crate::prompt::Prompt;

/// What Gemini takes in place of a signature that the history no longer has.
const SKIP_SIGNATURE: &str = "skip_thought_signature_validator";

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Protocol {
    /// OpenAI's chat completions.
    OpenAi,
    Responses,
    Anthropic,
    Gemini,
    Ollama,
}

impl Protocol {
    pub fn key_header(self) -> &'static str {
        match self {
            Self::OpenAi | Self::Responses | Self::Ollama => "authorization",
            Self::Anthropic => "x-api-key",
            Self::Gemini => "x-goog-api-key",
        }
    }

    pub fn url(self, base: &Url, model: &str, stream: bool) -> Url {
        let root = base.path().trim_end_matches('/');
        let mut url = base.clone();
        url.set_path(&match self {
            Self::OpenAi => openai::path(root),
            Self::Responses => return responses::url(base),
            Self::Anthropic => anthropic::path(root),
            Self::Gemini => gemini::path(root, model, stream),
            Self::Ollama => ollama::path(root),
        });
        if self == Self::Gemini && stream {
            url.query_pairs_mut().append_pair("alt", "sse");
        }
        url
    }

    pub fn body(self, settings: &Settings, prompt: &Prompt, temperature: Option<f64>, stream: bool) -> Value {
        let mut body = match self {
            Self::OpenAi => openai::body(settings, prompt, temperature, stream),
            Self::Responses => responses::body(settings, prompt, temperature, stream),
            Self::Anthropic => anthropic::body(settings, prompt, temperature, stream),
            Self::Gemini => gemini::body(settings, prompt, temperature),
            Self::Ollama => ollama::body(settings, prompt, temperature, stream),
        };
        match self {
            Self::Responses => merge(&mut body, &responses::extra_body(&settings.extra_body)),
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
    pub fn read(self, piece: &Value, draft: &mut Draft) {
        match self {
            Self::OpenAi => openai::read(piece, draft),
            Self::Responses => responses::read(piece, draft),
            Self::Anthropic => anthropic::read(piece, draft),
            Self::Gemini => gemini::read(piece, draft),
            Self::Ollama => ollama::read(piece, draft),
        }
    }

    /// The assistant's turn as the provider would have sent it in one piece.
    pub fn turn(self, draft: &Draft) -> Value {
        match self {
            Self::OpenAi => openai::turn(draft),
            Self::Responses => json!({"output": draft.parts}),
            Self::Anthropic => anthropic::turn(draft),
            Self::Gemini => json!({"role": "model", "parts": draft.parts}),
            Self::Ollama => ollama::turn(draft),
        }
    }

    pub fn usage(self, raw: &Value) -> Usage {
        match self {
            Self::OpenAi => openai::usage(raw),
            Self::Responses => responses::usage(raw),
            Self::Anthropic => anthropic::usage(raw),
            Self::Gemini => gemini::usage(raw),
            Self::Ollama => ollama::usage(raw),
        }
    }
}

/// Lays `over` on `base`: objects field by field, anything else whole.
pub(crate) fn merge(base: &mut Value, over: &Value) {
    match (base, over) {
        (Value::Object(base), Value::Object(over)) => {
            over.iter().for_each(|(name, value)| merge(base.entry(name).or_insert(Value::Null), value));
        }
        (base, over) => base.clone_from(over),
    }
}

fn drop_nulls(object: &mut Value) {
    if let Some(fields) = object.as_object_mut() {
        fields.retain(|_, value| !value.is_null());
    }
}

fn text_of(value: &Value) -> &str {
    value.as_str().unwrap_or_default()
}

fn list_of(value: &Value) -> &[Value] {
    value.as_array().map_or(&[], Vec::as_slice)
}

/// Adds `piece` to the text in a field of `object`.
fn append(object: &mut Value, field: &str, piece: &str) {
    match object.as_object_mut().map(|fields| fields.entry(field).or_insert(Value::Null)) {
        Some(Value::String(text)) => text.push_str(piece),
        Some(other) => *other = piece.into(),
        None => {}
    }
}

/// Adds `pieces` to the last message if it has this role, else as a new message.
fn extend_message(messages: &mut Vec<Value>, role: &str, field: &str, pieces: Vec<Value>) {
    let last = messages.last_mut().filter(|last| last["role"] == role);
    match last.and_then(|last| last[field].as_array_mut()) {
        Some(earlier) => earlier.extend(pieces),
        None => messages.push(json!({"role": role, field: pieces})),
    }
}

fn marked(mut block: Value, anchor: bool) -> Value {
    if anchor {
        block["cache_control"] = json!({"type": "ephemeral"});
    }
    block
}

fn text_block(text: &str, anchor: bool) -> Value {
    marked(json!({"type": "text", "text": text}), anchor)
}

fn without_suffix<'a>(path: &'a str, suffixes: &[&str]) -> &'a str {
    suffixes.iter().find_map(|suffix| path.strip_suffix(suffix)).unwrap_or(path)
}

fn base64(bytes: &[u8]) -> String {
    STANDARD.encode(bytes)
}

//! Turns a profile's kwargs into fields of the request body.

use std::num::NonZeroU64;

use serde_json::{Value, json};

use super::kwargs::Kwargs;
use super::{ProfileError, Vendor};
use crate::protocol::{Protocol, merge};

const MAX_TOKENS_ALIASES: &[&str] =
    &["max_tokens", "max_completion_tokens", "max_output_tokens", "max_tokens_to_sample", "num_predict"];

/// `extra_body` may not replace these fields, because the log would then differ from what was sent.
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

/// A kwarg whose value is copied into the body: its aliases, and the dotted path of its field.
type CopiedKwarg = (&'static [&'static str], &'static str);

const OPENAI_KWARGS: &[CopiedKwarg] = &[
    (&["top_p"], "top_p"),
    (&["top_k"], "top_k"),
    (&["seed"], "seed"),
    (&["presence_penalty"], "presence_penalty"),
    (&["frequency_penalty"], "frequency_penalty"),
    (&["thinking"], "thinking"),
    (&["enable_thinking"], "enable_thinking"),
    (&["thinking_budget"], "thinking_budget"),
    (&["reasoning_effort", "effort"], "reasoning_effort"),
    (&["reasoning"], "reasoning"),
    (&["verbosity"], "verbosity"),
    (&["service_tier"], "service_tier"),
];

const ANTHROPIC_KWARGS: &[CopiedKwarg] = &[
    (&["top_p"], "top_p"),
    (&["top_k"], "top_k"),
    (&["thinking"], "thinking"),
    (&["reasoning_effort", "effort"], "output_config.effort"),
    (&["service_tier"], "service_tier"),
];

const GEMINI_KWARGS: &[CopiedKwarg] = &[
    (&["top_p"], "generationConfig.topP"),
    (&["top_k"], "generationConfig.topK"),
    (&["seed"], "generationConfig.seed"),
    (&["presence_penalty"], "generationConfig.presencePenalty"),
    (&["frequency_penalty"], "generationConfig.frequencyPenalty"),
    (&["thinking_budget"], "generationConfig.thinkingConfig.thinkingBudget"),
    (&["thinking_level"], "generationConfig.thinkingConfig.thinkingLevel"),
    (&["include_thoughts"], "generationConfig.thinkingConfig.includeThoughts"),
];

const OLLAMA_KWARGS: &[CopiedKwarg] = &[
    (&["top_p"], "options.top_p"),
    (&["top_k"], "options.top_k"),
    (&["seed"], "options.seed"),
    (&["presence_penalty"], "options.presence_penalty"),
    (&["frequency_penalty"], "options.frequency_penalty"),
    (&["thinking"], "think"),
    (&["reasoning"], "think"),
    (&["num_ctx", "context_window"], "options.num_ctx"),
    (&["repeat_penalty"], "options.repeat_penalty"),
    (&["keep_alive"], "keep_alive"),
];

/// The dotted paths at which one protocol expects each option.
struct FieldPaths {
    max_tokens: &'static str,
    stop: &'static str,
    copied: &'static [CopiedKwarg],
}

impl FieldPaths {
    fn new(protocol: Protocol, vendor: Vendor, kwargs: &Kwargs) -> Self {
        match protocol {
            // A client may switch between these two protocols. Responses translates the fields for each
            // request.
            Protocol::ChatCompletions | Protocol::Responses => {
                let uses_new_name = vendor == Vendor::OpenAi || kwargs.contains("max_completion_tokens");
                let max_tokens = if uses_new_name { "max_completion_tokens" } else { "max_tokens" };
                Self { max_tokens, stop: "stop", copied: OPENAI_KWARGS }
            }
            Protocol::Anthropic => {
                Self { max_tokens: "max_tokens", stop: "stop_sequences", copied: ANTHROPIC_KWARGS }
            }
            Protocol::Gemini => Self {
                max_tokens: "generationConfig.maxOutputTokens",
                stop: "generationConfig.stopSequences",
                copied: GEMINI_KWARGS,
            },
            Protocol::Ollama => {
                Self { max_tokens: "options.num_predict", stop: "options.stop", copied: OLLAMA_KWARGS }
            }
        }
    }
}

/// Takes the kwargs that belong in the body, and returns the fields to merge into every request.
/// `default_limit` is the limit on output tokens if the kwargs set none.
pub(super) fn build_extra_body(
    kwargs: &mut Kwargs,
    protocol: Protocol,
    vendor: Vendor,
    default_limit: Option<NonZeroU64>,
    warnings: &mut Vec<String>,
) -> Result<Value, ProfileError> {
    let paths = FieldPaths::new(protocol, vendor, kwargs);
    let mut body = json!({});

    // Ollama reads -1 as "no limit".
    let to_limit = |value: &Value| value.as_i64().filter(|limit| *limit > 0 || protocol == Protocol::Ollama);
    if let Some(limit) = kwargs.take(MAX_TOKENS_ALIASES, "a whole number above 0", to_limit)? {
        set_field(&mut body, paths.max_tokens, limit.into());
    } else if let Some(limit) = default_limit {
        set_field(&mut body, paths.max_tokens, limit.get().into());
    }
    if let Some(stop) = kwargs.take(&["stop", "stop_sequences"], "text or a list", to_list)? {
        set_field(&mut body, paths.stop, stop);
    }
    for (aliases, path) in paths.copied {
        if let Some(value) = kwargs.take(aliases, "a value", |value| Some(value.clone()))? {
            set_field(&mut body, path, value);
        }
    }

    for (name, value) in kwargs.take_maps(&["model_kwargs", "additional_kwargs", "extra_body"])? {
        match value {
            _ if RESERVED_FIELDS.contains(&name.as_str()) => {
                warnings.push(format!("`{name}` among the extra body fields is ignored"));
            }
            // Older LangChain versions needed `extra_body` inside `model_kwargs`, so it is unwrapped.
            // Google's OpenAI-style endpoint has a real field of that name, which is kept.
            Value::Object(mut fields) if name == "extra_body" && !fields.contains_key("google") => {
                fields.retain(|name, _| !RESERVED_FIELDS.contains(&name.as_str()));
                merge(&mut body, &Value::Object(fields));
            }
            value => merge(&mut body, &json!({name: value})),
        }
    }
    Ok(body)
}

fn set_field(body: &mut Value, dotted_path: &str, value: Value) {
    let nested = dotted_path.rsplit('.').fold(value, |inner, name| json!({name: inner}));
    merge(body, &nested);
}

fn to_list(value: &Value) -> Option<Value> {
    match value {
        Value::String(_) => Some(json!([value])),
        Value::Array(_) => Some(value.clone()),
        _ => None,
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[track_caller]
    fn check(protocol: Protocol, kwargs: Value, expected: Value, expected_unused: &[&str]) {
        let mut kwargs = Kwargs::new(kwargs.as_object().unwrap());
        let body = build_extra_body(&mut kwargs, protocol, Vendor::Other, None, &mut Vec::new()).unwrap();
        assert_eq!(body, expected);
        assert_eq!(kwargs.unused_names().collect::<Vec<_>>(), expected_unused);
    }

    #[test]
    fn each_protocol_takes_the_kwargs_for_which_it_has_a_field() {
        let kwargs = || json!({"max_tokens": 9, "stop": "END", "seed": 1, "effort": "low"});
        let chat = json!({"max_tokens": 9, "stop": ["END"], "seed": 1, "reasoning_effort": "low"});
        check(Protocol::ChatCompletions, kwargs(), chat, &[]);
        let anthropic =
            json!({"max_tokens": 9, "stop_sequences": ["END"], "output_config": {"effort": "low"}});
        check(Protocol::Anthropic, kwargs(), anthropic, &["seed"]);
        let gemini = json!({"generationConfig": {"maxOutputTokens": 9, "stopSequences": ["END"], "seed": 1}});
        check(Protocol::Gemini, kwargs(), gemini, &["effort"]);
        let ollama = json!({"options": {"num_predict": 9, "stop": ["END"], "seed": 1}});
        check(Protocol::Ollama, kwargs(), ollama, &["effort"]);
        check(Protocol::Ollama, json!({"num_predict": -1}), json!({"options": {"num_predict": -1}}), &[]);
    }

    #[test]
    fn a_nested_extra_body_is_unwrapped_unless_it_is_googles() {
        let nested = json!({"model_kwargs": {"extra_body": {"top_k": 5, "model": "other"}}});
        check(Protocol::ChatCompletions, nested, json!({"top_k": 5}), &[]);
        let google = json!({"extra_body": {"google": {"cached_content": "c"}}});
        check(Protocol::ChatCompletions, json!({"extra_body": google}), google, &[]);
    }
}

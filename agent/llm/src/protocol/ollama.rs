//! Ollama's chat API.

use events::Usage;
use serde_json::{Map, Value, json};

use super::{
    append, as_list, as_text, chat_completions, drop_nulls, encode_base64, fields_of, list_or_null,
    strip_any_suffix,
};
use crate::family::SendReasoning;
use crate::partial_reply::{PartialCall, PartialReply};
use crate::profile::ProfileSettings;
use crate::prompt::{Prompt, PromptContent};

/// Ollama's own default context can be as small as 4,096 tokens, and it truncates a longer prompt without an
/// error.
const DEFAULT_CONTEXT_TOKENS: u32 = 32_768;

pub(super) fn endpoint_path(root: &str) -> String {
    format!("{}/api/chat", strip_any_suffix(root, &["/api/chat", "/api", "/v1"]))
}

pub(super) fn build_body(
    settings: &ProfileSettings,
    prompt: &Prompt,
    temperature: Option<f64>,
    stream: bool,
) -> Value {
    let mut messages = Vec::new();
    if let Some(system) = prompt.system {
        messages.push(json!({"role": "system", "content": system}));
    }
    for item in &prompt.items {
        match &item.content {
            PromptContent::Text(text) => {
                let message = user_message(&mut messages);
                let gap = if message["content"] == "" { "" } else { "\n\n" };
                append(message, "content", &format!("{gap}{text}"));
            }
            PromptContent::Image { jpeg, .. } => match &mut user_message(&mut messages)["images"] {
                Value::Array(images) => images.push(encode_base64(jpeg).into()),
                absent => *absent = json!([encode_base64(jpeg)]),
            },
            PromptContent::Turn(turn) => {
                let calls = turn.calls.iter().map(|call| wire_call(call.provider_id, call.name, &call.args));
                let sends_reasoning = prompt.send_reasoning != SendReasoning::Never;
                let thinking = if sends_reasoning { as_text(&turn.raw["thinking"]) } else { "" };
                messages.push(assistant_message(turn.text.unwrap_or_default(), thinking, calls.collect()));
            }
            PromptContent::ToolResult(result) => {
                messages.push(json!({"role": "tool", "tool_name": result.call.name, "content": result.text}));
            }
        }
    }
    // Ollama cannot force a tool call, so the model is offered only the forced tool.
    let offered = prompt.tools.iter().filter(|tool| prompt.forced_tool.is_none_or(|name| name == tool.name));
    json!({
        "model": settings.model,
        "messages": Value::Array(messages),
        "tools": chat_completions::encode_tools(offered),
        "stream": stream,
        "options": {"temperature": temperature, "num_ctx": DEFAULT_CONTEXT_TOKENS},
    })
}

/// Returns the last message if it is from the user, and starts a new user message otherwise.
fn user_message(messages: &mut Vec<Value>) -> &mut Value {
    if messages.last().is_none_or(|last| last["role"] != "user") {
        messages.push(json!({"role": "user", "content": ""}));
    }
    let last = messages.len() - 1;
    &mut messages[last]
}

fn wire_call(id: Option<&str>, name: &str, args: &Value) -> Value {
    let mut call = json!({"id": id, "function": {"name": name, "arguments": args}});
    drop_nulls(&mut call);
    call
}

fn assistant_message(text: &str, thinking: &str, calls: Vec<Value>) -> Value {
    let mut message = json!({
        "role": "assistant",
        "content": text,
        "thinking": (!thinking.is_empty()).then_some(thinking),
        "tool_calls": list_or_null(calls),
    });
    drop_nulls(&mut message);
    message
}

pub(super) fn read_payload(payload: &Value, partial: &mut PartialReply) {
    let message = &payload["message"];
    partial.text.push_str(as_text(&message["content"]));
    partial.reasoning.push_str(as_text(&message["thinking"]));
    for wire in as_list(&message["tool_calls"]) {
        let mut call = PartialCall::new(None, &wire["id"], &wire["function"]["name"]);
        call.add_arguments(&wire["function"]["arguments"]);
        partial.calls.push(call);
    }
    if payload["done"] == true {
        // Ollama has no usage object. Its counts and timings are fields of the last payload.
        let usage: Map<_, _> = fields_of(payload)
            .filter(|(name, _)| name.ends_with("_count") || name.ends_with("_duration"))
            .map(|(name, value)| (name.clone(), value.clone()))
            .collect();
        partial.set_usage(&usage.into());
        partial.set_finish_reason(&payload["done_reason"], &["length"], &[]);
        partial.complete = true;
    }
}

pub(super) fn build_turn(partial: &PartialReply) -> Value {
    let calls = partial.calls.iter().map(|call| {
        let id = Some(call.id.as_str()).filter(|id| !id.is_empty());
        wire_call(id, &call.name, &call.args())
    });
    assistant_message(&partial.text, &partial.reasoning, calls.collect())
}

pub(super) fn parse_usage(raw: &Value) -> Usage {
    Usage {
        input_tokens: raw["prompt_eval_count"].as_u64(),
        output_tokens: raw["eval_count"].as_u64(),
        cached_tokens: raw["prompt_eval_cached_count"].as_u64(),
        ..Usage::default()
    }
}

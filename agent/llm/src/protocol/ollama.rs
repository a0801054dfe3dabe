//! Ollama's chat.

use events::Usage;
use serde_json::{Map, Value, json};

use super::{append, as_list, as_text, chat_completions, drop_nulls, encode_base64, strip_any_suffix};
use crate::family::SendReasoning;
use crate::partial_reply::{PartialCall, PartialReply};
use crate::profile::Settings;
use crate::prompt::{Content, Prompt};

/// Ollama's own default can be 4,096, and it cuts a longer prompt without an error.
const DEFAULT_CONTEXT_TOKENS: u32 = 32_768;

pub(super) fn endpoint_path(root: &str) -> String {
    format!("{}/api/chat", strip_any_suffix(root, &["/api/chat", "/api", "/v1"]))
}

pub(super) fn build_body(
    settings: &Settings,
    prompt: &Prompt,
    temperature: Option<f64>,
    stream: bool,
) -> Value {
    let mut messages = Vec::from_iter(prompt.system.map(|text| json!({"role": "system", "content": text})));
    for item in &prompt.items {
        match &item.content {
            Content::Text(text) => {
                let message = user_message(&mut messages);
                let gap = if message["content"] == "" { "" } else { "\n\n" };
                append(message, "content", &format!("{gap}{text}"));
            }
            Content::Image { jpeg, .. } => match &mut user_message(&mut messages)["images"] {
                Value::Array(images) => images.push(encode_base64(jpeg).into()),
                absent => *absent = json!([encode_base64(jpeg)]),
            },
            Content::Turn(turn) => {
                let calls = turn.calls.iter().map(|call| wire_call(call.provider_id, call.name, &call.args));
                let is_wanted = prompt.send_reasoning != SendReasoning::Never;
                let thinking = if is_wanted { as_text(&turn.raw["thinking"]) } else { "" };
                messages.push(assistant_message(turn.text.unwrap_or_default(), thinking, calls.collect()));
            }
            Content::ToolResult(answer) => {
                messages.push(json!({"role": "tool", "tool_name": answer.call.name, "content": answer.text}));
            }
        }
    }
    // There is no way to force a tool; the nearest is to offer no other.
    let offered = prompt.tools.iter().filter(|tool| prompt.forced_tool.is_none_or(|name| name == tool.name));
    json!({
        "model": settings.model,
        "messages": Value::Array(messages),
        "tools": chat_completions::tools(offered),
        "stream": stream,
        "options": {"temperature": temperature, "num_ctx": DEFAULT_CONTEXT_TOKENS},
    })
}

/// The last message if it is the user's, else a new one.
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
        "tool_calls": (!calls.is_empty()).then_some(calls),
    });
    drop_nulls(&mut message);
    message
}

pub(super) fn read_payload(payload: &Value, partial: &mut PartialReply) {
    let message = &payload["message"];
    partial.text.push_str(as_text(&message["content"]));
    partial.reasoning.push_str(as_text(&message["thinking"]));
    for wire in as_list(&message["tool_calls"]) {
        let (id, name) = (as_text(&wire["id"]).to_owned(), as_text(&wire["function"]["name"]).to_owned());
        let mut call = PartialCall { id, name, ..PartialCall::default() };
        call.add_arguments(&wire["function"]["arguments"]);
        partial.calls.push(call);
    }
    if payload["done"] == true {
        let fields = payload.as_object().into_iter().flatten();
        let figures = fields.filter(|(name, _)| name.ends_with("_count") || name.ends_with("_duration"));
        partial.set_usage(
            &figures.map(|(name, value)| (name.clone(), value.clone())).collect::<Map<_, _>>().into(),
        );
        partial.set_finish_reason(&payload["done_reason"], &["length"], &[]);
        partial.complete = true;
    }
}

pub(super) fn build_turn(partial: &PartialReply) -> Value {
    let call =
        |call: &PartialCall| wire_call((!call.id.is_empty()).then_some(&call.id), &call.name, &call.args());
    assistant_message(&partial.text, &partial.reasoning, partial.calls.iter().map(call).collect())
}

pub(super) fn parse_usage(raw: &Value) -> Usage {
    Usage {
        input_tokens: raw["prompt_eval_count"].as_u64(),
        output_tokens: raw["eval_count"].as_u64(),
        cached_tokens: raw["prompt_eval_cached_count"].as_u64(),
        ..Usage::default()
    }
}

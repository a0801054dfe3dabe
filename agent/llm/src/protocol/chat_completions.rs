//! OpenAI's chat completions, and the dialects of its compatibles.

use events::Usage;
use serde_json::{Value, json};

use super::{
    SKIP_SIGNATURE, append, as_list, as_text, drop_nulls, encode_base64, extend_message, merge,
    strip_any_suffix, text_block, with_cache_control,
};
use crate::Tool;
use crate::family::SendReasoning;
use crate::partial_reply::{PartialCall, PartialReply};
use crate::profile::{Settings, Vendor};
use crate::prompt::{Content, Prompt, Turn};

/// These fields of a turn may be signed, and a server wants them back as it sent them.
const SIGNED_FIELDS: [&str; 2] = ["reasoning_details", "extra_content"];

pub(super) fn endpoint_path(root: &str) -> String {
    match strip_any_suffix(root, &["/chat/completions", "/responses"]) {
        "" if root.is_empty() => "/v1/chat/completions".to_owned(),
        root => format!("{root}/chat/completions"),
    }
}

pub(super) fn build_body(
    settings: &Settings,
    prompt: &Prompt,
    temperature: Option<f64>,
    stream: bool,
) -> Value {
    let mut messages = Vec::new();
    let reasoning_field = reasoning_field(prompt);
    if let Some(system) = prompt.system {
        messages.push(json!({"role": "system", "content": [text_block(system, prompt.system_cache_anchor)]}));
    }
    for item in &prompt.items {
        let mut add_user_part = |part| extend_message(&mut messages, "user", "content", vec![part]);
        match &item.content {
            Content::Text(text) => add_user_part(text_block(text, item.cache_anchor)),
            Content::Image { jpeg, .. } => {
                let url = format!("data:image/jpeg;base64,{}", encode_base64(jpeg));
                add_user_part(with_cache_control(
                    json!({"type": "image_url", "image_url": {"url": url}}),
                    item.cache_anchor,
                ));
            }
            Content::Turn(turn) => {
                let mut message = assistant_message(turn, settings.vendor, item.cache_anchor);
                if let Some(field) = reasoning_field {
                    // Kimi refuses an empty text as it does a missing one.
                    message[field] = turn.reasoning.unwrap_or(" ").into();
                }
                if prompt.send_reasoning != SendReasoning::Never && has_gemini_signature(turn) {
                    message["reasoning_details"] = turn.raw["reasoning_details"].clone();
                }
                messages.push(message);
            }
            Content::ToolResult(answer) => messages.push(json!({
                "role": "tool",
                "tool_call_id": answer.call.wire_id,
                "content": [text_block(answer.text, item.cache_anchor)],
            })),
        }
    }
    messages.iter_mut().for_each(|message| flatten_text(message, prompt.text_only));
    json!({
        "model": settings.model,
        "messages": Value::Array(messages),
        "tools": tools(prompt.tools.iter()),
        "tool_choice": prompt.forced_tool.map(|name| json!({"type": "function", "function": {"name": name}})),
        "temperature": temperature,
        "stream": stream,
        "stream_options": stream.then(|| json!({"include_usage": true})),
    })
}

/// Null where there are none, since servers refuse an empty list.
pub(super) fn tools<'a>(tools: impl Iterator<Item = &'a Tool>) -> Value {
    let tools: Vec<_> = tools.map(|tool| json!({"type": "function", "function": tool})).collect();
    if tools.is_empty() { Value::Null } else { tools.into() }
}

/// Sends a lone unmarked text as a plain string, which every compatible server takes. Several texts are
/// joined for a text-only model, whose server may take no list of parts.
fn flatten_text(message: &mut Value, text_only: bool) {
    let parts = as_list(&message["content"]);
    let is_plain = |part: &Value| part["type"] == "text" && part["cache_control"].is_null();
    if (parts.len() == 1 || (text_only && !parts.is_empty())) && parts.iter().all(is_plain) {
        let texts: Vec<_> = parts.iter().map(|part| as_text(&part["text"])).collect();
        message["content"] = texts.join("\n\n").into();
    }
}

/// Returns the field in which every earlier turn carries its reasoning, if the server is to get any.
fn reasoning_field(prompt: &Prompt) -> Option<&'static str> {
    let produced_in = |turn: &Turn| {
        let is_signed =
            |detail: &Value| !as_text(&detail["signature"]).is_empty() || detail["data"].is_string();
        if turn.reasoning.is_none() || as_list(&turn.raw["reasoning_details"]).iter().any(is_signed) {
            return None;
        }
        ["reasoning_content", "reasoning"].into_iter().find(|field| turn.raw[field].is_string())
    };
    match prompt.send_reasoning {
        SendReasoning::Always => Some("reasoning_content"),
        SendReasoning::IfProduced => prompt.turns().find_map(produced_in),
        SendReasoning::Never => None,
    }
}

/// Gemini behind OpenRouter requires its signature on a call, even after earlier messages have changed.
fn has_gemini_signature(turn: &Turn) -> bool {
    let details = as_list(&turn.raw["reasoning_details"]);
    details
        .iter()
        .any(|detail| as_text(&detail["format"]).starts_with("google-gemini") && detail["data"].is_string())
}

fn assistant_message(turn: &Turn, vendor: Vendor, cache_anchor: bool) -> Value {
    let mut calls = Vec::new();
    for (position, call) in turn.calls.iter().enumerate() {
        let mut wire = wire_call(&call.wire_id, call.name, &call.args.to_string());
        let signature = &turn.resendable()["tool_calls"][position]["extra_content"];
        if !signature.is_null() {
            wire["extra_content"] = signature.clone();
        } else if vendor == Vendor::Google && position == 0 && turn.resendable()["extra_content"].is_null() {
            wire["extra_content"] = json!({"google": {"thought_signature": SKIP_SIGNATURE}});
        }
        calls.push(wire);
    }
    let mut message = json!({"role": "assistant", "tool_calls": (!calls.is_empty()).then_some(calls)});
    for field in SIGNED_FIELDS {
        message[field] = turn.resendable()[field].clone();
    }
    drop_nulls(&mut message);
    message["content"] = turn.text.map(|text| vec![text_block(text, cache_anchor)]).into();
    message
}

fn wire_call(id: &str, name: &str, arguments: &str) -> Value {
    json!({"id": id, "type": "function", "function": {"name": name, "arguments": arguments}})
}

pub(super) fn read_payload(payload: &Value, partial: &mut PartialReply) {
    partial.set_usage(&payload["usage"]);
    let choice = &payload["choices"][0];
    let is_full_reply = choice["message"].is_object() && !choice["delta"].is_object();
    let message = &choice[if is_full_reply { "message" } else { "delta" }];
    partial.complete |= is_full_reply;

    partial.text.push_str(as_text(&message["content"]));
    as_list(&message["content"]).iter().for_each(|part| partial.text.push_str(as_text(&part["text"])));
    // Some servers send the same thought under both names.
    let thoughts = ["reasoning_content", "reasoning"].map(|name| (name, as_text(&message[name])));
    if let Some((name, thought)) = thoughts.into_iter().find(|(_, thought)| !thought.is_empty()) {
        partial.reasoning.push_str(thought);
        if let Value::String(so_far) = partial.fields.entry(name).or_insert_with(|| "".into()) {
            so_far.push_str(thought);
        }
    }
    for detail in as_list(&message["reasoning_details"]) {
        match partial.parts.last_mut().filter(|last| !is_full_reply && continues(last, detail)) {
            Some(last) => join_detail(last, detail),
            None => partial.parts.push(detail.clone()),
        }
    }
    if message["extra_content"].is_object() {
        merge(partial.fields.entry("extra_content").or_insert(Value::Null), &message["extra_content"]);
    }
    as_list(&message["tool_calls"])
        .iter()
        .for_each(|call| read_call(call, is_full_reply, &mut partial.calls));
    if let Some(refusal) = message["refusal"].as_str().filter(|text| !text.is_empty()) {
        partial.refusal.get_or_insert_default().push_str(refusal);
    }
    partial.set_finish_reason(&choice["finish_reason"], &["length"], &["content_filter"]);
}

/// Whether a streamed reasoning detail is more of the one before it. Encrypted ones come whole.
fn continues(last: &Value, detail: &Value) -> bool {
    matches!(as_text(&detail["type"]), "reasoning.text" | "reasoning.summary")
        && last["type"] == detail["type"]
        && last["index"] == detail["index"]
        && as_text(&last["signature"]).is_empty()
}

fn join_detail(last: &mut Value, detail: &Value) {
    for (name, value) in detail.as_object().into_iter().flatten().filter(|(_, value)| !value.is_null()) {
        match name.as_str() {
            "text" | "summary" => append(last, name, as_text(value)),
            _ => last[name] = value.clone(),
        }
    }
}

fn read_call(delta: &Value, is_full_reply: bool, calls: &mut Vec<PartialCall>) {
    let (index, id, name) =
        (delta["index"].as_u64(), as_text(&delta["id"]), as_text(&delta["function"]["name"]));
    let earlier = match index {
        Some(_) => calls.iter().rposition(|call| call.index == index),
        None => calls.iter().rposition(|call| !id.is_empty() && call.id == id).or(calls.len().checked_sub(1)),
    };
    // Some servers give every call the same index, or none: then another id, name or object starts the next.
    let has_arguments = !as_text(&delta["function"]["arguments"]).is_empty();
    let starts_another = |call: &PartialCall| {
        let is_other = if id.is_empty() {
            has_arguments && is_json(&call.arguments) || name != call.name
        } else {
            id != call.id
        };
        !name.is_empty() && !call.name.is_empty() && is_other
    };
    let position = earlier.filter(|at| !is_full_reply && !starts_another(&calls[*at])).unwrap_or_else(|| {
        calls.push(PartialCall { index, ..PartialCall::default() });
        calls.len() - 1
    });
    let call = &mut calls[position];
    for (field, text) in [(&mut call.id, id), (&mut call.name, name)] {
        if field.is_empty() {
            field.push_str(text);
        }
    }
    call.add_arguments(&delta["function"]["arguments"]);
    if delta["extra_content"].is_object() {
        call.extra_content = delta["extra_content"].clone();
    }
}

fn is_json(text: &str) -> bool {
    serde_json::from_str::<serde::de::IgnoredAny>(text).is_ok()
}

pub(super) fn build_turn(partial: &PartialReply) -> Value {
    let calls = partial.calls.iter().map(|call| {
        let mut wire = wire_call(&call.id, &call.name, &call.arguments);
        wire["extra_content"] = call.extra_content.clone();
        drop_nulls(&mut wire);
        wire
    });
    let mut turn = json!({
        "role": "assistant",
        "content": partial.text,
        "tool_calls": (!partial.calls.is_empty()).then(|| calls.collect::<Vec<_>>()),
        "reasoning_details": (!partial.parts.is_empty()).then_some(&partial.parts),
    });
    merge(&mut turn, &Value::Object(partial.fields.clone()));
    drop_nulls(&mut turn);
    turn
}

pub(super) fn parse_usage(raw: &Value) -> Usage {
    let (input, completion) = (raw["prompt_tokens"].as_u64(), raw["completion_tokens"].as_u64());
    // Gemini counts thinking only in the total.
    let unlisted = || raw["total_tokens"].as_u64()?.checked_sub(input?)?.checked_sub(completion?);
    let unlisted = unlisted().filter(|tokens| *tokens > 0);
    let details = &raw["prompt_tokens_details"];
    Usage {
        input_tokens: input,
        output_tokens: completion.map(|tokens| tokens + unlisted.unwrap_or(0)),
        cached_tokens: details["cached_tokens"].as_u64().or(raw["prompt_cache_hit_tokens"].as_u64()),
        cache_write_tokens: details["cache_write_tokens"]
            .as_u64()
            .or(details["cache_creation_input_tokens"].as_u64()),
        reasoning_tokens: raw["completion_tokens_details"]["reasoning_tokens"].as_u64().or(unlisted),
    }
}

//! OpenAI's chat completions, including the variations of OpenAI-compatible servers.

use events::Usage;
use serde_json::{Value, json};

use super::{
    SKIP_SIGNATURE, append, as_list, as_text, drop_nulls, extend_message, fields_of, jpeg_data_url,
    list_or_null, merge, strip_any_suffix, text_block, with_cache_control,
};
use crate::Tool;
use crate::family::SendReasoning;
use crate::partial_reply::{PartialCall, PartialReply};
use crate::profile::{ProfileSettings, Vendor};
use crate::prompt::{ModelTurn, Prompt, PromptContent};

/// These fields of a turn may be signed, so they must be sent back unchanged.
const SIGNED_FIELDS: [&str; 2] = ["reasoning_details", "extra_content"];
/// Servers send unsigned reasoning in one of these fields.
const REASONING_FIELDS: [&str; 2] = ["reasoning_content", "reasoning"];

pub(super) fn endpoint_path(root: &str) -> String {
    match strip_any_suffix(root, &["/chat/completions", "/responses"]) {
        "" if root.is_empty() => "/v1/chat/completions".to_owned(),
        root => format!("{root}/chat/completions"),
    }
}

pub(super) fn build_body(
    settings: &ProfileSettings,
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
            PromptContent::Text(text) => add_user_part(text_block(text, item.cache_anchor)),
            PromptContent::Image { jpeg, .. } => {
                let url = jpeg_data_url(jpeg);
                add_user_part(with_cache_control(
                    json!({"type": "image_url", "image_url": {"url": url}}),
                    item.cache_anchor,
                ));
            }
            PromptContent::Turn(turn) => {
                let mut message = assistant_message(turn, settings.vendor, item.cache_anchor);
                if let Some(field) = reasoning_field {
                    // Kimi rejects empty reasoning as if it were missing, so a space is sent instead.
                    message[field] = turn.reasoning.unwrap_or(" ").into();
                }
                if prompt.send_reasoning != SendReasoning::Never && has_gemini_signature(turn) {
                    message["reasoning_details"] = turn.raw["reasoning_details"].clone();
                }
                messages.push(message);
            }
            PromptContent::ToolResult(result) => messages.push(json!({
                "role": "tool",
                "tool_call_id": result.call.wire_id,
                "content": [text_block(result.text, item.cache_anchor)],
            })),
        }
    }
    for message in &mut messages {
        flatten_text(message, prompt.text_only);
    }
    json!({
        "model": settings.model,
        "messages": Value::Array(messages),
        "tools": encode_tools(prompt.tools.iter()),
        "tool_choice": prompt.forced_tool.map(|name| json!({"type": "function", "function": {"name": name}})),
        "temperature": temperature,
        "stream": stream,
        "stream_options": stream.then(|| json!({"include_usage": true})),
    })
}

pub(super) fn encode_tools<'a>(tools: impl Iterator<Item = &'a Tool>) -> Value {
    list_or_null(tools.map(|tool| json!({"type": "function", "function": tool})))
}

/// Replaces a list that holds one plain text with a string, which every compatible server accepts. For a
/// text-only model, several texts are joined too, because its server may accept no list at all.
fn flatten_text(message: &mut Value, text_only: bool) {
    let parts = as_list(&message["content"]);
    let is_plain = |part: &Value| part["type"] == "text" && part["cache_control"].is_null();
    if (parts.len() == 1 || (text_only && !parts.is_empty())) && parts.iter().all(is_plain) {
        let texts: Vec<_> = parts.iter().map(|part| as_text(&part["text"])).collect();
        message["content"] = texts.join("\n\n").into();
    }
}

/// Returns the field in which every earlier turn carries its reasoning, or `None` if no reasoning is sent.
fn reasoning_field(prompt: &Prompt) -> Option<&'static str> {
    let produced_in = |turn: &ModelTurn| {
        let is_signed =
            |detail: &Value| !as_text(&detail["signature"]).is_empty() || detail["data"].is_string();
        if turn.reasoning.is_none() || as_list(&turn.raw["reasoning_details"]).iter().any(is_signed) {
            return None;
        }
        REASONING_FIELDS.into_iter().find(|field| turn.raw[field].is_string())
    };
    match prompt.send_reasoning {
        SendReasoning::Always => Some("reasoning_content"),
        SendReasoning::IfProduced => prompt.turns().find_map(produced_in),
        SendReasoning::Never => None,
    }
}

/// Returns whether the turn has a signature from Gemini behind OpenRouter. Gemini requires it on a tool call,
/// even after earlier messages have changed.
fn has_gemini_signature(turn: &ModelTurn) -> bool {
    let details = as_list(&turn.raw["reasoning_details"]);
    details
        .iter()
        .any(|detail| as_text(&detail["format"]).starts_with("google-gemini") && detail["data"].is_string())
}

fn assistant_message(turn: &ModelTurn, vendor: Vendor, cache_anchor: bool) -> Value {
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
    let mut message = json!({"role": "assistant", "tool_calls": list_or_null(calls)});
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
    let message = if is_full_reply { &choice["message"] } else { &choice["delta"] };
    partial.complete |= is_full_reply;

    // The content is either a string or a list of parts.
    partial.text.push_str(as_text(&message["content"]));
    for part in as_list(&message["content"]) {
        partial.text.push_str(as_text(&part["text"]));
    }
    read_reasoning(message, is_full_reply, partial);
    if message["extra_content"].is_object() {
        merge(partial.fields.entry("extra_content").or_insert(Value::Null), &message["extra_content"]);
    }
    for call in as_list(&message["tool_calls"]) {
        read_call(call, is_full_reply, &mut partial.calls);
    }
    if let Some(refusal) = message["refusal"].as_str().filter(|text| !text.is_empty()) {
        partial.refusal.get_or_insert_default().push_str(refusal);
    }
    partial.set_finish_reason(&choice["finish_reason"], &["length"], &["content_filter"]);
}

fn read_reasoning(message: &Value, is_full_reply: bool, partial: &mut PartialReply) {
    // Some servers send the same reasoning in both fields, so only the first is read.
    if let Some(field) = REASONING_FIELDS.into_iter().find(|field| !as_text(&message[field]).is_empty()) {
        let fragment = as_text(&message[field]);
        partial.reasoning.push_str(fragment);
        if let Value::String(text) = partial.fields.entry(field).or_insert_with(|| "".into()) {
            text.push_str(fragment);
        }
    }
    for detail in as_list(&message["reasoning_details"]) {
        match partial.parts.last_mut() {
            Some(last) if !is_full_reply && continues_detail(last, detail) => join_detail(last, detail),
            _ => partial.parts.push(detail.clone()),
        }
    }
}

/// Returns whether a streamed reasoning detail continues the previous one. Encrypted details always arrive
/// whole.
fn continues_detail(last: &Value, detail: &Value) -> bool {
    matches!(as_text(&detail["type"]), "reasoning.text" | "reasoning.summary")
        && last["type"] == detail["type"]
        && last["index"] == detail["index"]
        && as_text(&last["signature"]).is_empty()
}

fn join_detail(last: &mut Value, detail: &Value) {
    for (name, value) in fields_of(detail).filter(|(_, value)| !value.is_null()) {
        match name.as_str() {
            "text" | "summary" => append(last, name, as_text(value)),
            _ => last[name] = value.clone(),
        }
    }
}

/// Adds a whole tool call, or a streamed fragment of one, to `calls`.
fn read_call(delta: &Value, is_full_reply: bool, calls: &mut Vec<PartialCall>) {
    let continued = if is_full_reply { None } else { find_continued_call(delta, calls) };
    let position = continued.unwrap_or(calls.len());
    if continued.is_none() {
        calls.push(PartialCall { index: delta["index"].as_u64(), ..PartialCall::default() });
    }
    let call = &mut calls[position];
    if call.id.is_empty() {
        call.id.push_str(as_text(&delta["id"]));
    }
    if call.name.is_empty() {
        call.name.push_str(as_text(&delta["function"]["name"]));
    }
    call.add_arguments(&delta["function"]["arguments"]);
    if delta["extra_content"].is_object() {
        call.extra_content = delta["extra_content"].clone();
    }
}

/// Returns the position of the call that a streamed fragment continues, or `None` if it starts a new call.
fn find_continued_call(delta: &Value, calls: &[PartialCall]) -> Option<usize> {
    let id = as_text(&delta["id"]);
    let position = match delta["index"].as_u64() {
        Some(index) => calls.iter().rposition(|call| call.index == Some(index))?,
        None => {
            let with_same_id = calls.iter().rposition(|call| !id.is_empty() && call.id == id);
            with_same_id.or(calls.len().checked_sub(1))?
        }
    };
    if starts_new_call(delta, &calls[position]) { None } else { Some(position) }
}

/// Some servers give every call the same index, or none. A fragment with a name then starts a new call if it
/// has another id, another name, or more arguments although those of `previous` are complete.
fn starts_new_call(delta: &Value, previous: &PartialCall) -> bool {
    let name = as_text(&delta["function"]["name"]);
    if name.is_empty() || previous.name.is_empty() {
        return false;
    }
    let id = as_text(&delta["id"]);
    if !id.is_empty() {
        return id != previous.id;
    }
    let has_arguments = !as_text(&delta["function"]["arguments"]).is_empty();
    name != previous.name || (has_arguments && is_json(&previous.arguments))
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
        "tool_calls": list_or_null(calls),
        "reasoning_details": list_or_null(partial.parts.iter().cloned()),
    });
    merge(&mut turn, &Value::Object(partial.fields.clone()));
    drop_nulls(&mut turn);
    turn
}

pub(super) fn parse_usage(raw: &Value) -> Usage {
    let unlisted = unlisted_tokens(raw);
    let details = &raw["prompt_tokens_details"];
    Usage {
        input_tokens: raw["prompt_tokens"].as_u64(),
        output_tokens: raw["completion_tokens"].as_u64().map(|tokens| tokens + unlisted.unwrap_or(0)),
        cached_tokens: details["cached_tokens"].as_u64().or(raw["prompt_cache_hit_tokens"].as_u64()),
        cache_write_tokens: details["cache_write_tokens"]
            .as_u64()
            .or(details["cache_creation_input_tokens"].as_u64()),
        reasoning_tokens: raw["completion_tokens_details"]["reasoning_tokens"].as_u64().or(unlisted),
    }
}

/// Returns the tokens that appear only in the total. Gemini reports its reasoning tokens in that way.
fn unlisted_tokens(raw: &Value) -> Option<u64> {
    let listed = raw["prompt_tokens"].as_u64()?.checked_add(raw["completion_tokens"].as_u64()?)?;
    raw["total_tokens"].as_u64()?.checked_sub(listed).filter(|tokens| *tokens > 0)
}

//! Anthropic's messages, which DashScope also speaks.

use events::Usage;
use serde_json::{Value, json};

use super::{
    append, as_list, as_text, encode_base64, extend_message, strip_any_suffix, text_block, with_cache_control,
};
use crate::family::SendReasoning;
use crate::partial_reply::{PartialCall, PartialReply};
use crate::profile::Settings;
use crate::prompt::{Content, Prompt, ToolCall, Turn};

/// The protocol demands a limit, and this one applies if the model's traits give none. A thinking budget is
/// added to either.
const DEFAULT_MAX_TOKENS: u64 = 8192;
const TRUNCATION_REASONS: &[&str] = &["max_tokens", "model_context_window_exceeded"];
const REFUSAL_REASONS: &[&str] = &["refusal"];

pub(super) fn endpoint_path(root: &str) -> String {
    format!("{}/v1/messages", strip_any_suffix(root, &["/v1/messages", "/v1"]))
}

pub(super) fn build_body(
    settings: &Settings,
    prompt: &Prompt,
    temperature: Option<f64>,
    stream: bool,
) -> Value {
    let mut messages = Vec::new();
    for item in &prompt.items {
        let (role, mut blocks) = match &item.content {
            Content::Text(text) => ("user", vec![text_block(text, false)]),
            Content::Image { jpeg, .. } => {
                let source =
                    json!({"type": "base64", "media_type": "image/jpeg", "data": encode_base64(jpeg)});
                ("user", vec![json!({"type": "image", "source": source})])
            }
            Content::Turn(turn) => ("assistant", assistant_blocks(turn, prompt.send_reasoning)),
            Content::ToolResult(answer) => {
                let mut block = json!({"type": "tool_result", "tool_use_id": tool_use_id(&answer.call), "content": answer.text});
                if answer.is_error {
                    block["is_error"] = true.into();
                }
                ("user", vec![block])
            }
        };
        // A thinking block cannot carry a mark.
        if let Some(last) = blocks.iter_mut().rfind(|block| !is_thinking(block)) {
            *last = with_cache_control(last.take(), item.cache_anchor);
        }
        extend_message(&mut messages, role, "content", blocks);
    }
    let tools = prompt.tools.iter().enumerate().map(|(position, tool)| {
        let ends_prefix = prompt.system.is_none() && position + 1 == prompt.tools.len();
        let tool =
            json!({"name": tool.name, "description": tool.description, "input_schema": tool.parameters});
        with_cache_control(tool, ends_prefix && prompt.system_cache_anchor)
    });
    let budget = settings.extra_body["thinking"]["budget_tokens"].as_u64().unwrap_or(0);
    let limit = settings.traits.max_output_tokens.map_or(DEFAULT_MAX_TOKENS, u64::from);
    json!({
        "model": settings.model,
        "max_tokens": limit.saturating_add(budget),
        "tools": (!prompt.tools.is_empty()).then(|| tools.collect::<Vec<_>>()),
        "tool_choice": prompt.forced_tool.map(|name| json!({"type": "tool", "name": name})),
        "system": prompt.system.map(|text| [text_block(text, prompt.system_cache_anchor)]),
        "messages": Value::Array(messages),
        "temperature": temperature,
        "stream": stream,
    })
}

fn tool_use_id(call: &ToolCall) -> String {
    call.wire_id.replace(|c: char| !c.is_ascii_alphanumeric() && c != '-', "_")
}

fn is_thinking(block: &Value) -> bool {
    matches!(as_text(&block["type"]), "thinking" | "redacted_thinking")
}

fn tool_use(call: &ToolCall) -> Value {
    json!({"type": "tool_use", "id": tool_use_id(call), "name": call.name, "input": call.args})
}

fn assistant_blocks(turn: &Turn, send_reasoning: SendReasoning) -> Vec<Value> {
    let blocks = original_blocks(turn).unwrap_or_else(|| rebuild_turn(turn));
    if blocks.iter().any(is_thinking) {
        return blocks;
    }
    let own: Vec<_> = as_list(&turn.raw["content"]).iter().filter(|block| is_thinking(block)).collect();
    let is_unsigned = |block: &&Value| block["type"] == "thinking" && as_text(&block["signature"]).is_empty();
    let is_wanted = match send_reasoning {
        SendReasoning::Always => true,
        SendReasoning::IfProduced => {
            turn.reasoning.is_some() && !own.is_empty() && own.iter().all(is_unsigned)
        }
        SendReasoning::Never => false,
    };
    let signature = own.first().map_or("", |block| as_text(&block["signature"]));
    let thinking =
        json!({"type": "thinking", "thinking": turn.reasoning.unwrap_or(" "), "signature": signature});
    is_wanted.then_some(thinking).into_iter().chain(blocks).collect()
}

fn rebuild_turn(turn: &Turn) -> Vec<Value> {
    turn.text.map(|text| text_block(text, false)).into_iter().chain(turn.calls.iter().map(tool_use)).collect()
}

/// The turn's own blocks, without those that the API refuses. `None` if they are not this turn's.
fn original_blocks(turn: &Turn) -> Option<Vec<Value>> {
    let mut calls = turn.calls.iter();
    let mut blocks = Vec::new();
    for block in turn.resendable()["content"].as_array()? {
        match block["type"].as_str()? {
            "tool_use" => blocks.push(tool_use(calls.next()?)),
            "text" if as_text(&block["text"]).trim().is_empty() => {}
            "thinking" if as_text(&block["signature"]).is_empty() => {}
            _ => blocks.push(block.clone()),
        }
    }
    (calls.next().is_none() && !blocks.iter().all(is_thinking)).then_some(blocks)
}

pub(super) fn read_payload(payload: &Value, partial: &mut PartialReply) {
    let index = payload["index"].as_u64();
    match as_text(&payload["type"]) {
        "message_start" => update_usage(&payload["message"]["usage"], partial),
        "content_block_start" => start_block(&payload["content_block"], index, partial),
        "content_block_delta" => continue_block(&payload["delta"], index, partial),
        "message_delta" => {
            update_usage(&payload["usage"], partial);
            partial.set_finish_reason(&payload["delta"]["stop_reason"], TRUNCATION_REASONS, REFUSAL_REASONS);
        }
        "message_stop" => partial.complete = true,
        _ if payload["content"].is_array() => {
            as_list(&payload["content"]).iter().for_each(|block| start_block(block, None, partial));
            update_usage(&payload["usage"], partial);
            partial.set_finish_reason(&payload["stop_reason"], TRUNCATION_REASONS, REFUSAL_REASONS);
            partial.complete = true;
        }
        _ => {}
    }
    // The server closes the object of a call that the limit cut, so its arguments look whole.
    let ends_in_call = partial.parts.last().is_some_and(|block| block["type"] == "tool_use");
    if let Some(call) = partial.calls.last_mut().filter(|_| partial.truncated && ends_in_call) {
        call.is_cut_off = true;
    }
}

fn start_block(block: &Value, index: Option<u64>, partial: &mut PartialReply) {
    match as_text(&block["type"]) {
        "" => return,
        "text" => partial.text.push_str(as_text(&block["text"])),
        "thinking" => partial.reasoning.push_str(as_text(&block["thinking"])),
        "tool_use" => {
            let (id, name) = (as_text(&block["id"]).to_owned(), as_text(&block["name"]).to_owned());
            let mut call = PartialCall { index, id, name, ..PartialCall::default() };
            // A stream opens the call with an empty object, and the real one follows in pieces.
            if block["input"] != json!({}) {
                call.add_arguments(&block["input"]);
            }
            partial.calls.push(call);
        }
        _ => {}
    }
    partial.parts.push(block.clone());
}

fn continue_block(delta: &Value, index: Option<u64>, partial: &mut PartialReply) {
    let (kind, field) = match as_text(&delta["type"]) {
        "text_delta" => ("text", "text"),
        "thinking_delta" => ("thinking", "thinking"),
        "signature_delta" => ("thinking", "signature"),
        "input_json_delta" => {
            if let Some(call) = partial.calls.iter_mut().rfind(|call| call.index == index) {
                call.add_arguments(&delta["partial_json"]);
            }
            return;
        }
        _ => return,
    };
    let payload = as_text(&delta[field]);
    match field {
        "text" => partial.text.push_str(payload),
        "thinking" => partial.reasoning.push_str(payload),
        _ => {}
    }
    match partial.parts.iter_mut().rfind(|block| block["type"] == kind) {
        Some(block) => append(block, field, payload),
        None => partial.parts.push(json!({"type": kind, field: payload})),
    }
}

/// The counts are running totals, so a later one replaces an earlier one.
fn update_usage(usage: &Value, partial: &mut PartialReply) {
    for (name, count) in usage.as_object().into_iter().flatten().filter(|(_, count)| !count.is_null()) {
        partial.raw_usage.get_or_insert_default()[name] = count.clone();
    }
}

pub(super) fn build_turn(partial: &PartialReply) -> Value {
    let mut content = partial.parts.clone();
    for (block, call) in content.iter_mut().filter(|block| block["type"] == "tool_use").zip(&partial.calls) {
        block["input"] = call.args();
    }
    json!({"role": "assistant", "content": content})
}

pub(super) fn parse_usage(raw: &Value) -> Usage {
    let cached = raw["cache_read_input_tokens"].as_u64();
    let written = raw["cache_creation_input_tokens"].as_u64();
    let with_cache =
        |fresh: u64| fresh.saturating_add(cached.unwrap_or(0)).saturating_add(written.unwrap_or(0));
    Usage {
        input_tokens: raw["input_tokens"].as_u64().map(with_cache),
        output_tokens: raw["output_tokens"].as_u64(),
        cached_tokens: cached,
        cache_write_tokens: written,
        reasoning_tokens: raw["output_tokens_details"]["thinking_tokens"].as_u64(),
    }
}

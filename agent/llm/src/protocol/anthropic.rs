//! Anthropic's Messages API, which DashScope also offers.

use events::Usage;
use serde_json::{Value, json};

use super::{
    append, as_list, as_text, encode_base64, extend_message, fields_of, list_or_null, strip_any_suffix,
    text_block, with_cache_control,
};
use crate::family::SendReasoning;
use crate::partial_reply::{PartialCall, PartialReply};
use crate::profile::ProfileSettings;
use crate::prompt::{ModelTurn, Prompt, PromptContent, ToolCall};

/// The protocol requires a limit on output tokens, and this one applies if the model's traits give none. A
/// thinking budget is added to either.
const DEFAULT_MAX_TOKENS: u64 = 8192;
const TRUNCATION_REASONS: &[&str] = &["max_tokens", "model_context_window_exceeded"];
const REFUSAL_REASONS: &[&str] = &["refusal"];

pub(super) fn endpoint_path(root: &str) -> String {
    format!("{}/v1/messages", strip_any_suffix(root, &["/v1/messages", "/v1"]))
}

pub(super) fn build_body(
    settings: &ProfileSettings,
    prompt: &Prompt,
    temperature: Option<f64>,
    stream: bool,
) -> Value {
    let mut messages = Vec::new();
    for item in &prompt.items {
        let (role, mut blocks) = match &item.content {
            PromptContent::Text(text) => ("user", vec![text_block(text, false)]),
            PromptContent::Image { jpeg, .. } => {
                let source =
                    json!({"type": "base64", "media_type": "image/jpeg", "data": encode_base64(jpeg)});
                ("user", vec![json!({"type": "image", "source": source})])
            }
            PromptContent::Turn(turn) => ("assistant", assistant_blocks(turn, prompt.send_reasoning)),
            PromptContent::ToolResult(result) => {
                let id = tool_use_id(&result.call);
                let mut block = json!({"type": "tool_result", "tool_use_id": id, "content": result.text});
                if result.is_error {
                    block["is_error"] = true.into();
                }
                ("user", vec![block])
            }
        };
        // A thinking block cannot have `cache_control`, so the last block of another type gets it.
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
        "tools": list_or_null(tools),
        "tool_choice": prompt.forced_tool.map(|name| json!({"type": "tool", "name": name})),
        "system": prompt.system.map(|text| [text_block(text, prompt.system_cache_anchor)]),
        "messages": Value::Array(messages),
        "temperature": temperature,
        "stream": stream,
    })
}

/// Returns the call's id with only the characters that Anthropic accepts. The id may come from another
/// provider.
fn tool_use_id(call: &ToolCall) -> String {
    call.wire_id.replace(|c: char| !c.is_ascii_alphanumeric() && c != '-', "_")
}

fn is_thinking(block: &Value) -> bool {
    matches!(as_text(&block["type"]), "thinking" | "redacted_thinking")
}

fn tool_use(call: &ToolCall) -> Value {
    json!({"type": "tool_use", "id": tool_use_id(call), "name": call.name, "input": call.args})
}

fn assistant_blocks(turn: &ModelTurn, send_reasoning: SendReasoning) -> Vec<Value> {
    let mut blocks = original_blocks(turn).unwrap_or_else(|| rebuild_turn(turn));
    if !blocks.iter().any(is_thinking)
        && let Some(thinking) = rebuild_thinking(turn, send_reasoning)
    {
        blocks.insert(0, thinking);
    }
    blocks
}

/// Builds a thinking block from the turn's reasoning, if the server is to get that reasoning back.
fn rebuild_thinking(turn: &ModelTurn, send_reasoning: SendReasoning) -> Option<Value> {
    let originals: Vec<_> = as_list(&turn.raw["content"]).iter().filter(|block| is_thinking(block)).collect();
    let is_unsigned = |block: &&Value| block["type"] == "thinking" && as_text(&block["signature"]).is_empty();
    let should_send = match send_reasoning {
        SendReasoning::Always => true,
        SendReasoning::IfProduced => {
            turn.reasoning.is_some() && !originals.is_empty() && originals.iter().all(is_unsigned)
        }
        SendReasoning::Never => false,
    };
    if !should_send {
        return None;
    }
    let signature = originals.first().map_or("", |block| as_text(&block["signature"]));
    Some(json!({"type": "thinking", "thinking": turn.reasoning.unwrap_or(" "), "signature": signature}))
}

fn rebuild_turn(turn: &ModelTurn) -> Vec<Value> {
    let mut blocks = Vec::new();
    if let Some(text) = turn.text {
        blocks.push(text_block(text, false));
    }
    blocks.extend(turn.calls.iter().map(tool_use));
    blocks
}

/// Returns the blocks that the provider sent, except blank text and unsigned thinking, which the API rejects.
/// It returns `None` if the blocks do not match the turn's calls or cannot be sent back.
fn original_blocks(turn: &ModelTurn) -> Option<Vec<Value>> {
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
            for block in as_list(&payload["content"]) {
                start_block(block, None, partial);
            }
            update_usage(&payload["usage"], partial);
            partial.set_finish_reason(&payload["stop_reason"], TRUNCATION_REASONS, REFUSAL_REASONS);
            partial.complete = true;
        }
        _ => {}
    }
    // If the output limit interrupts a tool call, the server closes its JSON object, so the arguments only
    // look complete.
    let ends_in_call = partial.parts.last().is_some_and(|block| block["type"] == "tool_use");
    if partial.truncated
        && ends_in_call
        && let Some(call) = partial.calls.last_mut()
    {
        call.is_cut_off = true;
    }
}

fn start_block(block: &Value, index: Option<u64>, partial: &mut PartialReply) {
    match as_text(&block["type"]) {
        "" => return,
        "text" => partial.text.push_str(as_text(&block["text"])),
        "thinking" => partial.reasoning.push_str(as_text(&block["thinking"])),
        "tool_use" => {
            let mut call = PartialCall::new(index, &block["id"], &block["name"]);
            // A stream starts the call with an empty object, and the real arguments follow in fragments.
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
    let fragment = as_text(&delta[field]);
    match field {
        "text" => partial.text.push_str(fragment),
        "thinking" => partial.reasoning.push_str(fragment),
        _ => {}
    }
    match partial.parts.iter_mut().rfind(|block| block["type"] == kind) {
        Some(block) => append(block, field, fragment),
        None => partial.parts.push(json!({"type": kind, field: fragment})),
    }
}

/// Records the token counts. They are running totals, so a later count replaces an earlier one.
fn update_usage(usage: &Value, partial: &mut PartialReply) {
    for (name, count) in fields_of(usage).filter(|(_, count)| !count.is_null()) {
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

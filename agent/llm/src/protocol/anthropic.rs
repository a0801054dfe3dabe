//! Anthropic's messages, which DashScope also speaks.

use events::Usage;
use serde_json::{Value, json};

use super::{append, base64, extend_message, list_of, marked, text_block, text_of, without_suffix};
use crate::draft::{Draft, DraftCall};
use crate::family::SendReasoning;
use crate::profile::Settings;
use crate::prompt::{Call, Content, Prompt, Turn};

/// The protocol demands a limit, and this one applies if the model's traits give none. A thinking budget is
/// added to either.
const DEFAULT_MAX_TOKENS: u64 = 8192;
const TRUNCATING: &[&str] = &["max_tokens", "model_context_window_exceeded"];
const REFUSING: &[&str] = &["refusal"];

pub(super) fn path(root: &str) -> String {
    format!("{}/v1/messages", without_suffix(root, &["/v1/messages", "/v1"]))
}

pub(super) fn body(settings: &Settings, prompt: &Prompt, temperature: Option<f64>, stream: bool) -> Value {
    let mut messages = Vec::new();
    for item in &prompt.items {
        let (role, mut blocks) = match &item.content {
            Content::Text(text) => ("user", vec![text_block(text, false)]),
            Content::Image { jpeg, .. } => {
                let source = json!({"type": "base64", "media_type": "image/jpeg", "data": base64(jpeg)});
                ("user", vec![json!({"type": "image", "source": source})])
            }
            Content::Turn(turn) => ("assistant", assistant_blocks(turn, prompt.send_reasoning)),
            Content::Answer(answer) => {
                let mut block = json!({"type": "tool_result", "tool_use_id": id_of(&answer.call), "content": answer.text});
                if answer.is_error {
                    block["is_error"] = true.into();
                }
                ("user", vec![block])
            }
        };
        // A thinking block cannot carry a mark.
        if let Some(last) = blocks.iter_mut().rfind(|block| !is_thinking(block)) {
            *last = marked(last.take(), item.anchor);
        }
        extend_message(&mut messages, role, "content", blocks);
    }
    let tools = prompt.tools.iter().enumerate().map(|(position, tool)| {
        let ends_prefix = prompt.system.is_none() && position + 1 == prompt.tools.len();
        let tool =
            json!({"name": tool.name, "description": tool.description, "input_schema": tool.parameters});
        marked(tool, ends_prefix && prompt.system_anchor)
    });
    let budget = settings.extra_body["thinking"]["budget_tokens"].as_u64().unwrap_or(0);
    let limit = settings.traits.max_output_tokens.map_or(DEFAULT_MAX_TOKENS, u64::from);
    json!({
        "model": settings.model,
        "max_tokens": limit.saturating_add(budget),
        "tools": (!prompt.tools.is_empty()).then(|| tools.collect::<Vec<_>>()),
        "tool_choice": prompt.forced_tool.map(|name| json!({"type": "tool", "name": name})),
        "system": prompt.system.map(|text| [text_block(text, prompt.system_anchor)]),
        "messages": Value::Array(messages),
        "temperature": temperature,
        "stream": stream,
    })
}

fn id_of(call: &Call) -> String {
    call.wire_id.replace(|c: char| !c.is_ascii_alphanumeric() && c != '-', "_")
}

fn is_thinking(block: &Value) -> bool {
    matches!(text_of(&block["type"]), "thinking" | "redacted_thinking")
}

fn tool_use(call: &Call) -> Value {
    json!({"type": "tool_use", "id": id_of(call), "name": call.name, "input": call.args})
}

fn assistant_blocks(turn: &Turn, send_reasoning: SendReasoning) -> Vec<Value> {
    let blocks = echoed(turn).unwrap_or_else(|| rebuilt(turn));
    if blocks.iter().any(is_thinking) {
        return blocks;
    }
    let own: Vec<_> = list_of(&turn.raw["content"]).iter().filter(|block| is_thinking(block)).collect();
    let is_unsigned = |block: &&Value| block["type"] == "thinking" && text_of(&block["signature"]).is_empty();
    let is_wanted = match send_reasoning {
        SendReasoning::Always => true,
        SendReasoning::IfProduced => {
            turn.reasoning.is_some() && !own.is_empty() && own.iter().all(is_unsigned)
        }
        SendReasoning::Never => false,
    };
    let signature = own.first().map_or("", |block| text_of(&block["signature"]));
    let thinking =
        json!({"type": "thinking", "thinking": turn.reasoning.unwrap_or(" "), "signature": signature});
    is_wanted.then_some(thinking).into_iter().chain(blocks).collect()
}

fn rebuilt(turn: &Turn) -> Vec<Value> {
    turn.text.map(|text| text_block(text, false)).into_iter().chain(turn.calls.iter().map(tool_use)).collect()
}

/// The turn's own blocks, without those that the API refuses. `None` if they are not this turn's.
fn echoed(turn: &Turn) -> Option<Vec<Value>> {
    let mut calls = turn.calls.iter();
    let mut blocks = Vec::new();
    for block in turn.echo()["content"].as_array()? {
        match block["type"].as_str()? {
            "tool_use" => blocks.push(tool_use(calls.next()?)),
            "text" if text_of(&block["text"]).trim().is_empty() => {}
            "thinking" if text_of(&block["signature"]).is_empty() => {}
            _ => blocks.push(block.clone()),
        }
    }
    (calls.next().is_none() && !blocks.iter().all(is_thinking)).then_some(blocks)
}

pub(super) fn read(piece: &Value, draft: &mut Draft) {
    let index = piece["index"].as_u64();
    match text_of(&piece["type"]) {
        "message_start" => update_usage(&piece["message"]["usage"], draft),
        "content_block_start" => start_block(&piece["content_block"], index, draft),
        "content_block_delta" => continue_block(&piece["delta"], index, draft),
        "message_delta" => {
            update_usage(&piece["usage"], draft);
            draft.set_finish(&piece["delta"]["stop_reason"], TRUNCATING, REFUSING);
        }
        "message_stop" => draft.complete = true,
        _ if piece["content"].is_array() => {
            list_of(&piece["content"]).iter().for_each(|block| start_block(block, None, draft));
            update_usage(&piece["usage"], draft);
            draft.set_finish(&piece["stop_reason"], TRUNCATING, REFUSING);
            draft.complete = true;
        }
        _ => {}
    }
    // The server closes the object of a call that the limit cut, so its arguments look whole.
    let ends_in_call = draft.parts.last().is_some_and(|block| block["type"] == "tool_use");
    if let Some(call) = draft.calls.last_mut().filter(|_| draft.truncated && ends_in_call) {
        call.cut = true;
    }
}

fn start_block(block: &Value, index: Option<u64>, draft: &mut Draft) {
    match text_of(&block["type"]) {
        "" => return,
        "text" => draft.text.push_str(text_of(&block["text"])),
        "thinking" => draft.reasoning.push_str(text_of(&block["thinking"])),
        "tool_use" => {
            let (id, name) = (text_of(&block["id"]).to_owned(), text_of(&block["name"]).to_owned());
            let mut call = DraftCall { index, id, name, ..DraftCall::default() };
            // A stream opens the call with an empty object, and the real one follows in pieces.
            if block["input"] != json!({}) {
                call.add_arguments(&block["input"]);
            }
            draft.calls.push(call);
        }
        _ => {}
    }
    draft.parts.push(block.clone());
}

fn continue_block(delta: &Value, index: Option<u64>, draft: &mut Draft) {
    let (kind, field) = match text_of(&delta["type"]) {
        "text_delta" => ("text", "text"),
        "thinking_delta" => ("thinking", "thinking"),
        "signature_delta" => ("thinking", "signature"),
        "input_json_delta" => {
            if let Some(call) = draft.calls.iter_mut().rfind(|call| call.index == index) {
                call.add_arguments(&delta["partial_json"]);
            }
            return;
        }
        _ => return,
    };
    let piece = text_of(&delta[field]);
    match field {
        "text" => draft.text.push_str(piece),
        "thinking" => draft.reasoning.push_str(piece),
        _ => {}
    }
    match draft.parts.iter_mut().rfind(|block| block["type"] == kind) {
        Some(block) => append(block, field, piece),
        None => draft.parts.push(json!({"type": kind, field: piece})),
    }
}

/// The counts are running totals, so a later one replaces an earlier one.
fn update_usage(usage: &Value, draft: &mut Draft) {
    for (name, count) in usage.as_object().into_iter().flatten().filter(|(_, count)| !count.is_null()) {
        draft.raw_usage.get_or_insert_default()[name] = count.clone();
    }
}

pub(super) fn turn(draft: &Draft) -> Value {
    let mut content = draft.parts.clone();
    for (block, call) in content.iter_mut().filter(|block| block["type"] == "tool_use").zip(&draft.calls) {
        block["input"] = call.args();
    }
    json!({"role": "assistant", "content": content})
}

pub(super) fn usage(raw: &Value) -> Usage {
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

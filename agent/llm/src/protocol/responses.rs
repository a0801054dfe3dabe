//! OpenAI's Responses protocol. The server stores nothing, so each request carries the whole history.

use events::Usage;
use serde_json::{Value, json};
use url::Url;

use super::{
    as_list, as_text, drop_nulls, extend_message, fields_of, jpeg_data_url, list_or_null, merge,
    strip_any_suffix,
};
use crate::family::SendReasoning;
use crate::partial_reply::{PartialCall, PartialReply};
use crate::profile::{ProfileSettings, is_azure};
use crate::prompt::{ModelTurn, Prompt, PromptContent, ToolCall};

/// These fields of chat completions have no equivalent in Responses, and the server rejects them.
pub(crate) const UNSUPPORTED_FIELDS: [&str; 5] =
    ["stop", "seed", "top_k", "presence_penalty", "frequency_penalty"];
const AZURE_DEPLOYMENTS: &str = "/openai/deployments/";

pub(super) fn url(base: &Url) -> Url {
    let root = strip_any_suffix(base.path().trim_end_matches('/'), &["/responses", "/chat/completions"]);
    let mut url = base.clone();
    match root.split_once(AZURE_DEPLOYMENTS) {
        // Azure has no Responses route under a deployment, and its v1 route does not accept `api-version`.
        Some((prefix, _)) => {
            url.set_path(&format!("{prefix}/openai/v1/responses"));
            url.set_query(None);
            for (name, value) in base.query_pairs().filter(|(name, _)| name != "api-version") {
                url.query_pairs_mut().append_pair(&name, &value);
            }
        }
        None if root.is_empty() && is_azure(base) => url.set_path("/openai/v1/responses"),
        None if base.path() == "/" => url.set_path("/v1/responses"),
        None => url.set_path(&format!("{root}/responses")),
    }
    url
}

pub(super) fn build_body(
    settings: &ProfileSettings,
    prompt: &Prompt,
    temperature: Option<f64>,
    stream: bool,
) -> Value {
    let mut input = Vec::new();
    for item in &prompt.items {
        let mut add_user_part = |part| extend_message(&mut input, "user", "content", vec![part]);
        match &item.content {
            PromptContent::Text(text) => add_user_part(json!({"type": "input_text", "text": text})),
            PromptContent::Image { jpeg, .. } => {
                let url = jpeg_data_url(jpeg);
                add_user_part(json!({"type": "input_image", "image_url": url, "detail": "auto"}));
            }
            PromptContent::Turn(turn) => {
                let raw_turn = match prompt.send_reasoning {
                    SendReasoning::Always => &turn.raw,
                    SendReasoning::IfProduced | SendReasoning::Never => turn.resendable(),
                };
                input.extend(original_items(turn, raw_turn).unwrap_or_else(|| rebuild_turn(turn)));
            }
            PromptContent::ToolResult(result) => input.push(
                json!({"type": "function_call_output", "call_id": result.call.wire_id, "output": result.text}),
            ),
        }
    }
    // Strict mode is the default here, and it would make every optional argument required.
    let tools = prompt.tools.iter().map(|tool| {
        let mut wire = json!({"type": "function", "strict": false});
        merge(&mut wire, &json!(tool));
        wire
    });
    let deployment =
        settings.base_url.path().split_once(AZURE_DEPLOYMENTS).and_then(|(_, rest)| rest.split('/').next());
    json!({
        "model": deployment.unwrap_or(&settings.model),
        "instructions": prompt.system,
        "input": Value::Array(input),
        "tools": list_or_null(tools),
        "tool_choice": prompt.forced_tool.map(|name| json!({"type": "function", "name": name})),
        "temperature": temperature,
        "store": false,
        "include": (prompt.send_reasoning != SendReasoning::Never).then_some(["reasoning.encrypted_content"]),
        "stream": stream,
    })
}

/// Translates a profile's extra fields, which are held under their names in chat completions.
pub(super) fn translate_extra_body(chat_fields: &Value) -> Value {
    let mut extra = json!({});
    for (name, value) in fields_of(chat_fields) {
        let field = match name.as_str() {
            "max_tokens" | "max_completion_tokens" => json!({"max_output_tokens": value}),
            "reasoning_effort" => json!({"reasoning": {"effort": value}}),
            "verbosity" => json!({"text": {"verbosity": value}}),
            name if UNSUPPORTED_FIELDS.contains(&name) => continue,
            name => json!({name: value}),
        };
        merge(&mut extra, &field);
    }
    extra
}

fn function_call(call: &ToolCall) -> Value {
    let arguments = call.args.to_string();
    json!({"type": "function_call", "call_id": call.wire_id, "name": call.name, "arguments": arguments})
}

/// Builds the turn without item ids, because an id makes the server ask for the reasoning item before it.
fn rebuild_turn(turn: &ModelTurn) -> Vec<Value> {
    let mut items = Vec::new();
    if let Some(text) = turn.text {
        let phase = as_list(&turn.raw["output"]).iter().rev().find_map(|item| item["phase"].as_str());
        let mut message = json!({"role": "assistant", "content": text, "phase": phase});
        drop_nulls(&mut message);
        items.push(message);
    }
    items.extend(turn.calls.iter().map(function_call));
    items
}

/// Returns the items that the provider sent, or `None` if they do not match the turn's calls or cannot be
/// sent back.
fn original_items(turn: &ModelTurn, raw_turn: &Value) -> Option<Vec<Value>> {
    let mut calls = turn.calls.iter();
    let mut items = Vec::new();
    for item in raw_turn["output"].as_array()? {
        let mut item = item.clone();
        match item["type"].as_str()? {
            "function_call" => merge(&mut item, &function_call(calls.next()?)),
            // The server has stored nothing, so it cannot look reasoning up by its id.
            "reasoning" if item["encrypted_content"].is_null() => return None,
            _ => {}
        }
        drop_nulls(&mut item);
        items.push(item);
    }
    let has_every_call = calls.next().is_none();
    let ends_in_reasoning = items.last()?["type"] == "reasoning";
    (has_every_call && !ends_in_reasoning).then_some(items)
}

pub(super) fn read_payload(payload: &Value, partial: &mut PartialReply) {
    let index = payload["output_index"].as_u64();
    let delta = as_text(&payload["delta"]);
    match as_text(&payload["type"]) {
        "response.output_text.delta" => partial.text.push_str(delta),
        "response.reasoning_summary_text.delta" | "response.reasoning_text.delta" => {
            partial.reasoning.push_str(delta);
        }
        "response.reasoning_summary_part.added" if !partial.reasoning.is_empty() => {
            partial.reasoning.push_str("\n\n");
        }
        "response.output_item.added" if payload["item"]["type"] == "function_call" => {
            partial.calls.push(parse_call(&payload["item"], index));
        }
        "response.function_call_arguments.delta" => {
            if let Some(call) = partial.calls.iter_mut().rfind(|call| call.index == index) {
                call.arguments.push_str(delta);
            }
        }
        "response.output_item.done" if payload["item"].is_object() => {
            partial.parts.push(payload["item"].clone())
        }
        "response.completed" | "response.incomplete" | "response.failed" => {
            read_final_response(&payload["response"], partial)
        }
        _ if payload["output"].is_array() => read_final_response(payload, partial),
        _ => {}
    }
}

fn parse_call(item: &Value, index: Option<u64>) -> PartialCall {
    let mut call = PartialCall::new(index, &item["call_id"], &item["name"]);
    call.is_cut_off = item["status"] == "incomplete";
    call.add_arguments(&item["arguments"]);
    call
}

/// Reads the finished response. Its items supply whatever did not arrive as deltas.
fn read_final_response(response: &Value, partial: &mut PartialReply) {
    let output = as_list(&response["output"]);
    if output.len() > partial.parts.len() {
        partial.parts = output.to_vec();
    }
    let items = &partial.parts;
    let of_type = |kind: &'static str| items.iter().filter(move |item| item["type"] == kind);
    let message_parts = || of_type("message").flat_map(|item| as_list(&item["content"]));
    if partial.text.is_empty() {
        partial.text = message_parts().map(|part| as_text(&part["text"])).collect();
    }
    if partial.reasoning.is_empty() {
        let parts =
            of_type("reasoning").flat_map(|item| [&item["summary"], &item["content"]]).flat_map(as_list);
        partial.reasoning = parts.map(|part| as_text(&part["text"])).collect::<Vec<_>>().join("\n\n");
    }
    if of_type("function_call").count() >= partial.calls.len() {
        partial.calls = of_type("function_call").map(|item| parse_call(item, None)).collect();
    }
    partial.refusal = message_parts().find_map(|part| part["refusal"].as_str()).map(str::to_owned);

    partial.set_usage(&response["usage"]);
    let reason = response["incomplete_details"].get("reason").unwrap_or(&response["status"]);
    partial.set_finish_reason(reason, &["max_output_tokens"], &["content_filter"]);
    partial.complete = true;
}

pub(super) fn parse_usage(raw: &Value) -> Usage {
    Usage {
        input_tokens: raw["input_tokens"].as_u64(),
        output_tokens: raw["output_tokens"].as_u64(),
        cached_tokens: raw["input_tokens_details"]["cached_tokens"].as_u64(),
        cache_write_tokens: raw["input_tokens_details"]["cache_write_tokens"].as_u64(),
        reasoning_tokens: raw["output_tokens_details"]["reasoning_tokens"].as_u64(),
    }
}

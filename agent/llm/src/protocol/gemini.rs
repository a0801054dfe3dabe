//! Gemini's `generateContent` API.

use events::Usage;
use serde_json::{Value, json};

use super::{SKIP_SIGNATURE, append, as_list, as_text, drop_nulls, encode_base64, extend_message};
use crate::Tool;
use crate::partial_reply::{PartialCall, PartialReply};
use crate::profile::ProfileSettings;
use crate::prompt::{ModelTurn, Prompt, PromptContent, ToolCall};

const REFUSAL_REASONS: &[&str] =
    &["SAFETY", "RECITATION", "BLOCKLIST", "PROHIBITED_CONTENT", "SPII", "IMAGE_SAFETY"];
/// Tool results must form a user turn with nothing else in it. This temporary role keeps them apart from the
/// user's text while the turns are built, and is never sent.
const TOOL_RESULTS_ROLE: &str = "tool_results";

pub(super) fn endpoint_path(root: &str, model: &str, stream: bool) -> String {
    let has_version = ["/v1", "/v1beta", "/v1alpha"].iter().any(|version| root.ends_with(version));
    let version = if has_version { "" } else { "/v1beta" };
    let method = if stream { "streamGenerateContent" } else { "generateContent" };
    format!("{root}{version}/models/{}:{method}", model.trim_start_matches("models/"))
}

pub(super) fn build_body(settings: &ProfileSettings, prompt: &Prompt, temperature: Option<f64>) -> Value {
    let checks_signatures = !settings.model.contains("gemini-1.") && !settings.model.contains("gemini-2.");
    let mut contents = Vec::new();
    for item in &prompt.items {
        let (role, parts) = match &item.content {
            PromptContent::Text(text) => ("user", vec![json!({"text": text})]),
            PromptContent::Image { jpeg, .. } => {
                ("user", vec![json!({"inlineData": {"mimeType": "image/jpeg", "data": encode_base64(jpeg)}})])
            }
            PromptContent::Turn(turn) => ("model", model_parts(turn, checks_signatures)),
            PromptContent::ToolResult(result) => {
                let outcome = if result.is_error { "error" } else { "output" };
                let response = function_object(&result.call, "response", json!({outcome: result.text}));
                (TOOL_RESULTS_ROLE, vec![json!({"functionResponse": response})])
            }
        };
        extend_message(&mut contents, role, "parts", parts);
    }
    for turn in &mut contents {
        if turn["role"] == TOOL_RESULTS_ROLE {
            turn["role"] = "user".into();
        }
    }
    let tools: Vec<_> = prompt.tools.iter().map(function_declaration).collect();
    let forced = |name| json!({"functionCallingConfig": {"mode": "ANY", "allowedFunctionNames": [name]}});
    json!({
        "systemInstruction": prompt.system.map(|text| json!({"parts": [{"text": text}]})),
        "tools": (!tools.is_empty()).then(|| json!([{"functionDeclarations": tools}])),
        "toolConfig": prompt.forced_tool.map(forced),
        "contents": Value::Array(contents),
        "generationConfig": {"temperature": temperature},
    })
}

fn function_declaration(tool: &Tool) -> Value {
    json!({"name": tool.name, "description": tool.description, "parametersJsonSchema": tool.parameters})
}

/// Builds the content of a `functionCall` or `functionResponse`. It has an id only if the provider gave one.
fn function_object(call: &ToolCall, field: &str, value: Value) -> Value {
    let mut object = json!({"id": call.provider_id, "name": call.name, field: value});
    drop_nulls(&mut object);
    object
}

/// Returns the parts that the provider sent if they can be sent back, and rebuilds them otherwise.
fn model_parts(turn: &ModelTurn, checks_signatures: bool) -> Vec<Value> {
    let is_call = |part: &Value| part["functionCall"].is_object();
    let original = as_list(&turn.resendable()["parts"]);
    let has_same_calls = original.iter().filter(|part| is_call(part)).count() == turn.calls.len();
    let mut parts =
        if !original.is_empty() && has_same_calls { original.to_vec() } else { rebuild_turn(turn) };
    if checks_signatures
        && let Some(first_call) = parts.iter_mut().find(|part| is_call(part))
        && first_call["thoughtSignature"].is_null()
    {
        first_call["thoughtSignature"] = SKIP_SIGNATURE.into();
    }
    parts
}

fn rebuild_turn(turn: &ModelTurn) -> Vec<Value> {
    let mut parts = Vec::new();
    if let Some(text) = turn.text {
        parts.push(json!({"text": text}));
    }
    for call in &turn.calls {
        parts.push(json!({"functionCall": function_object(call, "args", call.args.clone())}));
    }
    parts
}

pub(super) fn read_payload(payload: &Value, partial: &mut PartialReply) {
    partial.set_usage(&payload["usageMetadata"]);
    if let Some(reason) = payload["promptFeedback"]["blockReason"].as_str() {
        partial.refusal = Some(format!("the prompt was blocked for {reason}"));
    }
    let candidate = &payload["candidates"][0];
    for part in as_list(&candidate["content"]["parts"]) {
        let text = if part["thought"] == true { &mut partial.reasoning } else { &mut partial.text };
        text.push_str(as_text(&part["text"]));
        let function = &part["functionCall"];
        if function.is_object() {
            let call = PartialCall::new(None, &function["id"], &function["name"]);
            let arguments = function.get("args").map_or_else(|| "{}".to_owned(), Value::to_string);
            partial.calls.push(PartialCall { arguments, ..call });
        }
        add_part(part, &mut partial.parts);
    }
    partial.set_finish_reason(&candidate["finishReason"], &["MAX_TOKENS"], REFUSAL_REASONS);
    partial.complete = partial.finish_reason.is_some();
}

/// Adds a part, and joins streamed text to the part before it. A signed part is kept as it came, even if its
/// text is empty.
fn add_part(part: &Value, parts: &mut Vec<Value>) {
    let is_plain = |part: &Value| part["text"].is_string() && part["thoughtSignature"].is_null();
    match parts.last_mut() {
        _ if is_plain(part) && part["text"] == "" => {}
        Some(last) if is_plain(part) && is_plain(last) && last["thought"] == part["thought"] => {
            append(last, "text", as_text(&part["text"]));
        }
        _ => parts.push(part.clone()),
    }
}

pub(super) fn parse_usage(raw: &Value) -> Usage {
    let count = |name: &str| raw[name].as_u64();
    // Gemini leaves out a count that is zero.
    let sum = |left, right| count(left).unwrap_or(0).saturating_add(count(right).unwrap_or(0));
    let is_reported = count("promptTokenCount").is_some();
    Usage {
        input_tokens: is_reported.then(|| sum("promptTokenCount", "toolUsePromptTokenCount")),
        output_tokens: is_reported.then(|| sum("candidatesTokenCount", "thoughtsTokenCount")),
        cached_tokens: count("cachedContentTokenCount"),
        cache_write_tokens: None,
        reasoning_tokens: count("thoughtsTokenCount"),
    }
}

//! Gemini's `generateContent`.

use events::Usage;
use serde_json::{Value, json};

use super::{SKIP_SIGNATURE, append, as_list, as_text, drop_nulls, encode_base64, extend_message};
use crate::partial_reply::{PartialCall, PartialReply};
use crate::profile::Settings;
use crate::prompt::{Content, Prompt, ToolCall, Turn};

const REFUSAL_REASONS: &[&str] =
    &["SAFETY", "RECITATION", "BLOCKLIST", "PROHIBITED_CONTENT", "SPII", "IMAGE_SAFETY"];

pub(super) fn endpoint_path(root: &str, model: &str, stream: bool) -> String {
    let has_version = ["/v1", "/v1beta", "/v1alpha"].iter().any(|version| root.ends_with(version));
    let version = if has_version { "" } else { "/v1beta" };
    let method = if stream { "streamGenerateContent" } else { "generateContent" };
    format!("{root}{version}/models/{}:{method}", model.trim_start_matches("models/"))
}

pub(super) fn build_body(settings: &Settings, prompt: &Prompt, temperature: Option<f64>) -> Value {
    let checks_signatures = !settings.model.contains("gemini-1.") && !settings.model.contains("gemini-2.");
    let mut contents = Vec::new();
    for item in &prompt.items {
        let (role, parts) = match &item.content {
            Content::Text(text) => ("user", vec![json!({"text": text})]),
            Content::Image { jpeg, .. } => {
                ("user", vec![json!({"inlineData": {"mimeType": "image/jpeg", "data": encode_base64(jpeg)}})])
            }
            Content::Turn(turn) => ("model", model_parts(turn, checks_signatures)),
            Content::ToolResult(answer) => {
                let outcome = if answer.is_error { "error" } else { "output" };
                let response = function_object(&answer.call, "response", json!({outcome: answer.text}));
                ("answers", vec![json!({"functionResponse": response})])
            }
        };
        extend_message(&mut contents, role, "parts", parts);
    }
    // The answers to a turn's calls are a user turn with nothing else in it.
    contents
        .iter_mut()
        .filter(|turn| turn["role"] == "answers")
        .for_each(|turn| turn["role"] = "user".into());
    let tools = prompt.tools.iter().map(
        |tool| json!({"name": tool.name, "description": tool.description, "parametersJsonSchema": tool.parameters}),
    );
    let forced = |name| json!({"functionCallingConfig": {"mode": "ANY", "allowedFunctionNames": [name]}});
    json!({
        "systemInstruction": prompt.system.map(|text| json!({"parts": [{"text": text}]})),
        "tools": (!prompt.tools.is_empty()).then(|| json!([{"functionDeclarations": tools.collect::<Vec<_>>()}])),
        "toolConfig": prompt.forced_tool.map(forced),
        "contents": Value::Array(contents),
        "generationConfig": {"temperature": temperature},
    })
}

/// A call or its response, with an id only where the provider gave one.
fn function_object(call: &ToolCall, field: &str, value: Value) -> Value {
    let mut function_object = json!({"id": call.provider_id, "name": call.name, field: value});
    drop_nulls(&mut function_object);
    function_object
}

fn model_parts(turn: &Turn, checks_signatures: bool) -> Vec<Value> {
    let is_call = |part: &Value| part["functionCall"].is_object();
    let mut parts = as_list(&turn.resendable()["parts"]).to_vec();
    if parts.is_empty() || parts.iter().filter(|part| is_call(part)).count() != turn.calls.len() {
        let calls = turn
            .calls
            .iter()
            .map(|call| json!({"functionCall": function_object(call, "args", call.args.clone())}));
        parts = turn.text.map(|text| json!({"text": text})).into_iter().chain(calls).collect();
    }
    if let Some(first) = parts.iter_mut().find(|part| is_call(part))
        && checks_signatures
        && first["thoughtSignature"].is_null()
    {
        first["thoughtSignature"] = SKIP_SIGNATURE.into();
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
            let (id, name) = (as_text(&function["id"]).to_owned(), as_text(&function["name"]).to_owned());
            let arguments = function.get("args").map_or_else(|| "{}".to_owned(), Value::to_string);
            partial.calls.push(PartialCall { id, name, arguments, ..PartialCall::default() });
        }
        add_part(part, &mut partial.parts);
    }
    partial.set_finish_reason(&candidate["finishReason"], &["MAX_TOKENS"], REFUSAL_REASONS);
    partial.complete = partial.finish_reason.is_some();
}

/// Joins streamed text. A signed part stays as it came, even if its text is empty.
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
    // Counts of zero are left out.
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

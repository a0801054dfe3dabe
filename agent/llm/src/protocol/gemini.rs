//! Gemini's `generateContent`.

use events::Usage;
use serde_json::{Value, json};

use super::{SKIP_SIGNATURE, append, base64, drop_nulls, extend_message, list_of, text_of};
use crate::draft::{Draft, DraftCall};
use crate::profile::Settings;
use crate::prompt::{Call, Content, Prompt, Turn};

const REFUSING: &[&str] =
    &["SAFETY", "RECITATION", "BLOCKLIST", "PROHIBITED_CONTENT", "SPII", "IMAGE_SAFETY"];

pub(super) fn path(root: &str, model: &str, stream: bool) -> String {
    let has_version = ["/v1", "/v1beta", "/v1alpha"].iter().any(|version| root.ends_with(version));
    let version = if has_version { "" } else { "/v1beta" };
    let method = if stream { "streamGenerateContent" } else { "generateContent" };
    format!("{root}{version}/models/{}:{method}", model.trim_start_matches("models/"))
}

pub(super) fn body(settings: &Settings, prompt: &Prompt, temperature: Option<f64>) -> Value {
    let checks_signatures = !settings.model.contains("gemini-1.") && !settings.model.contains("gemini-2.");
    let mut contents = Vec::new();
    for item in &prompt.items {
        let (role, parts) = match &item.content {
            Content::Text(text) => ("user", vec![json!({"text": text})]),
            Content::Image { jpeg, .. } => {
                ("user", vec![json!({"inlineData": {"mimeType": "image/jpeg", "data": base64(jpeg)}})])
            }
            Content::Turn(turn) => ("model", model_parts(turn, checks_signatures)),
            Content::Answer(answer) => {
                let outcome = if answer.is_error { "error" } else { "output" };
                let response = about(&answer.call, "response", json!({outcome: answer.text}));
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
fn about(call: &Call, field: &str, value: Value) -> Value {
    let mut about = json!({"id": call.provider_id, "name": call.name, field: value});
    drop_nulls(&mut about);
    about
}

fn model_parts(turn: &Turn, checks_signatures: bool) -> Vec<Value> {
    let is_call = |part: &Value| part["functionCall"].is_object();
    let mut parts = list_of(&turn.echo()["parts"]).to_vec();
    if parts.is_empty() || parts.iter().filter(|part| is_call(part)).count() != turn.calls.len() {
        let calls =
            turn.calls.iter().map(|call| json!({"functionCall": about(call, "args", call.args.clone())}));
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

pub(super) fn read(piece: &Value, draft: &mut Draft) {
    draft.set_usage(&piece["usageMetadata"]);
    if let Some(reason) = piece["promptFeedback"]["blockReason"].as_str() {
        draft.refusal = Some(format!("the prompt was blocked for {reason}"));
    }
    let candidate = &piece["candidates"][0];
    for part in list_of(&candidate["content"]["parts"]) {
        let text = if part["thought"] == true { &mut draft.reasoning } else { &mut draft.text };
        text.push_str(text_of(&part["text"]));
        let function = &part["functionCall"];
        if function.is_object() {
            let (id, name) = (text_of(&function["id"]).to_owned(), text_of(&function["name"]).to_owned());
            let arguments = function.get("args").map_or_else(|| "{}".to_owned(), Value::to_string);
            draft.calls.push(DraftCall { id, name, arguments, ..DraftCall::default() });
        }
        keep_part(part, &mut draft.parts);
    }
    draft.set_finish(&candidate["finishReason"], &["MAX_TOKENS"], REFUSING);
    draft.complete = draft.finish.is_some();
}

/// Joins streamed text. A signed part stays as it came, even if its text is empty.
fn keep_part(part: &Value, parts: &mut Vec<Value>) {
    let is_plain = |part: &Value| part["text"].is_string() && part["thoughtSignature"].is_null();
    match parts.last_mut() {
        _ if is_plain(part) && part["text"] == "" => {}
        Some(last) if is_plain(part) && is_plain(last) && last["thought"] == part["thought"] => {
            append(last, "text", text_of(&part["text"]));
        }
        _ => parts.push(part.clone()),
    }
}

pub(super) fn usage(raw: &Value) -> Usage {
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

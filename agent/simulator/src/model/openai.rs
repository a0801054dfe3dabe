//! OpenAI's Chat Completions API.

use serde_json::{Value, json};

use super::Request;
use super::prompt::{BlockKind, InvalidRequest, Prompt, items, string};
use super::server::{Completion, Protocol, deltas};
use super::usage::{PrefixCache, PromptPrefix, Usage};

const DONE: &str = "data: [DONE]\n\n";

pub(super) struct OpenAi;

impl Protocol for OpenAi {
    fn key(request: &Request) -> Option<&str> {
        request.headers.get("authorization")?.strip_prefix("Bearer ")
    }

    fn parse_prompt(request: &Request) -> Result<Prompt, InvalidRequest> {
        let mut prompt = Prompt::for_request(&request.body)?;
        for tool in items(&request.body["tools"]) {
            prompt.add_tool(&tool["function"], &tool["function"]["parameters"]);
        }
        let mut unanswered: Vec<&Value> = Vec::new();
        for message in items(&request.body["messages"]) {
            let kind = match string(&message["role"]) {
                "system" | "developer" => BlockKind::System,
                "user" => BlockKind::User,
                "assistant" => BlockKind::Assistant,
                "tool" => BlockKind::Result,
                role => return Err(format!("Invalid value for 'role': '{role}'").into()),
            };
            if kind == BlockKind::Result {
                let call = unanswered.iter().position(|id| **id == message["tool_call_id"]);
                unanswered.remove(call.ok_or(
                    "A message with role 'tool' must answer a preceding message with 'tool_calls'.",
                )?);
            } else if !unanswered.is_empty() {
                break;
            }
            read_content(&mut prompt, kind, message)?;
            for call in items(&message["tool_calls"]) {
                let arguments =
                    call["function"]["arguments"].as_str().ok_or("'function.arguments' must be a string.")?;
                prompt.add(BlockKind::Call, format!("{} {arguments}", call["function"]["name"]), call);
                unanswered.push(&call["id"]);
            }
        }
        match unanswered.first() {
            Some(id) => {
                Err(format!("'tool_calls' must be followed by a tool message for each id; {id} has none.")
                    .into())
            }
            None => Ok(prompt),
        }
    }

    fn count_usage(cache: &mut PrefixCache, prefixes: &[PromptPrefix]) -> Usage {
        cache.automatic(prefixes)
    }

    fn full_response(completion: &Completion) -> Value {
        let reply = &completion.reply;
        let mut message =
            json!({"role": "assistant", "content": (!reply.text.is_empty()).then_some(&reply.text)});
        if !reply.calls.is_empty() {
            message["tool_calls"] = reply
                .calls
                .iter()
                .enumerate()
                .map(|(index, call)| tool_call(completion, index, &call.arguments))
                .collect();
        }
        let choices = json!([{"index": 0, "message": message, "finish_reason": finish_reason(completion)}]);
        envelope(completion, "chat.completion", choices, usage(completion.usage))
    }

    fn events(completion: &Completion, request: &Value) -> Vec<String> {
        let event = |choices, usage| {
            format!("data: {}\n\n", envelope(completion, "chat.completion.chunk", choices, usage))
        };
        let chunk = |delta: Value, finish: Option<&str>| {
            event(json!([{"index": 0, "delta": delta, "finish_reason": finish}]), Value::Null)
        };
        let mut events = vec![chunk(json!({"role": "assistant", "content": ""}), None)];
        events
            .extend(deltas(&completion.reply.text).iter().map(|text| chunk(json!({"content": text}), None)));
        for (index, call) in completion.reply.calls.iter().enumerate() {
            let mut opening = tool_call(completion, index, "");
            opening["index"] = index.into();
            let pieces = deltas(&call.arguments)
                .into_iter()
                .map(|piece| json!({"index": index, "function": {"arguments": piece}}));
            events.extend(
                [opening].into_iter().chain(pieces).map(|call| chunk(json!({"tool_calls": [call]}), None)),
            );
        }
        events.push(chunk(json!({}), Some(finish_reason(completion))));
        if request["stream_options"]["include_usage"] == true {
            events.push(event(json!([]), usage(completion.usage)));
        }
        events.push(DONE.into());
        events
    }

    fn error(code: u16, message: &str) -> Value {
        let (kind, name) = match code {
            401 => ("invalid_request_error", Some("invalid_api_key")),
            429 => ("requests", Some("rate_limit_exceeded")),
            500.. => ("server_error", None),
            _ => ("invalid_request_error", None),
        };
        json!({"error": {"message": message, "type": kind, "param": null, "code": name}})
    }

    fn error_events(message: &str) -> String {
        format!("data: {}\n\n{DONE}", Self::error(503, message))
    }
}

fn read_content(prompt: &mut Prompt, kind: BlockKind, message: &Value) -> Result<(), InvalidRequest> {
    if let Some(text) = message["content"].as_str() {
        prompt.add(kind, text, message);
    }
    for part in items(&message["content"]) {
        match (string(&part["type"]), string(&part["image_url"]["url"]).split_once(";base64,")) {
            ("text", _) => prompt.add(kind, string(&part["text"]), part),
            ("image_url", Some((_, data))) if kind == BlockKind::User => {
                prompt.add(BlockKind::Image, data, part)
            }
            (other, _) => return Err(format!("Invalid content part '{other}' for this message.").into()),
        }
    }
    Ok(())
}

fn envelope(completion: &Completion, object: &str, choices: Value, usage: Value) -> Value {
    json!({
        "id": format!("chatcmpl-sim{}", completion.number),
        "object": object,
        "created": chrono::Utc::now().timestamp(),
        "model": completion.model,
        "choices": choices,
        "usage": usage,
    })
}

fn tool_call(completion: &Completion, index: usize, arguments: &str) -> Value {
    let function = json!({"name": completion.reply.calls[index].name, "arguments": arguments});
    json!({"id": format!("call_sim{}_{index}", completion.number), "type": "function", "function": function})
}

fn finish_reason(completion: &Completion) -> &'static str {
    if completion.reply.calls.is_empty() { "stop" } else { "tool_calls" }
}

fn usage(usage: Usage) -> Value {
    json!({
        "prompt_tokens": usage.input,
        "completion_tokens": usage.output,
        "total_tokens": usage.input + usage.output,
        "prompt_tokens_details": {"cached_tokens": usage.cache_read},
        "completion_tokens_details": {"reasoning_tokens": 0},
    })
}

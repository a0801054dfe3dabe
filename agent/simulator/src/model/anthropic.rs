//! Anthropic's Messages API.

use serde_json::{Value, json};

use super::Request;
use super::prompt::{BlockKind, InvalidRequest, Prompt, items, string};
use super::server::{Completion, Protocol, deltas};
use super::usage::{PrefixCache, PromptPrefix, Usage};

const MAX_CACHE_MARKS: usize = 4;

pub(super) struct Anthropic;

impl Protocol for Anthropic {
    fn key(request: &Request) -> Option<&str> {
        request.headers.get("x-api-key").map(String::as_str)
    }

    fn parse_prompt(Request { headers, body, .. }: &Request) -> Result<Prompt, InvalidRequest> {
        let mut prompt = Prompt::for_request(body)?;
        if !headers.contains_key("anthropic-version") {
            return Err("anthropic-version: header is required".into());
        }
        if !body["max_tokens"].is_u64() {
            return Err("max_tokens: Field required".into());
        }
        for tool in items(&body["tools"]) {
            prompt.add_tool(tool, &tool["input_schema"]);
        }
        read_content(&mut prompt, BlockKind::System, &body["system"])?;
        let mut unanswered = Vec::new();
        for message in items(&body["messages"]) {
            let kind = match string(&message["role"]) {
                "user" => BlockKind::User,
                "assistant" => BlockKind::Assistant,
                role => return Err(format!("messages: Unexpected role \"{role}\"").into()),
            };
            read_content(&mut prompt, kind, &message["content"])?;
            let ids = |kind: &str, key: &str| {
                let blocks = items(&message["content"]).iter().filter(|block| block["type"] == kind);
                let mut ids: Vec<_> = blocks.map(|block| string(&block[key])).collect();
                ids.sort_unstable();
                ids
            };
            if ids("tool_result", "tool_use_id") != unanswered {
                return Err("Each `tool_use` block must have its `tool_result` block in the next message, and no other.".into());
            }
            unanswered = ids("tool_use", "id");
        }
        if let Some(last) = prompt.blocks.last_mut() {
            last.has_cache_mark |= body["cache_control"].is_object();
        }
        match prompt.blocks.iter().filter(|block| block.has_cache_mark).count() {
            ..=MAX_CACHE_MARKS => Ok(prompt),
            marks => Err(format!(
                "A maximum of {MAX_CACHE_MARKS} blocks with cache_control may be provided. Found {marks}."
            )
            .into()),
        }
    }

    fn count_usage(cache: &mut PrefixCache, prefixes: &[PromptPrefix]) -> Usage {
        cache.marked(prefixes)
    }

    fn full_response(completion: &Completion) -> Value {
        let reply = &completion.reply;
        let mut content = Vec::new();
        if !reply.text.is_empty() {
            content.push(json!({"type": "text", "text": reply.text}));
        }
        for (index, call) in reply.calls.iter().enumerate() {
            let input = serde_json::from_str(&call.arguments).unwrap_or_else(|_| json!({}));
            content.push(tool_use(completion, index, input));
        }
        message(completion, content, Some(stop_reason(completion)), completion.usage)
    }

    fn events(completion: &Completion, _: &Value) -> Vec<String> {
        let reply = &completion.reply;
        // Each block has its opening form, the type and key of its deltas, and the content to stream.
        let mut blocks = Vec::new();
        if !reply.text.is_empty() {
            blocks.push((json!({"type": "text", "text": ""}), "text_delta", "text", &reply.text));
        }
        for (index, call) in reply.calls.iter().enumerate() {
            blocks.push((
                tool_use(completion, index, json!({})),
                "input_json_delta",
                "partial_json",
                &call.arguments,
            ));
        }
        let opening = message(
            completion,
            Vec::new(),
            None,
            Usage { output: completion.usage.output.min(1), ..completion.usage },
        );
        let mut events = vec![json!({"type": "message_start", "message": opening}), json!({"type": "ping"})];
        for (index, (block, kind, key, content)) in blocks.into_iter().enumerate() {
            events.push(json!({"type": "content_block_start", "index": index, "content_block": block}));
            let delta = |piece| json!({"type": "content_block_delta", "index": index, "delta": {"type": kind, key: piece}});
            events.extend(deltas(content).into_iter().map(delta));
            events.push(json!({"type": "content_block_stop", "index": index}));
        }
        let ending = json!({"stop_reason": stop_reason(completion), "stop_sequence": null});
        events.push(json!({"type": "message_delta", "delta": ending, "usage": usage(completion.usage)}));
        events.push(json!({"type": "message_stop"}));
        events.iter().map(event).collect()
    }

    fn error(code: u16, message: &str) -> Value {
        let kind = match code {
            401 => "authentication_error",
            403 => "permission_error",
            404 => "not_found_error",
            429 => "rate_limit_error",
            503 | 529 => "overloaded_error",
            500.. => "api_error",
            _ => "invalid_request_error",
        };
        json!({"type": "error", "error": {"type": kind, "message": message}})
    }

    fn error_events(message: &str) -> String {
        event(&Self::error(529, message))
    }
}

fn read_content(prompt: &mut Prompt, kind: BlockKind, content: &Value) -> Result<(), InvalidRequest> {
    if let Some(text) = content.as_str() {
        prompt.add(kind, text, &Value::Null);
    }
    for block in items(content) {
        match string(&block["type"]) {
            "text" if string(&block["text"]).is_empty() => {
                return Err("messages: text content blocks must be non-empty".into());
            }
            "text" => prompt.add(kind, string(&block["text"]), block),
            "image" => prompt.add(BlockKind::Image, string(&block["source"]["data"]), block),
            "tool_use" if !block["input"].is_object() => {
                return Err("tool_use.input: Input should be a valid dictionary".into());
            }
            "tool_use" => prompt.add(BlockKind::Call, format!("{} {}", block["name"], block["input"]), block),
            "tool_result" => prompt.add(BlockKind::Result, block["content"].to_string(), block),
            "thinking" | "redacted_thinking" => {}
            other => return Err(format!("messages: Unexpected content block \"{other}\"").into()),
        }
    }
    Ok(())
}

fn event(data: &Value) -> String {
    format!("event: {}\ndata: {data}\n\n", string(&data["type"]))
}

fn message(completion: &Completion, content: Vec<Value>, stop_reason: Option<&str>, used: Usage) -> Value {
    json!({
        "id": format!("msg_sim{}", completion.number),
        "type": "message",
        "role": "assistant",
        "model": completion.model,
        "content": content,
        "stop_reason": stop_reason,
        "stop_sequence": null,
        "usage": usage(used),
    })
}

fn tool_use(completion: &Completion, index: usize, input: Value) -> Value {
    let id = format!("toolu_sim{}_{index}", completion.number);
    json!({"type": "tool_use", "id": id, "name": completion.reply.calls[index].name, "input": input})
}

fn stop_reason(completion: &Completion) -> &'static str {
    if completion.reply.calls.is_empty() { "end_turn" } else { "tool_use" }
}

fn usage(usage: Usage) -> Value {
    json!({
        "input_tokens": usage.input - usage.cache_read - usage.cache_write,
        "cache_creation_input_tokens": usage.cache_write,
        "cache_read_input_tokens": usage.cache_read,
        "output_tokens": usage.output,
    })
}

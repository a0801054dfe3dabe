//! Converts a model call's prompt and reply to the messages of the GenAI conventions.

use events::{BlockKind, LlmCall, LlmReplied, PromptBlock};
use serde_json::{Value, json};

use crate::attributes::Attributes;
use crate::conventions as names;

/// Adds the prompt and the reply of `call` to `attributes`. The caller checks that content may be sent.
pub(crate) fn add_messages(attributes: Attributes, call: &LlmCall) -> Attributes {
    let (tool_definitions, blocks): (Vec<_>, Vec<_>) =
        call.prompt.iter().partition(|block| block.kind == BlockKind::Tools);
    let (system, dialogue): (Vec<_>, Vec<_>) = blocks.into_iter().partition(|block| block.role == "system");
    let input = dialogue
        .chunk_by(|left, right| left.role == right.role)
        .map(|blocks| json!({"role": blocks[0].role, "parts": to_parts(blocks)}));
    let output = match &call.reply {
        Some(reply) if !call.is_sum => vec![to_output_message(reply)],
        _ => Vec::new(),
    };
    attributes
        .with(names::SYSTEM_INSTRUCTIONS, to_json_list(to_parts(&system)))
        .with(names::TOOL_DEFINITIONS, tool_definitions.first().and_then(|block| block.text.as_deref()))
        .with(names::INPUT_MESSAGES, to_json_list(input.collect()))
        .with(names::OUTPUT_MESSAGES, to_json_list(output))
}

/// Returns `items` as JSON text, or `None` if there are none.
fn to_json_list(items: Vec<Value>) -> Option<String> {
    if items.is_empty() { None } else { Some(Value::from(items).to_string()) }
}

fn to_parts(blocks: &[&PromptBlock]) -> Vec<Value> {
    blocks.iter().map(|block| to_part(block)).collect()
}

fn to_part(block: &PromptBlock) -> Value {
    let text = block.text.as_deref().unwrap_or("");
    match block.kind {
        // The image stays in the run's folder, and the step's link to the viewer leads to it.
        BlockKind::Image => json!({"type": "text", "content": format!("[image: {text}]")}),
        BlockKind::ToolCall => {
            let call: Value = serde_json::from_str(text).unwrap_or_default();
            json!({"type": "tool_call", "name": call["name"].as_str().unwrap_or(""), "arguments": call["args"]})
        }
        BlockKind::ToolResult => json!({"type": "tool_call_response", "response": text}),
        BlockKind::Text | BlockKind::Tools => json!({"type": "text", "content": text}),
    }
}

fn to_output_message(reply: &LlmReplied) -> Value {
    let mut parts = Vec::new();
    if let Some(reasoning) = &reply.reasoning {
        parts.push(json!({"type": "reasoning", "content": reasoning}));
    }
    if let Some(text) = &reply.text {
        parts.push(json!({"type": "text", "content": text}));
    }
    for call in &reply.tool_calls {
        parts.push(
            json!({"type": "tool_call", "id": call.call_id, "name": call.name, "arguments": call.args}),
        );
    }
    let finish_reason = if reply.tool_calls.is_empty() { "stop" } else { "tool_call" };
    json!({"role": "assistant", "parts": parts, "finish_reason": finish_reason})
}

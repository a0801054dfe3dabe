//! A call's prompt and reply as the conventions' messages, for those who ask for them.

use events::{Block, BlockKind, LlmCall, LlmReplied};
use serde_json::{Value, json};

use super::attributes::Attributes;
use super::conventions as names;

pub(super) fn of_call(attributes: Attributes, call: &LlmCall) -> Attributes {
    let (tools, spoken): (Vec<_>, Vec<_>) =
        call.prompt.iter().partition(|block| block.kind == BlockKind::Tools);
    let (system, dialogue): (Vec<_>, Vec<_>) = spoken.into_iter().partition(|block| block.role == "system");
    let parts = |blocks: &[&Block]| blocks.iter().map(|block| part(block)).collect::<Vec<_>>();
    let messages = dialogue
        .chunk_by(|left, right| left.role == right.role)
        .map(|blocks| json!({"role": blocks[0].role, "parts": parts(blocks)}));
    let as_text = |items: Vec<Value>| (!items.is_empty()).then(|| Value::from(items).to_string());
    attributes
        .with(names::SYSTEM_INSTRUCTIONS, as_text(parts(&system)))
        .with(names::TOOL_DEFINITIONS, tools.first().and_then(|block| block.text.as_deref()))
        .with(names::INPUT_MESSAGES, as_text(messages.collect()))
        .with(
            names::OUTPUT_MESSAGES,
            as_text(call.reply.iter().filter(|_| !call.is_sum).map(answer).collect()),
        )
}

fn part(block: &Block) -> Value {
    let text = block.text.as_deref().unwrap_or("");
    match block.kind {
        // The picture stays in the run's folder; the step's link leads to it.
        BlockKind::Image => json!({"type": "text", "content": format!("[image: {text}]")}),
        BlockKind::ToolCall => {
            let call: Value = serde_json::from_str(text).unwrap_or_default();
            json!({"type": "tool_call", "name": call["name"].as_str().unwrap_or(""), "arguments": call["args"]})
        }
        BlockKind::ToolResult => json!({"type": "tool_call_response", "response": text}),
        BlockKind::Text | BlockKind::Tools => json!({"type": "text", "content": text}),
    }
}

fn answer(reply: &LlmReplied) -> Value {
    let words = [("reasoning", &reply.reasoning), ("text", &reply.text)];
    let words =
        words.into_iter().filter_map(|(kind, text)| Some(json!({"type": kind, "content": text.as_ref()?})));
    let calls = reply.tool_calls.iter().map(
        |call| json!({"type": "tool_call", "id": call.call_id, "name": call.name, "arguments": call.args}),
    );
    let finish_reason = if reply.tool_calls.is_empty() { "stop" } else { "tool_call" };
    json!({"role": "assistant", "parts": words.chain(calls).collect::<Vec<_>>(), "finish_reason": finish_reason})
}

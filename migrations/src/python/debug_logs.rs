//! Reads `log/*.json`, which the tool writes with `--debug`.
//!
//! These files are the only record of prompts, of failed attempts, and of the model of a run outside a suite.

use std::collections::VecDeque;

use events::{BlockKind, Problem, PromptBlock, RunFiles, Timestamp, Usage};
use serde_json_borrow::Value;

use super::side_file::{existing, items, read_object, text, time};

const FOLDER: &str = "log";

/// One attempt at a model call, as its debug log describes it.
pub(super) struct LoggedCall {
    pub ended_at: Timestamp,
    /// The kind is `chat`, `completion` or `structured`.
    pub kind: Option<String>,
    pub attempt: Option<u32>,
    pub provider: Option<String>,
    pub model: Option<String>,
    /// An image's block is empty until the step's screenshot is known.
    pub prompt: Vec<PromptBlock>,
    pub reply: Option<String>,
    pub usage: Usage,
    pub error: Option<String>,
}

/// Returns the run's logged calls in order of time.
pub(super) fn read_all(files: &RunFiles, problems: &mut Vec<Problem>) -> VecDeque<LoggedCall> {
    if files.lacks(FOLDER) {
        return VecDeque::new();
    }
    let children = files.dir().join(FOLDER).read_dir().into_iter().flatten().flatten();
    let mut names: Vec<_> = children
        .filter_map(|child| child.file_name().into_string().ok())
        .filter(|name| name.ends_with(".json") && !name.starts_with('.'))
        .collect();
    names.sort_unstable();
    let logs = names.iter().filter_map(|name| read_object(files, &format!("{FOLDER}/{name}"), problems));
    logs.filter_map(|log| parse_logged_call(log.get_value())).collect()
}

fn parse_logged_call(log: &Value) -> Option<LoggedCall> {
    let response = log.get("response");
    let error = log.get("error");
    let usage = response.get("usage_metadata");
    let mut prompt: Vec<_> =
        items(log.get("request").get("messages")).iter().flat_map(message_blocks).collect();
    if let Some(text) = log.get("request").get("prompt").as_str() {
        prompt.push(PromptBlock::new("user", BlockKind::Text, text));
    }
    Some(LoggedCall {
        ended_at: time(log.get("timestamp_iso_utc"))?,
        kind: text(log.get("kind")),
        attempt: log.get("attempt").as_u64().and_then(|attempt| attempt.try_into().ok()),
        provider: log.get("llm").get("class_name").as_str().map(super::provider_of),
        model: text(log.get("llm").get("model")),
        prompt,
        reply: text(response.get("content")).or_else(|| (!response.is_null()).then(|| response.to_string())),
        usage: Usage {
            input_tokens: usage.get("input_tokens").as_u64(),
            output_tokens: usage.get("output_tokens").as_u64(),
            cached_tokens: usage.get("input_token_details").get("cache_read").as_u64(),
            cache_write_tokens: usage.get("input_token_details").get("cache_creation").as_u64(),
            reasoning_tokens: usage.get("output_token_details").get("reasoning").as_u64(),
        },
        error: text(error).or_else(|| (!error.is_null()).then(|| error.to_string())),
    })
}

fn message_blocks(message: &Value) -> Vec<PromptBlock> {
    let (role, kind) = match message.get("role").as_str() {
        Some("system") => ("system", BlockKind::Text),
        Some("ai") => ("assistant", BlockKind::Text),
        Some("tool") => ("tool", BlockKind::ToolResult),
        _ => ("user", BlockKind::Text),
    };
    let content = message.get("content");
    let mut blocks = Vec::new();
    if let Some(text) = text(content) {
        blocks.push(PromptBlock::new(role, kind, &text));
    }
    for part in items(content) {
        let block = match part.get("text").as_str().or(part.as_str()) {
            Some(text) => PromptBlock::new(role, kind, text),
            None if part.get("type").as_str() == Some("image_url") => {
                PromptBlock::new(role, BlockKind::Image, "")
            }
            None => PromptBlock::new(role, kind, &part.to_string()),
        };
        blocks.push(PromptBlock { cache_anchor: existing(part, "cache_control").is_some(), ..block });
    }
    for call in items(message.get("tool_calls")) {
        blocks.push(PromptBlock::new(role, BlockKind::ToolCall, &call.to_string()));
    }
    blocks
}

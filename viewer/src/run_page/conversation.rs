//! The Conversation tab, which shows each message once, although every prompt repeats the earlier ones.

use std::borrow::Cow;
use std::collections::HashMap;

use events::{BlockKind, LlmCall, PromptBlock, Run, RunFiles, Step, ToolUse};
use serde_json::Value;

use crate::page::Page;
use crate::paging::Paging;
use crate::{format, urls};

const STEPS_PER_PAGE: usize = 50;
const MAX_PREVIEW_CHARS: usize = 120;

/// One message, or one tool call with its result.
pub(super) enum ConversationEntry<'a> {
    Text {
        role: &'a str,
        text: Cow<'a, str>,
    },
    /// A system prompt, the list of tools or the model's reasoning, which begins collapsed. It has a label's locale key.
    Background {
        label_key: &'static str,
        text: Cow<'a, str>,
    },
    Picture {
        role: &'a str,
        url: String,
    },
    ToolCall {
        name: Cow<'a, str>,
        arguments: Cow<'a, str>,
        result: Option<Cow<'a, str>>,
        ok: Option<bool>,
    },
    Failure(&'a str),
}

impl ConversationEntry<'_> {
    pub fn has_failed(&self) -> bool {
        matches!(self, Self::ToolCall { ok: Some(false), .. } | Self::Failure(_))
    }
}

/// Returns the start of `text`, or the names in it if it is a list of tools.
pub(super) fn preview(text: &str) -> String {
    let tools = text.starts_with('[').then(|| serde_json::from_str::<Vec<Value>>(text).ok()).flatten();
    let name_of =
        |tool: &Value| tool["name"].as_str().or(tool["function"]["name"].as_str()).map(str::to_owned);
    let names = tools.and_then(|tools| tools.iter().map(name_of).collect::<Option<Vec<_>>>());
    format::truncate(&names.map_or(Cow::from(text), |names| names.join(", ").into()), MAX_PREVIEW_CHARS)
}

/// Indents a JSON object or list, and returns any other text unchanged.
pub(super) fn indent_if_json(text: &str) -> Cow<'_, str> {
    match text.starts_with(['{', '[']).then(|| serde_json::from_str::<Value>(text)) {
        Some(Ok(value)) if text.len() > MAX_PREVIEW_CHARS => format!("{value:#}").into(),
        Some(Ok(value)) => value.to_string().into(),
        Some(Err(_)) | None => text.into(),
    }
}

/// Returns each block of the prompt, and whether the agent's `previous` prompt lacked it.
fn mark_new_blocks<'a>(call: &'a LlmCall, previous: Option<&LlmCall>) -> Vec<(&'a PromptBlock, bool)> {
    // The blocks are counted, so that a message which the user sends twice is new both times.
    let mut earlier = HashMap::<_, usize>::new();
    for block in previous.iter().flat_map(|previous| &previous.prompt) {
        *earlier.entry(block.hash.as_str()).or_default() += 1;
    }
    let mut is_new = |block: &PromptBlock| {
        earlier.get_mut(block.hash.as_str()).filter(|count| **count > 0).map(|count| *count -= 1).is_none()
    };
    call.prompt.iter().map(|block| (block, is_new(block))).collect()
}

/// Returns the entries of a prompt, each with whether the agent's `previous` prompt lacked it.
pub(super) fn prompt_entries<'a>(
    call: &'a LlmCall,
    previous: Option<&LlmCall>,
    path: &str,
) -> Vec<(ConversationEntry<'a>, bool)> {
    mark_new_blocks(call, previous)
        .into_iter()
        .map(|(block, is_new)| (block_entry(block, path), is_new))
        .collect()
}

fn block_entry<'a>(block: &'a PromptBlock, path: &str) -> ConversationEntry<'a> {
    let (role, text) = (block.role.as_str(), block.text.as_deref().unwrap_or(format::UNKNOWN));
    match block.kind {
        BlockKind::Tools => {
            ConversationEntry::Background { label_key: "conversation.tools", text: indent_if_json(text) }
        }
        BlockKind::Text if matches!(role, "system" | "developer") => {
            ConversationEntry::Background { label_key: "role.system", text: text.into() }
        }
        BlockKind::Image if RunFiles::is_plain_name(text) => {
            ConversationEntry::Picture { role, url: urls::file(path, text) }
        }
        BlockKind::ToolCall => {
            let call: Value = serde_json::from_str(text).unwrap_or_default();
            let name = call["name"].as_str().unwrap_or(format::UNKNOWN).to_owned().into();
            let arguments = indent_if_json(&call["args"].to_string()).into_owned().into();
            ConversationEntry::ToolCall { name, arguments, result: None, ok: None }
        }
        BlockKind::ToolResult => ConversationEntry::Text { role: "tool", text: indent_if_json(text) },
        BlockKind::Text | BlockKind::Image => ConversationEntry::Text { role, text: text.into() },
    }
}

/// Returns the entries of a reply. A call of a tool that has a span among `tools` is left for that span to show.
pub(super) fn reply_entries<'a>(call: &'a LlmCall, tools: &[ToolUse]) -> Vec<ConversationEntry<'a>> {
    let mut entries: Vec<_> =
        call.failure.iter().map(|failure| ConversationEntry::Failure(&failure.error)).collect();
    let Some(reply) = &call.reply else { return entries };
    let background = |text: &'a str| ConversationEntry::Background {
        label_key: "conversation.reasoning",
        text: text.into(),
    };
    entries.extend(reply.reasoning.as_deref().map(background));
    entries.extend(
        reply.text.as_deref().map(|text| ConversationEntry::Text { role: "assistant", text: text.into() }),
    );
    for asked in reply.tool_calls.iter().filter(|asked| tools.iter().all(|tool| tool.call.name != asked.name))
    {
        let arguments = indent_if_json(asked.args.as_str());
        entries.push(ConversationEntry::ToolCall {
            name: asked.name.as_str().into(),
            arguments,
            result: None,
            ok: None,
        });
    }
    entries
}

pub(super) fn tool_entry(tool: &ToolUse) -> ConversationEntry<'_> {
    ConversationEntry::ToolCall {
        name: tool.call.name.as_str().into(),
        arguments: indent_if_json(tool.call.args.as_str()),
        result: tool.outcome.as_ref().and_then(|outcome| outcome.result.as_deref()).map(indent_if_json),
        ok: tool.outcome.as_ref().and_then(|outcome| outcome.ok),
    }
}

/// What was said in one step.
pub(super) struct ConversationTurn<'a> {
    pub step: &'a Step,
    /// The step's first model call. Its role is the name of the agent.
    pub call: Option<&'a LlmCall>,
    pub entries: Vec<ConversationEntry<'a>>,
}

pub(super) struct ConversationTab<'a> {
    pub turns: Vec<ConversationTurn<'a>>,
    pub paging: Paging,
}

impl<'a> ConversationTab<'a> {
    pub fn new(run: &'a Run, path: &str, page: &Page) -> Self {
        let paging = Paging::new(page, "page", STEPS_PER_PAGE, run.steps.len());
        // Each agent has its own conversation.
        let mut latest_calls = HashMap::new();
        let mut turns = Vec::new();
        for (index, step) in run.steps[..paging.end()].iter().enumerate() {
            let mut entries = Vec::new();
            for call in &step.llm_calls {
                let previous = latest_calls.insert(&call.role, (step, call));
                if index >= paging.start() {
                    entries.extend(unseen_entries(call, previous, path));
                    entries.extend(reply_entries(call, &step.tools));
                }
            }
            if index >= paging.start() {
                entries.extend(step.tools.iter().map(tool_entry));
                turns.push(ConversationTurn { step, call: step.llm_calls.first(), entries });
            }
        }
        Self { turns, paging }
    }
}

/// Returns the parts of a prompt that the agent's previous turn has not shown as its prompt, reply or tool results.
fn unseen_entries<'a>(
    call: &'a LlmCall,
    previous: Option<(&Step, &LlmCall)>,
    path: &str,
) -> Vec<ConversationEntry<'a>> {
    let reply = previous.and_then(|(_, call)| call.reply.as_ref());
    let has_shown_reply = reply.is_some_and(|reply| reply.text.is_some() || !reply.tool_calls.is_empty());
    let mut outcomes =
        previous.iter().flat_map(|(step, _)| &step.tools).filter_map(|tool| tool.outcome.as_ref());
    let has_shown_results = outcomes.any(|outcome| outcome.result.is_some());
    let is_shown = |block: &PromptBlock| match block.kind {
        BlockKind::ToolResult => has_shown_results,
        BlockKind::Text | BlockKind::ToolCall => has_shown_reply && block.role == "assistant",
        BlockKind::Image | BlockKind::Tools => false,
    };
    let blocks = mark_new_blocks(call, previous.map(|(_, call)| call));
    blocks
        .into_iter()
        .filter(|(block, is_new)| *is_new && !is_shown(block))
        .map(|(block, _)| block_entry(block, path))
        .collect()
}

#[cfg(test)]
mod tests {
    use events::LlmReplied;

    use super::*;

    fn step_of(agent: &str, prompt: &[(&str, &str)], reply: &str) -> Step {
        let call = LlmCall {
            role: Some(agent.to_owned()),
            prompt: prompt.iter().map(|(role, text)| PromptBlock::new(role, BlockKind::Text, text)).collect(),
            reply: Some(LlmReplied { text: Some(reply.to_owned()), ..LlmReplied::default() }),
            call_id: String::new(),
            provider: None,
            model: None,
            started_at: Default::default(),
            sizes: Default::default(),
            failure: None,
            answered: 1,
            is_sum: false,
        };
        Step { llm_calls: vec![call], ..Step::default() }
    }

    #[test]
    fn each_message_of_each_agent_is_shown_once() {
        let mut run = Run::default();
        run.steps = vec![
            step_of("main", &[("user", "yes")], "one"),
            step_of("helper", &[("user", "yes")], "two"),
            step_of("main", &[("user", "yes"), ("assistant", "one"), ("user", "yes")], "three"),
        ];
        let tab = ConversationTab::new(&run, "run", &Page::at("/"));
        let texts = tab.turns.iter().flat_map(|turn| &turn.entries).map(|entry| match entry {
            ConversationEntry::Text { text, .. } => text.as_ref(),
            _ => "?",
        });
        assert_eq!(texts.collect::<Vec<_>>(), ["yes", "one", "yes", "two", "yes", "three"]);
    }
}

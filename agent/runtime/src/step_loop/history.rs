//! The history in a prompt, which is built from the recorded steps.

use device::Quoted;
use events::{AgentNoticeKind, DeviceNotice, LlmReplied, Step, ToolName};
use llm::{Message, ModelRequest};

use crate::ModelRole;
use crate::tools::{PlanArguments, ToolCall};

const NOTES_SHOWN: usize = 10;
const MAX_LINE_CHARS: usize = 500;

/// Returns how many steps are left out, and the at most `max_steps` latest steps that remain.
///
/// The window moves by a third of its length at a time, so that the start of the prompt stays cached in between.
fn window<T>(steps: &[T], max_steps: usize) -> (usize, &[T]) {
    let stride = max_steps.div_ceil(3).max(1);
    let left_out = steps.len().saturating_sub(max_steps).next_multiple_of(stride).min(steps.len());
    (left_out, &steps[left_out..])
}

fn left_out_line(left_out: usize) -> Option<String> {
    (left_out > 0).then(|| format!("(The first {left_out} steps are left out.)"))
}

fn last_reply(step: &Step, role: ModelRole) -> Option<&LlmReplied> {
    step.llm_calls
        .iter()
        .rev()
        .filter(|call| call.role.as_deref() == Some(role.as_str()))
        .find_map(|call| call.reply.as_ref())
}

pub(super) fn describe_notice(notice: &DeviceNotice) -> String {
    let text = notice.text.as_deref().map(|text| format!(": {}", Quoted(text))).unwrap_or_default();
    format!("{} in {}{text}", notice.kind, Quoted(notice.app.as_deref().unwrap_or("an app")))
}

fn describe_notices<'a>(steps: impl IntoIterator<Item = &'a Step>) -> Option<String> {
    let notices = steps.into_iter().flat_map(|step| &step.device_notices);
    let notices: Vec<_> = notices.map(|notice| describe_notice(&notice.value)).collect();
    (!notices.is_empty()).then(|| format!("(The phone showed: {}.)", notices.join("; ")))
}

/// Returns the history as a conversation: each reply, the results of its calls, and the notices around them.
pub(super) fn as_turns(steps: &[Step], max_steps: usize) -> Vec<Message> {
    let (left_out, steps) = window(steps, max_steps);
    let mut messages = Vec::new();
    messages.extend(left_out_line(left_out).map(Message::user));
    // A call that needed a new screen is in a later step, which has no reply of its own.
    for turn in steps.chunk_by(|_, next| last_reply(next, ModelRole::FastAgent).is_none()) {
        let Some(reply) = last_reply(&turn[0], ModelRole::FastAgent) else { continue };
        messages.extend(describe_notices(&turn[..1]).map(Message::user));
        // The reply answered a screen that is no longer in the prompt, so its thinking cannot be sent back.
        messages.push(Message::assistant(reply.clone(), false));
        let outcomes = turn.iter().flat_map(|step| &step.tools).filter_map(|tool| tool.outcome.as_ref());
        messages.extend(outcomes.map(|outcome| Message::ToolResult {
            call_id: outcome.call_id.clone(),
            text: outcome.result.clone().unwrap_or_default(),
            is_error: outcome.has_failed(),
        }));
        if reply.tool_calls.is_empty() {
            messages.push(Message::user("(No tool was called.)"));
        }
        messages.extend(describe_notices(&turn[1..]).map(Message::user));
    }
    messages
}

/// Returns the size of the text of `turns`, as the log stores it.
pub(super) fn text_bytes(turns: &[Message]) -> usize {
    let blocks = ModelRequest { messages: turns.to_vec(), ..ModelRequest::default() }.blocks();
    blocks.iter().filter_map(|block| block.text.as_deref()).map(str::len).sum()
}

/// Returns the history as one text for each step, for the manager and the executor.
pub(super) fn as_lines(steps: &[Step], max_steps: usize) -> Vec<String> {
    let (left_out, steps) = window(steps, max_steps);
    let mut lines = Vec::new();
    lines.extend(left_out_line(left_out));
    lines.extend((left_out + 1..).zip(steps).map(|(number, step)| describe_step(number, step)));
    lines
}

fn describe_step(number: usize, step: &Step) -> String {
    let shorten = |text: &str| text.replace('\n', " ").chars().take(MAX_LINE_CHARS).collect::<String>();
    let plan_thought = plan_in(step).and_then(|plan| plan.thought);
    let thought = plan_thought.as_deref().or(step.thought()).unwrap_or("");
    let mut lines = vec![format!("{number}. {}", shorten(thought))];
    if let Some(notices) = describe_notices([step]) {
        lines.push(shorten(&notices));
    }
    if let Some(text) = last_reply(step, ModelRole::Executor).and_then(|reply| reply.text.as_deref()) {
        lines.push(shorten(text));
    }
    for tool in &step.tools {
        let Some(outcome) = &tool.outcome else { continue };
        let mark = if outcome.has_failed() { "FAILED: " } else { "" };
        let result = shorten(outcome.result.as_deref().unwrap_or(""));
        lines.push(format!("{} {} -> {mark}{result}", tool.call.name, shorten(tool.call.args.as_str())));
    }
    lines.join("\n   ")
}

/// Returns the manager's last call of `plan` in `step`.
fn plan_in(step: &Step) -> Option<PlanArguments> {
    let calls = &last_reply(step, ModelRole::Manager)?.tool_calls;
    let call = calls.iter().rfind(|call| ToolName::parse(&call.name) == Some(ToolName::Plan))?;
    let Ok(ToolCall::Plan(plan)) = ToolCall::parse(ToolName::Plan, &call.args) else { return None };
    Some(plan)
}

/// Returns the checklist that the executor was given last.
pub(super) fn last_plan(steps: &[Step]) -> Option<&str> {
    let notices = steps.iter().flat_map(|step| &step.agent_notices);
    notices
        .rev()
        .find(|notice| notice.value.kind == AgentNoticeKind::Plan)
        .map(|notice| notice.value.text.as_str())
}

/// Returns the model's latest notes, oldest first. They are kept even when their steps have left the window.
pub(super) fn notes(steps: &[Step]) -> Vec<String> {
    let newest_first = steps.iter().rev().flat_map(|step| notes_in(step).into_iter().rev());
    let mut notes: Vec<_> = newest_first.take(NOTES_SHOWN).map(|note| format!("- {note}")).collect();
    notes.reverse();
    notes
}

fn notes_in(step: &Step) -> Vec<String> {
    let mut notes = Vec::new();
    for tool in step.tools.iter().filter(|tool| tool.call.tool() == Some(ToolName::Remember)) {
        if let Ok(ToolCall::Remember(arguments)) = ToolCall::parse(ToolName::Remember, &tool.call.args) {
            notes.push(arguments.information);
        }
    }
    notes.extend(plan_in(step).and_then(|plan| plan.note));
    notes
}

#[cfg(test)]
mod tests {
    use events::{ToolCalled, ToolReturned, ToolUse};
    use serde_json::json;

    use super::*;

    fn step_that_remembers(information: usize) -> Step {
        let args = json!({"information": information}).into();
        let call = ToolCalled { name: "remember".into(), args, ..ToolCalled::default() };
        let outcome = ToolReturned {
            call_id: "t".into(),
            ok: Some(true),
            result: Some("Noted.".into()),
            duration_ms: None,
        };
        let tool = ToolUse { started_at: Default::default(), call, outcome: Some(outcome) };
        Step { tools: vec![tool], ..Step::default() }
    }

    #[test]
    fn the_window_moves_by_a_third_at_a_time() {
        let check = |max_steps, expected: [usize; 11]| {
            let left_out: Vec<_> = (0..11).map(|count| window(&vec![(); count], max_steps).0).collect();
            assert_eq!(left_out, expected);
        };
        check(6, [0, 0, 0, 0, 0, 0, 0, 2, 2, 4, 4]);
        check(7, [0, 0, 0, 0, 0, 0, 0, 0, 3, 3, 3]);
        check(1, [0, 0, 1, 2, 3, 4, 5, 6, 7, 8, 9]);
        check(0, [0, 1, 2, 3, 4, 5, 6, 7, 8, 9, 10]);
    }

    #[test]
    fn steps_keep_their_numbers_and_notes_outlast_the_window() {
        let steps: Vec<_> = (1..=12).map(step_that_remembers).collect();
        let last = "12. \n   remember {\"information\":12} -> Noted.";
        assert_eq!(as_lines(&steps, 1), ["(The first 11 steps are left out.)", last]);
        assert_eq!(notes(&steps).join(" "), "- 3 - 4 - 5 - 6 - 7 - 8 - 9 - 10 - 11 - 12");
    }
}

//! Earlier steps for the prompt, taken from the fold.

use device::Quoted;
use events::{AgentNoticeKind, DeviceNotice, LlmReplied, Step};
use llm::Message;

use crate::Role;
use crate::tools::Arguments;

const NOTES_SHOWN: usize = 10;
const MAX_LINE_CHARS: usize = 500;

/// The steps that fit in a window of `most`, and how many came before them. The window moves a
/// third of its length at a time, so that the prompt's start stays cached in between.
fn window(steps: &[Step], most: usize) -> (usize, &[Step]) {
    let left_out =
        steps.len().saturating_sub(most).next_multiple_of(most.div_ceil(3).max(1)).min(steps.len());
    (left_out, &steps[left_out..])
}

fn left_out_line(left_out: usize) -> Option<String> {
    (left_out > 0).then(|| format!("(The first {left_out} steps are left out.)"))
}

fn last_reply(step: &Step, role: Role) -> Option<&LlmReplied> {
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

fn notices_of<'a>(steps: impl IntoIterator<Item = &'a Step>) -> Option<String> {
    let notices = steps.into_iter().flat_map(|step| &step.device_notices);
    let notices: Vec<_> = notices.map(|notice| describe_notice(&notice.what)).collect();
    (!notices.is_empty()).then(|| format!("(The phone showed: {}.)", notices.join("; ")))
}

/// Each reply, with the results of its calls and the toasts that came before and during them.
pub(super) fn as_turns(steps: &[Step], most: usize) -> Vec<Message> {
    let (left_out, steps) = window(steps, most);
    let mut messages: Vec<_> = left_out_line(left_out).map(Message::user).into_iter().collect();
    // A call that needed a new screen is in a later step, which has no reply of its own.
    for turn in steps.chunk_by(|_, next| last_reply(next, Role::FastAgent).is_none()) {
        let Some(reply) = last_reply(&turn[0], Role::FastAgent) else { continue };
        messages.extend(notices_of(&turn[..1]).map(Message::user));
        // It was given after a screen that is no longer in the prompt, so its thinking is void.
        messages.push(Message::assistant(reply.clone(), false));
        let outcomes = turn.iter().flat_map(|step| &step.tools).filter_map(|tool| tool.outcome.as_ref());
        messages.extend(outcomes.map(|outcome| Message::ToolResult {
            call_id: outcome.call_id.clone(),
            text: outcome.result.clone().unwrap_or_default(),
            is_error: !outcome.ok,
        }));
        if reply.tool_calls.is_empty() {
            messages.push(Message::user("(No tool was called.)"));
        }
        messages.extend(notices_of(&turn[1..]).map(Message::user));
    }
    messages
}

/// A text for each step, for the manager and the executor.
pub(super) fn as_lines(steps: &[Step], most: usize) -> Vec<String> {
    let (left_out, steps) = window(steps, most);
    let cut = |text: &str| text.replace('\n', " ").chars().take(MAX_LINE_CHARS).collect::<String>();
    let describe = |(number, step): (usize, &Step)| {
        let planned = plan_field(step, "thought");
        let mut line = format!("{number}. {}", cut(planned.as_deref().or(step.thought()).unwrap_or("")));
        line.extend(notices_of([step]).map(|notices| format!("\n   {}", cut(&notices))));
        if let Some(said) = last_reply(step, Role::Executor).and_then(|reply| reply.text.as_deref()) {
            line += &format!("\n   {}", cut(said));
        }
        for (call, outcome) in step.tools.iter().filter_map(|tool| Some((&tool.call, tool.outcome.as_ref()?)))
        {
            let mark = if outcome.ok { "" } else { "FAILED: " };
            line += &format!(
                "\n   {} {} -> {mark}{}",
                call.name,
                cut(call.args.as_str()),
                cut(outcome.result.as_deref().unwrap_or(""))
            );
        }
        line
    };
    left_out_line(left_out).into_iter().chain((left_out + 1..).zip(steps).map(describe)).collect()
}

fn plan_field(step: &Step, field: &str) -> Option<String> {
    let plan = last_reply(step, Role::Manager)?.tool_calls.iter().rfind(|call| call.name == "plan")?;
    plan.args.to_value()[field].as_str().filter(|text| !text.trim().is_empty()).map(str::to_owned)
}

pub(super) fn last_plan(steps: &[Step]) -> Option<&str> {
    let notices = steps.iter().flat_map(|step| &step.agent_notices);
    notices
        .rev()
        .find(|notice| notice.what.kind == AgentNoticeKind::Plan)
        .map(|notice| notice.what.text.as_str())
}

/// They outlast the window.
pub(super) fn notes(steps: &[Step]) -> Vec<String> {
    let of_step = |step: &'_ Step| {
        let remembered = step.tools.iter().filter(|tool| tool.call.name == "remember");
        let texts = remembered.filter_map(|tool| Arguments::of(&tool.call.args).words("information"));
        texts.chain(plan_field(step, "note")).collect::<Vec<_>>()
    };
    let mut notes: Vec<_> =
        steps.iter().rev().flat_map(|step| of_step(step).into_iter().rev()).take(NOTES_SHOWN).collect();
    notes.reverse();
    notes.into_iter().map(|note| format!("- {note}")).collect()
}

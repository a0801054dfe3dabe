//! Finding out whether a time limit ran out because the task was slow, or because the model or the phone was down.

use std::time::Duration;

use events::{FailureKind, Run, Timestamp, ToolName};

const MAX_MODEL_SILENCE: Duration = Duration::from_secs(60);
const MAX_PHONE_SILENCE: Duration = Duration::from_secs(10);

fn since(time: Timestamp) -> Duration {
    (chrono::Utc::now() - time).to_std().unwrap_or_default()
}

/// Returns which of the model and the phone was down when `limit` ran out, and a sentence with the evidence.
pub(super) fn find_outage(run: &Run, limit: Duration) -> Option<(FailureKind, String)> {
    let silence = |who, waited: Duration| format!("The {who} had not answered after {} s.", waited.as_secs());
    let step = run.steps.last();
    let calls = step.map_or(&[][..], |step| &step.llm_calls);
    let unanswered: Vec<_> = calls.iter().rev().take_while(|call| call.reply.is_none()).collect();
    if let Some(failure) = unanswered.iter().find_map(|call| call.failure.as_ref()) {
        return Some((FailureKind::Model, failure.error.clone()));
    }
    if let Some(latest) = unanswered.first() {
        let waited = since(latest.started_at);
        let is_down = waited > MAX_MODEL_SILENCE.min(limit / 2);
        return is_down.then(|| (FailureKind::Model, silence("model", waited)));
    }
    let last_tool = step.and_then(|step| step.tools.last()).and_then(|tool| tool.call.tool());
    let waited = since(run.last_event_at()?);
    let is_down = waited > MAX_PHONE_SILENCE && last_tool != Some(ToolName::Wait);
    is_down.then(|| (FailureKind::Device, silence("phone", waited)))
}

//! Telling a time limit that a slow task used up from one that a broken model or phone did.

use std::time::Duration;

use events::{FailureKind, Run, Timestamp};

const MAX_MODEL_SILENCE: Duration = Duration::from_secs(60);
const MAX_PHONE_SILENCE: Duration = Duration::from_secs(10);

fn since(time: Timestamp) -> Duration {
    (chrono::Utc::now() - time).to_std().unwrap_or_default()
}

/// Who was down when `limit` ran out, and the sign of it.
pub(super) fn outage_of(run: &Run, limit: Duration) -> Option<(FailureKind, String)> {
    let silence = |who, waited: Duration| format!("The {who} had not answered after {} s.", waited.as_secs());
    let step = run.steps.last();
    let calls = step.map_or(&[][..], |step| &step.llm_calls);
    let unanswered: Vec<_> = calls.iter().rev().take_while(|call| call.reply.is_none()).collect();
    if let Some(latest) = unanswered.first() {
        let failure = unanswered.iter().find_map(|call| Some(call.failure.as_ref()?.error.clone()));
        let waited =
            Some(since(latest.started_at)).filter(|waited| *waited > MAX_MODEL_SILENCE.min(limit / 2));
        return Some((FailureKind::Model, failure.or(waited.map(|waited| silence("model", waited)))?));
    }
    let is_waiting = step.and_then(|step| step.tools.last()).is_some_and(|tool| tool.call.name == "wait");
    let waited =
        Some(since(run.last_event_at()?)).filter(|waited| *waited > MAX_PHONE_SILENCE && !is_waiting)?;
    Some((FailureKind::Device, silence("phone", waited)))
}

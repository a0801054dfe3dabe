//! Derives a status and a failure kind from the tool's `success` flags and the wording of its reasons.

use events::{Body, Event, FailureKind, PhaseFinished, PhaseName, RunFinished, Status};
use serde_json_borrow::Value;

use super::side_file::text;
use super::trace::TraceEnding;

/// The places in which the tool may have written a verdict, with the most reliable first.
pub(super) struct VerdictSources<'a> {
    pub meta: Option<&'a Value<'a>>,
    /// This is the case's row of `report.json`, once the case has finished.
    pub row: Option<&'a Value<'a>>,
    pub events: &'a [Event],
    pub ending: &'a TraceEnding,
}

/// Returns the run's verdict, or `None` if the tool wrote none.
pub(super) fn find_verdict(sources: &VerdictSources) -> Option<RunFinished> {
    let (success, reason) = find_outcome(sources)?;
    let row = sources.row.unwrap_or(&Value::Null);
    if success {
        return Some(RunFinished::new(Status::Passed, reason));
    }
    if row.get("skipped").as_bool() == Some(true)
        || reason.as_deref().is_some_and(|reason| reason.starts_with("Skipped:"))
    {
        return Some(RunFinished::new(Status::Skipped, reason));
    }
    let failed_phase = finished_phases(sources.events).find(|end| !end.ok);
    let mut crash = text(row.get("error"));
    // A case that crashed has no reason of its own, so the reason of its failed phase describes the crash.
    if crash.is_none() && reason.is_none() {
        crash = failed_phase.and_then(|end| end.reason.clone());
    }
    let last_error = sources.ending.error.as_ref();
    let reason = reason.or(crash.clone()).or_else(|| last_error.map(|(_, message)| message.clone()));
    let words = reason.as_deref().unwrap_or("");
    let lost_the_phone =
        last_error.is_some_and(|(place, message)| place.ends_with(":device") && words.contains(message));

    let kind = match (kind_from_reason(words), failed_phase.map(|end| end.phase)) {
        (Some(kind), _) if kind.status() == Status::Error => kind,
        _ if lost_the_phone => FailureKind::Device,
        (_, Some(PhaseName::Setup)) => FailureKind::Setup,
        // The tool itself crashed, and its reason fits no failure kind.
        _ if crash.is_some() => return Some(RunFinished::new(Status::Error, reason)),
        (_, Some(PhaseName::Preconditions)) => FailureKind::Precondition,
        _ if words.starts_with("Precondition failed") => FailureKind::Precondition,
        (kind, _) => kind.unwrap_or(FailureKind::Expectation),
    };
    Some(RunFinished::failure(kind, reason))
}

/// Returns whether the run succeeded, and why, from the most reliable source that exists.
fn find_outcome(sources: &VerdictSources) -> Option<(bool, Option<String>)> {
    let outcome_in = |value: &Value| Some((value.get("success").as_bool()?, text(value.get("reason"))));
    if let Some(meta) = sources.meta {
        // After Ctrl-C a case has a meta.json, without an outcome.
        return outcome_in(meta.get("outcome"));
    }
    if let Some(row) = sources.row {
        return outcome_in(row);
    }
    if !sources.events.iter().any(|event| matches!(event.body, Body::PhaseStarted(_))) {
        return sources.ending.verdict.clone();
    }
    // The agent's last verdict may be about the clean-up, so a case is judged by its phases.
    let decides = |end: &&PhaseFinished| match end.phase {
        PhaseName::Test => true,
        PhaseName::Setup | PhaseName::Preconditions => !end.ok,
        PhaseName::Postconditions | PhaseName::Teardown => false,
    };
    finished_phases(sources.events).find(decides).map(|end| (end.ok, end.reason.clone()))
}

fn finished_phases(events: &[Event]) -> impl Iterator<Item = &PhaseFinished> {
    events.iter().filter_map(|event| match &event.body {
        Body::PhaseFinished(end) => Some(end),
        _ => None,
    })
}

/// Only the beginning of a reason is examined, because the rest may be the words of a model or a screen.
fn kind_from_reason(reason: &str) -> Option<FailureKind> {
    const PREFIXES: [(&str, FailureKind); 7] = [
        ("LLM call failed", FailureKind::Model),
        ("Error calling LLM", FailureKind::Model),
        ("Device disconnected", FailureKind::Device),
        ("Setup failed", FailureKind::Setup),
        ("Reached max", FailureKind::StepLimit),
        ("Aborted [", FailureKind::Stuck),
        ("Aborted: ", FailureKind::Stuck),
    ];
    let reason = ["Precondition failed: ", "Precondition crashed: "]
        .iter()
        .find_map(|prefix| reason.strip_prefix(prefix))
        .unwrap_or(reason);
    let after_step_number =
        reason.strip_prefix("step ").and_then(|rest| rest.split_once(": ")).map(|(_, rest)| rest);
    let reason = after_step_number.unwrap_or(reason);
    PREFIXES.iter().find(|(prefix, _)| reason.starts_with(prefix)).map(|(_, kind)| *kind)
}

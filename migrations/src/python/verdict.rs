//! A status and failure kind from the tool's `success` flags and the wording of its reasons.

use events::{Body, Event, FailureKind, PhaseName, RunFinished, Status};
use serde_json::Value;

use super::side_file::text;
use super::trace::Ending;

pub(super) struct Sources<'a> {
    pub meta: Option<&'a Value>,
    /// The case's row of `report.json`, once the case is over.
    pub row: Option<&'a Value>,
    pub events: &'a [Event],
    pub ending: &'a Ending,
}

/// `None` if no verdict was written.
pub(super) fn verdict(sources: &Sources) -> Option<RunFinished> {
    let (success, reason) = outcome(sources)?;
    let row = sources.row.unwrap_or(&Value::Null);
    if success {
        return Some(RunFinished::new(Status::Passed, reason));
    }
    if row["skipped"] == true || reason.as_deref().is_some_and(|reason| reason.starts_with("Skipped:")) {
        return Some(RunFinished::new(Status::Skipped, reason));
    }
    // A case that crashed has no reason of its own.
    let failed_phase = phases(sources.events).find(|(_, ok, _)| !ok);
    let crash = text(&row["error"])
        .or_else(|| failed_phase.and_then(|(.., reason)| reason.clone()).filter(|_| reason.is_none()));
    let last_error = sources.ending.error.as_ref();
    let reason = reason.or(crash.clone()).or_else(|| last_error.map(|(_, message)| message.clone()));
    let words = reason.as_deref().unwrap_or("");
    let lost_the_phone =
        last_error.is_some_and(|(place, message)| place.ends_with(":device") && words.contains(message));

    let kind = match (kind_from_words(words), failed_phase.map(|(phase, ..)| phase)) {
        (Some(kind), _) if kind.status() == Status::Error => kind,
        _ if lost_the_phone => FailureKind::Device,
        (_, Some(PhaseName::Setup)) => FailureKind::Setup,
        // The tool itself broke, for a cause that it does not name.
        _ if crash.is_some() => return Some(RunFinished::new(Status::Error, reason)),
        (_, Some(PhaseName::Preconditions)) => FailureKind::Precondition,
        _ if words.starts_with("Precondition failed") => FailureKind::Precondition,
        (kind, _) => kind.unwrap_or(FailureKind::Expectation),
    };
    Some(RunFinished::failure(kind, reason))
}

fn outcome(sources: &Sources) -> Option<(bool, Option<String>)> {
    let flagged = |value: &Value| Some((value["success"].as_bool()?, text(&value["reason"])));
    if let Some(meta) = sources.meta {
        // After Ctrl-C a case has a meta.json, without an outcome.
        return flagged(&meta["outcome"]);
    }
    if let Some(row) = sources.row {
        return flagged(row);
    }
    if !sources.events.iter().any(|event| matches!(event.body, Body::PhaseStarted(_))) {
        return sources.ending.verdict.clone();
    }
    // The last End line may be the clean-up's, so a case is judged by its phases.
    let decides = |phase, ok: bool| {
        phase == PhaseName::Test || (!ok && matches!(phase, PhaseName::Setup | PhaseName::Preconditions))
    };
    phases(sources.events)
        .find(|(phase, ok, _)| decides(*phase, *ok))
        .map(|(_, ok, reason)| (ok, reason.clone()))
}

fn phases(events: &[Event]) -> impl Iterator<Item = (PhaseName, bool, &Option<String>)> {
    events.iter().filter_map(|event| match &event.body {
        Body::PhaseFinished(finished) => Some((finished.phase, finished.ok, &finished.reason)),
        _ => None,
    })
}

/// Only the start of a reason is the tool's own; the rest may be a model's or a screen's words.
fn kind_from_words(reason: &str) -> Option<FailureKind> {
    const OPENINGS: [(&str, FailureKind); 7] = [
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
    OPENINGS.iter().find(|(opening, _)| reason.starts_with(opening)).map(|(_, kind)| *kind)
}

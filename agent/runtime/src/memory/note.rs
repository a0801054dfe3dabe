//! Writing a note from a run's events, and choosing the notes for a prompt.

use std::time::Duration;

use events::{AgentNoticeKind, PhaseName, Run, Status, Step};
use llm::{Message, ModelRequest};
use minijinja::{Value, context};

use super::MemoryError;
use super::folder::{MemoryNote, TaskKey};
use crate::ModelRole;
use crate::session::Session;
use crate::verdict::Verdict;

const WRITE_TIMEOUT: Duration = Duration::from_secs(30);
const MAX_NOTE_CHARS: usize = 1500;
const MAX_LINE_CHARS: usize = 300;
const MAX_LINES_IN_PROMPT: usize = 60;

/// Returns `text` on one line, shortened and with no `<`, so that it cannot pose as another part of a prompt.
pub(super) fn sanitize(text: &str, max_chars: usize) -> String {
    text.split_whitespace().collect::<Vec<_>>().join(" ").replace('<', "‹").chars().take(max_chars).collect()
}

/// Returns the best notes on this task for the prompt template, as the lists `worked` and `failed`.
pub(crate) fn recall(session: &Session) -> Option<Value> {
    let memory = session.setup.memory.as_ref()?;
    let notes = memory.notes_on(&session.recorder.with_run(|run| TaskKey::of(&run.started)));
    let mut notes = notes
        .inspect_err(|error| {
            session.recorder.notice(AgentNoticeKind::Warning, format!("no notes are recalled: {error}"))
        })
        .ok()?;
    let weight = |note: &MemoryNote| {
        let by_source = match note.source.as_str() {
            "feedback" => 5,
            "summary" => 4,
            _ => 1,
        };
        by_source + if note.trust == "high" { 2 } else { 0 }
    };
    notes.sort_by(|one, other| {
        weight(other).cmp(&weight(one)).then(other.created_at.total_cmp(&one.created_at))
    });
    notes.truncate(memory.top_n);
    let texts = |has_passed| {
        let matching = notes.iter().filter(|note| (note.success == Some(true)) == has_passed);
        matching.map(|note| sanitize(&note.text, MAX_NOTE_CHARS)).collect::<Vec<_>>()
    };
    (!notes.is_empty()).then(|| context!(worked => texts(true), failed => texts(false)))
}

/// Returns the steps of a goal, or of a case's test phase.
fn test_steps(run: &Run) -> impl Iterator<Item = &Step> {
    run.steps.iter().filter(|step| matches!(step.phase, None | Some(PhaseName::Test)))
}

fn describe_step(step: &Step) -> impl Iterator<Item = String> {
    let page = step.screen.as_ref().and_then(|seen| seen.value.page.as_ref().or(seen.value.app.as_ref()));
    let notices = step
        .device_notices
        .iter()
        .map(|notice| format!("{}: {}", notice.value.kind, notice.value.text.as_deref().unwrap_or("")));
    let calls = step.tools.iter().filter_map(move |tool| {
        let outcome = tool.outcome.as_ref()?;
        let args = if tool.call.into_password_field { "" } else { tool.call.args.as_str() };
        let mark = if outcome.has_failed() { "FAILED: " } else { "" };
        let result = outcome.result.as_deref().unwrap_or("");
        Some(format!("[{}] {} {args} -> {mark}{result}", page.map_or("?", String::as_str), tool.call.name))
    });
    notices.chain(calls)
}

/// Writes a note on the run, if it passed or failed. An error teaches nothing about the task, so it gets no note.
///
/// A note that cannot be written is only a warning, and does not change the verdict.
pub(crate) async fn remember(session: &Session<'_>, verdict: &Verdict) {
    let has_steps = session.recorder.with_run(|run| test_steps(run).next().is_some());
    if !matches!(verdict.status, Status::Passed | Status::Failed) || !has_steps || session.replay.is_some() {
        return;
    }
    let writing = tokio::time::timeout(WRITE_TIMEOUT, write_note(session, verdict));
    let error = match session.cancel.run_until_cancelled(writing).await {
        None | Some(Ok(Ok(()))) => return,
        Some(Ok(Err(error))) => error,
        Some(Err(_)) => MemoryError::TimedOut,
    };
    session.recorder.notice(AgentNoticeKind::Warning, format!("no note was kept: {error}"));
}

async fn write_note(session: &Session<'_>, verdict: &Verdict) -> Result<(), MemoryError> {
    let Some(memory) = &session.setup.memory else { return Ok(()) };
    let redactor = session.recorder.redactor();
    let (key, message, note) = session.recorder.with_run(|run| {
        let lines: Vec<_> = test_steps(run)
            .flat_map(describe_step)
            .map(|line| sanitize(&redactor.redact_goal(&line), MAX_LINE_CHARS))
            .collect();
        let task =
            run.started.case.as_ref().and_then(|case| case.steps.as_ref()).or(run.started.goal.as_ref());
        let message = format!(
            "<task>{}</task>\n<steps>\n{}\n</steps>\n<outcome>{}: {}</outcome>",
            sanitize(&redactor.redact_goal(task.map_or("", String::as_str)), MAX_NOTE_CHARS),
            lines[lines.len().saturating_sub(MAX_LINES_IN_PROMPT)..].join("\n"),
            verdict.status,
            sanitize(&redactor.redact_goal(&verdict.reason), MAX_NOTE_CHARS),
        );
        let went_smoothly = verdict.is_passed() && test_steps(run).all(|step| step.ok() != Some(false));
        let note = MemoryNote {
            goal: task.filter(|_| run.started.case.is_none()).map(|goal| redactor.redact_goal(goal)),
            source: "summary".to_owned(),
            success: Some(verdict.is_passed()),
            trust: if went_smoothly { "high" } else { "cautionary" }.to_owned(),
            created_at: chrono::Utc::now().timestamp_micros() as f64 / 1e6,
            app_package: run.app().map(str::to_owned),
            run_id: Some(run.started.run_uid.clone()),
            ..MemoryNote::default()
        };
        (TaskKey::of(&run.started), message, note)
    });
    let system = session.setup.prompts.plain("note.md")?;
    let request = ModelRequest { system, messages: vec![Message::user(message)], ..ModelRequest::default() };
    let reply = session.ask(ModelRole::Summarizer, &request).await?;
    let text = sanitize(&redactor.redact_goal(reply.event.text.as_deref().unwrap_or("")), MAX_NOTE_CHARS);
    if text.is_empty() {
        return Err(MemoryError::EmptyReply);
    }
    let note = MemoryNote { memory_key: key.name.clone(), text, ..note };
    tokio::task::block_in_place(|| memory.add(&key, note)).map_err(MemoryError::from)
}

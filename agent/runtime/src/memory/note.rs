//! Writing a note from a run's events, and choosing the notes for a prompt.

use std::time::Duration;

use events::{AgentNoticeKind, PhaseName, Run, Status, Step};
use llm::{Message, Request};
use minijinja::{Value, context};

use super::folder::{Note, TaskKey};
use crate::Role;
use crate::session::Session;
use crate::verdict::Verdict;

const WRITE_TIMEOUT: Duration = Duration::from_secs(30);
const MAX_NOTE_CHARS: usize = 1500;
const MAX_LINE_CHARS: usize = 300;
const MAX_LINES_IN_PROMPT: usize = 60;

/// On one line and with no `<`, so that it can pose as no other part of a prompt.
pub(super) fn sanitize(text: &str, most: usize) -> String {
    text.split_whitespace().collect::<Vec<_>>().join(" ").replace('<', "‹").chars().take(most).collect()
}

/// For the template: the best notes on this task, as `worked` and `failed`.
pub(crate) fn recall(session: &Session) -> Option<Value> {
    let memory = session.setup.memory.as_ref()?;
    let notes = memory.notes_on(&session.recorder.with_run(|run| TaskKey::of(&run.started)));
    let mut notes = notes
        .inspect_err(|error| {
            session.recorder.notice(AgentNoticeKind::Warning, format!("no notes are recalled: {error}"))
        })
        .ok()?;
    let weight = |note: &Note| {
        let of_source =
            [("feedback", 5), ("summary", 4)].into_iter().find(|(source, _)| *source == note.source);
        of_source.map_or(1, |(_, weight)| weight) + if note.trust == "high" { 2 } else { 0 }
    };
    notes.sort_by(|one, other| {
        weight(other).cmp(&weight(one)).then(other.created_at.total_cmp(&one.created_at))
    });
    notes.truncate(memory.top_n);
    let texts = |has_worked| {
        let of_outcome = notes.iter().filter(|note| (note.success == Some(true)) == has_worked);
        of_outcome.map(|note| sanitize(&note.text, MAX_NOTE_CHARS)).collect::<Vec<_>>()
    };
    (!notes.is_empty()).then(|| context!(worked => texts(true), failed => texts(false)))
}

fn own_steps(run: &Run) -> impl Iterator<Item = &Step> {
    run.steps.iter().filter(|step| matches!(step.phase, None | Some(PhaseName::Test)))
}

fn lines_of(step: &Step) -> impl Iterator<Item = String> {
    let page = step.screen.as_ref().and_then(|seen| seen.what.page.as_ref().or(seen.what.app.as_ref()));
    let notices = step
        .device_notices
        .iter()
        .map(|notice| format!("{}: {}", notice.what.kind, notice.what.text.as_deref().unwrap_or("")));
    let calls = step.tools.iter().filter_map(move |tool| {
        let outcome = tool.outcome.as_ref()?;
        let args = if tool.call.into_password_field { "" } else { tool.call.args.as_str() };
        let (mark, result) =
            (if outcome.ok { "" } else { "FAILED: " }, outcome.result.as_deref().unwrap_or(""));
        Some(format!("[{}] {} {args} -> {mark}{result}", page.map_or("?", String::as_str), tool.call.name))
    });
    notices.chain(calls)
}

/// An outage teaches nothing about the task, and a note that cannot be written changes no verdict.
pub(crate) async fn remember(session: &Session<'_>, verdict: &Verdict) {
    let has_steps = session.recorder.with_run(|run| own_steps(run).next().is_some());
    if !matches!(verdict.status, Status::Passed | Status::Failed) || !has_steps || session.replay.is_some() {
        return;
    }
    let written = session
        .cancel
        .run_until_cancelled(tokio::time::timeout(WRITE_TIMEOUT, write_note(session, verdict)))
        .await;
    if let Some(Err(why)) =
        written.map(|in_time| in_time.unwrap_or_else(|_| Err("the model took too long".to_owned())))
    {
        session.recorder.notice(AgentNoticeKind::Warning, format!("no note was kept: {why}"));
    }
}

async fn write_note(session: &Session<'_>, verdict: &Verdict) -> Result<(), String> {
    let Some(memory) = &session.setup.memory else { return Ok(()) };
    let redactor = session.recorder.redactor();
    let (key, account, note) = session.recorder.with_run(|run| {
        let lines: Vec<_> = own_steps(run)
            .flat_map(lines_of)
            .map(|line| sanitize(&redactor.goal(&line), MAX_LINE_CHARS))
            .collect();
        let task =
            run.started.case.as_ref().and_then(|case| case.steps.as_ref()).or(run.started.goal.as_ref());
        let account = format!(
            "<task>{}</task>\n<steps>\n{}\n</steps>\n<outcome>{}: {}</outcome>",
            sanitize(&redactor.goal(task.map_or("", String::as_str)), MAX_NOTE_CHARS),
            lines[lines.len().saturating_sub(MAX_LINES_IN_PROMPT)..].join("\n"),
            verdict.status,
            sanitize(&redactor.goal(&verdict.reason), MAX_NOTE_CHARS),
        );
        let went_smoothly = verdict.is_passed() && own_steps(run).all(|step| step.ok() != Some(false));
        let note = Note {
            goal: task.filter(|_| run.started.case.is_none()).map(|goal| redactor.goal(goal)),
            source: "summary".to_owned(),
            success: Some(verdict.is_passed()),
            trust: if went_smoothly { "high" } else { "cautionary" }.to_owned(),
            created_at: chrono::Utc::now().timestamp_micros() as f64 / 1e6,
            app_package: run.app().map(str::to_owned),
            run_id: Some(run.started.run_uid.clone()),
            ..Note::default()
        };
        (TaskKey::of(&run.started), account, note)
    });
    let system = session.setup.prompts.plain("note.md").map_err(|error| error.to_string())?;
    let request = Request { system, messages: vec![Message::user(account)], ..Request::default() };
    let reply = session.ask(Role::Summarizer, &request).await.map_err(|error| error.to_string())?;
    let text = sanitize(&redactor.goal(reply.event.text.as_deref().unwrap_or("")), MAX_NOTE_CHARS);
    if text.is_empty() {
        return Err("the model wrote nothing".to_owned());
    }
    let note = Note { memory_key: key.name.clone(), text, ..note };
    tokio::task::block_in_place(|| memory.add(&key, note)).map_err(|error| error.to_string())
}

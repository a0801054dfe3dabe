//! The Events tab and the Model calls tab, which are both paged lists.

use std::collections::BTreeMap;

use events::{AgentNoticeKind, Body, Event, LlmCall, PhaseName, Run};
use runs::OpenedRun;

use crate::format;
use crate::page::Page;
use crate::paging::Paging;

const ROWS_PER_PAGE: usize = 200;
const MAX_SUMMARY_CHARS: usize = 160;

/// The value of the `kind` filter for low-level device operations. They are three quarters of an older
/// log and are seldom needed, so the list hides them by default.
const LOW_LEVEL: &str = "low_level";

pub(crate) struct EventsTab {
    /// The number of events for each value of the `kind` filter.
    pub kind_counts: BTreeMap<String, usize>,
    pub rows: Vec<EventRow>,
    pub paging: Paging,
}

pub(crate) struct EventRow {
    /// The phase to show as a heading. Only the first row of each phase has it.
    pub heading: Option<PhaseName>,
    pub elapsed: String,
    pub step: Option<u32>,
    pub kind: String,
    pub summary: String,
    pub json: String,
    pub is_problem: bool,
}

pub(crate) fn is_low_level(event: &Event) -> bool {
    matches!(&event.body, Body::DeviceOp(op) if op.low_level)
}

pub(crate) fn is_error(event: &Event) -> bool {
    match &event.body {
        Body::DeviceOp(op) => !op.ok,
        Body::ToolReturned(outcome) => outcome.has_failed(),
        Body::SpanRecorded(span) => span.ok == Some(false),
        Body::LlmFailed(_) => true,
        Body::AgentNotice(notice) => notice.kind == AgentNoticeKind::Error,
        _ => false,
    }
}

impl EventsTab {
    /// Lists the events that match the `kind` parameter.
    pub fn new(opened: &OpenedRun, page: &Page) -> Self {
        let mut kind_counts = BTreeMap::new();
        let mut matching = Vec::new();
        let mut phase = None;
        for event in &opened.events {
            let kind = if is_low_level(event) { LOW_LEVEL } else { event.body.kind() };
            *kind_counts.entry(kind.to_owned()).or_insert(0) += 1;
            if let Body::PhaseStarted(started) = &event.body {
                phase = Some(started.phase);
            }
            let is_match = match page.parameter("kind") {
                "" => kind != LOW_LEVEL,
                "all" => true,
                requested => kind == requested,
            };
            if is_match {
                matching.push((phase, event));
            }
        }

        let paging = Paging::new(page, "page", ROWS_PER_PAGE, matching.len());
        let mut rows = Vec::new();
        let mut previous_phase = None;
        for &(phase, event) in paging.slice(&matching) {
            rows.push(EventRow {
                heading: if phase == previous_phase { None } else { phase },
                elapsed: format::elapsed(opened.run.started_at(), event.ts),
                step: event.step,
                kind: event.body.kind().to_owned(),
                summary: format::truncate(&summarize(event), MAX_SUMMARY_CHARS),
                json: serde_json::to_value(event).map(|value| format!("{value:#}")).unwrap_or_default(),
                is_problem: is_error(event),
            });
            previous_phase = phase;
        }
        Self { kind_counts, rows, paging }
    }
}

/// Returns an event's most important fields. A type of event that is not listed here is shown as JSON.
fn summarize(event: &Event) -> String {
    let text = |text: &Option<String>| text.clone().unwrap_or_default();
    match &event.body {
        Body::RunStarted(started) => text(&started.goal),
        Body::PhaseStarted(started) => started.phase.to_string(),
        Body::PhaseFinished(finished) => format!("{} {}", finished.phase, text(&finished.reason)),
        Body::ScreenSeen(seen) => format!("{} {}", text(&seen.app), text(&seen.page)),
        Body::LlmRequested(request) => format!("{} {}", text(&request.role), text(&request.model)),
        Body::LlmReplied(reply) => text(&reply.text),
        Body::LlmFailed(failure) => failure.error.clone(),
        Body::ToolCalled(call) => format!("{} {}", call.name, call.args.as_str()),
        Body::ToolReturned(outcome) => text(&outcome.result),
        Body::DeviceOp(op) => format!("{} {}", op.op, op.error.as_deref().unwrap_or(op.args.as_str())),
        Body::DeviceNotice(notice) => format!("{} {}", notice.kind, text(&notice.text)),
        Body::AgentNotice(notice) => format!("{} {}", notice.kind, notice.text),
        Body::RunFinished(finished) => format!("{} {}", finished.status, text(&finished.reason)),
        Body::SpanRecorded(span) => format!("{} {}", span.name, text(&span.error)),
        Body::StepStarted(_) | Body::StepFinished(_) => String::new(),
        _ => serde_json::to_string(&event.data()).unwrap_or_default(),
    }
}

pub(crate) struct CallsTab<'a> {
    /// Each call with the number of its step. The number is 0 for a call outside any step.
    pub rows: Vec<(u32, &'a LlmCall)>,
    pub paging: Paging,
}

impl<'a> CallsTab<'a> {
    pub fn new(run: &'a Run, page: &Page) -> Self {
        let calls: Vec<_> = run
            .steps_with_outside()
            .flat_map(|step| step.llm_calls.iter().map(|call| (step.number, call)))
            .collect();
        let paging = Paging::new(page, "page", ROWS_PER_PAGE, calls.len());
        Self { rows: paging.slice(&calls).to_vec(), paging }
    }
}

//! The run's events and model calls, as paged lists.

use std::collections::BTreeMap;

use events::{AgentNoticeKind, Body, Event, LlmCall, PhaseName, Run};
use runs::OpenedRun;

use crate::format;
use crate::page::{Page, Paging};

const ROWS_A_PAGE: usize = 200;

/// Three quarters of an older log, and seldom wanted, so they show only when asked for.
const LOW_LEVEL: &str = "low_level";

pub struct EventList {
    pub kinds: BTreeMap<String, usize>,
    pub rows: Vec<EventRow>,
    pub paging: Paging,
}

pub struct EventRow {
    /// The phase, on the first row of each.
    pub heading: Option<PhaseName>,
    pub offset: String,
    pub step: Option<u32>,
    pub kind: String,
    pub summary: String,
    pub json: String,
    pub is_problem: bool,
}

fn kind_of(event: &Event) -> &str {
    if matches!(&event.body, Body::DeviceOp(op) if op.low_level) { LOW_LEVEL } else { event.body.kind() }
}

pub fn is_error(event: &Event) -> bool {
    match &event.body {
        Body::DeviceOp(op) => !op.ok,
        Body::ToolReturned(outcome) => !outcome.ok,
        Body::LlmFailed(_) => true,
        Body::AgentNotice(notice) => notice.kind == AgentNoticeKind::Error,
        _ => false,
    }
}

impl EventList {
    pub fn new(opened: &OpenedRun, page: &Page) -> Self {
        let (mut kinds, mut wanted, mut phase) = (BTreeMap::new(), Vec::new(), None);
        for event in &opened.events {
            *kinds.entry(kind_of(event).to_owned()).or_insert(0) += 1;
            if let Body::PhaseStarted(started) = &event.body {
                phase = Some(started.phase);
            }
            let is_wanted = match page.parameter("kind") {
                "" => kind_of(event) != LOW_LEVEL,
                "all" => true,
                kind => kind_of(event) == kind,
            };
            wanted.extend(is_wanted.then_some((phase, event)));
        }
        let paging = Paging::new(page, "page", ROWS_A_PAGE, wanted.len());
        let mut shown_phase = None;
        let row = |&(phase, event): &(Option<PhaseName>, &Event)| EventRow {
            heading: phase.filter(|phase| shown_phase.replace(*phase) != Some(*phase)),
            offset: format::offset(opened.run.started_at(), event.ts),
            step: event.step,
            kind: event.body.kind().to_owned(),
            summary: format::shortened(&summary(event), 160),
            json: serde_json::to_value(event).map(|value| format!("{value:#}")).unwrap_or_default(),
            is_problem: is_error(event),
        };
        Self { kinds, rows: paging.of(&wanted).iter().map(row).collect(), paging }
    }
}

fn summary(event: &Event) -> String {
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
        Body::StepStarted(_) | Body::StepFinished(_) => String::new(),
        _ => serde_json::to_string(&event.data()).unwrap_or_default(),
    }
}

pub struct CallList<'a> {
    /// With the number of the step, or 0.
    pub rows: Vec<(u32, &'a LlmCall)>,
    pub paging: Paging,
}

impl<'a> CallList<'a> {
    pub fn new(run: &'a Run, page: &Page) -> Self {
        let all: Vec<_> =
            run.parts().flat_map(|step| step.llm_calls.iter().map(|call| (step.number, call))).collect();
        let paging = Paging::new(page, "page", ROWS_A_PAGE, all.len());
        Self { rows: paging.of(&all).to_vec(), paging }
    }
}

//! Translates the lines of a trace into events.
//!
//! The tool writes an operation when it ends, and names a step only after capturing its screen.
//! So operations wait in `pending` until a later line shows what they were for.

mod calls;
mod steps;

use std::collections::{HashSet, VecDeque};

use events::{
    AgentNotice, AgentNoticeKind, Body, DeviceOp, Event, Log, PhaseFinished, PhaseName, PhaseStarted,
    Problem, RunFiles, Screens, TRACE_LOG, Timestamp,
};
use serde_json_borrow::Value;

use super::debug_logs::{self, LoggedCall};
use super::device_ops::{DEVICE_LINE, PhoneFacts};
use super::line::{LineFields, TraceLine};
use steps::{OpenStep, ScreenFile, StepEnd, seq_of};

/// A line of details is matched only with this many of the latest events, which keeps a long step fast.
const MAX_EVENTS_SEARCHED: usize = 64;

/// An event that later lines may still add to.
struct PendingEvent<'a> {
    ts: Timestamp,
    step: Option<u32>,
    body: Body,
    extra: LineFields<'a>,
}

/// A device operation whose step or tool call is not known yet.
struct PendingOp<'a> {
    started_at: Timestamp,
    ended_at: Timestamp,
    op: DeviceOp,
    extra: LineFields<'a>,
}

impl<'a> PendingOp<'a> {
    fn into_draft(self, step: Option<u32>) -> PendingEvent<'a> {
        PendingEvent { ts: self.ended_at, step, body: Body::DeviceOp(self.op), extra: self.extra }
    }
}

/// What the trace says about how the run ended.
#[derive(Default)]
pub(super) struct TraceEnding {
    /// This is the last verdict that an agent gave, as its success and its reason.
    pub verdict: Option<(bool, Option<String>)>,
    /// These are the `where` and the `message` of the last `ErrorEvent`.
    pub error: Option<(String, String)>,
}

pub(super) struct TranslatedTrace {
    /// The events are numbered from 1, to leave room for `run_started`.
    pub events: Vec<Event>,
    pub screens: Screens,
    pub phone: PhoneFacts,
    pub ending: TraceEnding,
}

pub(super) struct TraceTranslator<'a> {
    files: &'a RunFiles,
    /// This JSON object has a case's configured model for each role.
    models: &'a Value<'a>,
    problems: &'a mut Vec<Problem>,
    phone: PhoneFacts,
    logged_calls: VecDeque<LoggedCall>,
    drafts: Vec<PendingEvent<'a>>,
    screens: Screens,
    pending: Vec<PendingOp<'a>>,
    /// At this time the agent announced a step whose screen has not appeared in the trace yet.
    announced_at: Option<Timestamp>,
    /// The fields of a context line are kept here for the model request that follows it.
    context: LineFields<'a>,
    step: Option<OpenStep>,
    step_count: u32,
    id_count: u32,
    /// This is the latest time so far. A line that has no time gets it.
    clock: Timestamp,
    ending: TraceEnding,
    unknown_kinds: HashSet<String>,
    /// The prompt blocks with these hashes have been stored with their text already.
    stored_blocks: HashSet<String>,
}

impl<'a> TraceTranslator<'a> {
    pub fn new(
        files: &'a RunFiles,
        models: &'a Value<'a>,
        phone: PhoneFacts,
        start: Timestamp,
        problems: &'a mut Vec<Problem>,
    ) -> Self {
        Self {
            logged_calls: debug_logs::read_all(files, problems),
            files,
            models,
            problems,
            phone,
            drafts: Vec::new(),
            screens: Screens::new(),
            pending: Vec::new(),
            announced_at: None,
            context: LineFields::default(),
            step: None,
            step_count: 0,
            id_count: 0,
            clock: start,
            ending: TraceEnding::default(),
            unknown_kinds: HashSet::new(),
            stored_blocks: HashSet::new(),
        }
    }

    /// A step that is still open at the last line counts as finished if `ended_normally`, and as cut off
    /// otherwise.
    pub fn translate(mut self, lines: Vec<TraceLine<'a>>, ended_normally: bool) -> TranslatedTrace {
        self.drafts.reserve(lines.len() + lines.len() / 4);
        for line in lines {
            self.add_line(line);
        }
        self.flush_logged_calls(None);
        self.end_step(if ended_normally { StepEnd::AtLastEvent } else { StepEnd::CutOff });
        let events =
            self.drafts.into_iter().enumerate().map(|(position, PendingEvent { ts, step, body, extra })| {
                Event { seq: seq_of(position), ts, step, body, extra: extra.into_json() }
            });
        TranslatedTrace {
            events: events.collect(),
            screens: self.screens,
            phone: self.phone,
            ending: self.ending,
        }
    }

    fn add_line(&mut self, TraceLine { number, kind, time, mut fields, .. }: TraceLine<'a>) {
        let ts = time.unwrap_or(self.clock);
        self.clock = self.clock.max(ts);
        match &*kind {
            DEVICE_LINE => self.add_device_line(ts, fields),
            "DeviceStateRef" => self.add_screen_file(ScreenFile::Text, fields),
            "ScreenshotRef" => self.add_screen_file(ScreenFile::Screenshot, fields),
            "FastAgentInputEvent" => {
                self.announced_at = Some(ts);
                self.context.merge(fields);
            }
            "ManagerContextEvent" | "ExecutorContextEvent" => self.context.merge(fields),
            "FastAgentResponseEvent" => self.add_response(ts, "fast_agent", "thought", fields),
            "ManagerResponseEvent" => self.add_response(ts, "manager", "response", fields),
            "ExecutorResponseEvent" => self.add_response(ts, "executor", "response", fields),
            "FastAgentToolCallEvent" | "ExecutorActionEvent" => {
                self.add_details(ts, fields, |body| matches!(body, Body::LlmReplied(_)));
            }
            "ManagerPlanDetailsEvent" => self.add_plan(ts, fields),
            "ToolExecutionEvent" => self.add_tool_call(ts, fields),
            "FastAgentOutputEvent" | "ExecutorActionResultEvent" => {
                self.add_details(ts, fields, |body| matches!(body, Body::ToolReturned(_)));
            }
            "FastAgentEndEvent" => {
                self.ending.verdict = fields.peek("success").map(|success| (success, fields.peek("reason")));
                self.flush_logged_calls(Some(ts));
                self.end_step(StepEnd::At(ts));
                self.add_notice(ts, AgentNoticeKind::End, fields.take_text("reason"), fields);
            }
            "PhaseStartEvent" | "PhaseEndEvent" if phase_of(&fields).is_some() => {
                self.add_phase(ts, kind == "PhaseStartEvent", fields)
            }
            "StructuredFailureEvent" => {
                self.add_notice(ts, AgentNoticeKind::Stuck, fields.take_text("conclusion"), fields)
            }
            "ActiveInterventionEvent" => {
                self.add_notice(ts, AgentNoticeKind::Relaunch, fields.take_text("reason"), fields)
            }
            "HilogDroppedEvent" => {
                self.add_notice(ts, AgentNoticeKind::LogDropped, fields.take_text("reason"), fields)
            }
            "ExternalUserMessageAppliedEvent" => {
                self.add_notice(ts, AgentNoticeKind::MessageApplied, None, fields)
            }
            "ExternalUserMessageDroppedEvent" => {
                self.add_notice(ts, AgentNoticeKind::MessageDropped, fields.take_text("reason"), fields)
            }
            "ErrorEvent" => {
                let message = fields.take_text("message");
                self.ending.error = fields.peek("where").zip(message.clone());
                self.add_notice(ts, AgentNoticeKind::Error, message, fields);
            }
            _ => self.add_unknown(ts, number, &kind, fields),
        }
    }

    fn add_device_line(&mut self, started_at: Timestamp, mut fields: LineFields<'a>) {
        let Some(mut op) = self.phone.parse_operation(&mut fields) else { return };
        let ended_at =
            events::millis_before(started_at, op.duration_ms.map(|duration| -duration.clamp(0.0, 1e9)));
        self.clock = self.clock.max(ended_at);
        if !op.low_level {
            op.call_id = Some(self.new_id("op"));
            let mut last_process = None;
            let since_last_op = self.pending.iter_mut().rev().take_while(|earlier| earlier.op.low_level);
            for process in since_last_op.filter(|process| process.started_at >= started_at) {
                process.op.parent.clone_from(&op.call_id);
                last_process.get_or_insert(&process.op);
            }
            // A read can recover from a failed process, but an action has failed if its last process did.
            if let Some(failed) = last_process.filter(|process| op.acts && op.ok && !process.ok) {
                op.ok = false;
                op.error.clone_from(&failed.error);
            }
        }
        self.pending.push(PendingOp { started_at, ended_at, op, extra: fields });
    }

    fn add_phase(&mut self, ts: Timestamp, starts: bool, mut fields: LineFields<'a>) {
        let Some(phase) = phase_of(&fields) else { return };
        fields.take_raw("phase");
        self.flush_logged_calls(Some(ts));
        self.end_step(StepEnd::AtLastEvent);
        let body = if starts {
            Body::PhaseStarted(PhaseStarted { phase })
        } else {
            Body::PhaseFinished(PhaseFinished {
                phase,
                ok: fields.take("success").unwrap_or(false),
                reason: fields.take_text("reason"),
            })
        };
        self.push(ts, body, fields);
    }

    fn add_notice(
        &mut self,
        ts: Timestamp,
        kind: AgentNoticeKind,
        text: Option<String>,
        extra: LineFields<'a>,
    ) {
        self.push(ts, Body::AgentNotice(AgentNotice { kind, text: text.unwrap_or_default() }), extra);
    }

    /// Merges a line's fields into the latest event of this step that `is_subject` accepts, or else adds a
    /// notice.
    fn add_details(&mut self, ts: Timestamp, mut fields: LineFields<'a>, is_subject: fn(&Body) -> bool) {
        let step = self.step_number();
        let recent = self.drafts.iter_mut().rev().take(MAX_EVENTS_SEARCHED);
        match recent.take_while(|draft| draft.step == step).find(|draft| is_subject(&draft.body)) {
            Some(subject) => subject.extra.merge(fields),
            None => {
                let text = ["error", "summary", "output"].into_iter().find_map(|key| fields.take_text(key));
                self.add_notice(ts, AgentNoticeKind::Result, text, fields);
            }
        }
    }

    fn add_unknown(&mut self, ts: Timestamp, number: usize, kind: &str, fields: LineFields<'a>) {
        if self.unknown_kinds.insert(kind.to_owned()) {
            self.problems.push(Log::unknown_type(TRACE_LOG, number, kind));
        }
        let fields = fields.into_json().and_then(|json| json.parse()).unwrap_or_default();
        self.push(ts, Body::Unknown { kind: kind.to_owned(), fields }, LineFields::default());
    }

    /// Adds a draft to the current step, and returns its position.
    fn push(&mut self, ts: Timestamp, body: Body, extra: LineFields<'a>) -> usize {
        self.drafts.push(PendingEvent { ts, step: self.step_number(), body, extra });
        self.drafts.len() - 1
    }

    /// Moves the first `count` pending operations into the current step.
    fn add_ops(&mut self, count: usize) {
        let step = self.step_number();
        self.drafts.extend(self.pending.drain(..count).map(|pending| pending.into_draft(step)));
    }

    fn flush_pending_ops(&mut self) {
        self.add_ops(self.pending.len());
    }

    fn new_id(&mut self, prefix: &str) -> String {
        self.id_count += 1;
        [prefix, itoa::Buffer::new().format(self.id_count)].concat()
    }
}

fn phase_of(fields: &LineFields) -> Option<PhaseName> {
    let is_test = fields.peek::<&str>("phase") == Some("test_execution");
    if is_test { Some(PhaseName::Test) } else { fields.peek("phase") }
}

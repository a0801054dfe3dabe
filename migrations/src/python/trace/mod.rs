//! From a trace's lines to events.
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
use serde_json::Value;

use super::debug_logs::{self, LoggedCall};
use super::device_ops::{DEVICE_LINE, Phone};
use super::line::{Fields, Line};
use steps::{OpenStep, ScreenFile};

struct Draft<'a> {
    ts: Timestamp,
    step: Option<u32>,
    body: Body,
    extra: Fields<'a>,
}

struct PendingOp<'a> {
    started_at: Timestamp,
    ended_at: Timestamp,
    op: DeviceOp,
    extra: Fields<'a>,
}

/// What the trace says of how the run ended.
#[derive(Default)]
pub(super) struct Ending {
    /// The last verdict of an agent: success and reason.
    pub verdict: Option<(bool, Option<String>)>,
    /// The `where` of the last `ErrorEvent`, and its message.
    pub error: Option<(String, String)>,
}

pub(super) struct Translated {
    /// Numbered from 1, to leave room for `run_started`.
    pub events: Vec<Event>,
    pub screens: Screens,
    pub phone: Phone,
    pub ending: Ending,
}

pub(super) struct Translator<'a> {
    files: &'a RunFiles,
    /// A case's configured model for each role.
    models: &'a Value,
    problems: &'a mut Vec<Problem>,
    phone: Phone,
    logged_calls: VecDeque<LoggedCall>,
    drafts: Vec<Draft<'a>>,
    screens: Screens,
    pending: Vec<PendingOp<'a>>,
    /// When the agent announced a step whose screen has not come yet.
    announced_at: Option<Timestamp>,
    /// The fields of a context line, kept for the request that follows.
    context: Fields<'a>,
    step: Option<OpenStep>,
    steps_begun: u32,
    ids_given: u32,
    /// The latest time seen, for lines that have none.
    clock: Timestamp,
    ending: Ending,
    unknown_kinds: HashSet<String>,
    stored_blocks: HashSet<String>,
}

impl<'a> Translator<'a> {
    pub fn new(
        files: &'a RunFiles,
        models: &'a Value,
        phone: Phone,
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
            context: Fields::default(),
            step: None,
            steps_begun: 0,
            ids_given: 0,
            clock: start,
            ending: Ending::default(),
            unknown_kinds: HashSet::new(),
            stored_blocks: HashSet::new(),
        }
    }

    /// `ended_normally` says whether a step that is still open at the last line was finished.
    pub fn translate(mut self, lines: Vec<Line<'a>>, ended_normally: bool) -> Translated {
        self.drafts.reserve(lines.len() + lines.len() / 4);
        lines.into_iter().for_each(|line| self.line(line));
        self.unmatched_logged_calls(None);
        self.leave_step(ended_normally.then_some(None));
        let events = (1..).zip(self.drafts).map(|(seq, Draft { ts, step, body, extra })| Event {
            seq,
            ts,
            step,
            body,
            extra: extra.into_json(),
        });
        Translated { events: events.collect(), screens: self.screens, phone: self.phone, ending: self.ending }
    }

    fn line(&mut self, Line { number, kind, time, mut fields, .. }: Line<'a>) {
        let ts = time.unwrap_or(self.clock);
        self.clock = self.clock.max(ts);
        match &*kind {
            DEVICE_LINE => self.device_line(ts, fields),
            "DeviceStateRef" => self.screen_file(ScreenFile::Text, fields),
            "ScreenshotRef" => self.screen_file(ScreenFile::Screenshot, fields),
            "FastAgentInputEvent" => {
                self.announced_at = Some(ts);
                self.context.absorb(fields);
            }
            "ManagerContextEvent" | "ExecutorContextEvent" => self.context.absorb(fields),
            "FastAgentResponseEvent" => self.response(ts, "fast_agent", "thought", fields),
            "ManagerResponseEvent" => self.response(ts, "manager", "response", fields),
            "ExecutorResponseEvent" => self.response(ts, "executor", "response", fields),
            "FastAgentToolCallEvent" | "ExecutorActionEvent" => {
                self.elaborate(ts, fields, |body| matches!(body, Body::LlmReplied(_)));
            }
            "ManagerPlanDetailsEvent" => self.plan(ts, fields),
            "ToolExecutionEvent" => self.tool(ts, fields),
            "FastAgentOutputEvent" | "ExecutorActionResultEvent" => {
                self.elaborate(ts, fields, |body| matches!(body, Body::ToolReturned(_)));
            }
            "FastAgentEndEvent" => {
                self.ending.verdict = fields.peek("success").map(|success| (success, fields.peek("reason")));
                self.unmatched_logged_calls(Some(ts));
                self.leave_step(Some(Some(ts)));
                self.notice(ts, AgentNoticeKind::End, fields.take_text("reason"), fields);
            }
            "PhaseStartEvent" | "PhaseEndEvent" if phase_of(&fields).is_some() => {
                self.phase(ts, kind == "PhaseStartEvent", fields)
            }
            "StructuredFailureEvent" => {
                self.notice(ts, AgentNoticeKind::Stuck, fields.take_text("conclusion"), fields)
            }
            "ActiveInterventionEvent" => {
                self.notice(ts, AgentNoticeKind::Relaunch, fields.take_text("reason"), fields)
            }
            "HilogDroppedEvent" => {
                self.notice(ts, AgentNoticeKind::LogDropped, fields.take_text("reason"), fields)
            }
            "ExternalUserMessageAppliedEvent" => {
                self.notice(ts, AgentNoticeKind::MessageApplied, None, fields)
            }
            "ExternalUserMessageDroppedEvent" => {
                self.notice(ts, AgentNoticeKind::MessageDropped, fields.take_text("reason"), fields)
            }
            "ErrorEvent" => {
                let message = fields.take_text("message");
                self.ending.error = fields.peek("where").zip(message.clone());
                self.notice(ts, AgentNoticeKind::Error, message, fields);
            }
            _ => self.unknown(ts, number, &kind, fields),
        }
    }

    fn device_line(&mut self, started_at: Timestamp, mut fields: Fields<'a>) {
        let Some(mut op) = self.phone.operation(&mut fields) else { return };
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
            // A read falls back to other commands, but an action's last process is the action.
            if let Some(failed) = last_process.filter(|process| op.acts && op.ok && !process.ok) {
                (op.ok, op.error) = (false, failed.error.clone());
            }
        }
        self.pending.push(PendingOp { started_at, ended_at, op, extra: fields });
    }

    fn phase(&mut self, ts: Timestamp, starts: bool, mut fields: Fields<'a>) {
        let Some(phase) = phase_of(&fields) else { return };
        fields.take_raw("phase");
        self.unmatched_logged_calls(Some(ts));
        self.leave_step(Some(None));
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

    fn notice(&mut self, ts: Timestamp, kind: AgentNoticeKind, text: Option<String>, extra: Fields<'a>) {
        self.push(ts, Body::AgentNotice(AgentNotice { kind, text: text.unwrap_or_default() }), extra);
    }

    /// Gives a line's fields to the event of this step that it tells more of.
    fn elaborate(&mut self, ts: Timestamp, mut fields: Fields<'a>, is_subject: fn(&Body) -> bool) {
        let step = self.step_number();
        match self
            .drafts
            .iter_mut()
            .rev()
            .take_while(|draft| draft.step == step)
            .take(64)
            .find(|draft| is_subject(&draft.body))
        {
            Some(subject) => subject.extra.absorb(fields),
            None => {
                let text = ["error", "summary", "output"].into_iter().find_map(|key| fields.take_text(key));
                self.notice(ts, AgentNoticeKind::Result, text, fields);
            }
        }
    }

    fn unknown(&mut self, ts: Timestamp, number: usize, kind: &str, fields: Fields<'a>) {
        if self.unknown_kinds.insert(kind.to_owned()) {
            self.problems.push(Log::unknown_type(TRACE_LOG, number, kind));
        }
        let fields = fields.into_json().and_then(|json| json.parse()).unwrap_or_default();
        self.push(ts, Body::Unknown { kind: kind.to_owned(), fields }, Fields::default());
    }

    /// Returns the position of the draft.
    fn push(&mut self, ts: Timestamp, body: Body, extra: Fields<'a>) -> usize {
        self.drafts.push(Draft { ts, step: self.step_number(), body, extra });
        self.drafts.len() - 1
    }

    fn place(&mut self, ops: impl IntoIterator<Item = PendingOp<'a>>) {
        for PendingOp { ended_at, op, extra, .. } in ops {
            self.push(ended_at, Body::DeviceOp(op), extra);
        }
    }

    fn place_pending(&mut self) {
        let ops = std::mem::take(&mut self.pending);
        self.place(ops);
    }

    fn new_id(&mut self, prefix: &str) -> String {
        self.ids_given += 1;
        format!("{prefix}{}", self.ids_given)
    }
}

fn phase_of(fields: &Fields) -> Option<PhaseName> {
    let is_test = fields.peek::<&str>("phase") == Some("test_execution");
    if is_test { Some(PhaseName::Test) } else { fields.peek("phase") }
}

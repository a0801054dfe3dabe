//! Folding a run's events.

use std::collections::HashMap;
use std::sync::Arc;

use crate::{
    AgentNotice, AgentNoticeKind, Basis, Body, Event, FailureKind, LlmCall, LlmReplied, LlmRequested,
    PhaseFinished, PhaseName, RunFinished, RunStarted, ScreenSeen, Status, Step, Timed, Timestamp, ToolUse,
    Totals, millis_before,
};

/// The launcher, which most runs pass through and none is about.
pub const LAUNCHER: &str = "com.ohos.sceneboard";

#[derive(Clone, Debug, PartialEq)]
pub struct Phase {
    pub name: PhaseName,
    pub started_at: Timestamp,
    pub finished: Option<Timed<PhaseFinished>>,
}

/// All that a run's events add up to. It can be read after any event.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Run {
    pub started: RunStarted,
    pub finished: Option<RunFinished>,
    pub phases: Vec<Phase>,
    /// In order of number.
    pub steps: Vec<Step>,
    /// What happened before, between and after the steps.
    pub outside_steps: Step,
    /// The screen after the last action.
    pub final_screen: Option<Timed<ScreenSeen>>,
    /// How many steps it had each time that it was resumed.
    pub resumed_after: Vec<usize>,
    /// Its writer is alive. The log cannot tell; whoever opens it asks the lock.
    pub is_live: bool,
    /// The earliest and latest time of any event.
    span: Option<(Timestamp, Timestamp)>,
    block_texts: HashMap<String, Arc<str>>,
}

impl Run {
    pub fn fold<'a>(events: impl IntoIterator<Item = &'a Event>) -> Self {
        let mut run = Self::default();
        events.into_iter().for_each(|event| run.apply(event));
        run
    }

    pub fn apply(&mut self, event: &Event) {
        self.apply_body(event);
        if !self.started.is_untimed {
            let (first, last) = self.span.get_or_insert((event.ts, event.ts));
            (*first, *last) = (event.ts.min(*first), event.ts.max(*last));
        }
    }

    fn apply_body(&mut self, event: &Event) {
        match &event.body {
            Body::RunStarted(started) => self.started = (**started).clone(),
            Body::RunResumed(resumed) => {
                self.finished = None;
                self.resumed_after.push(self.steps.len());
                self.started.device = resumed.device.clone().or(self.started.device.take());
            }
            Body::RunFinished(finished) => {
                self.finished = Some(finished.clone()).filter(|end| end.status != Status::Running)
            }
            Body::PhaseStarted(started) => {
                self.phases.push(Phase { name: started.phase, started_at: event.ts, finished: None })
            }
            Body::PhaseFinished(finished) => {
                if let Some(phase) = self.phases.iter_mut().rfind(|phase| phase.name == finished.phase) {
                    phase.finished = Some(timed(event, None, finished));
                }
            }
            Body::StepStarted(started) => self.step_of(event).name.clone_from(&started.name),
            Body::SkillPending(pending) => {
                let text = pending.state.as_ref().map_or("", |state| state.as_str()).to_owned();
                self.step_of(event).agent_notices.push(timed(
                    event,
                    None,
                    &AgentNotice { kind: AgentNoticeKind::Pending, text },
                ));
            }
            Body::StepFinished(finished) => {
                let step = self.step_of(event);
                step.duration_ms = finished.duration_ms.or(Some(millis_between(step.started_at, event.ts)));
            }
            Body::ScreenSeen(seen) => {
                let seen = timed(event, seen.duration_ms, &**seen);
                let step = self.step_of(event);
                if event.step.is_some() && step.tools.is_empty() {
                    step.screen = Some(seen);
                    self.final_screen = None;
                } else {
                    self.final_screen = Some(seen);
                }
            }
            Body::LlmRequested(request) => {
                let call = self.call_from(request, event.ts);
                self.step_of(event).llm_calls.push(call);
            }
            Body::LlmReplied(reply) => {
                let call = self.attempt_ended_by(event, &reply.call_id, reply.duration_ms);
                (call.reply, call.answered) = (Some((**reply).clone()), 1);
            }
            Body::LlmFailed(failure) => {
                self.attempt_ended_by(event, &failure.call_id, failure.duration_ms).failure =
                    Some((**failure).clone());
            }
            Body::UsageAdjusted(sum) => {
                let reply = Some(LlmReplied { usage: sum.usage, ..LlmReplied::default() });
                let mut calls = self.steps.iter().flat_map(|step| &step.llm_calls);
                let like = calls
                    .find(|call| call.role == sum.role)
                    .map(|call| (call.provider.clone(), call.model.clone()));
                let (provider, model) = like.unwrap_or_default();
                let request =
                    LlmRequested { role: sum.role.clone(), provider, model, ..LlmRequested::default() };
                let call = LlmCall {
                    reply,
                    answered: sum.calls,
                    is_sum: true,
                    ..self.call_from(&request, event.ts)
                };
                self.step_of(event).llm_calls.push(call);
            }
            Body::ToolCalled(call) => {
                self.step_of(event).tools.push(ToolUse {
                    started_at: event.ts,
                    call: (**call).clone(),
                    outcome: None,
                });
            }
            Body::ToolReturned(outcome) => {
                if let Some(tool) =
                    self.step_of(event).tools.iter_mut().rfind(|tool| tool.call.call_id == outcome.call_id)
                {
                    tool.outcome = Some(outcome.clone());
                }
            }
            Body::DeviceOp(op) if op.low_level => {}
            Body::DeviceOp(op) => self.step_of(event).device_ops.push(timed(event, op.duration_ms, op)),
            Body::DeviceNotice(notice) => self.step_of(event).device_notices.push(timed(event, None, notice)),
            Body::AgentNotice(notice) => self.step_of(event).agent_notices.push(timed(event, None, notice)),
            Body::CheckpointJudged(judged) => {
                self.step_of(event).checkpoints.push(timed(event, None, judged))
            }
            Body::SuiteStarted(_)
            | Body::CaseAssigned(_)
            | Body::CaseFinished(_)
            | Body::DeviceRetired(_)
            | Body::SuiteFinished(_)
            | Body::NoteAdded(_)
            | Body::Unknown { .. } => {}
        }
    }

    /// Any event begins its step, so a lost `step_started` loses nothing else.
    fn step_of(&mut self, event: &Event) -> &mut Step {
        let Some(number) = event.step else { return &mut self.outside_steps };
        let position =
            self.steps.binary_search_by_key(&number, |step| step.number).unwrap_or_else(|position| {
                let phase =
                    self.phases.last().filter(|phase| phase.finished.is_none()).map(|phase| phase.name);
                self.steps.insert(position, Step { number, phase, started_at: event.ts, ..Step::default() });
                position
            });
        &mut self.steps[position]
    }

    fn call_from(&mut self, request: &LlmRequested, started_at: Timestamp) -> LlmCall {
        let LlmRequested { call_id, role, provider, model, mut prompt, .. } = request.clone();
        for block in &mut prompt {
            match &block.text {
                Some(text) => _ = self.block_texts.insert(block.hash.clone(), text.clone()),
                None => block.text = self.block_texts.get(&block.hash).cloned(),
            }
        }
        LlmCall {
            call_id,
            role,
            provider,
            model,
            started_at,
            prompt,
            reply: None,
            failure: None,
            answered: 0,
            is_sum: false,
        }
    }

    /// The open attempt at `call_id`; a retry, or a reply whose request was lost, gets a new one.
    fn attempt_ended_by(&mut self, event: &Event, call_id: &str, duration_ms: Option<f64>) -> &mut LlmCall {
        let started_at = millis_before(event.ts, duration_ms);
        let blank = self
            .call_from(&LlmRequested { call_id: call_id.to_owned(), ..LlmRequested::default() }, started_at);
        let calls = &mut self.step_of(event).llm_calls;
        let attempt = match calls.iter().rposition(|call| call.call_id == call_id) {
            Some(open) if calls[open].reply.is_none() && calls[open].failure.is_none() => {
                return &mut calls[open];
            }
            Some(earlier) => {
                LlmCall { started_at, reply: None, failure: None, answered: 0, ..calls[earlier].clone() }
            }
            None => blank,
        };
        calls.push_mut(attempt)
    }

    pub fn status(&self) -> Status {
        match &self.finished {
            Some(finished) => finished.status,
            None if self.is_live => Status::Running,
            None => Status::Interrupted,
        }
    }

    pub fn failure_kind(&self) -> Option<FailureKind> {
        self.finished.as_ref()?.failure_kind
    }

    pub fn reason(&self) -> Option<&str> {
        self.finished.as_ref()?.reason.as_deref()
    }

    pub fn started_at(&self) -> Option<Timestamp> {
        self.span.map(|(first, _)| first)
    }

    /// `time`, which is that of one of its events, unless its source has no times.
    pub fn known_time(&self, time: Timestamp) -> Option<Timestamp> {
        self.span.map(|_| time)
    }

    pub fn last_event_at(&self) -> Option<Timestamp> {
        self.span.map(|(_, last)| last)
    }

    /// Of a run that did not finish, the time to its last event.
    pub fn duration_ms(&self) -> Option<f64> {
        let measured = self.finished.as_ref().and_then(|finished| finished.duration_ms);
        measured.or(self.span.map(|(first, last)| millis_between(first, last)))
    }

    pub fn step(&self, number: u32) -> Option<&Step> {
        self.steps
            .binary_search_by_key(&number, |step| step.number)
            .ok()
            .map(|position| &self.steps[position])
    }

    /// The steps, then what happened outside them.
    pub fn steps_with_outside(&self) -> impl Iterator<Item = &Step> {
        self.steps.iter().chain([&self.outside_steps])
    }

    pub fn totals(&self) -> Totals {
        Totals::of(self.steps_with_outside().flat_map(|step| &step.llm_calls))
    }

    /// Where a replay has stopped so far, and what the agent did from there.
    pub fn changes_healed(&self) -> Option<String> {
        self.started.replay_of.as_ref()?;
        let notices = self.steps_with_outside().flat_map(|step| &step.agent_notices).map(|notice| &notice.value);
        let changes: Vec<_> = notices
            .filter(|notice| notice.kind == AgentNoticeKind::Healed)
            .map(|notice| notice.text.as_str())
            .collect();
        (!changes.is_empty()).then(|| changes.join(" "))
    }

    /// Those changes, if it passed.
    pub fn healed(&self) -> Option<String> {
        self.changes_healed().filter(|_| self.status() == Status::Passed)
    }

    /// Of a replay that passed: its original's tokens, less its own.
    pub fn saved_tokens(&self) -> Option<i64> {
        let original = self.started.replay_of.as_ref().filter(|_| self.status() == Status::Passed)?;
        original.tokens?.checked_signed_diff(self.totals().tokens()?)
    }

    /// Returns the weakest basis among the judgements of a run that passed.
    pub fn pass_basis(&self) -> Option<Basis> {
        if self.status() != Status::Passed {
            return None;
        }
        // A checkpoint that was judged again counts by its last judgement.
        let judgements = self.steps_with_outside().flat_map(|step| &step.checkpoints).map(|judged| &judged.value);
        let latest: HashMap<_, _> = judgements.map(|judged| (&judged.checkpoint, judged.basis())).collect();
        let without_checkpoints = if self.started.replay_of.is_some() && self.changes_healed().is_none() {
            Some(Basis::Rule)
        } else {
            (self.totals().llm_calls > 0).then_some(Basis::Model)
        };
        latest.into_values().max().or(without_checkpoints)
    }

    pub fn tool_calls(&self) -> usize {
        self.steps_with_outside().map(|step| step.tools.len()).sum()
    }

    pub fn device_actions(&self) -> usize {
        self.steps_with_outside().flat_map(|step| &step.device_ops).filter(|op| op.value.acts).count()
    }

    pub fn model(&self) -> Option<&str> {
        let called = self.steps_with_outside().flat_map(|step| &step.llm_calls).find_map(|call| call.model.as_deref());
        called.or(self.started.model.as_deref())
    }

    /// The app under test, else the last one seen besides the launcher.
    pub fn app(&self) -> Option<&str> {
        let screens = self.steps.iter().filter_map(|step| step.screen.as_ref()).chain(&self.final_screen);
        let mut seen = screens.filter_map(|screen| screen.value.app.as_deref());
        self.started.app.as_deref().or_else(|| seen.rfind(|app| *app != LAUNCHER))
    }

    pub fn app_version(&self) -> Option<&str> {
        let app = self.app()?;
        let screens = self.steps.iter().filter_map(|step| step.screen.as_ref()).chain(&self.final_screen);
        let mut of_app = screens.filter(|screen| screen.value.app.as_deref() == Some(app));
        self.started
            .app_version
            .as_deref()
            .or_else(|| of_app.find_map(|screen| screen.value.app_version.as_deref()))
    }

    /// The first phase that failed, unless the verdict stood regardless.
    pub fn failed_phase(&self) -> Option<PhaseName> {
        let failed = self
            .phases
            .iter()
            .find(|phase| phase.finished.as_ref().is_some_and(|finished| !finished.value.ok));
        failed.filter(|_| matches!(self.status(), Status::Failed | Status::Error)).map(|phase| phase.name)
    }

    /// The step that the verdict rests on: the last before any cleaning up.
    pub fn deciding_step(&self) -> Option<&Step> {
        // A plan's steps overlap, so the one that went wrong need not be the last.
        let went_wrong = |step: &&Step| {
            step.name.is_some()
                && (step.ok() == Some(false)
                    || step.agent_notices.iter().any(|notice| notice.value.kind == AgentNoticeKind::Error))
        };
        if matches!(self.status(), Status::Failed | Status::Error)
            && self.failed_phase().is_none_or(|phase| phase == PhaseName::Postconditions)
        {
            let since_resuming = &self.steps[self.resumed_after.last().copied().unwrap_or(0)..];
            if let Some(step) = since_resuming.iter().find(went_wrong) {
                return Some(step);
            }
        }
        let cleans_up =
            |step: &&Step| matches!(step.phase, Some(PhaseName::Postconditions | PhaseName::Teardown));
        self.steps.iter().rfind(|step| !cleans_up(step)).or(self.steps.last())
    }
}

fn timed<T: Clone>(event: &Event, duration_ms: Option<f64>, what: &T) -> Timed<T> {
    Timed { seq: event.seq, at: millis_before(event.ts, duration_ms), value: what.clone() }
}

pub(super) fn millis_between(start: Timestamp, end: Timestamp) -> f64 {
    (end - start).num_microseconds().map_or(f64::MAX, |micros| micros as f64 / 1000.0)
}

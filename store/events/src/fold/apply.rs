//! Builds a [`Run`] from its events, one event at a time.

use super::run::millis_between;
use crate::{
    AgentNotice, AgentNoticeKind, Body, Event, LlmCall, LlmReplied, LlmRequested, Phase, Run, ScreenSeen,
    Status, Step, Timed, Timestamp, ToolUse, UsageAdjusted, millis_before,
};

impl Run {
    /// Builds a run by applying each of `events` in order. Missing events are tolerated.
    pub fn fold<'a>(events: impl IntoIterator<Item = &'a Event>) -> Self {
        let mut run = Self::default();
        for event in events {
            run.apply(event);
        }
        run
    }

    /// Updates the run with its next event.
    pub fn apply(&mut self, event: &Event) {
        self.apply_body(event);
        if !self.started.is_untimed {
            let (first, last) = self.time_range.unwrap_or((event.ts, event.ts));
            self.time_range = Some((first.min(event.ts), last.max(event.ts)));
        }
    }

    fn apply_body(&mut self, event: &Event) {
        match &event.body {
            Body::RunStarted(started) => self.started = (**started).clone(),
            Body::RunResumed(resumed) => {
                self.finished = None;
                self.resumed_after.push(self.steps.len());
                if resumed.device.is_some() {
                    self.started.device.clone_from(&resumed.device);
                }
            }
            Body::RunFinished(finished) => {
                self.finished = (finished.status != Status::Running).then(|| finished.clone());
            }
            Body::PhaseStarted(started) => {
                self.phases.push(Phase { name: started.phase, started_at: event.ts, finished: None });
            }
            Body::PhaseFinished(finished) => {
                if let Some(phase) = self.phases.iter_mut().rfind(|phase| phase.name == finished.phase) {
                    phase.finished = Some(timed(event, None, finished));
                }
            }
            Body::StepStarted(started) => self.step_of(event).name.clone_from(&started.name),
            Body::StepFinished(finished) => {
                let step = self.step_of(event);
                step.duration_ms = finished.duration_ms.or(Some(millis_between(step.started_at, event.ts)));
            }
            Body::ScreenSeen(seen) => self.apply_screen(event, seen),
            Body::LlmRequested(request) => {
                let call = self.new_call(request, event.ts);
                push_compactly(&mut self.step_of(event).llm_calls, call);
            }
            Body::LlmReplied(reply) => {
                let attempt = self.attempt_ended_by(event, &reply.call_id, reply.duration_ms);
                attempt.reply = Some((**reply).clone());
                attempt.answered = 1;
            }
            Body::LlmFailed(failure) => {
                let attempt = self.attempt_ended_by(event, &failure.call_id, failure.duration_ms);
                attempt.failure = Some((**failure).clone());
            }
            Body::UsageAdjusted(sum) => self.apply_usage_sum(event, sum),
            Body::ToolCalled(call) => {
                let tool = ToolUse { started_at: event.ts, call: (**call).clone(), outcome: None };
                push_compactly(&mut self.step_of(event).tools, tool);
            }
            Body::ToolReturned(outcome) => {
                let tools = &mut self.step_of(event).tools;
                if let Some(tool) = tools.iter_mut().rfind(|tool| tool.call.call_id == outcome.call_id) {
                    tool.outcome = Some(outcome.clone());
                }
            }
            Body::SkillPending(pending) => {
                let text = pending.state.as_ref().map_or("", |state| state.as_str()).to_owned();
                let notice = AgentNotice { kind: AgentNoticeKind::Pending, text };
                self.step_of(event).agent_notices.push(timed(event, None, &notice));
            }
            Body::DeviceOp(op) if op.low_level => {}
            Body::DeviceOp(op) => self.step_of(event).device_ops.push(timed(event, op.duration_ms, op)),
            Body::DeviceNotice(notice) => self.step_of(event).device_notices.push(timed(event, None, notice)),
            Body::AgentNotice(notice) => self.step_of(event).agent_notices.push(timed(event, None, notice)),
            Body::CheckpointJudged(judged) => {
                self.step_of(event).checkpoints.push(timed(event, None, judged))
            }
            Body::SpanRecorded(span) => self.spans.push(timed(event, span.duration_ms, &**span)),
            Body::SuiteStarted(_)
            | Body::CaseAssigned(_)
            | Body::CaseFinished(_)
            | Body::DeviceRetired(_)
            | Body::SuiteFinished(_)
            | Body::NoteAdded(_)
            | Body::Unknown { .. } => {}
        }
    }

    /// A screen before a step's tool calls is the one that the step acts on. Any other is the final screen so far.
    fn apply_screen(&mut self, event: &Event, seen: &ScreenSeen) {
        let seen = timed(event, seen.duration_ms, seen);
        let step = self.step_of(event);
        if event.step.is_some() && step.tools.is_empty() {
            step.screen = Some(seen);
            self.final_screen = None;
        } else {
            self.final_screen = Some(seen);
        }
    }

    /// Adds one call that stands for the whole sum. It takes its model from the first call with the same role.
    fn apply_usage_sum(&mut self, event: &Event, sum: &UsageAdjusted) {
        let similar = self.steps.iter().flat_map(|step| &step.llm_calls).find(|call| call.role == sum.role);
        let request = LlmRequested {
            role: sum.role.clone(),
            provider: similar.and_then(|call| call.provider.clone()),
            model: similar.and_then(|call| call.model.clone()),
            ..LlmRequested::default()
        };
        let reply = Some(LlmReplied { usage: sum.usage, ..LlmReplied::default() });
        let call = LlmCall { reply, answered: sum.calls, is_sum: true, ..self.new_call(&request, event.ts) };
        self.step_of(event).llm_calls.push(call);
    }

    /// Returns the step that `event` belongs to. Any event creates its step, so a lost `step_started` does no harm.
    fn step_of(&mut self, event: &Event) -> &mut Step {
        let Some(number) = event.step else { return &mut self.outside_steps };
        match self.steps.binary_search_by_key(&number, |step| step.number) {
            Ok(position) => &mut self.steps[position],
            Err(position) => {
                let phase =
                    self.phases.last().filter(|phase| phase.finished.is_none()).map(|phase| phase.name);
                self.steps.insert(position, Step { number, phase, started_at: event.ts, ..Step::default() });
                &mut self.steps[position]
            }
        }
    }

    /// Creates an unanswered call, and fills in the texts of its prompt that the log stored in earlier events.
    fn new_call(&mut self, request: &LlmRequested, started_at: Timestamp) -> LlmCall {
        let LlmRequested { call_id, role, provider, model, mut prompt, sizes, .. } = request.clone();
        for block in &mut prompt {
            if let Some(text) = &block.text {
                self.block_texts.insert(block.hash.clone(), text.clone());
            } else {
                block.text = self.block_texts.get(&block.hash).cloned();
            }
        }
        LlmCall {
            call_id,
            role,
            provider,
            model,
            started_at,
            prompt,
            sizes,
            reply: None,
            failure: None,
            answered: 0,
            is_sum: false,
        }
    }

    /// Returns the unanswered attempt at `call_id`. A retry, or a reply whose request is lost, gets a new attempt.
    fn attempt_ended_by(&mut self, event: &Event, call_id: &str, duration_ms: Option<f64>) -> &mut LlmCall {
        let started_at = || millis_before(event.ts, duration_ms);
        let calls = &self.step_of(event).llm_calls;
        let attempt = match calls.iter().rposition(|call| call.call_id == call_id) {
            Some(open) if calls[open].reply.is_none() && calls[open].failure.is_none() => {
                return &mut self.step_of(event).llm_calls[open];
            }
            Some(earlier) => LlmCall {
                started_at: started_at(),
                reply: None,
                failure: None,
                answered: 0,
                ..calls[earlier].clone()
            },
            None => {
                let lost_request = LlmRequested { call_id: call_id.to_owned(), ..LlmRequested::default() };
                self.new_call(&lost_request, started_at())
            }
        };
        self.step_of(event).llm_calls.push_mut(attempt)
    }
}

/// Most steps have one model call and one tool call. Both are large, and `push` would make room for four.
fn push_compactly<T>(items: &mut Vec<T>, item: T) {
    if items.is_empty() {
        items.reserve_exact(1);
    }
    items.push(item);
}

fn timed<T: Clone>(event: &Event, duration_ms: Option<f64>, value: &T) -> Timed<T> {
    Timed { seq: event.seq, at: millis_before(event.ts, duration_ms), value: value.clone() }
}

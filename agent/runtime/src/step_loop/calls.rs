//! Running the calls of one reply in order, until one of them fails.

use std::time::Instant;

use device::{Perception, Quoted};
use events::{Body, ToolCalled, ToolName, ToolReturned};
use llm::{Reply, Tool};

use super::{StepLoop, WasteCause, WastedStep};
use crate::record::millis_since;
use crate::screen_observer::RecordedScreen;
use crate::secrets::has_placeholder;
use crate::tools::{
    ParsedCall, PhoneCall, ResolvedTarget, ToolCall, ToolError, ToolSelection, ToolTarget, resolve_target,
};
use crate::verdict::{UntilVerdict, Verdict};

/// The outcome of a call that worked.
pub(super) struct ToolOutput {
    /// The result that the model is given.
    pub text: String,
    /// The verdict, if the call ends the task.
    pub verdict: Option<Verdict>,
}

impl ToolOutput {
    pub fn new(text: impl Into<String>) -> Self {
        Self { text: text.into(), verdict: None }
    }
}

/// Where a list of calls came from, which decides the tools that they may use.
pub(super) struct CallOrigin<'a> {
    /// The id of the model call that the reply answers.
    pub reply_id: &'a str,
    pub selection: ToolSelection<'a>,
    /// The tools and skills that the request listed.
    pub listed: &'a [Tool],
}

impl CallOrigin<'_> {
    fn check_accepted(&self, call: &ParsedCall) -> Result<(), ToolError> {
        let name = &call.request.name;
        let is_listed = self.listed.iter().any(|tool| tool.name == *name);
        if is_listed || call.tool.is_some_and(|tool| self.selection.accepts(tool)) {
            return Ok(());
        }
        let names: Vec<_> = self.listed.iter().map(|tool| tool.name.as_str()).collect();
        Err(ToolError::Invalid(format!("there is no tool {}; use one of {}", Quoted(name), names.join(", "))))
    }
}

/// What is known about the screen while the calls of one reply run.
pub(super) struct ReplyScreens<'a> {
    /// The screen that the model was shown.
    pub shown: &'a RecordedScreen,
    /// An earlier call of the reply has acted on the phone, so the model has not seen the current screen.
    pub has_acted: bool,
    /// The screen on which the reply's last action was made, if that was not `shown`.
    pub acted_on: Option<Perception>,
    /// The screen after the reply's last action, if a call has needed it to be recorded.
    pub recorded: Option<RecordedScreen>,
}

impl StepLoop<'_> {
    /// Parses the calls of `reply`, and redacts each password that they would type on `shown`.
    ///
    /// Every reply that may type passes through here once, because the log has all its calls, even those that never run.
    pub(super) fn parse_and_redact(&self, reply: &Reply, shown: &RecordedScreen) -> Vec<ParsedCall> {
        let calls: Vec<_> = reply.runnable_calls().iter().map(ParsedCall::new).collect();
        for call in calls.iter().filter(|call| call.is_typing()) {
            if let Ok(target) = resolve_target(call, &shown.perception, None, self.session.setup.settings.aim)
            {
                self.redact_typed_password(call, &target);
            }
        }
        calls
    }

    fn redact_typed_password(&self, call: &ParsedCall, target: &ResolvedTarget) {
        if target.into_password_field
            && let Some(text) = &call.typed_text
        {
            self.session.recorder.redact_password(text);
        }
    }

    /// Runs `calls`. The step is wasted if not even the first of them could be carried out.
    pub(super) async fn run_calls(
        &mut self,
        calls: &[ParsedCall],
        origin: &CallOrigin<'_>,
        shown: &RecordedScreen,
    ) -> UntilVerdict<Option<WastedStep>> {
        let mut screens = ReplyScreens { shown, has_acted: false, acted_on: None, recorded: None };
        for (position, call) in calls.iter().enumerate() {
            let remaining = &calls[position..];
            if !remaining.iter().any(ParsedCall::is_typing) {
                self.session.recorder.release();
            }
            if screens.has_acted && screens.recorded.is_none() && self.needs_recorded_screen(call, &screens) {
                screens.recorded = Some(self.begin_step_within_reply(remaining).await?);
            }
            let (culprit, reason) = match self.run_and_record(call, origin, &mut screens).await {
                Ok(ToolOutput { verdict: None, .. }) => {
                    if call.may_change_the_screen() {
                        screens.has_acted = true;
                        screens.recorded = None;
                    }
                    continue;
                }
                Ok(ToolOutput { verdict: Some(verdict), .. }) | Err(ToolError::Fatal(verdict)) => {
                    return Err(verdict);
                }
                Err(ToolError::Refused(_)) => break,
                Err(ToolError::Invalid(reason) | ToolError::OutsideScreen(reason)) => {
                    (WasteCause::Model, reason)
                }
                Err(ToolError::Device(reason)) => (WasteCause::Device, reason),
            };
            return Ok(if position == 0 { Some(WastedStep { culprit, reason }) } else { None });
        }
        Ok(None)
    }

    /// Returns true if the call taps a text or has a checkpoint checked, because a replay needs that screen.
    fn needs_recorded_screen(&self, call: &ParsedCall, screens: &ReplyScreens) -> bool {
        if let Some(ToolCall::Checkpoint(arguments)) = call.valid_call() {
            return self.checkpoint_to_check_unseen(arguments, screens).is_some();
        }
        matches!(call.target(), Some(ToolTarget::Text(_)))
    }

    /// Begins a step that has no model call and does not count against the step limit.
    ///
    /// Ending the current step writes the reply to the log. What the `remaining` calls will type may be a password, so
    /// it is redacted in that reply.
    async fn begin_step_within_reply(&mut self, remaining: &[ParsedCall]) -> UntilVerdict<RecordedScreen> {
        let recorder = self.session.recorder;
        let texts = remaining.iter().filter_map(|call| call.typed_text.clone());
        recorder.redact_in_held_reply(texts.filter(|text| !has_placeholder(text)));
        recorder.finish_step();
        recorder.begin_step();
        let screen = self.session.observer.observe().await?;
        if let Some(case) = &mut self.task.case {
            case.check_notices(&screen.notices)?;
        }
        Ok(screen)
    }

    /// Returns the current screen if `call` needs it and it may differ from those in `screens`.
    async fn refresh_screen(
        &mut self,
        call: &ParsedCall,
        screens: &ReplyScreens<'_>,
    ) -> UntilVerdict<Option<Perception>> {
        let observer = &self.session.observer;
        let last_read = if call.target().is_some() { self.last_read.take() } else { None };
        if screens.recorded.is_some() {
            return Ok(None);
        }
        if screens.has_acted && call.may_change_the_screen() {
            return Ok(Some(observer.capture_unrecorded().await?));
        }
        match last_read {
            Some(last_read) => last_read.current(observer).await,
            None => Ok(None),
        }
    }

    async fn run_and_record(
        &mut self,
        call: &ParsedCall,
        origin: &CallOrigin<'_>,
        screens: &mut ReplyScreens<'_>,
    ) -> Result<ToolOutput, ToolError> {
        let began = Instant::now();
        let session = self.session;
        let request = &call.request;
        let refreshed = self.refresh_screen(call, screens).await?;
        if call.is_typing() {
            session.recorder.hold();
        }
        let shown = &screens.shown.perception;
        let now = refreshed.as_ref().or(screens.recorded.as_ref().map(|screen| &screen.perception));
        let target = origin
            .check_accepted(call)
            .and_then(|()| resolve_target(call, shown, now, session.setup.settings.aim));
        if let Ok(target) = &target {
            self.redact_typed_password(call, target);
        }
        let skill = session.skill_tools().find(|skill| skill.name == request.name);
        session.recorder.emit(Body::ToolCalled(Box::new(ToolCalled {
            call_id: request.call_id.clone(),
            parent: Some(origin.reply_id.to_owned()),
            name: request.name.clone(),
            args: request.args.clone(),
            target: target.as_ref().ok().and_then(|target| target.element.clone()),
            into_password_field: target.as_ref().is_ok_and(|target| target.into_password_field),
            skill: skill.as_ref().map(|skill| skill.label()),
        })));

        session.recorder.set_open_call(Some(request.call_id.clone()));
        let outcome = match (target, &skill, &call.call) {
            (Err(error), ..) => Err(error),
            (Ok(_), Some(skill), _) => {
                session.call_skill_as_tool(skill, request.args.to_value()).await.map(ToolOutput::new)
            }
            (Ok(_), None, Some(Err(error))) => Err(error.into()),
            (Ok(target), None, Some(Ok(ToolCall::Phone(phone_call)))) => {
                let outcome = self.act(call, phone_call, &target, shown, now.unwrap_or(shown)).await;
                screens.acted_on = now.cloned();
                outcome
            }
            // The history reads the note from the log.
            (Ok(_), None, Some(Ok(ToolCall::Remember(_)))) => Ok(ToolOutput::new("Noted.")),
            (Ok(_), None, Some(Ok(ToolCall::Checkpoint(arguments)))) => {
                self.judge_checkpoint(arguments, screens).await
            }
            (Ok(_), None, Some(Ok(ToolCall::Complete(arguments)))) => self.complete(arguments, screens).await,
            // A plan is never run as a call, and a skill may have been removed since the request listed it.
            (Ok(_), None, Some(Ok(ToolCall::Plan(_))) | None) => {
                Err(ToolError::Invalid(format!("`{}` is not an action on the phone", request.name)))
            }
        };
        if matches!(outcome, Err(ToolError::OutsideScreen(_))) && call.is_tap() {
            self.taps.note_point_outside_the_screen();
        }
        session.recorder.set_open_call(None);
        session.recorder.emit(Body::ToolReturned(ToolReturned {
            call_id: request.call_id.clone(),
            ok: Some(outcome.is_ok()),
            result: Some(outcome.as_ref().map_or_else(ToolError::text, |output| &output.text).to_owned()),
            duration_ms: Some(millis_since(began)),
        }));
        outcome
    }

    async fn act(
        &mut self,
        call: &ParsedCall,
        phone_call: &PhoneCall,
        target: &ResolvedTarget,
        shown: &Perception,
        now: &Perception,
    ) -> Result<ToolOutput, ToolError> {
        // This comes first, because an action that fails may still have changed the screen.
        if let Some(case) = &mut self.task.case {
            let step = self.session.recorder.step_count() as u32;
            case.checkpoints.before_action(step, call.tool == Some(ToolName::Wait));
        }
        let result = phone_call.execute(self.session, target, shown, now).await?;
        if let Some(case) = &mut self.task.case {
            case.note_action(call.tool);
        }
        if call.is_tap() {
            self.taps.note_tap(target.is_by_position, target.element.as_ref());
        } else {
            self.taps.note_other_action();
        }
        Ok(ToolOutput::new(result))
    }
}

//! Running the calls of one reply, in order, until one fails.

use std::time::Instant;

use device::Perception;
use events::{Body, FailureKind, ToolCalled, ToolRequest, ToolReturned};
use llm::Tool;

use super::{StepLoop, WastedStep};
use crate::record::millis_since;
use crate::screen_observer::RecordedScreen;
use crate::tools::{Arguments, ResolvedTarget, ToolError, aim, execute, is_a_tap, is_typing};
use crate::verdict::{UntilVerdict, Verdict};

fn is_on_the_phone(name: &str) -> bool {
    !matches!(name, "remember" | "checkpoint" | "complete")
}

/// Returns true for a tool whose effect depends on what lies under the finger.
fn is_aimed(name: &str) -> bool {
    is_a_tap(name) || is_typing(name) || matches!(name, "swipe" | "drag" | "pinch_zoom")
}

/// What a call that worked tells the model, and the verdict if it gave one.
pub(super) type Done = (String, Option<Verdict>);

/// The screens of one reply.
pub(super) struct ReplyScreens<'a> {
    /// The one that the model was shown.
    pub shown: &'a RecordedScreen,
    /// An earlier call of the reply has acted on the phone, so the model has not seen the screen as it is now.
    pub has_acted: bool,
    /// The screen on which the reply's last action was made, if that was not `shown`.
    pub acted_on: Option<Perception>,
    /// The screen after the reply's last action, if a call has needed it on record.
    pub recorded: Option<RecordedScreen>,
}

impl StepLoop<'_> {
    /// Returns why the step was wasted, if not even its first call could be carried out.
    pub(super) async fn run_calls(
        &mut self,
        calls: &[ToolRequest],
        reply_id: &str,
        offered: &[Tool],
        shown: &RecordedScreen,
    ) -> UntilVerdict<Option<WastedStep>> {
        self.hide_passwords_in(calls, shown);
        let mut screens = ReplyScreens { shown, has_acted: false, acted_on: None, recorded: None };
        for (position, call) in calls.iter().enumerate() {
            let typing: Vec<_> = calls[position..].iter().filter(|later| is_typing(&later.name)).collect();
            if typing.is_empty() {
                self.session.recorder.release();
            }
            if screens.has_acted && screens.recorded.is_none() && self.needs_a_recorded_screen(call, &screens)
            {
                screens.recorded = Some(self.begin_step_within_a_reply(&typing).await?);
            }
            let wasted = |blames, why| Ok((position == 0).then_some(WastedStep { blames, why }));
            match self.run_and_record(call, reply_id, offered, &mut screens).await {
                Ok((_, None)) if is_on_the_phone(&call.name) => {
                    (screens.has_acted, screens.recorded) = (true, None)
                }
                Ok((_, None)) => {}
                Ok((_, Some(verdict))) | Err(ToolError::Fatal(verdict)) => return Err(verdict),
                Err(ToolError::Invalid(why) | ToolError::OutsideScreen(why)) => {
                    return wasted(FailureKind::Model, why);
                }
                Err(ToolError::Device(why)) => return wasted(FailureKind::Device, why),
                Err(ToolError::Refused(_)) => break,
            }
        }
        Ok(None)
    }

    /// A call that is never run is still recorded, as a part of its reply.
    pub(super) fn hide_passwords_in(&self, calls: &[ToolRequest], shown: &RecordedScreen) {
        for call in calls.iter().filter(|call| is_typing(&call.name)) {
            let arguments = Arguments::of(&call.args);
            let aimed = aim(self.session, &call.name, &arguments, &shown.perception, None);
            self.hide_password_of(&arguments, aimed.ok().as_ref());
        }
    }

    /// A replay needs the screen on which a text was tapped or a checkpoint was checked.
    fn needs_a_recorded_screen(&self, call: &ToolRequest, screens: &ReplyScreens) -> bool {
        call.name == "click_text"
            || (call.name == "checkpoint"
                && self.checkpoint_to_check_unseen(&Arguments::of(&call.args), screens).is_some())
    }

    /// The new step has no model call, and does not count against the limit of steps.
    ///
    /// Ending a step writes the reply. What its calls in `typing` will type may be a password, so that is left out of it.
    async fn begin_step_within_a_reply(&mut self, typing: &[&ToolRequest]) -> UntilVerdict<RecordedScreen> {
        let texts = typing.iter().filter_map(|call| Arguments::of(&call.args).text("text").ok());
        self.session.recorder.redact_in_held_reply(texts.filter(|text| !text.contains("${secret:")));
        self.session.recorder.finish_step();
        self.session.recorder.begin_step();
        let seen = self.session.observer.observe().await?;
        self.task.case.iter_mut().try_for_each(|case| case.check_notices(&seen.notices))?;
        Ok(seen)
    }

    async fn run_and_record(
        &mut self,
        call: &ToolRequest,
        reply_id: &str,
        offered: &[Tool],
        screens: &mut ReplyScreens<'_>,
    ) -> Result<Done, ToolError> {
        let (session, began, arguments) = (self.session, Instant::now(), Arguments::of(&call.args));
        let glanced = match (&screens.recorded, self.last_read.take_if(|_| is_aimed(&call.name))) {
            (None, _) if screens.has_acted && is_on_the_phone(&call.name) => {
                Some(session.observer.capture_unrecorded().await.map_err(Verdict::from)?)
            }
            (None, Some(last_read)) => last_read.current(&session.observer).await?,
            _ => None,
        };
        if is_typing(&call.name) {
            session.recorder.hold();
        }
        let now = glanced.as_ref().or(screens.recorded.as_ref().map(|seen| &seen.perception));
        let aimed = check_offered(&call.name, offered)
            .and_then(|()| aim(session, &call.name, &arguments, &screens.shown.perception, now));
        let known = aimed.as_ref().ok();
        self.hide_password_of(&arguments, known);
        let skill = session.skill_tools().find(|skill| skill.name == call.name);
        session.recorder.emit(Body::ToolCalled(Box::new(ToolCalled {
            call_id: call.call_id.clone(),
            parent: Some(reply_id.to_owned()),
            name: call.name.clone(),
            args: call.args.clone(),
            target: known.and_then(|aimed| aimed.target.clone()),
            into_password_field: known.is_some_and(|aimed| aimed.into_password_field),
            skill: skill.as_ref().map(|skill| skill.label()),
        })));

        session.recorder.set_open_call(Some(call.call_id.clone()));
        let outcome = match (aimed, &skill, call.name.as_str()) {
            (Err(fault), ..) => Err(fault),
            (Ok(_), Some(skill), _) => {
                session.call_skill_as_tool(skill, call.args.to_value()).await.map(|output| (output, None))
            }
            (Ok(_), None, "remember") => remember(&arguments),
            (Ok(_), None, "checkpoint") => self.judge_checkpoint(&arguments, screens).await,
            (Ok(_), None, "complete") => self.complete(&arguments, screens).await,
            (Ok(aimed), None, name) => {
                let shown = &screens.shown.perception;
                let outcome = self.act(name, &arguments, &aimed, shown, now.unwrap_or(shown)).await;
                screens.acted_on = now.cloned();
                outcome
            }
        };
        if matches!(outcome, Err(ToolError::OutsideScreen(_))) && is_a_tap(&call.name) {
            self.taps.note_point_outside_the_screen();
        }
        session.recorder.set_open_call(None);
        session.recorder.emit(Body::ToolReturned(ToolReturned {
            call_id: call.call_id.clone(),
            ok: outcome.is_ok(),
            result: Some(outcome.as_ref().map_or_else(ToolError::text, |(result, _)| result).to_owned()),
            duration_ms: Some(millis_since(began)),
        }));
        outcome
    }

    fn hide_password_of(&self, arguments: &Arguments, aimed: Option<&ResolvedTarget>) {
        if aimed.is_some_and(|aimed| aimed.into_password_field)
            && let Ok(text) = arguments.text("text")
        {
            self.session.recorder.redact_password(&text);
        }
    }

    async fn act(
        &mut self,
        name: &str,
        arguments: &Arguments,
        aimed: &ResolvedTarget,
        shown: &Perception,
        now: &Perception,
    ) -> Result<Done, ToolError> {
        let step = self.session.recorder.with_run(|run| run.steps.len() as u32);
        // An action that fails may still have changed the screen.
        self.task.case.iter_mut().for_each(|case| case.checkpoints.note_action(step, name == "wait"));
        let result = execute(self.session, name, arguments, aimed, shown, now).await?;
        self.task.case.iter_mut().for_each(|case| case.note_action(name));
        if is_a_tap(name) {
            self.taps.note_tap(aimed.is_by_position, aimed.target.as_ref());
        } else {
            self.taps.note_other_action();
        }
        Ok((result, None))
    }
}

fn remember(arguments: &Arguments) -> Result<Done, ToolError> {
    let noted = arguments.words("information").map(|_| ("Noted.".to_owned(), None));
    noted.ok_or_else(|| ToolError::Invalid("`information` is missing".to_owned()))
}

fn check_offered(name: &str, offered: &[Tool]) -> Result<(), ToolError> {
    if offered.iter().any(|tool| tool.name == name) {
        return Ok(());
    }
    let names: Vec<_> = offered.iter().map(|tool| tool.name.as_str()).collect();
    Err(ToolError::Invalid(format!(
        "there is no tool {}; use one of {}",
        device::Quoted(name),
        names.join(", ")
    )))
}

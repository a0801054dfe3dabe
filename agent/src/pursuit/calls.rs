//! Running the calls of one reply, in order, until one fails.

use std::time::Instant;

use events::{Body, FailureKind, ToolCalled, ToolRequest, ToolReturned};
use llm::Tool;

use super::{Pursuit, Waste};
use crate::case::{Answer, ModelJudgement};
use crate::eyes::Seen;
use crate::record::millis_since;
use crate::tools::{Aimed, Arguments, Fault, aim, carry_out, is_typing};
use crate::verdict::{UntilVerdict, Verdict};

fn is_on_the_phone(name: &str) -> bool {
    !matches!(name, "remember" | "checkpoint" | "complete")
}

/// What a call that worked tells the model, and the verdict if it gave one.
type Done = (String, Option<Verdict>);

impl Pursuit<'_> {
    /// Returns why the step was wasted, if not even its first call could be carried out.
    pub(super) async fn run_calls(
        &mut self,
        calls: &[ToolRequest],
        reply_id: &str,
        offered: &[Tool],
        seen: &Seen,
    ) -> UntilVerdict<Option<Waste>> {
        let (recorder, mut has_acted) = (self.session.recorder, false);
        // A call that is never run is still recorded, as a part of the reply.
        for call in calls.iter().filter(|call| is_typing(&call.name)) {
            let arguments = Arguments::of(&call.args);
            self.hide_password_of(
                &arguments,
                aim(self.session, &call.name, &arguments, &seen.perception, None).ok().as_ref(),
            );
        }
        for (position, call) in calls.iter().enumerate() {
            if !calls[position..].iter().any(|later| is_typing(&later.name)) {
                recorder.release();
            }
            let (began, arguments) = (Instant::now(), Arguments::of(&call.args));
            let now = if has_acted && is_on_the_phone(&call.name) {
                Some(self.session.eyes.glance().await?)
            } else {
                None
            };
            let aimed = check_offered(&call.name, offered)
                .and_then(|()| aim(self.session, &call.name, &arguments, &seen.perception, now.as_ref()));
            let known = aimed.as_ref().ok();
            self.hide_password_of(&arguments, known);
            let skill = self.session.skill_tools().find(|skill| skill.name == call.name);
            recorder.emit(Body::ToolCalled(Box::new(ToolCalled {
                call_id: call.call_id.clone(),
                parent: Some(reply_id.to_owned()),
                name: call.name.clone(),
                args: call.args.clone(),
                target: known.and_then(|aimed| aimed.target.clone()),
                into_password_field: known.is_some_and(|aimed| aimed.into_password_field),
                skill: skill.as_ref().map(|skill| skill.label()),
            })));

            recorder.set_open_call(Some(call.call_id.clone()));
            let outcome = match (aimed, &skill) {
                (Ok(_), Some(skill)) => self
                    .session
                    .call_as_a_tool(skill, call.args.to_value())
                    .await
                    .map(|output| (output, None)),
                (Ok(aimed), None) => self.run_call(&call.name, &arguments, &aimed, seen, has_acted).await,
                (Err(fault), _) => Err(fault),
            };
            recorder.set_open_call(None);
            let result = outcome.as_ref().map_or_else(Fault::text, |(result, _)| result);
            let duration_ms = Some(millis_since(began));
            recorder.emit(Body::ToolReturned(ToolReturned {
                call_id: call.call_id.clone(),
                ok: outcome.is_ok(),
                result: Some(result.to_owned()),
                duration_ms,
            }));

            let wasted = |blames, why| Ok((position == 0).then_some(Waste { blames, why }));
            match outcome {
                Ok((_, None)) => has_acted |= is_on_the_phone(&call.name),
                Ok((_, Some(verdict))) | Err(Fault::Ends(verdict)) => return Err(verdict),
                Err(Fault::Invalid(why)) => return wasted(FailureKind::Model, why),
                Err(Fault::Phone(why)) => return wasted(FailureKind::Device, why),
                Err(Fault::Refused(_)) => break,
            }
        }
        Ok(None)
    }

    fn hide_password_of(&self, arguments: &Arguments, aimed: Option<&Aimed>) {
        if aimed.is_some_and(|aimed| aimed.into_password_field)
            && let Ok(text) = arguments.text("text")
        {
            self.session.recorder.hide_password(&text);
        }
    }

    async fn run_call(
        &mut self,
        name: &str,
        arguments: &Arguments,
        aimed: &Aimed,
        seen: &Seen,
        has_acted: bool,
    ) -> Result<Done, Fault> {
        let session = self.session;
        match (name, &mut self.task.case) {
            ("remember", _) => arguments
                .words("information")
                .map(|_| ("Noted.".to_owned(), None))
                .ok_or_else(|| Fault::Invalid("`information` is missing".to_owned())),
            ("checkpoint" | "complete", _) if has_acted => {
                Err(Fault::Refused("not accepted, as you have not yet seen what your action did".to_owned()))
            }
            ("checkpoint", Some(case)) => {
                let judgement = ModelJudgement {
                    number: arguments.whole_number("number")?,
                    answer: answer_in(arguments, "passed")?,
                    evidence: arguments.words("evidence").unwrap_or_default(),
                    // The numbers only narrow what a replay checks, so a list that cannot be read is no fault.
                    elements: arguments.optional("elements", "").ok().flatten().unwrap_or_default(),
                };
                Ok(("Recorded.".to_owned(), case.checkpoints.judge(session, judgement, seen).await?))
            }
            ("complete", case) => {
                let answer = answer_in(arguments, "success")?;
                let message =
                    arguments.words("message").or_else(|| arguments.words("reason")).unwrap_or_default();
                let verdict = match answer {
                    Answer::Yes => Verdict::passed(&message),
                    Answer::No => Verdict::failure(FailureKind::Expectation, &message),
                    Answer::CannotTell => Verdict::failure(
                        FailureKind::Unconfirmed,
                        format!("The model cannot tell: {message}"),
                    ),
                };
                if let Some(case) = case {
                    case.checkpoints.hold_the_last_against(session, &seen.perception);
                    case.check_claim(session, answer == Answer::Yes).await?;
                }
                Ok((message, Some(verdict)))
            }
            (_, case) => {
                // An action that fails may still have changed the screen.
                case.iter_mut()
                    .for_each(|case| case.checkpoints.note_action(self.steps_taken, name == "wait"));
                let result = carry_out(session, name, arguments, aimed, &seen.perception).await?;
                case.iter_mut().for_each(|case| case.note_action(name));
                Ok((result, None))
            }
        }
    }
}

/// Reads the flag `name`, unless the model has set `cannot_tell`.
fn answer_in(arguments: &Arguments, name: &str) -> Result<Answer, Fault> {
    if arguments.flag("cannot_tell")? == Some(true) {
        return Ok(Answer::CannotTell);
    }
    Ok(if arguments.required_flag(name)? { Answer::Yes } else { Answer::No })
}

fn check_offered(name: &str, offered: &[Tool]) -> Result<(), Fault> {
    if offered.iter().any(|tool| tool.name == name) {
        return Ok(());
    }
    let names: Vec<_> = offered.iter().map(|tool| tool.name.as_str()).collect();
    Err(Fault::Invalid(format!("there is no tool {}; use one of {}", device::Quoted(name), names.join(", "))))
}

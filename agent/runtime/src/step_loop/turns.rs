//! Asking the model what to do, in each of the loop's manners.

use device::Mode;
use events::{AgentNoticeKind, FailureKind, ToolRequest};
use llm::{ErrorKind, Flaw, Message, Reply, Request};
use serde::Deserialize;
use tokio_util::sync::CancellationToken;

use super::freshness::{ScreenStatus, thinking_time, watch};
use super::{StepLoop, Warning, WastedStep, changes, history};
use crate::Role;
use crate::screen_observer::RecordedScreen;
use crate::skill_calls::as_tool;
use crate::tools::{Arguments, Audience, ToolError, correction, offered};
use crate::verdict::{UntilVerdict, Verdict};

const MANAGER_ATTEMPTS: usize = 3;
const STEPS_SHOWN_TO_EXECUTOR: usize = 6;

#[derive(Deserialize)]
struct PlanItem {
    text: String,
    #[serde(default)]
    status: String,
}

impl StepLoop<'_> {
    fn request(&self, audience: Audience, middle: Vec<Message>, end: Vec<Message>) -> UntilVerdict<Request> {
        let settings = &self.session.setup.settings;
        let template = match audience {
            Audience::Executor => "executor.md",
            _ if settings.reasoning => "manager.md",
            _ => "system.md",
        };
        let has_checkpoints = self.task.case.as_ref().is_some_and(|case| !case.checkpoints.all.is_empty());
        let start = [Message::CacheAnchor, Message::user(&self.opening), Message::CacheAnchor];
        let mut tools = offered(audience, settings, self.session.device.facts(), has_checkpoints);
        if matches!(audience, Audience::Direct | Audience::Executor) {
            tools.extend(self.session.skill_tools().map(|skill| as_tool(&skill)));
        }
        Ok(Request {
            system: self.system(template)?,
            tools,
            messages: start.into_iter().chain(middle).chain([Message::CacheAnchor]).chain(end).collect(),
            forced_tool: (audience == Audience::Judge && !has_checkpoints).then(|| "complete".to_owned()),
        })
    }

    /// The direct agent's or the manager's request, with as much history as its model can take.
    async fn ask_with_history(
        &mut self,
        audience: Audience,
        observation: &Message,
    ) -> UntilVerdict<(Request, Reply)> {
        loop {
            let (role, request) = if self.session.setup.settings.reasoning {
                let (lines, plan) = self.with_earlier_steps(|steps| {
                    (
                        history::as_lines(steps, self.history_steps),
                        history::last_plan(steps).map(str::to_owned),
                    )
                });
                // A message a step, so that the cached start grows with them.
                let middle = ["<history>".to_owned()]
                    .into_iter()
                    .chain(lines)
                    .map(|line| Message::user(line + "\n"))
                    .collect();
                let plan = plan.map(|plan| format!("\n<plan>\n{plan}\n</plan>")).unwrap_or_default();
                (
                    Role::Manager,
                    self.request(
                        audience,
                        middle,
                        vec![Message::user(format!("</history>{plan}")), observation.clone()],
                    )?,
                )
            } else {
                let middle = self.with_earlier_steps(|steps| history::as_turns(steps, self.history_steps));
                (Role::FastAgent, self.request(audience, middle, vec![observation.clone()])?)
            };
            let shown_steps = self.history_steps.min(self.steps_taken as usize - 1);
            match self.session.ask(role, &request).await {
                Err(error) if error.kind == ErrorKind::ContextOverflow && shown_steps > 1 => {
                    self.history_steps = shown_steps / 2
                }
                Ok(_) if self.is_blind(role) => {
                    let reason =
                        "The model refuses images, and agent.perception_mode is screenshot; set it to a11y.";
                    return Err(Verdict::failure(FailureKind::Model, reason));
                }
                reply => return Ok((request, reply?)),
            }
        }
    }

    /// A client asks again without the picture if its model refuses one, and `screenshot` mode has nothing else to show.
    fn is_blind(&self, role: Role) -> bool {
        self.session.setup.settings.capture.perceive.mode == Mode::Screenshot
            && !self.session.takes_images(role)
    }

    /// Asks about `seen` while the phone confirms it. If the screen has moved on, `seen` is replaced and asked about.
    ///
    /// The first reply is awaited even then, because a call that is cut off would leave its cost unknown.
    async fn ask_about(
        &mut self,
        audience: Audience,
        seen: &mut RecordedScreen,
    ) -> UntilVerdict<(Message, Request, Reply)> {
        let (session, trail_length) = (self.session, self.trail.len());
        loop {
            let observation = self.observation(seen).await?;
            let (expected, replied) = (session.recorder.with_run(thinking_time), CancellationToken::new());
            let asking = async {
                let _signal = replied.drop_guard_ref();
                self.ask_with_history(audience, &observation).await
            };
            let (asked, watched) = tokio::join!(asking, watch(&session.observer, seen, expected, &replied));
            asked.iter().for_each(|(_, reply)| self.hide_passwords_in(reply.runnable_calls(), seen));
            let mut later = match watched? {
                ScreenStatus::Moved(later) => *later,
                ScreenStatus::Settled(last_read) => {
                    self.warnings.clear();
                    self.last_read = Some(last_read);
                    let has_changed =
                        self.before.as_ref().is_none_or(|before| changes::has_changed(before, seen));
                    self.taps.note_screen(has_changed);
                    return asked.map(|(request, reply)| (observation, request, reply));
                }
            };
            session.recorder.notice(
                AgentNoticeKind::Moved,
                "The screen changed while the model was thinking, so it is asked again.",
            );
            self.task.case.iter_mut().try_for_each(|case| case.check_notices(&later.notices))?;
            later.notices.splice(..0, std::mem::take(&mut seen.notices));
            self.trail.truncate(trail_length);
            *seen = later;
        }
    }

    pub(super) async fn direct_turn(
        &mut self,
        seen: &mut RecordedScreen,
    ) -> UntilVerdict<Option<WastedStep>> {
        let (_, request, reply) = self.ask_about(Audience::Direct, seen).await?;
        self.act_on(&request, &reply, reply.runnable_calls(), seen).await
    }

    pub(super) async fn judging_turn(
        &mut self,
        seen: &mut RecordedScreen,
    ) -> UntilVerdict<Option<WastedStep>> {
        let (_, mut request, mut reply) = self.ask_about(Audience::Judge, seen).await?;
        if !reply.runnable_calls().iter().any(|call| request.tools.iter().any(|tool| tool.name == call.name))
        {
            request
                .messages
                .extend(correction(reply.event, "only a verdict is possible now; call `complete`"));
            let role = if self.session.setup.settings.reasoning { Role::Manager } else { Role::FastAgent };
            reply = self.session.ask(role, &request).await?;
        }
        self.act_on(&request, &reply, reply.runnable_calls(), seen).await
    }

    pub(super) async fn managed_turn(
        &mut self,
        seen: &mut RecordedScreen,
    ) -> UntilVerdict<Option<WastedStep>> {
        let (observation, mut request, mut reply) = self.ask_about(Audience::Manager, seen).await?;
        let mut attempts = 1;
        let plan = loop {
            match plan_of(&reply) {
                Ok(plan) => break plan,
                Err(fault) if attempts == MANAGER_ATTEMPTS => {
                    return Ok(Some(WastedStep { blames: FailureKind::Model, why: fault.text().to_owned() }));
                }
                Err(fault) => request.messages.extend(correction(reply.event, fault.text())),
            }
            reply = self.session.ask(Role::Manager, &request).await?;
            attempts += 1;
        };
        let verdicts: Vec<_> =
            reply.runnable_calls().iter().filter(|call| call.name != "plan").cloned().collect();
        let waste =
            if verdicts.is_empty() { None } else { self.act_on(&request, &reply, &verdicts, seen).await? };
        let Some((checklist, subgoal)) = plan else { return Ok(waste) };
        self.session.recorder.notice(AgentNoticeKind::Plan, &checklist);

        let lines =
            self.with_earlier_steps(|steps| history::as_lines(steps, STEPS_SHOWN_TO_EXECUTOR)).join("\n");
        let brief = format!(
            "<history>\n{lines}\n</history>\n<plan>\n{checklist}\n</plan>\n<subgoal>\n{subgoal}\n</subgoal>"
        );
        let request =
            self.request(Audience::Executor, Vec::new(), vec![Message::user(brief), observation])?;
        let reply = self.session.ask(Role::Executor, &request).await?;
        // The manager looks again after each action.
        if reply.runnable_calls().len() > 1 {
            self.session.recorder.notice(AgentNoticeKind::Warning, "only the executor's first call is run");
        }
        self.act_on(&request, &reply, reply.runnable_calls().get(..1).unwrap_or(&[]), seen).await
    }

    async fn act_on(
        &mut self,
        request: &Request,
        reply: &Reply,
        calls: &[ToolRequest],
        seen: &RecordedScreen,
    ) -> UntilVerdict<Option<WastedStep>> {
        if calls.is_empty() {
            self.warnings.push(Warning::NoCall);
            return Ok(Some(WastedStep { blames: FailureKind::Model, why: why_no_call(reply).to_owned() }));
        }
        self.run_calls(calls, &reply.event.call_id, &request.tools, seen).await
    }
}

fn why_no_call(reply: &Reply) -> &'static str {
    match reply.flaw {
        _ if reply.truncated => {
            "its reply was cut off at the output limit; raise the profile's kwargs.max_tokens"
        }
        Some(Flaw::Empty) => "its reply was empty",
        Some(Flaw::BadArguments) => "its call's arguments were not a JSON object",
        None => "it called no tool; the model must support tool calling",
    }
}

/// The plan as a checklist, and its first open item. `None` if the reply only judges.
fn plan_of(reply: &Reply) -> Result<Option<(String, String)>, ToolError> {
    let calls = reply.runnable_calls();
    let judges = calls.iter().any(|call| matches!(call.name.as_str(), "complete" | "checkpoint"));
    let unusable = |why: &str| if judges { Ok(None) } else { Err(ToolError::Invalid(why.to_owned())) };
    let Some(plan) = calls.iter().rfind(|call| call.name == "plan") else {
        return unusable(if calls.is_empty() {
            why_no_call(reply)
        } else {
            "it called neither `plan` nor `complete`"
        });
    };
    let items: Vec<PlanItem> =
        Arguments::of(&plan.args).required("items", "a list of items, each with a text and a status")?;
    let Some(open) = items.iter().find(|item| !matches!(item.status.as_str(), "done" | "failed")) else {
        return unusable("its plan has no open item; add one, or call `complete`");
    };
    let lines: Vec<_> = (1..)
        .zip(&items)
        .map(|(number, item)| format!("{number}. [{}] {}", item.status, item.text))
        .collect();
    Ok(Some((lines.join("\n"), open.text.clone())))
}

//! One turn of the model: a direct turn, a turn of the manager and the executor, or the final turn that only judges.

use device::PerceptionMode;
use events::{AgentNoticeKind, FailureKind, PromptSizes, ToolCategory, ToolName};
use llm::{ErrorKind, Message, ModelRequest, Reply, ReplyDefect};
use tokio_util::sync::CancellationToken;

use super::calls::CallOrigin;
use super::freshness::{ScreenStatus, last_reply_time, watch_screen};
use super::messages::ScreenMessage;
use super::{ModelWarning, StepLoop, WasteCause, WastedStep, changes, history};
use crate::ModelRole;
use crate::screen_observer::RecordedScreen;
use crate::skill_calls::tool_definition;
use crate::tools::{ParsedCall, RequestRole, ToolCall, ToolError, ToolSelection, retry_messages};
use crate::verdict::{UntilVerdict, Verdict};

const MANAGER_ATTEMPTS: usize = 3;
const STEPS_SHOWN_TO_EXECUTOR: usize = 6;

/// A request to the model and its reply.
struct ModelExchange {
    audience: RequestRole,
    request: ModelRequest,
    sizes: PromptSizes,
    reply: Reply,
    /// The calls of the reply that are to be run.
    calls: Vec<ParsedCall>,
}

/// The manager's plan, as the executor is given it.
struct ManagerPlan {
    checklist: String,
    /// The text of the first unfinished item of the checklist.
    subgoal: String,
}

impl<'a> StepLoop<'a> {
    pub(super) async fn direct_turn(
        &mut self,
        screen: &mut RecordedScreen,
    ) -> UntilVerdict<Option<WastedStep>> {
        let (_, exchange) = self.ask_about(RequestRole::Direct, screen).await?;
        self.act_on(&exchange, screen).await
    }

    pub(super) async fn judging_turn(
        &mut self,
        screen: &mut RecordedScreen,
    ) -> UntilVerdict<Option<WastedStep>> {
        let (_, mut exchange) = self.ask_about(RequestRole::Judge, screen).await?;
        let is_listed =
            |call: &ParsedCall| exchange.request.tools.iter().any(|tool| tool.name == call.request.name);
        if !exchange.calls.iter().any(is_listed) {
            exchange =
                self.ask_again(exchange, "only a verdict is possible now; call `complete`", screen).await?;
        }
        self.act_on(&exchange, screen).await
    }

    pub(super) async fn managed_turn(
        &mut self,
        screen: &mut RecordedScreen,
    ) -> UntilVerdict<Option<WastedStep>> {
        let (observation, mut exchange) = self.ask_about(RequestRole::Manager, screen).await?;
        let mut attempts = 1;
        let plan = loop {
            match read_plan(&exchange) {
                Ok(plan) => break plan,
                Err(error) if attempts == MANAGER_ATTEMPTS => {
                    return Ok(Some(WastedStep {
                        culprit: WasteCause::Model,
                        reason: error.text().to_owned(),
                    }));
                }
                Err(error) => exchange = self.ask_again(exchange, error.text(), screen).await?,
            }
            attempts += 1;
        };
        exchange.calls.retain(|call| call.tool != Some(ToolName::Plan));
        let wasted = if exchange.calls.is_empty() { None } else { self.act_on(&exchange, screen).await? };
        match plan {
            Some(plan) => self.executor_turn(plan, observation, screen).await,
            None => Ok(wasted),
        }
    }

    async fn executor_turn(
        &mut self,
        ManagerPlan { checklist, subgoal }: ManagerPlan,
        observation: ScreenMessage,
        screen: &RecordedScreen,
    ) -> UntilVerdict<Option<WastedStep>> {
        self.session.recorder.notice(AgentNoticeKind::Plan, &checklist);
        let lines =
            self.with_earlier_steps(|steps| history::as_lines(steps, STEPS_SHOWN_TO_EXECUTOR)).join("\n");
        let brief = format!(
            "<history>\n{lines}\n</history>\n<plan>\n{checklist}\n</plan>\n<subgoal>\n{subgoal}\n</subgoal>"
        );
        let sizes = observation.sizes_with_history(lines.len());
        let request =
            self.request(RequestRole::Executor, Vec::new(), vec![Message::user(brief), observation.message])?;
        let mut exchange = self.ask(RequestRole::Executor, request, sizes, screen).await?;
        // The manager must see the screen after each action.
        if exchange.calls.len() > 1 {
            self.session.recorder.notice(AgentNoticeKind::Warning, "only the executor's first call is run");
            exchange.calls.truncate(1);
        }
        self.act_on(&exchange, screen).await
    }

    async fn act_on(
        &mut self,
        exchange: &ModelExchange,
        screen: &RecordedScreen,
    ) -> UntilVerdict<Option<WastedStep>> {
        if exchange.calls.is_empty() {
            self.warnings.push(ModelWarning::NoCall);
            let reason = explain_no_call(&exchange.reply).to_owned();
            return Ok(Some(WastedStep { culprit: WasteCause::Model, reason }));
        }
        let origin = CallOrigin {
            reply_id: &exchange.reply.event.call_id,
            selection: self.tool_selection(exchange.audience),
            listed: &exchange.request.tools,
        };
        self.run_calls(&exchange.calls, &origin, screen).await
    }

    fn has_checkpoints(&self) -> bool {
        self.task.case.as_ref().is_some_and(|case| !case.checkpoints.all.is_empty())
    }

    fn tool_selection(&self, audience: RequestRole) -> ToolSelection<'a> {
        ToolSelection::new(
            audience,
            &self.session.setup.settings,
            self.session.device.facts(),
            self.has_checkpoints(),
        )
    }

    fn role_for(&self, audience: RequestRole) -> ModelRole {
        match audience {
            RequestRole::Executor => ModelRole::Executor,
            RequestRole::Manager => ModelRole::Manager,
            RequestRole::Judge if self.session.setup.settings.reasoning => ModelRole::Manager,
            RequestRole::Direct | RequestRole::Judge => ModelRole::FastAgent,
        }
    }

    /// Builds a request. A provider can cache it up to the end of `history`; `latest` changes with every turn.
    fn request(
        &self,
        audience: RequestRole,
        history: Vec<Message>,
        latest: Vec<Message>,
    ) -> UntilVerdict<ModelRequest> {
        let template = match self.role_for(audience) {
            ModelRole::Executor => "executor.md",
            ModelRole::Manager => "manager.md",
            _ => "system.md",
        };
        let mut tools = self.tool_selection(audience).definitions();
        if audience.may_act() {
            tools.extend(self.session.skill_tools().map(|skill| tool_definition(&skill)));
        }
        let mut messages =
            vec![Message::CacheAnchor, Message::user(&self.goal_message), Message::CacheAnchor];
        messages.extend(history);
        messages.push(Message::CacheAnchor);
        messages.extend(latest);
        let must_complete = audience == RequestRole::Judge && !self.has_checkpoints();
        let forced_tool = must_complete.then(|| ToolName::Complete.to_string());
        Ok(ModelRequest { system: self.system_prompt(template)?, tools, messages, forced_tool })
    }

    fn request_with_history(
        &self,
        audience: RequestRole,
        observation: &ScreenMessage,
    ) -> UntilVerdict<(ModelRequest, PromptSizes)> {
        if !self.session.setup.settings.reasoning {
            let turns = self.with_earlier_steps(|steps| history::as_turns(steps, self.history_steps));
            let sizes = observation.sizes_with_history(history::text_bytes(&turns));
            return Ok((self.request(audience, turns, vec![observation.message.clone()])?, sizes));
        }
        // Each step is a message of its own, so that the cached part of the prompt grows with the steps.
        let mut messages = vec![Message::user("<history>\n")];
        let lines = self.with_earlier_steps(|steps| history::as_lines(steps, self.history_steps));
        messages.extend(lines.into_iter().map(|line| Message::user(line + "\n")));
        let sizes = observation.sizes_with_history(history::text_bytes(&messages[1..]));
        let history_end = self.with_earlier_steps(|steps| match history::last_plan(steps) {
            Some(plan) => format!("</history>\n<plan>\n{plan}\n</plan>"),
            None => "</history>".to_owned(),
        });
        let latest = vec![Message::user(history_end), observation.message.clone()];
        Ok((self.request(audience, messages, latest)?, sizes))
    }

    async fn ask(
        &self,
        audience: RequestRole,
        request: ModelRequest,
        sizes: PromptSizes,
        screen: &RecordedScreen,
    ) -> UntilVerdict<ModelExchange> {
        let reply = self.session.ask_with_sizes(self.role_for(audience), &request, sizes).await?;
        let calls = self.parse_and_redact(&reply, screen);
        Ok(ModelExchange { audience, request, sizes, reply, calls })
    }

    /// Tells the model the `problem` with its reply, and asks for another one.
    async fn ask_again(
        &self,
        rejected: ModelExchange,
        problem: &str,
        screen: &RecordedScreen,
    ) -> UntilVerdict<ModelExchange> {
        let ModelExchange { audience, mut request, sizes, reply, .. } = rejected;
        request.messages.extend(retry_messages(reply.event, problem));
        self.ask(audience, request, sizes, screen).await
    }

    /// Asks the direct agent or the manager, and halves the history each time that the prompt is too long.
    async fn ask_with_history(
        &mut self,
        audience: RequestRole,
        observation: &ScreenMessage,
    ) -> UntilVerdict<(ModelRequest, PromptSizes, Reply)> {
        let role = self.role_for(audience);
        loop {
            let (request, sizes) = self.request_with_history(audience, observation)?;
            let shown_steps = self.history_steps.min(self.steps_taken as usize - 1);
            match self.session.ask_with_sizes(role, &request, sizes).await {
                Err(error) if error.kind == ErrorKind::ContextOverflow && shown_steps > 1 => {
                    self.history_steps = shown_steps / 2;
                }
                Ok(_) if self.cannot_see_the_screen(role) => {
                    let reason =
                        "The model refuses images, and agent.perception_mode is screenshot; set it to a11y.";
                    return Err(Verdict::failure(FailureKind::Model, reason));
                }
                reply => return Ok((request, sizes, reply?)),
            }
        }
    }

    /// Returns true if the model refuses images in `screenshot` mode. The client then asks again without the
    /// screenshot, which leaves nothing of the screen.
    fn cannot_see_the_screen(&self, role: ModelRole) -> bool {
        self.session.setup.settings.capture.perceive.mode == PerceptionMode::Screenshot
            && !self.session.takes_images(role)
    }

    /// Asks the model about `screen` while the phone confirms that the screen has settled. Also returns the message
    /// that describes the screen.
    ///
    /// If the screen has changed, `screen` is replaced and the model is asked again. This still waits for the first
    /// reply, because the cost of a cancelled call would be unknown.
    async fn ask_about(
        &mut self,
        audience: RequestRole,
        screen: &mut RecordedScreen,
    ) -> UntilVerdict<(ScreenMessage, ModelExchange)> {
        let session = self.session;
        let trail_length = self.trail.len();
        loop {
            let observation = self.observation(screen).await?;
            let expected_wait = session.recorder.with_run(last_reply_time);
            let replied = CancellationToken::new();
            let asking = async {
                let _signal = replied.drop_guard_ref();
                self.ask_with_history(audience, &observation).await
            };
            let (asked, status) =
                tokio::join!(asking, watch_screen(&session.observer, screen, expected_wait, &replied));
            let exchange = asked.map(|(request, sizes, reply)| {
                let calls = self.parse_and_redact(&reply, screen);
                ModelExchange { audience, request, sizes, reply, calls }
            });
            let mut settled = match status? {
                ScreenStatus::Moved(settled) => *settled,
                ScreenStatus::Settled(last_read) => {
                    self.warnings.clear();
                    self.last_read = Some(last_read);
                    let previous = self.previous_screen.as_ref();
                    self.taps
                        .note_screen(previous.is_none_or(|previous| changes::has_changed(previous, screen)));
                    return Ok((observation, exchange?));
                }
            };
            session.recorder.notice(
                AgentNoticeKind::Moved,
                "The screen changed while the model was thinking, so it is asked again.",
            );
            if let Some(case) = &mut self.task.case {
                case.check_notices(&settled.notices)?;
            }
            settled.notices.splice(..0, std::mem::take(&mut screen.notices));
            self.trail.truncate(trail_length);
            *screen = settled;
        }
    }
}

fn explain_no_call(reply: &Reply) -> &'static str {
    if reply.truncated {
        return "its reply was cut off at the output limit; raise the profile's kwargs.max_tokens";
    }
    match reply.defect {
        Some(ReplyDefect::Empty) => "its reply was empty",
        Some(ReplyDefect::BadArguments) => "its call's arguments were not a JSON object",
        None => "it called no tool; the model must support tool calling",
    }
}

/// Reads the plan from the manager's reply. Returns `None` if the reply only judges.
fn read_plan(ModelExchange { calls, reply, .. }: &ModelExchange) -> Result<Option<ManagerPlan>, ToolError> {
    let judges = calls.iter().any(|call| call.category() == Some(ToolCategory::Verdict));
    let no_plan = |problem: &str| if judges { Ok(None) } else { Err(ToolError::Invalid(problem.to_owned())) };
    if calls.is_empty() {
        return no_plan(explain_no_call(reply));
    }
    let last_plan = calls.iter().rfind(|call| call.tool == Some(ToolName::Plan));
    let Some(ToolCall::Plan(plan)) = last_plan.and_then(ParsedCall::valid_call) else {
        return no_plan("it called neither `plan` nor `complete`");
    };
    let items = plan.items.as_ref()?;
    let Some(open) = items.iter().find(|item| item.is_open()) else {
        return no_plan("its plan has no open item; add one, or call `complete`");
    };
    let lines: Vec<_> =
        (1..).zip(items).map(|(number, item)| format!("{number}. [{}] {}", item.status, item.text)).collect();
    Ok(Some(ManagerPlan { checklist: lines.join("\n"), subgoal: open.text.clone() }))
}

//! From an ATIF trajectory to events. Each turn of an agent is a step; what others say is a notice.

use events::{
    AgentNotice, AgentNoticeKind, Body, Event, LlmReplied, LlmRequested, Origin, RunFinished, RunStarted,
    ScreenSeen, Status, StepStarted, Timestamp, ToolCalled, ToolRequest, ToolReturned, Usage, UsageAdjusted,
};
use serde::Deserialize;
use sha2::{Digest, Sha256};

use super::document::{Agent, Content, Metrics, Outcome, Step, Trajectory};

pub(super) fn events(file_name: &str, trajectory: &Trajectory) -> Vec<Event> {
    let first_time = trajectory.steps.iter().find_map(Step::time);
    let asking = trajectory.steps.iter().find(|step| step.source == "user");
    let goal = asking.and_then(|step| step.message.as_ref()?.text());
    let (agent, ours) = (&trajectory.agent, &trajectory.extra["harmonyrun"]);
    let text = |key: &str| ours[key].as_str().map(str::to_owned);
    let identity = (file_name, &trajectory.session_id, &trajectory.trajectory_id, &goal, first_time);
    let started = RunStarted {
        run_uid: hex::encode(&Sha256::digest(serde_json::json!(identity).to_string())[..16]),
        origin: Origin::Import,
        goal,
        case: Deserialize::deserialize(&ours["case"]).ok(),
        labels: Deserialize::deserialize(&ours["labels"]).unwrap_or_default(),
        device: text("device"),
        device_model: text("device_model"),
        app: text("app"),
        app_version: text("app_version"),
        model: agent.model_name.clone(),
        producer: Some(
            format!("{} {}", agent.name, agent.version.as_deref().unwrap_or("")).trim().to_owned(),
        ),
        is_untimed: first_time.is_none(),
        ..RunStarted::default()
    };
    let mut log = Translation { now: first_time.unwrap_or_default(), asking, ..Translation::default() };
    log.add(None, Body::RunStarted(Box::new(started)));
    log.add_trajectory(trajectory);
    log.show_screen(None);
    let verdict = RunFinished::deserialize(ours).ok().filter(|verdict| verdict.status != Status::Running);
    log.add(None, Body::RunFinished(verdict.unwrap_or(RunFinished::new(Status::Unjudged, None))));
    log.events
}

#[derive(Default)]
struct Translation<'a> {
    events: Vec<Event>,
    now: Timestamp,
    steps: u32,
    /// In a file of ours, which of its own steps the last turn was part of.
    last_step_of_ours: Option<u64>,
    /// The step that holds the goal, which needs no notice.
    asking: Option<&'a Step>,
    /// The latest image, which is the screen of the next step.
    image: Option<String>,
}

impl Translation<'_> {
    fn add(&mut self, step: Option<u32>, body: Body) {
        self.events.push(Event { seq: self.events.len() as u64, ts: self.now, step, body, extra: None });
    }

    fn add_trajectory(&mut self, trajectory: &Trajectory) {
        for step in trajectory.steps.iter().filter(|step| step.is_copied_context != Some(true)) {
            self.now = step.time().unwrap_or(self.now);
            if step.source == "agent" {
                self.add_turn(step, &trajectory.agent);
            } else {
                let is_the_goal = self.asking.is_some_and(|asking| std::ptr::eq(asking, step));
                self.add_notice(step.source.clone().into(), step.message.as_ref().filter(|_| !is_the_goal));
                step.results().iter().for_each(|result| {
                    self.add_notice(AgentNoticeKind::Observation, result.content.as_ref())
                });
            }
            let contents =
                step.message.iter().chain(step.results().iter().filter_map(|result| result.content.as_ref()));
            self.image = contents.filter_map(Content::image).next_back().or(self.image.take());
        }
        trajectory.subagent_trajectories.iter().flatten().for_each(|subagent| self.add_trajectory(subagent));
    }

    /// It goes with the step before, whose outcome it often is.
    fn add_notice(&mut self, kind: AgentNoticeKind, content: Option<&Content>) {
        if let Some(text) = content.and_then(Content::text) {
            let step = Some(self.steps).filter(|step| *step > 0);
            self.add(step, Body::AgentNotice(AgentNotice { kind, text }));
        }
    }

    fn show_screen(&mut self, step: Option<u32>) {
        if let Some(image) = self.image.take() {
            self.add(
                step,
                Body::ScreenSeen(Box::new(ScreenSeen { screenshot: Some(image), ..ScreenSeen::default() })),
            );
        }
    }

    fn add_turn(&mut self, turn: &Step, agent: &Agent) {
        let step_of_ours = turn.extra["step"].as_u64();
        if step_of_ours.is_none()
            || std::mem::replace(&mut self.last_step_of_ours, step_of_ours) != step_of_ours
        {
            self.steps += 1;
            self.add(Some(self.steps), Body::StepStarted(StepStarted::default()));
            self.show_screen(Some(self.steps));
        }
        let (step, call_id) = (Some(self.steps), format!("c{}", self.events.len()));
        let calls = turn.tool_calls.as_deref().unwrap_or_default();
        let failed = turn.extra["failed_attempts"].as_u64().unwrap_or(0);
        let answered = u64::from(turn.llm_call_count.unwrap_or(1)).saturating_sub(failed) as u32;
        let is_by_a_model = answered > 0;
        if is_by_a_model {
            let role = turn.extra["role"].as_str().unwrap_or(&agent.name);
            let request = LlmRequested {
                call_id: call_id.clone(),
                role: Some(role.to_owned()),
                model: turn.model_name.clone().or(agent.model_name.clone()),
                ..LlmRequested::default()
            };
            self.add(step, Body::LlmRequested(request));
            let reply = reply(turn, &call_id);
            // The step's tokens are those of all its calls, so the further ones add none.
            let [input_tokens, output_tokens] =
                [reply.usage.input_tokens, reply.usage.output_tokens].map(|count| count.and(Some(0)));
            self.add(step, Body::LlmReplied(Box::new(reply)));
            if answered > 1 {
                let usage = Usage { input_tokens, output_tokens, ..Usage::default() };
                self.add(
                    step,
                    Body::UsageAdjusted(UsageAdjusted {
                        calls: answered - 1,
                        role: Some(role.to_owned()),
                        usage,
                    }),
                );
            }
        } else {
            self.add_notice(AgentNoticeKind::Agent, turn.message.as_ref());
        }
        let mut results: Vec<_> = turn.results().iter().collect();
        for call in calls {
            let called = ToolCalled {
                call_id: call.tool_call_id.clone(),
                parent: is_by_a_model.then(|| call_id.clone()),
                name: call.function_name.clone(),
                args: call.arguments.clone(),
                ..ToolCalled::default()
            };
            self.add(step, Body::ToolCalled(Box::new(called)));
            let is_its = |result: &&Outcome| result.source_call_id.as_ref() == Some(&call.tool_call_id);
            let is_the_only_pair = calls.len() == 1 && results.len() == 1;
            if let Some(position) = results.iter().position(is_its).or(is_the_only_pair.then_some(0)) {
                let result = results.remove(position);
                let returned = ToolReturned {
                    call_id: call.tool_call_id.clone(),
                    ok: result.extra["ok"] != false && result.extra["is_error"] != true,
                    result: result.content.as_ref().and_then(Content::text),
                    duration_ms: result.extra["duration_ms"].as_f64(),
                };
                self.add(step, Body::ToolReturned(returned));
            }
        }
        results
            .iter()
            .for_each(|result| self.add_notice(AgentNoticeKind::Observation, result.content.as_ref()));
    }
}

fn reply(turn: &Step, call_id: &str) -> LlmReplied {
    let unreported = Metrics::default();
    let metrics = turn.metrics.as_ref().unwrap_or(&unreported);
    let count = |number: Option<f64>| number.filter(|number| *number >= 0.0).map(|number| number as u64);
    let requests = turn.tool_calls.iter().flatten().map(|call| ToolRequest {
        call_id: call.tool_call_id.clone(),
        provider_call_id: None,
        name: call.function_name.clone(),
        args: call.arguments.clone(),
    });
    LlmReplied {
        call_id: call_id.to_owned(),
        text: turn.message.as_ref().and_then(Content::text),
        reasoning: turn.reasoning_content.clone(),
        tool_calls: requests.collect(),
        usage: Usage {
            input_tokens: count(metrics.prompt_tokens),
            output_tokens: count(metrics.completion_tokens),
            cached_tokens: count(metrics.cached_tokens),
            cache_write_tokens: metrics.extra["cache_creation_input_tokens"].as_u64(),
            reasoning_tokens: metrics.extra["reasoning_tokens"].as_u64(),
        },
        cost_usd: metrics.cost_usd,
        ..LlmReplied::default()
    }
}

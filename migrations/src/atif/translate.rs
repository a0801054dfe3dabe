//! Translates an ATIF trajectory into events. Each turn of an agent is a step, and any other message is a
//! notice.
//!
//! A file that HarmonyRun exported has further facts under `extra`, which restore its case, steps and
//! verdict.

use events::{
    AgentNotice, AgentNoticeKind, Body, Event, LlmReplied, LlmRequested, Origin, RunFinished, RunStarted,
    ScreenSeen, Status, StepStarted, Timestamp, ToolCalled, ToolRequest, ToolReturned, Usage, UsageAdjusted,
};
use serde::Deserialize;
use sha2::{Digest, Sha256};

use super::document::{AtifAgent, AtifMetrics, AtifStep, AtifTrajectory, MessageContent, ObservationResult};

pub(super) fn translate(file_name: &str, trajectory: &AtifTrajectory) -> Vec<Event> {
    let first_time = trajectory.steps.iter().find_map(AtifStep::time);
    let goal_step = trajectory.steps.iter().find(|step| step.source == "user");
    let goal = goal_step.and_then(|step| step.message.as_ref()?.text());
    let agent = &trajectory.agent;
    let exported = &trajectory.extra["harmonyrun"];
    let exported_text = |key: &str| exported[key].as_str().map(str::to_owned);
    let identity = (file_name, &trajectory.session_id, &trajectory.trajectory_id, &goal, first_time);
    let producer = format!("{} {}", agent.name, agent.version.as_deref().unwrap_or(""));
    let started = RunStarted {
        run_uid: hex::encode(&Sha256::digest(serde_json::json!(identity).to_string())[..16]),
        origin: Origin::Import,
        goal,
        case: Deserialize::deserialize(&exported["case"]).ok(),
        labels: Deserialize::deserialize(&exported["labels"]).unwrap_or_default(),
        device: exported_text("device"),
        device_model: exported_text("device_model"),
        app: exported_text("app"),
        app_version: exported_text("app_version"),
        model: agent.model_name.clone(),
        producer: Some(producer.trim().to_owned()),
        lacks_device_ops: true,
        is_untimed: first_time.is_none(),
        ..RunStarted::default()
    };
    let verdict = RunFinished::deserialize(exported).ok().filter(|verdict| verdict.status != Status::Running);

    let mut translator =
        AtifTranslator { now: first_time.unwrap_or_default(), goal_step, ..AtifTranslator::default() };
    translator.add(None, Body::RunStarted(Box::new(started)));
    translator.add_trajectory(trajectory);
    translator.add_screen(None);
    translator.add(None, Body::RunFinished(verdict.unwrap_or(RunFinished::new(Status::Unjudged, None))));
    translator.events
}

#[derive(Default)]
struct AtifTranslator<'a> {
    events: Vec<Event>,
    now: Timestamp,
    /// This is the number of the current step, and 0 before the first.
    step: u32,
    /// In a file that we exported, several turns can belong to one step. This is the number that the last one
    /// gave.
    last_exported_step: Option<u64>,
    /// The message of this ATIF step is the goal, so it needs no notice.
    goal_step: Option<&'a AtifStep>,
    /// The latest image becomes the screen of the next step.
    next_screenshot: Option<String>,
}

impl AtifTranslator<'_> {
    fn add(&mut self, step: Option<u32>, body: Body) {
        self.events.push(Event { seq: self.events.len() as u64, ts: self.now, step, body, extra: None });
    }

    fn add_trajectory(&mut self, trajectory: &AtifTrajectory) {
        for step in trajectory.steps.iter().filter(|step| step.is_copied_context != Some(true)) {
            self.now = step.time().unwrap_or(self.now);
            if step.source == "agent" {
                self.add_turn(step, &trajectory.agent);
            } else {
                if !self.goal_step.is_some_and(|goal_step| std::ptr::eq(goal_step, step)) {
                    self.add_notice(step.source.clone().into(), step.message.as_ref());
                }
                for result in step.results() {
                    self.add_notice(AgentNoticeKind::Observation, result.content.as_ref());
                }
            }
            let result_image =
                step.results().iter().rev().find_map(|result| result.content.as_ref()?.image());
            if let Some(image) = result_image.or_else(|| step.message.as_ref()?.image()) {
                self.next_screenshot = Some(image);
            }
        }
        for subagent in trajectory.subagent_trajectories.as_deref().unwrap_or_default() {
            self.add_trajectory(subagent);
        }
    }

    /// A notice belongs to the step before it, because it is often that step's outcome.
    fn add_notice(&mut self, kind: AgentNoticeKind, content: Option<&MessageContent>) {
        if let Some(text) = content.and_then(MessageContent::text) {
            let step = Some(self.step).filter(|step| *step > 0);
            self.add(step, Body::AgentNotice(AgentNotice { kind, text }));
        }
    }

    fn add_screen(&mut self, step: Option<u32>) {
        if let Some(image) = self.next_screenshot.take() {
            let seen = ScreenSeen { screenshot: Some(image), ..ScreenSeen::default() };
            self.add(step, Body::ScreenSeen(Box::new(seen)));
        }
    }

    fn add_turn(&mut self, turn: &AtifStep, agent: &AtifAgent) {
        let exported_step = turn.extra["step"].as_u64();
        if exported_step.is_none() || exported_step != self.last_exported_step {
            self.last_exported_step = exported_step.or(self.last_exported_step);
            self.step += 1;
            self.add(Some(self.step), Body::StepStarted(StepStarted::default()));
            self.add_screen(Some(self.step));
        }
        let failed_calls = turn.extra["failed_attempts"].as_u64().unwrap_or(0);
        let answered_calls = u64::from(turn.llm_call_count.unwrap_or(1)).saturating_sub(failed_calls) as u32;
        if answered_calls > 0 {
            let call_id = self.add_model_calls(turn, agent, answered_calls);
            self.add_tool_calls(turn, Some(&call_id));
        } else {
            self.add_notice(AgentNoticeKind::Agent, turn.message.as_ref());
            self.add_tool_calls(turn, None);
        }
    }

    /// Adds the first of a turn's `count` model calls in full, and the others as a count. Returns the first's
    /// id.
    fn add_model_calls(&mut self, turn: &AtifStep, agent: &AtifAgent, count: u32) -> String {
        let step = Some(self.step);
        let call_id = format!("c{}", self.events.len());
        let role = Some(turn.extra["role"].as_str().unwrap_or(&agent.name).to_owned());
        let request = LlmRequested {
            call_id: call_id.clone(),
            role: role.clone(),
            model: turn.model_name.clone().or(agent.model_name.clone()),
            ..LlmRequested::default()
        };
        self.add(step, Body::LlmRequested(request));
        let reply = reply_of(turn, &call_id);
        let reported = reply.usage;
        self.add(step, Body::LlmReplied(Box::new(reply)));
        if count > 1 {
            // The turn's tokens cover all its calls, so the further calls add none.
            let usage = Usage {
                input_tokens: reported.input_tokens.map(|_| 0),
                output_tokens: reported.output_tokens.map(|_| 0),
                ..Usage::default()
            };
            self.add(step, Body::UsageAdjusted(UsageAdjusted { calls: count - 1, role, usage }));
        }
        call_id
    }

    /// `parent` is the id of the model call that asked for the tools. A result that matches no call becomes a
    /// notice.
    fn add_tool_calls(&mut self, turn: &AtifStep, parent: Option<&str>) {
        let step = Some(self.step);
        let calls = turn.tool_calls.as_deref().unwrap_or_default();
        let mut results: Vec<_> = turn.results().iter().collect();
        let is_single_pair = calls.len() == 1 && results.len() == 1;
        for call in calls {
            let called = ToolCalled {
                call_id: call.tool_call_id.clone(),
                parent: parent.map(str::to_owned),
                name: call.function_name.clone(),
                args: call.arguments.clone(),
                ..ToolCalled::default()
            };
            self.add(step, Body::ToolCalled(Box::new(called)));
            let answers_call = |result: &&ObservationResult| {
                is_single_pair || result.source_call_id.as_ref() == Some(&call.tool_call_id)
            };
            if let Some(position) = results.iter().position(answers_call) {
                let result = results.remove(position);
                let returned = ToolReturned {
                    call_id: call.tool_call_id.clone(),
                    ok: result.extra["ok"]
                        .as_bool()
                        .or(result.extra["is_error"].as_bool().map(|is_error| !is_error)),
                    result: result.content.as_ref().and_then(MessageContent::text),
                    duration_ms: result.extra["duration_ms"].as_f64(),
                };
                self.add(step, Body::ToolReturned(returned));
            }
        }
        for result in results {
            self.add_notice(AgentNoticeKind::Observation, result.content.as_ref());
        }
    }
}

fn reply_of(turn: &AtifStep, call_id: &str) -> LlmReplied {
    let unreported = AtifMetrics::default();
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
        text: turn.message.as_ref().and_then(MessageContent::text),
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

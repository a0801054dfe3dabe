//! Translates one run of a report into events.
//!
//! A step has at most one action, together with the planning and locating before it. An assertion or a query is a
//! step of its own.

use events::{
    AgentNoticeKind, Basis, Body, Case, CheckpointJudged, DeviceOp, FailureKind, Judge, LlmReplied,
    LlmRequested, Origin, Prices, RunFinished, RunStarted, ScreenSeen, Status, StepFinished, StepStarted,
    Timestamp, ToolCalled, ToolReturned, Usage, millis_before,
};
use serde_json::{Value, json};

use super::dump::{MidsceneExecution, MidsceneTask, TaskKind, TaskStatus};
use super::screen::PictureFinder;
use super::{ReportedRun, action};
use crate::event_list::{EventList, count_of, derive_run_uid, text_of, text_or_json};

/// Midscene gives a run this name if its user has not named it.
const DEFAULT_GROUP_NAME: &str = "Midscene Report";

pub(super) fn translate(run: &ReportedRun, pictures: &PictureFinder) -> EventList {
    let mut executions: Vec<_> = run.dump.executions.iter().collect();
    executions.sort_by_key(|execution| execution.started_at());
    let mut translator =
        TaskTranslator { events: EventList::default(), pictures, last_model_call: None, failure: None };
    translator.events.now =
        executions.iter().find_map(|execution| execution.started_at()).unwrap_or_default();
    translator.events.add(Body::RunStarted(Box::new(describe_run(run, &executions, pictures.report))));

    let mut final_screenshot = None;
    let mut step_count = 0;
    for execution in executions {
        let tasks: Vec<_> = execution.tasks.iter().filter(|task| task.has_started()).collect();
        for step_tasks in tasks.chunk_by(|earlier, later| is_same_step(earlier.kind(), later.kind())) {
            step_count += 1;
            translator.add_step(step_count, step_tasks);
            final_screenshot = step_tasks.iter().rev().find_map(|task| pictures.screenshot_after(task));
        }
    }
    let TaskTranslator { mut events, failure, .. } = translator;
    events.step = None;
    if final_screenshot.is_some() {
        events.add_screen(ScreenSeen { screenshot: final_screenshot, ..ScreenSeen::default() }, None);
    }
    events.add(Body::RunFinished(verdict_of(run, failure)));
    events
}

fn is_same_step(earlier: TaskKind, later: TaskKind) -> bool {
    matches!(earlier, TaskKind::Plan | TaskKind::Locate)
        && matches!(later, TaskKind::Locate | TaskKind::Action)
}

fn describe_run(run: &ReportedRun, executions: &[&MidsceneExecution], file_name: &str) -> RunStarted {
    let dump = &run.dump;
    let title = run.attributes.get("playwright_test_title");
    let first_execution = executions.first();
    let started_at = executions.iter().find_map(|execution| execution.started_at());
    // The report and a split dump of one run get the same uid, so that the run counts once.
    let identity = match started_at {
        Some(time) => json!([
            time.timestamp_millis(),
            first_execution.map(|execution| (&execution.name, &execution.id))
        ]),
        None => json!([file_name, title, run.attributes.get("playwright_test_id")]),
    };
    let version = text_of(&dump.sdk_version).or_else(|| text_of(&first_execution?.sdk_version));
    let group_name = text_of(&dump.group_name).filter(|name| *name != DEFAULT_GROUP_NAME);
    let instructions: Vec<_> = executions.iter().filter_map(|execution| instruction_of(execution)).collect();
    let goal = match (title, group_name, &instructions[..]) {
        (Some(title), _, _) => title.clone(),
        (None, _, [instruction]) => (*instruction).to_owned(),
        (None, Some(name), _) => name.to_owned(),
        (None, None, _) => instructions.join("; "),
    };
    RunStarted {
        run_uid: derive_run_uid(&identity),
        origin: Origin::Import,
        goal: Some(goal).filter(|goal| !goal.is_empty()),
        case: title.map(|title| Case { case_id: title.clone(), ..Case::default() }),
        device_model: text_of(&dump.device_type).or(text_of(&dump.platform)).map(str::to_owned),
        producer: Some(format!("midscene {}", version.unwrap_or("")).trim_end().to_owned()),
        is_untimed: started_at.is_none(),
        ..RunStarted::default()
    }
}

fn instruction_of(execution: &MidsceneExecution) -> Option<&str> {
    execution
        .tasks
        .iter()
        .find_map(|task| text_of(&task.param["userInstruction"]))
        .or(text_of(&execution.name))
}

/// Only a test runner gives a verdict. A failed task does not, because the agent may recover from it.
fn verdict_of(run: &ReportedRun, last_failure: Option<TaskFailure>) -> RunFinished {
    let (kind, reason) = last_failure.map_or((None, None), |failure| (failure.kind, Some(failure.reason)));
    match run.attributes.get("playwright_test_status").map(String::as_str) {
        Some("passed") => RunFinished::new(Status::Passed, None),
        Some("failed") => RunFinished { failure_kind: kind, ..RunFinished::new(Status::Failed, reason) },
        Some("timedOut") => RunFinished::failure(FailureKind::Timeout, reason),
        Some("skipped") => RunFinished::new(Status::Skipped, None),
        Some("interrupted") => RunFinished::new(Status::Interrupted, reason),
        _ => RunFinished::new(Status::Unjudged, None),
    }
}

struct TaskFailure {
    kind: Option<FailureKind>,
    reason: String,
}

struct TaskTranslator<'a> {
    events: EventList,
    pictures: &'a PictureFinder<'a>,
    /// The id of the current step's latest model call.
    last_model_call: Option<String>,
    /// The latest failure of any task.
    failure: Option<TaskFailure>,
}

impl TaskTranslator<'_> {
    fn add_step(&mut self, number: u32, tasks: &[&MidsceneTask]) {
        self.last_model_call = None;
        self.events.step = Some(number);
        self.events.now = tasks[0].started_at().unwrap_or(self.events.now);
        self.events.add(Body::StepStarted(StepStarted::default()));
        if let Some((seen, contents)) = tasks.iter().find_map(|task| self.pictures.screen_before(task)) {
            self.events.add_screen(seen, contents);
        }
        for task in tasks {
            self.add_task(task);
        }
        self.events.add(Body::StepFinished(StepFinished::default()));
    }

    fn add_task(&mut self, task: &MidsceneTask) {
        let start = task.started_at().unwrap_or(self.events.now);
        let end = task.ended_at().unwrap_or(start);
        let thought =
            [&task.thought, &task.output["thought"], &task.output["log"]].into_iter().find_map(text_of);
        self.events.now = start;
        self.add_model_call(task, &task.search_area_usage, None, None);
        self.add_model_call(task, &task.usage, thought, Some(end));
        if task.kind() == TaskKind::Action {
            self.events.now = start;
            self.add_action(task, end);
        }
        self.events.now = end;
        let error = text_of(&task.error_message).filter(|_| task.status == TaskStatus::Failed);
        if let Some(error) = error {
            self.failure = Some(TaskFailure { kind: None, reason: error.to_owned() });
        }
        match task.kind() {
            TaskKind::Assert => self.add_assertion(task, thought.or(error)),
            TaskKind::Plan | TaskKind::Locate | TaskKind::Query | TaskKind::Log if error.is_some() => {
                self.events.add_notice(AgentNoticeKind::Error, error.unwrap_or_default());
            }
            TaskKind::Plan => self.add_plan_notice(task, thought),
            TaskKind::Query => {
                let question =
                    text_or_json(&task.param["dataDemand"]).unwrap_or_else(|| task.name().to_owned());
                let answer = text_or_json(&task.output).unwrap_or_default();
                self.events.add_notice(AgentNoticeKind::Observation, &format!("{question} → {answer}"));
            }
            TaskKind::Log => {
                if let Some(text) = text_of(&task.param["content"]) {
                    self.events.add_notice(AgentNoticeKind::Agent, text);
                }
            }
            TaskKind::Locate | TaskKind::Action => {}
        }
    }

    /// Adds the call that `reported` is the usage of, if there was one. It begins at the current time.
    fn add_model_call(
        &mut self,
        task: &MidsceneTask,
        reported: &Value,
        text: Option<&str>,
        end: Option<Timestamp>,
    ) {
        if !reported.is_object() {
            return;
        }
        let usage = Usage {
            input_tokens: count_of(&reported["prompt_tokens"]),
            output_tokens: count_of(&reported["completion_tokens"]),
            cached_tokens: count_of(&reported["cached_input"]),
            ..Usage::default()
        };
        let model = text_of(&reported["model_name"]);
        let duration_ms = reported["time_cost"].as_f64();
        let call_id = self.events.new_call_id();
        self.events.add(Body::LlmRequested(LlmRequested {
            call_id: call_id.clone(),
            role: Some(task.name().to_lowercase()),
            model: model.map(str::to_owned),
            ..LlmRequested::default()
        }));
        let own_end = millis_before(self.events.now, duration_ms.map(|millis| -millis.clamp(0.0, 1e9)));
        self.events.now = end.map_or(own_end, |end| end.min(own_end));
        self.events.add(Body::LlmReplied(Box::new(LlmReplied {
            call_id: call_id.clone(),
            text: text.map(str::to_owned),
            usage,
            cost_usd: model.and_then(|model| Prices::default().cost_of_imported_call(None, model, &usage)),
            duration_ms,
            ..LlmReplied::default()
        })));
        self.last_model_call = Some(call_id);
    }

    fn add_plan_notice(&mut self, task: &MidsceneTask, thought: Option<&str>) {
        let has_actions = task.output["actions"].as_array().is_some_and(|actions| !actions.is_empty());
        if !has_actions && task.output["shouldContinuePlanning"] == false {
            let answer = text_of(&task.output["output"]).or(thought).unwrap_or("");
            self.events.add_notice(AgentNoticeKind::Answer, answer);
        } else if let (None, Some(thought)) = (&self.last_model_call, thought) {
            // The plan came from Midscene's cache, so no model call holds its thought.
            self.events.add_notice(AgentNoticeKind::Plan, thought);
        }
    }

    fn add_action(&mut self, task: &MidsceneTask, end: Timestamp) {
        let action = action::translate(task);
        let call_id = self.events.new_call_id();
        self.events.add(Body::ToolCalled(Box::new(ToolCalled {
            call_id: call_id.clone(),
            parent: self.last_model_call.clone(),
            name: action.tool.to_owned(),
            args: action.args.into(),
            target: action.target,
            into_password_field: action.into_password_field,
            skill: None,
        })));
        if task.status == TaskStatus::Running {
            return;
        }
        self.events.now = end;
        let ok = task.status == TaskStatus::Finished;
        let error = text_of(&task.error_message).map(str::to_owned);
        let duration_ms = task.duration_ms();
        if let Some((name, args)) = action.operation {
            self.events.add(Body::DeviceOp(DeviceOp {
                parent: Some(call_id.clone()),
                op: name.to_owned(),
                args: args.into(),
                acts: true,
                ok,
                error: error.clone(),
                duration_ms,
                ..DeviceOp::default()
            }));
        }
        let result = error.or_else(|| text_or_json(&task.output));
        self.events.add(Body::ToolReturned(ToolReturned { call_id, ok: Some(ok), result, duration_ms }));
        if let (Some(condition), Some(passed)) =
            (text_of(&task.param["condition"]), task.param["result"].as_bool())
        {
            self.add_checkpoint(condition.to_owned(), passed, text_of(&task.param["thought"]));
        }
    }

    /// An old version finishes a false assertion with the output `false`, and a new one fails the task.
    fn add_assertion(&mut self, task: &MidsceneTask, evidence: Option<&str>) {
        let passed =
            task.status == TaskStatus::Finished && task.output != false && task.output["pass"] != false;
        let assertion = ["assertion", "dataDemand"].iter().find_map(|name| text_or_json(&task.param[name]));
        if task.status == TaskStatus::Failed && !task.usage.is_object() {
            // The model gave no answer, so nothing was judged.
            self.events.add_notice(AgentNoticeKind::Error, evidence.unwrap_or(""));
        } else if task.status != TaskStatus::Running {
            self.add_checkpoint(assertion.unwrap_or_default(), passed, evidence);
        }
    }

    fn add_checkpoint(&mut self, checkpoint: String, passed: bool, evidence: Option<&str>) {
        if !passed {
            let reason = evidence.unwrap_or(&checkpoint).to_owned();
            self.failure = Some(TaskFailure { kind: Some(FailureKind::Expectation), reason });
        }
        self.events.add(Body::CheckpointJudged(CheckpointJudged {
            checkpoint,
            passed,
            judge: Judge::Model,
            evidence: evidence.map(str::to_owned),
            basis: Some(Basis::Model),
            unconfirmed: false,
            elements: Vec::new(),
        }));
    }
}

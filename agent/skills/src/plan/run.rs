//! Runs a plan. Each step starts as soon as its prerequisites are done.

use std::collections::BTreeMap;
use std::path::Path;
use std::time::Instant;

use events::{
    AgentNoticeKind, Body, FailureKind, Json, LogWriter, Origin, Redactor, Run, RunFinished, RunStarted,
    Status, TRACE_LOG, ToolCalled, ToolReturned,
};
use futures::StreamExt;
use futures::stream::FuturesUnordered;
use serde_json::Value;
use tokio_util::sync::CancellationToken;

use super::log::{Listener, PlanLog, StepLog};
use super::progress::{RecordedPlan, StepStatus};
use super::{LogError, Plan, PlanProgress, PlanStep};
use crate::attempt::{elapsed_ms, new_call_id};
use crate::redaction::redact_json;
use crate::{CallContext, CallInput, GoalRunner, Scope, Skill, SkillEngine, SkillError};

const NEEDS_SKIPPED_OUTPUT: &str = "It needs the output of a step that was skipped.";

/// One execution of a plan, either from its start or from where an earlier execution stopped.
pub struct PlanRun<'a> {
    /// Calls the steps' skills.
    pub engine: &'a SkillEngine,
    /// The plan to run.
    pub plan: &'a Plan,
    /// The inputs, and the steps that are done already.
    pub progress: &'a PlanProgress,
    /// The run's folder. For a resumed run, it must be [`PlanProgress::dir`].
    pub dir: &'a Path,
    /// The labels of a new run. A resumed run keeps those that it has.
    pub labels: BTreeMap<String, String>,
    /// Further values to redact from the log. Declared secrets and passwords in inputs are always redacted.
    pub redactor: Redactor,
    /// Receives each event after it is redacted and written.
    pub listener: Listener<'a>,
    /// Runs the steps that are goals.
    pub goal_runner: &'a dyn GoalRunner,
    /// Interrupts the run, including the steps that are running.
    pub cancel: &'a CancellationToken,
}

impl PlanRun<'_> {
    /// Runs the remaining steps, and returns the recorded run. A failed step is not an error here: it shows
    /// in the run's status.
    pub async fn execute(self) -> Result<Run, LogError> {
        let start = Instant::now();
        let writer =
            LogWriter::open(&self.dir.join(TRACE_LOG), Redactor::union([self.passwords(), &self.redactor]))?;
        if writer.next_seq() != self.progress.events.len() as u64 {
            return Err(LogError::Changed(self.dir.to_owned()));
        }
        let earlier = Run::fold(&self.progress.events);
        let earlier_ms = earlier.duration_ms().unwrap_or(0.0);
        let log = PlanLog::new(writer, earlier, self.listener);
        log.append_to_run(self.first_event())?;
        runs::journal::record_change(self.dir);
        let finished = match self.run_steps(&log).await {
            Ok(outputs) => self.passed_event(outputs),
            Err(error) => error.into(),
        };
        let duration_ms = Some(earlier_ms + elapsed_ms(start));
        log.append_to_run(Body::RunFinished(RunFinished { duration_ms, ..finished }))?;
        Ok(log.into_run())
    }

    fn passwords(&self) -> &Redactor {
        &self.progress.passwords.redactor
    }

    fn first_event(&self) -> Body {
        if let Some(Body::RunStarted(started)) = self.progress.events.first().map(|first| &first.body) {
            return Body::RunResumed(Box::new(RunStarted {
                run_uid: started.run_uid.clone(),
                origin: Origin::Plan,
                ..RunStarted::default()
            }));
        }
        let recorded =
            RecordedPlan { folders: self.engine.registry.folders.clone(), ..self.progress.recorded.clone() };
        Body::RunStarted(Box::new(RunStarted {
            run_uid: uuid::Uuid::new_v4().simple().to_string(),
            origin: Origin::Plan,
            goal: Some(self.plan.name.clone()),
            producer: Some(concat!("harmonyrun ", env!("CARGO_PKG_VERSION")).to_owned()),
            config: Some(Json::of(&recorded)),
            labels: self.labels.clone(),
            ..RunStarted::default()
        }))
    }

    /// The plan's output is that of its last step. `on` rules count neither for that nor as skipped steps.
    fn passed_event(&self, outputs: Vec<Value>) -> RunFinished {
        let mut skipped = Vec::new();
        let mut last_output = Value::Null;
        for (step, output) in self.plan.steps.iter().zip(outputs).filter(|(step, _)| step.trigger.is_none()) {
            if output.is_null() {
                skipped.push(step.name.as_str());
            }
            last_output = output;
        }
        let reason = if skipped.is_empty() {
            "Every step is done.".to_owned()
        } else {
            format!("Done, with these skipped: {}.", skipped.join(", "))
        };
        let output = Some(redact_json(last_output, self.passwords()).into());
        RunFinished { output, ..RunFinished::new(Status::Passed, Some(reason)) }
    }

    /// Returns the output of each step. After the first error no step starts, but running steps can finish.
    async fn run_steps(&self, log: &PlanLog<'_>) -> Result<Vec<Value>, SkillError> {
        let steps = &self.plan.steps;
        let dependents = self.plan.dependents();
        let inputs = self.progress.real_inputs();
        let halt = &self.cancel.child_token();
        let start = |index: usize, outputs: &[Value]| {
            let step = &steps[index];
            let values = self.plan.scope_of(step, &inputs, |earlier| outputs[earlier].clone());
            let is_trigger_skipped = step.trigger.is_some_and(|trigger| outputs[trigger].is_null());
            async move { (index, self.run_step(step, &values, is_trigger_skipped, log, halt).await) }
        };

        let mut outputs = vec![Value::Null; steps.len()];
        let mut waiting_for: Vec<_> = steps.iter().map(|step| step.prerequisites.len()).collect();
        let ready = (0..steps.len()).filter(|&index| waiting_for[index] == 0);
        let mut running: FuturesUnordered<_> = ready.map(|index| start(index, &outputs)).collect();
        let mut first_error: Option<SkillError> = None;
        while let Some((index, result)) = running.next().await {
            match result {
                Ok(output) => outputs[index] = output,
                Err(error) => {
                    halt.cancel();
                    // A real failure says more than an interruption, even if it comes later.
                    if first_error.as_ref().is_none_or(SkillError::is_interrupted) {
                        first_error = Some(error.with_prefix(&format!("Step {}", steps[index].name)));
                    }
                    continue;
                }
            }
            for &dependent in &dependents[index] {
                waiting_for[dependent] -= 1;
                if waiting_for[dependent] == 0 {
                    running.push(start(dependent, &outputs));
                }
            }
        }
        first_error.map_or(Ok(outputs), Err)
    }

    /// Returns the step's output, which is null if the step is skipped.
    async fn run_step(
        &self,
        step: &PlanStep,
        values: &Scope,
        is_trigger_skipped: bool,
        log: &PlanLog<'_>,
        halt: &CancellationToken,
    ) -> Result<Value, SkillError> {
        let restore = |recorded: &Value| self.progress.passwords.restore(recorded.clone());
        let status = self.progress.statuses.get(&step.name);
        if let Some(StepStatus::Done(output)) = status {
            return Ok(restore(output));
        }
        if halt.is_cancelled() {
            return Err(SkillError::interrupted());
        }
        if is_trigger_skipped {
            return Ok(Value::Null);
        }
        let skill = self.engine.registry.resolve(&step.call.skill);
        let sink =
            StepLog::new(log, &step.name, skill.as_ref().is_ok_and(|skill| skill.options.safe_to_repeat));
        let context =
            CallContext { sink: &sink, goal_runner: Some(self.goal_runner), cancel: self.cancel, halt };
        let result = match (skill, status) {
            (Err(error), _) => Err(self.step_error(error)),
            (Ok(skill), Some(StepStatus::Given(output))) => {
                self.record_given_output(step, &skill, values, restore(output), context)
            }
            (Ok(skill), Some(StepStatus::Pending(state))) => {
                self.call_skill(step, &skill, values, Some(restore(state)), context).await
            }
            (Ok(skill), _) => self.call_skill(step, &skill, values, None, context).await,
        };
        // A step that failed before its call would otherwise not appear in the log.
        if let Err(error) = &result
            && !error.is_interrupted()
            && !sink.has_started()
        {
            context.record_notice(AgentNoticeKind::Error, error)?;
        }
        sink.finish().map_err(|error| SkillError::after_start(FailureKind::Setup, error))?;
        result
    }

    async fn call_skill(
        &self,
        step: &PlanStep,
        skill: &Skill,
        values: &Scope,
        pending_state: Option<Value>,
        context: CallContext<'_>,
    ) -> Result<Value, SkillError> {
        let skip =
            |reason: &str| context.record_notice(AgentNoticeKind::Skipped, reason).map(|()| Value::Null);
        if let Some(when) = &step.when {
            match when.evaluate_condition(values) {
                Ok(true) => {}
                Ok(false) => return skip(&format!("`{}` is false.", when.source)),
                Err(_) if when.needs_skipped_output(values) => return skip(NEEDS_SKIPPED_OUTPUT),
                Err(error) => return Err(self.step_error(error.redact(self.passwords()))),
            }
        }
        match self.build_input(step, skill, values)? {
            Some(input) => self.engine.call_with_retries(None, skill, &input, pending_state, context).await,
            None => skip(NEEDS_SKIPPED_OUTPUT),
        }
    }

    fn build_input(
        &self,
        step: &PlanStep,
        skill: &Skill,
        values: &Scope,
    ) -> Result<Option<CallInput>, SkillError> {
        let input = step.call.build_input(skill, values, &|name| self.engine.look_up_secret(name));
        let input = input.map_err(|error| self.step_error(error.redact(self.passwords())))?;
        Ok(input.map(|input| CallInput { passwords: self.passwords().clone(), ..input }))
    }

    /// Checks the output from `--given` against the skill's rules, and records it like the result of a call.
    fn record_given_output(
        &self,
        step: &PlanStep,
        skill: &Skill,
        values: &Scope,
        output: Value,
        context: CallContext<'_>,
    ) -> Result<Value, SkillError> {
        if let Ok(Some(input)) = self.build_input(step, skill, values)
            && let Err(error) = skill.contract.check_output(&input.actual, &output)
        {
            let error = error.redact(self.passwords());
            return Err(self.step_error(format!("the output from --given is not valid: {error}")));
        }
        let call_id = new_call_id('g');
        context
            .record_notice(AgentNoticeKind::Given, "A person gave this output; the skill was not called.")?;
        context.record(Body::ToolCalled(Box::new(ToolCalled {
            call_id: call_id.clone(),
            name: skill.name.clone(),
            ..ToolCalled::default()
        })))?;
        let result = Some(redact_json(output.clone(), self.passwords()).to_string());
        context.record(Body::ToolReturned(ToolReturned {
            call_id,
            ok: Some(true),
            result,
            duration_ms: None,
        }))?;
        Ok(output)
    }

    /// Creates the error of a step whose skill was not called.
    fn step_error(&self, reason: impl ToString) -> SkillError {
        SkillError::before_start(FailureKind::Skill, self.passwords().redact_goal(&reason.to_string()))
    }
}

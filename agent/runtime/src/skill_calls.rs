//! Calling skills within a run, either as a stage of a case or as one of the model's tools.

use std::sync::Arc;
use std::time::Instant;

use async_trait::async_trait;
use events::{Body, FailureKind, RunFinished, StepFinished, secret_placeholder};
use llm::Tool;
use serde_json::{Value, json};
use skills::{
    CallContext, CallInput, EventSink, GoalRunner, RecordError, RenderError, Scope, SecretLookupError, Skill,
    SkillCall, SkillError, SkillGoal, escape_expressions,
};

use crate::case::PhaseMonitor;
use crate::record::millis_since;
use crate::session::Session;
use crate::step_loop::{Task, run_goal};
use crate::tools::ToolError;
use crate::verdict::{UntilVerdict, Verdict};
use crate::{AnswerSchema, CasePlan, Recorder};

const MAX_TOOL_OUTPUT_CHARS: usize = 8000;

impl From<SkillError> for Verdict {
    fn from(error: SkillError) -> Self {
        let RunFinished { status, failure_kind, reason, .. } = error.into();
        Self { status, kind: failure_kind, reason: reason.unwrap_or_default() }
    }
}

/// Records a stage's skill in a step of its own. The agent may take other steps while that one is open.
struct StageEventSink<'a> {
    recorder: &'a Recorder,
    step: u32,
}

impl EventSink for StageEventSink<'_> {
    fn record(&self, body: Body) -> Result<(), RecordError> {
        self.recorder.emit_in(Some(self.step), body);
        self.recorder.write_error().map_or(Ok(()), |reason| Err(RecordError(reason)))
    }
}

/// Records only the notices of a skill that the model called. The model's call is in the log already, and counts as
/// one call however many attempts it takes.
struct ToolEventSink<'a>(&'a Recorder);

impl EventSink for ToolEventSink<'_> {
    fn record(&self, body: Body) -> Result<(), RecordError> {
        if matches!(body, Body::AgentNotice(_)) {
            self.0.emit(body);
        }
        Ok(())
    }
}

/// Runs a skill's goal on the case's phone, in the same way as a text stage.
struct CaseGoalRunner<'a> {
    session: &'a Session<'a>,
    plan: &'a CasePlan,
    phase: events::PhaseName,
}

#[async_trait]
impl GoalRunner for CaseGoalRunner<'_> {
    async fn run_goal(&self, goal: SkillGoal<'_>, _: &dyn EventSink) -> Result<Value, SkillError> {
        let session = self.session;
        let failure = |reason: String| SkillError::before_start(FailureKind::Setup, reason);
        let answer = goal
            .answer
            .cloned()
            .map(AnswerSchema::new)
            .transpose()
            .map_err(|error| failure(error.to_string()))?;
        if answer.is_some() && session.setup.models.is_none() {
            return Err(failure("only a model can give its output; add --heal".to_owned()));
        }
        for password in events::stated_passwords(goal.text) {
            session.recorder.redact_password(password);
        }
        let text = session.recorder.redactor().redact_goal(goal.text);
        let task = Task {
            answer: answer.as_ref(),
            case: Some(PhaseMonitor::new(self.plan, self.phase)),
            timeout: goal.timeout,
            ..Task::new(&text)
        };
        let verdict = run_goal(session, task).await;
        if !verdict.is_passed() {
            return Err(verdict
                .kind
                .map_or_else(SkillError::interrupted, |kind| SkillError::after_start(kind, verdict.reason)));
        }
        let Some(answer) = answer else { return Ok(json!({})) };
        let screen = session.observer.capture_unrecorded().await.ok().map(|screen| screen.text);
        let output = answer
            .fill(
                session,
                &text,
                &session.recorder.redactor().redact_text(&verdict.reason),
                screen.as_deref(),
            )
            .await;
        output.ok_or_else(|| {
            SkillError::after_start(FailureKind::Model, "the model gave no answer that fits its output")
        })
    }
}

impl Session<'_> {
    fn input_for(
        &self,
        call: &SkillCall,
        skill: &Skill,
        values: &Scope,
    ) -> Result<Option<CallInput>, RenderError> {
        call.build_input(skill, values, &|name| {
            let value = self
                .recorder
                .secrets()
                .expand(&secret_placeholder(name))
                .map_err(|error| SecretLookupError::NotAllowed(error.to_string()))?;
            Ok(value.expose().to_owned())
        })
    }

    /// Runs a stage's skill and returns its output. The skill is skipped, and the output is null, if an earlier
    /// output that it needs is missing.
    pub async fn call_skill_as_stage(
        &self,
        call: &SkillCall,
        outputs: &Scope,
        plan: &CasePlan,
        phase: events::PhaseName,
    ) -> UntilVerdict<Value> {
        let engine = &self.setup.skills;
        let began = Instant::now();
        let failure = |error: &dyn std::error::Error| Verdict::failure(FailureKind::Skill, error.to_string());
        let skill = engine.registry.resolve(&call.skill).map_err(|error| failure(&error))?;
        let Some(input) = self.input_for(call, &skill, outputs).map_err(|error| failure(&error))? else {
            return Ok(Value::Null);
        };
        let journal =
            StageEventSink { recorder: self.recorder, step: self.recorder.begin_detached_step(&skill.name) };
        let context = CallContext {
            sink: &journal,
            goal_runner: Some(&CaseGoalRunner { session: self, plan, phase }),
            cancel: self.cancel,
            halt: self.cancel,
        };
        let outcome = engine.call(&skill, &input, context).await;
        _ = journal.record(Body::StepFinished(StepFinished { duration_ms: Some(millis_since(began)) }));
        Ok(outcome?)
    }

    /// Returns the current versions of the skills that the config offers to the model.
    pub fn skill_tools(&self) -> impl Iterator<Item = Arc<Skill>> {
        self.setup
            .settings
            .skill_tools
            .iter()
            .filter_map(|wanted| self.setup.skills.registry.resolve(wanted).ok())
    }

    /// Runs a skill that the model called. Returns its output, redacted and shortened for the prompt.
    pub async fn call_skill_as_tool(&self, skill: &Skill, arguments: Value) -> Result<String, ToolError> {
        let call =
            SkillCall::parse(&json!({"skill": skill.name, "inputs": escape_expressions(arguments)}), "");
        let call = call.map_err(|mistake| ToolError::Invalid(mistake.to_string()))?;
        let input = self
            .input_for(&call, skill, &Scope::new())
            .map_err(|error| ToolError::Invalid(error.to_string()))?;
        let input = input.expect("a call without expressions needs no earlier output");
        let context = CallContext {
            sink: &ToolEventSink(self.recorder),
            goal_runner: None,
            cancel: self.cancel,
            halt: self.cancel,
        };
        match self.setup.skills.call(skill, &input, context).await {
            Ok(output) => Ok(self
                .recorder
                .redactor()
                .redact_text(&output.to_string())
                .chars()
                .take(MAX_TOOL_OUTPUT_CHARS)
                .collect()),
            Err(error) if error.kind.is_none() => Err(ToolError::Fatal(error.into())),
            Err(error) => Err(ToolError::Refused(error.message)),
        }
    }
}

pub(crate) fn tool_definition(skill: &Skill) -> Tool {
    let mut parameters = skill.input_schema().clone();
    if let Some(keywords) = parameters.as_object_mut() {
        keywords.remove("$schema");
    }
    Tool { name: skill.name.clone(), description: skill.description.clone(), parameters }
}

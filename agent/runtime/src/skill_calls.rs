//! Calling skills within a run, either as a stage of a case or as one of the model's tools.

use std::sync::Arc;
use std::time::Instant;

use async_trait::async_trait;
use events::{Body, FailureKind, RunFinished, StepFinished};
use llm::Tool;
use serde_json::{Value, json};
use skills::{Call, Goal, Input, Journal, Phone, Scene, Scope, Skill, Trouble, without_expressions};

use crate::case::PhaseMonitor;
use crate::record::millis_since;
use crate::secrets::placeholder;
use crate::session::Session;
use crate::step_loop::{Task, run_goal};
use crate::tools::ToolError;
use crate::verdict::{UntilVerdict, Verdict};
use crate::{AnswerSchema, CasePlan, Recorder};

const MAX_TOOL_OUTPUT_CHARS: usize = 8000;

impl From<Trouble> for Verdict {
    fn from(trouble: Trouble) -> Self {
        let RunFinished { status, failure_kind, reason, .. } = trouble.into();
        Self { status, kind: failure_kind, reason: reason.unwrap_or_default() }
    }
}

/// Records a stage's skill in a step of its own. The agent may take other steps while that one is open.
struct StageJournal<'a> {
    recorder: &'a Recorder,
    step: u32,
}

impl Journal for StageJournal<'_> {
    fn record(&self, body: Body) -> Result<(), String> {
        self.recorder.emit_in(Some(self.step), body);
        self.recorder.write_error().map_or(Ok(()), Err)
    }
}

/// Records only the notices of a skill that the model called. The model's call is in the log already, and counts as
/// one call however many attempts it takes.
struct ToolJournal<'a>(&'a Recorder);

impl Journal for ToolJournal<'_> {
    fn record(&self, body: Body) -> Result<(), String> {
        if matches!(body, Body::AgentNotice(_)) {
            self.0.emit(body);
        }
        Ok(())
    }
}

/// Runs a skill's goal on the case's phone, in the same way as a text stage.
struct CasePhone<'a> {
    session: &'a Session<'a>,
    plan: &'a CasePlan,
    phase: events::PhaseName,
}

#[async_trait]
impl Phone for CasePhone<'_> {
    async fn pursue(&self, goal: Goal<'_>, _: &dyn Journal) -> Result<Value, Trouble> {
        let session = self.session;
        let failure = |reason: String| Trouble::before_beginning(FailureKind::Setup, reason);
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
        let text = session.recorder.redactor().goal(goal.text);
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
                .map_or_else(Trouble::stopped, |kind| Trouble::midway(kind, verdict.reason)));
        }
        let Some(answer) = answer else { return Ok(json!({})) };
        let screen = session.observer.capture_unrecorded().await.ok().map(|screen| screen.text);
        let output = answer
            .fill(session, &text, &session.recorder.redactor().text(&verdict.reason), screen.as_deref())
            .await;
        output.ok_or_else(|| {
            Trouble::midway(FailureKind::Model, "the model gave no answer that fits its output")
        })
    }
}

impl Session<'_> {
    fn input_for(&self, call: &Call, skill: &Skill, values: &Scope) -> Result<Option<Input>, String> {
        call.input(skill, values, &|name| {
            let value =
                self.recorder.secrets().expand(&placeholder(name)).map_err(|error| error.to_string())?;
            Ok(value.expose().to_owned())
        })
    }

    /// Runs a stage's skill and returns its output. The skill is skipped, and the output is null, if an earlier
    /// output that it needs is missing.
    pub async fn call_skill_as_stage(
        &self,
        call: &Call,
        outputs: &Scope,
        plan: &CasePlan,
        phase: events::PhaseName,
    ) -> UntilVerdict<Value> {
        let engine = &self.setup.skills;
        let began = Instant::now();
        let failure = |reason| Verdict::failure(FailureKind::Skill, reason);
        let skill = engine.registry.find(&call.skill).map_err(failure)?;
        let Some(input) = self.input_for(call, &skill, outputs).map_err(failure)? else {
            return Ok(Value::Null);
        };
        let journal =
            StageJournal { recorder: self.recorder, step: self.recorder.begin_detached_step(&skill.name) };
        let scene = Scene {
            journal: &journal,
            phone: Some(&CasePhone { session: self, plan, phase }),
            cancel: self.cancel,
            halt: self.cancel,
        };
        let outcome = engine.call(&skill, &input, scene).await;
        _ = journal.record(Body::StepFinished(StepFinished { duration_ms: Some(millis_since(began)) }));
        Ok(outcome?)
    }

    /// Returns the current versions of the skills that the config offers to the model.
    pub fn skill_tools(&self) -> impl Iterator<Item = Arc<Skill>> {
        self.setup
            .settings
            .skill_tools
            .iter()
            .filter_map(|wanted| self.setup.skills.registry.find(wanted).ok())
    }

    /// Runs a skill that the model called. Returns its output, redacted and shortened for the prompt.
    pub async fn call_skill_as_tool(&self, skill: &Skill, arguments: Value) -> Result<String, ToolError> {
        let call = Call::parse(&json!({"skill": skill.name, "inputs": without_expressions(arguments)}), "");
        let call = call.map_err(|mistake| ToolError::Invalid(mistake.to_string()))?;
        let input = self.input_for(&call, skill, &Scope::new()).map_err(ToolError::Invalid)?;
        let input = input.expect("a call without expressions needs no earlier output");
        let scene = Scene {
            journal: &ToolJournal(self.recorder),
            phone: None,
            cancel: self.cancel,
            halt: self.cancel,
        };
        match self.setup.skills.call(skill, &input, scene).await {
            Ok(output) => Ok(self
                .recorder
                .redactor()
                .text(&output.to_string())
                .chars()
                .take(MAX_TOOL_OUTPUT_CHARS)
                .collect()),
            Err(trouble) if trouble.kind.is_none() => Err(ToolError::Fatal(trouble.into())),
            Err(trouble) => Err(ToolError::Refused(trouble.message)),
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

//! Decides whether and how the recorded run of a plan can be resumed.

use std::collections::BTreeSet;
use std::io;
use std::path::{Path, PathBuf};

use events::{Body, Json, NewerFormat, Origin, RunFiles, TRACE_LOG, is_being_written, read_log};
use serde_json::{Value, json};
use user_files::{DocumentMistake, child_pointer, suggest};

use super::progress::{StepStatus, apply_events, reject_placeholders};
use super::schemas::FieldSchemas;
use super::{InputArguments, InputError, Plan, PlanProgress, PlanStep};
use crate::contract::{report_mistakes, validate};
use crate::redaction::redact_json;
use crate::{ContractError, Registry, RegistryError};

/// The statuses that `--from` carries over are stored in one line of the log. This is half of a line's limit.
const MAX_CARRIED_OVER_MIB: usize = 8;

/// Why the run of a plan cannot be resumed.
#[derive(Debug, thiserror::Error)]
pub enum ResumeError {
    /// Another process is writing the log.
    #[error("it is still running")]
    StillRunning,
    /// The log is missing or unreadable.
    #[error("its log cannot be read: {0}")]
    Unreadable(io::Error),
    /// A later release wrote the log.
    #[error(transparent)]
    NewerFormat(#[from] NewerFormat),
    /// The log belongs to a goal or a case.
    #[error("it is not the run of a plan")]
    NotAPlan,
    /// The log is damaged.
    #[error("its log lacks a line, so it is not known which steps are done")]
    MissingEvent,
    /// The recorded plan does not fit the current skills. The text has one line for each mistake.
    #[error("{0}")]
    InvalidPlan(String),
    /// A step's skill cannot be loaded.
    #[error(transparent)]
    Registry(#[from] RegistryError),
    /// The inputs that were given again cannot be used.
    #[error(transparent)]
    Input(#[from] InputError),
    /// These inputs contain passwords that a remaining step needs, and were not given again.
    #[error("its log has no passwords, and the remaining steps need these inputs again: {}", .0.join(", "))]
    MissingPasswords(Vec<String>),
    /// An option names a step that the plan does not have. The second text suggests another.
    #[error("the plan has no step `{0}`; {1}")]
    UnknownStep(String, String),
    /// `--repeat` or `--given` names this step, which is done.
    #[error("{0} has finished; --from runs it again")]
    AlreadyDone(String),
    /// The output that was given for this step is not JSON.
    #[error("--given {0}: {1}")]
    OutputNotJson(String, serde_json::Error),
    /// The output that was given for this step does not match its skill's schema.
    #[error("--given {0}: {1}")]
    InvalidOutput(String, ContractError),
    /// These steps may have done their work, and the user has not said whether they did.
    #[error(
        "it is not known whether these steps did their work, and their skills are not safe to repeat: {}",
        .0.join(", ")
    )]
    UnconfirmedSteps(Vec<String>),
    /// The outputs that `--from` would carry over do not fit in the new run's log.
    #[error("the outputs to keep are over {MAX_CARRIED_OVER_MIB} MiB")]
    TooLarge,
}

impl ResumeError {
    /// Returns the options with which the user can resume after all, if there are any.
    pub fn help(&self) -> Option<String> {
        match self {
            Self::UnconfirmedSteps(steps) => Some(format!(
                "check, then add --repeat {0} if it did not, or --given '{0}={{…}}' with its output if it did",
                steps.first()?
            )),
            Self::MissingPasswords(inputs) => {
                Some(format!("add {}=VALUE or --inputs FILE, as for `plan run`", inputs.first()?))
            }
            _ => None,
        }
    }
}

/// The user's decisions about the steps of a resumed run.
#[derive(Default)]
pub struct ResumeOptions {
    /// Runs this step, and every step that depends on it, again in a new run.
    pub from: Option<String>,
    /// The steps with an unknown outcome that may run again.
    pub repeat: Vec<String>,
    /// Pairs of a step that did its work, and its output as JSON.
    pub given: Vec<(String, String)>,
}

impl PlanProgress {
    /// Reads the log of the plan's run in `dir`. `inputs` supplies the passwords, which the log does not have.
    pub fn load(dir: &Path, inputs: &InputArguments) -> Result<Self, ResumeError> {
        if is_being_written(&dir.join(TRACE_LOG)) {
            return Err(ResumeError::StillRunning);
        }
        let bytes = RunFiles::new(dir).read(TRACE_LOG).map_err(ResumeError::Unreadable)?;
        let events = read_log(TRACE_LOG, &bytes)?.events;
        let recorded = match events.first().map(|first| &first.body) {
            Some(Body::RunStarted(started)) if started.origin == Origin::Plan => {
                started.config.as_ref().and_then(Json::parse)
            }
            _ => None,
        };
        let mut progress = Self::from_recorded(recorded.ok_or(ResumeError::NotAPlan)?, &FieldSchemas::new());
        if events.iter().zip(0..).any(|(event, expected)| event.seq != expected) {
            return Err(ResumeError::MissingEvent);
        }
        apply_events(&mut progress.statuses, &events);

        let given = inputs.parse(&progress.recorded.plan["inputs"])?;
        reject_placeholders(&json!(given))?;
        progress.passwords.recover(&progress.recorded.inputs, given)?;
        Ok(Self { dir: Some(dir.to_owned()), events, ..progress })
    }

    /// Returns the folders in which the recorded run searched for skills.
    pub fn skill_folders(&self) -> Vec<PathBuf> {
        // Redaction also changes a path that happens to contain a password.
        let restored = self.passwords.restore_plan(json!(self.recorded.folders));
        serde_json::from_value(restored).expect("a list of strings stays a list of strings")
    }

    /// Applies `options`, and returns the recorded plan. It fails if resuming would repeat work that is not
    /// safe to repeat, or if a remaining step needs a password that was not given. It writes nothing.
    pub fn prepare_resume(
        &mut self,
        options: &ResumeOptions,
        registry: &Registry,
    ) -> Result<Plan, ResumeError> {
        let plan = self.parse_recorded_plan(registry)?;
        self.validate_inputs(&plan)?;
        for name in &options.repeat {
            self.clear_unfinished(&plan, name)?;
        }
        for (name, output) in &options.given {
            self.accept_given_output(&plan, registry, name, output)?;
        }
        if let Some(name) = &options.from {
            self.clear_with_dependents(&plan, name)?;
        }

        let is_unconfirmed = |step: &&PlanStep| {
            self.statuses.get(&step.name) == Some(&StepStatus::Unknown)
                && !registry.resolve(&step.call.skill).is_ok_and(|skill| skill.options.safe_to_repeat)
        };
        let unconfirmed: Vec<_> =
            plan.steps.iter().filter(is_unconfirmed).map(|step| step.name.clone()).collect();
        if !unconfirmed.is_empty() {
            return Err(ResumeError::UnconfirmedSteps(unconfirmed));
        }
        require_no_missing(plan.steps.iter().flat_map(|step| self.inputs_missing_for_step(&plan, step)))?;

        if options.from.is_some() {
            self.start_new_run()?;
        }
        Ok(plan)
    }

    fn parse_recorded_plan(&self, registry: &Registry) -> Result<Plan, ResumeError> {
        // If the plan's own text contains an input's password, the log has a placeholder there too. The plan
        // cannot be checked without the value, whichever steps remain.
        let redacted_parts = json!([self.recorded.plan["steps"], self.recorded.folders]);
        require_no_missing(self.passwords.inputs_missing_for(&redacted_parts, &self.recorded.inputs))?;
        let definition = self.passwords.restore_plan(self.recorded.plan.clone());
        Plan::parse_and_check(&definition, registry).map_err(|mistakes| {
            let lines: Vec<_> = mistakes.iter().map(DocumentMistake::to_string).collect();
            ResumeError::InvalidPlan(self.passwords.redactor.redact_goal(&lines.join("\n")))
        })
    }

    /// Validates the inputs that were given again. The others were valid when the run started.
    fn validate_inputs(&self, plan: &Plan) -> Result<(), InputError> {
        let inputs = self.real_inputs();
        let unchanged =
            self.recorded.inputs.iter().filter(|(name, recorded)| inputs[name.as_str()] == **recorded);
        let unchanged: Vec<_> = unchanged.map(|(name, _)| child_pointer("", name)).collect();
        let unchanged: Vec<_> = unchanged.iter().map(String::as_str).collect();
        report_mistakes(plan.input_schema.validate_partial(&inputs, &unchanged), "inputs")
            .map_err(|error| InputError::Invalid(error.redact(&self.passwords.redactor)))
    }

    /// Removes the status of a step that is not done, so that it runs again. Returns that step.
    fn clear_unfinished<'a>(&mut self, plan: &'a Plan, name: &str) -> Result<&'a PlanStep, ResumeError> {
        let step = &plan.steps[find_step(plan, name)?];
        match self.statuses.remove(name) {
            Some(StepStatus::Done(_)) => Err(ResumeError::AlreadyDone(name.to_owned())),
            _ => Ok(step),
        }
    }

    fn accept_given_output(
        &mut self,
        plan: &Plan,
        registry: &Registry,
        name: &str,
        json: &str,
    ) -> Result<(), ResumeError> {
        let output =
            serde_json::from_str(json).map_err(|error| ResumeError::OutputNotJson(name.to_owned(), error))?;
        let skill = registry.resolve(&self.clear_unfinished(plan, name)?.call.skill)?;
        validate(&skill.contract.output, "output", &output).map_err(|error| {
            ResumeError::InvalidOutput(name.to_owned(), error.redact(&self.passwords.redactor))
        })?;
        self.statuses.insert(name.to_owned(), StepStatus::Given(output));
        Ok(())
    }

    /// Removes the status of a step, and of every step that depends on it directly or indirectly.
    fn clear_with_dependents(&mut self, plan: &Plan, name: &str) -> Result<(), ResumeError> {
        let mut dependents = plan.dependents();
        let mut to_clear = vec![find_step(plan, name)?];
        while let Some(index) = to_clear.pop() {
            self.statuses.remove(&plan.steps[index].name);
            // `append` empties the list, so no step's dependents are visited twice.
            to_clear.append(&mut dependents[index]);
        }
        Ok(())
    }

    /// Returns the inputs whose passwords `step` needs, and that have not been given again. A step needs a
    /// password that is in an input or an earlier output that it reads, or in its pending state.
    fn inputs_missing_for_step(&self, plan: &Plan, step: &PlanStep) -> Vec<&str> {
        let recorded_inputs = &self.recorded.inputs;
        let status_of = |index: usize| self.statuses.get(&plan.steps[index].name);
        if step.trigger.and_then(status_of) == Some(&StepStatus::Done(Value::Null)) {
            return Vec::new();
        }
        let mut missing = match self.statuses.get(&step.name) {
            Some(StepStatus::Done(_) | StepStatus::Given(_)) => return Vec::new(),
            Some(StepStatus::Pending(state)) => self.passwords.inputs_missing_for(state, recorded_inputs),
            Some(StepStatus::Unknown) | None => Vec::new(),
        };
        let reads = |variable: &str, field: &str| {
            step.expressions().any(|expression| expression.may_read_field(variable, field))
        };
        for input in recorded_inputs.keys() {
            if reads("inputs", input) && self.passwords.is_input_missing(input, recorded_inputs) {
                missing.push(input);
            }
        }
        let outputs = plan.scope_of(step, &Value::Null, |index| match status_of(index) {
            Some(StepStatus::Done(output) | StepStatus::Given(output)) => output.clone(),
            Some(StepStatus::Pending(_) | StepStatus::Unknown) | None => Value::Null,
        });
        for (variable, output) in &outputs {
            let Some(fields) = output.as_object() else { continue };
            for (field, value) in fields {
                // A field's name may have been redacted too, and then no expression names it.
                missing.extend(self.passwords.inputs_missing_for(&json!(field), recorded_inputs));
                if reads(variable, field) {
                    missing.extend(self.passwords.inputs_missing_for(value, recorded_inputs));
                }
            }
        }
        missing
    }

    /// Detaches the progress from the recorded run. The new run's first event records the statuses.
    fn start_new_run(&mut self) -> Result<(), ResumeError> {
        let mut carried_over = self.statuses.clone();
        for status in carried_over.values_mut() {
            match status {
                StepStatus::Done(value) | StepStatus::Given(value) | StepStatus::Pending(value) => {
                    *value = redact_json(value.take(), &self.passwords.redactor);
                }
                StepStatus::Unknown => {}
            }
        }
        self.recorded.carried_over = carried_over.into_iter().collect();
        if Json::of(&self.recorded.carried_over).as_str().len() > MAX_CARRIED_OVER_MIB << 20 {
            return Err(ResumeError::TooLarge);
        }
        self.dir = None;
        self.events.clear();
        Ok(())
    }
}

fn find_step(plan: &Plan, name: &str) -> Result<usize, ResumeError> {
    let names: Vec<_> = plan.steps.iter().map(|step| step.name.as_str()).collect();
    let index = names.iter().position(|known| *known == name);
    index.ok_or_else(|| ResumeError::UnknownStep(name.to_owned(), suggest(name, &names)))
}

fn require_no_missing<'a>(missing_inputs: impl IntoIterator<Item = &'a str>) -> Result<(), ResumeError> {
    let names: BTreeSet<_> = missing_inputs.into_iter().map(str::to_owned).collect();
    if names.is_empty() { Ok(()) } else { Err(ResumeError::MissingPasswords(names.into_iter().collect())) }
}

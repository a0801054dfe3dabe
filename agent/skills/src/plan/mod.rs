//! Plans: steps that call skills, and take their inputs from each other's outputs.
//!
//! - [`Plan::load`] parses a plan and checks it against the skills in a [`Registry`].
//! - [`PlanProgress`] holds the inputs and the status of each step. [`PlanProgress::new`] starts a run.
//!   [`PlanProgress::load`] and [`PlanProgress::prepare_resume`] continue one from its log.
//! - [`PlanRun`] runs the steps that are not done yet, and writes the log. [`StepUpdate`] reports on it.
//! - [`DraftRequest`] asks a model or a skill to write a plan.

mod check;
mod draft;
mod inputs;
mod log;
mod parse;
mod passwords;
mod progress;
mod resume;
mod run;
mod schemas;
mod single_skill;
#[cfg(all(test, unix))]
mod tests;
mod update;

use std::collections::HashMap;
use std::path::Path;

pub use draft::{DraftError, DraftRequest, Planner};
pub use inputs::{InputArguments, InputError};
pub use log::LogError;
pub use progress::{PlanProgress, output_of};
pub use resume::{ResumeError, ResumeOptions};
pub use run::PlanRun;
use serde_json::Value;
pub use update::StepUpdate;
use user_files::{Document, DocumentMistake, FileError, Schema};

use self::schemas::FieldSchemas;
use crate::expression::Expression;
use crate::{Registry, Scope, SkillCall};

/// Why a plan cannot be run.
#[derive(Debug, thiserror::Error)]
pub enum PlanError {
    /// The plan's file is missing, or is not valid YAML.
    #[error(transparent)]
    File(#[from] FileError),
    /// The plan has mistakes. The text has one line for each.
    #[error("{0}")]
    Invalid(String),
    /// The inputs for [`Plan::for_skill`] cannot be read.
    #[error(transparent)]
    Input(#[from] InputError),
}

/// A plan that is free of cycles, and whose steps fit the contracts of their skills.
pub struct Plan {
    name: String,
    /// The JSON from which the plan was parsed.
    definition: Value,
    input_schema: Schema,
    /// The schemas of the skills' fields to which the steps pass each input whole.
    field_schemas: FieldSchemas,
    /// The steps in the order of the file. Each `on` rule is a step that follows the step it belongs to.
    steps: Vec<PlanStep>,
    /// The index of each step, by the name of its output.
    outputs: HashMap<String, usize>,
}

struct PlanStep {
    name: String,
    call: SkillCall,
    when: Option<Expression>,
    /// For an `on` rule, the index of the step that it belongs to. The rule sees that output as `output`.
    trigger: Option<usize>,
    /// The indexes of the steps that must finish first.
    prerequisites: Vec<usize>,
}

impl PlanStep {
    fn expressions(&self) -> impl Iterator<Item = &Expression> {
        self.call.inputs.expressions().chain(self.when.as_ref())
    }

    fn variables(&self) -> impl Iterator<Item = &str> {
        self.expressions().flat_map(|expression| &expression.variables).map(String::as_str)
    }
}

impl Plan {
    /// Reads the plan in the file at `path`, and checks it against the skills in `registry`.
    pub fn load(path: &Path, registry: &Registry) -> Result<Self, PlanError> {
        Self::from_document(&Document::read(path)?, registry)
    }

    fn from_document(document: &Document, registry: &Registry) -> Result<Self, PlanError> {
        Self::parse_and_check(&document.value, registry)
            .map_err(|mistakes| PlanError::Invalid(document.format_mistakes(&mistakes)))
    }

    fn parse_and_check(definition: &Value, registry: &Registry) -> Result<Self, Vec<DocumentMistake>> {
        let mut plan = Self::parse(definition)?;
        plan.field_schemas = plan.find_field_schemas(registry);
        let mistakes = plan.check_against_skills(registry);
        if mistakes.is_empty() { Ok(plan) } else { Err(mistakes) }
    }

    /// Returns the number of steps. Each `on` rule counts as one.
    pub fn step_count(&self) -> usize {
        self.steps.len()
    }

    /// Returns, for each step, the indexes of the steps that wait for it.
    fn dependents(&self) -> Vec<Vec<usize>> {
        let mut dependents = vec![Vec::new(); self.steps.len()];
        for (index, step) in self.steps.iter().enumerate() {
            for &prerequisite in &step.prerequisites {
                dependents[prerequisite].push(index);
            }
        }
        dependents
    }

    /// Returns the variables that `step` uses. `output` returns the output of the step with a given index.
    /// To check types, pass schemas instead of values.
    fn scope_of(&self, step: &PlanStep, inputs: &Value, output: impl Fn(usize) -> Value) -> Scope {
        let look_up = |name: &str| match name {
            "inputs" => Some(inputs.clone()),
            "output" => step.trigger.map(&output),
            _ => self.outputs.get(name).copied().map(&output),
        };
        step.variables().filter_map(|name| Some((name.to_owned(), look_up(name)?))).collect()
    }
}

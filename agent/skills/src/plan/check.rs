//! Checks a plan against its skills, and against the programs and secrets on this computer.

use std::collections::HashSet;

use serde_json::json;
use user_files::{DocumentMistake, child_pointer};

use super::Plan;
use crate::{Registry, SetupError, SkillEngine};

impl Plan {
    /// Finds unknown skills, invalid references and mismatched types.
    pub(super) fn check_against_skills(&self, registry: &Registry) -> Vec<DocumentMistake> {
        let skills: Vec<_> = self.steps.iter().map(|step| step.call.resolve(registry)).collect();
        let output_schema =
            |index: usize| skills[index].as_ref().map_or(json!({}), |skill| skill.output_schema().clone());
        let mut mistakes = Vec::new();
        for (step, skill) in self.steps.iter().zip(&skills) {
            let mut schemas = self.scope_of(step, &self.input_schema.definition, output_schema);
            if step.variables().any(|name| !schemas.contains_key(name)) {
                // The step uses an unknown name. Adding all the valid names lets the message suggest one.
                for name in self.outputs.keys().map(String::as_str).chain(["inputs"]) {
                    schemas.entry(name).or_insert(json!({}));
                }
            }
            if let Some(when) = &step.when
                && let Err(error) = when.check_condition(&schemas)
            {
                mistakes
                    .push(DocumentMistake::new(child_pointer(&step.call.pointer, "when"), error.to_string()));
            }
            match skill {
                Ok(skill) => mistakes.extend(step.call.check(skill, &schemas)),
                Err(mistake) => mistakes.push(DocumentMistake::new(&mistake.pointer, &mistake.message)),
            }
        }
        mistakes
    }

    /// Checks that this computer has the programs and secrets that the steps need.
    pub fn check_setup(&self, engine: &SkillEngine) -> Result<(), SetupError> {
        let mut checked = HashSet::new();
        for step in &self.steps {
            let skill = engine.registry.resolve(&step.call.skill)?;
            for name in step.call.inputs.secret_names() {
                // The agent looks up a goal's secrets itself, for its phone, so one may be unset here. The
                // lookup still makes the engine redact the value from every output.
                if let Err(error) = engine.look_up_secret(name)
                    && !skill.is_goal()
                {
                    return Err(SetupError::MissingStepSecret(error));
                }
            }
            if checked.insert(skill.label()) {
                engine.check_setup(skill)?;
            }
        }
        Ok(())
    }

    /// Returns true if a step is a goal, and so the plan needs a phone and a model.
    pub fn has_goals(&self, registry: &Registry) -> bool {
        self.steps.iter().any(|step| registry.resolve(&step.call.skill).is_ok_and(|skill| skill.is_goal()))
    }
}

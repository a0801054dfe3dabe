//! Preconditions and postconditions. Each is a text for the agent or a skill call, whose output the rest of the
//! case may use.

use std::sync::Arc;

use events::FailureKind;
use serde_json::{Value, json};
use skills::{JsonTemplate, Registry, Scope, SkillCall};
use user_files::{DocumentMistake, child_pointer};

use super::CasePlan;
use crate::verdict::{UntilVerdict, Verdict};

/// One precondition or postcondition.
#[derive(Clone, Debug)]
pub struct CaseCondition {
    /// The text for the agent, or the description of the skill call that the log has.
    pub text: String,
    /// The skill call, or `None` if the agent carries the stage out.
    pub call: Option<Arc<SkillCall>>,
    /// The name by which later texts of the case refer to the skill's output.
    pub output_as: Option<String>,
}

impl CaseCondition {
    /// Returns a stage for the agent, or `None` if `text` is blank.
    pub fn from_text(text: &str) -> Option<Self> {
        let text = text.trim();
        if text.is_empty() {
            return None;
        }
        Some(Self { text: text.to_owned(), call: None, output_as: None })
    }

    /// Parses `value`, which is one text or a list of texts and skill calls. `at` is its JSON pointer, for errors.
    pub fn parse_all(value: &Value, at: &str) -> Result<Vec<Self>, DocumentMistake> {
        let items = value.as_array().map_or(std::slice::from_ref(value), Vec::as_slice);
        let mut stages = Vec::new();
        for (position, item) in items.iter().enumerate() {
            if !item.is_object() {
                stages.extend(item.as_str().and_then(Self::from_text));
                continue;
            }
            let call = SkillCall::parse(item, &child_pointer(at, position))?;
            let output_as = item["output_as"].as_str().map(str::to_owned);
            let arrow = output_as.as_ref().map(|name| format!(" → {name}")).unwrap_or_default();
            let text = format!("skill {} {}{arrow}", call.skill, item.get("inputs").unwrap_or(&json!({})));
            stages.push(Self { text, call: Some(Arc::new(call)), output_as });
        }
        Ok(stages)
    }

    /// Returns the stages as the log has them, one to a line, or `None` if there are none.
    pub fn as_text(stages: &[Self]) -> Option<String> {
        if stages.is_empty() {
            return None;
        }
        Some(stages.iter().map(|stage| stage.text.as_str()).collect::<Vec<_>>().join("\n"))
    }
}

fn template_failure(reason: impl ToString) -> Verdict {
    Verdict::failure(FailureKind::Skill, reason)
}

impl CasePlan {
    pub(crate) fn stages(&self) -> impl Iterator<Item = &CaseCondition> {
        self.preconditions.iter().chain(&self.postconditions)
    }

    /// Returns the skill calls of the preconditions and then of the postconditions.
    pub fn calls(&self) -> impl Iterator<Item = &SkillCall> {
        self.stages().filter_map(|stage| stage.call.as_deref())
    }

    /// Returns true if a stage names its output. The case's texts are then templates, and may differ from run to
    /// run.
    pub fn names_outputs(&self) -> bool {
        self.stages().any(|stage| stage.output_as.is_some())
    }

    /// Puts the skills' `outputs` into `text`, if the case's texts are templates.
    pub(crate) fn fill(&self, text: &str, outputs: &Scope) -> UntilVerdict<String> {
        if !self.names_outputs() {
            return Ok(text.to_owned());
        }
        let template =
            JsonTemplate::parse(&text.into(), "").map_err(|mistake| template_failure(mistake.message))?;
        template.render_text(outputs).map_err(template_failure)
    }

    /// Returns a copy of the case with the skills' `outputs` in its steps, checkpoints and assertions.
    pub(crate) fn filled(&self, outputs: &Scope) -> UntilVerdict<Self> {
        let mut plan = self.clone();
        for checkpoint in &mut plan.checkpoints {
            checkpoint.text = self.fill(&checkpoint.text, outputs)?;
        }
        plan.steps = self.fill(&self.steps, outputs)?;
        for assertion in &mut plan.assertions {
            let Value::Object(mut fields) = json!(assertion) else { continue };
            for value in fields.values_mut() {
                if let Value::String(text) = value {
                    *text = self.fill(text, outputs)?;
                }
            }
            *assertion = serde_json::from_value(fields.into()).map_err(template_failure)?;
        }
        Ok(plan)
    }

    /// Finds unknown skills, invalid references and types that do not fit. `at` is the case's JSON pointer in its file.
    pub fn check_skills(&self, registry: &Registry, at: &str) -> Vec<DocumentMistake> {
        let mut schemas = Scope::new();
        let mut mistakes = self.check_stages(
            &self.preconditions,
            registry,
            &child_pointer(at, "preconditions"),
            &mut schemas,
        );
        mistakes.extend(self.check_template(&json!(self.steps), &child_pointer(at, "test_steps"), &schemas));
        mistakes.extend(self.check_template(
            &json!(self.checkpoints),
            &child_pointer(at, "expected_result"),
            &schemas,
        ));
        mistakes.extend(self.check_template(&json!(self.assertions), &child_pointer(at, "verify"), &schemas));
        mistakes.extend(self.check_stages(
            &self.postconditions,
            registry,
            &child_pointer(at, "postconditions"),
            &mut schemas,
        ));
        mistakes
    }

    /// Checks each stage against the `schemas` of the outputs before it, and adds the schema of its own output.
    fn check_stages(
        &self,
        stages: &[CaseCondition],
        registry: &Registry,
        at: &str,
        schemas: &mut Scope,
    ) -> Vec<DocumentMistake> {
        let mut mistakes = Vec::new();
        for stage in stages {
            let Some(call) = &stage.call else {
                mistakes.extend(self.check_template(&json!(stage.text), at, schemas));
                continue;
            };
            let schema = match call.resolve(registry) {
                Ok(skill) => {
                    mistakes.extend(call.check(&skill, schemas));
                    skill.output_schema().clone()
                }
                Err(unknown) => {
                    mistakes.push(unknown);
                    json!({})
                }
            };
            if let Some(name) = &stage.output_as {
                schemas.insert(name.clone(), schema);
            }
        }
        mistakes
    }

    fn check_template(&self, value: &Value, at: &str, schemas: &Scope) -> Vec<DocumentMistake> {
        if !self.names_outputs() {
            return Vec::new();
        }
        let mistakes = match JsonTemplate::parse(value, "") {
            Ok(template) => template.check(schemas, ""),
            Err(mistake) => vec![mistake],
        };
        mistakes.into_iter().map(|mistake| DocumentMistake::new(at, mistake.message)).collect()
    }
}

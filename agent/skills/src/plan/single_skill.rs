//! Builds the plan with which one skill is run from the command line.

use events::SECRET_PREFIX;
use serde_json::{Value, json};
use user_files::DocumentMistake;

use super::passwords::InputPasswords;
use super::schemas::schemas_of_field;
use super::{InputArguments, Plan, PlanError};
use crate::template::into_text;
use crate::{Registry, Scope, Skill, escape_expressions};

/// Removes the plan's only step from the pointer of a mistake within that step.
fn relative_to_step(mistake: DocumentMistake) -> DocumentMistake {
    match mistake.pointer.strip_prefix("/steps/0/") {
        Some(rest) => DocumentMistake::new(format!("/{rest}"), mistake.message),
        None => mistake,
    }
}

impl Plan {
    /// Creates a plan with one step, which calls `skill` with the inputs from the command line.
    ///
    /// A plan's text is recorded, so a value that holds a password becomes an input of the plan instead.
    /// The second result holds those inputs, for [`PlanProgress::new`](super::PlanProgress::new).
    pub fn for_skill(
        skill: &Skill,
        arguments: &InputArguments,
        registry: &Registry,
    ) -> Result<(Self, InputArguments), PlanError> {
        let inputs = arguments.parse(&skill.input_schema()["properties"])?;
        let schemas_of =
            |name: &str| schemas_of_field(&[skill.input_schema()], name).into_iter().cloned().collect();
        let field_schemas = inputs.keys().map(|name| (name.clone(), schemas_of(name))).collect();
        let mut redacted = inputs.clone();
        let passwords = InputPasswords::extract(&mut redacted, &Value::Null, &field_schemas);

        let build = |declared: Scope, step_inputs: Value| {
            let step = json!({"name": "call", "skill": skill.label(), "inputs": step_inputs});
            let mut definition = json!({"name": skill.name, "steps": [step]});
            if !declared.is_empty() {
                definition["inputs"] = declared.into();
            }
            Self::parse_and_check(&definition, registry).map_err(|mistakes| {
                // The user wrote no plan, so the messages do not mention its step.
                let lines = mistakes.into_iter().map(|mistake| relative_to_step(mistake).to_string());
                PlanError::Invalid(passwords.redactor.redact_goal(&lines.collect::<Vec<_>>().join("\n")))
            })
        };
        // Only literals can be checked in full before the run. This first plan is never run or recorded.
        build(Scope::new(), escape_expressions(inputs.clone().into()))?;

        let mut plan_inputs = PlanInputs::default();
        let mut step_inputs = Scope::new();
        for (name, value) in &inputs {
            step_inputs.insert(name.clone(), plan_inputs.build_template(name, value, &redacted[name]));
        }
        Ok((build(plan_inputs.schemas, step_inputs.into())?, plan_inputs.arguments))
    }
}

/// The values that the step receives through the plan's inputs.
#[derive(Default)]
struct PlanInputs {
    schemas: Scope,
    arguments: InputArguments,
}

impl PlanInputs {
    /// Returns the template that gives `value`. If it differs from `redacted`, it holds a password.
    fn build_template(&mut self, name: &str, value: &Value, redacted: &Value) -> Value {
        if value == redacted {
            return escape_expressions(value.clone());
        }
        if !value.to_string().contains(SECRET_PREFIX) {
            return self.declare(name, value);
        }
        // `${secret:NAME}` works only in the step itself, so the parts beside it are passed one by one.
        match value {
            Value::Array(items) => {
                let items = items.iter().enumerate();
                items.map(|(index, item)| self.build_template(name, item, &redacted[index])).collect()
            }
            Value::Object(fields) => {
                let mut templates = Scope::new();
                for (key, field) in fields {
                    let template = self.build_template(&format!("{name}_{key}"), field, &redacted[key]);
                    templates.insert(key.clone(), template);
                }
                templates.into()
            }
            _ => escape_expressions(value.clone()),
        }
    }

    /// Adds an input with this value, and returns the expression that reads it.
    fn declare(&mut self, name: &str, value: &Value) -> Value {
        let mut name = name.to_owned();
        while self.schemas.contains_key(&name) {
            name.push('_');
        }
        // The skill's own schema may have a `$ref` that a plan cannot follow. The type is enough to read the
        // argument back, and the skill's schema still marks the password and checks the call.
        let schema = if value.is_string() { json!({"type": "string"}) } else { json!({}) };
        let expression = format!("${{inputs[{}]}}", json!(name));
        self.schemas.insert(name.clone(), schema);
        self.arguments.pairs.push((name, into_text(value.clone())));
        expression.into()
    }
}

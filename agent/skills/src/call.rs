//! Parses and checks a call to a skill in a plan or a suite, and builds its input.

use std::sync::Arc;

use events::{Redactor, secret_placeholder};
use serde_json::{Value, json};
use user_files::{DocumentMistake, child_pointer};

use crate::contract::add_defaults;
use crate::{JsonTemplate, Registry, RenderError, Scope, SecretLookupError, Skill, SkillRef};

/// A call to a skill, as the author of a plan or a suite wrote it.
#[derive(Debug)]
pub struct SkillCall {
    /// The skill to call, and its acceptable versions.
    pub skill: SkillRef,
    /// The inputs, which may contain expressions and secrets.
    pub inputs: JsonTemplate,
    /// The JSON pointer of the call in its file.
    pub(crate) pointer: String,
}

/// The input of one call, with its expressions evaluated and its defaults added.
pub struct CallInput {
    /// The value that the skill receives.
    pub(crate) actual: Value,
    /// The value that is logged, with `${secret:NAME}` in place of each declared secret.
    pub(crate) redacted: Value,
    /// The names of the secrets that the author of the call wrote.
    pub(crate) secret_names: Vec<String>,
    /// Redacts the values of those secrets.
    pub(crate) redactor: Redactor,
    /// Redacts the passwords among a plan's inputs. It applies to events, errors and goals. Unlike `redactor`,
    /// it does not apply to the output that later steps receive.
    pub(crate) passwords: Redactor,
}

impl CallInput {
    pub(crate) fn without_secrets(skill: &Skill, mut value: Value) -> Self {
        add_defaults(skill.input_schema(), &mut value);
        Self {
            redacted: value.clone(),
            actual: value,
            secret_names: Vec::new(),
            redactor: Redactor::default(),
            passwords: Redactor::default(),
        }
    }
}

impl SkillCall {
    /// Parses an object that has a `skill` and optional `inputs`. `pointer` is its JSON pointer in its file.
    pub fn parse(definition: &Value, pointer: &str) -> Result<Self, DocumentMistake> {
        let skill = definition["skill"].as_str().unwrap_or("").trim().parse::<SkillRef>();
        let skill = skill
            .map_err(|error| DocumentMistake::new(child_pointer(pointer, "skill"), error.to_string()))?;
        let no_inputs = json!({});
        let inputs = definition.get("inputs").unwrap_or(&no_inputs);
        let inputs = JsonTemplate::parse(inputs, &child_pointer(pointer, "inputs"))?;
        Ok(Self { skill, inputs, pointer: pointer.to_owned() })
    }

    /// Returns the skill to call. It fails if that skill or one of its dependencies cannot be loaded.
    pub fn resolve(&self, registry: &Registry) -> Result<Arc<Skill>, DocumentMistake> {
        registry
            .resolve_callable(&self.skill)
            .map_err(|error| DocumentMistake::new(child_pointer(&self.pointer, "skill"), error.to_string()))
    }

    /// Checks the inputs against the contract of `skill`, as far as that is possible before the call.
    /// `schemas` holds the JSON Schema of each variable that expressions may use.
    pub fn check(&self, skill: &Skill, schemas: &Scope) -> Vec<DocumentMistake> {
        let mut partial = self.inputs.render_partial(schemas, skill.input_schema(), "");
        add_defaults(skill.input_schema(), &mut partial.value);
        let unknown_parts: Vec<_> = partial.unknown_parts.iter().map(String::as_str).collect();
        let mut mistakes = skill.contract.input.validate_partial(&partial.value, &unknown_parts);
        // The contract's rules can be checked only if the whole input is known.
        if mistakes.is_empty()
            && unknown_parts.is_empty()
            && let Err(error) = skill.contract.check_input(&partial.value)
        {
            mistakes.push(DocumentMistake::new("", error.to_string()));
        }
        mistakes.extend(partial.mistakes);
        for mistake in &mut mistakes {
            mistake.pointer = format!("{}/inputs{}", self.pointer, mistake.pointer);
            mistake.message = format!("{} ({})", mistake.message, skill.label());
        }
        mistakes
    }

    /// Evaluates the inputs with the variables in `values`.
    ///
    /// A null variable is the output of a skipped step. An optional input that needs such an output is left
    /// out. If a required input needs one, the result is `None`, and the call must be skipped too.
    ///
    /// `look_up_secret` is not used for a goal. A goal keeps its placeholders, and the agent fills them in.
    pub fn build_input(
        &self,
        skill: &Skill,
        values: &Scope,
        look_up_secret: &dyn Fn(&str) -> Result<String, SecretLookupError>,
    ) -> Result<Option<CallInput>, RenderError> {
        let look_up_secret =
            |name: &str| if skill.is_goal() { Ok(secret_placeholder(name)) } else { look_up_secret(name) };
        let mut redacted = json!({});
        let mut actual = json!({});
        for (name, field) in self.inputs.fields() {
            if !field.needs_skipped_output(values) {
                redacted[name] = field.render(values)?;
                actual[name] = field.render_with_secrets(values, &look_up_secret)?;
            } else if skill.contract.requires_input(name) {
                return Ok(None);
            }
        }
        add_defaults(skill.input_schema(), &mut redacted);
        add_defaults(skill.input_schema(), &mut actual);
        let secret_names: Vec<_> = self.inputs.secret_names().map(str::to_owned).collect();
        let secrets = secret_names
            .iter()
            .filter_map(|name| Some((look_up_secret(name).ok()?, secret_placeholder(name))));
        let redactor = Redactor::new(secrets);
        Ok(Some(CallInput { actual, redacted, secret_names, redactor, passwords: Redactor::default() }))
    }
}

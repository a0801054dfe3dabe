//! A use of a skill, as a plan or a suite writes it.

use std::sync::Arc;

use events::Mask;
use serde_json::{Value, json};
use user_files::{Mistake, child_pointer};

use crate::contract::add_defaults;
use crate::template::placeholder;
use crate::{Registry, Scope, Skill, Template, Wanted};

#[derive(Debug)]
pub struct Call {
    pub skill: Wanted,
    pub inputs: Template,
    /// Where it stands in its file.
    pub(crate) at: String,
}

pub struct Input {
    /// With `${secret:NAME}` in place of each secret.
    pub(crate) shown: Value,
    pub(crate) actual: Value,
    /// The names that its author wrote.
    pub(crate) secrets: Vec<String>,
    pub(crate) mask: Mask,
}

impl Input {
    /// One that has no secrets.
    pub fn plain(skill: &Skill, mut value: Value) -> Self {
        add_defaults(skill.input_schema(), &mut value);
        Self { shown: value.clone(), actual: value, secrets: Vec::new(), mask: Mask::default() }
    }
}

impl Call {
    /// `written` has a `skill`, and may have `inputs`.
    pub fn parse(written: &Value, at: &str) -> Result<Self, Mistake> {
        let skill = written["skill"]
            .as_str()
            .unwrap_or("")
            .trim()
            .parse::<Wanted>()
            .map_err(|why| Mistake::new(child_pointer(at, "skill"), why))?;
        Ok(Self {
            skill,
            inputs: Template::parse(
                written.get("inputs").unwrap_or(&json!({})),
                &child_pointer(at, "inputs"),
            )?,
            at: at.to_owned(),
        })
    }

    /// Its skill, if that and all that it needs can be loaded.
    pub fn find(&self, registry: &Registry) -> Result<Arc<Skill>, Mistake> {
        let whole = registry
            .find(&self.skill)
            .and_then(|skill| registry.with_dependencies(skill.clone()).map(|_| skill));
        whole.map_err(|why| Mistake::new(child_pointer(&self.at, "skill"), why))
    }

    /// What is wrong with its inputs, among values of these `shapes`.
    pub fn check(&self, skill: &Skill, shapes: &Scope) -> Vec<Mistake> {
        let mut holes = Vec::new();
        let mut outline = self.inputs.outline(shapes, skill.input_schema(), "", &mut holes);
        add_defaults(skill.input_schema(), &mut outline);
        let places: Vec<_> = holes.iter().map(|(at, _)| at.as_str()).collect();
        let mut mistakes = skill.contract.input.validate_partial(&outline, &places);
        if mistakes.is_empty() && holes.is_empty() {
            mistakes.extend(skill.contract.check_input(&outline).err().map(|why| Mistake::new("", why)));
        }
        mistakes.extend(holes.into_iter().filter_map(|(at, fit)| Some(Mistake::new(at, fit.err()?))));
        mistakes
            .into_iter()
            .map(|Mistake { pointer: at, message }| {
                Mistake::new(format!("{}/inputs{at}", self.at), format!("{message} ({})", skill.label()))
            })
            .collect()
    }

    /// A null among `values` is a skipped step's output. An input that rests on one is left out, and if
    /// the skill cannot do without it, there is no input. A goal's secrets are left to the agent.
    pub fn input(
        &self,
        skill: &Skill,
        values: &Scope,
        secret: &dyn Fn(&str) -> Result<String, String>,
    ) -> Result<Option<Input>, String> {
        let secret = |name: &str| if skill.is_a_goal() { Ok(placeholder(name)) } else { secret(name) };
        let (mut shown, mut actual) = (json!({}), json!({}));
        for (name, field) in self.inputs.fields() {
            if !field.lacks_an_output(values) {
                (shown[name], actual[name]) = (field.fill(values)?, field.fill_with(values, &secret)?);
            } else if skill.contract.requires(name) {
                return Ok(None);
            }
        }
        [&mut shown, &mut actual].into_iter().for_each(|input| add_defaults(skill.input_schema(), input));
        let secrets: Vec<_> = self.inputs.secrets().map(str::to_owned).collect();
        let mask = Mask::new(secrets.iter().filter_map(|name| Some((secret(name).ok()?, placeholder(name)))));
        Ok(Some(Input { shown, actual, secrets, mask }))
    }
}

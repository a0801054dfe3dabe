//! Preconditions and postconditions: texts for the agent, and skills, whose outputs the rest of the case may use.

use std::sync::Arc;

use serde_json::{Value, json};
use skills::{Call, Registry, Scope, Template};
use user_files::{Mistake, inside};

use super::CasePlan;

#[derive(Clone, Debug)]
pub struct Stage {
    /// Of a skill, as the record describes it.
    pub text: String,
    pub call: Option<Arc<Call>>,
    pub output_as: Option<String>,
}

impl Stage {
    pub fn from_text(text: &str) -> Option<Self> {
        Some(Self { text: text.trim().to_owned(), call: None, output_as: None })
            .filter(|stage| !stage.text.is_empty())
    }

    /// `written` is a text, or a list of texts and skills.
    pub fn parse_all(written: &Value, at: &str) -> Result<Vec<Self>, Mistake> {
        let mut stages = Vec::<Self>::new();
        for (item, position) in
            written.as_array().map_or(std::slice::from_ref(written), Vec::as_slice).iter().zip(0..)
        {
            if !item.is_object() {
                stages.extend(item.as_str().and_then(Self::from_text));
                continue;
            }
            let (call, output_as) =
                (Call::parse(item, &inside(at, position))?, item["output_as"].as_str().map(str::to_owned));
            let kept = output_as.as_ref().map(|name| format!(" → {name}")).unwrap_or_default();
            let text = format!("skill {} {}{kept}", call.skill, item.get("inputs").unwrap_or(&json!({})));
            stages.push(Self { text, call: Some(Arc::new(call)), output_as });
        }
        Ok(stages)
    }

    pub fn as_text(stages: &[Self]) -> Option<String> {
        (!stages.is_empty())
            .then(|| stages.iter().map(|stage| stage.text.as_str()).collect::<Vec<_>>().join("\n"))
    }
}

impl CasePlan {
    pub(crate) fn stages(&self) -> impl Iterator<Item = &Stage> {
        self.preconditions.iter().chain(&self.postconditions)
    }

    pub fn calls(&self) -> impl Iterator<Item = &Call> {
        self.stages().filter_map(|stage| stage.call.as_deref())
    }

    /// Then its texts are templates, and what the agent does differs from run to run.
    pub fn names_outputs(&self) -> bool {
        self.stages().any(|stage| stage.output_as.is_some())
    }

    pub(crate) fn fill(&self, text: &str, outputs: &Scope) -> Result<String, String> {
        match self.names_outputs() {
            true => {
                Template::parse(&text.into(), "").map_err(|mistake| mistake.message)?.fill_as_text(outputs)
            }
            false => Ok(text.to_owned()),
        }
    }

    /// With `outputs` in its steps, checkpoints and assertions.
    pub(crate) fn filled(&self, outputs: &Scope) -> Result<Self, String> {
        let (mut plan, mut assertions) = (self.clone(), json!(self.assertions));
        let of_assertions = assertions
            .as_array_mut()
            .into_iter()
            .flatten()
            .filter_map(Value::as_object_mut)
            .flat_map(|rule| rule.values_mut());
        let of_assertions =
            of_assertions.filter_map(|value| if let Value::String(text) = value { Some(text) } else { None });
        for text in plan
            .checkpoints
            .iter_mut()
            .map(|checkpoint| &mut checkpoint.text)
            .chain([&mut plan.steps])
            .chain(of_assertions)
        {
            *text = self.fill(text, outputs)?;
        }
        plan.assertions = serde_json::from_value(assertions).map_err(|error| error.to_string())?;
        Ok(plan)
    }

    /// Unknown skills, bad references and types that do not fit. `at` is the case's place in its file.
    pub fn check_skills(&self, registry: &Registry, at: &str) -> Vec<Mistake> {
        let check_text = |value: Value, key: &str, shapes: &Scope| match Template::parse(&value, "") {
            _ if !self.names_outputs() => Vec::new(),
            Ok(template) => template
                .check(shapes, "")
                .into_iter()
                .map(|mistake| Mistake::new(inside(at, key), mistake.message))
                .collect(),
            Err(mistake) => vec![Mistake::new(inside(at, key), mistake.message)],
        };
        let (mut shapes, mut mistakes) = (Scope::new(), Vec::new());
        for (key, stages) in
            [("preconditions", &self.preconditions), ("postconditions", &self.postconditions)]
        {
            for stage in stages {
                let shape = match stage.call.as_ref().map(|call| (call, call.find(registry))) {
                    Some((call, Ok(skill))) => {
                        mistakes.extend(call.check(&skill, &shapes));
                        skill.output_schema().clone()
                    }
                    Some((_, Err(unknown))) => {
                        mistakes.push(unknown);
                        json!({})
                    }
                    None => {
                        mistakes.extend(check_text(stage.text.as_str().into(), key, &shapes));
                        continue;
                    }
                };
                shapes.extend(stage.output_as.clone().map(|name| (name, shape)));
            }
            if key == "preconditions" {
                let own = [
                    ("test_steps", json!(self.steps)),
                    ("expected_result", json!(self.checkpoints)),
                    ("verify", json!(self.assertions)),
                ];
                mistakes.extend(own.into_iter().flat_map(|(key, value)| check_text(value, key, &shapes)));
            }
        }
        mistakes
    }
}

//! A plan: steps that call skills, with inputs from each other's outputs.

mod check;
mod log;
mod progress;
mod run;

use std::collections::HashMap;
use std::sync::LazyLock;

pub use progress::{Progress, Recipe};
pub use run::PlanRun;
use serde_json::{Value, json};
use user_files::{Mistake, Schema, child_pointer, suggest};

use crate::contract::{add_defaults, check_against};
use crate::expression::Expression;
use crate::{Call, Scope};

static SCHEMA: LazyLock<Schema> =
    LazyLock::new(|| Schema::built_in(include_str!("../../schemas/plan.schema.json")));

pub struct Plan {
    pub name: String,
    pub description: Option<String>,
    inputs: Schema,
    steps: Vec<Step>,
    /// The position of each step, by the name of its output.
    outputs: HashMap<String, usize>,
}

struct Step {
    name: String,
    call: Call,
    when: Option<Expression>,
    /// Of an `on` rule, the step whose output it starts from.
    source: Option<usize>,
    /// The steps that it waits for.
    needs: Vec<usize>,
}

impl Step {
    fn parse(name: String, written: &Value, at: &str, source: Option<usize>) -> Result<Self, Mistake> {
        let condition = |source: &str| {
            let bare =
                source.trim().strip_prefix("${").and_then(|inner| inner.strip_suffix('}')).unwrap_or(source);
            Expression::parse(bare).map_err(|why| Mistake::new(child_pointer(at, "when"), why))
        };
        let when = written["when"].as_str().map(condition).transpose()?;
        Ok(Self { name, call: Call::parse(written, at)?, when, source, needs: Vec::from_iter(source) })
    }

    fn variables(&self) -> impl Iterator<Item = &str> {
        self.call
            .inputs
            .variables()
            .chain(self.when.iter().flat_map(|when| &when.variables).map(String::as_str))
    }
}

impl Plan {
    /// It is sound in itself. Whether it fits its skills is for `check`.
    pub fn parse(written: &Value) -> Result<Self, Vec<Mistake>> {
        let mut mistakes = SCHEMA.validate(written);
        if !mistakes.is_empty() {
            return Err(mistakes);
        }
        let (mut steps, mut names, mut outputs, mut waits) =
            (Vec::new(), HashMap::new(), HashMap::new(), Vec::new());
        for (position, step) in written["steps"].as_array().into_iter().flatten().enumerate() {
            let (at, name, own) =
                (child_pointer("/steps", position), step["name"].as_str().unwrap_or(""), steps.len());
            let output = step["output_as"].as_str().unwrap_or(name);
            if names.insert(name, own).is_some() {
                mistakes.push(Mistake::new(
                    child_pointer(&at, "name"),
                    format!("an earlier step is named `{name}` too"),
                ));
            } else if outputs.insert(output.to_owned(), own).is_some()
                || matches!(output, "inputs" | "output")
            {
                mistakes.push(Mistake::new(
                    child_pointer(&at, "output_as"),
                    format!("the name `{output}` is taken"),
                ));
            }
            waits.extend(
                step["after"]
                    .as_array()
                    .into_iter()
                    .flatten()
                    .filter_map(Value::as_str)
                    .map(|earlier| (own, earlier)),
            );
            let rules = step["on"].as_array().into_iter().flatten().zip(0..);
            let rules = rules.map(|(rule, number)| {
                Step::parse(format!("{name}.on{}", number + 1), rule, &format!("{at}/on/{number}"), Some(own))
            });
            for parsed in [Step::parse(name.to_owned(), step, &at, None)].into_iter().chain(rules) {
                parsed.map_or_else(|mistake| mistakes.push(mistake), |step| steps.push(step));
            }
        }
        if !mistakes.is_empty() {
            return Err(mistakes);
        }
        for (own, earlier) in waits {
            let unknown = || {
                format!(
                    "there is no step `{earlier}`; {}",
                    suggest(earlier, &names.keys().copied().collect::<Vec<_>>())
                )
            };
            match names.get(earlier) {
                Some(earlier) => steps[own].needs.push(*earlier),
                None => mistakes.push(Mistake::new(child_pointer(&steps[own].call.at, "after"), unknown())),
            }
        }
        for step in &mut steps {
            let used: Vec<_> = step.variables().filter_map(|name| outputs.get(name).copied()).collect();
            step.needs.extend(used);
            step.needs.sort_unstable();
            step.needs.dedup();
        }
        let text = |key: &str| written[key].as_str().map(str::to_owned);
        let inputs = inputs_of(written).map_err(|mistake| vec![mistake])?;
        let plan = Self {
            name: text("name").unwrap_or_default(),
            description: text("description"),
            inputs,
            steps,
            outputs,
        };
        mistakes.extend(plan.cycle());
        if mistakes.is_empty() { Ok(plan) } else { Err(mistakes) }
    }

    pub fn input_schema(&self) -> &Value {
        &self.inputs.definition
    }

    /// `given`, with the defaults.
    pub fn inputs_from(&self, mut given: Value) -> Result<Value, String> {
        add_defaults(self.input_schema(), &mut given);
        check_against(&self.inputs, "inputs", &given).map(|()| given)
    }

    pub fn step_count(&self) -> usize {
        self.steps.len()
    }

    /// The names that its steps write as `${secret:NAME}`.
    pub fn secrets(&self) -> impl Iterator<Item = &str> {
        self.steps.iter().flat_map(|step| step.call.inputs.secrets())
    }

    fn position_of(&self, name: &str) -> Result<usize, String> {
        let names: Vec<_> = self.steps.iter().map(|step| step.name.as_str()).collect();
        names
            .iter()
            .position(|known| *known == name)
            .ok_or_else(|| format!("the plan has no step `{name}`; {}", suggest(name, &names)))
    }

    /// For each step, those that wait for it.
    fn followers(&self) -> Vec<Vec<usize>> {
        let mut followers = vec![Vec::new(); self.steps.len()];
        for (position, step) in self.steps.iter().enumerate() {
            step.needs.iter().for_each(|earlier| followers[*earlier].push(position));
        }
        followers
    }

    /// What `step` speaks of: values, or their shapes.
    fn scope_of(&self, step: &Step, inputs: &Value, output: impl Fn(usize) -> Value) -> Scope {
        let known = |name: &str| match name {
            "inputs" => Some(inputs.clone()),
            "output" => step.source.map(&output),
            _ => self.outputs.get(name).copied().map(&output),
        };
        step.variables().filter_map(|name| Some((name.to_owned(), known(name)?))).collect()
    }
}

fn inputs_of(plan: &Value) -> Result<Schema, Mistake> {
    let fields = plan["inputs"].as_object().cloned().unwrap_or_default();
    let schema = json!({"type": "object", "required": fields.keys().collect::<Vec<_>>(), "properties": fields, "additionalProperties": false});
    Schema::new(schema).map_err(|Mistake { pointer: at, message }| {
        Mistake::new(at.replacen("/properties", "/inputs", 1), message)
    })
}

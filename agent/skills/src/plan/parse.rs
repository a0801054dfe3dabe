//! Parses a plan, and works out which steps wait for which.

use std::collections::HashMap;
use std::sync::LazyLock;

use serde_json::{Value, json};
use user_files::{DocumentMistake, Schema, child_pointer, suggest};

use super::{Plan, PlanStep};
use crate::SkillCall;
use crate::contract::as_list;
use crate::expression::Expression;

static PLAN_SCHEMA: LazyLock<Schema> =
    LazyLock::new(|| Schema::built_in(include_str!("../../schemas/plan.schema.json")));

impl PlanStep {
    fn parse(
        name: String,
        definition: &Value,
        pointer: &str,
        trigger: Option<usize>,
    ) -> Result<Self, DocumentMistake> {
        let when = definition["when"].as_str().map(|source| {
            // A condition may also be written as `${…}`.
            let inner = source.trim().strip_prefix("${").and_then(|rest| rest.strip_suffix('}'));
            Expression::parse(inner.unwrap_or(source))
                .map_err(|error| DocumentMistake::new(child_pointer(pointer, "when"), error.to_string()))
        });
        let when = when.transpose()?;
        let call = SkillCall::parse(definition, pointer)?;
        Ok(Self { name, call, when, trigger, prerequisites: Vec::from_iter(trigger) })
    }
}

/// Collects the steps of a plan, and the mistakes in them.
#[derive(Default)]
struct StepParser<'a> {
    steps: Vec<PlanStep>,
    /// The index of each step, by its name.
    names: HashMap<&'a str, usize>,
    /// The index of each step, by the name of its output.
    outputs: HashMap<String, usize>,
    /// The entries of the `after` lists, each with the index of the step that waits.
    after: Vec<(usize, &'a str)>,
    mistakes: Vec<DocumentMistake>,
}

impl<'a> StepParser<'a> {
    /// Adds a step and its `on` rules.
    fn add_step(&mut self, definition: &'a Value, pointer: &str) {
        let index = self.steps.len();
        let name = definition["name"].as_str().unwrap_or("");
        let output = definition["output_as"].as_str().unwrap_or(name);
        if self.names.insert(name, index).is_some() {
            let message = format!("an earlier step is named `{name}` too");
            self.mistakes.push(DocumentMistake::new(child_pointer(pointer, "name"), message));
        } else if self.outputs.insert(output.to_owned(), index).is_some()
            || matches!(output, "inputs" | "output")
        {
            let message = format!("the name `{output}` is taken");
            self.mistakes.push(DocumentMistake::new(child_pointer(pointer, "output_as"), message));
        }
        for earlier in as_list(&definition["after"]).iter().filter_map(Value::as_str) {
            self.after.push((index, earlier));
        }
        self.push(PlanStep::parse(name.to_owned(), definition, pointer, None));
        for (rule_index, rule) in as_list(&definition["on"]).iter().enumerate() {
            let rule_name = format!("{name}.on{}", rule_index + 1);
            self.push(PlanStep::parse(rule_name, rule, &format!("{pointer}/on/{rule_index}"), Some(index)));
        }
    }

    fn push(&mut self, parsed: Result<PlanStep, DocumentMistake>) {
        match parsed {
            Ok(step) => self.steps.push(step),
            Err(mistake) => self.mistakes.push(mistake),
        }
    }

    /// Makes each step wait for the steps in its `after` list, and for those whose outputs it uses.
    fn link_steps(&mut self) {
        for &(index, earlier) in &self.after {
            let step = &mut self.steps[index];
            if let Some(&prerequisite) = self.names.get(earlier) {
                step.prerequisites.push(prerequisite);
            } else {
                let known: Vec<_> = self.names.keys().copied().collect();
                let message = format!("there is no step `{earlier}`; {}", suggest(earlier, &known));
                self.mistakes.push(DocumentMistake::new(child_pointer(&step.call.pointer, "after"), message));
            }
        }
        for step in &mut self.steps {
            let used: Vec<_> = step.variables().filter_map(|name| self.outputs.get(name).copied()).collect();
            step.prerequisites.extend(used);
            step.prerequisites.sort_unstable();
            step.prerequisites.dedup();
        }
    }
}

impl Plan {
    /// Parses a plan, and finds the mistakes that do not depend on its skills.
    pub(super) fn parse(definition: &Value) -> Result<Self, Vec<DocumentMistake>> {
        let mistakes = PLAN_SCHEMA.validate(definition);
        if !mistakes.is_empty() {
            return Err(mistakes);
        }
        let mut parser = StepParser::default();
        for (index, step) in as_list(&definition["steps"]).iter().enumerate() {
            parser.add_step(step, &child_pointer("/steps", index));
        }
        if !parser.mistakes.is_empty() {
            return Err(parser.mistakes);
        }
        parser.link_steps();
        let StepParser { steps, outputs, mut mistakes, .. } = parser;
        let plan = Self {
            name: definition["name"].as_str().unwrap_or("").to_owned(),
            definition: definition.clone(),
            input_schema: compile_input_schema(definition).map_err(|mistake| vec![mistake])?,
            field_schemas: HashMap::new(),
            steps,
            outputs,
        };
        if let Some(cycle) = plan.find_cycle() {
            let names: Vec<_> = cycle.iter().map(|&index| plan.steps[index].name.as_str()).collect();
            let message = format!("these steps wait for each other in a cycle: {}", names.join(" → "));
            mistakes.push(DocumentMistake::new(&plan.steps[cycle[0]].call.pointer, message));
        }
        if mistakes.is_empty() { Ok(plan) } else { Err(mistakes) }
    }

    /// Returns the indexes of steps that wait for each other. The first index is repeated at the end.
    fn find_cycle(&self) -> Option<Vec<usize>> {
        // This is a topological sort. Only the steps in or after a cycle are still waiting when it ends.
        let dependents = self.dependents();
        let mut waiting_for: Vec<_> = self.steps.iter().map(|step| step.prerequisites.len()).collect();
        let mut ready: Vec<_> = (0..self.steps.len()).filter(|&index| waiting_for[index] == 0).collect();
        while let Some(done) = ready.pop() {
            for &dependent in &dependents[done] {
                waiting_for[dependent] -= 1;
                if waiting_for[dependent] == 0 {
                    ready.push(dependent);
                }
            }
        }
        // Each waiting step waits for another waiting step, so following them must reach one twice.
        let mut current = waiting_for.iter().position(|&count| count > 0)?;
        let mut path = Vec::new();
        loop {
            let first_visit = path.iter().position(|&visited| visited == current);
            path.push(current);
            if let Some(start) = first_visit {
                return Some(path.split_off(start));
            }
            current = *self.steps[current].prerequisites.iter().find(|&&index| waiting_for[index] > 0)?;
        }
    }
}

/// Builds the schema of all inputs from the plan's `inputs`, which has one schema for each of them.
fn compile_input_schema(definition: &Value) -> Result<Schema, DocumentMistake> {
    let fields = definition["inputs"].as_object().cloned().unwrap_or_default();
    let names: Vec<_> = fields.keys().collect();
    let schema =
        json!({"type": "object", "required": names, "properties": fields, "additionalProperties": false});
    Schema::new(schema).map_err(|mistake| {
        DocumentMistake::new(mistake.pointer.replacen("/properties", "/inputs", 1), mistake.message)
    })
}

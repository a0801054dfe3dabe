//! All that can be found wrong with a plan before it runs.

use serde_json::json;
use user_files::{Mistake, child_pointer};

use super::Plan;
use crate::{Engine, Registry};

impl Plan {
    pub(super) fn cycle(&self) -> Option<Mistake> {
        let followers = self.followers();
        let mut waiting: Vec<_> = self.steps.iter().map(|step| step.needs.len()).collect();
        let mut free: Vec<_> = (0..waiting.len()).filter(|position| waiting[*position] == 0).collect();
        while let Some(done) = free.pop() {
            for &follower in &followers[done] {
                waiting[follower] -= 1;
                free.extend((waiting[follower] == 0).then_some(follower));
            }
        }
        // Each step that is left waits for another that is, so following them comes round.
        let mut path = vec![waiting.iter().position(|count| *count > 0)?];
        loop {
            let next = *self.steps[*path.last()?].needs.iter().find(|earlier| waiting[**earlier] > 0)?;
            if let Some(start) = path.iter().position(|seen| *seen == next) {
                let names: Vec<_> = path[start..]
                    .iter()
                    .chain([&next])
                    .map(|position| self.steps[*position].name.as_str())
                    .collect();
                return Some(Mistake::new(
                    &self.steps[next].call.at,
                    format!("these steps wait for each other in a cycle: {}", names.join(" → ")),
                ));
            }
            path.push(next);
        }
    }

    /// Unknown skills, bad references, and types that do not fit.
    pub fn check(&self, registry: &Registry) -> Vec<Mistake> {
        let skills: Vec<_> = self.steps.iter().map(|step| step.call.find(registry)).collect();
        let shape = |position: usize| {
            skills[position].as_ref().map_or(json!({}), |skill| skill.output_schema().clone())
        };
        let mut mistakes = Vec::new();
        for (step, skill) in self.steps.iter().zip(&skills) {
            let mut shapes = self.scope_of(step, self.input_schema(), shape);
            if step.variables().any(|name| !shapes.contains_key(name)) {
                // For the suggestion.
                self.outputs
                    .keys()
                    .map(String::as_str)
                    .chain(["inputs"])
                    .for_each(|name| _ = shapes.entry(name).or_insert(json!({})));
            }
            let condition = step.when.as_ref().and_then(|when| when.check_as_a_condition(&shapes).err());
            mistakes.extend(condition.map(|why| Mistake::new(child_pointer(&step.call.at, "when"), why)));
            match skill {
                Ok(skill) => mistakes.extend(step.call.check(skill, &shapes)),
                Err(unknown) => mistakes.push(Mistake::new(&unknown.pointer, &unknown.message)),
            }
        }
        mistakes
    }

    /// Whether this computer has its programs and secrets. Returns whether it needs a phone.
    pub fn check_ready(&self, engine: &Engine) -> Result<bool, String> {
        let (mut needs_a_phone, mut checked) = (false, std::collections::HashSet::new());
        for step in &self.steps {
            let skill = engine.registry.find(&step.call.skill)?;
            needs_a_phone |= skill.is_a_goal();
            // A goal's are the agent's to find, but once looked up they too are masked in every output.
            for name in step.call.inputs.secrets() {
                engine
                    .secret(name)
                    .map(drop)
                    .or_else(|why| if skill.is_a_goal() { Ok(()) } else { Err(why) })?;
            }
            if checked.insert(skill.label()) {
                engine.check_ready(skill)?;
            }
        }
        Ok(needs_a_phone)
    }
}

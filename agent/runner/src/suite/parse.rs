//! Reading a suite's file, in JSON or YAML, and naming all that is wrong with it.

mod lookalikes;
mod references;

use std::collections::HashSet;
use std::path::PathBuf;

use events::{Case, Json};
use serde::Deserialize;
use serde_json::{Map, Value};
use user_files::{Document, Mistake, Schema};

use super::{Requirements, Suite, SuiteCase};
use runtime::{Assertion, CasePlan, Checkpoint, Passwords, Secrets, Stage};

#[derive(Deserialize)]
struct WrittenCase {
    id: String,
    title: String,
    level: String,
    #[serde(default)]
    preconditions: Value,
    test_steps: Value,
    expected_result: String,
    #[serde(default)]
    verify: Vec<Assertion>,
    #[serde(default)]
    postconditions: Value,
    reset: Option<String>,
    continue_on_failure: Option<bool>,
    #[serde(default)]
    config_overrides: Map<String, Value>,
    #[serde(default)]
    requires: Requirements,
}

impl Suite {
    /// As against some other file in a folder of suites.
    pub fn is_meant_by(file: &Document) -> bool {
        file.value.get("suite").or(file.value.get("test_cases")).is_some()
    }

    /// `allowed` are files or folders that `file:` may name, besides the suite's folder and the working one.
    pub fn of(file: &Document, schema: &Schema, allowed: &[PathBuf]) -> Result<Self, Vec<Mistake>> {
        let mut mistakes = schema.validate(&file.value);
        mistakes.extend(lookalikes::mistakes_in(file));
        if !mistakes.is_empty() {
            return Err(mistakes);
        }
        let head = &file.value["suite"];
        let text = |key: &str| head[key].as_str().unwrap_or("").to_owned();
        let [card, rules] = ["app_card", "agent_prompt"].map(|key| {
            let resolved = references::resolve(&text(key), &file.path, allowed);
            resolved
                .map_err(|message| mistakes.push(Mistake::new(format!("/suite/{key}"), message)))
                .ok()
                .and_then(unless_blank)
        });
        let common = CasePlan {
            app: text("app_package"),
            card,
            rules,
            clears_data: head["reset"] == "clear_data",
            continues_on_failure: head["continue_on_failure"] == true,
            ..CasePlan::default()
        };

        let (mut cases, mut ids) = (Vec::new(), HashSet::new());
        for (position, written) in file.value["test_cases"].as_array().into_iter().flatten().enumerate() {
            let mut wrong = |key: &str, message: String| {
                mistakes.push(Mistake::new(format!("/test_cases/{position}{key}"), message))
            };
            let at = format!("/test_cases/{position}");
            let written =
                WrittenCase::deserialize(written).map_err(|error| Mistake::new(&at, error.to_string()));
            let case = match written.and_then(|written| written.into_case(&common, &text("id"), &at)) {
                Ok(case) => case,
                Err(mistake) => {
                    wrong(&mistake.pointer[at.len()..], mistake.message);
                    continue;
                }
            };
            if !ids.insert(case.plan.id.clone()) {
                wrong("/id", format!("an earlier case has the id {:?} too", case.plan.id));
            }
            if case.plan.steps.is_empty()
                && case.plan.checkpoints.is_empty()
                && case.plan.assertions.is_empty()
            {
                wrong(
                    "/expected_result",
                    "the case has no steps and expects nothing, so it could only pass".to_owned(),
                );
            }
            if let Err(error) = Secrets::check_names(case.texts()) {
                wrong("", error.to_string());
            }
            cases.push(case);
        }
        let overrides = file.value["defaults"]["config_overrides"].as_object().cloned().unwrap_or_default();
        if mistakes.is_empty() {
            Ok(Suite { id: text("id"), name: text("name"), app: common.app, overrides, cases })
        } else {
            Err(mistakes)
        }
    }
}

fn unless_blank(text: String) -> Option<String> {
    Some(text.trim().to_owned()).filter(|text| !text.is_empty())
}

impl WrittenCase {
    fn into_case(self, common: &CasePlan, suite_id: &str, at: &str) -> Result<SuiteCase, Mistake> {
        // The model's list has the checkpoints apart; the record has each under its step.
        let (mut steps, mut recorded_steps, mut checkpoints) = (Vec::new(), Vec::new(), Vec::new());
        for (number, step) in (1..).zip(self.test_steps.as_array().into_iter().flatten()) {
            steps.push(format!(
                "{number}. {}",
                step.as_str().or(step["action"].as_str()).unwrap_or("").trim()
            ));
            recorded_steps.extend(steps.last().cloned());
            if let Some(text) = step["checkpoint"].as_str().map(str::to_owned).and_then(unless_blank) {
                recorded_steps.push(format!("   Checkpoint: {text}"));
                checkpoints.push(Checkpoint { after_step: Some(number), text });
            }
        }
        let as_text = |lines: Vec<String>| {
            self.test_steps.as_str().map_or_else(|| lines.join("\n"), |text| text.trim().to_owned())
        };
        checkpoints.extend(
            unless_blank(self.expected_result.clone()).map(|text| Checkpoint { after_step: None, text }),
        );
        let plan = CasePlan {
            id: self.id,
            title: self.title,
            clears_data: self.reset.map_or(common.clears_data, |reset| reset == "clear_data"),
            continues_on_failure: self.continue_on_failure.unwrap_or(common.continues_on_failure),
            preconditions: Stage::all_in(&self.preconditions, &format!("{at}/preconditions"))?,
            steps: as_text(steps),
            checkpoints,
            assertions: self.verify,
            postconditions: Stage::all_in(&self.postconditions, &format!("{at}/postconditions"))?,
            ..common.clone()
        };
        let record = Case {
            suite_id: Some(suite_id.to_owned()),
            case_id: plan.id.clone(),
            level: Some(self.level.clone()),
            preconditions: Stage::as_text(&plan.preconditions),
            steps: Some(as_text(recorded_steps)),
            expected_result: Some(self.expected_result),
            postconditions: Stage::as_text(&plan.postconditions),
            verify: (!plan.assertions.is_empty()).then(|| Json::of(&plan.assertions)),
            ..Case::default()
        };
        Ok(SuiteCase {
            plan,
            record,
            level: self.level[1..].parse().unwrap_or(0),
            requires: self.requires,
            overrides: self.config_overrides,
        })
    }
}

impl SuiteCase {
    /// Returns the passwords that its texts state, and those of `known` that they repeat.
    pub fn passwords(&self, known: &[String]) -> Passwords {
        Passwords::stated_in(Some(&self.plan.id), self.texts(), known)
    }

    /// All that its author wrote, in which secrets may be declared.
    pub fn texts(&self) -> impl Iterator<Item = &str> {
        let plan = &self.plan;
        let optional = [&plan.card, &plan.rules, &self.record.preconditions, &self.record.postconditions]
            .into_iter()
            .flatten();
        let texts = [&plan.title, &plan.steps]
            .into_iter()
            .chain(optional)
            .chain(plan.checkpoints.iter().map(|checkpoint| &checkpoint.text));
        texts.map(String::as_str).chain(self.record.verify.as_ref().map(Json::as_str))
    }
}

//! Reading a suite's file, in JSON or YAML, and naming all that is wrong with it.

mod places;
mod references;
mod schema;

use std::collections::HashSet;
use std::path::{Path, PathBuf};

use events::{Case, Json};
pub use schema::Schema;
use serde::Deserialize;
use serde_json::{Map, Value};

use super::{Requirements, Suite, SuiteCase};
use crate::{Assertion, CasePlan, Checkpoint, Secrets};

#[derive(Debug)]
pub struct Mistake {
    /// A JSON pointer, such as `/test_cases/0/level`.
    pub at: String,
    pub message: String,
}

impl Mistake {
    pub fn new(at: impl Into<String>, message: impl Into<String>) -> Self {
        Self { at: at.into(), message: message.into() }
    }
}

pub struct SuiteFile {
    pub path: PathBuf,
    text: String,
    value: Value,
}

#[derive(Deserialize)]
struct WrittenCase {
    id: String,
    title: String,
    level: String,
    preconditions: Option<String>,
    test_steps: Value,
    expected_result: String,
    #[serde(default)]
    verify: Vec<Assertion>,
    postconditions: Option<String>,
    reset: Option<String>,
    #[serde(default)]
    config_overrides: Map<String, Value>,
    #[serde(default)]
    requires: Requirements,
}

fn from_yaml<T: serde::de::DeserializeOwned>(text: &str) -> Result<T, serde_saphyr::Error> {
    // Only true and false are flags, so that a step may be the word "on" or "no". Many cases may share one anchor.
    let budget = serde_saphyr::budget! { enforce_alias_anchor_ratio: false };
    serde_saphyr::from_str_with_options(
        text,
        serde_saphyr::options! { strict_booleans: true, with_snippet: false, budget: budget },
    )
}

/// A JSON reader keeps the last of the two, and would lose the other without a word.
fn repeated_key(json: &str) -> Option<(u64, String)> {
    match from_yaml::<Value>(json).err()? {
        serde_saphyr::Error::DuplicateMappingKey { key, location } => {
            Some((location.line(), format!("`{}` is given twice", key?)))
        }
        _ => None,
    }
}

impl SuiteFile {
    /// The error names the file and the line.
    pub fn parse(path: &Path, text: String) -> Result<Self, String> {
        let is_json = path.extension().is_some_and(|ending| ending.eq_ignore_ascii_case("json"));
        let value = if is_json {
            let value = serde_json::from_str(&text).map_err(|error| (error.line() as u64, error.to_string()));
            value.and_then(|value| repeated_key(&text).map_or(Ok(value), Err))
        } else {
            from_yaml(&text)
                .map_err(|error| (error.location().map_or(1, |place| place.line()), error.to_string()))
        };
        let value = value.map_err(|(line, message)| {
            format!("{}:{line}: {}", path.display(), message.split(" at line ").next().unwrap_or(&message))
        })?;
        Ok(Self { path: path.to_owned(), text, value })
    }

    /// As against some other file in a folder of suites.
    pub fn is_meant_as_a_suite(&self) -> bool {
        self.value.get("suite").or(self.value.get("test_cases")).is_some()
    }

    /// A line for each, with the file and the line.
    pub fn describe(&self, mistakes: &[Mistake]) -> String {
        let places = places::Places::of(&self.text);
        let mut placed: Vec<_> =
            mistakes.iter().map(|mistake| (places.line_of(&mistake.at), mistake)).collect();
        placed.sort_by_key(|(line, _)| *line);
        let describe = |(line, mistake): (Option<u64>, &Mistake)| {
            let line = line.map(|line| format!(":{line}")).unwrap_or_default();
            format!("{}{line}: {}{}", self.path.display(), places::spelt(&mistake.at), mistake.message)
        };
        placed.into_iter().map(describe).collect::<Vec<_>>().join("\n")
    }

    /// `allowed` are files or folders that `file:` may name, besides the suite's folder and the working one.
    pub fn suite(&self, schema: &Schema, allowed: &[PathBuf]) -> Result<Suite, Vec<Mistake>> {
        let mut mistakes = schema.mistakes_in(&self.value);
        if !mistakes.is_empty() {
            return Err(mistakes);
        }
        let head = &self.value["suite"];
        let text = |key: &str| head[key].as_str().unwrap_or("").to_owned();
        let [card, rules] = ["app_card", "agent_prompt"].map(|key| {
            let resolved = references::resolve(&text(key), &self.path, allowed);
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
            ..CasePlan::default()
        };

        let (mut cases, mut ids) = (Vec::new(), HashSet::new());
        for (position, written) in self.value["test_cases"].as_array().into_iter().flatten().enumerate() {
            let mut wrong = |key: &str, message: String| {
                mistakes.push(Mistake::new(format!("/test_cases/{position}{key}"), message))
            };
            let case = match WrittenCase::deserialize(written) {
                Ok(written) => written.into_case(&common, &text("id")),
                Err(error) => {
                    wrong("", error.to_string());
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
        let overrides = self.value["defaults"]["config_overrides"].as_object().cloned().unwrap_or_default();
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
    fn into_case(self, common: &CasePlan, suite_id: &str) -> SuiteCase {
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
            preconditions: self.preconditions.and_then(unless_blank),
            steps: as_text(steps),
            checkpoints,
            assertions: self.verify,
            postconditions: self.postconditions.and_then(unless_blank),
            ..common.clone()
        };
        let record = Case {
            suite_id: Some(suite_id.to_owned()),
            case_id: plan.id.clone(),
            level: Some(self.level.clone()),
            preconditions: plan.preconditions.clone(),
            steps: Some(as_text(recorded_steps)),
            expected_result: Some(self.expected_result),
            postconditions: plan.postconditions.clone(),
            verify: (!plan.assertions.is_empty()).then(|| Json::of(&plan.assertions)),
            ..Case::default()
        };
        SuiteCase {
            plan,
            record,
            level: self.level[1..].parse().unwrap_or(0),
            requires: self.requires,
            overrides: self.config_overrides,
        }
    }
}

impl SuiteCase {
    /// All that its author wrote, in which secrets may be declared.
    pub fn texts(&self) -> impl Iterator<Item = &str> {
        let plan = &self.plan;
        let optional =
            [&plan.card, &plan.rules, &plan.preconditions, &plan.postconditions].into_iter().flatten();
        let texts = [&plan.title, &plan.steps]
            .into_iter()
            .chain(optional)
            .chain(plan.checkpoints.iter().map(|checkpoint| &checkpoint.text));
        texts.map(String::as_str).chain(self.record.verify.as_ref().map(Json::as_str))
    }
}

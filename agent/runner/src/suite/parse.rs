//! Turns a JSON or YAML document into a suite, and reports all of its mistakes together.

use std::collections::HashSet;
use std::path::PathBuf;

use config::{Config, suite_overrides};
use events::{Case, Json};
use runtime::{Assertion, CaseCondition, CasePlan, Checkpoint, Secrets};
use serde::Deserialize;
use serde_json::{Map, Value};
use user_files::{Document, DocumentMistake, Schema};

use super::{Requirements, Suite, SuiteCase, lookalikes, references};

/// One item of `test_cases`, as the file has it.
#[derive(Deserialize)]
struct CaseEntry {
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

/// Returns true if the document is meant to be a suite. A folder of suites may hold other files too.
pub(super) fn looks_like_suite(file: &Document) -> bool {
    file.value.get("suite").is_some() || file.value.get("test_cases").is_some()
}

/// Returns the JSON pointer of a case in its file.
pub(super) fn case_pointer(position: usize) -> String {
    format!("/test_cases/{position}")
}

impl Suite {
    /// Parses `file`. A `file:` reference may name the suite's folder, the working folder, or `allowed_files`.
    pub(super) fn parse(
        file: &Document,
        schema: &Schema,
        allowed_files: &[PathBuf],
    ) -> Result<Self, Vec<DocumentMistake>> {
        let mut mistakes = schema.validate(&file.value);
        mistakes.extend(lookalikes::find_mistakes(file));
        if !mistakes.is_empty() {
            return Err(mistakes);
        }
        let header = &file.value["suite"];
        let text = |key: &str| header[key].as_str().unwrap_or("").to_owned();
        let mut resolve = |key: &str| match references::resolve(&text(key), &file.path, allowed_files) {
            Ok(resolved) => non_blank(&resolved),
            Err(error) => {
                mistakes.push(DocumentMistake::new(format!("/suite/{key}"), error.to_string()));
                None
            }
        };
        let defaults = CasePlan {
            app: text("app_package"),
            card: resolve("app_card"),
            rules: resolve("agent_prompt"),
            clears_data: header["reset"] == "clear_data",
            continues_on_failure: header["continue_on_failure"] == true,
            ..CasePlan::default()
        };

        let id = text("id");
        let mut cases = Vec::new();
        let mut case_ids = HashSet::new();
        for (position, entry) in file.value["test_cases"].as_array().into_iter().flatten().enumerate() {
            let pointer = case_pointer(position);
            let entry = CaseEntry::deserialize(entry)
                .map_err(|error| DocumentMistake::new(&pointer, error.to_string()));
            match entry.and_then(|entry| entry.into_case(&defaults, &id, &pointer)) {
                Ok(case) => {
                    mistakes.extend(check_case(&case, &pointer, &mut case_ids));
                    cases.push(case);
                }
                Err(mistake) => mistakes.push(mistake),
            }
        }
        if !mistakes.is_empty() {
            return Err(mistakes);
        }
        let overrides = file.value["defaults"]["config_overrides"].as_object().cloned().unwrap_or_default();
        let mut suite = Suite { id, name: text("name"), app: defaults.app, overrides, cases };
        suite.add_requirements_from_overrides();
        Ok(suite)
    }

    /// Returns a mistake for each override whose key or value is invalid.
    pub(super) fn check_overrides(&self) -> Vec<DocumentMistake> {
        let mut mistakes = Vec::new();
        let mut check = |pointer: &str, overrides: &Map<String, Value>| {
            for (key, value) in overrides {
                if let Err(error) = suite_overrides::set(&mut Config::default(), key, value) {
                    mistakes.push(DocumentMistake::new(
                        format!("{pointer}/config_overrides/{key}"),
                        error.to_string(),
                    ));
                }
            }
        };
        check("/defaults", &self.overrides);
        for (position, case) in self.cases.iter().enumerate() {
            check(&case_pointer(position), &case.overrides);
        }
        mistakes
    }

    fn add_requirements_from_overrides(&mut self) {
        let config = Config::default();
        for case in &mut self.cases {
            // The suite's own `device_serial` is not a requirement, because `--device` overrides it.
            case.requires.serial = suite_overrides::apply(&config, [&case.overrides]).device.serial;
            let device = suite_overrides::apply(&config, [&self.overrides, &case.overrides]).device;
            if device.fold_display.is_some() {
                case.requires.require_foldable();
            }
        }
    }
}

/// Returns the mistakes that the schema cannot find, and adds the case's id to `earlier_ids`.
fn check_case(case: &SuiteCase, pointer: &str, earlier_ids: &mut HashSet<String>) -> Vec<DocumentMistake> {
    let plan = &case.plan;
    let mut mistakes = Vec::new();
    if !earlier_ids.insert(plan.id.clone()) {
        let message = format!("an earlier case has the id {:?} too", plan.id);
        mistakes.push(DocumentMistake::new(format!("{pointer}/id"), message));
    }
    if plan.steps.is_empty() && plan.checkpoints.is_empty() && plan.assertions.is_empty() {
        let message = "the case has no steps and expects nothing, so it could only pass".to_owned();
        mistakes.push(DocumentMistake::new(format!("{pointer}/expected_result"), message));
    }
    if let Err(error) = Secrets::check_names(case.texts()) {
        mistakes.push(DocumentMistake::new(pointer, error.to_string()));
    }
    mistakes
}

fn non_blank(text: &str) -> Option<String> {
    Some(text.trim().to_owned()).filter(|text| !text.is_empty())
}

/// A case's `test_steps` in the two forms that are needed.
struct ParsedSteps {
    /// The model gets the numbered steps, and the checkpoints as a separate list.
    for_model: String,
    checkpoints: Vec<Checkpoint>,
    /// The log has each checkpoint under its step.
    for_log: String,
}

impl ParsedSteps {
    fn parse(test_steps: &Value) -> Self {
        if let Some(text) = test_steps.as_str().map(str::trim) {
            return Self { for_model: text.to_owned(), checkpoints: Vec::new(), for_log: text.to_owned() };
        }
        let mut model_lines = Vec::new();
        let mut log_lines = Vec::new();
        let mut checkpoints = Vec::new();
        for (number, step) in (1..).zip(test_steps.as_array().into_iter().flatten()) {
            let action = step.as_str().or(step["action"].as_str()).unwrap_or("");
            let line = format!("{number}. {}", action.trim());
            model_lines.push(line.clone());
            log_lines.push(line);
            if let Some(text) = step["checkpoint"].as_str().and_then(non_blank) {
                log_lines.push(format!("{} {text}", runtime::CHECKPOINT_LINE_PREFIX));
                checkpoints.push(Checkpoint { after_step: Some(number), text });
            }
        }
        Self { for_model: model_lines.join("\n"), checkpoints, for_log: log_lines.join("\n") }
    }
}

impl CaseEntry {
    fn into_case(
        self,
        defaults: &CasePlan,
        suite_id: &str,
        pointer: &str,
    ) -> Result<SuiteCase, DocumentMistake> {
        let mut steps = ParsedSteps::parse(&self.test_steps);
        if let Some(text) = non_blank(&self.expected_result) {
            steps.checkpoints.push(Checkpoint { after_step: None, text });
        }
        let plan = CasePlan {
            id: self.id,
            title: self.title,
            clears_data: self.reset.map_or(defaults.clears_data, |reset| reset == "clear_data"),
            continues_on_failure: self.continue_on_failure.unwrap_or(defaults.continues_on_failure),
            preconditions: CaseCondition::parse_all(
                &self.preconditions,
                &format!("{pointer}/preconditions"),
            )?,
            steps: steps.for_model,
            checkpoints: steps.checkpoints,
            assertions: self.verify,
            postconditions: CaseCondition::parse_all(
                &self.postconditions,
                &format!("{pointer}/postconditions"),
            )?,
            ..defaults.clone()
        };
        let record = Case {
            suite_id: Some(suite_id.to_owned()),
            case_id: plan.id.clone(),
            level: Some(self.level.clone()),
            preconditions: CaseCondition::as_text(&plan.preconditions),
            steps: Some(steps.for_log),
            expected_result: Some(self.expected_result),
            postconditions: CaseCondition::as_text(&plan.postconditions),
            verify: (!plan.assertions.is_empty()).then(|| Json::of(&plan.assertions)),
            ..Case::default()
        };
        let level = config::parse_level(&self.level).unwrap_or(0);
        Ok(SuiteCase { plan, record, level, requires: self.requires, overrides: self.config_overrides })
    }
}

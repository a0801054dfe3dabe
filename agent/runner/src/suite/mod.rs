//! Suites and their cases, and how they are read from files.

mod lookalikes;
mod parse;
mod reader;
mod references;
mod requirements;
#[cfg(test)]
mod tests;

use std::collections::HashMap;

use events::{Case, Json};
pub(crate) use reader::absolute_path_text;
pub use reader::{SuiteFile, SuiteInputs, SuiteReader};
pub(crate) use requirements::Requirements;
use runtime::{CasePlan, Passwords};
use serde_json::{Map, Value};

/// The test cases for one app, from one file that has been checked.
pub struct Suite {
    /// The id names the suite's folder of runs, and joins its runs into a history.
    pub id: String,
    pub(crate) name: String,
    /// The bundle name of the app under test.
    pub(crate) app: String,
    /// The `config_overrides` that apply to every case.
    pub(crate) overrides: Map<String, Value>,
    pub(crate) cases: Vec<SuiteCase>,
}

pub(crate) struct SuiteCase {
    /// The case in the form that the agent runs.
    pub plan: CasePlan,
    /// The case in the form that the log stores.
    pub record: Case,
    /// The level goes from 0, the most important, to 5.
    pub level: u8,
    pub requires: Requirements,
    /// The case's own `config_overrides`, which win over the suite's.
    pub overrides: Map<String, Value>,
}

impl Suite {
    /// Returns the logged form of each case, by its id.
    pub(crate) fn records_by_id(&self) -> HashMap<&String, &Case> {
        self.cases.iter().map(|case| (&case.plan.id, &case.record)).collect()
    }
}

impl SuiteCase {
    /// Returns the passwords that the case's texts state, and those of `known` that the texts contain.
    pub fn passwords(&self, known: &[String]) -> Passwords {
        Passwords::stated_in(Some(&self.plan.id), self.texts(), known)
    }

    /// Returns every text that the case's author wrote. Any of them may declare a secret.
    pub fn texts(&self) -> impl Iterator<Item = &str> {
        let Self { plan, record, .. } = self;
        let optional = [&plan.card, &plan.rules, &record.preconditions, &record.postconditions];
        let checkpoints = plan.checkpoints.iter().map(|checkpoint| &checkpoint.text);
        let texts =
            [&plan.title, &plan.steps].into_iter().chain(optional.into_iter().flatten()).chain(checkpoints);
        texts.map(String::as_str).chain(record.verify.as_ref().map(Json::as_str))
    }
}

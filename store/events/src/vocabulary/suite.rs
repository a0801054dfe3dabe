//! A suite run: its plan, and what became of each attempt. Its cases have logs of their own.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};
use serde_with::skip_serializing_none;

use super::{is_false, known_or_none};
use crate::{Basis, Case, FailureKind, PhaseName, Run, Status, Totals};

/// Written again when a suite run is resumed, which takes back a `suite_finished`.
#[skip_serializing_none]
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct SuiteStarted {
    pub suite_id: String,
    pub name: Option<String>,
    pub app: Option<String>,
    /// The suite's file, on the computer that ran it.
    pub file: Option<String>,
    #[serde(default)]
    pub devices: Vec<String>,
    /// Installed on each phone first.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub packages: Vec<String>,
    pub retries: Option<u32>,
    /// `Some` if its cases are replayed, with whether the agent may heal them.
    pub heals_replays: Option<bool>,
    /// One for each verdict that is wanted, so a repeated case has several.
    #[serde(default)]
    pub cases: Vec<PlannedCase>,
    /// The id of every case in the suite's file, whether or not it is planned.
    pub all_case_ids: Option<Vec<String>>,
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
    pub labels: BTreeMap<String, String>,
}

#[skip_serializing_none]
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct PlannedCase {
    pub title: Option<String>,
    pub case: Case,
}

/// What the attempts at one planned case have in common.
#[skip_serializing_none]
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct Slot {
    pub case_id: String,
    pub repeat: u32,
    pub for_device: Option<String>,
}

impl Case {
    /// Without its place in a suite run.
    pub fn without_slot(self) -> Self {
        Self { repeat: None, attempt: None, for_device: None, ..self }
    }

    /// Returns what its author wrote for the agent.
    pub fn texts(&self) -> impl Iterator<Item = &str> {
        let texts = [&self.preconditions, &self.steps, &self.expected_result, &self.postconditions];
        texts.into_iter().filter_map(Option::as_deref)
    }

    pub fn slot(&self) -> Slot {
        Slot {
            case_id: self.case_id.clone(),
            repeat: self.repeat.unwrap_or(1),
            for_device: self.for_device.clone(),
        }
    }
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct CaseAssigned {
    /// Under `cases/`.
    pub folder: String,
    pub slot: Slot,
    pub attempt: u32,
    pub device: String,
}

/// The summary of one attempt. Where its folder exists, that is the truth.
#[skip_serializing_none]
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct CaseFinished {
    pub folder: String,
    pub slot: Slot,
    pub attempt: u32,
    pub device: Option<String>,
    pub status: Status,
    #[serde(default, deserialize_with = "known_or_none")]
    pub failure_kind: Option<FailureKind>,
    pub failed_phase: Option<PhaseName>,
    pub reason: Option<String>,
    pub steps: Option<u32>,
    pub duration_ms: Option<f64>,
    pub totals: Option<Totals>,
    /// What changed, if it is a replay that passed with the agent's help.
    pub healed: Option<String>,
    pub saved_tokens: Option<i64>,
    /// The weakest basis among the judgements of a pass.
    #[serde(default, deserialize_with = "known_or_none")]
    pub pass_basis: Option<Basis>,
}

impl CaseFinished {
    pub fn of(folder: &str, run: &Run) -> Self {
        let case = run.started.case.as_ref();
        let was_read = run.started_at().is_some();
        Self {
            folder: folder.to_owned(),
            slot: case
                .map_or_else(|| Slot { case_id: folder.to_owned(), repeat: 1, for_device: None }, Case::slot),
            attempt: case.and_then(|case| case.attempt).unwrap_or(1),
            device: run.started.device.clone(),
            status: run.status(),
            failure_kind: run.failure_kind(),
            failed_phase: run.failed_phase(),
            reason: run.reason().map(str::to_owned),
            steps: was_read.then_some(run.steps.len() as u32),
            duration_ms: run.duration_ms(),
            totals: was_read.then(|| run.totals()),
            healed: run.healed(),
            saved_tokens: run.saved_tokens(),
            pass_basis: run.pass_basis(),
        }
    }
}

/// A phone that takes no more cases.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct DeviceRetired {
    pub device: String,
    pub reason: String,
}

#[skip_serializing_none]
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct SuiteFinished {
    /// It was stopped before its last case.
    #[serde(default, skip_serializing_if = "is_false")]
    pub aborted: bool,
    pub reason: Option<String>,
}

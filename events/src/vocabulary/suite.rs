//! How a suite run begins and ends. Its cases have logs of their own.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};
use serde_with::skip_serializing_none;

use super::is_false;

#[skip_serializing_none]
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct SuiteStarted {
    pub suite_id: String,
    pub name: Option<String>,
    pub app: Option<String>,
    #[serde(default)]
    pub devices: Vec<String>,
    #[serde(default)]
    pub cases: Vec<PlannedCase>,
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
    pub labels: BTreeMap<String, String>,
}

#[skip_serializing_none]
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct PlannedCase {
    pub case_id: String,
    pub title: Option<String>,
    pub level: Option<String>,
}

#[skip_serializing_none]
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct SuiteFinished {
    /// It was stopped before its last case.
    #[serde(default, skip_serializing_if = "is_false")]
    pub aborted: bool,
    pub reason: Option<String>,
}

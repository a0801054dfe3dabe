//! A step's bounds, and what the agent does and remarks within it.

use serde::{Deserialize, Serialize};
use serde_with::skip_serializing_none;

use super::{is_false, words};
use crate::{Element, Json};

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct StepStarted {}

#[skip_serializing_none]
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct StepFinished {
    pub duration_ms: Option<f64>,
}

#[skip_serializing_none]
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct ToolCalled {
    pub call_id: String,
    /// The model call that asked for it.
    pub parent: Option<String>,
    pub name: String,
    #[serde(default)]
    pub args: Json,
    pub target: Option<Element>,
    /// The writer knows that the `text` argument goes into a password field.
    #[serde(default, skip_serializing_if = "is_false")]
    pub into_password_field: bool,
}

#[skip_serializing_none]
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct ToolReturned {
    pub call_id: String,
    pub ok: bool,
    /// What the model is told.
    pub result: Option<String>,
    pub duration_ms: Option<f64>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct AgentNotice {
    /// Such as `stuck`, `relaunch`, `plan`, `divergence`, `healed`, `error` or `warning`.
    pub kind: String,
    pub text: String,
}

words! {
    Judge {
        Rule = "rule",
        Model = "model",
    }
}

#[skip_serializing_none]
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct CheckpointJudged {
    pub checkpoint: String,
    pub passed: bool,
    pub judge: Judge,
    pub evidence: Option<String>,
}

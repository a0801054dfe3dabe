//! A step's bounds, and what the agent does and remarks within it.

use serde::{Deserialize, Serialize};
use serde_with::skip_serializing_none;

use super::{is_false, words};
use crate::{Element, Json};

#[skip_serializing_none]
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct StepStarted {
    /// Of a step that calls a skill, and is no turn of the agent's.
    pub name: Option<String>,
}

#[skip_serializing_none]
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct StepFinished {
    pub duration_ms: Option<f64>,
}

#[skip_serializing_none]
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct ToolCalled {
    pub call_id: String,
    /// The model call, or the call of a skill, that asked for it.
    pub parent: Option<String>,
    pub name: String,
    #[serde(default)]
    pub args: Json,
    pub target: Option<Element>,
    /// The writer knows that the `text` argument goes into a password field.
    #[serde(default, skip_serializing_if = "is_false")]
    pub into_password_field: bool,
    /// If it calls a skill: that skill's `name@version`.
    pub skill: Option<String>,
}

/// A skill has no answer yet, and is to be asked again with this state.
#[skip_serializing_none]
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct SkillPending {
    pub call_id: String,
    pub state: Option<Json>,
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

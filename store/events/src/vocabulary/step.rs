//! A step's bounds, and what the agent does and remarks within it.

use serde::{Deserialize, Serialize};
use serde_with::skip_serializing_none;

use super::{is_false, known_or_none};
use crate::string_enum;
use crate::{Element, Json, ToolCategory, ToolName};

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

impl ToolCalled {
    /// Returns the built-in tool that was called, or `None` for a skill or another agent's tool.
    pub fn tool(&self) -> Option<ToolName> {
        ToolName::parse(&self.name)
    }

    /// Returns what the call does, or `None` for a skill or another agent's tool.
    pub fn category(&self) -> Option<ToolCategory> {
        self.tool().map(ToolName::category)
    }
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

string_enum! {
    Judge {
        Rule = "rule",
        Model = "model",
    }
}

string_enum! {
    /// What a judgement rests on. The members are in order from the strongest to the weakest.
    #[derive(PartialOrd, Ord)]
    Basis {
        /// An assertion, or a check of a replay.
        Rule = "rule",
        /// The checkpoint's quoted texts were compared with the screen's elements and toasts.
        Text = "text",
        /// A separate model call, which saw only the screenshot and the checkpoint, confirmed it.
        Picture = "picture",
        /// The model that did the steps said so, and nothing else could be checked.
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
    /// Older logs lack this field, so read it through [`CheckpointJudged::basis`].
    #[serde(default, deserialize_with = "known_or_none")]
    pub basis: Option<Basis>,
    /// The checkpoint was neither confirmed nor refuted. `passed` is then false.
    #[serde(default, skip_serializing_if = "is_false")]
    pub unconfirmed: bool,
    /// The numbers of the elements that, by the model's account, show the checkpoint.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub elements: Vec<u32>,
}

impl CheckpointJudged {
    pub fn by_rule(checkpoint: String, passed: bool, evidence: String) -> Self {
        Self {
            checkpoint,
            passed,
            judge: Judge::Rule,
            evidence: Some(evidence),
            basis: Some(Basis::Rule),
            unconfirmed: false,
            elements: Vec::new(),
        }
    }

    pub fn basis(&self) -> Basis {
        self.basis.unwrap_or(match self.judge {
            Judge::Rule => Basis::Rule,
            Judge::Model => Basis::Model,
        })
    }
}

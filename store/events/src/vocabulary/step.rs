//! Events about a step: its start and end, its tool calls and its checkpoints.

use serde::{Deserialize, Serialize};
use serde_with::skip_serializing_none;

use super::{is_false, known_or_default};
use crate::string_enum;
use crate::{Element, Json, ToolCategory, ToolName};

/// A step began. The steps of a plan may overlap.
#[skip_serializing_none]
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct StepStarted {
    /// The step's name if it calls a skill, or `None` for a turn of the agent.
    pub name: Option<String>,
}

/// A step ended.
#[skip_serializing_none]
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct StepFinished {
    /// How long the whole step took.
    pub duration_ms: Option<f64>,
}

/// A tool is about to run. The event is written before the tool has any effect.
#[skip_serializing_none]
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct ToolCalled {
    /// An id that is unique in the run.
    pub call_id: String,
    /// The `call_id` of the model call or skill call that asked for it.
    pub parent: Option<String>,
    /// The tool's name. For a built-in tool, this is a [`ToolName`].
    pub name: String,
    /// The arguments, as a JSON object.
    #[serde(default)]
    pub args: Json,
    /// The element that the tool acts on.
    pub target: Option<Element>,
    /// The writer knows that the `text` argument goes into a password field.
    #[serde(default, skip_serializing_if = "is_false")]
    pub into_password_field: bool,
    /// The `name@version` of the skill that is called, or `None` for any other tool.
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

/// A skill has no answer yet, and will be asked again.
#[skip_serializing_none]
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct SkillPending {
    /// The `call_id` of the skill's `tool_called` event.
    pub call_id: String,
    /// The value to pass to the skill when it is asked again.
    pub state: Option<Json>,
}

/// A tool call ended.
#[skip_serializing_none]
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct ToolReturned {
    /// The `call_id` of the `tool_called` event.
    pub call_id: String,
    /// Whether the tool succeeded. It is `None` only if another agent's run does not say.
    pub ok: Option<bool>,
    /// The text that the model is given. For a skill, this is its output as JSON text.
    pub result: Option<String>,
    /// How long the tool took.
    pub duration_ms: Option<f64>,
}

impl ToolReturned {
    /// Returns true if the tool is known to have succeeded.
    pub fn has_succeeded(&self) -> bool {
        self.ok == Some(true)
    }

    /// Returns true if the tool is known to have failed.
    pub fn has_failed(&self) -> bool {
        self.ok == Some(false)
    }
}

string_enum! {
    /// Who judged a checkpoint.
    Judge {
        /// The program judged it, with no model.
        Rule = "rule",
        /// A model judged it.
        Model = "model",
    }
}

string_enum! {
    /// What a judgement is based on. The variants are in order from the strongest to the weakest.
    #[derive(PartialOrd, Ord)]
    Basis {
        /// An assertion or a replay's check decided it.
        Rule = "rule",
        /// The checkpoint's quoted texts were compared with the screen's elements and toasts.
        Text = "text",
        /// A separate model call, which saw only the screenshot and the checkpoint, confirmed it.
        Picture = "picture",
        /// The model that did the steps said so, and nothing else could be checked.
        Model = "model",
    }
}

/// A checkpoint, an expected result or an assertion was judged. A later judgement of the same text replaces
/// this one.
#[skip_serializing_none]
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct CheckpointJudged {
    /// The checkpoint as its author wrote it, or the JSON of an assertion.
    pub checkpoint: String,
    /// The checkpoint holds.
    pub passed: bool,
    /// Who judged it.
    pub judge: Judge,
    /// What the judge saw, for people to read.
    pub evidence: Option<String>,
    /// What the judgement is based on. Older logs lack this field, so read it through
    /// [`CheckpointJudged::basis`].
    #[serde(default, deserialize_with = "known_or_default")]
    pub basis: Option<Basis>,
    /// The checkpoint was neither confirmed nor refuted. `passed` is then false.
    #[serde(default, skip_serializing_if = "is_false")]
    pub unconfirmed: bool,
    /// The indexes of the elements that the model named as evidence.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub elements: Vec<u32>,
}

impl CheckpointJudged {
    /// Creates the judgement of an assertion or of a replay's check.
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

    /// Returns what the judgement is based on. If the log does not say, the answer follows from `judge`.
    pub fn basis(&self) -> Basis {
        self.basis.unwrap_or(match self.judge {
            Judge::Rule => Basis::Rule,
            Judge::Model => Basis::Model,
        })
    }
}

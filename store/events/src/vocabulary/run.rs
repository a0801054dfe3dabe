//! How a run begins, passes through phases and ends.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};
use serde_with::skip_serializing_none;

use super::{is_false, known_or_none};
use crate::Json;
use crate::string_enum;

string_enum! {
    /// The command that made a run.
    #[derive(Default)]
    Origin {
        #[default]
        Run = "run",
        Test = "test",
        Mcp = "mcp",
        Replay = "replay",
        Plan = "plan",
        /// Another agent's, read from its own format.
        Import = "import",
    }
}

string_enum! {
    Status {
        Passed = "passed",
        Failed = "failed",
        /// The rig broke, so the run says nothing about the app.
        Error = "error",
        Skipped = "skipped",
        Interrupted = "interrupted",
        Running = "running",
        /// It ended, and nobody gave it a verdict.
        Unjudged = "unjudged",
    }
}

string_enum! {
    FailureKind {
        Expectation = "expectation",
        Assertion = "assertion",
        Precondition = "precondition",
        AppCrash = "app_crash",
        StepLimit = "step_limit",
        Stuck = "stuck",
        Timeout = "timeout",
        /// A replay met another screen than the recorded one.
        Diverged = "diverged",
        Model = "model",
        Device = "device",
        Setup = "setup",
        Unconfirmed = "unconfirmed",
        /// A skill hung, ended, or broke its contract.
        Skill = "skill",
        /// Given by a reader to a run whose log it cannot open.
        Unreadable = "unreadable",
    }
}

impl FailureKind {
    pub fn status(self) -> Status {
        match self {
            Self::Model | Self::Device | Self::Setup | Self::Unconfirmed | Self::Skill | Self::Unreadable => {
                Status::Error
            }
            _ => Status::Failed,
        }
    }
}

#[skip_serializing_none]
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct RunStarted {
    pub run_uid: String,
    #[serde(default, deserialize_with = "known_or_none")]
    pub origin: Origin,
    /// What was asked for; of a case, its title.
    pub goal: Option<String>,
    pub case: Option<Case>,
    /// The phone's serial.
    pub device: Option<String>,
    pub device_model: Option<String>,
    pub app: Option<String>,
    pub app_version: Option<String>,
    pub model: Option<String>,
    /// The program that wrote the run, and its version.
    pub producer: Option<String>,
    pub config: Option<Json>,
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
    pub labels: BTreeMap<String, String>,
    /// Its source has no times, so those of its events mean nothing.
    #[serde(default, skip_serializing_if = "is_false")]
    pub is_untimed: bool,
    pub replay_of: Option<ReplayOf>,
    /// The writer removed passwords as it wrote, so a lost line cannot hide one from a reader.
    #[serde(default, skip_serializing_if = "is_false")]
    pub is_redacted: bool,
}

/// The run that a replay repeats.
#[skip_serializing_none]
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct ReplayOf {
    pub run_uid: String,
    /// Its path, if both are in one folder of runs.
    pub run_id: Option<String>,
    /// What the model took for it, in and out together.
    pub tokens: Option<u64>,
    /// The passwords that the recording typed. Only logs that were not redacted as they were written have them.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub passwords: Vec<TypedText>,
}

/// In this form even a short one is masked in the log's own text.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct TypedText {
    pub text: String,
}

/// The test case that a run carries out.
#[skip_serializing_none]
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Case {
    pub suite_id: Option<String>,
    pub case_id: String,
    pub level: Option<String>,
    /// From 1; absent means 1.
    pub repeat: Option<u32>,
    /// From 1; absent means 1.
    pub attempt: Option<u32>,
    /// The phone that this result is for, where the suite runs on each.
    pub for_device: Option<String>,
    pub preconditions: Option<String>,
    pub steps: Option<String>,
    pub expected_result: Option<String>,
    pub postconditions: Option<String>,
    pub verify: Option<Json>,
}

string_enum! {
    PhaseName {
        Setup = "setup",
        Preconditions = "preconditions",
        Test = "test",
        Postconditions = "postconditions",
        Teardown = "teardown",
    }
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct PhaseStarted {
    pub phase: PhaseName,
}

#[skip_serializing_none]
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct PhaseFinished {
    pub phase: PhaseName,
    pub ok: bool,
    pub reason: Option<String>,
}

#[skip_serializing_none]
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct RunFinished {
    pub status: Status,
    #[serde(default, deserialize_with = "known_or_none")]
    pub failure_kind: Option<FailureKind>,
    pub reason: Option<String>,
    pub duration_ms: Option<f64>,
    /// The structured answer, where one was asked for.
    pub output: Option<Json>,
}

impl RunFinished {
    pub fn new(status: Status, reason: Option<String>) -> Self {
        Self { status, failure_kind: None, reason, duration_ms: None, output: None }
    }

    pub fn failure(kind: FailureKind, reason: Option<String>) -> Self {
        Self { failure_kind: Some(kind), ..Self::new(kind.status(), reason) }
    }
}

/// A person's note on a run or, with a step in the envelope, on that step.
#[skip_serializing_none]
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct NoteAdded {
    pub text: String,
    pub author: Option<String>,
    #[serde(default, deserialize_with = "known_or_none")]
    pub blame: Option<Blame>,
    /// It overrules the run's own, which stays in its log.
    #[serde(default, deserialize_with = "known_or_none")]
    pub verdict: Option<Status>,
}

string_enum! {
    /// Where a person who looked at a run found the fault.
    Blame {
        AppBug = "app_bug",
        AgentMistake = "agent_mistake",
        BadTest = "bad_test",
        Environment = "environment",
    }
}

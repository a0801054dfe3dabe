//! Events about the start of a run, its phases, its end, and people's notes on it.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};
use serde_with::skip_serializing_none;

use super::{is_false, known_or_default};
use crate::Json;
use crate::string_enum;

string_enum! {
    /// The command that made a run.
    #[derive(Default)]
    Origin {
        /// `harmonyrun run` carried out a goal.
        #[default]
        Run = "run",
        /// `harmonyrun test` ran a case with a model.
        Test = "test",
        /// An MCP client operated the phone.
        Mcp = "mcp",
        /// A recording was replayed.
        Replay = "replay",
        /// A plan called skills.
        Plan = "plan",
        /// Another agent made the run, and it was read from that agent's format.
        Import = "import",
    }
}

string_enum! {
    /// How a run ended, or that it has not ended yet.
    Status {
        /// The goal was reached, or the case passed.
        Passed = "passed",
        /// The verdict is against the app, or the agent reached no verdict.
        Failed = "failed",
        /// The phone, the model or the set-up failed, or a result is unconfirmed. The run says nothing about
        /// the app.
        Error = "error",
        /// The case was not run, for example because the phone lacks something that it requires.
        Skipped = "skipped",
        /// The run was stopped, or its process died, before it had a verdict.
        Interrupted = "interrupted",
        /// The log has no `run_finished`, and its writer is still alive.
        Running = "running",
        /// The run ended, and nobody gave it a verdict.
        Unjudged = "unjudged",
    }
}

string_enum! {
    /// Why a run ended as `failed` or `error`.
    FailureKind {
        /// A checkpoint or the expected result did not hold.
        Expectation = "expectation",
        /// An assertion in the case's `verify` was false.
        Assertion = "assertion",
        /// The case's preconditions could not be met.
        Precondition = "precondition",
        /// The app under test crashed or froze.
        AppCrash = "app_crash",
        /// The agent used up its steps.
        StepLimit = "step_limit",
        /// The agent kept repeating itself.
        Stuck = "stuck",
        /// The run used up its time.
        Timeout = "timeout",
        /// A replay met a screen that differs from the recorded one.
        Diverged = "diverged",
        /// The model could not be reached, or gave no usable reply.
        Model = "model",
        /// The phone was lost or did not respond.
        Device = "device",
        /// The run could not be prepared or recorded.
        Setup = "setup",
        /// A checkpoint was neither confirmed nor refuted.
        Unconfirmed = "unconfirmed",
        /// A skill hung, exited, or broke its contract.
        Skill = "skill",
        /// The run's log cannot be opened. Only readers give this kind, and no log holds it.
        Unreadable = "unreadable",
    }
}

impl FailureKind {
    /// Returns true if the agent stopped without a verdict, so that the failure says little about the app.
    pub fn is_without_verdict(self) -> bool {
        match self {
            Self::StepLimit | Self::Stuck | Self::Timeout => true,
            Self::Expectation
            | Self::Assertion
            | Self::Precondition
            | Self::AppCrash
            | Self::Diverged
            | Self::Model
            | Self::Device
            | Self::Setup
            | Self::Unconfirmed
            | Self::Skill
            | Self::Unreadable => false,
        }
    }

    /// Returns the status of a run that fails in this way, which is `Failed` or `Error`.
    pub fn status(self) -> Status {
        match self {
            Self::Expectation
            | Self::Assertion
            | Self::Precondition
            | Self::AppCrash
            | Self::StepLimit
            | Self::Stuck
            | Self::Timeout
            | Self::Diverged => Status::Failed,
            Self::Model | Self::Device | Self::Setup | Self::Unconfirmed | Self::Skill | Self::Unreadable => {
                Status::Error
            }
        }
    }
}

/// The first event of a run. A `run_resumed` event has the same fields, of which only `device` is read.
#[skip_serializing_none]
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct RunStarted {
    /// An id that is unique among all runs anywhere. HarmonyRun writes 32 hex digits.
    pub run_uid: String,
    /// The command that made the run.
    #[serde(default, deserialize_with = "known_or_default")]
    pub origin: Origin,
    /// What the agent was asked to do. For a test case, this is the case's title.
    pub goal: Option<String>,
    /// The test case, or `None` if the run carries out a plain goal.
    pub case: Option<Case>,
    /// The phone's serial.
    pub device: Option<String>,
    /// The phone's product name.
    pub device_model: Option<String>,
    /// The bundle name of the app under test.
    pub app: Option<String>,
    /// The installed version of the app under test.
    pub app_version: Option<String>,
    /// The name of the model that the run was configured to use.
    pub model: Option<String>,
    /// The program that wrote the run, and its version.
    pub producer: Option<String>,
    /// The run's settings as a JSON object, with secrets redacted.
    pub config: Option<Json>,
    /// The user's own labels by name, such as a build number.
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
    pub labels: BTreeMap<String, String>,
    /// The run was imported from a source without times, so the times of its events mean nothing.
    #[serde(default, skip_serializing_if = "is_false")]
    pub is_untimed: bool,
    /// The run was imported from a source that does not record what was done to a device.
    #[serde(default, skip_serializing_if = "is_false")]
    pub lacks_device_ops: bool,
    /// The run was made from a trace that HarmonyRun exported, so it is a lesser copy of the run with its `run_uid`.
    #[serde(default, skip_serializing_if = "is_false")]
    pub is_exported_copy: bool,
    /// The recording that this run repeats, if it is a replay.
    pub replay_of: Option<ReplayOf>,
    /// The writer redacted passwords as it wrote, so the log is safe to show even if lines are lost.
    #[serde(default, skip_serializing_if = "is_false")]
    pub is_redacted: bool,
}

/// The run that a replay repeats.
#[skip_serializing_none]
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct ReplayOf {
    /// The recording's `run_uid`.
    pub run_uid: String,
    /// The recording's path, if it is in the same folder of runs as the replay.
    pub run_id: Option<String>,
    /// The input and output tokens that the recording used, added together.
    pub tokens: Option<u64>,
    /// The passwords that the recording typed. Only logs that were not redacted as they were written have them.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub passwords: Vec<TypedText>,
}

/// A password that was typed. It is stored under the key `text`, where even a short value gets redacted.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct TypedText {
    /// The password.
    pub text: String,
}

/// The test case that a run carries out.
#[skip_serializing_none]
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Case {
    /// The id of the suite that the case belongs to.
    pub suite_id: Option<String>,
    /// The case's id, which is unique in its suite.
    pub case_id: String,
    /// The case's priority, such as `L0`.
    pub level: Option<String>,
    /// Which repetition of the case this is, from 1. `None` means 1.
    pub repeat: Option<u32>,
    /// Which attempt this is, from 1. A retry has the next number, and `None` means 1.
    pub attempt: Option<u32>,
    /// The serial of the phone that this result is for, if the suite runs every case on every phone.
    pub for_device: Option<String>,
    /// The state that must be reached before the test, in the author's words.
    pub preconditions: Option<String>,
    /// The numbered steps and their checkpoints, as one text.
    pub steps: Option<String>,
    /// What must hold after the last step.
    pub expected_result: Option<String>,
    /// The state to restore after the test.
    pub postconditions: Option<String>,
    /// The assertions that are judged by rule after the steps, as a JSON list.
    pub verify: Option<Json>,
}

string_enum! {
    /// The parts of a test case, in the order in which they run.
    PhaseName {
        /// The phone and the app are prepared.
        Setup = "setup",
        /// The case's preconditions are brought about.
        Preconditions = "preconditions",
        /// The case's steps are carried out and judged.
        Test = "test",
        /// The case's postconditions are brought about.
        Postconditions = "postconditions",
        /// The phone is cleaned up.
        Teardown = "teardown",
    }
}

/// A phase began. Preconditions and postconditions that have several stages begin once for each stage.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct PhaseStarted {
    /// The phase that began.
    pub phase: PhaseName,
}

/// A phase ended.
#[skip_serializing_none]
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct PhaseFinished {
    /// The phase that ended.
    pub phase: PhaseName,
    /// The phase succeeded.
    pub ok: bool,
    /// Why it succeeded or failed.
    pub reason: Option<String>,
}

/// A run ended. A later `run_resumed` event cancels this one.
#[skip_serializing_none]
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct RunFinished {
    /// How the run ended.
    pub status: Status,
    /// Why the status is `failed` or `error`.
    #[serde(default, deserialize_with = "known_or_default")]
    pub failure_kind: Option<FailureKind>,
    /// The explanation of the status, for people to read.
    pub reason: Option<String>,
    /// How long the whole run took.
    pub duration_ms: Option<f64>,
    /// The structured answer, if the user asked for one.
    pub output: Option<Json>,
}

impl RunFinished {
    /// Creates an ending that has no failure kind, duration or output.
    pub fn new(status: Status, reason: Option<String>) -> Self {
        Self { status, failure_kind: None, reason, duration_ms: None, output: None }
    }

    /// Creates an ending with the status that belongs to `kind`.
    pub fn failure(kind: FailureKind, reason: Option<String>) -> Self {
        Self { failure_kind: Some(kind), ..Self::new(kind.status(), reason) }
    }
}

/// A person's note on a run. If the event has a step, the note is about that step.
#[skip_serializing_none]
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct NoteAdded {
    /// What the person wrote.
    pub text: String,
    /// The person's name.
    pub author: Option<String>,
    /// The cause of the failure, as the person judged it.
    #[serde(default, deserialize_with = "known_or_default")]
    pub blame: Option<Blame>,
    /// A status that overrules the run's own. The run's log is not changed.
    #[serde(default, deserialize_with = "known_or_default")]
    pub verdict: Option<Status>,
}

string_enum! {
    /// Where a person who looked at a run found the fault.
    Blame {
        /// The app has a bug.
        AppBug = "app_bug",
        /// The agent did something wrong.
        AgentMistake = "agent_mistake",
        /// The test case is wrong or unclear.
        BadTest = "bad_test",
        /// Something around the test was at fault, such as the phone or the network.
        Environment = "environment",
    }
}

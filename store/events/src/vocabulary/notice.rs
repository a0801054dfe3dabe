//! Notices: things that the phone or the agent reports during a step, apart from actions and their results.

use serde::{Deserialize, Serialize};
use serde_with::skip_serializing_none;

/// Defines an enum like [`crate::string_enum`] does, with a variant `Other` that keeps any unknown string.
macro_rules! open_string_enum {
    ($(#[$meta:meta])* $name:ident { $($(#[$variant_meta:meta])* $variant:ident = $word:literal,)* }) => {
        $(#[$meta])*
        #[derive(Clone, Debug, PartialEq, Eq, Hash, Deserialize)]
        #[serde(from = "String")]
        pub enum $name {
            $($(#[$variant_meta])* $variant,)*
            /// Another program or a later release wrote this kind.
            Other(String),
        }

        impl $name {
            /// Lists every variant except `Other`.
            pub const KNOWN: &[Self] = &[$(Self::$variant),*];

            /// Returns the string that stands for this kind in the log.
            pub fn as_str(&self) -> &str {
                match self {
                    $(Self::$variant => $word,)*
                    Self::Other(word) => word,
                }
            }
        }

        impl From<String> for $name {
            fn from(word: String) -> Self {
                match word.as_str() {
                    $($word => Self::$variant,)*
                    _ => Self::Other(word),
                }
            }
        }

        impl Serialize for $name {
            fn serialize<S: serde::Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
                serializer.serialize_str(self.as_str())
            }
        }

        impl std::fmt::Display for $name {
            fn fmt(&self, out: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
                out.pad(self.as_str())
            }
        }
    };
}

/// Something that happened on the phone without being asked for, such as a toast or a crash.
#[skip_serializing_none]
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct DeviceNotice {
    /// What happened.
    pub kind: DeviceNoticeKind,
    /// The bundle name of the app that it happened in.
    pub app: Option<String>,
    /// The text of a toast or dialog, or the summary of a fault report.
    pub text: Option<String>,
}

open_string_enum! {
    /// What a [`DeviceNotice`] reports.
    DeviceNoticeKind {
        /// The app showed a toast.
        Toast = "toast",
        /// A dialog opened.
        Dialog = "dialog",
        /// An app crashed.
        Crash = "crash",
        /// An app stopped responding.
        Freeze = "freeze",
    }
}

impl DeviceNoticeKind {
    /// Returns true if the notice shows that an app is broken.
    pub fn is_app_fault(&self) -> bool {
        match self {
            Self::Crash | Self::Freeze => true,
            Self::Toast | Self::Dialog | Self::Other(_) => false,
        }
    }
}

/// A remark by the agent about its own work.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct AgentNotice {
    /// What the remark is about. Code decides on this, and never on the text.
    pub kind: AgentNoticeKind,
    /// The remark, for people to read.
    pub text: String,
}

open_string_enum! {
    /// What an [`AgentNotice`] reports.
    AgentNoticeKind {
        /// The manager set its plan.
        Plan = "plan",
        /// The model gave its final answer as text.
        Answer = "answer",
        /// The agent keeps repeating itself.
        Stuck = "stuck",
        /// The app under test had left the screen and was started again.
        Relaunch = "relaunch",
        /// The screen changed while the model was thinking, so the model was asked again.
        Moved = "moved",
        /// A replay met a screen that differs from its recording.
        Divergence = "divergence",
        /// The model finished what a replay could not, and the text says what changed.
        Healed = "healed",
        /// Something went wrong, and the run went on.
        Warning = "warning",
        /// Something went wrong, and the step failed.
        Error = "error",
        /// A skill is called again after a failure.
        Retry = "retry",
        /// A skill has no answer yet.
        Pending = "pending",
        /// A step of a plan was skipped.
        Skipped = "skipped",
        /// A skill was stopped, and it is unknown whether it took effect.
        UnknownOutcome = "unknown_outcome",
        /// A person gave the output of a step of a plan.
        Given = "given",
        /// A step of a plan ran a goal on the phone, and the text is the folder of that run.
        Run = "run",
        /// An imported run has this message from its user.
        User = "user",
        /// An imported run has this system message.
        System = "system",
        /// An imported run has this message from its agent, with no model call.
        Agent = "agent",
        /// An imported run has this observation, which belongs to no tool call.
        Observation = "observation",
        /// The Python tool ended a goal, and the text is its reason.
        End = "end",
        /// The Python tool reported the result of a goal.
        Result = "result",
        /// The Python tool lost lines of the phone's log.
        LogDropped = "log_dropped",
        /// The Python tool passed a user's message to the model.
        MessageApplied = "message_applied",
        /// The Python tool dropped a user's message.
        MessageDropped = "message_dropped",
    }
}

/// How much attention a notice needs.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Severity {
    /// The notice is a normal part of a run.
    Info,
    /// Something went wrong, and the run went on.
    Warning,
    /// The step failed.
    Error,
}

impl AgentNoticeKind {
    /// Returns how much attention a notice of this kind needs.
    pub fn severity(&self) -> Severity {
        match self {
            Self::Error => Severity::Error,
            Self::Stuck | Self::Relaunch | Self::Warning => Severity::Warning,
            Self::Plan
            | Self::Answer
            | Self::Moved
            | Self::Divergence
            | Self::Healed
            | Self::Retry
            | Self::Pending
            | Self::Skipped
            | Self::UnknownOutcome
            | Self::Given
            | Self::Run
            | Self::User
            | Self::System
            | Self::Agent
            | Self::Observation
            | Self::End
            | Self::Result
            | Self::LogDropped
            | Self::MessageApplied
            | Self::MessageDropped
            | Self::Other(_) => Severity::Info,
        }
    }
}

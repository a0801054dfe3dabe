//! The error of a call that returned no output.

use events::{FailureKind, RunFinished, Status};

/// Why a call to a skill returned no output.
#[derive(Clone, Debug, thiserror::Error)]
#[error("{message}")]
pub struct SkillError {
    /// The kind of failure to record for the run. `None` means that the call was interrupted.
    pub kind: Option<FailureKind>,
    /// The explanation for the user.
    pub message: String,
    pub(crate) effect: CallEffect,
}

/// What is known about the work of a failed call. This decides whether the call may be repeated.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum CallEffect {
    NotStarted,
    /// The skill replied with this error code.
    ErrorReply(i64),
    /// The skill may have done any part of its work.
    Unknown,
}

impl SkillError {
    /// Creates the error of a skill that had started, and so may have done any part of its work.
    pub fn after_start(kind: FailureKind, message: impl ToString) -> Self {
        Self { kind: Some(kind), message: message.to_string(), effect: CallEffect::Unknown }
    }

    /// Creates the error of a skill that has done none of its work.
    pub fn before_start(kind: FailureKind, message: impl ToString) -> Self {
        Self { effect: CallEffect::NotStarted, ..Self::after_start(kind, message) }
    }

    /// Creates the error of a call that cannot start because something is missing or wrongly configured.
    pub fn setup(message: impl ToString) -> Self {
        Self::before_start(FailureKind::Setup, message)
    }

    /// Creates the error of a call that was cancelled, for example by Ctrl-C.
    pub fn interrupted() -> Self {
        let message = "Stopped before it reached a verdict.".to_owned();
        Self { kind: None, message, effect: CallEffect::Unknown }
    }

    /// Returns true if the call was cancelled rather than failed.
    pub fn is_interrupted(&self) -> bool {
        self.kind.is_none()
    }

    /// Puts the name of the skill or step before the message. An interruption concerns the whole run, so its
    /// message is not changed.
    pub(crate) fn with_prefix(mut self, prefix: &str) -> Self {
        if !self.is_interrupted() {
            self.message = format!("{prefix}: {}", self.message);
        }
        self
    }
}

impl From<SkillError> for RunFinished {
    fn from(error: SkillError) -> Self {
        let status = error.kind.map_or(Status::Interrupted, FailureKind::status);
        Self { failure_kind: error.kind, ..Self::new(status, Some(error.message)) }
    }
}

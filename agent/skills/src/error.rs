//! Why a call gave no output.

use events::{FailureKind, RunFinished, Status};

#[derive(Clone, Debug, thiserror::Error)]
#[error("{message}")]
pub struct Trouble {
    /// `None` if it was stopped.
    pub kind: Option<FailureKind>,
    pub message: String,
    pub(crate) effect: Effect,
}

/// What is known of what the skill did.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Effect {
    NeverBegan,
    /// It gave this error code.
    Declined(i64),
    Unknown,
}

impl Trouble {
    /// It began, and may have done any part of its work.
    pub fn midway(kind: FailureKind, message: impl ToString) -> Self {
        Self { kind: Some(kind), message: message.to_string(), effect: Effect::Unknown }
    }

    pub fn before_beginning(kind: FailureKind, message: impl ToString) -> Self {
        Self { effect: Effect::NeverBegan, ..Self::midway(kind, message) }
    }

    pub fn stopped() -> Self {
        Self {
            kind: None,
            message: "Stopped before it reached a verdict.".to_owned(),
            effect: Effect::Unknown,
        }
    }

    pub(crate) fn broken(message: impl ToString) -> Self {
        Self::midway(FailureKind::Skill, message)
    }

    pub(crate) fn of(self, whom: &str) -> Self {
        if self.kind.is_none() { self } else { Self { message: format!("{whom}: {}", self.message), ..self } }
    }
}

impl From<Trouble> for RunFinished {
    fn from(Trouble { kind, message, .. }: Trouble) -> Self {
        Self {
            failure_kind: kind,
            ..Self::new(kind.map_or(Status::Interrupted, FailureKind::status), Some(message))
        }
    }
}

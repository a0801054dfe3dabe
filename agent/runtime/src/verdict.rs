//! How a goal, a phase or a run ends.

use device::DeviceError;
use events::{FailureKind, RunFinished, Status};

/// The outcome of a goal, a phase or a run.
#[derive(Clone, Debug, PartialEq)]
pub(crate) struct Verdict {
    pub status: Status,
    pub kind: Option<FailureKind>,
    pub reason: String,
}

/// The result of work that goes on until there is a verdict. Even a pass is an `Err`, so that `?` ends the work.
pub(crate) type UntilVerdict<T = ()> = Result<T, Verdict>;

impl Verdict {
    pub fn passed(reason: impl ToString) -> Self {
        Self { status: Status::Passed, kind: None, reason: reason.to_string() }
    }

    pub fn failure(kind: FailureKind, reason: impl ToString) -> Self {
        Self { status: kind.status(), kind: Some(kind), reason: reason.to_string() }
    }

    pub fn skipped(reason: impl ToString) -> Self {
        Self { status: Status::Skipped, kind: None, reason: reason.to_string() }
    }

    pub fn interrupted() -> Self {
        Self {
            status: Status::Interrupted,
            kind: None,
            reason: "Stopped before it reached a verdict.".to_owned(),
        }
    }

    pub fn is_passed(&self) -> bool {
        self.status == Status::Passed
    }

    /// Returns false if the run was interrupted or the phone failed, so that nothing more should be done on it.
    pub fn leaves_phone_usable(&self) -> bool {
        self.status != Status::Interrupted && self.kind != Some(FailureKind::Device)
    }
}

impl From<DeviceError> for Verdict {
    fn from(error: DeviceError) -> Self {
        Self::failure(FailureKind::Device, error)
    }
}

impl From<llm::Error> for Verdict {
    fn from(error: llm::Error) -> Self {
        Self::failure(FailureKind::Model, error)
    }
}

impl From<crate::PromptError> for Verdict {
    fn from(error: crate::PromptError) -> Self {
        Self::failure(FailureKind::Setup, error)
    }
}

impl From<Verdict> for RunFinished {
    fn from(verdict: Verdict) -> Self {
        Self { failure_kind: verdict.kind, ..Self::new(verdict.status, Some(verdict.reason)) }
    }
}

//! What the caller of a skill supplies: a destination for events, a way to run goals, and cancellation.

use std::time::Duration;

use async_trait::async_trait;
use events::{AgentNotice, AgentNoticeKind, Body, FailureKind, Run, Status};
use serde_json::{Value, json};
use tokio_util::sync::CancellationToken;

use crate::SkillError;

/// An event could not be recorded. The text says why.
#[derive(Debug, thiserror::Error)]
#[error("{0}")]
pub struct RecordError(pub String);

/// Receives the events of a call.
pub trait EventSink: Sync {
    /// Records one event. If this fails, the call stops.
    fn record(&self, body: Body) -> Result<(), RecordError>;
}

/// Runs the skills that are goals for the phone agent.
#[async_trait]
pub trait GoalRunner: Sync {
    /// Runs the agent until it reaches `goal`, and returns its answer. `sink` belongs to the calling step.
    async fn run_goal(&self, goal: SkillGoal<'_>, sink: &dyn EventSink) -> Result<Value, SkillError>;
}

/// A skill's goal, with its inputs filled in.
pub struct SkillGoal<'a> {
    /// The instruction for the agent. Secrets appear in it as `${secret:NAME}`.
    pub text: &'a str,
    /// The JSON Schema of the answer. `None` means that the skill needs no answer.
    pub answer: Option<&'a Value>,
    /// The skill's own time limit. `None` means that the agent's limit applies.
    pub timeout: Option<Duration>,
}

impl SkillGoal<'_> {
    /// Turns the finished run of this goal into the skill's output or error.
    pub fn output_of(&self, run: &Run) -> Result<Value, SkillError> {
        if run.status() == Status::Passed {
            return match run.finished.as_ref().and_then(|finished| finished.output.as_ref()) {
                Some(output) => Ok(output.to_value()),
                None if self.answer.is_none() => Ok(json!({})),
                None => Err(SkillError::after_start(
                    FailureKind::Model,
                    "the model gave no answer that matches the skill's output schema",
                )),
            };
        }
        let reason = run.reason().unwrap_or("");
        Err(match run.failure_kind() {
            None => SkillError::interrupted(),
            Some(kind) if run.device_actions() == 0 && kind.status() == Status::Error => {
                SkillError::before_start(kind, reason)
            }
            Some(kind) => SkillError::after_start(kind, reason),
        })
    }
}

/// The surroundings of one call.
#[derive(Clone, Copy)]
pub struct CallContext<'a> {
    /// Receives the call's events.
    pub sink: &'a dyn EventSink,
    /// Runs goals. With `None`, a call to a skill that is a goal fails.
    pub goal_runner: Option<&'a dyn GoalRunner>,
    /// Stops the skill's program, even in the middle of its work.
    pub cancel: &'a CancellationToken,
    /// Stops only waiting: for a free slot, a retry or a pending call. It must be `cancel` or a child of it.
    pub halt: &'a CancellationToken,
}

impl CallContext<'_> {
    pub(crate) fn record(&self, body: Body) -> Result<(), SkillError> {
        self.sink.record(body).map_err(|error| SkillError::after_start(FailureKind::Setup, error))
    }

    pub(crate) fn record_notice(&self, kind: AgentNoticeKind, text: impl ToString) -> Result<(), SkillError> {
        self.record(Body::AgentNotice(AgentNotice { kind, text: text.to_string() }))
    }

    /// Waits for `future`. It fails if `halt` is cancelled, even if the future is ready at the same moment.
    pub(crate) async fn wait_for<T>(&self, future: impl Future<Output = T>) -> Result<T, SkillError> {
        match self.halt.run_until_cancelled(future).await {
            Some(value) if !self.halt.is_cancelled() => Ok(value),
            _ => Err(SkillError::interrupted()),
        }
    }
}

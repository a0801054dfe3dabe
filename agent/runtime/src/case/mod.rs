//! A test case: its phases, and the checks that stand between the model's word and a pass.

mod assertion;
mod checkpoints;
mod monitor;
mod phases;
mod picture_check;
mod stages;

pub use assertion::Assertion;
pub(crate) use checkpoints::{Judgement, ModelJudgement, observe};
use events::Orientation;
pub(crate) use monitor::PhaseMonitor;
use serde::Serialize;
pub use stages::Stage;

/// A case, ready to run.
#[derive(Clone, Debug, Default)]
pub struct CasePlan {
    pub id: String,
    pub title: String,
    pub app: String,
    /// The suite's own advice on the app.
    pub card: Option<String>,
    /// The suite author's rules for judging.
    pub rules: Option<String>,
    pub clears_data: bool,
    /// The case goes on after a checkpoint that does not hold, and fails at its end.
    pub continues_on_failure: bool,
    pub posture: Posture,
    pub preconditions: Vec<Stage>,
    pub steps: String,
    /// The expected result is the last of them.
    pub checkpoints: Vec<Checkpoint>,
    pub assertions: Vec<Assertion>,
    pub postconditions: Vec<Stage>,
}

#[derive(Clone, Copy, Debug, Default)]
pub struct Posture {
    pub orientation: Option<Orientation>,
    pub expanded: Option<bool>,
}

#[derive(Clone, Debug, Serialize)]
pub struct Checkpoint {
    /// From 1; `None` for the expected result.
    pub after_step: Option<usize>,
    pub text: String,
}

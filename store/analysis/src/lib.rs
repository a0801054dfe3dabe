//! Why a run failed, from events alone: beside a run that passed, and among other failures.

mod align;
mod cause;
mod difference;
mod divergence;
mod moment;
mod siblings;
mod suites;

pub use cause::Cause;
pub use divergence::{Divergence, DivergenceKind};
use events::Status;
use runs::OpenedRun;
use serde::Serialize;
pub use siblings::Siblings;
pub use suites::{Change, ChangedCase, changes_between};

/// The steps that stand side by side. One is missing where only the other run took a step.
#[derive(Clone, Copy, Debug, PartialEq, Serialize)]
pub struct StepPair {
    pub baseline_step: Option<u32>,
    pub step: Option<u32>,
    /// They did the same thing on the same page.
    pub matches: bool,
}

#[derive(Debug, Serialize)]
pub struct Comparison {
    /// `None` if the run did as its baseline did, for as long as it lasted.
    pub divergence: Option<Divergence>,
    pub alignment: Vec<StepPair>,
}

impl Comparison {
    pub fn of(baseline: &OpenedRun, subject: &OpenedRun) -> Self {
        let (theirs, ours) = (moment::moments(baseline), moment::moments(subject));
        let pairs = align::align(&theirs, &ours);
        let matched = pairs.iter().map(|(their, our)| (theirs[*their].step, ours[*our].step));
        Self {
            alignment: align::side_by_side(&baseline.run, &subject.run, matched),
            divergence: divergence::find(&theirs, &ours, &pairs, &baseline.run, &subject.run),
        }
    }

    /// Of two runs, the baseline is the one that passed, or else the earlier.
    pub fn is_baseline(first: &OpenedRun, second: &OpenedRun) -> bool {
        let rank = |opened: &OpenedRun| (opened.reviewed_status() != Status::Passed, opened.run.started_at());
        rank(first) <= rank(second)
    }
}

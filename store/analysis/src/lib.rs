//! Explains why a run failed. Everything here is computed from events, with no model call.
//!
//! - [`NearbySuiteRuns`] chooses the *baseline* of a failed case, which is its latest pass.
//! - [`Comparison`] aligns a run with its baseline, and finds the first [`Divergence`] that matters.
//! - [`Cause`] is the key by which failures are grouped.
//! - [`changes_between`] lists the cases that changed from one suite run to another.
//! - [`Report`] puts these together as the answer of `show`, `compare` and the MCP tools, in JSON or as text.
//!
//! A comparison has four stages, each in its own module. `snapshot` turns a run into a list of actions with
//! their screens, `alignment` matches the two lists, `noise_filter` decides which differences between two
//! screens matter, and `divergence` picks the first of them.

#![deny(missing_docs)]

mod alignment;
mod baseline;
mod cause;
mod divergence;
mod noise_filter;
pub mod report;

mod snapshot;
mod suite_changes;
#[cfg(test)]
mod test_runs;

pub use alignment::StepPair;
pub use baseline::{NearbySuiteRuns, is_baseline_for};
pub use cause::Cause;
pub use divergence::{Divergence, DivergenceKind};
pub use report::{CompareError, NumberFormats, Report};
use runs::OpenedRun;
use serde::Serialize;
pub use suite_changes::{Change, ChangedCase, changes_between};

/// The result of comparing a run with its baseline.
#[derive(Debug, Serialize)]
pub struct Comparison {
    /// The divergence is `None` if the run did what its baseline did, for as long as the run lasted.
    pub divergence: Option<Divergence>,
    /// The alignment lists every step of both runs, side by side.
    pub alignment: Vec<StepPair>,
}

impl Comparison {
    /// Compares `subject`, which is the run to be explained, with `baseline`.
    pub fn of(baseline: &OpenedRun, subject: &OpenedRun) -> Self {
        let theirs = snapshot::snapshots_of(baseline);
        let ours = snapshot::snapshots_of(subject);
        let matches = alignment::align(&theirs, &ours);
        let matched_steps = matches.iter().map(|at| (theirs[at.theirs].step, ours[at.ours].step));
        Self {
            alignment: alignment::side_by_side(&baseline.run, &subject.run, matched_steps),
            divergence: divergence::find(&theirs, &ours, &matches, &baseline.run, &subject.run),
        }
    }
}

//! Decides whether a checkpoint holds, both when a model judges it and when it is replayed.
//!
//! `parse` and `clause` read the checkpoint's text, and `screen` and `items` index what the phone shows.
//! `evidence` compares the two when a model has passed the checkpoint. For a replay, `checkpoint` derives a list
//! of [`Check`]s from the recorded screen, and `pattern` decides which values may differ.

mod check;
mod checkpoint;
mod clause;
mod evidence;
mod items;
mod parse;
mod pattern;
mod screen;
#[cfg(test)]
mod tests;
mod toasts;

pub use check::{Check, CheckResult, ExpectedItem};
pub use checkpoint::RecordedCheckpoint;
pub(crate) use checkpoint::{JudgementKind, RecordedJudgement};
pub use evidence::{CheckpointEvidence, MissingEvidence, evaluate_evidence, is_decidable_by_text};
pub use items::{ElementState, Locator};
pub use parse::SearchScope;
pub use pattern::TextPattern;
pub use screen::ObservedScreen;
pub use toasts::RecentToasts;

//! What it takes for a checkpoint to hold, both when a model judges it and when it is replayed.

mod check;
mod claim;
mod clause;
mod evidence;
mod items;
mod pattern;
mod statement;
#[cfg(test)]
mod tests;
mod toasts;

pub use check::{Check, Expected, Finding, Observation};
pub use claim::Claim;
pub(crate) use claim::{Judgement, Subject};
pub use evidence::{Evidence, Lack, is_settled_by_text, weigh_evidence};
pub use items::{Locator, State};
pub use pattern::{Pattern, is_steady};
pub use statement::Reach;
pub use toasts::RecentToasts;

//! What it takes for a checkpoint to hold, both when a model judges it and when it is replayed.

mod check;
mod checkpoint;
mod clause;
mod evidence;
mod items;
mod pattern;
mod parse;
#[cfg(test)]
mod tests;
mod toasts;

pub use check::{Check, Expected, Finding, Observation};
pub use checkpoint::Claim;
pub(crate) use checkpoint::{Judgement, Subject};
pub use evidence::{Evidence, Lack, is_settled_by_text, weigh_evidence};
pub use items::{Locator, State};
pub use pattern::{Pattern, is_steady};
pub use parse::Reach;
pub use toasts::RecentToasts;

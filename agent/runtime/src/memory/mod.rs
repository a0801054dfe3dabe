//! Notes on earlier runs of a task, recalled as evidence for the next.

mod card;
mod folder;
mod note;

pub use card::{CardCandidate, draft_card};
pub use folder::{Memory, Note};
pub(crate) use note::{recall, remember};

//! A recorded run as moves and claims that can be repeated without a model.
//!
//! Replay carries a [`Script`] out, and the Hypium export writes it down. Nothing here touches a phone or a file.

mod checks;
mod cues;
mod error;
pub mod hypium;
mod moves;
mod place;
mod selector;
mod target;
mod texts;

pub use checks::{
    Check, Claim, Evidence, Expected, Finding, Lack, Locator, Observation, Pattern, Reach, RecentToasts,
    State, is_settled_by_text, is_steady, weigh_evidence,
};
pub use cues::{Cue, Part, Script, What};
pub use error::ScriptError;
pub use moves::{Move, Stroke, Touch};
pub use place::Place;
pub use selector::Selector;
pub use target::{Scroller, Spot, Target, scroller_in};
pub use texts::{Match, elements_with_text, page_elements, shown_texts};

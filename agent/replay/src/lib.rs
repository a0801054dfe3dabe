//! A recorded run as moves and claims that can be repeated without a model.
//!
//! Replay carries a [`Script`] out, and the Hypium export writes it down. Nothing here touches a phone or a file.

mod checks;
mod recording;
mod error;
pub mod hypium;
mod action;
mod page;
mod selector;
mod target;
mod texts;

pub use checks::{
    Check, Claim, Evidence, Expected, Finding, Lack, Locator, Observation, Pattern, Reach, RecentToasts,
    State, is_settled_by_text, is_steady, weigh_evidence,
};
pub use recording::{Cue, Part, Script, What};
pub use error::ScriptError;
pub use action::{Move, Stroke, Touch};
pub use page::Place;
pub use selector::Selector;
pub use target::{Scroller, Spot, Target, scroller_in};
pub use texts::{Match, elements_with_text, page_elements, shown_texts};

//! Turns a recorded run into actions and checks that can be repeated without a model.
//!
//! - [`Script::from_run`] reads a run and returns a list of [`Instruction`]s for each phase. An instruction is a
//!   [`RecordedAction`] to repeat or a [`RecordedCheckpoint`] to confirm. The `runtime` crate carries them out.
//! - An action's [`RecordedTarget`] has a [`Selector`], which finds the same element on a later screen.
//! - A checkpoint is a list of [`Check`]s. Evaluating them on an [`ObservedScreen`] gives a [`CheckResult`]:
//!   passed, refuted or unconfirmed. [`TextPattern`] decides which values may differ from the recording.
//! - [`evaluate_evidence`] applies the same rules to a checkpoint that a model has just passed.
//! - The [`hypium`] module writes scripts as Python for Huawei's test framework, and runs them. It is the only
//!   part of this crate that touches files, starts a process or calls a model.
//!
//! `docs/replay.md` describes the rules for users.

#![deny(missing_docs)]

mod action;
mod checks;
mod error;
pub mod hypium;
mod identifiers;
mod page;
mod recording;
mod script;
mod selector;
mod target;
mod texts;

pub use action::{RecordedAction, Stroke, TouchKind};
pub use checks::{
    Check, CheckResult, CheckpointEvidence, ElementState, ExpectedItem, Locator, MissingEvidence,
    ObservedScreen, RecentToasts, RecordedCheckpoint, SearchScope, TextPattern, evaluate_evidence,
    is_decidable_by_text,
};
pub use error::ScriptError;
pub use page::PageRef;
pub use script::{Instruction, InstructionKind, Script, ScriptSection};
pub use selector::{Selector, is_same_label};
pub use target::{RecordedTarget, RelativePoint, ScrollContainer, find_scroll_container};
pub use texts::{TextMatch, elements_with_text, shown_texts};

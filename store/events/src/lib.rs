//! The event log, format 2: what can happen, how it is written and read, and what it adds up to.
//!
//! A run is a list of [`Event`]s. [`LogWriter`] appends them, [`read_log`] reads them back, and
//! [`Run`] folds them into steps, calls, totals and a verdict. `docs/format.md` is the specification.

mod action;
mod event;
mod files;
mod fold;
mod json;
mod log;
mod redaction;
mod problem;
mod screen;
mod screen_keys;
mod text;
mod vocabulary;

pub use action::{Action, ActionKind, Key, Orientation, Point, Text, UnknownKey};
pub use event::{
    Body, CLOCK_TOLERANCE, Event, FORMAT_VERSION, Timestamp, format_timestamp, format_with_offset,
    is_in_the_future, millis_before,
};
pub use files::{FEEDBACK_LOG, RunFiles, SUITE_LOG, TRACE_LOG, decode_text, write_atomically};
pub use fold::{
    CaseResult, LAUNCHER, LlmCall, Phase, Run, Step, SuiteRun, SuiteStatus, Timed, ToolUse, Totals,
};
pub use json::Json;
pub use log::{
    Log, LogWriter, NewerFormat, WriteError, has_had_a_writer, is_being_written, is_locked, read_log,
};
pub use redaction::{
    Redactor, PASSWORD_PLACEHOLDER, WITHHELD, detect_passwords, is_password_field, may_contain_unknown_password,
    redact_folder, stated_passwords,
};
pub use problem::Problem;
pub use screen::{Bounds, Element, ElementKind, ElementRole, Elements, Screen, Screens};
pub use screen_keys::ScreenKeys;
pub use text::{contains_text, is_same_text, normalize};
pub use vocabulary::*;

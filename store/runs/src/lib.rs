//! Finds runs, and opens one of any format as today's events.
//!
//! No other crate knows that older formats exist. Only a note is ever written to a run, and nothing fails
//! for one bad file: what cannot be read becomes a [`events::Problem`] beside the rest.

mod contents;
mod discover;
mod folder_name;
pub mod layout;
mod location;
pub mod retention;
mod run_id;
pub use run_id::RunId;

mod open;

mod review;

mod start_time;
mod suite;
mod withdrawal;

pub use discover::{Discovery, Entry, EntryKind, discover, is_run, is_suite_run, stamp_of_run};
pub use folder_name::folder_name;
pub use location::{LocateError, Location, Target, is_at_or_under, suite_run_of};
pub use open::{OpenedRun, files_of, notes_of, open_run, open_run_alone, open_run_as_typed};
pub use review::{NoteError, Review};
pub use start_time::{started_at, time_to_order_by};
pub use suite::SuiteFolder;
pub use withdrawal::RecordingNotes;

/// The derived index, which is never searched for runs.
pub const INDEX_FOLDER: &str = ".index";

/// What each OTLP endpoint has taken. Unlike the index, it cannot be rebuilt.
pub const EXPORTED_FOLDER: &str = ".exported";

/// A run that is being deleted, and so is no longer one.
pub const PRUNING_FOLDER: &str = ".pruning";

const CASES_FOLDER: &str = "cases";

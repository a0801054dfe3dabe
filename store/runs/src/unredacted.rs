//! Opens a run with its passwords left in, for a replay that must type them again.

use std::path::Path;

use events::{Event, Problem, Redactor, Run, Screens};
use migrations::{Format, ImportedRun, import_run};

use crate::open::{import_suite_run_of, open};
use crate::{OpenedRun, Review, files_of};

/// A run that still has the passwords that its log has. None of its text may be shown.
///
/// It cannot be turned into an [`OpenedRun`], which is the type that pages, tables and exports take. It does not
/// implement `Debug`, so that it cannot be logged by accident.
pub struct UnredactedRun {
    /// The run is stored in this format. It is `None` if the log could not be read at all.
    pub format: Option<Format>,
    /// This is the fold of `events`.
    pub run: Run,
    /// The events are in the current format, whatever the stored format is.
    pub events: Vec<Event>,
    /// These are the contents of the screens that the events name.
    pub screens: Screens,
    /// This redactor knows the run's passwords, but has not been applied.
    pub redactor: Redactor,
    /// This is the combined effect of people's notes on the run.
    pub review: Review,
    /// Each problem describes a file or line that could not be read.
    pub problems: Vec<Problem>,
    /// These files could not be read. Only the last such file of each folder is listed.
    pub missing_files: Vec<String>,
}

/// Opens the run at `path` with the passwords that it typed left in, so that they can be typed again.
pub fn open_unredacted_run(path: &Path) -> UnredactedRun {
    let suite_run = import_suite_run_of(path);
    let redacted = open(path, suite_run.as_ref(), &Redactor::default());
    let review = redacted.review();
    let OpenedRun { format, run, events, screens, redactor, problems, missing_files, .. } = redacted;
    let opened = UnredactedRun { format, run, events, screens, redactor, review, problems, missing_files };
    if opened.redactor.is_empty() {
        return opened;
    }
    match import_run(&files_of(path), suite_run.as_ref()) {
        Ok(ImportedRun { events, screens, .. }) => {
            UnredactedRun { run: Run::fold(&events), events, screens, ..opened }
        }
        Err(_) => opened,
    }
}

//! The interface of an importer.

use std::any::Any;
use std::path::Path;

use events::{Event, Problem, RunFiles, Screens, Timestamp};

use crate::Format;

/// Translates the runs of one stored format into events of the current format.
pub trait Importer: Sync {
    /// Returns the ways in which this format stores runs. Discovery relies on it, so it must not touch the disk.
    fn storage(&self) -> &'static [RunStorage];

    /// Returns true if the log or file at `path` is in this format. Except for a `trace.jsonl`, `text` is
    /// only its beginning.
    fn recognizes(&self, path: &Path, text: &str) -> bool;

    /// Translates the one run of a folder, or any number of runs of a file. It fails only if nothing can be read.
    ///
    /// The runs of one file must have different values of `run_uid`, each of 32 hex digits.
    fn import_runs(&self, source: &RunSource) -> Result<Vec<ImportedRun>, Problem>;

    /// Names the files beside the log or file at `path` whose change means that it must be imported again.
    ///
    /// It is asked only about another agent's run, which may be in any format.
    fn companion_files(&self, _path: &Path) -> Vec<String> {
        Vec::new()
    }

    /// Translates a suite run's own files, or returns `None` if they are not in this format.
    fn import_suite_run(&self, _files: &RunFiles) -> Option<ImportedSuiteRun> {
        None
    }

    /// Names the files besides the log whose change means that a run must be imported again.
    ///
    /// Each costs every query one system call for each run.
    fn run_side_files(&self) -> &'static [&'static str] {
        &[]
    }

    /// Names the files besides `suite.jsonl` that describe a suite run. They must contain `"suite_id"`.
    fn suite_run_side_files(&self) -> &'static [&'static str] {
        &[]
    }
}

/// The way in which a format stores runs.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum RunStorage {
    /// A run is a folder.
    Folder {
        /// The folder holds a file of this name.
        log: &'static str,
    },
    /// One file holds one or more runs. Any other files that it names are beside it or below.
    File {
        /// The file's name has this extension, in any letter case.
        extension: &'static str,
    },
}

/// A log or a file of runs, as an importer receives it.
pub struct RunSource<'a> {
    /// The run's other files are read through this.
    pub files: &'a RunFiles,
    /// This is the name of the log, or of the run's one file, among `files`.
    pub name: &'a str,
    /// These are the contents of that file.
    pub bytes: &'a [u8],
    /// These are the same contents as text, with any invalid bytes replaced.
    pub text: &'a str,
    /// The contents were not valid UTF-8.
    pub has_invalid_bytes: bool,
    /// A HarmonyRun process held the log's lock just before the log was read.
    pub is_locked: bool,
    /// If the run is a case, this is its suite run.
    pub suite_run: Option<&'a ImportedSuiteRun>,
}

/// A run as events of the current format. It is not redacted.
#[derive(Clone)]
pub struct ImportedRun {
    /// The run is stored in this format.
    pub format: Format,
    /// The events are in the order of their `seq`.
    pub events: Vec<Event>,
    /// The screens are loaded from the files that the events name.
    pub screens: Screens,
    /// Each problem describes a file or line that could not be read.
    pub problems: Vec<Problem>,
    /// The program that records the run seems to be still at work.
    pub is_live: bool,
}

/// A suite run's own events, without those of its cases. They are not redacted.
#[derive(Default)]
pub struct ImportedSuiteRun {
    /// The events are in the order of their `seq`.
    pub events: Vec<Event>,
    /// Each problem describes a file or line that could not be read.
    pub problems: Vec<Problem>,
    pub(crate) state: Option<Box<dyn SuiteRunState>>,
}

/// What an importer keeps about a suite run besides its events. It can use this again when it imports a case.
pub trait SuiteRunState: Any + Send + Sync {
    /// Returns true if the suite run seems to be still running, given the time of the latest event of its
    /// cases.
    fn is_live(&self, last_case_event: Option<Timestamp>) -> bool;
}

impl ImportedSuiteRun {
    /// Returns true if the suite run seems to be still running, given the time of the latest event of its
    /// cases.
    pub fn is_live(&self, last_case_event: Option<Timestamp>) -> bool {
        self.state.as_ref().is_some_and(|state| state.is_live(last_case_event))
    }

    /// Returns the importer's state, or `None` if another importer read this suite run.
    pub(crate) fn state<T: SuiteRunState>(&self) -> Option<&T> {
        let state: &dyn Any = self.state.as_deref()?;
        state.downcast_ref()
    }
}

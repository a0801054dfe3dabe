//! The interface of an importer, and the choice of an importer for a run.

use std::any::Any;
use std::fs::File;
use std::io::Read;
use std::path::Path;

use events::{Event, Problem, RunFiles, Screens, TRACE_LOG, Timestamp, decode_text};

use crate::{Format, IMPORTERS, read_problem};

/// Every query examines every candidate file that is outside a run, so only this much of each is read.
const MAX_BYTES_TO_RECOGNIZE: u64 = 16 << 10;

/// Translates the runs of one stored format into events of the current format.
pub trait Importer: Sync {
    /// Returns how a run of this format is stored. Discovery relies on it, so it must not touch the disk.
    fn storage(&self) -> RunStorage;

    /// Returns true if the log or file at `path` is in this format. For a file, `text` may be only its
    /// beginning.
    fn recognizes(&self, path: &Path, text: &str) -> bool;

    /// Translates a run. It fails only if none of the run can be read.
    fn import_run(&self, source: &RunSource) -> Result<ImportedRun, Problem>;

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

/// The way in which a format stores one run.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum RunStorage {
    /// The run is a folder that holds a `trace.jsonl`.
    Folder,
    /// The run is one file. Any other files that it names are beside it or below.
    File {
        /// The file's name has this extension, in any letter case.
        extension: &'static str,
    },
}

impl RunStorage {
    fn allows_file(self, name: &Path) -> bool {
        match self {
            Self::Folder => false,
            Self::File { extension } => {
                name.extension().is_some_and(|actual| actual.eq_ignore_ascii_case(extension))
            }
        }
    }
}

/// The stored form of one run, as an importer receives it.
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

/// Imports the run that is the file `file_name` among `files`, or that is their folder if `file_name` is
/// `None`.
///
/// It fails if none of the run can be read.
pub fn import_run(
    files: &RunFiles,
    file_name: Option<&str>,
    suite_run: Option<&ImportedSuiteRun>,
) -> Result<ImportedRun, Problem> {
    let name = file_name.unwrap_or(TRACE_LOG);
    let path = files.dir().join(name);
    // The lock is checked first. If the writer finishes in between, the log that is read then has its
    // verdict.
    let is_locked = file_name.is_none() && files.is_being_written(name);
    let bytes = files.read(name).map_err(|error| read_problem(name, &error))?;
    let (text, has_invalid_bytes) = decode_text(&bytes);

    let mut candidates = IMPORTERS.iter().filter(|importer| match file_name {
        Some(_) => importer.storage().allows_file(&path),
        None => importer.storage() == RunStorage::Folder,
    });
    // The last importer is the fallback. It gets any file that the others do not recognise, and reports what
    // is wrong with it.
    let fallback =
        candidates.next_back().ok_or_else(|| Problem::in_file(name, "is not in a known format"))?;
    let importer = candidates.find(|importer| importer.recognizes(&path, &text)).unwrap_or(fallback);
    importer.import_run(&RunSource {
        files,
        name,
        bytes: &bytes,
        text: &text,
        has_invalid_bytes,
        is_locked,
        suite_run,
    })
}

/// Imports the suite run whose own files are `files`.
pub fn import_suite_run(files: &RunFiles) -> ImportedSuiteRun {
    IMPORTERS.iter().find_map(|importer| importer.import_suite_run(files)).unwrap_or_default()
}

/// Returns true if a file called `name` could be a whole run. It does not touch the disk.
pub fn has_run_file_extension(name: &Path) -> bool {
    IMPORTERS.iter().any(|importer| importer.storage().allows_file(name))
}

/// Returns true if `path` is a regular file that holds a whole run. It reads only the beginning of the file.
pub fn is_run_file(path: &Path) -> bool {
    if !has_run_file_extension(path) || !path.symlink_metadata().is_ok_and(|metadata| metadata.is_file()) {
        return false;
    }
    let mut head = Vec::new();
    _ = File::open(path).and_then(|file| file.take(MAX_BYTES_TO_RECOGNIZE).read_to_end(&mut head));
    let (text, _) = decode_text(&head);
    IMPORTERS.iter().any(|importer| importer.storage().allows_file(path) && importer.recognizes(path, &text))
}

/// Returns the [`Importer::run_side_files`] of all formats.
pub fn run_side_files() -> impl Iterator<Item = &'static str> {
    IMPORTERS.iter().flat_map(|importer| importer.run_side_files()).copied()
}

/// Returns the [`Importer::suite_run_side_files`] of all formats.
pub fn suite_run_side_files() -> impl Iterator<Item = &'static str> {
    IMPORTERS.iter().flat_map(|importer| importer.suite_run_side_files()).copied()
}

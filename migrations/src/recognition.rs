//! Chooses the importer for a folder or a file.

use std::fs::File;
use std::io::{ErrorKind, Read};
use std::path::Path;

use events::{FEEDBACK_LOG, Problem, RunFiles, TRACE_LOG, decode_text};

use crate::{IMPORTERS, ImportedRun, ImportedSuiteRun, Importer, RunSource, RunStorage, read_problem};

/// Every query examines every candidate file that is outside a run, so only this much of each is read.
const MAX_BYTES_TO_RECOGNIZE: usize = 16 << 10;

/// Imports the run that is the folder of `files`. It fails if none of the run can be read.
pub fn import_run(files: &RunFiles, suite_run: Option<&ImportedSuiteRun>) -> Result<ImportedRun, Problem> {
    // The lock is checked first. If the writer finishes in between, the log that is read then has its verdict.
    let is_locked = files.is_being_written(TRACE_LOG);
    let (name, bytes) = match files.read(TRACE_LOG) {
        Err(error) if error.kind() == ErrorKind::NotFound => match foreign_log_in(files.dir()) {
            Some(name) => (name, files.read(name)),
            None => (TRACE_LOG, Err(error)),
        },
        read => (TRACE_LOG, read),
    };
    let bytes = bytes.map_err(|error| read_problem(name, &error))?;
    let (text, has_invalid_bytes) = decode_text(&bytes);
    let source =
        RunSource { files, name, bytes: &bytes, text: &text, has_invalid_bytes, is_locked, suite_run };
    let mut runs = import_with(importers_of_log(name), &source, &text)?;
    runs.pop().ok_or_else(|| Problem::in_file(name, "has no run"))
}

/// Imports the runs in the file `name` among `files`. It fails if nothing can be read.
pub fn import_file(files: &RunFiles, name: &str) -> Result<Vec<ImportedRun>, Problem> {
    let bytes = files.read(name).map_err(|error| read_problem(name, &error))?;
    let (text, has_invalid_bytes) = decode_text(&bytes);
    let source = RunSource {
        files,
        name,
        bytes: &bytes,
        text: &text,
        has_invalid_bytes,
        is_locked: false,
        suite_run: None,
    };
    let head = &text[..text.floor_char_boundary(MAX_BYTES_TO_RECOGNIZE)];
    import_with(importers_of_file(Path::new(name)), &source, head)
}

/// The last of `candidates` gets whatever the others do not recognise by `text`, and reports what is wrong with it.
fn import_with(
    mut candidates: impl DoubleEndedIterator<Item = &'static dyn Importer>,
    source: &RunSource,
    text: &str,
) -> Result<Vec<ImportedRun>, Problem> {
    let path = source.files.dir().join(source.name);
    let fallback =
        candidates.next_back().ok_or_else(|| Problem::in_file(source.name, "is not in a known format"))?;
    candidates.find(|importer| importer.recognizes(&path, text)).unwrap_or(fallback).import_runs(source)
}

/// Imports the suite run whose own files are `files`.
pub fn import_suite_run(files: &RunFiles) -> ImportedSuiteRun {
    IMPORTERS.iter().find_map(|importer| importer.import_suite_run(files)).unwrap_or_default()
}

/// Returns true if a file called `name` could hold runs. It does not touch the disk.
pub fn has_run_file_extension(name: &Path) -> bool {
    let is_notes = name.as_os_str().as_encoded_bytes().ends_with(FEEDBACK_LOG.as_bytes());
    !is_notes && importers_of_file(name).next().is_some()
}

/// Returns true if `path` is a regular file in a format that holds whole runs.
pub fn is_run_file(path: &Path) -> bool {
    has_run_file_extension(path) && is_recognized(path, importers_of_file(path))
}

/// Returns the name of the log in `dir`, if `dir` is another agent's run. Such a run has no `trace.jsonl`.
pub fn foreign_log_in(dir: &Path) -> Option<&'static str> {
    IMPORTERS.iter().flat_map(|importer| importer.storage()).find_map(|storage| match *storage {
        RunStorage::Folder { log } if log != TRACE_LOG => {
            is_recognized(&dir.join(log), importers_of_log(log)).then_some(log)
        }
        RunStorage::Folder { .. } | RunStorage::File { .. } => None,
    })
}

/// Returns the [`Importer::companion_files`] of all formats.
pub fn companion_files(path: &Path) -> impl Iterator<Item = String> {
    IMPORTERS.iter().flat_map(|importer| importer.companion_files(path))
}

/// Returns the [`Importer::run_side_files`] of all formats.
pub fn run_side_files() -> impl Iterator<Item = &'static str> {
    IMPORTERS.iter().flat_map(|importer| importer.run_side_files()).copied()
}

/// Returns the [`Importer::suite_run_side_files`] of all formats.
pub fn suite_run_side_files() -> impl Iterator<Item = &'static str> {
    IMPORTERS.iter().flat_map(|importer| importer.suite_run_side_files()).copied()
}

fn is_recognized(path: &Path, mut candidates: impl Iterator<Item = &'static dyn Importer>) -> bool {
    if !path.symlink_metadata().is_ok_and(|metadata| metadata.is_file()) {
        return false;
    }
    let mut head = Vec::with_capacity(MAX_BYTES_TO_RECOGNIZE);
    _ = File::open(path).and_then(|file| file.take(MAX_BYTES_TO_RECOGNIZE as u64).read_to_end(&mut head));
    let (text, _) = decode_text(&head);
    candidates.any(|importer| importer.recognizes(path, &text))
}

fn importers_of_log(log: &'static str) -> impl DoubleEndedIterator<Item = &'static dyn Importer> {
    IMPORTERS.iter().copied().filter(move |importer| importer.storage().contains(&RunStorage::Folder { log }))
}

fn importers_of_file(name: &Path) -> impl DoubleEndedIterator<Item = &'static dyn Importer> {
    let allows_file = |storage: &RunStorage| match storage {
        RunStorage::Folder { .. } => false,
        RunStorage::File { extension } => {
            name.extension().is_some_and(|own| own.eq_ignore_ascii_case(extension))
        }
    };
    IMPORTERS.iter().copied().filter(move |importer| importer.storage().iter().any(allows_file))
}

//! Runs that are stored in a file, such as a report or an export of traces.
//!
//! If a file holds one run, the run's path is the file's. If it holds several, each has the path `FILE/RUN_UID`, which
//! does not exist on disk.

use std::cell::RefCell;
use std::io;
use std::path::{Path, PathBuf};
use std::time::SystemTime;

use events::{Body, Problem, RunFiles};
use migrations::{ImportedRun, has_run_file_extension, import_file};

use crate::layout::FEEDBACK_LOG;
use crate::{Entry, EntryKind};

const UID_LENGTH: usize = 32;

/// The place of a run in a file.
#[derive(Clone, Copy)]
pub(crate) struct RunInFile<'a> {
    pub file: &'a Path,
    /// It is `None` if the path names the whole file.
    uid: Option<&'a str>,
}

/// The result of importing one version of a file.
struct ImportedFile {
    path: PathBuf,
    version: (u64, Option<SystemTime>),
    runs: Result<Vec<ImportedRun>, Problem>,
}

thread_local! {
    /// The runs of a file are listed and then opened one by one, and must not each parse the whole file.
    static LAST_IMPORTED: RefCell<Option<ImportedFile>> = const { RefCell::new(None) };
}

impl<'a> RunInFile<'a> {
    /// Returns `None` unless `path` is a file that could hold runs, or is the path of a run in one.
    pub fn at(path: &'a Path) -> Option<Self> {
        let is_uid =
            |name: &&str| name.len() == UID_LENGTH && name.bytes().all(|digit| digit.is_ascii_hexdigit());
        let uid = path.file_name()?.to_str().filter(is_uid);
        let file = if uid.is_some() { path.parent()? } else { path };
        (has_run_file_extension(file) && file.is_file()).then_some(Self { file, uid })
    }

    pub fn is_one_of_several(self) -> bool {
        self.uid.is_some()
    }

    /// Returns the reader for the files beside the run's file.
    pub fn files(self) -> RunFiles {
        RunFiles::new(self.file.parent().unwrap_or(self.file))
    }

    /// The notes are in `FILE.feedback.jsonl`, or in `FILE.feedback/RUN_UID.feedback.jsonl` for one of several runs.
    pub fn notes_path(self) -> PathBuf {
        match self.uid {
            Some(uid) => self.notes_folder().join(uid).with_added_extension(FEEDBACK_LOG),
            None => self.file.with_added_extension(FEEDBACK_LOG),
        }
    }

    pub fn notes_folder(self) -> PathBuf {
        self.file.with_added_extension("feedback")
    }

    /// Returns the logs of the run's notes, the oldest first. The first run of a file keeps the notes that it got while
    /// it was the only one.
    pub fn all_notes_paths(self) -> Vec<PathBuf> {
        let is_first = || self.with_runs(|runs| runs.first().map(uid_of) == self.uid).unwrap_or(false);
        let as_only_run = Some(Self { uid: None, ..self }.notes_path())
            .filter(|path| self.uid.is_some() && path.exists() && is_first());
        as_only_run.into_iter().chain([self.notes_path()]).collect()
    }

    /// Imports the run. The path of a whole file stands for its first run.
    pub fn import(self) -> Result<ImportedRun, Problem> {
        let missing = || Problem::in_file(&self.file_name(), "has no such run of an agent");
        if self.uid.is_some() {
            return self
                .with_runs(|runs| runs.iter().find(|run| Some(uid_of(run)) == self.uid).cloned())?
                .ok_or_else(missing);
        }
        // The files beside this one may change before it is opened again, so its result is not kept.
        self.with_runs(|_| ())?;
        let runs = LAST_IMPORTED.take().map_or(Ok(Vec::new()), |imported| imported.runs)?;
        runs.into_iter().next().ok_or_else(missing)
    }

    /// Returns the uid of each run in the file, or `None` if the file cannot be read.
    pub fn run_uids(self) -> Option<Vec<String>> {
        let mut uids =
            self.with_runs(|runs| runs.iter().map(|run| uid_of(run).to_owned()).collect::<Vec<_>>()).ok()?;
        // A merged report may have one run twice.
        let mut seen = std::collections::HashSet::new();
        uids.retain(|uid| seen.insert(uid.clone()));
        Some(uids)
    }

    fn file_name(self) -> String {
        self.file.file_name().unwrap_or_default().to_string_lossy().into_owned()
    }

    fn with_runs<T>(self, read: impl FnOnce(&[ImportedRun]) -> T) -> Result<T, Problem> {
        let version =
            self.file.metadata().map_or((0, None), |metadata| (metadata.len(), metadata.modified().ok()));
        LAST_IMPORTED.with_borrow_mut(|last| {
            last.take_if(|last| last.path != self.file || last.version != version || last.runs.is_err());
            let import = || ImportedFile {
                path: self.file.to_owned(),
                version,
                runs: import_file(&self.files(), &self.file_name()),
            };
            last.get_or_insert_with(import).runs.as_deref().map(read).map_err(Clone::clone)
        })
    }
}

fn uid_of(run: &ImportedRun) -> &str {
    match run.events.first().map(|event| &event.body) {
        Some(Body::RunStarted(started)) => &started.run_uid,
        _ => "",
    }
}

/// Canonicalizes `path` with `resolve`, even if it is the path of a run in a file.
pub(crate) fn canonicalize(path: &Path, resolve: fn(&Path) -> io::Result<PathBuf>) -> io::Result<PathBuf> {
    match RunInFile::at(path) {
        Some(RunInFile { file, uid: Some(uid) }) => Ok(resolve(file)?.join(uid)),
        _ => resolve(path),
    }
}

impl Entry {
    /// Returns one entry for each run, if this entry is a file that does not hold exactly one. It reads the whole file,
    /// which discovery does not.
    pub fn split_by_run(&self, root: &Path) -> Option<Vec<Self>> {
        if self.kind != EntryKind::Run || !has_run_file_extension(self.path.as_ref()) {
            return None;
        }
        let uids = RunInFile::at(&root.join(&self.path))?.run_uids().filter(|uids| uids.len() != 1)?;
        let bytes = self.bytes / uids.len().max(1) as u64;
        Some(uids.iter().map(|uid| Self { path: self.path.join(uid), bytes, ..self.clone() }).collect())
    }
}

#[cfg(test)]
mod tests {
    use events::{NoteAdded, Redactor};
    use serde_json::json;

    use crate::test_root::TestRoot;
    use crate::{Location, LocationKind, discover, open_redacted_run};

    fn trace_line(id: char) -> String {
        let attributes = json!([{"key": "gen_ai.operation.name", "value": {"stringValue": "chat"}}]);
        let span = json!({"traceId": id.to_string().repeat(32), "spanId": "01", "attributes": attributes});
        json!({"resourceSpans": [{"scopeSpans": [{"spans": [span]}]}]}).to_string() + "\n"
    }

    #[test]
    fn a_file_that_gains_a_run_is_split_and_its_first_run_keeps_its_notes() {
        let root = TestRoot::new();
        let file = root.path.join("traces.jsonl");
        let open = |path: &std::path::Path| open_redacted_run(path, &Redactor::default());
        let add_note = |path: &std::path::Path, text: &str| {
            let note = NoteAdded { text: text.to_owned(), author: None, blame: None, verdict: None };
            open(path).add_note(path, None, note).unwrap();
        };
        root.write("traces.jsonl", &trace_line('a'));
        assert_eq!(Location::of(&file).unwrap().target, LocationKind::Run);
        add_note(&file, "alone");

        root.write("traces.jsonl", &(trace_line('a') + &trace_line('b')));
        assert_eq!(Location::of(&file).unwrap().target, LocationKind::Suite);
        let paths: Vec<_> = Location::of(&file)
            .unwrap()
            .entries()
            .entries
            .iter()
            .map(|entry| root.path.join(&entry.path))
            .collect();
        assert_eq!(paths, ["a", "b"].map(|id| file.join(id.repeat(32))));
        let stamp = discover(&root.path, "").stamp();
        for path in &paths {
            assert_eq!(Location::of(path).unwrap().entries().entries.len(), 1);
            add_note(path, "one of two");
        }
        assert_ne!(discover(&root.path, "").stamp(), stamp);
        assert_eq!(paths.iter().map(|path| open(path).notes.len()).collect::<Vec<_>>(), [2, 1]);
        assert_eq!(open(&paths[1]).run.started.run_uid, "b".repeat(32));
    }
}

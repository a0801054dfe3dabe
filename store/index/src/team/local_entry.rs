//! Reads a local run or suite run, and describes it as a team store will know it.

use std::path::{Path, PathBuf};

use arrow::array::RecordBatch;
use events::{Event, Redactor, SUITE_LOG, Status, Timestamp, read_log};
use export::feedback::FeedbackSubject;
use runs::layout::{SCREENSHOTS_FOLDER, case_dir};
use runs::{EntryKind, OpenedRun, RunId, SuiteRunFolder, notes_path, open_redacted_run};

use super::record::{PruneState, SuiteSummary, digest};
use super::{CatalogueEntry, DetailLevel};
use crate::tables::Rows;

/// A run or suite run in the folder that is being pushed.
pub(super) struct LocalEntry<'a> {
    pub discovered: &'a runs::Entry,
    pub dir: PathBuf,
    pub secrets: &'a Redactor,
}

/// A finished entry whose log has been read.
pub(super) struct OpenedEntry {
    /// The facts that do not change when the folder is renamed. None of them may depend on a password.
    identity: String,
    started_at: Option<Timestamp>,
    last_event_at: Option<Timestamp>,
    suite: Option<SuiteSummary>,
    contents: EntryContents,
}

enum EntryContents {
    Run(Box<OpenedRun>),
    SuiteRun(Box<SuiteRunFolder>),
}

impl LocalEntry<'_> {
    /// Returns a digest that changes with the entry's files. This reads no log.
    pub fn fingerprint(&self) -> String {
        digest(&[&self.discovered.path, &format!("{} {}", self.discovered.stamp, self.count_screenshots())])
    }

    /// Reads the entry's log. Returns `None` while the entry is running.
    pub fn open(&self) -> Option<OpenedEntry> {
        match &self.discovered.kind {
            EntryKind::Run => self.open_single_run(),
            EntryKind::SuiteRun(cases) => self.open_suite_run(cases),
        }
    }

    fn open_single_run(&self) -> Option<OpenedEntry> {
        let opened = open_redacted_run(&self.dir, self.secrets);
        if opened.run.status() == Status::Running {
            return None;
        }
        Some(OpenedEntry {
            identity: self.identity_of_run(&opened),
            started_at: opened.run.started_at(),
            last_event_at: opened.run.last_event_at(),
            suite: None,
            contents: EntryContents::Run(Box::new(opened)),
        })
    }

    fn identity_of_run(&self, opened: &OpenedRun) -> String {
        if self.dir.is_file() {
            let text = std::fs::read(&self.dir).unwrap_or_default();
            // Every computer must find the same identity, whichever secrets it has.
            return open_redacted_run(&self.dir, &Redactor::default())
                .redactor
                .redact_goal(&String::from_utf8_lossy(&text));
        }
        let uid = &opened.run.started.run_uid;
        let is_native = opened.format.is_some_and(runs::Format::has_stable_run_uid);
        match (opened.run.started_at(), opened.run.last_event_at()) {
            (Some(first), Some(last)) if !is_native || uid.is_empty() => {
                format!("{first:?} {last:?} {}", self.discovered.bytes)
            }
            _ if is_native => format!("{uid} "),
            _ => format!("{uid} {}", self.discovered.path),
        }
    }

    fn open_suite_run(&self, cases: &[String]) -> Option<OpenedEntry> {
        let folder = SuiteRunFolder::open(&self.dir, self.secrets);
        if folder.is_running(cases) {
            return None;
        }
        let suite_run = folder.fold(&[], &Redactor::default());
        let mut passed = Vec::new();
        let mut has_healed = false;
        for result in &suite_run.results {
            if result.attempts.iter().any(|attempt| attempt.status == Status::Passed) {
                passed.push(result.planned.case.case_id.clone());
            }
            has_healed |= result.attempts.iter().any(|attempt| attempt.healed.is_some());
        }
        passed.dedup();
        // A native suite run can gain cases, but its start time is exact enough to identify it. The Python
        // tool's start time may not be, but its cases never change, so the first case is added.
        let is_native = self.dir.join(SUITE_LOG).exists() && suite_run.started_at.is_some();
        let first_case =
            if is_native { "" } else { cases.first().map_or(self.discovered.path.as_str(), String::as_str) };
        Some(OpenedEntry {
            identity: format!("{} {:?} {first_case}", suite_run.started.suite_id, suite_run.started_at),
            started_at: suite_run.started_at,
            last_event_at: suite_run.last_event_at,
            suite: Some(SuiteSummary { id: suite_run.started.suite_id, passed, has_healed }),
            contents: EntryContents::SuiteRun(Box::new(folder)),
        })
    }

    /// Returns the catalogue entry for a first push. The sizes of its files are filled in when they are uploaded.
    pub fn describe(&self, opened: &OpenedEntry, detail: DetailLevel) -> CatalogueEntry {
        let identity = digest(&[&opened.identity]);
        let is_renamed = !self.discovered.has_recorded_name();
        let local_path = self.path_with_suite();
        let (parent, name) = local_path.split_at(local_path.rfind('/').map_or(0, |slash| slash + 1));
        // A recorded name has a time and a random id, and is the same in a copy that is only partly there.
        let key = if is_renamed { identity.clone() } else { digest(&[name]) };
        let short_key = &key[..8];
        let path = if self.dir.is_file() {
            // The screenshots of a run that is one file are beside it, so it gets a folder of its own.
            format!("{parent}{short_key}/{name}")
        } else if is_renamed {
            format!("{local_path}_{short_key}")
        } else {
            local_path
        };
        CatalogueEntry {
            key,
            identity,
            path,
            is_renamed,
            runs: self.discovered.run_count(),
            started_at: opened.started_at,
            logs_bytes: 0,
            media_bytes: 0,
            screenshot_count: if detail == DetailLevel::Media { self.count_screenshots() } else { 0 },
            fingerprint: self.fingerprint(),
            last_event_micros: opened.last_event_at.map_or(0, |time| time.timestamp_micros()),
            detail,
            pruned: PruneState::None,
            suite: opened.suite.clone(),
        }
    }

    /// Returns the entry's rows under its `path` in the store, as one batch for each table.
    pub fn rows(&self, opened: &OpenedEntry, path: &str) -> parquet::errors::Result<Vec<RecordBatch>> {
        let mut rows = Rows::default();
        match &opened.contents {
            EntryContents::Run(run) => rows.add_single_run(path, run),
            EntryContents::SuiteRun(folder) => rows.add_suite_run(path, folder, self.case_names()),
        }
        let (batches, _) = rows.finish()?;
        Ok(batches)
    }

    /// Reads every run of the entry, to learn all the passwords that must be redacted from its files.
    pub fn open_for_export(&self) -> FeedbackSubject {
        FeedbackSubject::open(&self.dir, self.secrets)
    }

    /// Returns each note with its run's path suffix. The notes are not redacted yet.
    pub fn read_notes(&self) -> Vec<(String, Event)> {
        let mut notes = Vec::new();
        for (path_suffix, dir) in self.run_folders() {
            let Ok(bytes) = std::fs::read(notes_path(&dir)) else { continue };
            let Ok(log) = read_log("", &bytes) else { continue };
            notes.extend(log.events.into_iter().map(|event| (path_suffix.clone(), event)));
        }
        notes
    }

    /// Returns the path within the pushed folder. A suite run is put under its suite, even if that is the folder.
    fn path_with_suite(&self) -> String {
        let path = &self.discovered.path;
        let lacks_suite = self.discovered.kind != EntryKind::Run && !path.contains('/');
        match self.dir.parent().and_then(Path::file_name) {
            Some(suite) if lacks_suite => format!("{}/{path}", suite.to_string_lossy()),
            _ => path.to_string(),
        }
    }

    fn count_screenshots(&self) -> usize {
        let listings = self.run_folders().filter_map(|(_, dir)| dir.join(SCREENSHOTS_FOLDER).read_dir().ok());
        listings.map(Iterator::count).sum()
    }

    /// Returns the path suffix and the folder of the entry itself, and then of each of its cases.
    fn run_folders(&self) -> impl Iterator<Item = (String, PathBuf)> {
        let case_folder =
            |name: &String| (RunId::default().case_path(name).into(), case_dir(&self.dir, name));
        let cases = self.case_names().iter().map(case_folder);
        std::iter::once((String::new(), self.dir.clone())).chain(cases)
    }

    fn case_names(&self) -> &[String] {
        match &self.discovered.kind {
            EntryKind::SuiteRun(names) => names,
            EntryKind::Run => &[],
        }
    }
}

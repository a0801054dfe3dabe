//! A local run or suite run, as a store will know it.

use std::path::{Path, PathBuf};

use events::{Event, Mask, SUITE_LOG, Status, read_log};
use export::feedback::Subject;
use query::SegmentWriter;
use runs::{EntryKind, OpenedRun, SuiteFolder, notes_of, open_run};

use crate::record::{Loss, SuiteFacts, digest};
use crate::{Detail, Entry};

pub(crate) struct Source<'a> {
    pub local: &'a runs::Entry,
    pub dir: PathBuf,
    pub secrets: &'a Mask,
}

pub(crate) enum Contents {
    Run(Box<OpenedRun>),
    SuiteRun(Box<SuiteFolder>),
}

impl Source<'_> {
    /// Within the folder that it is pushed from, but a suite run is always under its suite.
    fn path(&self) -> String {
        let suite = self.dir.parent().and_then(Path::file_name).map(|name| name.to_string_lossy());
        match suite.filter(|_| self.local.kind != EntryKind::Run && !self.local.path.contains('/')) {
            Some(suite) => format!("{suite}/{}", self.local.path),
            None => self.local.path.clone(),
        }
    }

    fn pictures(&self) -> usize {
        let folders = self
            .case_names()
            .iter()
            .map(|name| self.dir.join(SuiteFolder::case_path(".", name)))
            .chain([self.dir.clone()]);
        folders.filter_map(|dir| dir.join("screenshots").read_dir().ok()).map(Iterator::count).sum()
    }

    pub fn fingerprint(&self) -> String {
        digest(&[&self.local.path, &format!("{} {}", self.local.stamp, self.pictures())])
    }

    /// What stays when it is renamed. Only our own logs have an id that does; nothing here may depend on a password.
    fn identity_of_run(&self, opened: &OpenedRun) -> String {
        let (run, is_ours) = (&opened.run, opened.format == Some("2"));
        match (run.started_at(), run.last_event_at()) {
            _ if self.dir.is_file() => {
                let text = std::fs::read(&self.dir).unwrap_or_default();
                // Every computer must find the same identity, whichever secrets it has.
                open_run(&self.dir, &Mask::default()).mask.goal(&String::from_utf8_lossy(&text))
            }
            (Some(first), Some(last)) if !is_ours || run.started.run_uid.is_empty() => {
                format!("{first:?} {last:?} {}", self.local.bytes)
            }
            _ => format!("{} {}", run.started.run_uid, if is_ours { "" } else { &self.local.path }),
        }
    }

    /// `None` while it is running.
    pub fn open(&self, detail: Detail) -> Option<(Entry, Contents)> {
        let (identity, span, suite, contents) = match &self.local.kind {
            EntryKind::Run => {
                let opened = open_run(&self.dir, self.secrets);
                if opened.run.status() == Status::Running {
                    return None;
                }
                let identity = self.identity_of_run(&opened);
                (
                    identity,
                    (opened.run.started_at(), opened.run.last_event_at()),
                    None,
                    Contents::Run(Box::new(opened)),
                )
            }
            EntryKind::SuiteRun(cases) => {
                let folder = Some(SuiteFolder::open(&self.dir, self.secrets))
                    .filter(|folder| !folder.is_running(cases))?;
                let summary = folder.fold(&[], &Mask::default());
                let passed = summary
                    .results
                    .iter()
                    .filter(|result| result.attempts.iter().any(|attempt| attempt.status == Status::Passed));
                let mut passed: Vec<_> = passed.map(|result| result.planned.case.case_id.clone()).collect();
                passed.dedup();
                let has_healed = summary
                    .results
                    .iter()
                    .flat_map(|result| &result.attempts)
                    .any(|attempt| attempt.healed.is_some());
                // Ours can gain cases, and know their start to the microsecond. The Python tool's cannot, and may not.
                let is_ours = self.dir.join(SUITE_LOG).exists() && summary.started_at.is_some();
                let further = if is_ours { "" } else { cases.first().unwrap_or(&self.local.path) };
                (
                    format!("{} {:?} {further}", summary.started.suite_id, summary.started_at),
                    (summary.started_at, summary.last_event_at),
                    Some(SuiteFacts { id: summary.started.suite_id, passed, has_healed }),
                    Contents::SuiteRun(Box::new(folder)),
                )
            }
        };
        let (identity, own, is_renamed) =
            (digest(&[&identity]), self.path(), !self.local.has_its_recorded_name());
        let name = own.rsplit_once('/').map_or(own.as_str(), |(_, name)| name);
        // A recorded name has a time and a random id, and is the same in a copy that is only half there.
        let key = if is_renamed { identity.clone() } else { digest(&[name]) };
        let path = match is_renamed {
            // The pictures of a run that is one file lie beside it, so it gets a folder of its own.
            _ if self.dir.is_file() => format!("{}{}/{name}", &own[..own.len() - name.len()], &key[..8]),
            true => format!("{own}_{}", &key[..8]),
            false => own,
        };
        let entry = Entry {
            key,
            identity,
            path,
            is_renamed,
            runs: self.local.run_count(),
            started_at: span.0,
            logs_bytes: 0,
            media_bytes: 0,
            pictures: if detail == Detail::Media { self.pictures() } else { 0 },
            source: self.fingerprint(),
            progress: span.1.map_or(0, |time| time.timestamp_micros()),
            detail,
            loss: Loss::None,
            suite,
        };
        Some((entry, contents))
    }

    fn case_names(&self) -> &[String] {
        if let EntryKind::SuiteRun(names) = &self.local.kind { names } else { &[] }
    }

    pub fn add_rows(&self, entry: &Entry, contents: &Contents, rows: &mut SegmentWriter) {
        match contents {
            Contents::Run(opened) => rows.add_run(&entry.path, opened),
            Contents::SuiteRun(folder) => rows.add_suite_run(&entry.path, folder, self.case_names()),
        }
    }

    pub fn subject(&self) -> Subject {
        Subject::open(&self.dir, self.secrets)
    }

    /// Each with its run's place within the entry. They are not yet masked.
    pub fn notes(&self) -> Vec<(String, Event)> {
        let of_cases = self.case_names().iter().map(|name| SuiteFolder::case_path("", name));
        let read = |dir: &Path| read_log("", &std::fs::read(notes_of(dir)).ok()?).ok();
        let of_run = |within: String| {
            let log = read(&within.strip_prefix('/').map_or(self.dir.clone(), |inner| self.dir.join(inner)));
            log.into_iter().flat_map(|log| log.events).map(move |event| (within.clone(), event))
        };
        [String::new()].into_iter().chain(of_cases).flat_map(of_run).collect()
    }
}

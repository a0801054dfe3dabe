//! A local run or suite run, as a store will know it.

use std::path::{Path, PathBuf};

use events::{Event, Mask, SUITE_LOG, Status, read_log};
use export::feedback::Subject;
use migrations::{EntryKind, OpenedRun, SuiteFolder, notes_of, open_run};
use store::SegmentWriter;

use crate::record::{Loss, digest};
use crate::{Detail, Entry};

pub(crate) struct Source<'a> {
    pub local: &'a migrations::Entry,
    pub dir: PathBuf,
    pub secrets: &'a Mask,
}

pub(crate) enum Contents {
    Run(Box<OpenedRun>),
    SuiteRun(Box<SuiteFolder>),
}

/// Whether its name ends in the digits that make a recorded run's name unique.
fn is_unique(path: &str) -> bool {
    path.rsplit_once('_')
        .is_some_and(|(_, id)| id.len() == 8 && id.bytes().all(|digit| digit.is_ascii_hexdigit()))
}

impl Source<'_> {
    pub fn fingerprint(&self) -> String {
        let own_log = self.dir.join(SUITE_LOG).metadata().map_or(0, |log| log.len());
        digest(&[&self.local.path, &format!("{} {} {own_log}", self.local.bytes, self.local.run_count())])
    }

    /// `None` while it is running.
    pub fn open(&self, detail: Detail) -> Option<(Entry, Contents)> {
        let (identity, span, suite, contents) = match &self.local.kind {
            EntryKind::Run => {
                let mut opened =
                    Some(open_run(&self.dir)).filter(|opened| opened.run.status() != Status::Running)?;
                opened.also_hide(self.secrets);
                let uid = Some(opened.run.started.run_uid.clone()).filter(|uid| !uid.is_empty());
                (
                    uid.unwrap_or_else(|| self.local.path.clone()),
                    (opened.run.started_at(), opened.run.last_event_at()),
                    None,
                    Contents::Run(Box::new(opened)),
                )
            }
            EntryKind::SuiteRun(cases) => {
                let folder = Some(SuiteFolder::open(&self.dir))
                    .filter(|folder| !folder.is_running(cases))?
                    .hiding(self.secrets);
                let summary = folder.fold(&[], &Mask::default());
                let passed = summary
                    .results
                    .iter()
                    .filter(|result| result.attempts.iter().any(|attempt| attempt.status == Status::Passed));
                let mut passed: Vec<_> = passed.map(|result| result.planned.case.case_id.clone()).collect();
                passed.dedup();
                // Ours can gain cases, and know their start to the microsecond. The Python tool's cannot, and may not.
                let further = if self.dir.join(SUITE_LOG).exists() && summary.started_at.is_some() {
                    ""
                } else {
                    cases.first().unwrap_or(&self.local.path)
                };
                let identity = format!(
                    "{} {:?} {further}",
                    summary.started.suite_id,
                    summary.started_at.map(|time| time.timestamp_micros())
                );
                (
                    identity,
                    (summary.started_at, summary.last_event_at),
                    Some((summary.started.suite_id, passed)),
                    Contents::SuiteRun(Box::new(folder)),
                )
            }
        };
        let (key, own) = (digest(&[&identity]), &self.local.path);
        let path = match own.rsplit_once('/').map_or(own.as_str(), |(_, name)| name) {
            // The pictures of a run that is one file lie beside it, so it gets a folder of its own.
            name if self.dir.is_file() => format!("{}{}/{name}", &own[..own.len() - name.len()], &key[..8]),
            _ if is_unique(own) => own.clone(),
            _ => format!("{own}_{}", &key[..8]),
        };
        let entry = Entry {
            key,
            path,
            runs: self.local.run_count(),
            started_at: span.0,
            logs_bytes: 0,
            media_bytes: 0,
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

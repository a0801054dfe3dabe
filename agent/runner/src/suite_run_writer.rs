//! One suite run: its folder, its plan and its log.

use std::collections::HashSet;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use events::{
    Body, Case, CaseFinished, Event, LogWriter, Mask, PlannedCase, SUITE_LOG, SuiteRun, SuiteStarted,
    WriteError,
};

use super::{Suite, SuiteCase};

/// How many verdicts each case is to get.
#[derive(Clone, Copy)]
pub struct Spread<'a> {
    pub repeats: u32,
    /// One on each of these phones; if there are none, one on any.
    pub each_of: &'a [String],
}

impl Spread<'_> {
    pub fn plan<'a>(self, cases: impl IntoIterator<Item = &'a SuiteCase>) -> Vec<PlannedCase> {
        let cases: Vec<_> = cases.into_iter().collect();
        let phones_of = |case: &SuiteCase| match &case.requires.serial {
            _ if self.each_of.is_empty() => vec![None],
            Some(own) => vec![Some(own.clone())],
            None => self.each_of.iter().cloned().map(Some).collect(),
        };
        let mut plan = Vec::new();
        for repeat in (1..=self.repeats).map(|repeat| (self.repeats > 1).then_some(repeat)) {
            for (case, phone) in
                cases.iter().flat_map(|case| phones_of(case).into_iter().map(move |phone| (case, phone)))
            {
                plan.push(PlannedCase {
                    title: Some(case.plan.title.clone()),
                    case: Case { repeat, for_device: phone, ..case.record.clone() },
                });
            }
        }
        plan
    }
}

pub struct SuiteRunWriter {
    pub suite: Arc<Suite>,
    pub dir: PathBuf,
    /// The phone for its cases that name none.
    pub own_phone: Option<String>,
    log: LogWriter,
    events: Vec<Event>,
}

impl SuiteRunWriter {
    /// Takes the suite run's lock, so that one which is still running cannot be resumed.
    pub fn open(suite: Arc<Suite>, dir: &Path, mask: Mask) -> Result<Self, WriteError> {
        let path = dir.join(SUITE_LOG);
        let log = LogWriter::open(&path, mask)?;
        let bytes = std::fs::read(&path).map_err(|source| WriteError::Io { path: path.clone(), source })?;
        let events =
            events::read_log(SUITE_LOG, &bytes).map_err(|source| WriteError::Newer { path, source })?.events;
        Ok(Self { suite, dir: dir.to_owned(), own_phone: None, log, events })
    }

    /// `found` are the attempts that have folders. A kill can fall between a case's last line and the
    /// suite's note of it, and such a case must not be run twice.
    pub fn start(
        &mut self,
        started: SuiteStarted,
        found: impl IntoIterator<Item = CaseFinished>,
    ) -> Result<(), WriteError> {
        let noted = self.events.iter().filter_map(|event| match &event.body {
            Body::CaseFinished(attempt) => Some(attempt.folder.clone()),
            _ => None,
        });
        let noted: HashSet<_> = noted.collect();
        for attempt in found.into_iter().filter(|attempt| !noted.contains(&attempt.folder)) {
            self.append(Body::CaseFinished(Box::new(attempt)))?;
        }
        self.append(Body::SuiteStarted(Box::new(started)))
    }

    pub(super) fn append(&mut self, body: Body) -> Result<(), WriteError> {
        self.events.push(self.log.append(None, body)?);
        Ok(())
    }

    /// Hides what `mask` hides from now on, and removes it from every file of the suite run that has no other writer.
    pub(super) fn redact(&mut self, mask: &Mask) -> Result<(), WriteError> {
        self.events = self.log.redact(mask.clone())?;
        events::redact_folder(&self.dir, mask)
            .map_err(|source| WriteError::Io { path: self.dir.clone(), source })
    }

    pub fn last_event(&self) -> Option<&Event> {
        self.events.last()
    }

    pub fn fold(&self) -> SuiteRun {
        SuiteRun::fold(&self.events, &[], true)
    }
}

//! Writes the log of one suite run.

use std::collections::HashSet;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use events::{Body, CaseFinished, Event, LogWriter, Redactor, SUITE_LOG, SuiteRun, SuiteStarted, WriteError};

use crate::Suite;

/// A suite run in progress. It holds the lock on the log, and keeps the log's events in memory.
pub struct SuiteRunWriter {
    /// The suite run's folder.
    pub dir: PathBuf,
    pub(crate) suite: Arc<Suite>,
    /// The phone for the cases that do not name one. If it is `None`, they run on any phone.
    pub(crate) default_serial: Option<String>,
    log: LogWriter,
    events: Vec<Event>,
}

impl SuiteRunWriter {
    /// Opens a new or existing log. It takes the log's lock, so a suite run that is still running cannot be resumed.
    pub(crate) fn open(suite: Arc<Suite>, dir: &Path, redactor: Redactor) -> Result<Self, WriteError> {
        let path = dir.join(SUITE_LOG);
        let log = LogWriter::open(&path, redactor)?;
        let bytes = std::fs::read(&path).map_err(|source| WriteError::Io { path: path.clone(), source })?;
        let existing =
            events::read_log(SUITE_LOG, &bytes).map_err(|source| WriteError::Newer { path, source })?;
        Ok(Self { suite, dir: dir.to_owned(), default_serial: None, log, events: existing.events })
    }

    /// Logs the start, after logging each of `earlier_attempts` that the log lacks.
    ///
    /// A process can be killed after a case ends and before this log says so. Such a case must not run twice.
    pub(crate) fn start(
        &mut self,
        started: SuiteStarted,
        earlier_attempts: Vec<CaseFinished>,
    ) -> Result<(), WriteError> {
        let mut logged_folders = HashSet::new();
        for event in &self.events {
            if let Body::CaseFinished(attempt) = &event.body {
                logged_folders.insert(attempt.folder.clone());
            }
        }
        for attempt in earlier_attempts {
            if !logged_folders.contains(&attempt.folder) {
                self.append(Body::CaseFinished(Box::new(attempt)))?;
            }
        }
        self.append(Body::SuiteStarted(Box::new(started)))?;
        runs::journal::record_change(&self.dir);
        Ok(())
    }

    pub(crate) fn append(&mut self, body: Body) -> Result<(), WriteError> {
        self.events.push(self.log.append(None, body)?);
        Ok(())
    }

    /// Applies `redactor` to later events, and to every file of the suite run that has no other writer.
    pub(crate) fn redact(&mut self, redactor: &Redactor) -> Result<(), WriteError> {
        self.events = self.log.redact(redactor.clone())?;
        events::redact_folder(&self.dir, redactor)
            .map_err(|source| WriteError::Io { path: self.dir.clone(), source })
    }

    /// Returns the newest event of the log.
    pub fn last_event(&self) -> Option<&Event> {
        self.events.last()
    }

    /// Returns the results so far. This takes time in proportion to the size of the suite.
    pub fn fold(&self) -> SuiteRun {
        SuiteRun::fold(&self.events, &[], true)
    }
}

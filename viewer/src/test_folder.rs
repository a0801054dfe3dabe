//! A temporary folder of runs for this crate's tests.

use std::path::PathBuf;
use std::sync::Arc;

use events::{Body, LogWriter, Redactor, RunFinished, RunStarted, Status};
use runs::Location;
use tempfile::TempDir;

use crate::ViewerSettings;
use crate::runs_folder::RunsFolder;

pub(crate) struct TestFolder {
    pub folder: Arc<RunsFolder>,
    _root: TempDir,
}

impl TestFolder {
    pub fn new() -> Self {
        let root = TempDir::new().unwrap();
        let settings = ViewerSettings::new(|_| Vec::new());
        let folder = RunsFolder::new(Location::of(root.path()).unwrap(), Arc::new(|_, _| {}), settings);
        Self { folder: Arc::new(folder), _root: root }
    }

    pub fn path(&self, relative: &str) -> PathBuf {
        self.folder.location.folder().unwrap().root.join(relative)
    }

    pub fn open_log(&self, relative: &str) -> LogWriter {
        LogWriter::open(&self.path(relative), Redactor::default()).unwrap()
    }

    /// Begins a run as our recorder does. It is running until the log is dropped.
    pub fn begin_run(&self, path: &str, goal: &str) -> LogWriter {
        let mut log = self.open_log(&format!("{path}/trace.jsonl"));
        let started = RunStarted { goal: Some(goal.into()), is_redacted: true, ..RunStarted::default() };
        log.append(None, Body::RunStarted(Box::new(started))).unwrap();
        log
    }

    pub fn begin_suite_run(&self, path: &str) -> LogWriter {
        let mut log = self.open_log(&format!("{path}/suite.jsonl"));
        log.append(None, Body::SuiteStarted(Box::default())).unwrap();
        log
    }
}

/// Ends a run with a pass.
pub(crate) fn finish(mut log: LogWriter) {
    log.append(None, Body::RunFinished(RunFinished::new(Status::Passed, None))).unwrap();
}

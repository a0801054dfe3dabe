//! Writes small runs for tests.

use std::fs;
use std::path::PathBuf;

use events::{Problem, RunFiles};
use serde_json::Value;

use crate::ImportedRun;

/// This is a PNG of one pixel.
pub(crate) const PNG_BASE64: &str =
    "iVBORw0KGgoAAAANSUhEUgAAAAEAAAABCAYAAAAfFcSJAAAADUlEQVR42mP8z8BQDwAEhQGAhKmMIQAAAABJRU5ErkJggg==";

pub(crate) struct TestFolder(tempfile::TempDir);

impl TestFolder {
    pub fn new() -> Self {
        Self(tempfile::tempdir().unwrap())
    }

    pub fn with(self, name: &str, contents: impl ToString) -> Self {
        fs::create_dir_all(self.path(name).parent().unwrap()).unwrap();
        fs::write(self.path(name), contents.to_string()).unwrap();
        self
    }

    pub fn path(&self, name: &str) -> PathBuf {
        self.0.path().join(name)
    }

    pub fn files(&self, folder: &str) -> RunFiles {
        RunFiles::new(&self.path(folder))
    }

    pub fn import(&self, file_name: Option<&str>) -> Result<ImportedRun, Problem> {
        match file_name {
            Some(name) => self.import_file(name).map(|mut runs| runs.remove(0)),
            None => crate::import_run(&self.files(""), None),
        }
    }

    pub fn import_file(&self, name: &str) -> Result<Vec<ImportedRun>, Problem> {
        crate::import_file(&self.files(""), name)
    }
}

pub(crate) fn json_lines(lines: impl IntoIterator<Item = Value>) -> String {
    lines.into_iter().map(|line| line.to_string() + "\n").collect()
}

pub(crate) fn problems_of(imported: &ImportedRun) -> Vec<String> {
    imported.problems.iter().map(ToString::to_string).collect()
}

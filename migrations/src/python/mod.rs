//! Imports the Python tool's format 1.0, as its versions 0.4.10 and 0.4.12 write it.
//!
//! In this module, "the tool" is the Python tool. `docs/migrating.md` lists where its files are misleading,
//! and how each is read.

mod debug_logs;
mod device_ops;
mod line;
mod python_calls;
mod run;
mod screen_text;
mod side_file;
mod suite;
#[cfg(test)]
mod tests;
mod trace;
mod verdict;

use std::path::Path;

use chrono::{TimeDelta, Utc};
use events::{Log, Problem, RunFiles, TRACE_LOG, Timestamp};
use suite::SuiteFiles;

use crate::{Format, ImportedRun, ImportedSuiteRun, Importer, META_FILE, REPORT_FILE, RunSource, RunStorage};

const FORMAT: Format = Format {
    name: "1.0",
    has_stable_run_uid: false,
    writes_every_named_file: false,
    is_converted_to_share: false,
};

pub(crate) struct PythonImporter;

impl Importer for PythonImporter {
    fn storage(&self) -> &'static [RunStorage] {
        &[RunStorage::Folder { log: TRACE_LOG }]
    }

    /// The tool's lines carry no version, so any log that another importer has not claimed is taken to be
    /// its.
    fn recognizes(&self, _path: &Path, _text: &str) -> bool {
        true
    }

    fn import_runs(&self, source: &RunSource) -> Result<Vec<ImportedRun>, Problem> {
        let suite = source.suite_run.and_then(ImportedSuiteRun::state::<SuiteFiles>);
        let mut imported = run::import_run(source.files, source.text, suite);
        if source.has_invalid_bytes {
            imported.problems.push(Log::invalid_bytes(source.name));
        }
        Ok(vec![imported])
    }

    fn import_suite_run(&self, files: &RunFiles) -> Option<ImportedSuiteRun> {
        let mut problems = Vec::new();
        let suite = SuiteFiles::read(files, &mut problems);
        Some(ImportedSuiteRun { events: suite.events(), problems, state: Some(Box::new(suite)) })
    }

    fn run_side_files(&self) -> &'static [&'static str] {
        &[META_FILE]
    }

    fn suite_run_side_files(&self) -> &'static [&'static str] {
        &[REPORT_FILE, META_FILE]
    }
}

fn folder_name(dir: &Path) -> String {
    dir.file_name().unwrap_or_default().to_string_lossy().into_owned()
}

/// The tool holds no lock, so only a recent event suggests that it is still running. A time far in the future
/// comes from another computer's wrong clock, and does not count.
fn is_recent(time: Timestamp) -> bool {
    (Utc::now() - time).abs() < TimeDelta::minutes(10)
}

fn from_unix(seconds: f64) -> Option<Timestamp> {
    // A time after the year 9999 has no RFC 3339 form.
    if !(0.0..2.5e11).contains(&seconds) {
        return None;
    }
    Timestamp::from_timestamp_micros((seconds * 1e6).round() as i64)
}

/// Returns the provider of a LangChain client class, such as `openai` for `ChatOpenAI`.
fn provider_of(client_class: &str) -> String {
    match client_class.trim_start_matches("Chat") {
        "GoogleGenerativeAI" => "gemini".to_owned(),
        name => name.to_lowercase(),
    }
}

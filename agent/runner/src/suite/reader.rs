//! Finds the suite files among a command's paths, and reads and checks them.

use std::collections::HashSet;
use std::fs::DirEntry;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use config::{ConfigError, LoadedConfig};
use runs::{is_run, is_suite_run};
use user_files::{Document, DocumentMistake, Schema};

use super::Suite;
use super::parse::{case_pointer, looks_like_suite};
use crate::error::{Result, RunnerError};
use crate::{SuiteOptions, previous_run};

const SUITE_EXTENSIONS: [&str; 3] = ["json", "yaml", "yml"];

/// Reads the suites of one command.
pub struct SuiteReader<'a> {
    /// The options of the command.
    pub options: &'a SuiteOptions,
    /// The published schema of a suite file.
    pub schema: &'a Schema,
    /// Loads the config. It is called only for a suite that calls skills, so other suites can be checked without one.
    pub load_config: &'a dyn Fn() -> Result<LoadedConfig, ConfigError>,
}

/// A suite, and the file that it was read from.
pub struct SuiteFile {
    /// The path as the user gave it, which may be relative.
    pub path: PathBuf,
    /// The checked contents.
    pub suite: Arc<Suite>,
}

/// What a command's paths refer to.
pub struct SuiteInputs {
    /// The suites, in the order of the paths. A file that was named twice appears once.
    pub files: Vec<SuiteFile>,
    /// The folders of the suite runs to resume or rerun. If there are none, each suite's newest run is used.
    pub suite_runs: Vec<PathBuf>,
}

/// Returns `path` in the form in which a suite run's log stores it.
pub(crate) fn absolute_path_text(path: &Path) -> Option<String> {
    Some(std::path::absolute(path).ok()?.to_string_lossy().into_owned())
}

impl SuiteReader<'_> {
    /// Reads every suite that the command's paths name. The error lists the mistakes of all files.
    pub fn read_all(&self) -> Result<SuiteInputs> {
        let options = self.options;
        let (suite_runs, mut paths): (Vec<_>, Vec<_>) =
            options.paths.iter().cloned().partition(|path| is_suite_run(path));
        if let Some(suite_run) = suite_runs.first()
            && !options.uses_previous_run()
        {
            let message = format!("{} is a suite run, not a suite", suite_run.display());
            return Err(RunnerError::invalid(message).help("add --resume or --rerun-failed"));
        }
        if paths.is_empty() {
            paths = suite_runs.iter().map(|dir| previous_run::suite_file_of(dir)).collect::<Result<_>>()?;
        }
        let mut files = Vec::new();
        let mut errors = Vec::new();
        for result in paths.iter().flat_map(|path| self.read_path(path)) {
            match result {
                Ok(file) => files.push(file),
                Err(error) => errors.push(error.in_one_line()),
            }
        }
        if !errors.is_empty() {
            return Err(RunnerError::invalid(errors.join("\n")));
        }
        let mut seen = HashSet::new();
        files.retain(|file| seen.insert(file.path.canonicalize().unwrap_or_else(|_| file.path.clone())));
        Ok(SuiteInputs { files, suite_runs })
    }

    /// Checks one document. The error has a line for each mistake.
    pub fn parse(&self, file: &Document) -> Result<SuiteFile> {
        let invalid = |mistakes: Vec<DocumentMistake>| RunnerError::invalid(file.format_mistakes(&mistakes));
        let suite = Suite::parse(file, self.schema, &self.options.allowed_files).map_err(invalid)?;
        let mut mistakes = suite.check_overrides();
        if suite.cases.iter().any(|case| case.plan.calls().next().is_some()) {
            let mut loaded = (self.load_config)()?;
            self.options.recording.apply(&mut loaded.config);
            let registry = loaded.skill_engine().registry;
            for (position, case) in suite.cases.iter().enumerate() {
                mistakes.extend(case.plan.check_skills(&registry, &case_pointer(position)));
            }
        }
        if !mistakes.is_empty() {
            return Err(invalid(mistakes));
        }
        Ok(SuiteFile { path: file.path.clone(), suite: Arc::new(suite) })
    }

    /// Reads one file, or every suite in a folder.
    fn read_path(&self, path: &Path) -> Vec<Result<SuiteFile>> {
        let is_folder = path.is_dir();
        let mut results = Vec::new();
        for file in if is_folder { find_documents(path) } else { vec![path.to_owned()] } {
            match Document::read(&file) {
                Ok(document) if is_folder && !looks_like_suite(&document) => {}
                Ok(document) => results.push(self.parse(&document)),
                Err(error) => results.push(Err(RunnerError::invalid(error))),
            }
        }
        if results.is_empty() {
            results.push(Err(RunnerError::invalid(format!("{} has no suite file", path.display()))));
        }
        results
    }
}

/// Returns the JSON and YAML files under `dir`, by name. Hidden files, `node_modules` and recorded runs are skipped.
fn find_documents(dir: &Path) -> Vec<PathBuf> {
    let mut entries: Vec<_> = dir.read_dir().into_iter().flatten().flatten().collect();
    entries.sort_by_key(DirEntry::file_name);
    let mut files = Vec::new();
    for entry in entries {
        let name = entry.file_name();
        if name.as_encoded_bytes().starts_with(b".") || name == "node_modules" {
            continue;
        }
        let path = entry.path();
        if entry.file_type().is_ok_and(|kind| kind.is_dir()) {
            if !is_run(&path) && !is_suite_run(&path) {
                files.extend(find_documents(&path));
            }
        } else if let Some(extension) = path.extension()
            && SUITE_EXTENSIONS.iter().any(|known| extension.eq_ignore_ascii_case(known))
        {
            files.push(path);
        }
    }
    files
}

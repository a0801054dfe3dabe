//! Runs a generated project with Hypium, and reads the verdict from Hypium's report.

use std::io;
use std::path::{Path, PathBuf};
use std::process::Command;

use events::Status;
use quick_xml::events::Event;
use serde_json::Value;

use super::{SUITE_NAME, UnknownCase};

/// What to run, and where. Relative paths start from the current directory.
pub struct LaunchOptions<'a> {
    /// The project's folder.
    pub project: &'a Path,
    /// The ids or class names of the cases to run. If it is empty, every case runs.
    pub cases: &'a [String],
    /// The serial of the phone. With `None`, Hypium picks a phone.
    pub device: Option<&'a str>,
    /// The Python that has Hypium installed, as a path or as a name on `PATH`.
    pub python: &'a Path,
    /// The folder for Hypium's report, which must be empty or missing.
    pub report_dir: &'a Path,
}

/// The reason why a project gave no verdict.
#[derive(Debug, thiserror::Error)]
pub enum LaunchError {
    /// The project at this path has no case.
    #[error("{} has no case in testcases/", .0.display())]
    NoCases(PathBuf),
    /// A case that was asked for is not in the project.
    #[error("the project has no case `{}`", .0.id)]
    UnknownCase(UnknownCase),
    /// The JSON file that describes a case cannot be read or parsed.
    #[error(transparent)]
    InvalidDescription(Box<dyn std::error::Error + Send + Sync>),
    /// A path cannot be made absolute.
    #[error(transparent)]
    InvalidPath(io::Error),
    /// This folder was given for the report, and it has files in it.
    #[error("{} is not empty, and Hypium needs an empty folder for its report", .0.display())]
    ReportDirNotEmpty(PathBuf),
    /// Python did not start.
    #[error("cannot start {}: {source}", python.display())]
    CannotStart {
        /// The program that was tried.
        python: PathBuf,
        /// The operating system's error.
        source: io::Error,
    },
    /// Python ran, but this folder has no readable summary afterwards.
    #[error("Hypium left no summary in {}", .0.display())]
    NoSummary(PathBuf),
}

/// A case in a project's `testcases/` folder.
#[derive(PartialEq, Eq, PartialOrd, Ord)]
struct SavedCase {
    class: String,
    id: Option<String>,
    /// The environment variables that its script reads.
    secrets: Vec<String>,
}

impl LaunchOptions<'_> {
    /// Runs Hypium on this process's terminal, waits for it, and returns `Passed`, `Failed` or `Error`.
    ///
    /// `lookup_variable` gives the value of each secret that the scripts read, so that it can come from a `.env`.
    pub fn run(&self, lookup_variable: impl Fn(&str) -> Option<String>) -> Result<Status, LaunchError> {
        let saved = read_saved_cases(self.project)?;
        let classes = self.choose_classes(&saved)?;
        // Hypium runs in the project's folder, where a relative path would mean something else.
        let absolute = |path: &Path| std::path::absolute(path).map_err(LaunchError::InvalidPath);
        let is_path = self.python.components().count() > 1;
        let python = if is_path { absolute(self.python)? } else { self.python.to_owned() };
        let report_dir = absolute(self.report_dir)?;
        if report_dir.read_dir().is_ok_and(|mut children| children.next().is_some()) {
            return Err(LaunchError::ReportDirNotEmpty(report_dir));
        }

        let mut command = Command::new(&python);
        command.current_dir(self.project).args(["-m", "hypium", "run", "-l", &classes.join(";")]);
        if let Some(serial) = self.device {
            command.args(["-sn", serial]);
        }
        command.arg("-rp").arg(&report_dir);
        // The command is logged before the secrets are added to it.
        tracing::debug!("{command:?}");
        for name in saved.iter().filter(|case| classes.contains(&case.class)).flat_map(|case| &case.secrets) {
            if let Some(value) = lookup_variable(name) {
                command.env(name, value);
            }
        }
        command.status().map_err(|source| LaunchError::CannotStart { python, source })?;

        let summary = user_files::read_text(&report_dir.join("summary_report.xml")).unwrap_or_default();
        parse_summary(&summary).ok_or(LaunchError::NoSummary(report_dir))
    }

    /// Returns the class names of the cases to run. Hypium takes such a list, and cannot run a whole folder.
    fn choose_classes(&self, saved: &[SavedCase]) -> Result<Vec<String>, LaunchError> {
        if saved.is_empty() {
            return Err(LaunchError::NoCases(self.project.to_owned()));
        }
        let all_classes = || saved.iter().map(|case| case.class.clone()).collect();
        if self.cases.is_empty() {
            return Ok(all_classes());
        }
        let class_of = |wanted: &String| {
            let by_id = saved.iter().find(|case| case.id.as_ref() == Some(wanted));
            match by_id.or_else(|| saved.iter().find(|case| case.class == *wanted)) {
                Some(case) => Ok(case.class.clone()),
                None => {
                    Err(LaunchError::UnknownCase(UnknownCase { id: wanted.clone(), known: all_classes() }))
                }
            }
        };
        self.cases.iter().map(class_of).collect()
    }
}

fn read_saved_cases(project: &Path) -> Result<Vec<SavedCase>, LaunchError> {
    let Ok(children) = project.join("testcases").read_dir() else { return Ok(Vec::new()) };
    let mut cases = Vec::new();
    for file in children.flatten().map(|child| child.path()) {
        if file.extension().is_none_or(|extension| extension != "json") {
            continue;
        }
        let text =
            user_files::read_text(&file).map_err(|error| LaunchError::InvalidDescription(error.into()))?;
        let description: Value = serde_json::from_str(&text).map_err(|error| {
            LaunchError::InvalidDescription(format!("{}: {error}", file.display()).into())
        })?;
        let class = file.file_stem().unwrap_or_default().to_string_lossy().into_owned();
        if description["driver"]["type"] == "DeviceTest" && class != SUITE_NAME {
            let id = description["case_id"].as_str().map(str::to_owned);
            cases.push(SavedCase { class, id, secrets: listed_secrets(&description) });
        }
    }
    cases.sort();
    Ok(cases)
}

/// Returns the variables that a case's description lists as `secrets`. A model's API key is never among them.
fn listed_secrets(description: &Value) -> Vec<String> {
    let names = description["secrets"].as_array().into_iter().flatten().filter_map(Value::as_str);
    let is_allowed = |name: &&str| {
        name.chars().all(|letter| letter.is_alphanumeric() || letter == '_')
            && !llm::KEY_VARIABLES.contains(name)
    };
    names.filter(is_allowed).map(str::to_owned).collect()
}

/// Reads the verdict from `summary_report.xml`, because Hypium exits with 0 even when cases fail.
fn parse_summary(xml: &str) -> Option<Status> {
    let mut reader = quick_xml::Reader::from_str(xml);
    let root = loop {
        match reader.read_event().ok()? {
            Event::Start(root) | Event::Empty(root) => break root,
            Event::Eof => return None,
            _ => {}
        }
    };
    let has_any =
        |name: &str| root.try_get_attribute(name).ok().flatten().is_some_and(|count| *count.value != *b"0");
    Some(if has_any("failures") {
        Status::Failed
    } else if !has_any("tests") || ["errors", "disabled", "unavailable"].into_iter().any(has_any) {
        Status::Error
    } else {
        Status::Passed
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_summary_passes_only_if_cases_ran_and_none_went_wrong() {
        for (xml, expected) in [
            (
                r#"<?xml version="1.0"?><testsuites tests="2" failures="0"></testsuites>"#,
                Some(Status::Passed),
            ),
            (r#"<testsuites tests="2" failures="1" errors="1"/>"#, Some(Status::Failed)),
            (r#"<testsuites tests="2" unavailable="1"/>"#, Some(Status::Error)),
            (r#"<testsuites tests="0"/>"#, Some(Status::Error)),
            ("", None),
        ] {
            assert_eq!(parse_summary(xml), expected, "{xml}");
        }
    }

    #[test]
    fn a_script_gets_its_secrets_but_no_api_key() {
        let description = serde_json::json!({"secrets": ["A", "B_2", "C=D", llm::KEY_VARIABLES[0]]});
        assert_eq!(listed_secrets(&description), ["A", "B_2"]);
    }
}

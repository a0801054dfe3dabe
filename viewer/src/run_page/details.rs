//! Reads the files beside a run's log: the screen recording, the console output and the Details tab's files.

use events::{Case, Run, RunFiles, Timestamp};
use runs::OpenedRun;
use runs::layout::{CONSOLE_LOG, META_FILE, VIDEO_FILE};

use super::lists::{is_error, is_low_level};
use crate::files::read_redacted;
use crate::page::Page;
use crate::runs_folder::RunsFolder;
use crate::{format, urls};

/// The Console tab shows only the end of a longer log.
const MAX_CONSOLE_BYTES: usize = 512 << 10;

/// Returns true if the run or suite run at the path `owner` has a file called `name`.
pub(crate) fn has_file(folder: &RunsFolder, owner: &str, name: &str) -> bool {
    folder.resolve(owner).is_ok_and(|dir| RunFiles::new(&dir).has(name))
}

/// The video of the phone's screen.
pub(crate) struct ScreenRecording {
    pub url: String,
    started_at: Timestamp,
}

impl ScreenRecording {
    /// Returns `None` if the run has no video. A saved report never has it, because it would be too large to share.
    pub fn find(folder: &RunsFolder, path: &str, run: &Run, page: &Page) -> Option<Self> {
        if page.is_saved_report || !has_file(folder, path, VIDEO_FILE) {
            return None;
        }
        let mut ops = run.steps_with_outside().flat_map(|step| &step.device_ops);
        let started_at = match ops.find(|op| op.value.op == events::DeviceOp::START_RECORDING) {
            // The video starts when the operation ends.
            Some(op) => events::millis_before(op.at, op.value.duration_ms.map(|millis| -millis)),
            None => run.started_at()?,
        };
        Some(Self { url: urls::file(path, VIDEO_FILE), started_at })
    }

    /// Returns the position in the video that shows `time`, in seconds.
    pub fn seconds_at(&self, time: &Timestamp) -> String {
        format!("{:.2}", (format::millis_between(self.started_at, *time) / 1000.0).max(0.0))
    }
}

pub(crate) struct ConsoleTab {
    pub url: String,
    /// The redacted output, or the reason why it cannot be shown.
    pub text: String,
    pub is_truncated: bool,
    /// The output is that of the whole suite run, because the Python tool keeps none for a single case.
    pub is_from_suite_run: bool,
}

impl ConsoleTab {
    /// Returns the path of the run if it has console output, or that of its suite run if only that has.
    pub fn find_owner<'a>(folder: &RunsFolder, path: &'a str, suite_run: Option<&'a str>) -> Option<&'a str> {
        if has_file(folder, path, CONSOLE_LOG) {
            return Some(path);
        }
        suite_run.filter(|suite_run| has_file(folder, suite_run, CONSOLE_LOG))
    }

    /// Reads the console output of `owner`, to show on the page of the run at `path`.
    pub fn read(folder: &RunsFolder, path: &str, owner: &str) -> Self {
        let text = read_redacted(folder, owner, CONSOLE_LOG).unwrap_or_else(|error| error.to_string());
        Self {
            url: urls::file(owner, CONSOLE_LOG),
            text: format::tail(&text, MAX_CONSOLE_BYTES).to_owned(),
            is_truncated: text.len() > MAX_CONSOLE_BYTES,
            is_from_suite_run: owner != path,
        }
    }
}

/// Returns the texts that a case has, each with the locale key of its label.
pub(crate) fn case_texts(case: &Case) -> impl Iterator<Item = (&'static str, &str)> {
    let texts = [
        ("phase.preconditions", &case.preconditions),
        ("fact.case_steps", &case.steps),
        ("fact.expected", &case.expected_result),
        ("phase.postconditions", &case.postconditions),
    ];
    texts.into_iter().filter_map(|(key, text)| Some((key, text.as_deref()?)))
}

pub(crate) struct DetailsTab {
    pub error_count: usize,
    /// The names of the files in the run's folder, followed by those in `log/`.
    pub files: Vec<String>,
    /// The redacted `meta.json`, if the run has one.
    pub meta: Option<String>,
}

impl DetailsTab {
    pub fn new(folder: &RunsFolder, path: &str, opened: &OpenedRun) -> Self {
        let mut files = list_files(folder, path, "");
        files.extend(list_files(folder, path, "log/"));
        Self {
            error_count: opened.events.iter().filter(|event| is_error(event) && !is_low_level(event)).count(),
            files,
            meta: read_redacted(folder, path, META_FILE).ok(),
        }
    }
}

/// Lists the files in one subfolder of a run, sorted and without hidden files and lock files.
fn list_files(folder: &RunsFolder, path: &str, subfolder: &str) -> Vec<String> {
    let Ok(dir) = folder.resolve(path) else { return Vec::new() };
    let Ok(entries) = dir.join(subfolder).read_dir() else { return Vec::new() };
    let mut names: Vec<_> = entries
        .flatten()
        .filter_map(|entry| Some(format!("{subfolder}{}", entry.file_name().to_str()?)))
        .collect();
    let files = RunFiles::new(&dir);
    names.retain(|name| !name.starts_with('.') && !name.ends_with(".lock") && files.has(name));
    names.sort();
    names
}

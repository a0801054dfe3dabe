//! What is derived from a suite run's log: its files, its lines on the terminal, and the summary.

use std::collections::HashMap;
use std::fs::File;
use std::io::Write;
use std::path::{Path, PathBuf};
use std::sync::{Mutex, PoisonError};
use std::time::Instant;

use events::{Basis, Body, CaseResult, FailureKind, Slot, Status, SuiteRun, write_whole};
use query::printable;
use runner::{RunnerError, SuiteRunWriter};

use super::Arguments;
use crate::error::report_write_error;
use crate::sinks::SuiteReport;
use crate::terminal::{ConsoleLog, counted, wording};
use config::warn_once;

pub(super) struct Reports {
    log: ConsoleLog,
    is_quiet: bool,
    html: Option<SuiteReport>,
    /// What tells each planned result from the others.
    names: HashMap<Slot, String>,
    pace: Mutex<Pace>,
}

/// Writing the files takes time in proportion to the suite's size. They are written again only after a
/// multiple of that time, so that all the writing together stays a small share of the run.
struct Pace {
    not_before: Instant,
    is_behind: bool,
}

const PAUSE_FOR_EACH_WRITE: u32 = 20;

fn view_command(dir: &Path) -> String {
    format!("harmonyrun view {}", export::shell_argument(dir))
}

impl Reports {
    pub fn new(
        batch: &SuiteRunWriter,
        loaded: &config::LoadedConfig,
        writes_html: bool,
        is_quiet: bool,
    ) -> Self {
        let suite = batch.fold();
        Self {
            names: suite.results.iter().map(|result| (result.planned.case.slot(), result.name())).collect(),
            pace: Mutex::new(Pace { not_before: Instant::now(), is_behind: false }),
            log: ConsoleLog::in_folder(Some(&batch.dir)),
            is_quiet,
            html: writes_html.then(|| SuiteReport::start(&batch.dir, loaded)),
        }
    }

    fn keep_files_current(&self, batch: &SuiteRunWriter, latest: &Body) {
        let mut pace = self.pace.lock().unwrap_or_else(PoisonError::into_inner);
        pace.is_behind |= !matches!(latest, Body::CaseAssigned(_));
        let (began, is_the_end) = (Instant::now(), matches!(latest, Body::SuiteFinished(_)));
        if !pace.is_behind || (began < pace.not_before && !is_the_end) {
            return;
        }
        for (path, error) in tokio::task::block_in_place(|| write_files(&batch.fold(), &batch.dir)) {
            if is_the_end {
                report_write_error(path.display(), error);
            } else {
                warn_once(format!("cannot write {}: {error}", path.display()));
            }
        }
        *pace =
            Pace { not_before: Instant::now() + began.elapsed() * PAUSE_FOR_EACH_WRITE, is_behind: false };
        self.html.iter().for_each(SuiteReport::update);
    }

    pub fn update(&self, batch: &SuiteRunWriter) {
        let Some(event) = batch.last_event() else { return };
        self.keep_files_current(batch, &event.body);
        let line = match &event.body {
            Body::SuiteStarted(started) => {
                let name = printable(started.name.as_deref().unwrap_or(""));
                format!(
                    "{name}: {} on {}. Follow it with: {}",
                    counted(started.cases.len(), "case"),
                    started.devices.join(", "),
                    view_command(&batch.dir)
                )
            }
            Body::DeviceRetired(retired) => {
                format!("{} is out of the pool: {}", retired.device, printable(&retired.reason))
            }
            Body::CaseFinished(attempt) => {
                let name = self.names.get(&attempt.slot).unwrap_or(&attempt.slot.case_id);
                let again = if attempt.attempt > 1 {
                    format!(", attempt {}", attempt.attempt)
                } else {
                    String::new()
                };
                let place = attempt
                    .device
                    .as_ref()
                    .map(|serial| format!(" ({serial}, {}{again})", wording::seconds(attempt.duration_ms)));
                let why = attempt
                    .reason
                    .as_deref()
                    .filter(|_| attempt.status != Status::Passed || attempt.healed.is_some())
                    .map(|reason| format!(": {}", printable(reason)));
                format!(
                    "{:<7} {}{}{}",
                    wording::status(attempt.status).for_stderr(),
                    printable(name),
                    place.unwrap_or_default(),
                    why.unwrap_or_default()
                )
            }
            _ => return,
        };
        if self.is_quiet { self.log.keep(&line) } else { self.log.print_stderr(&line) }
    }
}

/// Returns the files that could not be written. They can be made again from the log, so that stops no case.
fn write_files(suite: &SuiteRun, dir: &Path) -> Vec<(PathBuf, std::io::Error)> {
    let whole_dir = std::path::absolute(dir).unwrap_or_else(|_| dir.to_owned());
    let files = [
        ("report.json", format!("{:#}\n", export::report_json(suite, &whole_dir))),
        ("meta.json", format!("{:#}\n", export::suite_meta_json(suite, &whole_dir))),
        ("junit.xml", export::junit([suite])),
    ];
    let files = files.into_iter().map(|(name, text)| (dir.join(name), text));
    files.filter_map(|(path, text)| write_whole(&path, text).err().map(|error| (path, error))).collect()
}

/// Whose fault a result is, as far as its kind says.
fn heading(result: &CaseResult) -> &'static str {
    match (result.status(), result.last().and_then(|last| last.failure_kind)) {
        (Some(Status::Failed), Some(FailureKind::StepLimit | FailureKind::Stuck | FailureKind::Timeout)) => {
            "The agent reached no verdict"
        }
        (Some(Status::Failed), _) => "Failed",
        (_, Some(FailureKind::Unconfirmed)) => {
            "Unconfirmed: nothing showed that they pass or fail. For a replay, --heal asks the model"
        }
        (Some(Status::Error), _) => {
            "Errors of the phone, the model or the set-up, which say nothing about the app"
        }
        _ if result.healed().is_some() => {
            "Healed: the old recording stays in use until you accept the change"
        }
        (Some(Status::Passed), _) => "Flaky: passed on a retry",
        _ => "Not finished; --resume runs these",
    }
}

fn open_to_add(path: &Path) -> std::io::Result<File> {
    path.parent().map(std::fs::create_dir_all).transpose()?;
    File::options().create(true).append(true).open(path)
}

/// A path that cannot be written is better found before the night's work than after it. An
/// earlier command's JUnit file must not pass for that of one which is killed.
pub(super) fn prepare_files(arguments: &Arguments) -> Result<(), RunnerError> {
    for path in arguments.summary.iter().chain(&arguments.junit) {
        let emptied =
            |_| if Some(path) == arguments.junit.as_ref() { std::fs::write(path, "") } else { Ok(()) };
        open_to_add(path)
            .and_then(emptied)
            .map_err(|error| RunnerError::invalid(format!("cannot write {}: {error}", path.display())))?;
    }
    Ok(())
}

/// Says how many passes nothing but the model has confirmed.
fn unchecked_passes(suite: &SuiteRun) -> Option<String> {
    let attempts = suite.results.iter().filter_map(CaseResult::last);
    let count = attempts.filter(|attempt| attempt.pass_basis == Some(Basis::Model)).count();
    (count > 0).then(|| {
        format!(
            "\n{} passed with a checkpoint that rests on the model's word alone. To have one checked, quote a text in it.",
            counted(count, "case")
        )
    })
}

pub(super) fn close(suite_runs: &[(PathBuf, SuiteRun)], arguments: &Arguments) {
    const MOST_LISTED: usize = 50;
    let mut markdown = String::new();
    for (dir, suite) in suite_runs {
        let log = ConsoleLog::in_folder(Some(dir));
        let mut groups: Vec<(&str, Vec<&CaseResult>)> = Vec::new();
        for result in suite.results_to_look_at() {
            match groups.iter_mut().find(|(title, _)| *title == heading(result)) {
                Some((_, results)) => results.push(result),
                None => groups.push((heading(result), vec![result])),
            }
        }
        for (title, results) in groups {
            log.print_stdout(&format!("\n{title}:"));
            for result in results.iter().take(MOST_LISTED) {
                let kind = result
                    .last()
                    .and_then(|last| last.failure_kind)
                    .map(|kind| format!(" ({kind})"))
                    .unwrap_or_default();
                let line =
                    format!("{} {}{kind}", result.name(), result.planned.title.as_deref().unwrap_or(""));
                log.print_stdout(&format!(
                    "  {}{}",
                    printable(&line),
                    result.why().map(|why| format!("\n    {}", printable(why))).unwrap_or_default()
                ));
                if let Some(healed) = result.last().filter(|last| last.healed.is_some()) {
                    let run = export::shell_argument(&dir.join("cases").join(&healed.folder));
                    log.print_stdout(&format!("    harmonyrun review {run} --accept"));
                }
            }
            if results.len() > MOST_LISTED {
                log.print_stdout(&format!("  and {} more", results.len() - MOST_LISTED));
            }
        }
        unchecked_passes(suite).iter().for_each(|remark| log.print_stdout(remark));
        let stopped = suite
            .finished
            .as_ref()
            .and_then(|finished| finished.reason.as_ref())
            .map(|reason| format!(" {reason}"))
            .unwrap_or_default();
        let totals = format!(
            "{}, {}",
            wording::seconds(suite.duration_ms()),
            wording::usage(&suite.totals) + &wording::saving(suite.saved_tokens())
        );
        let name = printable(suite.started.name.as_deref().unwrap_or(""));
        log.print_stdout(&format!(
            "\n{} {name}: {}.{stopped}\n{totals}\nSee it with: {}",
            wording::status(suite.verdict()),
            suite.counts_in_words(),
            view_command(dir)
        ));
        markdown += &(export::markdown_summary(suite, &totals, &view_command(dir)) + "\n");
    }
    let junit =
        arguments.junit.as_ref().map(|path| (path, export::junit(suite_runs.iter().map(|(_, suite)| suite))));
    for (path, text) in arguments.summary.as_ref().map(|path| (path, markdown)).into_iter().chain(junit) {
        if let Err(error) = open_to_add(path).and_then(|mut file| file.write_all(text.as_bytes())) {
            report_write_error(path.display(), error);
        }
    }
}

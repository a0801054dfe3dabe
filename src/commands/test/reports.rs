//! What is derived from a suite run's log: its files, its lines on the terminal, and the summary.

use std::collections::BTreeMap;
use std::fs::File;
use std::io::Write;
use std::path::{Path, PathBuf};

use agent::suite::Batch;
use agent::write_whole;
use events::{Body, CaseResult, FailureKind, Mask, Status, SuiteRun};
use migrations::SuiteFolder;
use store::printable;

use super::{Arguments, Test};
use crate::failure::{Failure, Outcome};
use crate::sinks::SuiteReport;
use crate::terminal::{ConsoleLog, counted, warn_once, wording};

pub(super) struct Reports {
    pub labels: BTreeMap<String, String>,
    log: ConsoleLog,
    is_quiet: bool,
    html: Option<SuiteReport>,
}

fn view_command(dir: &Path) -> String {
    format!("harmonyrun view {}", export::shell_argument(dir))
}

impl Reports {
    pub fn new(batch: &Batch, test: &Test) -> Self {
        Self {
            labels: batch.fold().started.labels,
            log: ConsoleLog::in_folder(Some(&batch.dir)),
            is_quiet: test.is_quiet,
            html: test.arguments.recording.html.then(|| SuiteReport::start(&batch.dir, test.loaded)),
        }
    }

    pub fn update(&self, batch: &Batch) {
        let Some(event) = batch.last_event().filter(|event| !matches!(event.body, Body::CaseAssigned(_)))
        else {
            return;
        };
        let suite = batch.fold();
        tokio::task::block_in_place(|| write_files(&suite, &batch.dir));
        self.html.iter().for_each(SuiteReport::update);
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
                let name = suite
                    .results
                    .iter()
                    .find(|result| result.planned.case.slot() == attempt.slot)
                    .map(CaseResult::name)
                    .unwrap_or_default();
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
                    printable(&name),
                    place.unwrap_or_default(),
                    why.unwrap_or_default()
                )
            }
            _ => return,
        };
        if self.is_quiet { self.log.keep(&line) } else { self.log.tell(&line) }
    }
}

/// They can be made again from the log, so a failure to write one stops no case.
fn write_files(suite: &SuiteRun, dir: &Path) {
    let whole_dir = std::path::absolute(dir).unwrap_or_else(|_| dir.to_owned());
    let files = [
        ("report.json", format!("{:#}\n", export::report_json(suite, &whole_dir))),
        ("meta.json", format!("{:#}\n", export::suite_meta_json(suite, &whole_dir))),
        ("junit.xml", export::junit([suite])),
    ];
    for (name, text) in files {
        if let Err(error) = write_whole(&dir.join(name), text) {
            warn_once(format!("cannot write {}: {error}", dir.join(name).display()));
        }
    }
}

/// Whose fault a result is, as far as its kind says.
fn heading(result: &CaseResult) -> &'static str {
    match (result.status(), result.last().and_then(|last| last.failure_kind)) {
        (Some(Status::Failed), Some(FailureKind::StepLimit | FailureKind::Stuck | FailureKind::Timeout)) => {
            "The agent reached no verdict"
        }
        (Some(Status::Failed), _) => "Failed",
        (_, Some(FailureKind::Unconfirmed)) => "Not confirmed by their recordings; --heal asks the model",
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
pub(super) fn prepare_files(arguments: &Arguments) -> Outcome<()> {
    for path in arguments.summary.iter().chain(&arguments.junit) {
        let emptied =
            |_| if Some(path) == arguments.junit.as_ref() { std::fs::write(path, "") } else { Ok(()) };
        open_to_add(path)
            .and_then(emptied)
            .map_err(|error| Failure::usage(format!("cannot write {}: {error}", path.display())))?;
    }
    Ok(())
}

/// A password is known only once its case has been read back, and these files go to CI.
pub(super) fn without_passwords((dir, suite): (PathBuf, SuiteRun)) -> (PathBuf, SuiteRun) {
    let (masked, passwords) = SuiteFolder::masked_summary(&dir, &Mask::default(), |_, _| {});
    if passwords.is_empty() {
        return (dir, suite);
    }
    write_files(&masked, &dir);
    (dir, masked)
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
            log.say(&format!("\n{title}:"));
            for result in results.iter().take(MOST_LISTED) {
                let kind = result
                    .last()
                    .and_then(|last| last.failure_kind)
                    .map(|kind| format!(" ({kind})"))
                    .unwrap_or_default();
                let line =
                    format!("{} {}{kind}", result.name(), result.planned.title.as_deref().unwrap_or(""));
                log.say(&format!(
                    "  {}{}",
                    printable(&line),
                    result.why().map(|why| format!("\n    {}", printable(why))).unwrap_or_default()
                ));
                if let Some(healed) = result.last().filter(|last| last.healed.is_some()) {
                    let run = export::shell_argument(&dir.join("cases").join(&healed.folder));
                    log.say(&format!("    harmonyrun review {run} --accept"));
                }
            }
            if results.len() > MOST_LISTED {
                log.say(&format!("  and {} more", results.len() - MOST_LISTED));
            }
        }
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
        log.say(&format!(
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
            warn_once(format!("cannot write {}: {error}", path.display()));
        }
    }
}

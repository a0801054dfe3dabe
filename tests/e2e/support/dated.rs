//! Creates runs and suite runs of a past day, under the names that the program would have given them.

use std::path::{Path, PathBuf};

use chrono::{TimeDelta, TimeZone, Utc};
use events::{
    Body, Case, LogWriter, NoteAdded, PlannedCase, Redactor, RunStarted, Status, SuiteFinished, SuiteStarted,
    Timestamp,
};

use super::native;

const SUITE: &str = "shop";

/// Returns the midnight that is `day` days after 1 January 2025.
pub fn start_of_day(day: u32) -> Timestamp {
    Utc.with_ymd_and_hms(2025, 1, 1, 0, 0, 0).unwrap() + TimeDelta::days(day.into())
}

/// Describes a run or suite run to be written. `number` must be unique in a test, and below 1,440.
#[derive(Clone, Copy, Debug)]
pub struct Dated {
    pub number: u32,
    pub day: u32,
}

impl Dated {
    fn started_at(self) -> Timestamp {
        start_of_day(self.day) + TimeDelta::minutes(self.number.into())
    }

    pub fn name(self) -> String {
        format!("{}_{:08x}", self.started_at().format("%Y%m%d_%H%M%S"), self.number)
    }

    fn backdate(self, dir: PathBuf) -> PathBuf {
        native::shift(&dir, TimeDelta::seconds((self.started_at() - Utc::now()).num_seconds()));
        dir
    }

    /// Returns the first event of the run. Its goal is `Goal` and the number.
    pub fn started(self) -> RunStarted {
        started(&self.number.to_string())
    }

    /// Writes a passed run of one step into `folder`, and returns its own folder.
    pub fn run(self, folder: &Path) -> PathBuf {
        self.run_from(folder, self.started())
    }

    pub fn run_from(self, folder: &Path, started: RunStarted) -> PathBuf {
        let dir = folder.join(self.name());
        write_run(&dir, started, Status::Passed);
        self.backdate(dir)
    }

    pub fn suite_run_dir(self, folder: &Path) -> PathBuf {
        folder.join(SUITE).join(format!("test_{}", self.name()))
    }

    /// Writes a suite run in which `cart` passed and `pay` ended in error, and returns its folder.
    pub fn suite_run(self, folder: &Path) -> PathBuf {
        let dir = self.suite_run_dir(folder);
        let log = begin_suite_log(&dir);
        add_attempt(&dir, "cart", self.number, Status::Passed);
        add_attempt(&dir, "pay", self.number, Status::Error);
        finish_suite_log(log);
        self.backdate(dir)
    }
}

fn started(name: &str) -> RunStarted {
    RunStarted { run_uid: format!("uid-{name}"), goal: Some(format!("Goal {name}")), ..RunStarted::default() }
}

fn write_run(dir: &Path, started: RunStarted, status: Status) {
    let mut log = native::begin(dir, started);
    native::step(&mut log, 1, 100, Some(0.5));
    native::finish(log, status);
}

fn case(id: &str, attempt: Option<u32>) -> Case {
    Case { suite_id: Some(SUITE.to_owned()), case_id: id.to_owned(), attempt, ..Case::default() }
}

/// Starts or resumes the suite run in `dir`. It is running until the writer is dropped.
pub fn begin_suite_log(dir: &Path) -> LogWriter {
    let cases = ["cart", "pay"].map(|id| PlannedCase { title: None, case: case(id, None) }).to_vec();
    let started = SuiteStarted { suite_id: SUITE.to_owned(), cases, ..SuiteStarted::default() };
    let mut log = LogWriter::open(&dir.join("suite.jsonl"), Redactor::default()).unwrap();
    log.append(None, Body::SuiteStarted(Box::new(started))).unwrap();
    log
}

pub fn finish_suite_log(mut log: LogWriter) {
    log.append(None, Body::SuiteFinished(SuiteFinished::default())).unwrap();
}

/// Adds the next attempt at a case to the suite run in `dir`, and returns the attempt's folder.
pub fn add_attempt(dir: &Path, case_id: &str, number: u32, status: Status) -> PathBuf {
    let cases = dir.join("cases");
    let children = cases.read_dir().into_iter().flatten().flatten();
    let earlier = children.filter(|child| child.file_name().to_string_lossy().starts_with(case_id)).count();
    let name = format!("{case_id}_{number:08x}");
    let case = Some(case(case_id, Some(earlier as u32 + 1)));
    write_run(&cases.join(&name), RunStarted { case, ..started(&name) }, status);
    cases.join(name)
}

/// Resumes the suite run in `dir` now, with one more attempt at `pay`, and returns that attempt's folder.
pub fn resume(dir: &Path, number: u32, status: Status) -> PathBuf {
    let log = begin_suite_log(dir);
    let attempt = add_attempt(dir, "pay", number, status);
    finish_suite_log(log);
    runs::journal::record_change(dir);
    attempt
}

/// Adds a note to the run in `dir`, as the viewer does.
pub fn review(dir: &Path, note: NoteAdded) {
    runs::open_redacted_run(dir, &Redactor::default()).add_note(dir, None, note).unwrap();
}

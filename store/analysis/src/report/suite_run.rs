//! Reports on one suite run, and on two suite runs.

use std::collections::HashMap;
use std::path::{Path, PathBuf};

use events::{CaseFinished, Redactor, Status, SuiteRun, Timestamp, Totals};
use runs::{SuiteRunFolder, is_run, layout};
use serde::Serialize;

use super::run::{RunDiagnosis, StoredRun};
use crate::{Cause, Change, ChangedCase, NearbySuiteRuns, changes_between};

/// Only this many failure groups get an example, because diagnosing one may read its whole suite run again.
const MAX_EXAMPLES: usize = 10;

/// A suite run's verdict and totals.
#[derive(Debug, Serialize)]
pub struct SuiteRunSummary {
    pub(super) path: String,
    suite_id: String,
    pub(super) name: Option<String>,
    pub(super) status: Status,
    /// The counts are in words, such as `3 passed, 1 failed`.
    pub(super) counts: String,
    started_at: Option<Timestamp>,
    duration_ms: Option<f64>,
    totals: Totals,
}

/// The cases of a suite run that failed with the same cause.
#[derive(Debug, Serialize)]
pub struct FailureGroup {
    pub(super) count: usize,
    pub(super) cases: Vec<String>,
    /// This is true if the previous suite run had no such failure, and `None` if there is no previous suite
    /// run.
    pub(super) is_new: Option<bool>,
    pub(super) cause: Cause,
    /// The example is the group's first case.
    pub(super) example: Option<RunDiagnosis>,
}

/// The answer of `show` for a suite run.
#[derive(Debug, Serialize)]
pub struct SuiteRunReport {
    #[serde(flatten)]
    pub(super) summary: SuiteRunSummary,
    pub(super) failure_groups: Vec<FailureGroup>,
}

/// A [`ChangedCase`] that owns its data.
#[derive(Debug, Serialize)]
pub struct CaseChange {
    pub(super) change: Change,
    pub(super) case: String,
    title: Option<String>,
    pub(super) before: Option<CaseFinished>,
    pub(super) after: Option<CaseFinished>,
}

/// The answer of `compare` for two suite runs.
#[derive(Debug, Serialize)]
pub struct SuiteRunComparison {
    pub(super) before: SuiteRunSummary,
    pub(super) after: SuiteRunSummary,
    pub(super) changes: Vec<CaseChange>,
}

impl SuiteRunReport {
    pub(super) fn read(dir: &Path, secrets: &Redactor) -> Self {
        let stored = StoredSuiteRun::open(dir, secrets);
        let summary = stored.summary();
        let nearby = NearbySuiteRuns::of(dir);
        let previous = nearby.previous().map(|dir| StoredSuiteRun::open(dir, secrets));
        let mut failure_groups = Vec::new();
        for (cause, cases) in Cause::group(stored.failures) {
            let example_dir = &cases[0].dir;
            let has_example = failure_groups.len() < MAX_EXAMPLES && is_run(example_dir);
            let example =
                has_example.then(|| StoredRun::open(example_dir, secrets).diagnose(Some(&nearby), secrets));
            failure_groups.push(FailureGroup {
                count: cases.len(),
                cases: cases.into_iter().map(|case| case.name).collect(),
                is_new: previous
                    .as_ref()
                    .map(|previous| previous.failures.iter().all(|(known, _)| *known != cause)),
                cause,
                example,
            });
        }
        Self { summary, failure_groups }
    }
}

impl SuiteRunComparison {
    pub(super) fn read(dirs: [PathBuf; 2], secrets: &Redactor) -> Self {
        let mut both = dirs.map(|dir| StoredSuiteRun::open(&dir, secrets));
        both.sort_by_key(|stored| stored.suite_run.started_at);
        let [before, after] = both;
        let to_owned = |ChangedCase { change, case, title, before, after }| CaseChange {
            change,
            case,
            title: title.map(str::to_owned),
            before: before.cloned(),
            after: after.cloned(),
        };
        let changes =
            changes_between(&before.suite_run, &after.suite_run).into_iter().map(to_owned).collect();
        Self { before: before.summary(), after: after.summary(), changes }
    }
}

/// An opened suite run, with its folder and the cause of each case that failed or ended in error.
struct StoredSuiteRun {
    dir: PathBuf,
    suite_run: SuiteRun,
    failures: Vec<(Cause, FailedCase)>,
}

struct FailedCase {
    name: String,
    /// This is the folder of the attempt that decided the case.
    dir: PathBuf,
}

impl StoredSuiteRun {
    fn open(dir: &Path, secrets: &Redactor) -> Self {
        let mut causes = HashMap::new();
        let (suite_run, _) = SuiteRunFolder::redacted_summary(dir, secrets, |folder, opened| {
            if let Some(cause) = Cause::of(opened) {
                causes.insert(folder.to_owned(), cause);
            }
        });
        let mut failures = Vec::new();
        for result in suite_run.results_to_look_at() {
            if let Some(attempt) = result.last()
                && let Some(cause) = causes.remove(&attempt.folder).or_else(|| Cause::of_summary(attempt))
            {
                failures.push((
                    cause,
                    FailedCase { name: result.name(), dir: layout::case_dir(dir, &attempt.folder) },
                ));
            }
        }
        Self { dir: dir.to_owned(), suite_run, failures }
    }

    fn summary(&self) -> SuiteRunSummary {
        let suite_run = &self.suite_run;
        SuiteRunSummary {
            path: self.dir.to_string_lossy().into_owned(),
            suite_id: suite_run.started.suite_id.clone(),
            name: suite_run.started.name.clone(),
            status: suite_run.verdict(),
            counts: suite_run.counts_in_words(),
            started_at: suite_run.started_at,
            duration_ms: suite_run.duration_ms(),
            totals: suite_run.totals,
        }
    }
}

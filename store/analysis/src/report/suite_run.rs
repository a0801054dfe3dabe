//! Reports on one suite run, and on two suite runs.

use std::collections::HashMap;

use events::{CaseFinished, Redactor, Status, SuiteRun, Timestamp, Totals};
use runs::{MediaChoice, OpenError, OpenResultExt, RunId, RunSelection, RunStore, SuiteRunFolder};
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
    pub(super) fn read(
        RunSelection { store, path, .. }: &RunSelection,
        secrets: &Redactor,
    ) -> Result<Self, OpenError> {
        let store = store.as_ref();
        let stored = StoredSuiteRun::open(store, path, secrets)?;
        let summary = stored.summary();
        let groups = Cause::group(stored.failures);
        let examples = groups.iter().take(MAX_EXAMPLES);
        let case_ids: Vec<_> = examples.map(|(_, cases)| cases[0].case_id.as_str()).collect();
        let nearby = NearbySuiteRuns::search(store, path, &case_ids, !groups.is_empty())?;
        let previous = match nearby.previous() {
            Some(id) => StoredSuiteRun::open(store, id, secrets).optional()?,
            None => None,
        };
        let mut failure_groups = Vec::new();
        for (cause, cases) in groups {
            let mut example = None;
            if failure_groups.len() < MAX_EXAMPLES
                && let Some(run) = StoredRun::open(store, &cases[0].run, secrets).optional()?
            {
                example = Some(run.diagnose(&nearby, secrets)?);
            }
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
        Ok(Self { summary, failure_groups })
    }
}

impl SuiteRunComparison {
    pub(super) fn read(suite_runs: [&RunSelection; 2], secrets: &Redactor) -> Result<Self, OpenError> {
        let [one, other] =
            suite_runs.map(|named| StoredSuiteRun::open(named.store.as_ref(), &named.path, secrets));
        let mut both = [one?, other?];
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
        Ok(Self { before: before.summary(), after: after.summary(), changes })
    }
}

/// An opened suite run, with its address and the cause of each case that failed or ended in error.
struct StoredSuiteRun {
    address: String,
    suite_run: SuiteRun,
    failures: Vec<(Cause, FailedCase)>,
}

struct FailedCase {
    name: String,
    case_id: String,
    /// This is the attempt that decided the case.
    run: RunId,
}

impl StoredSuiteRun {
    fn open(store: &dyn RunStore, id: &RunId, secrets: &Redactor) -> Result<Self, OpenError> {
        let dir = store.fetch(id, MediaChoice::None)?;
        let mut causes = HashMap::new();
        let (suite_run, _) = SuiteRunFolder::redacted_summary(&dir, secrets, |folder, opened| {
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
                    FailedCase {
                        name: result.name(),
                        case_id: attempt.slot.case_id.clone(),
                        run: id.case_path(&attempt.folder),
                    },
                ));
            }
        }
        Ok(Self { address: store.address_of(id), suite_run, failures })
    }

    fn summary(&self) -> SuiteRunSummary {
        let suite_run = &self.suite_run;
        SuiteRunSummary {
            path: self.address.clone(),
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

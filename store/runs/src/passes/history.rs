//! Finds a suite's earlier runs without the index, and without reading the runs of other suites.

use std::cmp::Reverse;
use std::collections::HashMap;
use std::path::{Path, PathBuf};
use std::sync::OnceLock;

use events::{Body, CaseFinished, Redactor, Status, Timestamp, is_in_the_future};
use rayon::prelude::*;

use super::PassSearch;
use crate::layout::{CASES_FOLDER, SUITE_LOG, SUITE_RUN_PREFIX, TRACE_LOG};
use crate::start_time::{first_event, last_time};
use crate::{RunId, SuiteRunFolder, folder_name, is_run, is_suite_run, open, time_to_order_by};

/// This many of the latest single runs are checked for replays of a case.
pub(super) const MAX_SINGLE_RUNS: usize = 100;
/// This many of a folder's suite runs, the last by name, are checked to find out which suite the folder holds.
const MAX_SAMPLED_SUITE_RUNS: usize = 32;
/// The usual duration of a case comes from this many of its suite's latest runs.
const SUITE_RUNS_FOR_DURATIONS: usize = 10;

/// The places in a root where the earlier runs of a suite may be.
#[derive(Default)]
pub struct RootHistory {
    root: PathBuf,
    /// Each of these folders is searched only for the suite that it is named after.
    named_folders: Vec<RunId>,
    /// These suite runs are not in a folder that is named after their suite, so they may belong to any suite.
    moved_suite_runs: Vec<RunId>,
    /// These are the latest single runs of cases, each with the id of its suite.
    single_runs: Vec<(String, RunId)>,
}

impl RootHistory {
    /// Lists `root`, and reads the first line of one suite log in each folder, to notice a renamed folder.
    ///
    /// Unless `confined_to` is empty, only that child of the root is read. A missing root has no history.
    pub fn of(root: &Path, confined_to: &RunId) -> Self {
        let mut history = Self { root: root.to_owned(), ..Self::default() };
        let children: Vec<_> = if confined_to.is_empty() {
            child_folders(root, confined_to).collect()
        } else {
            vec![confined_to.clone()]
        };
        let (mut single_runs, folders): (Vec<_>, Vec<_>) =
            children.into_iter().partition(is_named_as_single_run);
        for folder in folders {
            let dir = root.join(&folder);
            if dir.join(SUITE_LOG).is_file() {
                history.moved_suite_runs.push(folder);
            } else if is_run(&dir) {
                single_runs.push(folder);
            } else {
                // A suite's folder may have been moved into another folder, such as `archive/`.
                for nested in history.add_suite_runs_in(&folder) {
                    history.add_suite_runs_in(&nested);
                }
            }
        }
        // The names only select the runs to read. Their recorded times order them later.
        if single_runs.len() > MAX_SINGLE_RUNS {
            single_runs.select_nth_unstable_by(MAX_SINGLE_RUNS, |left, right| {
                right.time_in_name().cmp(&left.time_in_name())
            });
            single_runs.truncate(MAX_SINGLE_RUNS);
        }
        let with_suite_id = |id: RunId| match first_event(&root.join(&id), TRACE_LOG)?.body {
            Body::RunStarted(started) => Some((started.case?.suite_id?, id)),
            _ => None,
        };
        history.single_runs = single_runs.into_iter().filter_map(with_suite_id).collect();
        history
    }

    /// Adds the suite runs that are directly in `folder`, and returns its children that may hold further ones.
    fn add_suite_runs_in(&mut self, folder: &RunId) -> Vec<RunId> {
        let (mut suite_runs, nested): (Vec<RunId>, Vec<RunId>) =
            child_folders(&self.root, folder).partition(|child| {
                child.time_in_name().is_some() || self.root.join(child).join(SUITE_LOG).is_file()
            });
        suite_runs.sort_unstable();
        let suite_id_of = |child: &RunId| match first_event(&self.root.join(child), SUITE_LOG)?.body {
            Body::SuiteStarted(started) => Some(started.suite_id),
            _ => None,
        };
        let suite_id = suite_runs.iter().rev().take(MAX_SAMPLED_SUITE_RUNS).find_map(suite_id_of);
        if suite_id.is_none_or(|suite_id| is_named_after(folder, &suite_id)) {
            self.named_folders.push(folder.clone());
        } else {
            self.moved_suite_runs.extend(suite_runs);
        }
        nested
    }

    /// Lists the runs of one suite. It reads only the first or the last line of each log.
    pub fn of_suite(&self, suite_id: &str) -> SuiteHistory {
        let own_folders = self.named_folders.iter().filter(|folder| is_named_after(folder, suite_id));
        let suite_runs = own_folders
            .flat_map(|folder| child_folders(&self.root, folder))
            .chain(self.moved_suite_runs.iter().cloned())
            .filter(|id| self.root.join(id).join(SUITE_LOG).is_file());
        let single_runs = self.single_runs.iter().filter(|(suite, _)| suite == suite_id);
        let ids: Vec<_> =
            suite_runs.map(|id| (id, true)).chain(single_runs.map(|(_, id)| (id.clone(), false))).collect();
        let entry = |(id, is_suite_run): (RunId, bool)| {
            let dir = self.root.join(&id);
            let last_line_at = if is_suite_run { last_time(&dir.join(SUITE_LOG)) } else { None };
            let last_active_at =
                last_line_at.filter(|time| !is_in_the_future(*time)).or_else(|| time_to_order_by(&dir));
            HistoryEntry { id, is_suite_run, last_active_at, passes: OnceLock::new() }
        };
        let mut entries: Vec<_> = ids.into_par_iter().map(entry).collect();
        entries.sort_by(|left, right| {
            right.last_active_at.cmp(&left.last_active_at).then_with(|| left.id.cmp(&right.id))
        });
        SuiteHistory { root: self.root.clone(), suite_id: suite_id.to_owned(), entries }
    }
}

/// The earlier runs of one suite. Each is read once, when a search first reaches it.
pub struct SuiteHistory {
    pub(super) root: PathBuf,
    suite_id: String,
    /// The newest entry is first.
    pub(super) entries: Vec<HistoryEntry>,
}

/// A suite run, or a single run of one case.
pub(super) struct HistoryEntry {
    id: RunId,
    is_suite_run: bool,
    /// No pass in the entry began after this time. A suite run's start would not do, because it can be resumed.
    pub last_active_at: Option<Timestamp>,
    /// The attempts that passed, by the id of their case.
    pub passes: OnceLock<HashMap<String, Vec<PassedAttempt>>>,
}

/// An attempt that passed, before its own files and reviews have been read.
pub(super) struct PassedAttempt {
    pub run_id: RunId,
    pub is_in_suite_run: bool,
    pub is_healed: bool,
    /// The attempt is known to be a replay that needed no healing.
    pub is_plain_replay: bool,
}

impl PassedAttempt {
    pub fn of(run_id: RunId, is_in_suite_run: bool, attempt: &CaseFinished) -> Option<Self> {
        let is_healed = attempt.healed.is_some();
        let is_plain_replay = attempt.saved_tokens.is_some() && !is_healed;
        (attempt.status == Status::Passed).then_some(Self {
            run_id,
            is_in_suite_run,
            is_healed,
            is_plain_replay,
        })
    }
}

impl SuiteHistory {
    /// Starts a search among the passes of one case.
    pub fn passes_of<'a>(&'a self, case_id: &'a str) -> PassSearch<'a> {
        PassSearch::new(self, case_id)
    }

    pub(super) fn passed_attempts<'a>(&self, entry: &'a HistoryEntry, case_id: &str) -> &'a [PassedAttempt] {
        let passes = entry.passes.get_or_init(|| {
            let attempts = if entry.is_suite_run {
                self.read_suite_run(&entry.id)
            } else {
                self.read_single_run(&entry.id).into_iter().collect()
            };
            let mut by_case = HashMap::<_, Vec<_>>::new();
            for (case_id, attempt) in attempts {
                by_case.entry(case_id).or_default().push(attempt);
            }
            by_case
        });
        passes.get(case_id).map_or(&[], Vec::as_slice)
    }

    /// Returns the run `id` with the id of its case, if it is a pass of a case of this suite.
    pub(super) fn read_single_run(&self, id: &RunId) -> Option<(String, PassedAttempt)> {
        let run = open::open(&self.root.join(id), None, &Redactor::default()).run;
        let case = run.started.case.as_ref().filter(|case| case.suite_id.as_ref() == Some(&self.suite_id))?;
        Some((
            case.case_id.clone(),
            PassedAttempt::of(id.clone(), false, &CaseFinished::of(id.name(), &run))?,
        ))
    }

    fn read_suite_run(&self, id: &RunId) -> Vec<(String, PassedAttempt)> {
        let summary = SuiteRunFolder::unredacted_summary(&self.root.join(id));
        if summary.started.suite_id != self.suite_id {
            return Vec::new();
        }
        let mut ended: HashMap<_, _> = (summary.results.into_iter().flat_map(|result| result.attempts))
            .filter(|attempt| !matches!(attempt.status, Status::Running | Status::Interrupted))
            .map(|attempt| (attempt.folder.clone(), attempt))
            .collect();
        let cases = id.join(CASES_FOLDER);
        let passed = child_folders(&self.root, &cases).filter_map(|case| {
            // The suite's log does not know a renamed folder, or a case that ended just before a crash.
            let attempt = ended.remove(case.name()).unwrap_or_else(|| {
                CaseFinished::of(
                    case.name(),
                    &open::open(&self.root.join(&case), None, &Redactor::default()).run,
                )
            });
            let passed = PassedAttempt::of(case, true, &attempt)?;
            Some((attempt.slot.case_id, passed))
        });
        passed.collect()
    }
}

/// Returns each case's mean duration in milliseconds, over its passes and failures in the suite's latest runs.
///
/// It reads only the suite's own folder in `root`, and opens no case.
pub fn case_durations(root: &Path, suite_id: &str) -> HashMap<String, f64> {
    let folder = folder_name(suite_id).into();
    let mut dirs: Vec<_> =
        child_folders(root, &folder).map(|id| root.join(id)).filter(|dir| is_suite_run(dir)).collect();
    dirs.par_sort_by_cached_key(|dir| Reverse(time_to_order_by(dir)));
    let latest = (dirs.iter().map(|dir| SuiteRunFolder::unredacted_summary(dir)))
        .filter(|summary| summary.started.suite_id == suite_id)
        .take(SUITE_RUNS_FOR_DURATIONS);
    let mut samples = HashMap::<_, Vec<f64>>::new();
    for attempt in latest.flat_map(|summary| summary.results).flat_map(|result| result.attempts) {
        if let (Status::Passed | Status::Failed, Some(millis)) = (attempt.status, attempt.duration_ms) {
            samples.entry(attempt.slot.case_id).or_default().push(millis);
        }
    }
    samples.into_iter().map(|(id, millis)| (id, millis.iter().sum::<f64>() / millis.len() as f64)).collect()
}

/// Returns the visible folders in `parent`. Links are left out, as in every search for runs.
fn child_folders<'a>(root: &Path, parent: &'a RunId) -> impl Iterator<Item = RunId> + use<'a> {
    let children = root.join(parent).read_dir().into_iter().flatten().flatten();
    children
        .filter(|child| child.file_type().is_ok_and(|kind| kind.is_dir()))
        .filter_map(|child| child.file_name().into_string().ok())
        .filter(|name| !name.starts_with('.'))
        .map(move |name| parent.join(&name))
}

fn is_named_as_single_run(id: &RunId) -> bool {
    id.time_in_name().is_some() && !id.name().starts_with(SUITE_RUN_PREFIX)
}

/// Some file systems ignore case, so two suites whose ids differ only in case may share a folder.
fn is_named_after(folder: &RunId, suite_id: &str) -> bool {
    folder.name().to_lowercase() == folder_name(suite_id).to_lowercase()
}

//! Finds the previous suite run for `--resume` and `--rerun-failed`, and works out what is left to run.

use std::cmp::Reverse;
use std::collections::{BTreeSet, HashMap, HashSet};
use std::path::{Path, PathBuf};

use events::{
    Case, CaseFinished, CaseResult, PlannedCase, Redactor, SUITE_LOG, Status, SuiteRun, SuiteStarted,
    SuiteStatus,
};
use runs::{SuiteRunFolder, folder_name, is_suite_run, time_to_order_by};
use runtime::Passwords;

use crate::error::{Result, RunnerError};
use crate::plan::SuiteRequest;
use crate::suite::absolute_path_text;
use crate::{Suite, SuiteFile, SuiteOptions};

#[cfg(test)]
mod tests;

pub(crate) struct PreviousSuiteRun {
    pub dir: PathBuf,
    suite_run: SuiteRun,
}

/// Returns the suite file that a suite run was started from.
pub(crate) fn suite_file_of(suite_run: &Path) -> Result<PathBuf> {
    let file = SuiteRunFolder::unredacted_summary(suite_run).started.file.map(PathBuf::from);
    file.filter(|file| file.is_file()).ok_or_else(|| {
        RunnerError::invalid(format!("the suite file of {} cannot be found", suite_run.display()))
            .help("name the file as well")
    })
}

fn did_not_pass(result: &CaseResult) -> bool {
    !matches!(result.status(), Some(Status::Passed | Status::Skipped))
}

impl PreviousSuiteRun {
    /// Opens the suite's newest run among `named_runs`, or in the runs folder `root` if none are named.
    ///
    /// `shares_id` says that another file of the command has the same suite id. Only a run of `file` counts then.
    pub fn find(file: &SuiteFile, shares_id: bool, named_runs: &[PathBuf], root: &Path) -> Result<Self> {
        let id = &file.suite.id;
        let mut candidates = named_runs.to_vec();
        if named_runs.is_empty() {
            let entries = root.join(folder_name(id)).read_dir().into_iter().flatten().flatten();
            candidates.extend(entries.map(|entry| entry.path()).filter(|dir| is_suite_run(dir)));
        }
        candidates.sort_by_cached_key(|dir| Reverse(time_to_order_by(dir)));
        let path = absolute_path_text(&file.path);
        let newest = candidates.iter().find(|dir| {
            let started = SuiteRunFolder::unredacted_summary(dir).started;
            started.suite_id == *id && (!shares_id || started.file == path)
        });
        match newest {
            Some(dir) => Ok(Self::open(dir)),
            None if named_runs.is_empty() => {
                Err(RunnerError::invalid(format!("{} has no run of the suite {id}", root.display())))
            }
            None => Err(RunnerError::invalid(format!("none of the given suite runs is a run of {id}"))),
        }
    }

    fn open(dir: &Path) -> Self {
        let names = SuiteRunFolder::case_names(dir);
        let folder = SuiteRunFolder::open(dir, &Redactor::default());
        let runs: Vec<_> = names.iter().map(|name| folder.open_case(name).run).collect();
        let cases: Vec<_> = names.iter().map(String::as_str).zip(&runs).collect();
        Self { dir: dir.to_owned(), suite_run: folder.fold(&cases, &Redactor::default()) }
    }

    /// Returns the ids of the cases to plan: all of its cases for a resume, or else those that did not pass.
    pub fn case_ids_to_plan(&self, file: &SuiteFile, is_resume: bool) -> Result<BTreeSet<&String>> {
        let dir = self.dir.display();
        if is_resume && !self.dir.join(SUITE_LOG).is_file() {
            let message = format!("{dir} was written by the Python tool, and cannot be resumed");
            return Err(RunnerError::invalid(message).help("use --rerun-failed"));
        }
        if self.suite_run.status == SuiteStatus::Running {
            return Err(RunnerError::invalid(format!("{dir} is still running")));
        }
        let results = self.suite_run.results.iter().filter(|result| is_resume || did_not_pass(result));
        let ids: BTreeSet<_> = results.map(|result| &result.planned.case.case_id).collect();
        let current_cases = file.suite.records_by_id();
        if let Some(removed) = ids.iter().find(|id| !current_cases.contains_key(**id)) {
            let file = file.path.display();
            return Err(RunnerError::invalid(format!(
                "{dir} has the case {removed}, which {file} no longer has"
            )));
        }
        Ok(ids)
    }

    /// Narrows a rerun's plan, so that a case that failed on one of several phones runs only on that phone.
    pub fn restrict_to_failed_phones(&self, plan: Vec<PlannedCase>) -> Vec<PlannedCase> {
        let mut failed_phones = HashMap::<_, Vec<_>>::new();
        for result in self.suite_run.results.iter().filter(|result| did_not_pass(result)) {
            let case = &result.planned.case;
            failed_phones.entry(&case.case_id).or_default().push(&case.for_device);
        }
        let mut narrowed = Vec::new();
        let mut planned_slots = HashSet::new();
        for planned in plan {
            for &phone in failed_phones.get(&planned.case.case_id).into_iter().flatten() {
                let for_device = phone.clone().or(planned.case.for_device.clone());
                let case = Case { for_device, ..planned.case.clone() };
                if planned_slots.insert(case.slot()) {
                    narrowed.push(PlannedCase { case, title: planned.title.clone() });
                }
            }
        }
        narrowed
    }

    /// Changes `started` so that it continues this suite run, and returns the attempts that were made so far.
    ///
    /// The plan stays the same, but each case gets the text that `suite` has now.
    pub fn resume(self, suite: &Suite, started: &mut SuiteStarted) -> Vec<CaseFinished> {
        let current_cases = suite.records_by_id();
        let mut attempts = Vec::new();
        started.cases.clear();
        for result in self.suite_run.results {
            let PlannedCase { title, case: Case { case_id, repeat, for_device, .. } } = result.planned;
            if let Some(&current) = current_cases.get(&case_id) {
                started
                    .cases
                    .push(PlannedCase { title, case: Case { repeat, for_device, ..current.clone() } });
            }
            attempts.extend(result.attempts);
        }
        let earlier = self.suite_run.started;
        for (name, value) in earlier.labels {
            started.labels.entry(name).or_insert(value);
        }
        for serial in earlier.devices {
            if !started.devices.contains(&serial) {
                started.devices.push(serial);
            }
        }
        attempts
    }

    /// Returns the words of `suite` that this suite run recognised as passwords only when it typed them.
    pub fn typed_passwords(&self, suite: &Suite) -> Vec<String> {
        let current_cases = suite.records_by_id();
        let mut passwords = Vec::new();
        for result in &self.suite_run.results {
            let Some(current) = current_cases.get(&result.planned.case.case_id) else { continue };
            for (recorded_text, current_text) in result.planned.case.texts().zip(current.texts()) {
                passwords.extend(Passwords::redacted_in(recorded_text, current_text));
            }
        }
        passwords
    }
}

impl SuiteOptions {
    /// For `--resume`, fills in the options that the user did not give from the suite runs that are resumed.
    ///
    /// Otherwise a resumed run could use another phone, skip installing the build, or spend tokens on a replay.
    pub(crate) fn inherit_from_resumed_runs(&self, requests: &[SuiteRequest]) -> Self {
        let mut options = self.clone();
        if !self.resume {
            return options;
        }
        for previous in requests.iter().filter_map(|request| request.previous.as_ref()) {
            let started = &previous.suite_run.started;
            if self.serials.is_empty() {
                options.serials.extend(started.devices.clone());
            }
            if options.packages.is_empty() {
                options.packages = started.packages.iter().map(PathBuf::from).collect();
            }
            if !self.replay
                && let Some(heal) = started.heals_replays
            {
                options.replay = true;
                options.heal = heal;
            }
            if self.retries == 0 {
                options.retries = options.retries.max(started.retries.unwrap_or(0));
            }
        }
        options
    }
}

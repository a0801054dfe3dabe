//! Folding a suite run's events and its cases.

use std::collections::{HashMap, HashSet};

use super::run::millis_between;
use crate::string_enum;
use crate::{
    Body, Case, CaseAssigned, CaseFinished, DeviceRetired, Event, PlannedCase, Run, Status, SuiteFinished,
    SuiteStarted, Timestamp, Totals,
};

string_enum! {
    /// How far a suite run got. Its cases have the verdicts.
    SuiteStatus {
        Completed = "completed",
        Interrupted = "interrupted",
        Running = "running",
    }
}

/// One planned case, and the attempts at it in order.
#[derive(Clone, Debug)]
pub struct CaseResult {
    pub planned: PlannedCase,
    pub attempts: Vec<CaseFinished>,
}

impl CaseResult {
    /// The attempt whose verdict counts; `None` if the case never began. A failure stands until a
    /// retry judges the app again.
    pub fn last(&self) -> Option<&CaseFinished> {
        let latest = self.attempts.last()?;
        let failure = self.attempts.iter().rfind(|attempt| attempt.status == Status::Failed);
        failure.filter(|_| matches!(latest.status, Status::Error | Status::Interrupted)).or(Some(latest))
    }

    pub fn status(&self) -> Option<Status> {
        self.last().map(|attempt| attempt.status)
    }

    /// It passed only on a retry. An earlier `error` was the rig's, and does not count.
    pub fn is_flaky(&self) -> bool {
        self.status() == Some(Status::Passed)
            && self.attempts.iter().any(|attempt| attempt.status == Status::Failed)
    }

    pub fn healed(&self) -> Option<&str> {
        self.last()?.healed.as_deref()
    }

    /// Why it did not pass, or not at once, or not as recorded.
    pub fn why(&self) -> Option<&str> {
        let failure = || self.attempts.iter().rfind(|attempt| attempt.status == Status::Failed);
        let last = self.last().filter(|last| last.status != Status::Passed);
        self.healed().or_else(|| last.or_else(failure)?.reason.as_deref())
    }

    /// Its id, and what tells it from other results of the same case.
    pub fn name(&self) -> String {
        let case = &self.planned.case;
        let repeat = case.repeat.map(|repeat| format!(" #{repeat}")).unwrap_or_default();
        format!(
            "{}{repeat}{}",
            case.case_id,
            case.for_device.as_ref().map(|serial| format!(" on {serial}")).unwrap_or_default()
        )
    }
}

#[derive(Clone, Debug)]
pub struct SuiteRun {
    /// Its `cases` have moved to `results`.
    pub started: SuiteStarted,
    pub finished: Option<SuiteFinished>,
    pub status: SuiteStatus,
    pub started_at: Option<Timestamp>,
    pub last_event_at: Option<Timestamp>,
    /// In the order of the plan.
    pub results: Vec<CaseResult>,
    pub retired: Vec<DeviceRetired>,
    /// Over every attempt.
    pub totals: Totals,
}

impl SuiteRun {
    /// `cases` are the runs under `cases/`, by folder. Any that is not among them is known from `events`.
    pub fn fold(events: &[Event], cases: &[(&str, &Run)], is_live: bool) -> Self {
        let (mut plan, mut finished, mut retired, mut logged) = (None, None, Vec::new(), Vec::new());
        for event in events {
            match &event.body {
                Body::SuiteStarted(started) => (plan, finished, retired) = (Some(started), None, Vec::new()),
                Body::SuiteFinished(end) => finished = Some(end.clone()),
                Body::DeviceRetired(device) => retired.push(device.clone()),
                Body::CaseAssigned(assigned) => logged.push(unfinished(assigned)),
                Body::CaseFinished(attempt) => logged.push((**attempt).clone()),
                _ => {}
            }
        }
        logged
            .iter_mut()
            .filter(|attempt| attempt.status == Status::Running && !is_live)
            .for_each(|attempt| attempt.status = Status::Interrupted);
        let mut started = plan.map(|plan| (**plan).clone()).unwrap_or_default();
        let runs = || cases.iter().map(|(_, run)| *run);
        let results = results(std::mem::take(&mut started.cases), cases, logged);
        let attempts = || results.iter().flat_map(|result| &result.attempts);
        let mut totals = Totals::sum(attempts().filter_map(|attempt| attempt.totals));
        if attempts().any(|attempt| {
            attempt.totals.is_none()
                && matches!(attempt.status, Status::Passed | Status::Failed | Status::Error)
        }) {
            totals = Totals { usage: crate::Usage::default(), cost_usd: None, ..totals };
        }
        let own_times = || events.iter().map(|event| event.ts);
        Self {
            status: match &finished {
                Some(end) if !end.aborted => SuiteStatus::Completed,
                None if is_live || runs().any(|run| run.status() == Status::Running) => SuiteStatus::Running,
                _ => SuiteStatus::Interrupted,
            },
            started_at: own_times().min().or(runs().filter_map(Run::started_at).min()),
            last_event_at: own_times().chain(runs().filter_map(Run::last_event_at)).max(),
            started,
            finished,
            retired,
            totals,
            results,
        }
    }

    /// Cases whose last attempt ended so.
    pub fn count(&self, status: Status) -> usize {
        self.results.iter().filter(|result| result.status() == Some(status)).count()
    }

    pub fn not_run(&self) -> usize {
        self.results.iter().filter(|result| result.attempts.is_empty()).count()
    }

    pub fn flaky(&self) -> usize {
        self.results.iter().filter(|result| result.is_flaky()).count()
    }

    pub fn healed(&self) -> usize {
        self.results.iter().filter(|result| result.healed().is_some()).count()
    }

    /// By its replays; `None` if none is known to have saved any.
    pub fn saved_tokens(&self) -> Option<i64> {
        self.results.iter().filter_map(|result| result.last()?.saved_tokens).reduce(i64::saturating_add)
    }

    /// Such as `3 passed (1 flaky), 1 failed`.
    pub fn counts_in_words(&self) -> String {
        let remarks =
            [(self.flaky(), "flaky"), (self.healed(), "healed")].into_iter().filter(|(count, _)| *count > 0);
        let remarks: Vec<_> = remarks.map(|(count, word)| format!("{count} {word}")).collect();
        let remarks = if remarks.is_empty() { String::new() } else { format!(" ({})", remarks.join(", ")) };
        let others = Status::ALL[1..]
            .iter()
            .map(|status| (self.count(*status), status.as_str()))
            .chain([(self.not_run(), "not run")]);
        let others = others
            .filter(|(count, _)| *count > 0)
            .map(|(count, word)| format!(", {count} {}", if word == "error" { "in error" } else { word }));
        format!("{} passed{remarks}{}", self.count(Status::Passed), others.collect::<String>())
    }

    /// All but the plain passes and the skips, the worst first.
    pub fn results_to_look_at(&self) -> Vec<&CaseResult> {
        let rank = |result: &CaseResult| match result.status() {
            Some(Status::Failed) => Some(0),
            Some(Status::Error) => Some(1),
            Some(Status::Passed | Status::Skipped) => {
                (result.is_flaky() || result.healed().is_some()).then_some(2)
            }
            _ => Some(3),
        };
        let mut results: Vec<_> = self.results.iter().filter(|result| rank(result).is_some()).collect();
        results.sort_by_key(|result| rank(result));
        results
    }

    /// Passed cases as a share of those not skipped, from 0 to 1.
    pub fn pass_rate(&self) -> Option<f64> {
        let counted = self.results.len() - self.count(Status::Skipped);
        (counted > 0).then(|| self.count(Status::Passed) as f64 / counted as f64)
    }

    /// The worst that can be said of it so far.
    pub fn verdict(&self) -> Status {
        match self.status {
            SuiteStatus::Running => Status::Running,
            _ if self.count(Status::Failed) > 0 => Status::Failed,
            _ if self.count(Status::Error) > 0 => Status::Error,
            SuiteStatus::Interrupted => Status::Interrupted,
            _ if self.count(Status::Interrupted) > 0 || self.not_run() > 0 => Status::Interrupted,
            _ if self.count(Status::Passed) == 0 => Status::Skipped,
            _ => Status::Passed,
        }
    }

    pub fn duration_ms(&self) -> Option<f64> {
        Some(millis_between(self.started_at?, self.last_event_at?))
    }
}

fn unfinished(assigned: &CaseAssigned) -> CaseFinished {
    let CaseAssigned { folder, slot, attempt, device } = assigned.clone();
    CaseFinished {
        slot,
        attempt,
        device: Some(device),
        status: Status::Running,
        ..CaseFinished::of(&folder, &Run::default())
    }
}

fn results(plan: Vec<PlannedCase>, cases: &[(&str, &Run)], logged: Vec<CaseFinished>) -> Vec<CaseResult> {
    let mut positions: HashMap<_, _> =
        plan.iter().enumerate().map(|(position, planned)| (planned.case.slot(), position)).collect();
    let mut results: Vec<_> =
        plan.into_iter().map(|planned| CaseResult { planned, attempts: Vec::new() }).collect();
    let logged_by_folder: HashMap<_, _> =
        logged.iter().map(|attempt| (attempt.folder.as_str(), attempt)).collect();
    let from_folders = cases.iter().map(|(folder, run)| {
        let mut attempt = CaseFinished::of(folder, run);
        // A run that was cut off before its first line, or cannot be read, does not know its case.
        if let Some(known) = logged_by_folder.get(folder).filter(|_| run.started.case.is_none()) {
            (attempt.slot, attempt.attempt) = (known.slot.clone(), known.attempt);
        }
        (attempt, Some(*run))
    });
    let mut known: HashSet<_> = cases.iter().map(|(folder, _)| *folder).collect();
    let from_log = logged
        .iter()
        .rev()
        .filter(|attempt| known.insert(&attempt.folder))
        .map(|attempt| (attempt.clone(), None));
    for (attempt, run) in from_folders.chain(from_log) {
        let position = *positions.entry(attempt.slot.clone()).or_insert_with(|| {
            let case = run
                .and_then(|run| run.started.case.clone())
                .unwrap_or_else(|| Case { case_id: attempt.slot.case_id.clone(), ..Case::default() });
            results.push(CaseResult {
                planned: PlannedCase { title: run.and_then(|run| run.started.goal.clone()), case },
                attempts: Vec::new(),
            });
            results.len() - 1
        });
        results[position].attempts.push(attempt);
    }
    results.iter_mut().for_each(|result| result.attempts.sort_by_key(|attempt| attempt.attempt));
    results
}

//! Folding a suite run's events and its cases.

use std::collections::{HashMap, HashSet};

use super::run::millis_between;
use crate::vocabulary::words;
use crate::{Body, Event, PlannedCase, Run, Status, SuiteFinished, SuiteStarted, Timestamp, Totals};

words! {
    /// How far a suite run got. Its cases have the verdicts.
    SuiteStatus {
        Completed = "completed",
        Interrupted = "interrupted",
        Running = "running",
    }
}

#[derive(Clone, Debug)]
pub struct SuiteRun {
    pub started: SuiteStarted,
    pub finished: Option<SuiteFinished>,
    pub status: SuiteStatus,
    pub started_at: Option<Timestamp>,
    pub last_event_at: Option<Timestamp>,
    /// For each of the cases given to the fold, whether no later attempt replaces it.
    pub is_final: Vec<bool>,
    /// Planned cases that have no run.
    pub not_run: Vec<PlannedCase>,
    /// Over every attempt.
    pub totals: Totals,
    final_statuses: Vec<Status>,
}

impl SuiteRun {
    pub fn fold(events: &[Event], cases: &[&Run], is_live: bool) -> Self {
        let (mut started, mut finished) = (SuiteStarted::default(), None);
        for event in events {
            match &event.body {
                Body::SuiteStarted(plan) => (started, finished) = ((**plan).clone(), None),
                Body::SuiteFinished(end) => finished = Some(end.clone()),
                _ => {}
            }
        }
        let status = match &finished {
            Some(end) if !end.aborted => SuiteStatus::Completed,
            None if is_live || cases.iter().any(|run| run.status() == Status::Running) => {
                SuiteStatus::Running
            }
            _ => SuiteStatus::Interrupted,
        };
        let is_final = final_attempts(cases);
        let ran: HashSet<_> =
            cases.iter().filter_map(|run| Some(&run.started.case.as_ref()?.case_id)).collect();
        let own_times = || events.iter().map(|event| event.ts);
        Self {
            status,
            finished,
            started_at: own_times().min().or(cases.iter().filter_map(|run| run.started_at()).min()),
            last_event_at: own_times().chain(cases.iter().filter_map(|run| run.last_event_at())).max(),
            not_run: started.cases.iter().filter(|case| !ran.contains(&case.case_id)).cloned().collect(),
            totals: Totals::of(cases.iter().flat_map(|run| run.parts()).flat_map(|step| &step.llm_calls)),
            final_statuses: cases
                .iter()
                .zip(&is_final)
                .filter(|(_, is_final)| **is_final)
                .map(|(run, _)| run.status())
                .collect(),
            is_final,
            started,
        }
    }

    /// Final attempts that ended so.
    pub fn count(&self, status: Status) -> usize {
        self.final_statuses.iter().filter(|other| **other == status).count()
    }

    pub fn total(&self) -> usize {
        self.final_statuses.len() + self.not_run.len()
    }

    /// Passed cases as a share of those not skipped, from 0 to 1.
    pub fn pass_rate(&self) -> Option<f64> {
        let counted = self.total() - self.count(Status::Skipped);
        (counted > 0).then(|| self.count(Status::Passed) as f64 / counted as f64)
    }

    /// The worst that can be said of it so far.
    pub fn verdict(&self) -> Status {
        match self.status {
            SuiteStatus::Running => Status::Running,
            _ if self.count(Status::Failed) > 0 => Status::Failed,
            _ if self.count(Status::Error) > 0 => Status::Error,
            SuiteStatus::Interrupted => Status::Interrupted,
            _ if self.count(Status::Interrupted) > 0 || !self.not_run.is_empty() => Status::Interrupted,
            _ if self.count(Status::Passed) == 0 => Status::Skipped,
            _ => Status::Passed,
        }
    }

    pub fn duration_ms(&self) -> Option<f64> {
        Some(millis_between(self.started_at?, self.last_event_at?))
    }
}

fn final_attempts(cases: &[&Run]) -> Vec<bool> {
    let attempts = || {
        cases.iter().map(|run| {
            run.started
                .case
                .as_ref()
                .map(|case| ((&case.case_id, case.repeat.unwrap_or(1)), case.attempt.unwrap_or(1)))
        })
    };
    let mut last = HashMap::new();
    for (case, attempt) in attempts().flatten() {
        let highest = last.entry(case).or_insert(attempt);
        *highest = attempt.max(*highest);
    }
    attempts().map(|attempt| attempt.is_none_or(|(case, attempt)| last[&case] == attempt)).collect()
}

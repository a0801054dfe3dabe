//! The cases that still need a result, and the rules for which phone runs them and when they are retried.

use std::cmp::Reverse;
use std::collections::HashMap;

use events::{CaseFinished, FailureKind, PlannedCase, RunFinished, Status};

use super::phone::{PhoneState, PoolPhone};
use crate::SuiteRunWriter;
use crate::plan::CaseIndex;
use crate::suite::Requirements;

/// Free retries are limited, so that a case that crashes phones cannot retire the whole pool.
const MAX_FREE_RETRIES: u32 = 2;

#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum CaseState {
    Waiting,
    Running,
    Done,
}

/// One planned result. With `--repeat` or `--each-device`, a case is queued several times.
pub(super) struct QueuedCase {
    pub index: CaseIndex,
    pub planned: PlannedCase,
    pub state: CaseState,
    /// The number of the latest attempt, or 0 before the first.
    pub attempts: u32,
    /// This is true once an attempt has ended without being interrupted.
    pub has_result: bool,
    requires: Requirements,
    retries_left: u32,
    free_retries_used: u32,
    /// The serials of the phones on which the case had a device error or a set-up error.
    failed_phones: Vec<String>,
}

impl QueuedCase {
    /// Returns the cases of a suite run that must still run. A resumed run skips those that passed, were skipped,
    /// or failed and have no retries left.
    pub fn remaining(suite: usize, writer: &SuiteRunWriter, retries: u32) -> Vec<Self> {
        let cases = &writer.suite.cases;
        let positions: HashMap<_, _> =
            cases.iter().enumerate().map(|(position, case)| (&case.plan.id, position)).collect();
        let mut queue = Vec::new();
        for result in writer.fold().results {
            let failures =
                result.attempts.iter().filter(|attempt| attempt.status == Status::Failed).count() as u32;
            let status = result.status();
            let is_final_failure = status == Some(Status::Failed) && failures > retries;
            if is_final_failure || matches!(status, Some(Status::Passed | Status::Skipped)) {
                continue;
            }
            let Some(&case) = positions.get(&result.planned.case.case_id) else { continue };
            let mut requires = cases[case].requires.clone();
            requires.serial = requires.serial.or(writer.default_serial.clone());
            queue.push(Self {
                index: CaseIndex { suite, case },
                state: CaseState::Waiting,
                attempts: result.attempts.last().map_or(0, |last| last.attempt),
                has_result: matches!(status, Some(Status::Failed | Status::Error)),
                requires,
                retries_left: retries.saturating_sub(failures),
                free_retries_used: 0,
                failed_phones: Vec::new(),
                planned: result.planned,
            });
        }
        queue
    }

    /// Sorts the queue so that the phones finish together: first the cases that only some phones can run, then the
    /// longest. A case with no history counts as the longest.
    pub fn sort_for_several_phones(queue: &mut [Self], durations: &HashMap<(String, String), f64>) {
        queue.sort_by_cached_key(|queued| {
            let case = &queued.planned.case;
            let millis = durations.get(&(case.suite_id.clone().unwrap_or_default(), case.case_id.clone()));
            let runs_anywhere = queued.requires == Requirements::default();
            (runs_anywhere, Reverse(millis.map_or(u64::MAX, |millis| *millis as u64)))
        });
    }

    fn accepts_serial(&self, serial: &str) -> bool {
        let required = self.planned.case.for_device.as_ref().or(self.requires.serial.as_ref());
        required.is_none_or(|required| required == serial)
    }

    /// Returns true if the phone is known to meet the case's requirements.
    pub fn can_run_on(&self, phone: &PoolPhone) -> bool {
        let Some(facts) = &phone.facts else { return false };
        self.accepts_serial(&facts.serial) && self.requires.unmet_by(facts).is_none()
    }

    /// Returns the result for a waiting case that no phone can run, or `None` if a phone may still run it.
    ///
    /// The case is skipped only if every phone is known to be unsuitable. If a suitable phone was lost, or a phone
    /// never answered, the result is an error.
    pub fn result_if_no_phone(&self, phones: &[PoolPhone]) -> Option<RunFinished> {
        if self.state != CaseState::Waiting {
            return None;
        }
        let mut unmet_requirement = None;
        let mut lost_phone = None;
        for phone in phones.iter().filter(|phone| self.accepts_serial(&phone.serial)) {
            if let Some(unmet) = phone.facts.as_ref().and_then(|facts| self.requires.unmet_by(facts)) {
                unmet_requirement = Some(unmet);
                continue;
            }
            let reason = match &phone.state {
                PhoneState::Preparing | PhoneState::Ready { .. } => return None,
                PhoneState::Released => "",
                PhoneState::Retired { reason } => reason,
            };
            lost_phone = Some(format!("{} was given up: {reason}", phone.serial));
        }
        let cause = match (lost_phone, unmet_requirement) {
            (Some(lost), _) => lost,
            (None, Some(unmet)) => {
                return Some(RunFinished::new(Status::Skipped, Some(format!("It needs {unmet}."))));
            }
            (None, None) => "Its phone is not in the pool.".to_owned(),
        };
        Some(RunFinished::failure(FailureKind::Device, Some(format!("No phone was left for it. {cause}"))))
    }

    fn is_unreliable(&self, phone: &PoolPhone) -> bool {
        self.failed_phones.contains(&phone.serial) || phone.keeps_failing_setup(self.index.suite)
    }

    fn has_reliable_phone(&self, phones: &[PoolPhone]) -> bool {
        phones.iter().any(|phone| phone.is_ready() && self.can_run_on(phone) && !self.is_unreliable(phone))
    }

    /// Returns true if the case should wait for another phone, because `phone` has had errors and another has not.
    pub fn prefers_another_phone(&self, phone: &PoolPhone, phones: &[PoolPhone]) -> bool {
        self.is_unreliable(phone) && self.has_reliable_phone(phones)
    }

    /// Takes note of a finished attempt, and returns true if the case gets another one.
    ///
    /// A retry is free if the phone was lost, or if the set-up failed and another phone is available.
    pub fn finish_attempt(&mut self, attempt: &CaseFinished, phones: &[PoolPhone]) -> bool {
        self.state = CaseState::Waiting;
        self.has_result |= attempt.status != Status::Interrupted;
        let is_device_error = attempt.failure_kind == Some(FailureKind::Device);
        let is_setup_error = attempt.failure_kind == Some(FailureKind::Setup);
        if is_device_error || is_setup_error {
            self.failed_phones.extend(attempt.device.clone());
        }
        let is_free = is_device_error || (is_setup_error && self.has_reliable_phone(phones));
        match attempt.status {
            Status::Error if is_free && self.free_retries_used < MAX_FREE_RETRIES => {
                self.free_retries_used += 1
            }
            Status::Failed | Status::Error if self.retries_left > 0 => self.retries_left -= 1,
            Status::Interrupted => {}
            _ => return false,
        }
        true
    }
}

//! What the pool knows of each phone, and of each verdict that is still wanted.

use std::any::Any;
use std::collections::{HashMap, HashSet};

use device::DeviceFacts;
use events::{CaseFinished, FailureKind, PlannedCase, RunFinished, Status};

use crate::{Requirements, SuiteRunWriter};

/// A case that brings phones down must not take the whole pool with it.
const MOST_HANDOVERS: u32 = 2;
/// One case can be at fault itself; this many in a row point to the phone.
pub(super) const CASES_THAT_BLAME_A_PHONE: usize = 2;

pub(super) struct Phone {
    pub serial: String,
    pub state: PhoneState,
    /// Every slot before this one is done, or does not fit the phone.
    pub first_slot: usize,
    /// The slots of its latest attempts, for as long as each ended in an error of the phone.
    pub lost_in_a_row: HashSet<usize>,
    /// Likewise for errors of the set-up, by suite run: it may lack only one suite's app.
    pub not_set_up_in_a_row: HashMap<usize, HashSet<usize>>,
}

pub(super) enum PhoneState {
    Preparing {
        facts: Option<DeviceFacts>,
    },
    Ready {
        facts: DeviceFacts,
        is_busy: bool,
        _reservation: Box<dyn Any + Send>,
    },
    /// It has no facts if it never answered, and no trouble if it was merely not needed.
    Gone {
        facts: Option<DeviceFacts>,
        trouble: Option<String>,
    },
}

impl Phone {
    pub fn new(serial: String) -> Self {
        Self {
            serial,
            state: PhoneState::Preparing { facts: None },
            first_slot: 0,
            lost_in_a_row: HashSet::new(),
            not_set_up_in_a_row: HashMap::new(),
        }
    }

    pub fn is_busy(&self) -> bool {
        matches!(self.state, PhoneState::Ready { is_busy: true, .. })
    }

    pub fn set_busy(&mut self, now: bool) {
        if let PhoneState::Ready { is_busy, .. } = &mut self.state {
            *is_busy = now;
        }
    }

    fn facts(&self) -> Option<&DeviceFacts> {
        match &self.state {
            PhoneState::Ready { facts, .. } => Some(facts),
            PhoneState::Preparing { facts } | PhoneState::Gone { facts, .. } => facts.as_ref(),
        }
    }

    pub fn note(&mut self, batch: usize, slot: usize, kind: Option<FailureKind>) {
        let streaks = [
            (&mut self.lost_in_a_row, FailureKind::Device),
            (self.not_set_up_in_a_row.entry(batch).or_default(), FailureKind::Setup),
        ];
        for (streak, of_kind) in streaks {
            if kind == Some(of_kind) {
                streak.insert(slot);
            } else {
                streak.clear()
            }
        }
    }

    pub fn release(&mut self) {
        self.state = PhoneState::Gone { facts: self.facts().cloned(), trouble: None };
    }

    pub fn retire(&mut self, trouble: String) {
        self.state = PhoneState::Gone { facts: self.facts().cloned(), trouble: Some(trouble) };
    }
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum SlotState {
    Waiting,
    Running,
    Done,
}

pub(super) struct Slot {
    pub batch: usize,
    pub case: usize,
    pub planned: PlannedCase,
    pub state: SlotState,
    /// The number of its latest attempt.
    pub attempts: u32,
    pub has_a_result: bool,
    requires: Requirements,
    retries_left: u32,
    handovers: u32,
    /// The phones on which it ended in an error of the phone or the set-up.
    let_down_by: Vec<String>,
}

impl Slot {
    /// All of a new suite run. Of a resumed one, those with no verdict on the app, or retries left.
    pub fn still_to_do(position: usize, batch: &SuiteRunWriter, retries: u32) -> Vec<Self> {
        let positions: HashMap<_, _> =
            batch.suite.cases.iter().enumerate().map(|(position, case)| (&case.plan.id, position)).collect();
        let slots = batch.fold().results.into_iter().filter_map(|result| {
            let failures =
                result.attempts.iter().filter(|attempt| attempt.status == Status::Failed).count() as u32;
            let status = result.status();
            if matches!(status, Some(Status::Passed | Status::Skipped))
                || (status == Some(Status::Failed) && failures > retries)
            {
                return None;
            }
            let case = *positions.get(&result.planned.case.case_id)?;
            let mut requires = batch.suite.cases[case].requires.clone();
            requires.serial = requires.serial.or(batch.own_phone.clone());
            Some(Self {
                batch: position,
                case,
                state: SlotState::Waiting,
                attempts: result.attempts.last().map_or(0, |last| last.attempt),
                has_a_result: matches!(status, Some(Status::Failed | Status::Error)),
                requires,
                let_down_by: Vec::new(),
                retries_left: retries.saturating_sub(failures),
                handovers: 0,
                planned: result.planned,
            })
        });
        slots.collect()
    }

    /// Cases that only some phones can take go first, then the longest, so that the phones finish
    /// together. A case with no history could be the longest of all.
    pub fn sort_for_a_pool(slots: &mut [Self], durations: &HashMap<(String, String), f64>) {
        slots.sort_by_cached_key(|slot| {
            let case = &slot.planned.case;
            let millis = durations.get(&(case.suite_id.clone().unwrap_or_default(), case.case_id.clone()));
            (
                slot.requires == Requirements::default(),
                std::cmp::Reverse(millis.map_or(u64::MAX, |millis| *millis as u64)),
            )
        });
    }

    fn may_go_to(&self, serial: &str) -> bool {
        self.planned
            .case
            .for_device
            .as_ref()
            .or(self.requires.serial.as_ref())
            .is_none_or(|own| own == serial)
    }

    pub fn fits(&self, phone: &DeviceFacts) -> bool {
        self.may_go_to(&phone.serial) && self.requires.unmet_by(phone).is_none()
    }

    /// `None` while a phone may still take it. It is skipped only if every phone is known not to
    /// fit: one that did not answer might have.
    pub fn fate_without_a_phone(&self, phones: &[Phone]) -> Option<RunFinished> {
        if self.state != SlotState::Waiting {
            return None;
        }
        let (mut unmet, mut lost) = (None, None);
        for phone in phones.iter().filter(|phone| self.may_go_to(&phone.serial)) {
            match (phone.facts().and_then(|facts| self.requires.unmet_by(facts)), &phone.state) {
                (Some(need), _) => unmet = Some(need),
                (None, PhoneState::Gone { trouble, .. }) => {
                    lost =
                        Some(format!("{} was given up: {}", phone.serial, trouble.as_deref().unwrap_or("")))
                }
                (None, _) => return None,
            }
        }
        Some(match (lost, unmet) {
            (None, Some(need)) => RunFinished::new(Status::Skipped, Some(format!("It needs {need}."))),
            (lost, _) => {
                let why = lost.unwrap_or_else(|| "Its phone is not in the pool.".to_owned());
                RunFinished::failure(FailureKind::Device, Some(format!("No phone was left for it. {why}")))
            }
        })
    }

    fn distrusts(&self, phone: &Phone) -> bool {
        self.let_down_by.contains(&phone.serial)
            || phone
                .not_set_up_in_a_row
                .get(&self.batch)
                .is_some_and(|slots| slots.len() >= CASES_THAT_BLAME_A_PHONE)
    }

    fn has_a_trusted_phone(&self, phones: &[Phone]) -> bool {
        phones.iter().any(|phone| {
            matches!(&phone.state, PhoneState::Ready { facts, .. } if self.fits(facts))
                && !self.distrusts(phone)
        })
    }

    pub fn would_rather_wait_than_go_to(&self, phone: &Phone, phones: &[Phone]) -> bool {
        self.distrusts(phone) && self.has_a_trusted_phone(phones)
    }

    /// A phone that is lost, or cannot set a case up while another might, costs it none of its retries.
    pub fn goes_again_after(&mut self, attempt: &CaseFinished, phones: &[Phone]) -> bool {
        if matches!(attempt.failure_kind, Some(FailureKind::Device | FailureKind::Setup)) {
            self.let_down_by.extend(attempt.device.clone());
        }
        let is_handed_over = attempt.failure_kind == Some(FailureKind::Device)
            || (attempt.failure_kind == Some(FailureKind::Setup) && self.has_a_trusted_phone(phones));
        match attempt.status {
            Status::Error if is_handed_over && self.handovers < MOST_HANDOVERS => self.handovers += 1,
            Status::Failed | Status::Error if self.retries_left > 0 => self.retries_left -= 1,
            Status::Interrupted => {}
            _ => return false,
        }
        true
    }
}

//! Giving cases to phones. One loop owns all the state; the work on each phone is a task that
//! reports back to it.

mod limits;
mod state;

use std::any::Any;
use std::collections::{HashMap, HashSet};
use std::path::PathBuf;
use std::sync::Arc;

use async_trait::async_trait;
use device::DeviceFacts;
use events::{
    Body, Case, CaseAssigned, CaseFinished, DeviceRetired, FailureKind, Mask, Origin, Run, RunFinished,
    RunStarted, Status, SuiteFinished, Totals, WriteError,
};
pub use limits::{Limits, reached};
use state::{CASES_THAT_BLAME_A_PHONE, Phone, PhoneState, Slot, SlotState};
use tokio::task::JoinSet;
use tokio::time::Instant;
use tokio_util::sync::CancellationToken;

use super::SuiteRunWriter;
use runs::folder_name;
use runtime::SuitePasswords;

/// A model that has answered nothing, in this many cases, is not worth setting up the rest for.
const CASES_THAT_BLAME_THE_MODEL: usize = 3;

/// What the pool needs of the program around it.
#[async_trait]
pub trait CaseExecutor: Send + Sync {
    /// Waits for the phone to be free, and makes it ready. The error says why it cannot be used.
    async fn prepare(&self, serial: &str) -> Result<Prepared, String>;
    /// What is known of a phone before it is prepared, so that no case waits for one that cannot take it.
    fn facts(&self, serial: &str) -> Option<DeviceFacts>;
    /// Whether a phone that was prepared is still ours. One whose lease has ended is prepared again.
    fn holds(&self, serial: &str) -> bool;
    async fn is_connected(&self, serial: &str) -> bool;
    async fn perform(&self, assignment: Assignment, serial: &str, cancel: &CancellationToken) -> Run;
    fn record_without_phone(&self, assignment: Assignment, finished: RunFinished) -> Run;
    /// After each event of a suite run's log. `batch` is at `position` among the pool's.
    fn logged(&self, position: usize, batch: &SuiteRunWriter);
    /// The passwords of all the cases, which grow as cases type them.
    fn passwords(&self) -> &SuitePasswords;
    /// Returns a mask for every secret and password that is known so far.
    fn mask(&self) -> Mask;
}

pub struct Prepared {
    pub facts: Box<DeviceFacts>,
    /// Keeps other processes off the phone until it is dropped.
    pub reservation: Box<dyn Any + Send>,
}

pub struct Assignment {
    /// The position of its suite run among the pool's, and of the case in that suite.
    pub batch: usize,
    pub case: usize,
    pub dir: PathBuf,
    pub started: RunStarted,
}

enum Report {
    Prepared { phone: usize, outcome: Result<Prepared, String> },
    Performed { phone: usize, slot: usize, attempt: Box<CaseFinished>, is_connected: bool },
}

pub struct Pool {
    rig: Arc<dyn CaseExecutor>,
    pub batches: Vec<SuiteRunWriter>,
    limits: Limits,
    slots: Vec<Slot>,
    /// For each suite run, how many of its slots are not done.
    unfinished: Vec<usize>,
    phones: Vec<Phone>,
    tasks: JoinSet<Report>,
    spent: Totals,
    /// The slots that have met an error of the model.
    unanswered: HashSet<usize>,
    /// A phone has come or gone, so some waiting cases may have no phone left.
    have_phones_changed: bool,
    /// How many passwords were known at the start, and how many have been looked for in the suites' texts.
    stated_passwords: usize,
    checked_passwords: usize,
    /// Why no more cases are begun.
    stop_reason: Option<String>,
}

impl Pool {
    /// `durations` are those of earlier runs, by suite and case. With one phone the file's order
    /// is kept, since nothing would be gained by another.
    pub fn new(
        rig: Arc<dyn CaseExecutor>,
        batches: Vec<SuiteRunWriter>,
        serials: Vec<String>,
        limits: Limits,
        durations: &HashMap<(String, String), f64>,
    ) -> Self {
        let mut slots: Vec<_> = batches
            .iter()
            .enumerate()
            .flat_map(|(position, batch)| Slot::still_to_do(position, batch, limits.retries))
            .collect();
        if serials.len() > 1 {
            Slot::sort_for_a_pool(&mut slots, durations);
        }
        let unfinished = (0..batches.len())
            .map(|position| slots.iter().filter(|slot| slot.batch == position).count())
            .collect();
        let phones = serials.into_iter().map(Phone::new).collect();
        let stated_passwords = rig.passwords().values().len();
        Self {
            rig,
            have_phones_changed: true,
            stated_passwords,
            checked_passwords: stated_passwords,
            batches,
            limits,
            slots,
            unfinished,
            phones,
            tasks: JoinSet::new(),
            spent: Totals::default(),
            unanswered: HashSet::new(),
            stop_reason: None,
        }
    }

    /// Every suite run gets its last line, whatever stops it. Only a log that cannot be written is an error.
    pub async fn run(&mut self, interrupt: &CancellationToken) -> Result<(), WriteError> {
        let cancel = interrupt.child_token();
        let outcome = self.dispatch(&cancel).await;
        // The phones that are at work get their settings back even so.
        cancel.cancel();
        while self.phones.iter().any(Phone::is_busy) {
            match self.tasks.join_next().await {
                Some(Ok(Report::Performed { phone, .. })) => self.phones[phone].set_busy(false),
                Some(Ok(Report::Prepared { .. })) => {}
                _ => break,
            }
        }
        self.tasks.shutdown().await;
        // A case that ran beside the one that typed a password may have recorded it too.
        if self.rig.passwords().values().len() > self.stated_passwords {
            self.redact()?;
        }
        outcome
    }

    fn redact(&mut self) -> Result<(), WriteError> {
        let cases = self.batches.iter().flat_map(|batch| &batch.suite.cases);
        let mask = self.rig.mask().with_passages(&cases.flat_map(|case| case.texts()).collect::<Vec<_>>());
        tokio::task::block_in_place(|| self.batches.iter_mut().try_for_each(|batch| batch.redact(&mask)))
    }

    /// A password that a case has typed may stand in a suite's text, and so in what other cases have written.
    fn redact_if_a_suite_has_a_new_password(&mut self) -> Result<(), WriteError> {
        let mut passwords = self.rig.passwords().values();
        let new = passwords.split_off(self.checked_passwords);
        self.checked_passwords += new.len();
        let cases = self.batches.iter().flat_map(|batch| &batch.suite.cases);
        let is_in_a_suite =
            cases.flat_map(|case| case.texts()).any(|text| new.iter().any(|value| text.contains(value)));
        if is_in_a_suite { self.redact() } else { Ok(()) }
    }

    /// Returns true once no more cases are to begin, because of a signal, the deadline or an earlier reason.
    fn must_stop(&mut self, cancel: &CancellationToken) -> bool {
        if !cancel.is_cancelled() && self.limits.deadline.is_some_and(|deadline| deadline <= Instant::now()) {
            self.stop_reason = Some("The deadline was reached.".to_owned());
            cancel.cancel();
        }
        if cancel.is_cancelled() {
            self.stop_reason.get_or_insert_with(|| "It was interrupted.".to_owned());
        }
        self.stop_reason.is_some()
    }

    async fn dispatch(&mut self, cancel: &CancellationToken) -> Result<(), WriteError> {
        for position in 0..self.batches.len() {
            self.rig.logged(position, &self.batches[position]);
            self.finish_if_done(position)?;
        }
        (0..self.phones.len()).for_each(|phone| self.prepare(phone));
        let (deadline, passwords) = (self.limits.deadline, self.rig.passwords().clone());
        loop {
            while !self.must_stop(cancel) {
                if std::mem::take(&mut self.have_phones_changed) {
                    self.settle_what_no_phone_can_take(cancel)?;
                    continue;
                }
                self.assign(cancel)?;
                break;
            }
            let has_cases_waiting =
                self.stop_reason.is_none() && self.unfinished.iter().any(|count| *count > 0);
            if !has_cases_waiting && !self.phones.iter().any(Phone::is_busy) {
                break;
            }
            tokio::select! {
                Some(report) = self.tasks.join_next() => self.hear(report.unwrap_or_else(|error| std::panic::resume_unwind(error.into_panic())))?,
                () = passwords.grown() => self.redact_if_a_suite_has_a_new_password()?,
                () = cancel.cancelled(), if self.stop_reason.is_none() => {}
                () = reached(deadline), if !cancel.is_cancelled() => {}
            }
        }
        for position in
            (0..self.batches.len()).filter(|position| self.unfinished[*position] > 0).collect::<Vec<_>>()
        {
            self.log(
                position,
                Body::SuiteFinished(SuiteFinished { aborted: true, reason: self.stop_reason.clone() }),
            )?;
        }
        Ok(())
    }

    fn prepare(&mut self, phone: usize) {
        let (rig, serial) = (self.rig.clone(), self.phones[phone].serial.clone());
        self.phones[phone].state = PhoneState::Preparing { facts: rig.facts(&serial) };
        self.tasks.spawn(async move { Report::Prepared { phone, outcome: rig.prepare(&serial).await } });
    }

    fn log(&mut self, position: usize, body: Body) -> Result<(), WriteError> {
        self.batches[position].append(body)?;
        self.rig.logged(position, &self.batches[position]);
        Ok(())
    }

    fn finish_if_done(&mut self, position: usize) -> Result<(), WriteError> {
        if self.unfinished[position] == 0 {
            self.log(position, Body::SuiteFinished(SuiteFinished::default()))
        } else {
            Ok(())
        }
    }

    fn mark_done(&mut self, slot: usize) -> Result<(), WriteError> {
        self.slots[slot].state = SlotState::Done;
        self.unfinished[self.slots[slot].batch] -= 1;
        self.finish_if_done(self.slots[slot].batch)
    }

    /// Also returns the name of the attempt's folder.
    fn next_attempt(&mut self, slot: usize) -> (String, Assignment) {
        let slot = &mut self.slots[slot];
        slot.attempts += 1;
        let batch = &self.batches[slot.batch];
        let folder = format!(
            "{}_{}",
            folder_name(&slot.planned.case.case_id),
            &uuid::Uuid::new_v4().simple().to_string()[..8]
        );
        // The plan in the suite run's log has dots for a password, where the case's own log has its name.
        let (written, Case { repeat, for_device, .. }) =
            (&batch.suite.cases[slot.case], slot.planned.case.clone());
        let started = RunStarted {
            origin: Origin::Test,
            goal: Some(written.plan.title.clone()),
            case: Some(Case { attempt: Some(slot.attempts), repeat, for_device, ..written.record.clone() }),
            device: slot.planned.case.for_device.clone(),
            app: Some(batch.suite.app.clone()),
            ..RunStarted::default()
        };
        (
            folder.clone(),
            Assignment {
                batch: slot.batch,
                case: slot.case,
                dir: batch.dir.join("cases").join(folder),
                started,
            },
        )
    }

    fn assign(&mut self, cancel: &CancellationToken) -> Result<(), WriteError> {
        for phone in 0..self.phones.len() {
            let PhoneState::Ready { facts, is_busy: false, .. } = &self.phones[phone].state else { continue };
            let is_for_it = |(_, slot): &(usize, &Slot)| slot.state != SlotState::Done && slot.fits(facts);
            let mut fitting = self
                .slots
                .iter()
                .enumerate()
                .skip(self.phones[phone].first_slot)
                .filter(is_for_it)
                .peekable();
            let first_slot = fitting.peek().map(|(slot, _)| *slot);
            // Holding on to a phone that no case can use could deadlock two pools.
            if first_slot.is_none() {
                self.phones[phone].release();
                continue;
            }
            if !self.rig.holds(&self.phones[phone].serial) {
                self.prepare(phone);
                continue;
            }
            let Some((slot, _)) = fitting.find(|(_, slot)| {
                slot.state == SlotState::Waiting
                    && !slot.would_rather_wait_than_go_to(&self.phones[phone], &self.phones)
            }) else {
                continue;
            };
            self.phones[phone].first_slot = first_slot.unwrap_or_default();
            let ((folder, mut assignment), serial) =
                (self.next_attempt(slot), self.phones[phone].serial.clone());
            assignment.started.device = Some(serial.clone());
            let Slot { batch, ref planned, attempts, .. } = self.slots[slot];
            let assigned = CaseAssigned {
                folder: folder.clone(),
                slot: planned.case.slot(),
                attempt: attempts,
                device: serial.clone(),
            };
            self.log(batch, Body::CaseAssigned(Box::new(assigned)))?;
            self.slots[slot].state = SlotState::Running;
            self.phones[phone].set_busy(true);
            let (rig, cancel) = (self.rig.clone(), cancel.clone());
            self.tasks.spawn(async move {
                let attempt =
                    Box::new(CaseFinished::of(&folder, &rig.perform(assignment, &serial, &cancel).await));
                let is_connected =
                    attempt.failure_kind != Some(FailureKind::Device) || rig.is_connected(&serial).await;
                Report::Performed { phone, slot, attempt, is_connected }
            });
        }
        Ok(())
    }

    fn settle_what_no_phone_can_take(&mut self, cancel: &CancellationToken) -> Result<(), WriteError> {
        for slot in 0..self.slots.len() {
            if self.must_stop(cancel) {
                break;
            }
            let Some(finished) = self.slots[slot].fate_without_a_phone(&self.phones) else { continue };
            // An attempt that it has had tells more than a new one would.
            if !self.slots[slot].has_a_result {
                let (folder, assignment) = self.next_attempt(slot);
                let attempt = CaseFinished::of(&folder, &self.rig.record_without_phone(assignment, finished));
                self.log(self.slots[slot].batch, Body::CaseFinished(Box::new(attempt)))?;
            }
            self.mark_done(slot)?;
        }
        Ok(())
    }

    fn hear(&mut self, report: Report) -> Result<(), WriteError> {
        self.have_phones_changed |= matches!(report, Report::Prepared { .. });
        let (phone, slot, attempt, is_connected) = match report {
            Report::Prepared { phone, outcome: Err(reason) } => return self.retire(phone, reason),
            Report::Prepared { phone, outcome: Ok(Prepared { facts, reservation }) } => {
                self.phones[phone].state =
                    PhoneState::Ready { facts: *facts, is_busy: false, _reservation: reservation };
                return Ok(());
            }
            Report::Performed { phone, slot, attempt, is_connected } => (phone, slot, attempt, is_connected),
        };
        self.phones[phone].set_busy(false);
        self.spent = Totals::sum([self.spent].into_iter().chain(attempt.totals));
        self.unanswered.extend((attempt.failure_kind == Some(FailureKind::Model)).then_some(slot));
        let is_model_down = self.spent.llm_calls == 0 && self.unanswered.len() >= CASES_THAT_BLAME_THE_MODEL;
        let outage = is_model_down.then(|| "The model has answered in no case.".to_owned());
        self.stop_reason = self.stop_reason.take().or(outage).or_else(|| self.limits.overspent(&self.spent));
        self.log(self.slots[slot].batch, Body::CaseFinished(attempt.clone()))?;

        self.phones[phone].note(self.slots[slot].batch, slot, attempt.failure_kind);
        if !is_connected || self.phones[phone].lost_in_a_row.len() >= CASES_THAT_BLAME_A_PHONE {
            self.retire(phone, attempt.reason.clone().unwrap_or_default())?;
        }
        self.slots[slot].state = SlotState::Waiting;
        self.slots[slot].has_a_result |= attempt.status != Status::Interrupted;
        if !self.slots[slot].goes_again_after(&attempt, &self.phones) {
            return self.mark_done(slot);
        }
        self.have_phones_changed |= self.slots[slot].fate_without_a_phone(&self.phones).is_some();
        Ok(())
    }

    fn retire(&mut self, phone: usize, reason: String) -> Result<(), WriteError> {
        let retired = DeviceRetired { device: self.phones[phone].serial.clone(), reason: reason.clone() };
        self.phones[phone].retire(reason);
        self.have_phones_changed = true;
        for position in
            (0..self.batches.len()).filter(|position| self.unfinished[*position] > 0).collect::<Vec<_>>()
        {
            self.log(position, Body::DeviceRetired(retired.clone()))?;
        }
        Ok(())
    }
}

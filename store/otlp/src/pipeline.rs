//! Where one signal of a run goes, and how much of the run it is ready for.

use std::sync::Arc;

use events::{Run, Screens};

use super::Portion;
use super::checkpoints::{Key, Ledger, Receipt, WHOLE, key_of};
use super::run_slice::{nanos, trace_id};

/// A run, and how far it has got.
#[derive(Clone, Copy)]
pub(super) struct Offer<'a> {
    pub path: Option<&'a str>,
    pub run: &'a Run,
    pub stage: Stage<'a>,
}

#[derive(Clone, Copy)]
pub(super) enum Stage<'a> {
    /// So many of its steps will not change any more.
    Running(usize),
    /// With its screens, if it is masked.
    Ended(Option<&'a Screens>),
}

/// In a log that may yet grow, the last step may only seem to be over.
pub(super) fn settled_steps(run: &Run) -> usize {
    run.steps[..run.steps.len().saturating_sub(1)]
        .iter()
        .take_while(|step| step.duration_ms.is_some())
        .count()
}

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum Uptake {
    HadIt,
    Took,
    /// It is to be offered again.
    NotNow,
}

pub(super) trait Intake: Send + Sync {
    fn is_ready(&self) -> bool;
    /// Whether it took it. With no portion, there is only the receipt.
    fn take(&self, portion: Option<&Portion>, receipt: Receipt) -> bool;
}

pub(super) struct Outlet {
    pub ledger: Arc<Ledger>,
    pub needs_text: bool,
    pub intake: Box<dyn Intake>,
}

impl Outlet {
    fn pass_on(&self, portion: Option<&Portion>, receipt: Receipt) -> Uptake {
        if self.intake.is_ready() && self.intake.take(portion, receipt) {
            return Uptake::Took;
        }
        self.ledger.release(&receipt);
        Uptake::NotNow
    }

    /// Passes on what has not gone yet.
    pub fn offer(&self, Offer { path, run, stage }: Offer) -> Uptake {
        let (trace_id, masked_screens) =
            (trace_id(run), if let Stage::Ended(screens) = stage { screens } else { None });
        let send = |key: Key, first: usize, to: u32| {
            let Some(receipt) = self.ledger.claim(key, to) else { return Uptake::HadIt };
            let position = |step: u32| run.steps.len().min(first.max(step as usize));
            let steps = &run.steps[position(receipt.from)..position(to)];
            self.pass_on(
                Some(&Portion { path, run, trace_id, steps, is_last: to == WHOLE, masked_screens }),
                receipt,
            )
        };
        // Each resumption has a receipt of its own, as the run may have gone whole before it.
        let (mut key, mut first, mut earlier) = (trace_id, 0, Uptake::HadIt);
        for (number, &steps) in (1..).zip(&run.resumed_after) {
            earlier = earlier.max(send(key, first, steps as u32));
            (key, first) = (key_of(&trace_id, number), steps);
        }
        earlier.max(match stage {
            Stage::Running(_) if self.needs_text => Uptake::HadIt,
            Stage::Running(settled) => send(key, first, settled as u32),
            Stage::Ended(_) if run.finished.is_some() || self.ledger.has(&key) => send(key, first, WHOLE),
            // It may be a copy that is still arriving, so its ending is noted apart, and a later one goes too.
            Stage::Ended(_) => {
                let (settled, ending) =
                    (settled_steps(run), key_of(&trace_id, run.last_event_at().map_or(0, nanos)));
                send(key, first, settled as u32).max(send(ending, settled.max(first), WHOLE))
            }
        })
    }

    /// All the entry's runs have been taken.
    pub fn end_entry(&self, key: Key) {
        if let Some(receipt) = self.ledger.claim(key, WHOLE) {
            self.pass_on(None, Receipt { is_of_an_entry: true, ..receipt });
        }
    }
}

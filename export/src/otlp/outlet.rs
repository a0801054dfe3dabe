//! Where one signal of a run goes, and how much of the run it is ready for.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};

use events::{Run, Screens};

use super::Portion;
use super::ledger::{Key, Ledger, Receipt, WHOLE};
use super::portion::trace_id;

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

/// Returns whether it can take more.
type Accept = dyn Fn(Option<&Portion>, Receipt) -> bool + Send + Sync;

pub(super) struct Outlet {
    pub ledger: Arc<Ledger>,
    needs_text: bool,
    accept: Box<Accept>,
    is_closed: AtomicBool,
}

impl Outlet {
    pub fn new(
        ledger: Arc<Ledger>,
        needs_text: bool,
        accept: impl Fn(Option<&Portion>, Receipt) -> bool + Send + Sync + 'static,
    ) -> Self {
        Self { ledger, needs_text, accept: Box::new(accept), is_closed: AtomicBool::new(false) }
    }

    pub fn is_closed(&self) -> bool {
        self.is_closed.load(Ordering::Relaxed)
    }

    fn pass_on(&self, portion: Option<&Portion>, receipt: Receipt) {
        if !self.is_closed() && !(self.accept)(portion, receipt) {
            self.is_closed.store(true, Ordering::Relaxed);
        }
    }

    /// Passes on what has not gone yet, and returns whether there was any.
    pub fn offer(&self, Offer { path, run, stage }: Offer) -> bool {
        let (to, masked_screens) = match stage {
            Stage::Running(_) if self.needs_text => return false,
            Stage::Running(settled) => (settled as u32, None),
            Stage::Ended(screens) => (WHOLE, screens),
        };
        let Some(receipt) = self.ledger.claim(trace_id(run), to) else { return false };
        let position = |step: u32| run.steps.len().min(step as usize);
        let steps = &run.steps[position(receipt.from)..position(to)];
        let portion =
            Portion { path, run, trace_id: receipt.key, steps, is_last: to == WHOLE, masked_screens };
        self.pass_on(Some(&portion), receipt);
        true
    }

    /// All the entry's runs have been offered.
    pub fn end_entry(&self, key: Key) {
        if let Some(receipt) = self.ledger.claim(key, WHOLE) {
            self.pass_on(None, Receipt { is_of_an_entry: true, ..receipt });
        }
    }
}

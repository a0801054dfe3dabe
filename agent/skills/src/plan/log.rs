//! A plan's log, whose steps overlap.

use std::sync::{Mutex, OnceLock, PoisonError};
use std::time::Instant;

use events::{Body, Event, LogWriter, Run, StepFinished, StepStarted};

use crate::Journal;

pub(super) struct PlanLog<'a> {
    state: Mutex<(LogWriter, Run)>,
    listener: &'a (dyn Fn(&Event, &Run) + Sync),
}

impl<'a> PlanLog<'a> {
    /// `run` is what the log holds already.
    pub fn new(writer: LogWriter, mut run: Run, listener: &'a (dyn Fn(&Event, &Run) + Sync)) -> Self {
        run.is_live = true;
        Self { state: Mutex::new((writer, run)), listener }
    }

    /// `step` gives the number of the event's step, from that of the last step so far.
    fn append(
        &self,
        step: impl FnOnce(u32) -> Option<u32>,
        body: Body,
        must_last: bool,
    ) -> Result<Option<u32>, String> {
        let (writer, run) = &mut *self.state.lock().unwrap_or_else(PoisonError::into_inner);
        let step = step(run.steps.last().map_or(0, |last| last.number));
        let event = writer
            .append(step, body)
            .and_then(|event| if must_last { writer.sync().map(|()| event) } else { Ok(event) });
        let event = event.map_err(|error| error.to_string())?;
        run.apply(&event);
        (self.listener)(&event, run);
        Ok(step)
    }

    pub fn outside_steps(&self, body: Body) -> Result<(), String> {
        self.append(|_| None, body, false).map(drop)
    }

    pub fn into_run(self) -> Run {
        self.state.into_inner().unwrap_or_else(PoisonError::into_inner).1
    }
}

/// A step begins with its first event, so one that only waited for a slot leaves no trace.
pub(super) struct StepLog<'a> {
    pub log: &'a PlanLog<'a>,
    pub name: &'a str,
    /// Then even a power cut must not lose that it was called.
    pub is_unrepeatable: bool,
    pub begun: OnceLock<(Option<u32>, Instant)>,
}

impl StepLog<'_> {
    pub fn finish(&self) -> Result<(), String> {
        let Some((_, began)) = self.begun.get() else { return Ok(()) };
        self.record(Body::StepFinished(StepFinished {
            duration_ms: Some(began.elapsed().as_micros() as f64 / 1000.0),
        }))
    }
}

impl Journal for StepLog<'_> {
    fn record(&self, body: Body) -> Result<(), String> {
        let (number, _) = match self.begun.get() {
            Some(begun) => begun,
            None => {
                let number = self.log.append(
                    |last| Some(last + 1),
                    Body::StepStarted(StepStarted { name: Some(self.name.to_owned()) }),
                    false,
                )?;
                self.begun.get_or_init(|| (number, Instant::now()))
            }
        };
        let must_last = self.is_unrepeatable && matches!(body, Body::ToolCalled(_));
        self.log.append(|_| *number, body, must_last).map(drop)
    }
}

//! Writes the log of a plan, in which the events of concurrent steps are interleaved.

use std::path::PathBuf;
use std::sync::OnceLock;
use std::time::Instant;

use events::{Body, Event, LogWriter, Run, StepFinished, StepStarted, WriteError};
use parking_lot::Mutex;

use crate::attempt::elapsed_ms;
use crate::{EventSink, RecordError};

/// Why the log of a plan cannot be written.
#[derive(Debug, thiserror::Error)]
pub enum LogError {
    /// The file cannot be opened or written.
    #[error(transparent)]
    Write(#[from] WriteError),
    /// The log in this folder grew after its progress was read.
    #[error("another process has just written to {}", .0.display())]
    Changed(PathBuf),
}

/// Receives each event after it is written, with the run that includes it.
pub(super) type Listener<'a> = &'a (dyn Fn(&Event, &Run) + Sync);

pub(super) struct PlanLog<'a> {
    state: Mutex<LogState>,
    listener: Listener<'a>,
}

struct LogState {
    writer: LogWriter,
    run: Run,
}

impl<'a> PlanLog<'a> {
    /// `run` holds the events that are in the log already.
    pub fn new(writer: LogWriter, mut run: Run, listener: Listener<'a>) -> Self {
        run.is_live = true;
        Self { state: Mutex::new(LogState { writer, run }), listener }
    }

    /// Appends an event that belongs to the whole run.
    pub fn append_to_run(&self, body: Body) -> Result<(), WriteError> {
        self.append(&mut self.state.lock(), None, body, false)
    }

    pub fn into_run(self) -> Run {
        self.state.into_inner().run
    }

    fn append(
        &self,
        state: &mut LogState,
        step: Option<u32>,
        body: Body,
        sync: bool,
    ) -> Result<(), WriteError> {
        let event = state.writer.append(step, body)?;
        if sync {
            state.writer.sync()?;
        }
        state.run.apply(&event);
        (self.listener)(&event, &state.run);
        Ok(())
    }
}

/// Records the events of one step. The step gets its number with its first event, so a step that only
/// waited for a slot does not appear in the log.
pub(super) struct StepLog<'a> {
    log: &'a PlanLog<'a>,
    name: &'a str,
    is_safe_to_repeat: bool,
    start: OnceLock<StepStart>,
}

struct StepStart {
    number: u32,
    time: Instant,
}

impl<'a> StepLog<'a> {
    pub fn new(log: &'a PlanLog<'a>, name: &'a str, is_safe_to_repeat: bool) -> Self {
        Self { log, name, is_safe_to_repeat, start: OnceLock::new() }
    }

    pub fn has_started(&self) -> bool {
        self.start.get().is_some()
    }

    /// Records the end of the step, if it has started.
    pub fn finish(&self) -> Result<(), RecordError> {
        let Some(start) = self.start.get() else { return Ok(()) };
        self.record(Body::StepFinished(StepFinished { duration_ms: Some(elapsed_ms(start.time)) }))
    }

    fn append(&self, body: Body) -> Result<(), WriteError> {
        let mut state = self.log.state.lock();
        let number = match self.start.get() {
            Some(start) => start.number,
            None => {
                let number = state.run.steps.last().map_or(0, |last| last.number) + 1;
                let started = Body::StepStarted(StepStarted { name: Some(self.name.to_owned()) });
                self.log.append(&mut state, Some(number), started, false)?;
                self.start.get_or_init(|| StepStart { number, time: Instant::now() }).number
            }
        };
        // Even after a power cut, the log must show that a skill which is not safe to repeat was called.
        let sync = !self.is_safe_to_repeat && matches!(body, Body::ToolCalled(_));
        self.log.append(&mut state, Some(number), body, sync)
    }
}

impl EventSink for StepLog<'_> {
    fn record(&self, body: Body) -> Result<(), RecordError> {
        self.append(body).map_err(|error| RecordError(error.to_string()))
    }
}

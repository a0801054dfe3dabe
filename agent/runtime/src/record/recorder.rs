//! The one way by which anything about a run is written down.

use std::io;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::time::Instant;

use chrono::Utc;
use device::{DeviceError, Perception};
use events::{
    AgentNotice, AgentNoticeKind, Body, DeviceOp, Element, Event, LogWriter, Mask, Run, RunFinished,
    StepFinished, StepStarted, TRACE_LOG, Text, Timestamp, WriteError, redact_folder, write_whole,
};

use super::{Listener, Storage, derived};
use crate::Secrets;

#[derive(Clone)]
pub struct Recorder {
    state: Arc<Mutex<State>>,
    listener: Arc<dyn Listener>,
    /// The listener may be called while this is read, so it has a lock of its own.
    hidden: Arc<Mutex<(Arc<Secrets>, Arc<Mask>)>>,
}

struct State {
    storage: Option<(Storage, LogWriter)>,
    run: Run,
    /// The events of a run that has no storage, from which its fold can be made again.
    unstored: Vec<Event>,
    /// Events that wait until it is known whether what is being typed is a password.
    held: Option<Vec<(Timestamp, Option<u32>, Body)>>,
    /// The latest screen has a text field.
    has_a_field: bool,
    began: Instant,
    open_step: Option<(u32, Instant)>,
    /// The tool call that device operations are part of.
    open_call: Option<String>,
    events: u64,
    ids: u32,
    screens: u32,
    logged_calls: u32,
    /// The first write that failed.
    fault: Option<String>,
}

impl Recorder {
    /// Without `storage`, the run is only folded and told to `listener`.
    pub fn new(
        storage: Option<Storage>,
        secrets: Secrets,
        listener: Arc<dyn Listener>,
    ) -> Result<Self, WriteError> {
        let redactor = secrets.redactor();
        let open = |storage: Storage| {
            LogWriter::open(&storage.dir.join(TRACE_LOG), redactor.clone()).map(|log| (storage, log))
        };
        let mut run = Run::default();
        run.is_live = true;
        let state = State {
            storage: storage.map(open).transpose()?,
            run,
            unstored: Vec::new(),
            held: None,
            has_a_field: false,
            began: Instant::now(),
            open_step: None,
            open_call: None,
            events: 0,
            ids: 0,
            screens: 0,
            logged_calls: 0,
            fault: None,
        };
        Ok(Self {
            state: Arc::new(Mutex::new(state)),
            listener,
            hidden: Arc::new(Mutex::new((secrets.into(), redactor.into()))),
        })
    }

    fn hidden(&self) -> MutexGuard<'_, (Arc<Secrets>, Arc<Mask>)> {
        self.hidden.lock().unwrap_or_else(PoisonError::into_inner)
    }

    pub(crate) fn secrets(&self) -> Arc<Secrets> {
        self.hidden().0.clone()
    }

    pub(crate) fn redactor(&self) -> Arc<Mask> {
        self.hidden().1.clone()
    }

    /// Returns what to type for `text`, with its secrets filled in. The error is for the model.
    pub(crate) fn text_to_type(&self, text: &str) -> Result<Text, String> {
        let filled = self.secrets().expand(text)?;
        Ok(Text::shown_as(filled.expose(), self.redactor().label(text)))
    }

    /// Hides a password that no text had stated, from now on and in all that is written already.
    pub(crate) fn redact_password(&self, value: &str) {
        let mut secrets = Secrets::clone(&self.secrets());
        if !secrets.add_password(value) {
            return;
        }
        let redactor = secrets.redactor();
        *self.hidden() = (secrets.into(), redactor.clone().into());
        let state = &mut *self.state();
        match tokio::task::block_in_place(|| state.redact(redactor)) {
            Ok(events) => {
                state.run = Run::fold(&events);
                state.run.is_live = true;
            }
            Err(error) => {
                _ = state.fault.get_or_insert(format!("cannot remove a password from the record: {error}"))
            }
        }
    }

    pub(crate) fn note_screen(&self, screen: &Perception) {
        self.state().has_a_field =
            screen.keyboard.is_up() || screen.elements.elements.iter().any(Element::is_editable);
    }

    pub(crate) fn screen_has_a_field(&self) -> bool {
        self.state().has_a_field
    }

    /// Keeps the next events off the disk and the terminal, because they may hold a password that is not yet known.
    pub(crate) fn hold(&self) {
        self.state().held.get_or_insert_default();
    }

    /// Hides `texts` in the model's reply that is being held back, and nowhere else.
    pub(crate) fn redact_in_held_reply(&self, texts: impl Iterator<Item = String>) {
        let redactor = Mask::new(texts.map(|text| (text, "(left out)".to_owned())));
        let mut state = self.state();
        for (ts, step, body) in
            state.held.iter_mut().flatten().filter(|(.., body)| matches!(body, Body::LlmReplied(_)))
        {
            let mut event = Event { seq: 0, ts: *ts, step: *step, body: body.clone(), extra: None };
            redactor.apply(&mut event);
            *body = event.body;
        }
    }

    /// Writes the events that were held back.
    pub(crate) fn release(&self) {
        let state = &mut *self.state();
        for (time, step, body) in state.held.take().unwrap_or_default() {
            self.write(state, time, step, body);
        }
    }

    fn state(&self) -> MutexGuard<'_, State> {
        self.state.lock().unwrap_or_else(PoisonError::into_inner)
    }

    /// Records `body` in the open step, if there is one.
    pub(crate) fn emit(&self, body: Body) {
        let step = self.state().open_step.map(|(number, _)| number);
        self.emit_in(step, body);
    }

    pub(crate) fn emit_in(&self, step: Option<u32>, body: Body) {
        let state = &mut *self.state();
        match &mut state.held {
            Some(held) => held.push((Utc::now(), step, body)),
            None => self.write(state, Utc::now(), step, body),
        }
    }

    fn write(&self, state: &mut State, time: Timestamp, step: Option<u32>, body: Body) {
        let written =
            state.storage.as_mut().map(|(_, log)| log.append_at(time, step, body.clone())).transpose();
        let event = written.unwrap_or_else(|error| {
            state.fault.get_or_insert(error.to_string());
            None
        });
        let event = event.unwrap_or_else(|| {
            let mut event = Event { seq: state.events, ts: time, step, body, extra: None };
            self.redactor().apply(&mut event);
            state.unstored.push(event.clone());
            event
        });
        state.events += 1;
        state.run.apply(&event);
        if state.storage.as_ref().is_some_and(|(storage, _)| storage.logs_calls)
            && let Some(call) = derived::call_log(&event, &state.run)
        {
            state.logged_calls += 1;
            state.save(&format!("log/{:05}_chat.json", state.logged_calls), format!("{call:#}").as_bytes());
        }
        self.listener.event(&event, &state.run);
    }

    pub(crate) fn notice(&self, kind: AgentNoticeKind, text: impl ToString) {
        self.emit(Body::AgentNotice(AgentNotice { kind, text: text.to_string() }));
    }

    /// For what a run can do without.
    pub(crate) fn warn_on_failure<T>(&self, doing: &str, outcome: Result<T, DeviceError>) -> Option<T> {
        outcome.map_err(|error| self.notice(AgentNoticeKind::Warning, format!("{doing}: {error}"))).ok()
    }

    pub(crate) fn words(&self, words: &str) {
        // A reply may spell out a password before its call shows that it is one.
        if !words.is_empty() && !self.screen_has_a_field() {
            self.listener.words(words);
        }
    }

    pub(crate) fn device_op(&self, op: DeviceOp) {
        let (call_id, parent) = (Some(self.new_id("op")), self.state().open_call.clone());
        self.emit(Body::DeviceOp(DeviceOp { call_id, parent, ..op }));
    }

    pub(crate) fn set_open_call(&self, call_id: Option<String>) {
        self.state().open_call = call_id;
    }

    pub(crate) fn open_call(&self) -> Option<String> {
        self.state().open_call.clone()
    }

    pub(crate) fn begin_step(&self) {
        let mut state = self.state();
        state.open_step = Some((state.run.steps.len() as u32 + 1, Instant::now()));
        drop(state);
        self.emit(Body::StepStarted(StepStarted::default()));
    }

    /// One that is not the open step, so that others can be taken before it ends. Returns its number.
    pub(crate) fn begin_detached_step(&self, name: &str) -> u32 {
        let number = self.state().run.steps.len() as u32 + 1;
        self.emit_in(Some(number), Body::StepStarted(StepStarted { name: Some(name.to_owned()) }));
        number
    }

    pub(crate) fn ensure_step_open(&self) {
        if self.state().open_step.is_none() {
            self.begin_step();
        }
    }

    /// Does nothing if no step is open.
    pub(crate) fn finish_step(&self) {
        self.release();
        let Some((_, began)) = self.state().open_step else { return };
        // This syncs the log, which must not hold up the other phones of a pool.
        tokio::task::block_in_place(|| {
            self.emit(Body::StepFinished(StepFinished { duration_ms: Some(millis_since(began)) }))
        });
        let mut state = self.state();
        (state.open_step, state.open_call) = (None, None);
    }

    pub(crate) fn new_id(&self, prefix: &str) -> String {
        let mut state = self.state();
        state.ids += 1;
        format!("{prefix}{}", state.ids)
    }

    /// The stem for the next screen's files.
    pub(crate) fn new_screen_name(&self) -> String {
        let mut state = self.state();
        state.screens += 1;
        format!("{:04}", state.screens - 1)
    }

    /// Returns `name` if the file was written. The caller masks any text.
    pub(crate) fn save(&self, name: &str, contents: &[u8]) -> Option<String> {
        self.state().save(name, contents)
    }

    pub(crate) fn is_stored(&self) -> bool {
        self.state().storage.is_some()
    }

    pub(crate) fn write_error(&self) -> Option<String> {
        self.state().fault.clone()
    }

    /// The fold so far.
    pub(crate) fn with_run<T>(&self, read: impl FnOnce(&Run) -> T) -> T {
        read(&self.state().run)
    }

    /// Fatal the log, writes `meta.json`, and lets go of the lock.
    pub(crate) fn finish(&self, finished: RunFinished) -> Run {
        self.release();
        let duration_ms = Some(millis_since(self.state().began));
        tokio::task::block_in_place(|| self.emit(Body::RunFinished(RunFinished { duration_ms, ..finished })));
        let mut state = self.state();
        if let Some((storage, _log)) = state.storage.take() {
            let meta = derived::meta(&state.run, &storage.dir);
            if let Err(error) = write_whole(&storage.dir.join("meta.json"), format!("{meta:#}\n")) {
                tracing::warn!("cannot write meta.json in {}: {error}", storage.dir.display());
            }
        }
        std::mem::take(&mut state.run)
    }
}

impl State {
    /// Returns the run's events as `redactor` leaves them.
    fn redact(&mut self, redactor: Mask) -> io::Result<Vec<Event>> {
        self.unstored.iter_mut().for_each(|event| redactor.apply(event));
        let Some((storage, log)) = &mut self.storage else { return Ok(self.unstored.clone()) };
        let stored = log.redact(redactor.clone()).map_err(io::Error::other)?;
        redact_folder(&storage.dir, &redactor)?;
        Ok(stored)
    }

    fn save(&mut self, name: &str, contents: &[u8]) -> Option<String> {
        let path = self.storage.as_ref()?.0.dir.join(name);
        let write = || -> io::Result<()> {
            path.parent().map(std::fs::create_dir_all).transpose()?;
            std::fs::write(&path, contents)
        };
        write()
            .map_err(|error| {
                _ = self.fault.get_or_insert(format!("cannot write {}: {error}", path.display()))
            })
            .ok()?;
        Some(name.to_owned())
    }
}

pub(crate) fn millis_since(began: Instant) -> f64 {
    began.elapsed().as_micros() as f64 / 1000.0
}

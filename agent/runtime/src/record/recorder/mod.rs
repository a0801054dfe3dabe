//! The recorder, through which everything about a run is written.

mod notifications;
#[cfg(test)]
mod tests;

use std::collections::VecDeque;
use std::io;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::Instant;

use chrono::Utc;
use device::{DeviceError, Perception};
use events::{
    AgentNotice, AgentNoticeKind, Body, DeviceOp, Element, Event, FailureKind, LogWriter, Redactor, Run,
    RunFinished, RunStarted, StepFinished, StepStarted, TRACE_LOG, Text, Timestamp, WriteError,
    redact_folder, write_atomically,
};
use parking_lot::{Condvar, Mutex, MutexGuard};
use runs::layout::META_FILE;
use tokio::task::block_in_place;

use self::notifications::{ListenerNotification, NotificationQueue};
use super::{Listener, RunStorage, derived};
use crate::verdict::{UntilVerdict, Verdict};
use crate::{SecretError, Secrets};

/// Writes the events and files of one run with its secrets redacted, and passes the events on to a [`Listener`].
///
/// Clones record the same run. A recorder needs tokio's multi-threaded runtime, because it blocks while it writes.
#[derive(Clone)]
pub struct Recorder {
    // `state` is locked before `redaction`.
    /// This lock is never held while the listener runs or a screenshot is written.
    state: Arc<Mutex<RecorderState>>,
    redaction: Arc<Mutex<RedactionState>>,
    listener: Arc<dyn Listener>,
    /// This is signalled when the listener has had every queued notification.
    listener_idle: Arc<Condvar>,
}

/// The run's secrets, and the redactor that was built from them.
struct RedactionState {
    secrets: Arc<Secrets>,
    redactor: Arc<Redactor>,
}

/// An event that has happened, but has not been written yet.
struct PendingEvent {
    time: Timestamp,
    step: Option<u32>,
    body: Body,
}

struct RecorderState {
    storage: Option<(RunStorage, LogWriter)>,
    /// The fold of the events so far. Updating it copies it only if the listener is still busy with an earlier event.
    run: Arc<Run>,
    /// The events that are not in a log. They are kept so that the run can be folded again after a redaction.
    unstored: Vec<Event>,
    /// The events that wait until it is known whether the text being typed is a password.
    held: Option<VecDeque<PendingEvent>>,
    notifications: NotificationQueue,
    /// The latest screen has a text field or a keyboard.
    screen_has_a_field: bool,
    began: Instant,
    /// The number and the start of the step that new events belong to.
    open_step: Option<(u32, Instant)>,
    /// The id of the tool call that device operations belong to.
    open_call: Option<String>,
    event_count: u64,
    id_count: u32,
    screen_count: u32,
    logged_call_count: u32,
    /// The message of the first write that failed.
    write_error: Option<String>,
}

fn as_live(mut run: Run) -> Arc<Run> {
    run.is_live = true;
    Arc::new(run)
}

impl Recorder {
    /// Opens the run's log. Without `storage`, nothing is written, but `listener` still gets every event.
    pub fn new(
        storage: Option<RunStorage>,
        secrets: Secrets,
        listener: Arc<dyn Listener>,
    ) -> Result<Self, WriteError> {
        let redactor = secrets.redactor();
        let open = |storage: RunStorage| {
            let log = LogWriter::open(&storage.dir.join(TRACE_LOG), redactor.clone());
            runs::journal::record_change(&storage.dir);
            log.map(|log| (storage, log))
        };
        let state = RecorderState {
            storage: storage.map(open).transpose()?,
            run: as_live(Run::default()),
            unstored: Vec::new(),
            held: None,
            notifications: NotificationQueue::default(),
            screen_has_a_field: false,
            began: Instant::now(),
            open_step: None,
            open_call: None,
            event_count: 0,
            id_count: 0,
            screen_count: 0,
            logged_call_count: 0,
            write_error: None,
        };
        Ok(Self {
            state: Arc::new(Mutex::new(state)),
            redaction: Arc::new(Mutex::new(RedactionState {
                secrets: secrets.into(),
                redactor: redactor.into(),
            })),
            listener,
            listener_idle: Arc::default(),
        })
    }

    /// Records a run that is not carried out, such as a case that no phone fits.
    pub fn record_without_phone(&self, started: RunStarted, finished: RunFinished) -> Run {
        self.begin(started);
        self.finish(finished)
    }

    /// Writes the first event of the run, and gives the run its id.
    pub(crate) fn begin(&self, started: RunStarted) {
        let run_uid = uuid::Uuid::new_v4().simple().to_string();
        let producer = Some(concat!("harmonyrun ", env!("CARGO_PKG_VERSION")).to_owned());
        self.emit(Body::RunStarted(Box::new(RunStarted { run_uid, producer, is_redacted: true, ..started })));
    }

    /// Writes the last event and `meta.json`, and releases the log's file lock.
    pub(crate) fn finish(&self, finished: RunFinished) -> Run {
        self.release();
        let duration_ms = Some(millis_since(self.state().began));
        block_in_place(|| {
            self.emit(Body::RunFinished(RunFinished { duration_ms, ..finished }));
            let mut state = self.state_when_listener_is_idle();
            let storage = state.storage.take();
            let run = Arc::unwrap_or_clone(std::mem::take(&mut state.run));
            drop(state);
            if let Some((RunStorage { dir, .. }, _log)) = storage {
                let meta = derived::meta(&run, &dir);
                if let Err(error) = write_atomically(&dir.join(META_FILE), format!("{meta:#}\n")) {
                    tracing::warn!("cannot write meta.json in {}: {error}", dir.display());
                }
            }
            run
        })
    }

    fn state(&self) -> MutexGuard<'_, RecorderState> {
        self.state.lock()
    }

    pub(crate) fn secrets(&self) -> Arc<Secrets> {
        self.redaction.lock().secrets.clone()
    }

    pub(crate) fn redactor(&self) -> Arc<Redactor> {
        self.redaction.lock().redactor.clone()
    }

    /// Returns what to type for `text`, with the values of secrets in place of their placeholders.
    pub(crate) fn text_to_type(&self, text: &str) -> Result<Text, SecretError> {
        let expanded = self.secrets().expand(text)?;
        Ok(Text::shown_as(expanded.expose(), self.redactor().redact_element_text(text)))
    }

    /// Redacts a newly found password, both from now on and in everything that has been written already.
    pub(crate) fn redact_password(&self, value: &str) {
        let mut secrets = Secrets::clone(&self.secrets());
        if !secrets.add_password(value) {
            return;
        }
        let redactor = secrets.redactor();
        // The listener may write a queued event into the run's folder, which must happen before that is redacted.
        let mut state = block_in_place(|| self.state_when_listener_is_idle());
        *self.redaction.lock() =
            RedactionState { secrets: secrets.into(), redactor: redactor.clone().into() };
        match block_in_place(|| state.redact(redactor)) {
            Ok(events) => state.run = as_live(Run::fold(&events)),
            Err(error) => {
                state.note_write_error(format!("cannot remove a password from the record: {error}"))
            }
        }
    }

    pub(crate) fn note_screen(&self, screen: &Perception) {
        self.state().screen_has_a_field =
            screen.keyboard.is_up() || screen.elements.elements.iter().any(Element::is_editable);
    }

    pub(crate) fn screen_has_a_field(&self) -> bool {
        self.state().screen_has_a_field
    }

    /// Keeps the next events off the disk and the terminal until [`Self::release`], because they may contain a password
    /// that is not yet known to be one.
    pub(crate) fn hold(&self) {
        self.state().held.get_or_insert_default();
    }

    /// Redacts `texts` in the model's reply that is being held, and nowhere else.
    pub(crate) fn redact_in_held_reply(&self, texts: impl Iterator<Item = String>) {
        let redactor = Redactor::new(texts.map(|text| (text, "(left out)".to_owned())));
        let Some(held) = &mut self.state().held else { return };
        for reply in held.iter_mut().filter(|pending| matches!(pending.body, Body::LlmReplied(_))) {
            let mut event =
                Event { seq: 0, ts: reply.time, step: reply.step, body: reply.body.clone(), extra: None };
            redactor.redact_event(&mut event);
            reply.body = event.body;
        }
    }

    /// Writes the events that were held.
    pub(crate) fn release(&self) {
        // The hold ends only when no event is left, so that a new event from another thread overtakes none.
        loop {
            let mut state = self.state();
            let Some(pending) = state.held.as_mut().and_then(VecDeque::pop_front) else {
                state.held = None;
                return;
            };
            self.publish(state, pending);
        }
    }

    /// Records `body` in the open step, or outside all steps if none is open.
    pub(crate) fn emit(&self, body: Body) {
        let step = self.state().open_step.map(|(number, _)| number);
        self.emit_in(step, body);
    }

    pub(crate) fn emit_in(&self, step: Option<u32>, body: Body) {
        let mut state = self.state();
        let pending = PendingEvent { time: Utc::now(), step, body };
        match &mut state.held {
            Some(held) => held.push_back(pending),
            None => self.publish(state, pending),
        }
    }

    /// Writes an event and passes it on. It is numbered and queued under one lock, which keeps events in order.
    fn publish(&self, mut state: MutexGuard<'_, RecorderState>, pending: PendingEvent) {
        let event = state.append(pending, &self.redactor());
        let call_log = state.next_call_log(&event);
        let run = state.run.clone();
        self.notify(state, ListenerNotification::Event { event: Box::new(event), run, call_log });
    }

    pub(crate) fn notice(&self, kind: AgentNoticeKind, text: impl ToString) {
        self.emit(Body::AgentNotice(AgentNotice { kind, text: text.to_string() }));
    }

    /// Turns the failure of something that the run can do without into a warning. `doing` says what was tried.
    pub(crate) fn warn_on_failure<T>(&self, doing: &str, outcome: Result<T, DeviceError>) -> Option<T> {
        outcome.inspect_err(|error| self.notice(AgentNoticeKind::Warning, format!("{doing}: {error}"))).ok()
    }

    /// Passes a part of the model's reply to the listener while the reply is streamed.
    pub(crate) fn stream_words(&self, words: &str) {
        // On a screen with a field, a reply may spell out a password before its call shows that it is one.
        if !words.is_empty() && !self.screen_has_a_field() {
            self.notify(self.state(), ListenerNotification::Words(words.to_owned()));
        }
    }

    pub(crate) fn device_op(&self, op: DeviceOp) {
        self.emit(Body::DeviceOp(DeviceOp {
            call_id: Some(self.new_id("op")),
            parent: self.open_call(),
            ..op
        }));
    }

    pub(crate) fn set_open_call(&self, call_id: Option<String>) {
        self.state().open_call = call_id;
    }

    pub(crate) fn open_call(&self) -> Option<String> {
        self.state().open_call.clone()
    }

    pub(crate) fn step_count(&self) -> usize {
        self.state().run.steps.len()
    }

    pub(crate) fn begin_step(&self) {
        let number = self.step_count() as u32 + 1;
        self.state().open_step = Some((number, Instant::now()));
        self.emit(Body::StepStarted(StepStarted::default()));
    }

    /// Begins a step without making it the open step, so that other steps can be taken before it ends. Returns its number.
    pub(crate) fn begin_detached_step(&self, name: &str) -> u32 {
        let number = self.step_count() as u32 + 1;
        self.emit_in(Some(number), Body::StepStarted(StepStarted { name: Some(name.to_owned()) }));
        number
    }

    pub(crate) fn ensure_step_open(&self) {
        if self.state().open_step.is_none() {
            self.begin_step();
        }
    }

    /// Writes the held events, and ends the open step if there is one.
    pub(crate) fn finish_step(&self) {
        self.release();
        let Some((_, began)) = self.state().open_step else { return };
        // This event syncs the log, which must not hold up the other phones of a pool.
        block_in_place(|| {
            self.emit(Body::StepFinished(StepFinished { duration_ms: Some(millis_since(began)) }))
        });
        let mut state = self.state();
        state.open_step = None;
        state.open_call = None;
    }

    /// Returns `prefix` followed by a number that is unique in the run.
    pub(crate) fn new_id(&self, prefix: &str) -> String {
        let mut state = self.state();
        state.id_count += 1;
        format!("{prefix}{}", state.id_count)
    }

    /// Returns the name, without an extension, for the files of the next screen.
    pub(crate) fn new_screen_name(&self) -> String {
        let mut state = self.state();
        state.screen_count += 1;
        format!("{:04}", state.screen_count - 1)
    }

    /// Writes a file in the run's folder, and returns `name` if it was written. The caller must redact `contents`.
    pub(crate) fn save(&self, name: &str, contents: &[u8]) -> Option<String> {
        let path = self.dir()?.join(name);
        if let Err(error) = block_in_place(|| write_with_folders(&path, contents)) {
            self.state().note_write_error(format!("cannot write {}: {error}", path.display()));
            return None;
        }
        Some(name.to_owned())
    }

    fn dir(&self) -> Option<PathBuf> {
        self.state().storage.as_ref().map(|(storage, _)| storage.dir.clone())
    }

    pub(crate) fn is_stored(&self) -> bool {
        self.state().storage.is_some()
    }

    /// Returns the message of the first write that failed.
    pub(crate) fn write_error(&self) -> Option<String> {
        self.state().write_error.clone()
    }

    /// Ends the task if a write has failed.
    pub(crate) fn check_writable(&self) -> UntilVerdict {
        match self.write_error() {
            Some(error) => {
                Err(Verdict::failure(FailureKind::Setup, format!("The run cannot be recorded: {error}")))
            }
            None => Ok(()),
        }
    }

    /// Calls `read` with the run so far, which lacks any held events. `read` must not use the recorder.
    pub(crate) fn with_run<T>(&self, read: impl FnOnce(&Run) -> T) -> T {
        read(&self.state().run)
    }
}

impl RecorderState {
    /// Redacts and numbers an event, writes it to the log if possible, and folds it into the run.
    fn append(&mut self, PendingEvent { time, step, body }: PendingEvent, redactor: &Redactor) -> Event {
        let mut written = None;
        if let Some((_, log)) = &mut self.storage {
            match log.append_at(time, step, body.clone()) {
                Ok(event) => written = Some(event),
                Err(error) => self.note_write_error(error.to_string()),
            }
        }
        let event = written.unwrap_or_else(|| {
            let mut event = Event { seq: self.event_count, ts: time, step, body, extra: None };
            redactor.redact_event(&mut event);
            self.unstored.push(event.clone());
            event
        });
        self.event_count += 1;
        Arc::make_mut(&mut self.run).apply(&event);
        event
    }

    /// Returns the name and the contents of a file for `log/`, if calls are logged and `event` ends a model call.
    fn next_call_log(&mut self, event: &Event) -> Option<(String, String)> {
        if !self.storage.as_ref()?.0.logs_calls {
            return None;
        }
        let call = derived::call_log(event, &self.run)?;
        self.logged_call_count += 1;
        Some((format!("log/{:05}_chat.json", self.logged_call_count), format!("{call:#}")))
    }

    /// Redacts everything that has been recorded, and returns the redacted events.
    fn redact(&mut self, redactor: Redactor) -> io::Result<Vec<Event>> {
        for event in &mut self.unstored {
            redactor.redact_event(event);
        }
        let Some((storage, log)) = &mut self.storage else { return Ok(self.unstored.clone()) };
        let stored = log.redact(redactor.clone()).map_err(io::Error::other)?;
        redact_folder(&storage.dir, &redactor)?;
        Ok(stored)
    }

    fn note_write_error(&mut self, message: String) {
        self.write_error.get_or_insert(message);
    }
}

fn write_with_folders(path: &Path, contents: &[u8]) -> io::Result<()> {
    if let Some(folder) = path.parent() {
        std::fs::create_dir_all(folder)?;
    }
    std::fs::write(path, contents)
}

pub(crate) fn millis_since(began: Instant) -> f64 {
    began.elapsed().as_micros() as f64 / 1000.0
}

//! Opening one run: read, translate, mask, fold.

use std::collections::HashSet;
use std::io::ErrorKind;
use std::path::{Path, PathBuf};

use events::{
    Body, Event, FEEDBACK_LOG, FailureKind, Log, Mask, Problem, Run, RunFiles, RunFinished, Screen,
    ScreenSeen, Screens, TRACE_LOG, Timed, decode_text, detect_passwords, has_had_a_writer, is_being_written,
    may_hide_a_password, read_log,
};

use crate::location::suite_run_of;
use crate::{RecordingNotes, SuiteFolder};
use migrations::Recording;
use migrations::{META_FILE, atif, native, python, unreadable};

/// A run, with its detected passwords masked in everything here.
#[derive(Debug, Default)]
pub struct OpenedRun {
    /// The format that it is stored in; `None` if its log could not be opened.
    pub format: Option<&'static str>,
    pub run: Run,
    pub events: Vec<Event>,
    pub screens: Screens,
    /// The events of `feedback.jsonl`.
    pub notes: Vec<Event>,
    /// For showing any of its other files.
    pub mask: Mask,
    pub problems: Vec<Problem>,
    /// Files that could not be read and that no stamp covers: the last of each folder. If one
    /// appears, the run should be opened again.
    pub awaited: Vec<String>,
    /// For a replay that passed, these are the notes on its recording, which may withdraw the pass.
    pub recording_notes: Option<RecordingNotes>,
}

impl OpenedRun {
    /// Also hides what `mask` does, which is the union of this run's mask and others.
    pub fn hide(&mut self, mask: &Mask) {
        if self.mask.misses_some_of(mask) {
            self.mask = mask.clone().withholding_as(&self.mask);
            self.mask_and_fold();
        }
    }

    /// Hides what `secrets` does, besides what is hidden already.
    pub(crate) fn also_hide(&mut self, secrets: &Mask) {
        if !secrets.is_empty() {
            self.hide(&self.mask.and(secrets, &self.events));
        }
    }

    fn mask_and_fold(&mut self) {
        self.events.iter_mut().chain(&mut self.notes).for_each(|event| self.mask.apply(event));
        self.screens.values_mut().for_each(|screen| self.mask.screen(screen));
        if self.format.is_some() {
            let is_live = self.run.is_live;
            self.run = Run::fold(&self.events);
            self.run.is_live = is_live;
        }
    }

    pub fn screen(&self, seen: &Timed<ScreenSeen>) -> Option<&Screen> {
        self.screens.get(&seen.seq)
    }

    /// Still a run, so that it is listed with its error.
    fn unreadable(problem: Problem) -> Self {
        let mut run = Run::default();
        run.finished = Some(RunFinished::failure(FailureKind::Unreadable, Some(problem.to_string())));
        Self { run, problems: vec![problem], ..Self::default() }
    }
}

/// Opens the run in `dir` for showing it. This is the way in for every reader of one run.
///
/// It hides `secrets`, the run's own passwords, and those of the other cases of its suite run.
pub fn open_run(dir: &Path, secrets: &Mask) -> OpenedRun {
    let mut opened = open_run_alone(dir, secrets);
    // A writer that redacts has removed the other cases' passwords already.
    if let Some(suite_run) = suite_run_of(dir).filter(|_| !opened.run.started.is_redacted) {
        let folder = SuiteFolder::open(suite_run, secrets);
        let masks: Vec<_> =
            SuiteFolder::case_names(suite_run).iter().map(|name| folder.open_case(name).mask).collect();
        opened.hide(&Mask::union(&masks));
    }
    opened
}

/// Does what [`open_run`] does, without reading the other cases of a suite run.
///
/// It is for a caller whose `secrets` hold their passwords already, or who shows none of the run's text.
pub fn open_run_alone(dir: &Path, secrets: &Mask) -> OpenedRun {
    match suite_run_of(dir) {
        Some(suite_run) => SuiteFolder::open(suite_run, secrets).open_case_at(dir),
        None => open(dir, None, secrets),
    }
}

/// With the passwords that it typed left in, for typing them again. Nothing of it may be shown.
pub fn open_run_as_typed(dir: &Path) -> OpenedRun {
    let masked = open_run_alone(dir, &Mask::default());
    if masked.mask.is_empty() {
        return masked;
    }
    let folder = suite_run_of(dir).map(|suite_run| SuiteFolder::open(suite_run, &Mask::default()));
    match record(&files_of(dir), folder.as_ref().and_then(|folder| folder.python.as_ref())) {
        Ok(Recording { events, screens, .. }) => {
            OpenedRun { run: Run::fold(&events), events, screens, ..masked }
        }
        Err(_) => masked,
    }
}

/// The name of the run at `path`, if it is one file and not a folder.
fn own_file(path: &Path) -> Option<&str> {
    path.file_name()?.to_str().filter(|_| atif::has_its_ending(path) && path.is_file())
}

/// The files that the events of the run at `path` name.
pub fn files_of(path: &Path) -> RunFiles {
    RunFiles::new(own_file(path).and(path.parent()).unwrap_or(path))
}

/// The log of people's notes on the run at `path`.
pub fn notes_of(path: &Path) -> PathBuf {
    if own_file(path).is_some() { path.with_added_extension(FEEDBACK_LOG) } else { path.join(FEEDBACK_LOG) }
}

pub(crate) fn open(dir: &Path, suite: Option<&python::Suite>, secrets: &Mask) -> OpenedRun {
    let files = files_of(dir);
    let recording = own_file(dir).map_or_else(|| record(&files, suite), |name| atif::read(&files, name));
    let notes = notes_of(dir);
    let notes = notes.file_name().unwrap_or_default().to_string_lossy();
    let mut opened = match recording {
        Ok(recording) => OpenedRun::of(recording, read_notes(&files, &notes)),
        Err(problem) => OpenedRun::unreadable(problem),
    };
    opened.also_hide(secrets);
    opened.recording_notes = RecordingNotes::of(dir, &opened.run);
    let mut unread = files.into_unread();
    unread.retain(|name| ![META_FILE, &notes].contains(&name.as_str()) || dir.join(name).exists());
    let mut folders = HashSet::new();
    opened.awaited = unread
        .into_iter()
        .rev()
        .filter(|name| folders.insert(name.split('/').next().map(str::to_owned)))
        .collect();
    opened
}

impl OpenedRun {
    fn of(Recording { format, events, screens, mut problems, is_live }: Recording, notes: Log) -> Self {
        problems.extend(notes.problems);
        let mut mask = detect_passwords(&events, &screens);
        if has_lost_lines(&problems, &events) && may_hide_a_password(&events, &screens) {
            mask = mask.withholding(&events);
            problems.push(Problem::in_file(
                TRACE_LOG,
                "its lost lines may have typed a password, so the run's free text is withheld",
            ));
        }
        let mut opened = Self {
            format: Some(format),
            events,
            screens,
            notes: notes.events,
            mask,
            problems,
            ..Self::default()
        };
        opened.run.is_live = is_live;
        opened.mask_and_fold();
        if opened.run.status() == events::Status::Running {
            // A line that is still being written is not damage.
            opened.problems.retain(|problem| !problem.is_cut_short);
        }
        opened
    }
}

/// A last line that is cut short is the end of a killed run, and nothing was done after it.
fn has_lost_lines(problems: &[Problem], events: &[Event]) -> bool {
    let gaps = problems.iter().filter(|problem| problem.file == TRACE_LOG && problem.is_a_gap).count();
    let is_finished = events.iter().any(|event| matches!(event.body, Body::RunFinished(_)));
    let is_unbroken = events.iter().zip(0..).all(|(event, seq)| event.seq == seq);
    let is_only_cut_short = gaps == 1 && !is_finished && is_unbroken;
    gaps > 0 && !is_only_cut_short
}

fn record(files: &RunFiles, suite: Option<&python::Suite>) -> Result<Recording, Problem> {
    // Asked first: a writer that finishes meanwhile then leaves its verdict in what is read.
    let is_locked = is_being_written(&files.dir().join(TRACE_LOG));
    let trace = files.read(TRACE_LOG).map_err(|error| unreadable(TRACE_LOG, &error))?;
    let (text, had_invalid_bytes) = decode_text(&trace);
    if native::is_native(&text).unwrap_or_else(|| has_had_a_writer(&files.dir().join(TRACE_LOG))) {
        return native::read(files, &trace, is_locked).map_err(|newer| Problem::in_file(TRACE_LOG, newer));
    }
    let mut recording = python::read_run(files, &text, suite);
    if had_invalid_bytes {
        recording.problems.push(Log::invalid_bytes(TRACE_LOG));
    }
    Ok(recording)
}

pub(crate) fn read_notes(files: &RunFiles, name: &str) -> Log {
    let only = |problem| Log { events: Vec::new(), problems: vec![problem] };
    match files.read(name) {
        Ok(bytes) => read_log(name, &bytes).unwrap_or_else(|newer| only(Problem::in_file(name, newer))),
        Err(error) if error.kind() == ErrorKind::NotFound => Log::default(),
        Err(error) => only(unreadable(name, &error)),
    }
}

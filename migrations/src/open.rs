//! Opening one run: read, translate, mask, fold.

use std::io::ErrorKind;
use std::path::Path;

use events::{
    Event, FEEDBACK_LOG, FailureKind, Log, Mask, Problem, Run, RunFiles, RunFinished, Screen, ScreenSeen,
    Screens, TRACE_LOG, Timed, decode_text, detect_passwords, is_being_written, read_log,
};

use crate::location::suite_run_of;
use crate::screens::unreadable;
use crate::{SuiteFolder, native, python};

/// A run as today's events, not yet masked.
pub(crate) struct Recording {
    pub format: &'static str,
    pub events: Vec<Event>,
    pub screens: Screens,
    pub problems: Vec<Problem>,
    pub is_live: bool,
}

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
}

impl OpenedRun {
    pub fn screen(&self, seen: &Timed<ScreenSeen>) -> Option<&Screen> {
        self.screens.get(&seen.seq)
    }

    /// Drops the events and the screens' contents, which are most of its size.
    #[must_use]
    pub fn without_details(self) -> Self {
        Self { events: Vec::new(), screens: Screens::new(), ..self }
    }

    /// Still a run, so that it is listed with its error.
    fn unreadable(problem: Problem) -> Self {
        let mut run = Run::default();
        run.finished = Some(RunFinished::failure(FailureKind::Unreadable, Some(problem.to_string())));
        Self { run, problems: vec![problem], ..Self::default() }
    }
}

/// Opens the run in `dir`, with what its suite run knows of it if it is a case.
pub fn open_run(dir: &Path) -> OpenedRun {
    match suite_run_of(dir) {
        Some(suite_run) => SuiteFolder::open(suite_run).open_case_at(dir),
        None => open(dir, None),
    }
}

pub(crate) fn open(dir: &Path, suite: Option<&python::Suite>) -> OpenedRun {
    let files = RunFiles::new(dir);
    let Recording { format, mut events, mut screens, mut problems, is_live } = match record(&files, suite) {
        Ok(recording) => recording,
        Err(problem) => return OpenedRun::unreadable(problem),
    };
    let Log { events: mut notes, problems: note_problems } = read_notes(&files);
    problems.extend(note_problems);

    let mask = detect_passwords(&events, &screens);
    events.iter_mut().chain(&mut notes).for_each(|event| mask.apply(event));
    screens.values_mut().for_each(|screen| mask.screen(screen));

    let mut run = Run::fold(&events);
    run.is_live = is_live;
    if run.status() == events::Status::Running {
        // A line that is still being written is not damage.
        problems.retain(|problem| !problem.message.contains("cut short"));
    }
    OpenedRun { format: Some(format), run, events, screens, notes, mask, problems }
}

fn record(files: &RunFiles, suite: Option<&python::Suite>) -> Result<Recording, Problem> {
    // Asked first: a writer that finishes meanwhile then leaves its verdict in what is read.
    let is_locked = is_being_written(&files.dir().join(TRACE_LOG));
    let trace = files.read(TRACE_LOG).map_err(|error| unreadable(TRACE_LOG, &error))?;
    let (text, had_invalid_bytes) = decode_text(&trace);
    if native::is_native(&text).unwrap_or(is_locked) {
        return native::read(files, &trace, is_locked).map_err(|newer| Problem::in_file(TRACE_LOG, newer));
    }
    let mut recording = python::read_run(files, &text, suite);
    if had_invalid_bytes {
        recording.problems.push(Log::invalid_bytes(TRACE_LOG));
    }
    Ok(recording)
}

fn read_notes(files: &RunFiles) -> Log {
    let only = |problem| Log { events: Vec::new(), problems: vec![problem] };
    match files.read(FEEDBACK_LOG) {
        Ok(bytes) => {
            read_log(FEEDBACK_LOG, &bytes).unwrap_or_else(|newer| only(Problem::in_file(FEEDBACK_LOG, newer)))
        }
        Err(error) if error.kind() == ErrorKind::NotFound => Log::default(),
        Err(error) => only(unreadable(FEEDBACK_LOG, &error)),
    }
}

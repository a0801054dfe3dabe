//! What people have said of a run.

use std::path::Path;

use events::{Blame, Body, Event, LogWriter, NoteAdded, Status, WriteError};

use crate::OpenedRun;
use crate::open::notes_of;

const LONGEST_NOTE: usize = 10_000;
const LONGEST_AUTHOR: usize = 100;

#[derive(Debug, thiserror::Error)]
pub enum NoteError {
    #[error("{0}")]
    Invalid(String),
    #[error(transparent)]
    Write(#[from] WriteError),
}

/// The latest word on each.
#[derive(Clone, Copy, Debug, Default)]
pub struct Review {
    pub blame: Option<Blame>,
    /// `None` unless it differs from the run's own status.
    pub verdict: Option<Status>,
    /// It is a replay whose recording was overruled, and it has no verdict of its own. `verdict` is then `error`.
    pub is_withdrawn: bool,
}

impl OpenedRun {
    pub fn review(&self) -> Review {
        let own = self.notes().find_map(|note| note.verdict);
        let is_withdrawn =
            own.is_none() && self.recording_notes.as_ref().is_some_and(|notes| notes.is_overruled);
        let verdict =
            own.or(is_withdrawn.then_some(Status::Error)).filter(|verdict| *verdict != self.run.status());
        Review { blame: self.notes().find_map(|note| note.blame), verdict, is_withdrawn }
    }

    /// Its status, unless a person has overruled that.
    pub fn reviewed_status(&self) -> Status {
        self.review().verdict.unwrap_or(self.run.status())
    }

    /// It passed only with the agent's help, and nobody has said since that it is a pass.
    pub fn awaits_acceptance(&self) -> bool {
        self.run.healed().is_some() && self.notes().all(|note| note.verdict.is_none())
    }

    /// The newest first.
    fn notes(&self) -> impl Iterator<Item = &NoteAdded> {
        self.notes
            .iter()
            .rev()
            .filter_map(|event| if let Body::NoteAdded(note) = &event.body { Some(note) } else { None })
    }

    /// Appends to the `feedback.jsonl` of this run, which is at `dir`.
    pub fn add_note(&self, dir: &Path, step: Option<u32>, mut note: NoteAdded) -> Result<Event, NoteError> {
        note.text = note.text.trim().to_owned();
        note.author = note.author.map(|author| author.trim().to_owned()).filter(|author| !author.is_empty());
        let is_too_long = note.text.chars().count() > LONGEST_NOTE
            || note.author.as_ref().is_some_and(|author| author.chars().count() > LONGEST_AUTHOR);
        let mistake = match (step.filter(|step| self.run.step(*step).is_none()), note.verdict) {
            (Some(step), _) => format!("the run has no step {step}"),
            _ if note.text.is_empty() && note.blame.is_none() && note.verdict.is_none() => {
                "the note is empty".to_owned()
            }
            _ if is_too_long => {
                format!("a note has at most {LONGEST_NOTE} characters, and a name {LONGEST_AUTHOR}")
            }
            (_, Some(Status::Skipped | Status::Interrupted | Status::Running | Status::Unjudged)) => {
                "a verdict is passed, failed or error".to_owned()
            }
            (_, Some(_)) if self.run.status() == Status::Running => {
                "the run has no verdict to overrule yet".to_owned()
            }
            _ => {
                return Ok(LogWriter::open(&notes_of(dir), self.mask.clone())?
                    .append(step, Body::NoteAdded(note))?);
            }
        };
        Err(NoteError::Invalid(mistake))
    }
}

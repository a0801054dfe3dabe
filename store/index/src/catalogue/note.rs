//! Keeps people's notes and reviews in the catalogue, so that adding one changes no segment.

use std::collections::BTreeMap;

use events::{Blame, Body, Event, Redactor, Status};
use runs::RunId;
use serde::{Deserialize, Serialize};

/// A person's note or review on a run.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct StoredNote {
    /// The run that the note is about.
    pub run_id: RunId,
    /// That run's uid, by which its replays are found.
    pub run_uid: Option<String>,
    /// The status that the note gives the run.
    pub verdict: Option<Status>,
    /// The cause that the note names.
    pub blame: Option<Blame>,
    /// The key of the run's entry in a team store, or the entry's path in a folder.
    pub(crate) key: String,
    /// Identifies the note among those of its entry, whichever copy of the run it was read from.
    pub(crate) id: String,
    /// Orders the notes of one run. It is a time in microseconds that never decreases from one note to the next.
    pub(crate) order: i64,
    /// The event, as a line of `feedback.jsonl`.
    line: String,
}

impl StoredNote {
    /// Returns the note that `event` adds to a run of the entry with this key and path.
    ///
    /// `previous` is the run's latest note. The new note follows it, even if the writers' clocks say otherwise.
    pub(crate) fn new(
        (key, entry_path): (&str, &str),
        run_id: RunId,
        run_uid: Option<String>,
        event: &Event,
        previous: Option<&StoredNote>,
    ) -> Option<Self> {
        let Body::NoteAdded(note) = &event.body else { return None };
        let time = event.ts.min(chrono::Utc::now()).timestamp_micros();
        Some(Self {
            id: format!("{} {} {}", run_id.strip_prefix(entry_path)?, event.ts.timestamp_micros(), event.seq),
            order: previous.map_or(time, |previous| time.max(previous.order + 1)),
            line: serde_json::to_string(event).expect("an event has a JSON form"),
            verdict: note.verdict,
            blame: note.blame,
            key: key.to_owned(),
            run_id,
            run_uid,
        })
    }

    /// Returns the note's event, or `None` if it is damaged.
    pub fn event(&self) -> Option<Event> {
        parse_line(&self.line)
    }

    /// Returns the note without `secrets`, and without any password that the current rules find in it.
    pub(crate) fn redacted(&self, secrets: &Redactor) -> Self {
        let Some(mut event) = self.event() else { return self.clone() };
        secrets.redact_event(&mut event);
        Self { line: serde_json::to_string(&event).expect("an event has a JSON form"), ..self.clone() }
    }

    /// Returns true if the note gives a verdict other than a pass.
    pub(crate) fn is_overruling(&self) -> bool {
        self.verdict.is_some_and(|verdict| verdict != Status::Passed)
    }
}

pub(super) fn parse_line(line: &str) -> Option<Event> {
    let mut event = events::read_log("", format!("{line}\n").as_bytes()).ok()?.events.pop()?;
    // An older release may have stored a password that the note states.
    Redactor::default().redact_event(&mut event);
    Some(event)
}

/// Removes duplicate notes, and sorts the rest by key and then oldest first. If two notes have the same id, the later
/// one in `notes` is kept.
pub(crate) fn merge_notes<'a>(notes: impl Iterator<Item = &'a StoredNote>) -> Vec<StoredNote> {
    let by_id: BTreeMap<_, _> = notes.map(|note| ((&note.key, &note.id), note)).collect();
    let mut merged: Vec<_> = by_id.into_values().cloned().collect();
    merged.sort_by(|left, right| (&left.key, left.order).cmp(&(&right.key, right.order)));
    merged
}

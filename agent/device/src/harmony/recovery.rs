//! Undoing what a killed run left behind, from the note that it kept on the phone.

use super::Phone;
use super::note::{Change, FoundNotes, Note, NoteId};
use super::posture::Original;
use super::power::RESTORE_TIMEOUT;
use crate::Result;
use crate::error::optional;
use crate::hdc::Command;

impl Phone {
    /// Starts this connection's note, and returns the notes of other connections.
    pub(super) async fn start_note(&self) -> Result<FoundNotes> {
        if self.settings.changes_nothing() {
            return Ok(FoundNotes::new());
        }
        let (note, found) = optional(Note::start(&self.shell).await)?.unzip();
        self.state().note = note;
        Ok(found.unwrap_or_default())
    }

    pub(super) fn note_id(&self) -> Option<NoteId> {
        self.state().note.as_ref().map(|note| note.id)
    }

    pub(super) async fn note(&self, change: Change) -> Result<()> {
        let Some(id) = self.note_id() else { return Ok(()) };
        optional(self.shell.run(id.append(&[change])).await).map(drop)
    }

    /// Does nothing while the owner of any note is alive, because that run relies on the same settings.
    pub(super) async fn undo_killed_runs(&self, notes: FoundNotes) -> Result<()> {
        let Some(remove_notes) = notes.keys().map(|id| id.remove()).reduce(Command::then) else {
            return Ok(());
        };
        // A note outlasts a restart of the phone, after which another program may have its process id.
        let sleeping = self.shell.run(Command::new("pidof sleep")).await?.text().into_owned();
        let is_alive = |process: u32| sleeping.split_whitespace().any(|id| id.parse() == Ok(process));
        if notes.values().filter_map(|note| note.process).any(is_alive) {
            return Ok(());
        }
        tracing::info!("{}: undoing the changes of a run that did not end normally", self.facts.serial);
        let mut original = Original::default();
        for change in notes.into_values().flat_map(|note| note.changes) {
            match change {
                Change::ScreenTimeout => _ = optional(self.shell.run(Command::new(RESTORE_TIMEOUT)).await)?,
                Change::Forward { port } => {
                    optional(self.uitest.lock().await.remove_stale_forward(port).await)?;
                }
                Change::TurnedFrom(orientation) => original.orientation = Some(orientation),
                Change::FoldedFrom { was_expanded } => original.expanded = Some(was_expanded),
                Change::SwitchedTo(panel) => original.switched_to = panel,
            }
        }
        self.state().original = original;
        let restored = self.restore_posture().await;
        // The posture that the phone has now is the one that this connection must give back.
        let switched_to = self.state().original.switched_to;
        self.state().original = Original { switched_to, ..Original::default() };
        match restored {
            Err(error) if error.is_lost() => return Err(error),
            Err(error) => tracing::warn!("{}: restoring the posture: {error}", self.facts.serial),
            Ok(()) => {}
        }
        self.shell.run(remove_notes).await.map(drop)
    }
}

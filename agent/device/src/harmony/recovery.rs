//! Keeps this connection's journal, and undoes the changes that the journals of killed runs list.

use super::SharedPhone;
use super::journal::{JournalId, JournalsById, PhoneChange, UndoJournal};
use super::posture::OriginalPosture;
use super::power::RESTORE_TIMEOUT;
use crate::Result;
use crate::error::ignore_unless_lost;
use crate::hdc::Command;

impl SharedPhone {
    /// Starts this connection's journal, and returns the journals of other connections.
    pub(super) async fn start_journal(&self) -> Result<JournalsById> {
        if self.settings.changes_nothing() {
            return Ok(JournalsById::new());
        }
        let (journal, found) = ignore_unless_lost(UndoJournal::start(&self.shell).await)?.unzip();
        self.state().journal = journal;
        Ok(found.unwrap_or_default())
    }

    pub(super) fn journal_id(&self) -> Option<JournalId> {
        self.state().journal.as_ref().map(|journal| journal.id)
    }

    /// Adds `change` to this connection's journal, if it has one.
    pub(super) async fn record_change(&self, change: PhoneChange) -> Result<()> {
        let Some(id) = self.journal_id() else { return Ok(()) };
        ignore_unless_lost(self.shell.run(id.append(&[change])).await).map(drop)
    }

    /// Undoes the changes in `journals`, and deletes them. It does nothing while the owner of any journal is
    /// alive, because that run relies on the same settings.
    pub(super) async fn undo_killed_runs(&self, journals: JournalsById) -> Result<()> {
        let Some(remove_journals) = journals.keys().map(|id| id.remove()).reduce(Command::then) else {
            return Ok(());
        };
        // A journal survives a restart of the phone, after which another program may have its process id.
        // Only `sleep` processes therefore count.
        let sleeping = self.shell.run(Command::new("pidof sleep")).await?.text().into_owned();
        let is_alive = |process: u32| sleeping.split_whitespace().any(|id| id.parse() == Ok(process));
        if journals.values().filter_map(|journal| journal.process).any(is_alive) {
            return Ok(());
        }
        tracing::info!("{}: undoing the changes of a run that did not end normally", self.facts.serial);
        let mut original = OriginalPosture::default();
        for change in journals.into_values().flat_map(|journal| journal.changes) {
            match change {
                PhoneChange::ScreenTimeout => {
                    _ = ignore_unless_lost(self.shell.run(Command::new(RESTORE_TIMEOUT)).await)?
                }
                PhoneChange::Forward { port } => {
                    ignore_unless_lost(self.uitest.lock().await.remove_stale_forward(port).await)?;
                }
                PhoneChange::TurnedFrom(orientation) => original.orientation = Some(orientation),
                PhoneChange::FoldedFrom { was_expanded } => original.expanded = Some(was_expanded),
                PhoneChange::SwitchedTo(panel) => original.switched_to = panel,
            }
        }
        self.state().original = original;
        let restored = self.restore_posture().await;
        // The phone's present posture is the one that this connection must restore at its end.
        let switched_to = self.state().original.switched_to;
        self.state().original = OriginalPosture { switched_to, ..OriginalPosture::default() };
        match restored {
            Err(error) if error.is_lost() => return Err(error),
            Err(error) => tracing::warn!(
                "{}: could not undo an earlier run's rotating or folding: {error}",
                self.facts.serial
            ),
            Ok(()) => {}
        }
        self.shell.run(remove_journals).await.map(drop)
    }
}

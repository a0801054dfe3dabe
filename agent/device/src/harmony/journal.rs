//! The journal: a `.note` file on the phone that lists what a connection has changed. If the connection's
//! owner is killed, the next connection reads the journal and undoes the changes.
//!
//! The journal also holds the id of a process on the phone, which hdc ends when the owner dies. Any computer
//! can therefore tell whether the owner of a journal is still alive.

use std::collections::BTreeMap;
use std::fmt;

use events::Orientation;
use tokio::time::timeout;

use crate::hdc::{Channel, Command, Shell};
use crate::{DeviceError, FoldState, Result};

const READ_ALL_JOURNALS: &str = "cat /data/local/tmp/harmonyrun_*.note 2>/dev/null";
const WRITTEN_MARKER: &str = "__harmonyrun_noted";
/// The command that turns the shell into a process that sleeps for a year.
const STAY_ALIVE: &str = "exec sleep 31536000";
const MAX_BYTES: usize = 1 << 20;

/// A change to the phone that must be undone.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) enum PhoneChange {
    /// The screen timeout was lengthened.
    ScreenTimeout,
    /// This port was forwarded to the uitest socket.
    Forward { port: u16 },
    /// The screen was rotated away from this orientation.
    TurnedFrom(Orientation),
    /// The phone was folded or unfolded.
    FoldedFrom { was_expanded: bool },
    /// The display was switched to this panel without the phone reporting it. `None` means that the phone's
    /// report is right again.
    SwitchedTo(Option<FoldState>),
}

impl PhoneChange {
    fn parse(word: &str) -> Option<Self> {
        let (key, value) = word.split_once('=')?;
        Some(match key {
            "timeout" => Self::ScreenTimeout,
            "forward" => Self::Forward { port: value.parse().ok()? },
            "orientation" => Self::TurnedFrom(Orientation::parse(value)?),
            "expanded" => Self::FoldedFrom { was_expanded: value.parse().ok()? },
            "panel" => Self::SwitchedTo(
                [FoldState::Expanded, FoldState::Folded].into_iter().find(|it| it.as_str() == value),
            ),
            _ => return None,
        })
    }
}

impl fmt::Display for PhoneChange {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::ScreenTimeout => out.write_str("timeout=changed"),
            Self::Forward { port } => write!(out, "forward={port}"),
            Self::TurnedFrom(orientation) => write!(out, "orientation={}", orientation.as_str()),
            Self::FoldedFrom { was_expanded } => write!(out, "expanded={was_expanded}"),
            Self::SwitchedTo(panel) => write!(out, "panel={}", panel.map_or("reported", FoldState::as_str)),
        }
    }
}

/// The random number that names a journal's file and starts each of its lines.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(super) struct JournalId(u32);

impl JournalId {
    /// Returns the command that adds `changes` to the journal.
    pub fn append(self, changes: &[PhoneChange]) -> Command {
        Command::new("echo").arg(self.0).args(changes).raw_words(">>").arg(self.path())
    }

    /// Returns the command that deletes the journal.
    pub fn remove(self) -> Command {
        Command::new("rm -f").arg(self.path())
    }

    fn path(self) -> String {
        format!("/data/local/tmp/harmonyrun_{}.note", self.0)
    }
}

/// This connection's journal. Dropping the value ends its process on the phone, and the journal then counts
/// as that of a killed run.
pub(super) struct UndoJournal {
    pub id: JournalId,
    _process: Channel,
}

/// The contents of another connection's journal.
#[derive(Debug, Default, PartialEq)]
pub(super) struct JournalContents {
    /// The id of the process on the phone that lives as long as the journal's owner.
    pub process: Option<u32>,
    pub changes: Vec<PhoneChange>,
}

pub(super) type JournalsById = BTreeMap<JournalId, JournalContents>;

impl UndoJournal {
    /// Reads the journals that are on the phone and starts a new one, in a single round trip.
    pub async fn start(shell: &Shell) -> Result<(Self, JournalsById)> {
        let id = JournalId(fastrand::u32(..));
        let command = Command::new(READ_ALL_JOURNALS)
            .then(Command::new("echo").arg(id.0).raw_words("process=$$ >>").arg(id.path()))
            .then(Command::new("echo").arg(WRITTEN_MARKER))
            .then(Command::new(STAY_ALIVE));
        let mut process = shell.stream(command).await?;
        let mut output = Vec::new();
        let reading = async {
            while output.len() < MAX_BYTES && process.read_frame(&mut output).await.unwrap_or(false) {
                if memchr::memmem::find(&output, WRITTEN_MARKER.as_bytes()).is_some() {
                    return true;
                }
            }
            false
        };
        if timeout(shell.hdc.settings.timeout, reading).await != Ok(true) {
            return Err(DeviceError::failed(
                "writing the journal of changes",
                "the phone did not confirm it",
            ));
        }
        Ok((Self { id, _process: process }, parse_journals(&String::from_utf8_lossy(&output))))
    }
}

/// Parses the joined lines of all journals. Words that this version does not know are skipped.
fn parse_journals(text: &str) -> JournalsById {
    let mut journals = JournalsById::new();
    for line in text.lines() {
        let mut words = line.split_whitespace();
        let Some(id) = words.next().and_then(|id| id.parse().ok()) else { continue };
        let journal = journals.entry(JournalId(id)).or_default();
        for word in words {
            match word.strip_prefix("process=") {
                Some(process) => journal.process = process.parse().ok().filter(|process| *process > 0),
                None => journal.changes.extend(PhoneChange::parse(word)),
            }
        }
    }
    journals
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn every_change_is_read_back_and_other_words_are_skipped() {
        let changes = vec![
            PhoneChange::ScreenTimeout,
            PhoneChange::Forward { port: 18012 },
            PhoneChange::TurnedFrom(Orientation::Landscape),
            PhoneChange::FoldedFrom { was_expanded: true },
            PhoneChange::SwitchedTo(Some(FoldState::Folded)),
            PhoneChange::SwitchedTo(None),
        ];
        let lines: String = changes.iter().map(|change| format!("7 {change}\n")).collect();
        let journals =
            parse_journals(&format!("7 process=42 volume=3 forward=x\n{lines}cat: no such file\n"));
        assert_eq!(journals, [(JournalId(7), JournalContents { process: Some(42), changes })].into());
    }
}

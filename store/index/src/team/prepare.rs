//! Does the blocking part of a push: it parses an entry, builds its rows and compresses its logs.
//!
//! Preparing an entry changes nothing, so several entries can be prepared at once.

use std::collections::HashMap;
use std::io;
use std::path::PathBuf;
use std::sync::Arc;

use arrow::array::RecordBatch;
use events::Redactor;
use export::feedback::Bundle;
use runs::files_of;

use super::local_entry::{LocalEntry, OpenedEntry};
use super::record::{Note, PruneState};
use super::{Catalogue, CatalogueEntry, DetailLevel, log_zip};

/// Finds the earlier version of an entry in a set of entries.
#[derive(Default)]
pub(super) struct EntryLookup {
    by_key: HashMap<String, CatalogueEntry>,
    keys_by_identity: HashMap<String, String>,
}

impl EntryLookup {
    pub fn insert(&mut self, entry: CatalogueEntry) {
        self.keys_by_identity.insert(entry.identity.clone(), entry.key.clone());
        self.by_key.insert(entry.key.clone(), entry);
    }

    /// Returns the entry for the same run, which may be from before or after its folder was renamed.
    fn find(&self, entry: &CatalogueEntry) -> Option<&CatalogueEntry> {
        self.by_key.get(&entry.key).or_else(|| {
            let other = self.by_key.get(self.keys_by_identity.get(&entry.identity)?)?;
            (other.is_renamed || entry.is_renamed).then_some(other)
        })
    }
}

/// Holds what every entry of one push is prepared with.
pub(super) struct Preparer {
    root: PathBuf,
    secrets: Redactor,
    detail: DetailLevel,
    catalogue: Arc<Catalogue>,
    stored: EntryLookup,
    keys_by_fingerprint: HashMap<String, String>,
}

/// The result of preparing one entry.
pub(super) struct PreparedEntry {
    /// The entry as its own files describe it. It is `None` if the log was not read, or is still being written.
    described: Option<CatalogueEntry>,
    /// The stored version that the entry was compared with.
    earlier: Option<CatalogueEntry>,
    pub action: PushAction,
}

/// Says what a push does with one entry.
pub(super) enum PushAction {
    /// The entry is skipped, because it is still running.
    SkipRunning,
    /// The store already has the entry, or has pruned it. Only new notes are pushed.
    AddNotes {
        runs: usize,
        notes: Vec<Note>,
    },
    /// The entry cannot be pushed.
    Reject {
        reason: String,
    },
    Upload(Box<Upload>),
}

/// Holds everything that is uploaded for one entry.
pub(super) struct Upload {
    pub entry: CatalogueEntry,
    /// One batch for each table.
    pub rows: Vec<RecordBatch>,
    /// The zip of logs, or `None` if only rows are pushed.
    pub logs: Option<Vec<u8>>,
    pub media: Vec<MediaFile>,
    pub notes: Vec<Note>,
    /// True if an earlier version of the entry has media, so that garbage collection leaves those objects alone.
    pub has_stored_media: bool,
}

pub(super) struct MediaFile {
    pub object: String,
    pub path: PathBuf,
    pub size: u64,
}

impl PreparedEntry {
    /// Returns the version in `pushed` of the same run, which was not known yet when this entry was prepared.
    pub fn conflict_in<'a>(&self, pushed: &'a EntryLookup) -> Option<&'a CatalogueEntry> {
        match &self.earlier {
            Some(earlier) => pushed.by_key.get(&earlier.key),
            None => pushed.find(self.described.as_ref()?),
        }
    }
}

impl Preparer {
    pub fn new(root: PathBuf, secrets: Redactor, detail: DetailLevel, catalogue: Arc<Catalogue>) -> Self {
        let mut stored = EntryLookup::default();
        let mut keys_by_fingerprint = HashMap::new();
        for entry in catalogue.entries_with_tombstones() {
            keys_by_fingerprint.insert(entry.fingerprint.clone(), entry.key.clone());
            stored.insert(entry.clone());
        }
        Self { root, secrets, detail, catalogue, stored, keys_by_fingerprint }
    }

    /// Decides what to do with an entry, and builds whatever must be uploaded.
    ///
    /// `just_pushed` is a version of the same run that this push has added. It takes the place of the catalogue's.
    pub fn prepare(&self, discovered: &runs::Entry, just_pushed: Option<CatalogueEntry>) -> PreparedEntry {
        let local = LocalEntry { discovered, dir: self.root.join(&discovered.path), secrets: &self.secrets };
        if let Some(stored) = self.find_unchanged(&local) {
            let action = PushAction::AddNotes { runs: stored.runs, notes: self.new_notes(&local, stored) };
            return PreparedEntry { described: None, earlier: None, action };
        }
        let Some(opened) = local.open() else {
            return PreparedEntry { described: None, earlier: None, action: PushAction::SkipRunning };
        };
        let described = local.describe(&opened, self.detail);
        let earlier = just_pushed.or_else(|| self.stored.find(&described).cloned());
        let mut entry = described.clone();
        if let Some(earlier) = &earlier {
            entry.inherit_from(earlier);
        }
        let action = match &earlier {
            Some(earlier) if earlier.is_tombstone() || earlier.rank() >= entry.rank() => {
                PushAction::AddNotes { runs: entry.runs, notes: self.new_notes(&local, earlier) }
            }
            _ => {
                let has_stored_media = earlier.as_ref().is_some_and(CatalogueEntry::has_media);
                match self.build_upload(&local, &opened, entry, has_stored_media) {
                    Ok(upload) => PushAction::Upload(Box::new(upload)),
                    Err(error) => PushAction::Reject { reason: error.to_string() },
                }
            }
        };
        PreparedEntry { described: Some(described), earlier, action }
    }

    /// Returns the stored entry if the local files are as they were pushed, and this push would add no detail.
    fn find_unchanged(&self, local: &LocalEntry) -> Option<&CatalogueEntry> {
        let stored = self.catalogue.entry(self.keys_by_fingerprint.get(&local.fingerprint())?)?;
        (stored.detail >= self.detail || stored.pruned != PruneState::None).then_some(stored)
    }

    fn build_upload(
        &self,
        local: &LocalEntry,
        opened: &OpenedEntry,
        entry: CatalogueEntry,
        has_stored_media: bool,
    ) -> io::Result<Upload> {
        let subject = local.open_for_export();
        let bundle = Bundle::new(&subject, true);
        if let Some(name) = bundle.unreadable_runs.first() {
            return Err(io::Error::other(format!(
                "{name} cannot be read, so its passwords cannot be masked"
            )));
        }
        let logs = if entry.was_pushed_with_logs() { Some(log_zip::pack(&bundle)?) } else { None };
        let mut media = Vec::new();
        if entry.has_media() {
            let files = files_of(&local.dir);
            for name in bundle.screenshots.iter().chain(&bundle.recordings) {
                if let Ok((path, size)) = files.locate(name) {
                    media.push(MediaFile { object: entry.media_object(name), path, size });
                }
            }
        }
        let rows = local.rows(opened, &entry.path)?;
        let notes = self.new_notes(local, &entry);
        Ok(Upload { entry, rows, logs, media, notes, has_stored_media })
    }

    /// Returns the local notes that the store does not have yet, redacted.
    fn new_notes(&self, local: &LocalEntry, entry: &CatalogueEntry) -> Vec<Note> {
        let mut notes = local.read_notes();
        notes.retain(|(path_suffix, event)| {
            !self.catalogue.notes.contains_key(&(entry.key.clone(), path_suffix.clone(), event.ts))
        });
        if notes.is_empty() || entry.is_tombstone() {
            return Vec::new();
        }
        let subject = local.open_for_export();
        let redact = |(path_suffix, mut event): (String, _)| {
            subject.redactor().redact_event(&mut event);
            Note::new(entry, &path_suffix, &event)
        };
        notes.into_iter().map(redact).collect()
    }
}

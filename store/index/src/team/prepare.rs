//! Does the local part of a push: it parses an entry, builds its rows and compresses its logs.
//!
//! Preparing an entry changes nothing, so several entries can be prepared at once.

use std::io;
use std::path::{Path, PathBuf};

use arrow::array::RecordBatch;
use events::Timestamp;
use export::feedback::{Bundle, FeedbackSubject};
use runs::layout::{SCREENSHOTS_FOLDER, case_dir};
use runs::{ConvertedRun, EntryKind, RunId, files_of, notes_path};

use super::log_zip::logs_and_texts;
use super::replacement::{CopyContribution, StoredVersions, VersionLookup};
use super::{PushSettings, log_zip};
use crate::catalogue::{
    Catalogue, CatalogueEntry, DetailLevel, PruneState, StoredNote, checksum, digest, new_id,
};
use crate::segments::{DerivedEntry, open_entry};
use crate::tables::TableRows;

/// Holds what every entry of one push is prepared with.
pub(super) struct PushPreparer<'a> {
    pub root: &'a Path,
    pub settings: &'a PushSettings,
    pub catalogue: &'a Catalogue,
    pub stored: VersionLookup,
}

/// The result of preparing one entry.
pub(super) struct PreparedEntry {
    /// The entry as its own files describe it. It is `None` if the log was not read, or is still being written.
    described: Option<CatalogueEntry>,
    /// The key of the stored version that the entry was compared with.
    earlier_key: Option<String>,
    pub action: PushAction,
}

/// Says what a push does with one entry.
pub(super) enum PushAction {
    /// The entry is skipped, because it is still running.
    SkipRunning,
    /// The store already has the entry, or has pruned it. Only these new notes are pushed.
    AddNotes(Vec<StoredNote>),
    /// The store has the entry with other contents, and keeps those. Only these new notes are pushed.
    KeepStoredVersion(Vec<StoredNote>),
    /// The entry cannot be pushed.
    Reject(io::Error),
    Upload(Box<EntryUpload>),
}

/// Holds everything that is uploaded for one entry.
pub(super) struct EntryUpload {
    pub entry: CatalogueEntry,
    /// One batch for each table.
    pub rows: Vec<RecordBatch>,
    /// The zip of logs, or `None` if only rows are pushed.
    pub logs: Option<Vec<u8>>,
    pub media: Vec<MediaFile>,
    pub notes: Vec<StoredNote>,
    /// True if an earlier version of the entry has media, so that garbage collection leaves those objects alone.
    pub has_stored_media: bool,
    /// The temporary copy that has the media files, if the run was converted.
    pub converted: Option<ConvertedRun>,
}

/// The files from which an entry is pushed.
struct PushSource<'a> {
    original: &'a Path,
    converted: Option<ConvertedRun>,
}

impl PushSource<'_> {
    fn dir(&self) -> &Path {
        self.converted.as_ref().map_or(self.original, |converted| &converted.path)
    }
}

pub(super) struct MediaFile {
    pub object: String,
    pub path: PathBuf,
    pub size: u64,
}

impl PreparedEntry {
    fn unread(action: PushAction) -> Self {
        Self { described: None, earlier_key: None, action }
    }

    /// Returns the versions in `pushed` of the same run, which were not known yet when this entry was prepared.
    pub fn conflict_in<'a>(&self, pushed: &'a VersionLookup) -> Option<&'a StoredVersions> {
        match &self.earlier_key {
            Some(key) => pushed.find_by_key(key),
            None => pushed.find(self.described.as_ref()?),
        }
    }
}

impl PushPreparer<'_> {
    /// Decides what to do with an entry, and builds whatever must be uploaded.
    ///
    /// `just_pushed` is a version of the same run that this push has added. It is used instead of the version in the
    /// catalogue.
    pub fn prepare(&self, discovered: &runs::Entry, just_pushed: Option<&StoredVersions>) -> PreparedEntry {
        let PushSettings { detail, secrets, replaces_all } = self.settings;
        let dir = self.root.join(&discovered.path);
        let run_dirs =
            || discovered.case_names().iter().map(|name| case_dir(&dir, name)).chain([dir.clone()]);
        let screenshots = run_dirs().filter_map(|dir| dir.join(SCREENSHOTS_FOLDER).read_dir().ok());
        let screenshot_count = screenshots.map(Iterator::count).sum();
        let fingerprint =
            digest(&[&discovered.path, &format!("{} {screenshot_count}", discovered.logs_stamp)]);
        let unchanged = self.stored.find_by_fingerprint(&fingerprint).filter(|stored| {
            let is_complete = stored.best.unreadable_count == 0 || stored.best.is_tombstone();
            !replaces_all
                && is_complete
                && !stored.needs_new_rows
                && !stored.lacks_files(*detail, screenshot_count)
        });
        if unchanged.is_some() && !run_dirs().any(|dir| notes_path(&dir).exists()) {
            return PreparedEntry::unread(PushAction::AddNotes(Vec::new()));
        }

        let mut opened = open_entry(&dir, discovered, secrets);
        if opened.is_running {
            return PreparedEntry::unread(PushAction::SkipRunning);
        }
        if opened.described.is_exported_copy {
            let reason = "it was made from a trace that HarmonyRun exported; push the original run instead";
            return PreparedEntry::unread(PushAction::Reject(io::Error::other(reason)));
        }
        let converted = match opened.convert(&dir) {
            Ok(converted) => converted,
            Err(error) => return PreparedEntry::unread(PushAction::Reject(error)),
        };
        let source = PushSource { original: &dir, converted };
        if source.converted.is_some() {
            opened = open_entry(source.dir(), discovered, secrets);
        }
        let entry = &mut opened.described;
        entry.path = path_in_store(&source, discovered, entry);
        entry.fingerprint = fingerprint;
        entry.detail = *detail;
        entry.screenshot_count = if *detail == DetailLevel::Media { screenshot_count } else { 0 };
        let described = entry.clone();
        let earlier = just_pushed.or(unchanged).or_else(|| self.stored.find(&described));
        if let Some(earlier) = earlier {
            entry.key = earlier.best.key.clone();
            entry.path = earlier.best.path.clone();
            entry.is_renamed = earlier.best.is_renamed;
        }
        let mut rows = TableRows::default();
        let derived = opened.add_rows(&mut rows);
        let action = match unchanged {
            Some(stored) => Ok(PushAction::AddNotes(self.new_notes(&derived, Some(stored)))),
            None => self.compare_and_pack(source, derived, rows, earlier),
        };
        PreparedEntry {
            described: Some(described),
            earlier_key: earlier.map(|earlier| earlier.best.key.clone()),
            action: action.unwrap_or_else(PushAction::Reject),
        }
    }

    fn compare_and_pack(
        &self,
        source: PushSource,
        derived: DerivedEntry,
        rows: TableRows,
        earlier: Option<&StoredVersions>,
    ) -> io::Result<PushAction> {
        let dir = source.dir();
        let notes = self.new_notes(&derived, earlier);
        let mut entry = derived.entry;
        let subject = FeedbackSubject::open(dir, &self.settings.secrets);
        let bundle = Bundle::new(&subject, true);
        entry.content_digests = vec![content_digest(dir, &bundle)];
        entry.text_file_count = logs_and_texts(&bundle).count();
        entry.source_folder = Some(folder_identity(source.original));
        if let Some(earlier) = earlier {
            match earlier.compare(&entry, self.settings.replaces_all) {
                CopyContribution::Nothing => return Ok(PushAction::AddNotes(notes)),
                CopyContribution::Conflict => return Ok(PushAction::KeepStoredVersion(notes)),
                contribution @ (CopyContribution::Replacement | CopyContribution::OtherAttempts) => {
                    earlier.continue_with(&mut entry, contribution)
                }
            }
        }
        if let Some(name) = bundle.unreadable_runs.first() {
            return Err(io::Error::other(format!(
                "{name} cannot be read, so its passwords cannot be masked"
            )));
        }
        let media_names = [&bundle.screenshots[..], &bundle.recordings].concat();
        let logs = entry.was_pushed_with_logs().then(|| log_zip::pack(&bundle, &media_names)).transpose()?;
        entry.logs_id = logs.as_ref().map(|_| new_id());
        let mut media = Vec::new();
        if self.settings.detail == DetailLevel::Media && entry.pruned == PruneState::None {
            let files = files_of(dir);
            for name in &media_names {
                if let Ok((path, size)) = files.locate(name) {
                    media.push(MediaFile { object: entry.media_object(name), path, size });
                }
            }
        }
        let rows = rows.finish()?;
        let has_stored_media = earlier.is_some_and(|earlier| earlier.best.has_media());
        Ok(PushAction::Upload(Box::new(EntryUpload {
            entry,
            rows,
            logs,
            media,
            notes,
            has_stored_media,
            converted: source.converted,
        })))
    }

    /// Returns the entry's notes that the store does not have yet, or all of them if the push replaces everything.
    fn new_notes(&self, derived: &DerivedEntry, earlier: Option<&StoredVersions>) -> Vec<StoredNote> {
        if earlier.is_some_and(|earlier| earlier.best.is_tombstone()) {
            return Vec::new();
        }
        let stored = self.catalogue.notes_on(&derived.entry.key);
        let mut notes = derived.notes(&derived.entry.key, stored);
        notes.retain(|note| {
            !stored.iter().any(|other| other.id == note.id && (other == note || !self.settings.replaces_all))
        });
        notes
    }
}

/// Returns the path that an entry gets in the store at its first push.
fn path_in_store(source: &PushSource, discovered: &runs::Entry, entry: &CatalogueEntry) -> RunId {
    let dir = source.dir();
    // A suite run is put under its suite, even if that is the folder that is pushed.
    let lacks_suite = discovered.kind != EntryKind::Run && !discovered.path.contains('/');
    let path = match dir.parent().and_then(Path::file_name) {
        Some(suite) if lacks_suite => RunId::from(&*suite.to_string_lossy()).join(&discovered.path),
        _ => discovered.path.clone(),
    };
    let short_key = &entry.key[..8];
    if dir.is_file() {
        // The screenshots of a run that is one file are beside it, so it gets a folder of its own.
        RunId::from(path.parent()).join(short_key).join(path.name())
    } else if entry.is_renamed {
        format!("{path}_{short_key}").into()
    } else {
        path
    }
}

/// Returns a digest of an entry's text files before redaction, so that it is the same whatever secrets are set.
///
/// It ignores the files' names and the notes.
fn content_digest(dir: &Path, bundle: &Bundle) -> u64 {
    let files = files_of(dir);
    let contents = logs_and_texts(bundle).filter_map(|name| files.read(name).ok());
    contents.map(|bytes| checksum(&bytes)).fold(0, u64::wrapping_add)
}

/// Returns a digest that tells the folder `dir` from its copies, even from one at the same path on another computer.
fn folder_identity(dir: &Path) -> String {
    let created = dir.metadata().and_then(|metadata| metadata.created()).ok().map(Timestamp::from);
    digest(&[&dir.to_string_lossy(), &created.unwrap_or_default().to_rfc3339()])
}

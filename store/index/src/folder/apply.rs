//! Applies a folder's changes to its catalogue: stale rows are excluded, and new ones are derived.

use std::cmp::Reverse;
use std::collections::HashSet;
use std::path::Path;
use std::time::{Duration, SystemTime};

use events::Redactor;
use runs::{Entry, RunId};

use super::changes::FolderChanges;
use super::copies::add_copies;
use super::state::{FolderState, WatchedEntry, stamp_of_entry_files};
use crate::catalogue::{CatalogueEntry, CatalogueRecord, EntryChange, Segment, StoredNote};
use crate::objects::ObjectStorage;
use crate::segments::{cannot_encode, derive_segments};
use crate::{Progress, StoreError};

/// Every query checks the logs of at most about this many recently written runs.
const MAX_WATCHED_RUNS: usize = 1000;
/// It checks all the files of at most this many of them.
const MAX_CLOSELY_WATCHED_RUNS: usize = 200;

/// The result of [`ChangeApplier::apply`].
pub(super) struct AppliedChanges {
    /// The segments of the running entries, which are not added to the record.
    pub running: Vec<Segment>,
    pub running_notes: Vec<StoredNote>,
    pub runs_read: usize,
    /// True if the record's segments or notes have changed.
    pub has_changed_rows: bool,
}

pub(super) struct ChangeApplier<'a> {
    pub root: &'a Path,
    pub objects: &'a dyn ObjectStorage,
    pub secrets: &'a Redactor,
    pub progress: &'a Progress,
    pub watch_period: Duration,
}

impl ChangeApplier<'_> {
    /// Changes `record`, and passes each new segment to `save` as soon as it is ready.
    pub fn apply(
        &self,
        record: &mut CatalogueRecord,
        mut changes: FolderChanges,
        save: impl Fn(&mut Segment) + Sync,
    ) -> Result<AppliedChanges, StoreError> {
        let mut state = std::mem::take(&mut changes.scan.state);
        for segment in
            record.segments.iter_mut().filter(|segment| changes.stale_segments.contains(&segment.id))
        {
            self.remove_entries(segment, &changes.stale)?;
        }
        let with_new_notes: HashSet<_> = changes.new_notes.iter().map(|new| new.path.as_str()).collect();
        record.notes.retain(|note| changes.keeps(&note.key) && !with_new_notes.contains(note.key.as_str()));
        state.stamps_with_notes.retain(|path, _| changes.keeps(path));
        state.copies.retain(|copy| changes.keeps(&copy.path));
        for new in &changes.new_notes {
            record.notes.extend(new.notes.iter().cloned());
            state.stamps_with_notes.insert(new.path.clone(), new.stamp);
        }

        let unindexed: Vec<_> = changes.unindexed().collect();
        let runs_read = unindexed.iter().map(|entry| entry.run_count()).sum();
        // The stamps are taken before the files are read, so that a change in between is seen later.
        self.watch_newest(&mut state, &unindexed);
        let mut derived = derive_segments(self.root, unindexed, self.secrets, self.progress, save)
            .map_err(cannot_encode)?;
        let deleted: HashSet<_> = derived.deleted.into_iter().collect();
        if !deleted.is_empty() {
            for segment in derived.finished.iter_mut().chain(&mut derived.running) {
                self.remove_entries(segment, &deleted)?;
            }
            derived.notes.retain(|note| !deleted.contains(note.key.as_str()));
        }
        state.running = derived.running_paths.into_iter().collect();
        state.watched.retain(|path, _| !state.running.contains(path));
        let (running_notes, notes): (_, Vec<_>) =
            derived.notes.into_iter().partition(|note| state.running.contains(note.key.as_str()));
        record.notes.extend(notes);

        let has_changed_rows =
            !derived.finished.is_empty() || !changes.stale.is_empty() || !changes.new_notes.is_empty();
        if has_changed_rows {
            add_copies(self.objects, &mut state.copies, &derived.finished, &record.segments)?;
        }
        record.segments.extend(derived.finished);
        record.segments.retain(|segment| segment.summary.entry_count > 0);
        record.folder = Some(state);
        Ok(AppliedChanges { running: derived.running, running_notes, runs_read, has_changed_rows })
    }

    fn remove_entries(&self, segment: &mut Segment, paths: &HashSet<RunId>) -> Result<(), StoreError> {
        let change = |_, entry: &CatalogueEntry| {
            if paths.contains(&entry.path) { EntryChange::Remove } else { EntryChange::Keep }
        };
        segment.change_entries(self.objects, change)
    }

    /// Watches those of `entries` that were written most recently, in place of older ones if there are too many.
    fn watch_newest(&self, state: &mut FolderState, entries: &[&Entry]) {
        let oldest = SystemTime::now() - self.watch_period;
        let mut candidates = Vec::new();
        for &entry in entries {
            state.watched.remove(&entry.path);
            if let Some(written) = entry.written.filter(|written| *written > oldest) {
                let runs = entry.run_count().max(1);
                let watched =
                    WatchedEntry { stamp: entry.stamp, all_files: None, runs, written_at: written.into() };
                candidates.push((entry.path.clone(), watched, Some(entry)));
            }
        }
        candidates.extend(
            std::mem::take(&mut state.watched).into_iter().map(|(path, watched)| (path, watched, None)),
        );
        candidates.sort_by_key(|(_, watched, _)| Reverse(watched.written_at));
        let mut total_runs = 0;
        for (path, mut watched, new_entry) in candidates {
            if total_runs >= MAX_WATCHED_RUNS {
                break;
            }
            total_runs += watched.runs;
            if total_runs > MAX_CLOSELY_WATCHED_RUNS {
                watched.all_files = None;
            } else if let Some(entry) = new_entry {
                watched.all_files = Some(stamp_of_entry_files(self.root, entry));
            }
            state.watched.insert(path, watched);
        }
    }
}

//! Brings a folder's catalogue up to date, and commits it if this process may write.

use std::collections::HashSet;
use std::path::Path;
use std::time::SystemTime;

use events::{Problem, Redactor, Timestamp};
use parking_lot::Mutex;
use runs::{Location, RunId, journal};

use super::changes::{ChangeDetector, FolderChanges};
use super::files::{IndexFolder, IndexLock, relative_path};
use super::scan::FolderScanner;
use super::stored::StoredCatalogue;
use super::{FolderState, IndexError, ScanPolicy, apply, copies};
use crate::catalogue::{CatalogueRecord, Segment};
use crate::objects::ObjectStorage;
use crate::segments::{MergePolicy, merge_segments};
use crate::snapshot::SnapshotParts;
use crate::{Freshness, IndexSnapshot, Progress, StoreError};

/// A verified snapshot holds its files in memory if they take at most this much, so no compaction can delete them.
const MAX_LOADED_BYTES: u64 = 256 << 20;

/// The index of one folder of runs.
pub struct FolderIndex {
    location: Location,
    folder: IndexFolder,
    progress: Progress,
    /// Says when a query checks every run.
    pub policy: ScanPolicy,
    catalogue: Mutex<StoredCatalogue>,
    background_scan: Mutex<Option<BackgroundScan>>,
}

/// The result of a full scan that no update has used yet.
struct BackgroundScan {
    began_at: Timestamp,
    edited: Vec<RunId>,
    problems: Vec<Problem>,
}

/// The result of [`FolderIndex::compact`].
pub struct IndexUpdate {
    /// The segments after the update.
    pub snapshot: IndexSnapshot,
    /// The number of runs whose logs had to be read.
    pub runs_read: usize,
    /// The number of entries that were not stored, because they are still running.
    pub running: usize,
    /// The total size of the Parquet files on disk.
    pub index_bytes: u64,
}

/// Holds the arguments of one update.
#[derive(Clone, Copy)]
struct UpdateRequest<'a> {
    scope: &'a RunId,
    secrets: &'a Redactor,
    freshness: Freshness,
    /// A compaction waits for the lock, merges all that it can, and fails if it cannot write.
    is_compaction: bool,
}

impl FolderIndex {
    /// Returns the index of the root of `location`, without touching the disk.
    pub fn new(location: Location, progress: Progress) -> Self {
        Self {
            folder: IndexFolder::in_root(&location.root),
            location,
            progress,
            policy: ScanPolicy::default(),
            catalogue: Mutex::default(),
            background_scan: Mutex::default(),
        }
    }

    /// Returns the folder of runs.
    pub fn root(&self) -> &Path {
        &self.location.root
    }

    /// Reads the new and changed runs of the whole root, and returns a snapshot of those at or under `scope`.
    ///
    /// `secrets` are redacted from the new rows. This blocks, but never waits for another process.
    pub fn snapshot(
        &self,
        scope: &RunId,
        freshness: Freshness,
        secrets: &Redactor,
    ) -> Result<IndexSnapshot, IndexError> {
        Ok(self.update(UpdateRequest { scope, secrets, freshness, is_compaction: false })?.snapshot)
    }

    /// Checks every run and file, and leaves the Parquet files with exactly the rows of the finished runs.
    pub fn compact(&self, secrets: &Redactor) -> Result<IndexUpdate, IndexError> {
        if !self.has_index_folder() {
            return Err(IndexError::NoRoot(self.root().join(&self.location.confined_to)));
        }
        let scope = &RunId::default();
        self.update(UpdateRequest { scope, secrets, freshness: Freshness::Verified, is_compaction: true })
    }

    /// Checks every run if that is due, without delaying queries. The next snapshot has what this finds.
    pub fn scan_if_due(&self, secrets: &Redactor) -> Result<(), IndexError> {
        let is_recent = |scan: &BackgroundScan| {
            SystemTime::from(scan.began_at).elapsed().is_ok_and(|age| age < self.policy.full_scan_interval)
        };
        if self.background_scan.lock().as_ref().is_some_and(is_recent) {
            return Ok(());
        }
        let record = self.catalogue.lock().record.clone();
        let Some(state) =
            record.folder.as_ref().filter(|state| self.is_large(&record) && self.is_scan_due(state))
        else {
            return Ok(());
        };
        let scanner = self.scanner();
        let changes =
            match self.comparer(secrets, false).compare(scanner.scan_everything(state), &record.segments) {
                // The index has been written in the meantime, so the next call tries again.
                Err(error) if error.is_lost_object() => return Ok(()),
                changes => changes?,
            };
        let mut edited: Vec<_> = changes.unindexed().map(|entry| entry.path.clone()).collect();
        edited.extend(changes.stale.into_iter().chain(changes.new_notes.into_iter().map(|notes| notes.path)));
        let problems = changes.scan.state.problems;
        *self.background_scan.lock() =
            Some(BackgroundScan { began_at: scanner.began_at.into(), edited, problems });
        Ok(())
    }

    /// Returns false for a run that is among other files, such as in a Downloads folder.
    fn has_index_folder(&self) -> bool {
        self.location.confined_to.is_empty()
    }

    fn is_large(&self, record: &CatalogueRecord) -> bool {
        let runs: usize = record.segments.iter().map(|segment| segment.summary.run_count).sum();
        runs > self.policy.max_runs_always_scanned
    }

    fn is_scan_due(&self, state: &FolderState) -> bool {
        let age = SystemTime::now().duration_since(state.position.full_scan_at.into());
        age.ok().is_none_or(|age| age >= self.policy.full_scan_interval)
    }

    fn scanner(&self) -> FolderScanner<'_> {
        let Location { root, confined_to, .. } = &self.location;
        FolderScanner { root, confined_to, policy: self.policy, began_at: SystemTime::now() }
    }

    fn comparer<'a>(&'a self, secrets: &'a Redactor, rewrites_reviews: bool) -> ChangeDetector<'a> {
        ChangeDetector { root: self.root(), objects: &self.folder, secrets, rewrites_reviews }
    }

    #[tracing::instrument(name = "update index", level = "debug", skip_all)]
    fn update(&self, request: UpdateRequest) -> Result<IndexUpdate, IndexError> {
        let mut catalogue = self.catalogue.lock();
        let background = self.background_scan.lock().take();
        let mut lost_objects = HashSet::new();
        loop {
            match self.try_update(&mut catalogue, request, background.as_ref(), &lost_objects) {
                // Either another process has just replaced the object, or its segment must be derived again.
                Err(IndexError::Store(error))
                    if error.lost_object().is_some_and(|object| lost_objects.insert(object.to_owned())) => {}
                outcome => return outcome,
            }
        }
    }

    fn try_update(
        &self,
        catalogue: &mut StoredCatalogue,
        request: UpdateRequest,
        background: Option<&BackgroundScan>,
        lost_objects: &HashSet<String>,
    ) -> Result<IndexUpdate, IndexError> {
        let reload = |catalogue: &mut StoredCatalogue| {
            self.has_index_folder() && catalogue.reload(&self.folder, request.freshness, lost_objects)
        };
        let mut index_lock = if request.is_compaction { self.take_lock(request)? } else { None };
        reload(catalogue);
        let mut changes = self.find_changes(&catalogue.record, request, background)?;
        // A query leaves nothing behind in a folder that has never had a run.
        let is_in_use = !changes.scan.entries.is_empty() || self.folder.path.exists();
        if index_lock.is_none()
            && is_in_use
            && self.has_index_folder()
            && self.may_need_commit(catalogue, &changes)
        {
            index_lock = self.take_lock(request)?;
            // Another process may have done the work before this one had the lock.
            let was_indexed = catalogue.record.folder.is_some();
            if index_lock
                .as_ref()
                .is_some_and(|held| reload(catalogue) || (held.has_new_journal && was_indexed))
            {
                changes = self.find_changes(&catalogue.record, request, background)?;
            }
        }
        let position = &mut changes.scan.state.position;
        if index_lock.is_some() && position.journal.is_none() {
            // The index folder is new, and creating it has changed the root's modification time.
            position.journal = journal::current_position(self.root());
            position.folders.entry(RunId::default()).or_default().modified = None;
        }

        let is_full_scan = changes.scan.regions.is_everything || background.is_some();
        let mut record = CatalogueRecord::clone(&catalogue.record);
        let mut write_error = Mutex::new(None);
        let save = |segment: &mut Segment| {
            if index_lock.is_some()
                && let Err(error) = segment.save(&self.folder)
            {
                *write_error.lock() = Some(error);
            }
        };
        let applier = apply::ChangeApplier {
            root: self.root(),
            objects: &self.folder,
            secrets: request.secrets,
            progress: &self.progress,
            watch_period: self.policy.watch_period,
        };
        let applied = applier.apply(&mut record, changes, save)?;
        let mut is_changed = applied.has_changed_rows || self.has_new_state(&catalogue.record, &record);
        let write_error = write_error.get_mut();
        if index_lock.is_some() && write_error.is_none() {
            let policy = match (request.is_compaction, is_full_scan) {
                (true, _) => MergePolicy::Full,
                (false, true) => MergePolicy::DropExcludedRows,
                (false, false) => MergePolicy::Quick,
            };
            match merge_segments(&self.folder, &mut record.segments, policy) {
                Ok(has_merged) => is_changed |= has_merged,
                Err(error) if error.is_lost_object() => return Err(error.into()),
                Err(error) => *write_error = Some(error),
            }
        }
        catalogue.replace(record, is_changed || request.is_compaction);
        if let Some(held) = &index_lock
            && let Some(error) = write_error.take().or_else(|| catalogue.commit(&self.folder, held).err())
        {
            catalogue.delete_stray_files(&self.folder, held);
            self.handle_write_error(request, error.to_string())?;
        }
        self.build_snapshot(&catalogue.record, applied, request)
    }

    fn find_changes(
        &self,
        record: &CatalogueRecord,
        request: UpdateRequest,
        background: Option<&BackgroundScan>,
    ) -> Result<FolderChanges, StoreError> {
        let scanner = self.scanner();
        let mut state = record.folder.clone().unwrap_or_default();
        if let Some(background) = background {
            state.position.full_scan_at = background.began_at;
            state.problems = background.problems.clone();
        }
        let needs_full_scan = request.freshness >= Freshness::FullScan
            || !self.is_large(record)
            || (self.is_scan_due(&state) && !self.policy.scans_in_background);
        let edited = background.map_or(&[][..], |background| &background.edited);
        let partial = if needs_full_scan { None } else { scanner.scan_changes(&state, edited) };
        let scan = partial.unwrap_or_else(|| scanner.scan_everything(&state));
        self.comparer(request.secrets, request.is_compaction).compare(scan, &record.segments)
    }

    fn may_need_commit(&self, catalogue: &StoredCatalogue, changes: &FolderChanges) -> bool {
        let record = &catalogue.record;
        let has_excluded_rows = record.segments.iter().any(|segment| !segment.excluded.is_empty());
        catalogue.needs_commit()
            || changes.unindexed().next().is_some()
            || !changes.stale.is_empty()
            || !changes.new_notes.is_empty()
            || (changes.scan.regions.is_everything && has_excluded_rows)
            || record
                .folder
                .as_ref()
                .is_some_and(|state| self.is_new_state(record, state, &changes.scan.state))
    }

    fn has_new_state(&self, before: &CatalogueRecord, after: &CatalogueRecord) -> bool {
        before
            .folder
            .as_ref()
            .zip(after.folder.as_ref())
            .is_none_or(|(old, new)| self.is_new_state(after, old, new))
    }

    /// A small folder's position is not worth a commit, because every query scans all of that folder.
    fn is_new_state(&self, record: &CatalogueRecord, old: &FolderState, new: &FolderState) -> bool {
        if self.is_large(record) {
            return old != new;
        }
        *old != FolderState { position: old.position.clone(), ..new.clone() }
    }

    fn take_lock(&self, request: UpdateRequest) -> Result<Option<IndexLock>, IndexError> {
        match self.folder.lock(request.is_compaction) {
            Ok(held) => Ok(held),
            Err(error) => self.handle_write_error(request, error.to_string()).map(|()| None),
        }
    }

    /// Fails a compaction. A query goes on, because it can be answered from memory.
    fn handle_write_error(&self, request: UpdateRequest, cause: String) -> Result<(), IndexError> {
        if request.is_compaction {
            return Err(IndexError::Write { folder: self.folder.path.clone(), cause });
        }
        tracing::debug!("answering without writing the index: {cause}");
        Ok(())
    }

    /// Joins the catalogue with the running entries, which are not in it.
    fn build_snapshot(
        &self,
        record: &CatalogueRecord,
        applied: apply::AppliedChanges,
        request: UpdateRequest,
    ) -> Result<IndexUpdate, IndexError> {
        let state = record.folder.as_ref().expect("applying changes sets the state");
        let mut all_copies = state.copies.clone();
        if !applied.running.is_empty() {
            copies::add_copies(&self.folder, &mut all_copies, &applied.running, &record.segments)?;
        }
        let notes = [&record.notes[..], &applied.running_notes].concat();
        let parts = SnapshotParts {
            objects: &self.folder,
            segments: record.segments.iter().chain(&applied.running).collect(),
            copies: copies::redundant_rows(&all_copies, &notes, request.scope),
            notes,
            problems: state.problems.clone(),
        };
        let mut snapshot = parts.into_snapshot(request.scope, |object| relative_path(object).to_owned())?;
        let stored = record.segments.iter().filter(|segment| segment.in_memory.is_none());
        let index_bytes = stored.map(Segment::bytes).sum();
        if request.freshness == Freshness::Verified
            && !request.is_compaction
            && index_bytes <= MAX_LOADED_BYTES
        {
            let files = snapshot.segments.iter_mut().flat_map(|segment| segment.files.values_mut());
            for file in files.filter(|file| file.contents.is_none()) {
                file.contents = Some(self.folder.get(&file.path)?);
            }
        }
        Ok(IndexUpdate { snapshot, runs_read: applied.runs_read, running: state.running.len(), index_bytes })
    }
}

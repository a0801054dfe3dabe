//! Decides which segments to reuse and which runs to read again, and stores the new segments.

use std::collections::HashSet;
use std::io;
use std::path::Path;
use std::sync::{Arc, Mutex, PoisonError};

use events::{Problem, Redactor};
use runs::{Discovery, Entry, EntryKind, Location, discover};

use super::encode::{EncodedEntries, EncodedSegment, SEGMENT_BYTES, encode};
use super::folder::{IndexFolder, IndexWriter};
use super::manifest::{StoredSegment, UnindexedEntries};
use super::{IndexError, LocalSnapshot};
use crate::Progress;

/// Queries add one small segment at a time, and merge them when there are more than this.
const MAX_SMALL_SEGMENTS: usize = 6;

/// Says how much work [`LocalIndex::update`] does, and whether it must be able to write.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum UpdateMode {
    /// Writes the index if that is possible without waiting, and otherwise keeps the new rows in memory.
    AsNeeded,
    /// Waits for the lock, merges all small segments, and fails if the index cannot be written.
    Compact,
    /// Ignores the segments on disk, and reads every run again.
    Rebuild,
}

/// The index of one folder of runs.
pub struct LocalIndex {
    location: Location,
    scope: runs::RunId,
    folder: IndexFolder,
    progress: Progress,
    /// The segments of finished runs that could not be written to the index. The next update reuses them.
    unwritten: Mutex<Vec<Arc<EncodedSegment>>>,
}

/// The result of [`LocalIndex::update`].
pub struct IndexUpdate {
    /// The segments after the update.
    pub snapshot: LocalSnapshot,
    /// The number of runs whose logs had to be read.
    pub runs_read: usize,
    /// The number of entries that were not stored, because they are still running.
    pub running: usize,
    /// The total size of the Parquet files on disk.
    pub index_bytes: u64,
}

impl LocalIndex {
    /// Returns the index of the root of `location`, without touching the disk.
    ///
    /// The whole root is indexed. `scope` is the path within it whose runs and problems a snapshot counts.
    pub fn new(location: Location, scope: runs::RunId, progress: Progress) -> Self {
        let folder = IndexFolder::in_root(&location.root);
        Self { location, scope, folder, progress, unwritten: Mutex::default() }
    }

    /// Returns the folder of runs.
    pub fn root(&self) -> &Path {
        &self.location.root
    }

    /// Returns the part of the root that queries may see. It is empty for the whole root.
    pub fn scope(&self) -> &str {
        &self.scope
    }

    /// Returns a number that changes when any run does. This lists folders, but reads no log.
    pub fn stamp(&self) -> u64 {
        discover(self.root(), &self.location.confined_to).stamp()
    }

    /// Reads the new and changed runs, redacting `secrets` from their rows. This blocks until it is done.
    pub fn update(&self, mode: UpdateMode, secrets: &Redactor) -> Result<IndexUpdate, IndexError> {
        if mode == UpdateMode::Compact && !self.has_index_folder() {
            return Err(IndexError::NoRoot(self.root().join(&self.location.confined_to)));
        }
        loop {
            if let Some(update) = self.try_update(mode, secrets)? {
                return Ok(update);
            }
        }
    }

    /// Returns false for a run that is among other files, such as in a Downloads folder.
    fn has_index_folder(&self) -> bool {
        self.location.confined_to.is_empty()
    }

    /// Returns `None` if a run was deleted while it was being read, so that the update must start again.
    fn try_update(&self, mode: UpdateMode, secrets: &Redactor) -> Result<Option<IndexUpdate>, IndexError> {
        let mut unwritten = self.unwritten.lock().unwrap_or_else(PoisonError::into_inner);
        let discovery = discover(self.root(), &self.location.confined_to);
        let stamp = discovery.stamp();
        let Discovery { entries, problems } = discovery;

        let (Plan { mut kept, mut unindexed, changes_index }, writer) = self.plan_and_lock(&entries, mode)?;
        unwritten.retain(|segment| {
            mode == UpdateMode::AsNeeded && segment.sources.claim(self.root(), &mut unindexed)
        });
        let to_read: Vec<_> =
            entries.iter().filter(|entry| unindexed.contains_key(entry.path.as_str())).collect();
        let runs_read = to_read.iter().map(|entry| entry.run_count()).sum();
        let EncodedEntries { finished, running, saw_deletion } =
            encode(self.root(), to_read.clone(), secrets, &self.progress, |segment| {
                stage(writer.as_ref(), segment)
            })?;

        let mut staged = Vec::new();
        for outcome in finished {
            match outcome {
                Staging::Written(segment) => staged.push(segment),
                Staging::Skipped(segment) => unwritten.push(Arc::new(segment)),
                Staging::Failed(segment, error) => {
                    self.handle_write_error(mode, error)?;
                    unwritten.push(Arc::new(segment));
                }
            }
        }
        let must_publish = changes_index || !staged.is_empty() || mode == UpdateMode::Compact;
        if let Some(writer) = writer.filter(|_| must_publish) {
            match writer.publish(&kept, &staged) {
                Ok(()) => kept.append(&mut staged),
                Err(error) => {
                    self.handle_write_error(mode, error)?;
                    // The staged segments are no longer in memory, so their runs are read again.
                    let lost = entries_in(&staged, to_read);
                    unwritten.extend(encode(self.root(), lost, secrets, &self.progress, Arc::new)?.finished);
                }
            }
        }
        if saw_deletion {
            return Ok(None);
        }

        let running_entries = running.iter().map(|segment| segment.sources.entries.len()).sum();
        let in_memory: Vec<_> = unwritten.iter().cloned().chain(running.into_iter().map(Arc::new)).collect();
        let index_bytes = kept.iter().flat_map(|segment| &segment.files).map(|file| file.size).sum();
        let snapshot = LocalSnapshot {
            problems: self.problems_in_scope(problems, &kept, &in_memory),
            run_count: entries.iter().map(|entry| self.runs_in_scope(entry)).sum(),
            index_folder: self.folder.path.clone(),
            on_disk: kept.into(),
            in_memory,
            stamp,
        };
        Ok(Some(IndexUpdate { snapshot, runs_read, running: running_entries, index_bytes }))
    }

    /// Plans the update, and takes the index's lock if there is anything to write.
    fn plan_and_lock<'a>(
        &self,
        entries: &'a [Entry],
        mode: UpdateMode,
    ) -> Result<(Plan<'a>, Option<IndexWriter<'_>>), IndexError> {
        if !self.has_index_folder() {
            return Ok((Plan::read_everything(entries), None));
        }
        let is_compaction = mode == UpdateMode::Compact;
        let make_plan = |max_small_segments| {
            if mode == UpdateMode::Rebuild {
                Plan::read_everything(entries)
            } else {
                Plan::reuse_segments(self.root(), entries, &self.folder, max_small_segments)
            }
        };
        let plan = make_plan(usize::MAX);
        if !plan.changes_index && plan.unindexed.is_empty() && !is_compaction {
            return Ok((plan, None));
        }
        match self.folder.writer(is_compaction) {
            Ok(Some(writer)) => {
                // The plan is made again, because another process may have done the work since the first one.
                let max_small_segments = if is_compaction { 1 } else { MAX_SMALL_SEGMENTS };
                Ok((make_plan(max_small_segments), Some(writer)))
            }
            Ok(None) => Ok((plan, None)),
            Err(error) => {
                self.handle_write_error(mode, error)?;
                Ok((plan, None))
            }
        }
    }

    /// Fails a compaction. A query goes on, because it can be answered from memory.
    fn handle_write_error(&self, mode: UpdateMode, source: io::Error) -> Result<(), IndexError> {
        if mode == UpdateMode::Compact {
            return Err(IndexError::Write { folder: self.folder.path.clone(), source });
        }
        tracing::debug!("answering without writing the index: {source}");
        Ok(())
    }

    fn problems_in_scope(
        &self,
        mut problems: Vec<Problem>,
        on_disk: &[StoredSegment],
        in_memory: &[Arc<EncodedSegment>],
    ) -> Vec<Problem> {
        problems.extend(on_disk.iter().flat_map(|segment| segment.sources.current_problems()));
        problems.extend(in_memory.iter().flat_map(|segment| segment.sources.current_problems()));
        problems.retain(|problem| self.scope.is_at_or_above(&problem.file));
        problems.sort_by(|left, right| left.file.cmp(&right.file));
        problems
    }

    fn runs_in_scope(&self, entry: &Entry) -> usize {
        if entry.path.is_at_or_under(&self.scope) {
            return entry.run_count();
        }
        match &entry.kind {
            EntryKind::SuiteRun(cases) => {
                cases.iter().filter(|name| entry.path.case_path(name) == self.scope).count()
            }
            EntryKind::Run => 0,
        }
    }
}

/// What happened to a new segment. One that was not written is handed back, to be kept in memory.
enum Staging {
    Written(StoredSegment),
    /// This process does not hold the index's lock.
    Skipped(EncodedSegment),
    /// The files could not be written, as on a full disk.
    Failed(EncodedSegment, io::Error),
}

fn stage(writer: Option<&IndexWriter>, segment: EncodedSegment) -> Staging {
    let Some(writer) = writer else { return Staging::Skipped(segment) };
    match writer.stage(&segment) {
        Ok(stored) => Staging::Written(stored),
        Err(error) => Staging::Failed(segment, error),
    }
}

/// Returns those of `entries` that are in one of `segments`.
fn entries_in<'a>(segments: &[StoredSegment], mut entries: Vec<&'a Entry>) -> Vec<&'a Entry> {
    let paths: HashSet<_> =
        segments.iter().flat_map(|segment| &segment.sources.entries).map(|(path, _)| path).collect();
    entries.retain(|entry| paths.contains(&entry.path.to_string()));
    entries
}

/// Says which segments an update keeps, and which entries it must read.
struct Plan<'a> {
    kept: Vec<StoredSegment>,
    unindexed: UnindexedEntries<'a>,
    /// True if something on disk is stale, or is to be merged.
    changes_index: bool,
}

impl<'a> Plan<'a> {
    fn read_everything(entries: &'a [Entry]) -> Self {
        Self { kept: Vec::new(), unindexed: stamps_by_path(entries), changes_index: true }
    }

    /// Keeps the segments that are still current.
    ///
    /// If there would be more than `max_small_segments` small ones, all of those are dropped. Their runs are
    /// then read into one segment, which is how segments are merged.
    fn reuse_segments(
        root: &Path,
        entries: &'a [Entry],
        folder: &IndexFolder,
        max_small_segments: usize,
    ) -> Self {
        let contents = folder.load();
        let segments_on_disk = contents.segments.len();
        let mut kept = contents.segments;
        let mut unindexed = stamps_by_path(entries);
        kept.retain(|segment| segment.sources.claim(root, &mut unindexed));

        let is_small = |segment: &StoredSegment| segment.sources.bytes < SEGMENT_BYTES / 2;
        let new_segments = usize::from(!unindexed.is_empty());
        if kept.iter().filter(|segment| is_small(segment)).count() + new_segments > max_small_segments {
            unindexed = stamps_by_path(entries);
            kept.retain(|segment| !is_small(segment) && segment.sources.claim(root, &mut unindexed));
        }
        Self { changes_index: !contents.is_clean || kept.len() < segments_on_disk, kept, unindexed }
    }
}

fn stamps_by_path(entries: &[Entry]) -> UnindexedEntries<'_> {
    entries.iter().map(|entry| (entry.path.as_str(), entry.stamp)).collect()
}

//! Describes a segment: its Parquet files, a summary of its entries, and the list of those entries.
//!
//! The list is an object of its own, which is read only when a caller needs more than the summary.

use std::collections::{BTreeMap, BTreeSet, HashSet};
use std::sync::{Arc, OnceLock};

use bytes::Bytes;
use events::{Problem, Timestamp};
use runs::RunId;
use serde::{Deserialize, Serialize};

use super::entry::{ancestors, time_in_path};
use super::record::{encode_json, read_json};
use super::{CatalogueEntry, new_id};
use crate::StoreError;
use crate::objects::{MAX_CONCURRENT_REQUESTS, ObjectStorage};
use crate::pipeline::try_map;

pub(crate) const ENTRIES_FOLDER: &str = "entries";
pub(crate) const TABLES_FOLDER: &str = "index";
/// A list of up to this many entries is stored in the record, which saves a request.
const MAX_INLINE_ENTRIES: usize = 8;

/// Says which entries may share a segment.
#[derive(Clone, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub(crate) struct Partition {
    /// The month, such as `2026-12`.
    pub month: String,
    /// True for entries whose path has no time. They are kept apart, because a search by path must read them all.
    pub is_untimed: bool,
}

impl Partition {
    /// Returns the partition of the entry at `path`. `fallback` is used if the path has no time.
    pub fn of_path(path: &RunId, fallback: Option<Timestamp>) -> Self {
        let time = time_in_path(path);
        Self {
            month: time.or(fallback).unwrap_or_default().format("%Y-%m").to_string(),
            is_untimed: time.is_none(),
        }
    }

    pub fn of_entry(entry: &CatalogueEntry) -> Self {
        Self::of_path(&entry.path, entry.started_at)
    }
}

/// Describes one table's Parquet file in a segment.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub(crate) struct SegmentFile {
    pub size: u64,
    /// The earliest and latest time of the rows, in microseconds. A query about other days skips the file.
    pub time_range: Option<[i64; 2]>,
    /// The XXH64 of the contents. Format 1 has none.
    pub checksum: Option<u64>,
    /// The modification time in a local index, which reveals that the file was edited.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub modified: Option<Timestamp>,
}

/// Names the rows of a segment's files that a query must skip.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct Exclusions {
    /// The ids of runs and suite runs.
    pub paths: BTreeSet<RunId>,
    /// The ids of suite runs all of whose cases are skipped. They come from format 1, which does not list the cases.
    pub cases_of: BTreeSet<RunId>,
}

impl Exclusions {
    /// Returns true if no row is skipped.
    pub fn is_empty(&self) -> bool {
        self.paths.is_empty() && self.cases_of.is_empty()
    }

    pub(crate) fn contains(&self, path: &str) -> bool {
        let is_excluded_case = || RunId::from(path).suite_run().is_some_and(|id| self.cases_of.contains(&id));
        self.paths.contains(path) || (!self.cases_of.is_empty() && is_excluded_case())
    }

    /// Adds the rows that `before` has and `after` lacks.
    pub(crate) fn add_difference(&mut self, before: &CatalogueEntry, after: Option<&CatalogueEntry>) {
        let kept: HashSet<_> = after.into_iter().flat_map(CatalogueEntry::row_paths).collect();
        self.paths.extend(before.row_paths().into_iter().filter(|path| !kept.contains(path)));
        if kept.is_empty() && before.has_unlisted_cases() {
            self.cases_of.insert(before.path.clone());
        }
    }
}

/// Holds what a query needs to know about a segment's entries.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub(crate) struct EntrySummary {
    pub entry_count: usize,
    pub run_count: usize,
    /// The earliest and the latest of the entries' start times and the times in their names.
    pub times: [Timestamp; 2],
    pub has_untimed_path: bool,
    pub problem_count: usize,
    /// The first problems, in order of their files.
    pub problems: Vec<Problem>,
    /// The entries that were dated in the future when they were read, each with that date.
    pub future_runs: Vec<(RunId, Timestamp)>,
}

impl EntrySummary {
    pub fn of<'a>(entries: impl IntoIterator<Item = &'a CatalogueEntry>) -> Self {
        let mut summary = Self { times: [Timestamp::MAX_UTC, Timestamp::MIN_UTC], ..Self::default() };
        let mut problems = Vec::new();
        let now = chrono::Utc::now();
        for entry in entries {
            summary.entry_count += 1;
            summary.run_count += if entry.is_tombstone() { 0 } else { entry.runs };
            summary.has_untimed_path |= time_in_path(&entry.path).is_none();
            for time in entry.lookup_times() {
                summary.times = [summary.times[0].min(time), summary.times[1].max(time)];
            }
            problems.extend(&entry.problems);
            if let Some(time) = entry.started_at.filter(|time| *time > now && entry.files.is_some()) {
                summary.future_runs.push((entry.path.clone(), time));
            }
        }
        problems.sort_by_key(|problem| &problem.file);
        summary.problem_count = problems.len();
        summary.problems = problems.into_iter().take(runs::MAX_LISTED_PROBLEMS).cloned().collect();
        summary
    }
}

/// A segment's entries, or the place where they are stored.
#[derive(Clone, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
enum EntryList {
    Inline(Arc<Vec<CatalogueEntry>>),
    Stored {
        object: String,
        /// The copies of a segment share this cache.
        #[serde(skip)]
        cache: Arc<OnceLock<Arc<Vec<CatalogueEntry>>>>,
    },
}

/// A group of entries of one month, whose rows are stored together in one immutable Parquet file for each table.
#[derive(Clone, Serialize, Deserialize)]
pub(crate) struct Segment {
    pub id: String,
    /// The version of the code that derived the rows.
    pub index_version: u32,
    pub partition: Partition,
    /// The files, by table name.
    pub files: BTreeMap<String, SegmentFile>,
    /// The rows of the entries that have been deleted, pruned or replaced since the files were written.
    pub excluded: Exclusions,
    pub summary: EntrySummary,
    entry_list: EntryList,
    /// The contents of the files by table name, as long as they are not stored.
    #[serde(skip)]
    pub in_memory: Option<Arc<BTreeMap<String, Bytes>>>,
}

impl Segment {
    /// Returns a segment that has no files yet.
    pub fn new(partition: Partition, index_version: u32, entries: Vec<CatalogueEntry>) -> Self {
        Self {
            id: new_id(),
            index_version,
            partition,
            files: BTreeMap::new(),
            excluded: Exclusions::default(),
            summary: EntrySummary::of(&entries),
            entry_list: EntryList::Inline(Arc::new(entries)),
            in_memory: None,
        }
    }

    pub fn object(&self, table: &str) -> String {
        format!("{TABLES_FOLDER}/{table}/{}.parquet", self.id)
    }

    /// Returns the name of each of the segment's objects.
    pub fn objects(&self) -> impl Iterator<Item = String> {
        self.files.keys().map(|table| self.object(table)).chain(self.list_copies())
    }

    /// Returns the names of the two copies of the list of entries, or nothing if the list is in the record.
    pub fn list_copies(&self) -> impl Iterator<Item = String> + use<> {
        self.list_object().map(|list| [list.to_owned(), backup_of(list)]).into_iter().flatten()
    }

    pub fn list_object(&self) -> Option<&str> {
        match &self.entry_list {
            EntryList::Inline(_) => None,
            EntryList::Stored { object, .. } => Some(object),
        }
    }

    pub fn bytes(&self) -> u64 {
        self.files.values().map(|file| file.size).sum()
    }

    /// Returns true if the segment may have an entry between `earliest` and `latest`. Both the entry's start time and
    /// the time in its name count.
    pub fn overlaps(&self, [earliest, latest]: [Timestamp; 2]) -> bool {
        self.summary.times[0] <= latest && earliest <= self.summary.times[1]
    }

    /// Returns true if the segment may have an entry at `path`, or at a folder above it.
    pub fn may_contain(&self, path: &str) -> bool {
        let mut times = ancestors(path).filter_map(|path| time_in_path(&path.into()));
        self.summary.has_untimed_path || times.any(|time| self.overlaps([time, time]))
    }

    /// Returns true if the segment may have an entry at, above or under `path`.
    pub fn may_overlap_path(&self, path: &str) -> bool {
        self.may_contain(path) || ancestors(path).all(|path| time_in_path(&path.into()).is_none())
    }

    /// Returns the entries, tombstones included, and keeps them in memory for the next call.
    pub fn entries(&self, objects: &dyn ObjectStorage) -> Result<Arc<Vec<CatalogueEntry>>, StoreError> {
        let entries = self.read_entries(objects)?;
        if let EntryList::Stored { cache, .. } = &self.entry_list {
            _ = cache.set(entries.clone());
        }
        Ok(entries)
    }

    /// Works like [`Self::entries`], but keeps nothing. It is for a caller that visits every segment.
    pub fn read_entries(&self, objects: &dyn ObjectStorage) -> Result<Arc<Vec<CatalogueEntry>>, StoreError> {
        match &self.entry_list {
            EntryList::Inline(entries) => Ok(entries.clone()),
            EntryList::Stored { object, cache } => match cache.get() {
                Some(entries) => Ok(entries.clone()),
                None => {
                    tracing::debug_span!("read entry list").in_scope(|| match read_json(objects, object) {
                        Err(error) if error.is_lost_object() => {
                            read_json(objects, &backup_of(object)).map_err(|_| error)
                        }
                        entries => entries,
                    })
                }
            },
        }
    }

    /// Reads both copies of the list. If one is lost, the next [`Self::save`] stores new ones, and this returns true.
    pub fn restore_list(&mut self, objects: &dyn ObjectStorage) -> Result<bool, StoreError> {
        for copy in self.list_copies() {
            match read_json::<Vec<CatalogueEntry>>(objects, &copy) {
                Err(error) if error.is_lost_object() => {
                    self.entry_list = EntryList::Inline(self.read_entries(objects)?);
                    return Ok(true);
                }
                outcome => _ = outcome?,
            }
        }
        Ok(false)
    }

    /// Replaces each entry by what `change` returns for it and its position, and excludes the rows that are lost.
    pub fn change_entries(
        &mut self,
        objects: &dyn ObjectStorage,
        mut change: impl FnMut(usize, &CatalogueEntry) -> EntryChange,
    ) -> Result<(), StoreError> {
        let before = self.read_entries(objects)?;
        let changes: Vec<_> =
            before.iter().enumerate().map(|(position, entry)| change(position, entry)).collect();
        if changes.iter().all(|change| matches!(change, EntryChange::Keep)) {
            return Ok(());
        }
        let mut after = Vec::new();
        for (entry, change) in before.iter().zip(changes) {
            match change {
                EntryChange::Keep => after.push(entry.clone()),
                EntryChange::Remove => self.excluded.add_difference(entry, None),
                EntryChange::Replace(changed) => {
                    self.excluded.add_difference(entry, Some(&changed));
                    after.push(*changed);
                }
            }
        }
        self.summary = EntrySummary::of(&after);
        self.entry_list = EntryList::Inline(Arc::new(after));
        Ok(())
    }

    /// Stores the files and the list of entries, unless they are stored already.
    pub fn save(&mut self, objects: &dyn ObjectStorage) -> Result<(), StoreError> {
        if let Some(contents) = &self.in_memory {
            let files: Vec<_> = contents.iter().collect();
            let put = |(table, bytes): &(&String, &Bytes)| objects.put(&self.object(table), (*bytes).clone());
            let times = try_map(&files, MAX_CONCURRENT_REQUESTS, put)?;
            for (file, modified) in self.files.values_mut().zip(times) {
                file.modified = modified;
            }
            self.in_memory = None;
        }
        if let EntryList::Inline(entries) = &self.entry_list
            && entries.len() > MAX_INLINE_ENTRIES
        {
            let object = format!("{ENTRIES_FOLDER}/{}-{}.json.gz", self.partition.month, new_id());
            let encoded = encode_json(entries);
            objects.put(&backup_of(&object), encoded.clone())?;
            objects.put(&object, encoded)?;
            self.entry_list = EntryList::Stored { object, cache: Arc::default() };
        }
        Ok(())
    }

    /// Returns the contents of one table's file, and fails if they are not what was written.
    pub fn read_file(&self, objects: &dyn ObjectStorage, table: &str) -> Result<Bytes, StoreError> {
        if let Some(bytes) = self.in_memory.as_ref().and_then(|files| files.get(table)) {
            return Ok(bytes.clone());
        }
        let bytes = objects.get(&self.object(table))?;
        let is_intact = self.files.get(table).is_some_and(|file| {
            file.size == bytes.len() as u64
                && file.checksum.is_none_or(|expected| expected == checksum(&bytes))
        });
        if is_intact { Ok(bytes) } else { Err(self.damaged(objects, table, "its contents have changed")) }
    }

    pub fn damaged(&self, objects: &dyn ObjectStorage, table: &str, cause: impl ToString) -> StoreError {
        StoreError::Damaged { store: objects.address(), object: self.object(table), cause: cause.to_string() }
    }
}

/// Says whether one entry of a segment is kept, removed or replaced.
pub(crate) enum EntryChange {
    Keep,
    Remove,
    /// The new entry must not have rows that the old one lacks.
    Replace(Box<CatalogueEntry>),
}

/// Returns the name of a list's second copy. A team store cannot derive a list again, because the list names the logs.
fn backup_of(list: &str) -> String {
    format!("{list}.backup")
}

pub(crate) fn checksum(bytes: &[u8]) -> u64 {
    twox_hash::XxHash64::oneshot(0, bytes)
}

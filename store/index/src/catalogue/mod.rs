//! The catalogue, which says which segments are live, in a folder's index and in a team store alike.
//!
//! A catalogue is a set of immutable *records*. A record names segments and notes, and the records that it replaces.
//! A folder's index has one record, because its writers take a lock. A team store has one for each push until it is
//! compacted, and [`Catalogue`] merges them.

mod entry;
mod format1;
mod note;
mod record;
mod segment;
#[cfg(test)]
mod tests;
mod versions;

use std::collections::{HashMap, HashSet};
use std::sync::Arc;

pub use entry::{CatalogueEntry, DetailLevel};
pub(crate) use entry::{PruneState, SuiteSummary, ancestors, digest, time_in_name};
use events::RunFiles;
pub use note::StoredNote;
pub(crate) use note::merge_notes;
pub(crate) use record::{
    CATALOGUE_FOLDER, CatalogueRecord, MERGED_PREFIX, RecordSet, is_format_1, list_records, new_id,
};
pub use segment::Exclusions;
pub(crate) use segment::{
    ENTRIES_FOLDER, EntryChange, EntrySummary, Partition, Segment, SegmentFile, TABLES_FOLDER, checksum,
};
pub(crate) use versions::{entries_with_cases, parts_to_keep};

use crate::StoreError;
use crate::objects::{MAX_CONCURRENT_REQUESTS, ObjectStorage};
use crate::pipeline::try_map;
use crate::segments::read_run_ids;

/// The contents of a team store at one moment. A method that needs entries reads only the lists that may have them.
pub(crate) struct Catalogue {
    objects: Arc<dyn ObjectStorage>,
    pub records: RecordSet,
    /// The live segments, without the versions that better ones replace.
    pub segments: Vec<Segment>,
    /// The notes, sorted by key and then from the oldest.
    pub notes: Vec<StoredNote>,
}

impl Catalogue {
    /// Lists and reads the store's records.
    pub fn read(objects: Arc<dyn ObjectStorage>) -> Result<Arc<Self>, StoreError> {
        Arc::new(Self { objects, records: RecordSet::default(), segments: Vec::new(), notes: Vec::new() })
            .refresh()
    }

    /// Returns the current catalogue, reading only the records that this one does not have.
    #[tracing::instrument(name = "read catalogue", level = "debug", skip_all)]
    pub fn refresh(self: &Arc<Self>) -> Result<Arc<Self>, StoreError> {
        let Some(mut records) = self.records.refresh(&*self.objects)? else { return Ok(self.clone()) };
        loop {
            match Self::merge(self.objects.clone(), records.clone()) {
                // A compaction may have deleted a list after its record was read.
                Err(error @ StoreError::Missing { .. }) => {
                    records = records.refresh(&*self.objects)?.ok_or(error)?
                }
                outcome => return outcome.map(Arc::new),
            }
        }
    }

    fn merge(objects: Arc<dyn ObjectStorage>, records: RecordSet) -> Result<Self, StoreError> {
        let by_record: Vec<_> = records.live.values().map(|record| &record.segments[..]).collect();
        let (segments, paths_of_best_versions) = versions::resolve(&*objects, &by_record)?;
        let mut catalogue = Self { objects, records, segments, notes: Vec::new() };

        let mut notes = catalogue.format_1_notes()?;
        // A note in a push may correct one in a merged record, so merged records come first.
        let mut current: Vec<_> =
            catalogue.records.live.iter().filter(|(name, _)| !is_format_1(name)).collect();
        current.sort_by_key(|(name, _)| !name.starts_with(MERGED_PREFIX));
        notes.extend(current.into_iter().flat_map(|(_, record)| record.notes.iter().cloned()));
        for note in &mut notes {
            // Two labs may have pushed one run under different paths at the same time.
            if let Some(path) = paths_of_best_versions.get(&note.key)
                && catalogue.versions_containing(&note.run_id)?.is_empty()
            {
                note.run_id = match note.run_id.suite_run() {
                    Some(_) => path.case_path(note.run_id.name()),
                    None => path.clone(),
                };
            }
        }
        // A note may have been written while its run was being pruned. A note on a run that is only lost is kept,
        // because that run can be pushed again.
        let mut pruned_keys = HashSet::new();
        if catalogue.records.live.len() > 1 {
            let unmerged = catalogue.records.live.iter().filter(|(name, _)| !name.starts_with(MERGED_PREFIX));
            let new_notes = unmerged.flat_map(|(_, record)| &record.notes);
            let on_replaced = notes.iter().filter(|note| paths_of_best_versions.contains_key(&note.key));
            let run_ids: HashSet<_> = new_notes.chain(on_replaced).map(|note| &note.run_id).collect();
            catalogue.visit_entries(
                |segment| run_ids.iter().any(|id| segment.may_contain(id)),
                |entry| pruned_keys.extend(entry.is_tombstone().then(|| entry.key.clone())),
            )?;
        }
        catalogue.notes = merge_notes(notes.iter().filter(|note| !pruned_keys.contains(&note.key)));
        Ok(catalogue)
    }

    /// Returns the notes of the records of format 1, with the ids of their runs, which that format does not store.
    fn format_1_notes(&self) -> Result<Vec<StoredNote>, StoreError> {
        let records = self.records.live.iter().filter(|(name, _)| is_format_1(name));
        let stored: Vec<_> = records.flat_map(|(_, record)| &record.notes).collect();
        if stored.is_empty() {
            return Ok(Vec::new());
        }
        let paths_by_key: HashMap<_, _> =
            self.entries()?.into_iter().map(|entry| (entry.key, entry.path)).collect();
        let mut notes: Vec<_> =
            stored.iter().filter_map(|note| format1::with_entry_path(note, &paths_by_key)).collect();
        for segment in &self.segments {
            let needs_uid = |note: &StoredNote| note.is_overruling() && segment.may_contain(&note.run_id);
            if !notes.iter().any(needs_uid) {
                continue;
            }
            let uids = match read_run_ids(&*self.objects, segment) {
                Err(error) if error.is_lost_object() => continue,
                uids => uids?,
            };
            for note in &mut notes {
                note.run_uid = note.run_uid.take().or_else(|| uids.get(&note.run_id)?.clone());
            }
        }
        Ok(notes)
    }

    /// Calls `read`. If a compaction has deleted a list that it needs, calls it again with a newer catalogue.
    ///
    /// Returns the result with the catalogue that gave it.
    pub fn with_retries<T>(
        mut self: Arc<Self>,
        read: impl Fn(&Self) -> Result<T, StoreError>,
    ) -> Result<(Arc<Self>, T), StoreError> {
        loop {
            match read(&self) {
                Err(error @ StoreError::Missing { .. }) => {
                    self = Some(self.refresh()?).filter(|newer| !Arc::ptr_eq(newer, &self)).ok_or(error)?;
                }
                outcome => return outcome.map(|value| (self, value)),
            }
        }
    }

    pub fn objects(&self) -> &dyn ObjectStorage {
        &*self.objects
    }

    /// Calls `visit` with each entry of the segments that `is_needed` selects, tombstones included.
    pub fn visit_entries(
        &self,
        is_needed: impl Fn(&Segment) -> bool,
        mut visit: impl FnMut(&CatalogueEntry),
    ) -> Result<(), StoreError> {
        let segments: Vec<_> = self.segments.iter().filter(|segment| is_needed(segment)).collect();
        let lists = try_map(&segments, MAX_CONCURRENT_REQUESTS, |segment| segment.entries(&*self.objects))?;
        for entry in lists.iter().flat_map(|list| list.iter()) {
            visit(entry);
        }
        Ok(())
    }

    /// Returns the versions that `is_wanted` selects, by path and then with the best last. Tombstones are left out.
    fn find(
        &self,
        is_needed: impl Fn(&Segment) -> bool,
        is_wanted: impl Fn(&CatalogueEntry) -> bool,
    ) -> Result<Vec<CatalogueEntry>, StoreError> {
        let mut found = Vec::new();
        self.visit_entries(is_needed, |entry| {
            // A path must not lead out of the root, because a reader may use it on its own disk.
            if is_wanted(entry) && !entry.is_tombstone() && RunFiles::is_plain_name(&entry.path) {
                found.push(entry.clone());
            }
        })?;
        found.sort_by(|left, right| (&left.path, left.rank()).cmp(&(&right.path, right.rank())));
        Ok(found)
    }

    /// Returns the best version of every entry that has not been pruned, in order of path.
    pub fn entries(&self) -> Result<Vec<CatalogueEntry>, StoreError> {
        self.entries_under("")
    }

    /// Works like [`Self::entries`], for the entries at or under `folder`.
    pub fn entries_under(&self, folder: &str) -> Result<Vec<CatalogueEntry>, StoreError> {
        self.find(
            |segment| segment.may_overlap_path(folder),
            |entry| !entry.is_partial && entry.path.is_at_or_under(folder),
        )
    }

    /// Returns the versions of the innermost entry at or above `path`, with the best last.
    pub fn versions_containing(&self, path: &str) -> Result<Vec<CatalogueEntry>, StoreError> {
        let mut found =
            self.find(|segment| segment.may_contain(path), |entry| entry.path.is_at_or_above(path))?;
        let innermost = found.last().map(|entry| entry.path.clone());
        found.retain(|entry| Some(&entry.path) == innermost.as_ref());
        Ok(found)
    }

    /// Returns the notes on the runs of one entry, from the oldest.
    pub fn notes_on(&self, key: &str) -> &[StoredNote] {
        let start = self.notes.partition_point(|note| *note.key < *key);
        let count = self.notes[start..].partition_point(|note| note.key == key);
        &self.notes[start..start + count]
    }

    /// Returns the number of runs that have not been pruned, counting each attempt at a case.
    pub fn run_count(&self) -> usize {
        self.segments.iter().map(|segment| segment.summary.run_count).sum()
    }
}

//! Synchronizes this process's copy of a folder's catalogue with the one on disk.

use std::collections::{HashMap, HashSet};
use std::sync::Arc;

use super::files::{IndexFolder, IndexLock};
use crate::catalogue::{CATALOGUE_FOLDER, CatalogueRecord, RecordSet, Segment, list_records};
use crate::objects::ObjectInfo;
use crate::{Freshness, INDEX_VERSION, StoreError};

/// The catalogue as this process last read or changed it.
#[derive(Default)]
pub(super) struct StoredCatalogue {
    pub record: Arc<CatalogueRecord>,
    /// The records on disk that `record` was read from, or is based on.
    on_disk: RecordSet,
    /// True if `record` has changes that are not on disk.
    has_unsaved_changes: bool,
    has_stray_files: bool,
}

impl StoredCatalogue {
    /// Reads the catalogue again if another process has changed it, and drops each segment that cannot be used.
    ///
    /// Returns true if `record` has changed.
    #[tracing::instrument(name = "read catalogue", level = "debug", skip_all)]
    pub fn reload(
        &mut self,
        folder: &IndexFolder,
        freshness: Freshness,
        lost_objects: &HashSet<String>,
    ) -> bool {
        let mut is_changed = self.read_records(folder);
        let mut files = folder.list_all();
        // A file that seems lost may have been merged by another process just now.
        while !self.is_intact(&by_name(&files)) && self.read_records(folder) {
            is_changed = true;
            files = folder.list_all();
        }
        let files = by_name(&files);
        let is_usable = |segment: &Segment| {
            let is_verified = || segment.files.keys().all(|table| segment.read_file(folder, table).is_ok());
            segment.index_version == INDEX_VERSION
                && is_intact(segment, &files)
                && segment.objects().all(|object| !lost_objects.contains(&object))
                && (freshness < Freshness::Verified || is_verified())
        };
        let usable: Vec<_> =
            self.record.segments.iter().filter(|segment| is_usable(segment)).cloned().collect();
        if usable.len() < self.record.segments.len() {
            let record = Arc::make_mut(&mut self.record);
            record.segments = usable;
            // Only a full scan finds the runs that the dropped segments had.
            record.folder.get_or_insert_default().position.journal = None;
            self.has_unsaved_changes = true;
            is_changed = true;
        }
        let needed = self.needed_objects();
        self.has_stray_files = files.keys().any(|name| !needed.contains(*name));
        is_changed
    }

    /// Returns true if the records on disk have changed. If they cannot be used, the catalogue starts empty.
    fn read_records(&mut self, folder: &IndexFolder) -> bool {
        self.on_disk = match self.on_disk.refresh(folder) {
            Ok(None) => return false,
            Ok(Some(records)) => records,
            Err(_) => RecordSet { listed: list_records(folder).unwrap_or_default(), ..RecordSet::default() },
        };
        // Two live records mean that one index was copied over another.
        let only = self.on_disk.live.values().next().filter(|_| self.on_disk.live.len() == 1);
        self.record = only.filter(|record| record.folder.is_some()).cloned().unwrap_or_default();
        self.has_unsaved_changes = self.record.folder.is_none() && !self.on_disk.listed.is_empty();
        true
    }

    fn is_intact(&self, on_disk: &HashMap<&str, &ObjectInfo>) -> bool {
        self.record.segments.iter().all(|segment| is_intact(segment, on_disk))
    }

    pub fn needs_commit(&self) -> bool {
        self.has_unsaved_changes || self.has_stray_files
    }

    pub fn replace(&mut self, record: CatalogueRecord, is_worth_saving: bool) {
        self.record = Arc::new(record);
        self.has_unsaved_changes |= is_worth_saving;
    }

    /// Writes the record if it has changed, and deletes what it no longer needs.
    #[tracing::instrument(name = "commit", level = "debug", skip_all)]
    pub fn commit(&mut self, folder: &IndexFolder, lock: &IndexLock) -> Result<(), StoreError> {
        if !self.needs_commit() {
            return Ok(());
        }
        if self.has_unsaved_changes {
            let record = Arc::make_mut(&mut self.record);
            record.replaces = self.on_disk.listed.keys().cloned().collect();
            let name = record.commit(folder)?;
            self.on_disk.live = [(name, self.record.clone())].into();
            self.has_unsaved_changes = false;
        }
        self.delete_stray_files(folder, lock);
        self.on_disk.listed = list_records(folder)?;
        Ok(())
    }

    /// Deletes the files that neither this process's record nor the one on disk names.
    pub fn delete_stray_files(&mut self, folder: &IndexFolder, lock: &IndexLock) {
        folder.delete_all_but(&self.needed_objects(), lock);
        self.has_stray_files = false;
    }

    fn needed_objects(&self) -> HashSet<String> {
        let records = self.on_disk.live.values().chain([&self.record]);
        let files = records.flat_map(|record| &record.segments).flat_map(Segment::objects);
        files.chain(self.on_disk.live.keys().map(|name| format!("{CATALOGUE_FOLDER}/{name}"))).collect()
    }
}

fn by_name(files: &[ObjectInfo]) -> HashMap<&str, &ObjectInfo> {
    files.iter().map(|file| (file.name.as_str(), file)).collect()
}

/// Returns true if each of the segment's objects is in memory, or is on disk with the size and time that it had.
fn is_intact(segment: &Segment, on_disk: &HashMap<&str, &ObjectInfo>) -> bool {
    let has_files = segment.files.iter().all(|(table, file)| {
        let found = on_disk.get(segment.object(table).as_str());
        found.is_some_and(|found| found.size == file.size && Some(found.modified) == file.modified)
    });
    (has_files || segment.in_memory.is_some())
        && segment.list_object().is_none_or(|list| on_disk.contains_key(list))
}

//! Lists the rows of a team store for SQL.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::Duration;

use events::Body;

use super::catalogue::LiveSegment;
use super::reader::CATALOGUE_MAX_AGE;
use super::record::digest;
use super::{TeamReader, TeamStoreError};
use crate::{Archive, ArchiveFile, ArchiveSegment, ArchiveSnapshot, INDEX_VERSION};

impl Archive for TeamReader {
    fn snapshot(&self, cached_tables: &[&str]) -> Result<Arc<ArchiveSnapshot>, TeamStoreError> {
        let catalogue = self.catalogue(Duration::ZERO)?;
        let mut segments = Vec::new();
        let mut downloads = Vec::new();
        for LiveSegment { segment, excluded_paths } in catalogue.segments() {
            let mut files = BTreeMap::new();
            for (table, &(size, time_range)) in &segment.files {
                let object = segment.object(table);
                let path = self.client.path(&object).to_string();
                // The cache reads a file with the current columns, which a file of another version may not have.
                let is_cached =
                    cached_tables.contains(&table.as_str()) && segment.index_version == INDEX_VERSION;
                let local_copy = is_cached.then(|| self.temporary_folder().join(digest(&[&object])));
                if let Some(file) = local_copy.as_ref().filter(|file| !file.exists()) {
                    downloads.push((object, file.clone()));
                }
                files.insert(table.clone(), ArchiveFile { path, size, time_range, local_copy });
            }
            segments.push(ArchiveSegment { files, excluded_paths });
        }
        self.download_all(downloads, |_| {})?;

        let mut notes = Vec::new();
        for (note, event) in catalogue.notes.values() {
            if let Some(entry) = catalogue.entry(&note.key).filter(|entry| !entry.is_tombstone())
                && matches!(event.body, Body::NoteAdded(_))
            {
                notes.push((format!("{}{}", entry.path, note.path_suffix), event.clone()));
            }
        }
        Ok(Arc::new(ArchiveSnapshot {
            store: self.client.store.clone(),
            url: self.client.root_url.clone(),
            segments,
            notes,
            run_count: catalogue.run_count(),
            stamp: catalogue.stamp(),
        }))
    }

    fn stamp(&self) -> Result<u64, TeamStoreError> {
        Ok(self.catalogue(CATALOGUE_MAX_AGE)?.stamp())
    }
}

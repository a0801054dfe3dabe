//! Compares a scan with the catalogue, to find the entries that are new, changed or gone.

use std::collections::HashSet;
use std::path::Path;
use std::sync::atomic::{AtomicBool, Ordering};

use events::Redactor;
use runs::{Entry, RunId};

use super::copies::MAX_CACHED_LISTS;
use super::scan::FolderScan;
use crate::StoreError;
use crate::catalogue::{CatalogueEntry, Segment, StoredNote};
use crate::objects::ObjectStorage;
use crate::pipeline::{core_count, try_map};
use crate::segments::open_entry;
use crate::tables::TableRows;

/// The differences between a scan and the catalogue.
pub(super) struct FolderChanges {
    pub scan: FolderScan,
    /// Says for each entry of the scan whether a segment has its current rows.
    is_indexed: Vec<AtomicBool>,
    /// The entries whose rows are stale, or which are gone.
    pub stale: HashSet<RunId>,
    /// The ids of the segments that have them.
    pub stale_segments: HashSet<String>,
    pub new_notes: Vec<NewNotes>,
}

/// The notes of an entry in which nothing else has changed.
pub(super) struct NewNotes {
    pub path: RunId,
    pub stamp: u64,
    pub notes: Vec<StoredNote>,
}

enum EntryComparison {
    Current,
    NewNotes(NewNotes),
    Stale,
}

/// Holds what entries are compared with.
pub(super) struct ChangeDetector<'a> {
    pub root: &'a Path,
    pub objects: &'a dyn ObjectStorage,
    pub secrets: &'a Redactor,
    /// If true, new reviews make rows stale. Our queries take reviews from the catalogue, but other tools cannot.
    pub rewrites_reviews: bool,
}

impl ChangeDetector<'_> {
    #[tracing::instrument(name = "compare with the catalogue", level = "debug", skip_all)]
    pub fn compare(&self, scan: FolderScan, segments: &[Segment]) -> Result<FolderChanges, StoreError> {
        let is_indexed = scan.entries.iter().map(|_| AtomicBool::new(false)).collect();
        let mut changes = FolderChanges {
            scan,
            is_indexed,
            stale: HashSet::new(),
            stale_segments: HashSet::new(),
            new_notes: Vec::new(),
        };
        let regions = &changes.scan.regions;
        let segments: Vec<_> = segments.iter().filter(|segment| regions.may_overlap(segment)).collect();
        let differences = try_map(&segments, core_count(), |segment| {
            let entries = if regions.is_everything || segments.len() > MAX_CACHED_LISTS {
                segment.read_entries(self.objects)
            } else {
                segment.entries(self.objects)
            }?;
            let scanned = entries.iter().filter(|entry| regions.contains(&entry.path));
            let compared = scanned.map(|entry| (entry, self.compare_entry(entry, &changes)));
            let different =
                compared.filter(|(_, comparison)| !matches!(comparison, EntryComparison::Current));
            Ok::<Vec<_>, StoreError>(
                different.map(|(entry, comparison)| (entry.path.clone(), comparison)).collect(),
            )
        })?;
        for (segment, differences) in segments.into_iter().zip(differences) {
            for (path, comparison) in differences {
                if let EntryComparison::NewNotes(notes) = comparison {
                    changes.new_notes.push(notes);
                } else {
                    changes.stale.insert(path);
                    changes.stale_segments.insert(segment.id.clone());
                }
            }
        }
        Ok(changes)
    }

    fn compare_entry(&self, indexed: &CatalogueEntry, changes: &FolderChanges) -> EntryComparison {
        let (Some(position), Some(files)) = (changes.position_of(&indexed.path), &indexed.files) else {
            return EntryComparison::Stale;
        };
        let found = &changes.scan.entries[position];
        let has_stale_reviews = || found.stamp != files.stamp || files.has_newer_recording_notes(self.root);
        if found.logs_stamp != files.logs_stamp
            || changes.scan.incomplete_copies.contains(&found.path)
            || files.may_be_repaired(self.root)
            || (self.rewrites_reviews && has_stale_reviews())
        {
            return EntryComparison::Stale;
        }
        let known_stamp = changes.scan.state.stamps_with_notes.get(&found.path).unwrap_or(&files.stamp);
        let comparison = if found.stamp == *known_stamp {
            EntryComparison::Current
        } else if found.path != indexed.path || indexed.runs == 0 {
            EntryComparison::Stale
        } else {
            self.read_notes(indexed, found)
        };
        changes.is_indexed[position].store(!matches!(comparison, EntryComparison::Stale), Ordering::Relaxed);
        comparison
    }

    /// The whole entry is opened, because its notes are redacted with the passwords of all its runs.
    fn read_notes(&self, indexed: &CatalogueEntry, found: &Entry) -> EntryComparison {
        let derived =
            open_entry(&self.root.join(&found.path), found, self.secrets).add_rows(&mut TableRows::default());
        // A damaged note is a problem, which is part of the run's row.
        if derived.entry.unreadable_count != indexed.unreadable_count {
            return EntryComparison::Stale;
        }
        let notes = derived.notes(&found.path, &[]);
        EntryComparison::NewNotes(NewNotes { path: found.path.clone(), stamp: found.stamp, notes })
    }
}

impl FolderChanges {
    /// A scan finds a file that holds several runs, and not the runs in it.
    fn position_of(&self, path: &str) -> Option<usize> {
        let find =
            |path: &str| self.scan.entries.binary_search_by(|entry| entry.path.as_str().cmp(path)).ok();
        let is_file = |path: &&str| runs::has_run_file_extension(Path::new(path));
        find(path).or_else(|| find(path.rsplit_once('/').map(|(parent, _)| parent).filter(is_file)?))
    }

    /// Returns the entries whose rows must be derived.
    pub fn unindexed(&self) -> impl Iterator<Item = &Entry> {
        let entries = self.scan.entries.iter().zip(&self.is_indexed);
        entries.filter(|(_, is_indexed)| !is_indexed.load(Ordering::Relaxed)).map(|(entry, _)| entry)
    }

    /// Returns true if the rows of the indexed entry at `path` stay as they are.
    pub fn keeps(&self, path: &str) -> bool {
        match self.position_of(path) {
            Some(position) => self.is_indexed[position].load(Ordering::Relaxed),
            None => !self.scan.regions.contains(path),
        }
    }
}

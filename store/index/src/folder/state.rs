//! Defines what the index remembers about its folder, so that it can notice changes without visiting every run.

use std::collections::{BTreeMap, BTreeSet};
use std::fs::File;
use std::path::Path;

use events::{Problem, Timestamp};
use runs::journal::JournalPosition;
use runs::{Entry, RunId, stamp_of_all_files};
use serde::{Deserialize, Serialize};

use crate::catalogue::{CatalogueEntry, checksum, time_in_name};
use crate::tables::RowSources;

const SECONDS_IN_A_DAY: i64 = 86_400;

/// The part of a record that only a folder's index has.
#[derive(Clone, Default, PartialEq, Serialize, Deserialize)]
pub(crate) struct FolderState {
    pub(super) position: ScanPosition,
    /// The folders and links that could not be searched.
    pub(super) problems: Vec<Problem>,
    /// The entries that are still running. They are in no segment, and every query reads them again.
    pub(super) running: BTreeSet<RunId>,
    /// The entries that were written shortly before they were indexed. Every query checks their files.
    pub(super) watched: BTreeMap<RunId, WatchedEntry>,
    /// The present stamp of each entry whose notes have changed since its rows were derived.
    pub(super) stamps_with_notes: BTreeMap<RunId, u64>,
    /// The entries that are the same run as another entry.
    pub(super) copies: Vec<CatalogueEntry>,
}

/// Records the point up to which the folder's changes are known. It matters only if queries skip the full scan.
#[derive(Clone, Default, PartialEq, Serialize, Deserialize)]
pub(super) struct ScanPosition {
    pub full_scan_at: Timestamp,
    pub journal: Option<JournalPosition>,
    /// The root and the other folders that hold runs or suite runs, or may hold them later.
    pub folders: BTreeMap<RunId, FolderListing>,
}

#[derive(Clone, Default, PartialEq, Serialize, Deserialize)]
pub(super) struct FolderListing {
    /// This is `None` if the time was too recent to be trusted, so that the folder must be listed again.
    pub modified: Option<Timestamp>,
    /// Groups the folder's children by the day in their names, and holds the sum of the names' hashes for each day.
    pub days: BTreeMap<DayInName, u64>,
}

impl FolderListing {
    pub fn add(&mut self, child: &RunId) {
        let sum = self.days.entry(DayInName::of(child)).or_default();
        *sum = sum.wrapping_add(checksum(child.name().as_bytes()));
    }
}

/// The day in the name of a run or suite run, counted from 1970. All names without a time share one value.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
pub(super) struct DayInName(i64);

impl DayInName {
    const NONE: Self = Self(i64::MIN);

    pub fn of(path: &RunId) -> Self {
        time_in_name(path).map_or(Self::NONE, |time| Self(time.timestamp().div_euclid(SECONDS_IN_A_DAY)))
    }

    /// Returns the first and the last second of the day.
    pub fn times(self) -> Option<[Timestamp; 2]> {
        let start = self.0.checked_mul(SECONDS_IN_A_DAY)?;
        Some([
            Timestamp::from_timestamp_secs(start)?,
            Timestamp::from_timestamp_secs(start + SECONDS_IN_A_DAY - 1)?,
        ])
    }
}

#[derive(Clone, PartialEq, Serialize, Deserialize)]
pub(super) struct WatchedEntry {
    pub stamp: u64,
    /// The stamp of all the entry's files. Only the newest few entries have one.
    pub all_files: Option<u64>,
    pub runs: usize,
    pub written_at: Timestamp,
}

/// Returns a stamp that changes with any file of `entry` or of its cases.
pub(super) fn stamp_of_entry_files(root: &Path, entry: &Entry) -> u64 {
    let cases = entry.case_names().iter().map(|name| entry.path.case_path(name));
    cases.chain([entry.path.clone()]).map(|id| stamp_of_all_files(&root.join(id))).fold(0, u64::wrapping_add)
}

/// Records the files that an entry's rows were derived from, so that a later scan can tell whether they are stale.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub(crate) struct SourceFiles {
    pub(super) stamp: u64,
    pub(super) logs_stamp: u64,
    /// The files that could not be read. The rows are stale once one of them becomes readable.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    missing_files: Vec<String>,
    /// The stamp of all files of each run that has a problem.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    damaged_runs: Vec<(RunId, u64)>,
    /// The size of the notes file of each recording that a replay here follows.
    #[serde(skip_serializing_if = "BTreeMap::is_empty")]
    recording_notes: BTreeMap<String, u64>,
}

impl SourceFiles {
    pub(crate) fn new(root: &Path, discovered: &Entry, sources: &RowSources) -> Self {
        let with_stamp = |id: &RunId| (id.clone(), stamp_of_all_files(&root.join(id)));
        Self {
            stamp: discovered.stamp,
            logs_stamp: discovered.logs_stamp,
            missing_files: sources.missing_files.clone(),
            damaged_runs: sources.damaged_runs.iter().map(with_stamp).collect(),
            recording_notes: sources.recording_notes.clone(),
        }
    }

    /// Returns true if a file that was missing or damaged has changed, as when a copy has finished.
    pub(super) fn may_be_repaired(&self, root: &Path) -> bool {
        let is_readable = |path: &Path| path.is_file() && File::open(path).is_ok();
        self.missing_files.iter().any(|path| is_readable(&root.join(path)))
            || self.damaged_runs.iter().any(|(id, stamp)| stamp_of_all_files(&root.join(id)) != *stamp)
    }

    /// Returns true if someone has since reviewed a recording that a replay here follows.
    pub(super) fn has_newer_recording_notes(&self, root: &Path) -> bool {
        let size_of = |path: &str| root.join(path).metadata().map_or(0, |metadata| metadata.len());
        self.recording_notes.iter().any(|(path, size)| size_of(path) != *size)
    }
}

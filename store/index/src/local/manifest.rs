//! Defines `manifest.json`, which lists the live segments and the runs that each was built from.

use std::collections::{BTreeMap, HashMap};
use std::fs::File;
use std::path::Path;

use events::{Problem, Timestamp, is_in_the_future};
use serde::{Deserialize, Serialize};

#[derive(Default, Serialize, Deserialize)]
pub(super) struct Manifest {
    pub version: u32,
    pub segments: Vec<StoredSegment>,
}

/// A segment whose files are in the index folder.
#[derive(Clone, Serialize, Deserialize)]
pub(super) struct StoredSegment {
    /// The name of the segment's file in each table's folder.
    pub file_name: String,
    /// The stamp of each file, in the order of `TABLES`.
    pub files: Vec<FileStamp>,
    pub sources: SegmentSources,
}

/// A file's size and modification time, which reveal that it was replaced, truncated or edited.
#[derive(Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
pub(super) struct FileStamp {
    pub size: u64,
    pub modified_ns: u64,
}

/// Records what a segment was built from, so that a later query can tell whether it is stale.
#[derive(Clone, Default, Serialize, Deserialize)]
pub(super) struct SegmentSources {
    /// The path and stamp of each run or suite run.
    pub entries: Vec<(String, u64)>,
    /// The total size of the entries' logs.
    pub bytes: u64,
    pub problems: Vec<Problem>,
    /// The files that could not be read. The segment is stale once one of them can be read.
    pub awaited: Vec<String>,
    /// The size of the notes file of each recording that a replay here follows. The segment is stale if one changes.
    #[serde(default)]
    pub recording_notes: BTreeMap<String, u64>,
    /// The runs and suite runs that were dated in the future when they were read, each with that date.
    #[serde(default)]
    pub future_runs: Vec<(String, Timestamp)>,
}

/// Maps the path of each entry that no segment covers yet to the entry's stamp.
pub(super) type UnindexedEntries<'a> = HashMap<&'a str, u64>;

impl SegmentSources {
    /// Returns what could not be read, and a problem for each run that is still dated in the future.
    pub(super) fn current_problems(&self) -> impl Iterator<Item = Problem> {
        let future = self.future_runs.iter().filter(|(_, time)| is_in_the_future(*time));
        self.problems
            .iter()
            .cloned()
            .chain(future.map(|(path, time)| Problem::dated_in_the_future(path, *time)))
    }

    /// Removes the segment's entries from `unindexed` if the segment is current. Returns false if it is stale.
    pub(super) fn claim(&self, root: &Path, unindexed: &mut UnindexedEntries) -> bool {
        if !self.is_current(root, unindexed) {
            return false;
        }
        for (path, _) in &self.entries {
            unindexed.remove(path.as_str());
        }
        true
    }

    fn is_current(&self, root: &Path, unindexed: &UnindexedEntries) -> bool {
        let is_readable = |path: &Path| path.is_file() && File::open(path).is_ok();
        let size_of = |path: &str| root.join(path).metadata().map_or(0, |metadata| metadata.len());
        self.entries.iter().all(|(path, stamp)| unindexed.get(path.as_str()) == Some(stamp))
            && !self.awaited.iter().any(|path| is_readable(&root.join(path)))
            && self.recording_notes.iter().all(|(path, size)| size_of(path) == *size)
    }
}

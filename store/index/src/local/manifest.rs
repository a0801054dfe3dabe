//! `manifest.json`: which files are live, and what they were made from.

use std::collections::{BTreeMap, HashMap};
use std::fs::File;
use std::path::Path;

use events::{Problem, Timestamp, is_in_the_future};
use serde::{Deserialize, Serialize};

/// Raise it with any change to the tables, the fold, the migrations or the masking. An index of
/// another version is rebuilt.
pub const INDEX_VERSION: u32 = 6;

#[derive(Default, Serialize, Deserialize)]
pub(super) struct Manifest {
    pub version: u32,
    pub segments: Vec<Segment>,
}

#[derive(Clone, Serialize, Deserialize)]
pub(crate) struct Segment {
    /// The name of its file in each table's folder.
    pub file_name: String,
    /// In the order of `TABLES`.
    pub files: Vec<FileStamp>,
    pub sources: Sources,
}

/// Shows a file that was replaced, cut or scribbled on.
#[derive(Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
pub(crate) struct FileStamp {
    pub size: u64,
    pub modified_ns: u64,
}

#[derive(Clone, Default, Serialize, Deserialize)]
pub(crate) struct Sources {
    /// The path and stamp of each run or suite run.
    pub entries: Vec<(String, u64)>,
    /// The size of their logs.
    pub bytes: u64,
    pub problems: Vec<Problem>,
    /// Files that could not be read then. If one can be now, the rows are out of date.
    pub awaited: Vec<String>,
    /// The size of the notes on each recording that its replays rest on. If one changes, the rows are out of date.
    #[serde(default)]
    pub recording_notes: BTreeMap<String, u64>,
    /// The runs and suite runs that were dated in the future when they were read, each with that date.
    #[serde(default)]
    pub future_runs: Vec<(String, Timestamp)>,
}

/// The stamps of the entries that no segment has accounted for yet.
pub(super) type Unclaimed<'a> = HashMap<&'a str, u64>;

impl Sources {
    /// Returns what could not be read, and a problem for each run that is still dated in the future.
    pub(super) fn problems_now(&self) -> impl Iterator<Item = Problem> {
        let future = self.future_runs.iter().filter(|(_, time)| is_in_the_future(*time));
        self.problems
            .iter()
            .cloned()
            .chain(future.map(|(path, time)| Problem::dated_in_the_future(path, *time)))
    }

    /// Takes these entries out of `unclaimed`, if they are all there and unchanged.
    pub(super) fn claim(&self, root: &Path, unclaimed: &mut Unclaimed) -> bool {
        let is_current = self.entries.iter().all(|(path, stamp)| unclaimed.get(path.as_str()) == Some(stamp))
            && !self
                .awaited
                .iter()
                .map(|path| root.join(path))
                .any(|path| path.is_file() && File::open(path).is_ok())
            && self
                .recording_notes
                .iter()
                .all(|(path, size)| root.join(path).metadata().map_or(0, |facts| facts.len()) == *size);
        if is_current {
            self.entries.iter().for_each(|(path, _)| _ = unclaimed.remove(path.as_str()));
        }
        is_current
    }
}

//! Describes one version of a single run, or of a suite run with its cases.

use std::cmp::Reverse;

use chrono::TimeDelta;
use events::{Problem, Timestamp};
use runs::RunId;
use serde::{Deserialize, Serialize};
use sha2::{Digest, Sha256};

use crate::folder::SourceFiles;

/// Says how much of a run is stored. Each level includes those before it.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum DetailLevel {
    /// The rows of the tables, which are enough for SQL and for lists.
    #[default]
    Rows,
    /// The logs and other text files, which a run's page needs.
    Logs,
    /// The screenshots and recordings.
    Media,
}

/// Says how much of an entry has been pruned.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub(crate) enum PruneState {
    #[default]
    None,
    Media,
    /// The entry is a tombstone. It has no rows or files, and stops a later push from restoring the run.
    All,
}

/// Orders copies of one run by how much of the run they have, by comparing these fields in turn.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) struct CopyCompleteness {
    last_event_micros: i64,
    runs: usize,
    event_count: usize,
    unreadable_count: Reverse<usize>,
    is_judged: bool,
}

/// Orders the versions of one entry, by comparing these fields in turn. The greatest version is the live one.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) struct VersionRank {
    pruned: PruneState,
    is_whole: bool,
    revision: u32,
    completeness: CopyCompleteness,
    detail: DetailLevel,
    screenshot_count: usize,
}

fn is_default<T: Default + PartialEq>(value: &T) -> bool {
    *value == T::default()
}

/// Describes a single run, or a suite run with its cases.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct CatalogueEntry {
    /// The entry's id, which is the same on every computer.
    pub key: String,
    /// A digest of the facts that do not change when the entry's folder is renamed.
    pub(crate) identity: String,
    /// The path from the root, as SQL and the viewer show it.
    pub path: RunId,
    /// True if the folder no longer has the name that it was recorded under. Such an entry is never pruned.
    #[serde(skip_serializing_if = "is_default")]
    pub is_renamed: bool,
    /// The number of runs, counting each attempt at a case.
    pub runs: usize,
    /// The folder names of a suite run's cases. It is `None` for a single run, and in format 1.
    #[serde(skip_serializing_if = "is_default")]
    pub(crate) cases: Option<Vec<String>>,
    /// True if a better version of this suite run exists. This version then keeps only the cases that the better one
    /// lacks.
    #[serde(skip_serializing_if = "is_default")]
    pub(crate) is_partial: bool,
    /// The start time, or `None` if the logs have none.
    pub started_at: Option<Timestamp>,
    /// The time of the last event. Resuming a run increases it.
    #[serde(rename = "progress")]
    pub(crate) last_event_micros: i64,
    pub(crate) event_count: usize,
    /// The number of files and lines that could not be read.
    #[serde(skip_serializing_if = "is_default")]
    pub(crate) unreadable_count: usize,
    /// The warnings that a query shows. A team store keeps them only in the `problems` column.
    #[serde(skip_serializing_if = "is_default")]
    pub(crate) problems: Vec<Problem>,
    /// The stamps of the entry's files. Only the index of a folder has them.
    #[serde(skip_serializing_if = "is_default")]
    pub(crate) files: Option<SourceFiles>,
    /// The hash of each run's `run_uid`. Only the index of a folder has them.
    #[serde(skip_serializing_if = "is_default")]
    pub(crate) run_uids: Vec<u64>,
    /// True if the run was made from a trace that HarmonyRun exported. It counts only where its original is absent.
    #[serde(skip_serializing_if = "is_default")]
    pub(crate) is_exported_copy: bool,
    /// True if the run has no verdict. Midscene writes a run into two reports, of which only one has the test's result.
    #[serde(skip_serializing_if = "is_default")]
    pub(crate) is_unjudged: bool,

    // The other fields are used only in a team store.
    /// The size of the zip of logs.
    #[serde(skip_serializing_if = "is_default")]
    pub logs_bytes: u64,
    /// The total size of the screenshots and recordings.
    #[serde(skip_serializing_if = "is_default")]
    pub media_bytes: u64,
    #[serde(rename = "pictures", skip_serializing_if = "is_default")]
    pub(crate) screenshot_count: usize,
    /// A digest of the local path and of the files' sizes and times. A later push uses it to skip the entry without
    /// reading it.
    #[serde(rename = "source", skip_serializing_if = "is_default")]
    pub(crate) fingerprint: String,
    /// Identifies the folder that this version was pushed from. Only a push from that folder can correct it.
    #[serde(skip_serializing_if = "is_default")]
    pub(crate) source_folder: Option<String>,
    /// The number of logs and other text files.
    #[serde(skip_serializing_if = "is_default")]
    pub(crate) text_file_count: usize,
    /// The id in the name of the zip of logs. Format 1 uses the fingerprint.
    #[serde(skip_serializing_if = "is_default")]
    pub(crate) logs_id: Option<String>,
    /// The number of times that a push has replaced the entry.
    #[serde(skip_serializing_if = "is_default")]
    pub(crate) revision: u32,
    /// The digest of the text files of each revision. The current revision's digest is last.
    #[serde(skip_serializing_if = "is_default")]
    pub(crate) content_digests: Vec<u64>,
    #[serde(skip_serializing_if = "is_default")]
    pub(crate) detail: DetailLevel,
    #[serde(rename = "loss", skip_serializing_if = "is_default")]
    pub(crate) pruned: PruneState,
    #[serde(skip_serializing_if = "is_default")]
    pub(crate) suite: Option<SuiteSummary>,
}

/// Says enough about a suite run to find a case's latest pass without fetching other suite runs.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub(crate) struct SuiteSummary {
    pub id: String,
    /// The ids of the cases that passed.
    pub passed: Vec<String>,
}

pub(crate) fn digest(parts: &[&str]) -> String {
    hex::encode(&Sha256::digest(parts.join("\0"))[..12])
}

/// Returns the time in the name of the run or suite run at `path`, as if it were in UTC.
///
/// Returns `None` if the name has none, or if a folder above it has one too.
pub(crate) fn time_in_path(path: &RunId) -> Option<Timestamp> {
    let is_nested = ancestors(path).skip(1).any(|folder| RunId::from(folder).time_in_name().is_some());
    time_in_name(path).filter(|_| !is_nested)
}

/// Returns the time in the last name of `path`, as if it were in UTC.
pub(crate) fn time_in_name(path: &RunId) -> Option<Timestamp> {
    Some(path.local_time_in_name()?.and_utc())
}

/// Returns `path` and then each folder above it, without the root.
pub(crate) fn ancestors(path: &str) -> impl Iterator<Item = &str> {
    std::iter::successors(Some(path), |path| Some(path.rsplit_once('/')?.0))
}

impl CatalogueEntry {
    pub(crate) fn completeness(&self) -> CopyCompleteness {
        let &Self { last_event_micros, runs, event_count, unreadable_count, .. } = self;
        CopyCompleteness {
            last_event_micros,
            runs,
            event_count,
            unreadable_count: Reverse(unreadable_count),
            is_judged: !self.is_unjudged,
        }
    }

    pub(crate) fn rank(&self) -> VersionRank {
        let &Self { pruned, is_partial, revision, detail, screenshot_count, .. } = self;
        VersionRank {
            pruned,
            is_whole: !is_partial,
            revision,
            completeness: self.completeness(),
            detail,
            screenshot_count,
        }
    }

    /// Returns the times by which the entry can be looked up: the time in its name, and its start time.
    ///
    /// Two copies of one run have at least one of them in common. An entry with neither gets the Unix epoch.
    pub(crate) fn lookup_times(&self) -> impl Iterator<Item = Timestamp> + use<> {
        let in_name = time_in_name(&self.path);
        // The original of an exported copy may be a case of a suite run that began much earlier.
        let around = |start: Timestamp| [start - TimeDelta::days(2), start + TimeDelta::minutes(10)];
        let of_original = self.started_at.filter(|_| self.is_exported_copy).map(around).into_iter().flatten();
        in_name.into_iter().chain([self.started_at.or(in_name).unwrap_or_default()]).chain(of_original)
    }

    /// Returns the paths that this version's rows have in their first column. Format 1 does not list the cases.
    pub(crate) fn row_paths(&self) -> Vec<RunId> {
        if self.is_tombstone() {
            return Vec::new();
        }
        let mut paths: Vec<_> = self.cases.iter().flatten().map(|name| self.path.case_path(name)).collect();
        if !self.is_partial {
            paths.push(self.path.clone());
        }
        paths
    }

    /// Returns true for a suite run of format 1, which does not list its cases.
    pub(crate) fn has_unlisted_cases(&self) -> bool {
        self.suite.is_some() && self.cases.is_none()
    }

    pub(crate) fn object_folder(&self) -> String {
        format!("runs/{}", self.key)
    }

    pub(crate) fn logs_object(&self) -> String {
        format!("{}/logs-{}.zip", self.object_folder(), self.logs_id.as_ref().unwrap_or(&self.fingerprint))
    }

    /// Names the object by a digest, because a file's own name may be too long for a store or hold any character.
    pub(crate) fn media_object(&self, name: &str) -> String {
        format!("{}/media/{}", self.object_folder(), digest(&[name]))
    }

    pub(crate) fn is_tombstone(&self) -> bool {
        self.pruned == PruneState::All
    }

    pub(crate) fn was_pushed_with_logs(&self) -> bool {
        self.detail >= DetailLevel::Logs
    }

    pub(crate) fn has_media(&self) -> bool {
        self.detail == DetailLevel::Media && self.pruned == PruneState::None
    }
}

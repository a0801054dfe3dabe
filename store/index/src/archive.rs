//! Defines how SQL reads the rows of runs that are stored somewhere other than a local folder.

use std::collections::BTreeMap;
use std::path::PathBuf;
use std::sync::Arc;

use events::Event;
use object_store::ObjectStore;
use serde::{Deserialize, Serialize};

use crate::TeamStoreError;

/// The rows of a remote set of runs, which SQL reads in place.
///
/// Any method may block on the network, and fails with [`TeamStoreError::Unreachable`] during an outage.
pub trait Archive: Send + Sync + std::fmt::Debug {
    /// Lists the archive's current segments and notes. The files of `cached_tables` are also downloaded.
    fn snapshot(&self, cached_tables: &[&str]) -> Result<Arc<ArchiveSnapshot>, TeamStoreError>;

    /// Returns a number that changes when the rows do. It may be a few seconds out of date.
    fn stamp(&self) -> Result<u64, TeamStoreError>;
}

/// Lists the rows of an [`Archive`] at one moment.
pub struct ArchiveSnapshot {
    /// The object store that holds the segments' files.
    pub store: Arc<dyn ObjectStore>,
    /// The URL of the root of `store`, such as `s3://bucket`.
    pub url: String,
    /// The segments that have at least one live entry.
    pub segments: Vec<ArchiveSegment>,
    /// Each note with the path of its run, oldest first. These replace any notes that the segments hold.
    pub notes: Vec<(String, Event)>,
    /// The number of runs, counting each attempt at a case.
    pub run_count: usize,
    /// The value of [`Archive::stamp`] at that moment.
    pub stamp: u64,
}

/// One segment of an [`ArchiveSnapshot`].
pub struct ArchiveSegment {
    /// The segment's files, by table name.
    pub files: BTreeMap<String, ArchiveFile>,
    /// The paths of the entries that were pruned or pushed again. A query must skip their rows in this segment.
    pub excluded_paths: Vec<String>,
}

/// One Parquet file of an [`ArchiveSegment`].
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct ArchiveFile {
    /// The path from the root of the object store.
    pub path: String,
    /// The size in bytes.
    pub size: u64,
    /// The earliest and latest time of the rows, in microseconds. A query about other days skips the file.
    #[serde(rename = "span")]
    pub time_range: Option<[i64; 2]>,
    /// The downloaded copy, if the file's table is cached.
    #[serde(skip)]
    pub local_copy: Option<PathBuf>,
}

//! Runs that lie elsewhere than in a folder: their rows in an object store, and their files fetched as needed.

mod segment;
mod tables;

use std::collections::BTreeMap;
use std::path::PathBuf;
use std::sync::Arc;

use events::Event;
use object_store::ObjectStore;
pub use segment::{SegmentWriter, TableFile, merge};
use serde::{Deserialize, Serialize};
pub(crate) use tables::register_tables;

/// It stands behind a root folder, which holds only what has been brought. Each method may block, and its error is for the user.
pub trait Archive: Send + Sync + std::fmt::Debug {
    /// Its address.
    fn name(&self) -> String;
    /// As they are now. The files of the tables `kept` are fetched whole.
    fn rows(&self, kept: &[&str]) -> Result<Arc<ArchiveRows>, String>;
    /// That of its rows, as they were a few seconds ago at most.
    fn stamp(&self) -> Result<u64, String>;
    /// Whether it has more than the rows of the run or suite run that `path` is in.
    fn has_logs(&self, path: &str) -> Result<bool, String>;
    /// Brings the logs of the run or suite run that `path` is in, if there is one.
    fn bring(&self, path: &str) -> Result<(), String>;
    /// Brings the latest passes of these cases of a suite run, and with `previous` the suite run before it.
    fn bring_history(&self, suite_run: &str, case_ids: &[&str], previous: bool) -> Result<(), String>;
    /// Brings the pictures and recordings at or under `path`, which are empty stand-ins until then.
    fn bring_media(&self, path: &str) -> Result<(), String>;
    fn keep_note(&self, run: &str, note: &Event) -> Result<(), String>;
}

pub struct ArchiveRows {
    pub store: Arc<dyn ObjectStore>,
    /// Of the store's root, such as `s3://bucket`.
    pub url: String,
    pub segments: Vec<ArchiveSegment>,
    /// Each with its run, the oldest first. They stand in place of those that the segments hold.
    pub notes: Vec<(String, Event)>,
    pub run_count: usize,
    pub stamp: u64,
}

pub struct ArchiveSegment {
    /// By table.
    pub files: BTreeMap<String, ArchiveFile>,
    /// The paths of the runs and suite runs whose rows count from elsewhere, or no longer.
    pub left_out: Vec<String>,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct ArchiveFile {
    /// From the store's root.
    pub path: String,
    pub size: u64,
    /// The least and greatest time of its rows, in microseconds. A query about other days need not open it.
    pub span: Option<[i64; 2]>,
    #[serde(skip)]
    pub copy: Option<PathBuf>,
}

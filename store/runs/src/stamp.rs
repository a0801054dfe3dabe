//! Computes stamps. A stamp is a hash of files' sizes and modification times, which shows that a run has
//! changed.

use std::fs::{self, Metadata};
use std::hash::Hasher;
use std::path::Path;
use std::time::{SystemTime, UNIX_EPOCH};

use twox_hash::XxHash64;

use crate::layout::{FEEDBACK_LOG, SUITE_LOG, TRACE_LOG};
use crate::{Entry, EntryKind, RunId, notes_path, suite_run_of};

/// Returns a stamp that changes with the logs and summary files of the run in `dir`, and with its suite
/// run's.
pub fn stamp_of_run(dir: &Path) -> u64 {
    let mut stamp = StampBuilder::default();
    stamp.add_run(dir);
    if let Some(suite_run) = suite_run_of(dir) {
        stamp.add_suite_run_files(suite_run);
    }
    stamp.hash.finish()
}

#[derive(Default)]
pub(crate) struct StampBuilder {
    hash: XxHash64,
    log_bytes: u64,
    modified: Option<SystemTime>,
}

impl StampBuilder {
    /// Adds the files of the run at `path`. Returns false, and adds nothing, if there is no run there.
    pub fn add_run(&mut self, path: &Path) -> bool {
        let log = if let Some(log) = self.add_file_in(path, TRACE_LOG) {
            for name in migrations::run_side_files().chain([FEEDBACK_LOG]) {
                self.add_file_in(path, name);
            }
            Some(log)
        } else if migrations::is_run_file(path) {
            self.add_file("", &notes_path(path));
            self.add_file("", path)
        } else {
            None
        };
        let Some(log) = log else { return false };
        self.log_bytes += log.len();
        true
    }

    /// Does what [`Self::add_run`] does for the case `name`, and also adds that name.
    pub fn add_case(&mut self, suite_run_dir: &Path, name: &str) -> bool {
        let is_run = self.add_run(&crate::layout::case_dir(suite_run_dir, name));
        if is_run {
            self.hash.write(name.as_bytes());
        }
        is_run
    }

    pub fn add_suite_run_files(&mut self, dir: &Path) {
        self.add_file_in(dir, SUITE_LOG);
        for name in migrations::suite_run_side_files() {
            self.add_file_in(dir, name);
        }
    }

    fn add_file_in(&mut self, dir: &Path, name: &str) -> Option<Metadata> {
        self.add_file(name, &dir.join(name))
    }

    /// Adds the file at `path` under `label`, if the file exists.
    fn add_file(&mut self, label: &str, path: &Path) -> Option<Metadata> {
        let metadata = fs::symlink_metadata(path).ok()?;
        let modified = metadata.modified().ok();
        self.modified = self.modified.max(modified);
        let since_epoch = modified.and_then(|time| time.duration_since(UNIX_EPOCH).ok()).unwrap_or_default();
        self.hash.write(label.as_bytes());
        self.hash.write(&metadata.len().to_le_bytes());
        self.hash.write(&since_epoch.as_nanos().to_le_bytes());
        Some(metadata)
    }

    pub fn into_entry(self, path: RunId, kind: EntryKind) -> Entry {
        Entry { path, kind, stamp: self.hash.finish(), bytes: self.log_bytes, modified: self.modified }
    }
}

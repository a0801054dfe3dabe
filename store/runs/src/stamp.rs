//! Computes stamps. A stamp is a hash of files' sizes and modification times, which shows that a run has
//! changed.

use std::fs::{self, Metadata};
use std::hash::Hasher;
use std::path::Path;
use std::time::{SystemTime, UNIX_EPOCH};

use twox_hash::XxHash64;

use crate::layout::{FEEDBACK_LOG, SUITE_LOG, TRACE_LOG};
use crate::run_file::RunInFile;
use crate::{Entry, EntryKind, RunId, notes_path, suite_run_of};

/// Returns a stamp that changes with the logs and summary files of the run in `dir`, and with its suite
/// run's.
pub fn stamp_of_run(dir: &Path) -> u64 {
    let mut stamp = StampBuilder::default();
    stamp.add_run(dir);
    if let Some(suite_run) = suite_run_of(dir) {
        stamp.add_suite_run_files(suite_run);
    }
    stamp.with_notes()
}

/// Works like [`stamp_of_run`], but leaves out the files of the suite run, which change with every other case.
///
/// Returns `None` if there is no run at `dir`.
pub fn stamp_of_own_files(dir: &Path) -> Option<u64> {
    let mut stamp = StampBuilder::default();
    stamp.add_run(dir).then(|| stamp.with_notes())
}

/// Returns a stamp that changes with any file in the run at `dir`, or in a folder directly in it,
/// except its notes.
///
/// It costs a system call for each screen, so it is only for a run that may not have arrived whole yet.
pub fn stamp_of_all_files(dir: &Path) -> u64 {
    fn sum_of_files(dir: &Path, levels: usize) -> u64 {
        let stamp_of_child = |child: fs::DirEntry| {
            let metadata = child.metadata().ok()?;
            if metadata.is_dir() {
                return Some(sum_of_files(&child.path(), levels.checked_sub(1)?));
            }
            let name = child.file_name().into_string().ok().filter(|name| !name.starts_with("feedback."))?;
            let mut hash = XxHash64::default();
            hash_file(&mut hash, &name, &metadata);
            Some(hash.finish())
        };
        // The sum does not depend on the order of the listing.
        dir.read_dir().into_iter().flatten().flatten().filter_map(stamp_of_child).fold(0, u64::wrapping_add)
    }
    sum_of_files(dir, 1)
}

fn hash_file(hash: &mut XxHash64, label: &str, metadata: &Metadata) {
    let since_epoch = metadata.modified().ok().and_then(|time| time.duration_since(UNIX_EPOCH).ok());
    hash.write(label.as_bytes());
    hash.write(&metadata.len().to_le_bytes());
    hash.write(&since_epoch.unwrap_or_default().as_nanos().to_le_bytes());
}

/// Returns the time of a file's last change, which a program that copies files cannot set.
#[cfg(unix)]
fn written_at(metadata: &Metadata) -> Option<SystemTime> {
    use std::os::unix::fs::MetadataExt;
    let since_epoch =
        std::time::Duration::new(metadata.ctime().try_into().ok()?, metadata.ctime_nsec() as u32);
    UNIX_EPOCH.checked_add(since_epoch)
}

/// Returns the later of a file's two times, because a copy on Windows gets a new time of creation.
#[cfg(not(unix))]
fn written_at(metadata: &Metadata) -> Option<SystemTime> {
    metadata.created().ok().max(metadata.modified().ok())
}

#[derive(Default)]
pub(crate) struct StampBuilder {
    logs: XxHash64,
    /// The hash of the files of notes, or `None` if there is none.
    notes: Option<XxHash64>,
    log_bytes: u64,
    modified: Option<SystemTime>,
    written: Option<SystemTime>,
}

impl StampBuilder {
    /// Adds the files of the run at `path`. Returns false, and adds nothing, if there is no run there.
    pub fn add_run(&mut self, path: &Path) -> bool {
        let log = if let Some(log) = self.add_file_in(path, TRACE_LOG) {
            for name in migrations::run_side_files() {
                self.add_file_in(path, name);
            }
            self.add_notes(&path.join(FEEDBACK_LOG));
            Some(log)
        } else if let Some(run) = RunInFile::at(path) {
            self.add_run_file(run)
        } else if let Some(name) = migrations::foreign_log_in(path) {
            self.add_notes(&path.join(FEEDBACK_LOG));
            self.add_with_companions(&path.join(name))
        } else {
            None
        };
        let Some(log) = log else { return false };
        self.log_bytes += log.len();
        true
    }

    /// All runs of one file have the same stamp.
    fn add_run_file(&mut self, run: RunInFile) -> Option<Metadata> {
        if !migrations::is_run_file(run.file) {
            return None;
        }
        self.add_notes(&notes_path(run.file));
        let mut notes: Vec<_> =
            run.notes_folder().read_dir().into_iter().flatten().flatten().map(|child| child.path()).collect();
        notes.sort();
        for path in notes {
            self.add_notes(&path);
        }
        self.add_with_companions(run.file)
    }

    fn add_with_companions(&mut self, path: &Path) -> Option<Metadata> {
        for name in migrations::companion_files(path) {
            self.add_file(&name, &path.with_file_name(&name));
        }
        self.add_file("", path)
    }

    /// Does what [`Self::add_run`] does for the case `name`, and also adds that name.
    pub fn add_case(&mut self, suite_run_dir: &Path, name: &str) -> bool {
        let is_run = self.add_run(&crate::layout::case_dir(suite_run_dir, name));
        if is_run {
            self.logs.write(name.as_bytes());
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
        self.modified = self.modified.max(metadata.modified().ok());
        self.written = self.written.max(written_at(&metadata));
        hash_file(&mut self.logs, label, &metadata);
        Some(metadata)
    }

    fn add_notes(&mut self, path: &Path) {
        let Ok(metadata) = fs::symlink_metadata(path) else { return };
        self.modified = self.modified.max(metadata.modified().ok());
        let notes = self.notes.get_or_insert_default();
        // The hash so far tells which of a suite run's cases the notes belong to.
        notes.write_u64(self.logs.finish());
        hash_file(notes, "", &metadata);
    }

    fn with_notes(&self) -> u64 {
        self.logs.finish() ^ self.notes.as_ref().map_or(0, Hasher::finish)
    }

    pub fn into_entry(self, path: RunId, kind: EntryKind) -> Entry {
        let Self { log_bytes: bytes, modified, written, .. } = self;
        Entry {
            path,
            kind,
            stamp: self.with_notes(),
            logs_stamp: self.logs.finish(),
            bytes,
            modified,
            written,
        }
    }
}

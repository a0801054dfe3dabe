//! Keeps the `.index` folder of a folder of runs up to date.
//!
//! An update finds what has changed (`scan.rs`), compares that with the catalogue (`changes.rs`), derives the new
//! rows (`apply.rs`) and commits a record (`stored.rs`). Whatever cannot be written stays in memory, so a query can
//! still be answered.

mod apply;
mod changes;
mod copies;
mod files;
mod scan;
mod state;
mod stored;
mod update;

use std::path::PathBuf;
use std::time::Duration;

pub(crate) use state::{FolderState, SourceFiles};
pub use update::{FolderIndex, IndexUpdate};

use crate::StoreError;

/// The reason why an index could not be brought up to date.
#[derive(Debug, thiserror::Error)]
pub enum IndexError {
    /// The index folder could not be written. Only [`FolderIndex::compact`] fails for this reason.
    #[error("cannot write the index in {}: {cause}", folder.display())]
    Write {
        /// The `.index` folder.
        folder: PathBuf,
        /// The error from the file system.
        cause: String,
    },
    /// The run at this path is not in a folder of runs, so there is no place for an index.
    #[error("{} lies among files that are not runs, so it gets no index; move it into a folder of runs", .0.display())]
    NoRoot(PathBuf),
    /// The catalogue or a segment could not be read.
    #[error(transparent)]
    Store(#[from] StoreError),
}

/// Says when a query checks every run of a folder, and which runs it checks at other times.
#[derive(Clone, Copy, Debug)]
pub struct ScanPolicy {
    /// Every query checks every run while the folder has at most this many.
    pub max_runs_always_scanned: usize,
    /// A query checks every run if the last full scan is this old. An edit in place is therefore noticed within this
    /// time.
    pub full_scan_interval: Duration,
    /// If this is true, queries leave that check to a caller of [`FolderIndex::scan_if_due`].
    pub scans_in_background: bool,
    /// Every query checks the newest entries for this long after they were written, because copying may not have
    /// finished.
    pub watch_period: Duration,
    /// A folder's modification time is not trusted until it is this old, because a later change may get the same one.
    pub clock_resolution: Duration,
}

impl Default for ScanPolicy {
    fn default() -> Self {
        Self {
            max_runs_always_scanned: 2000,
            full_scan_interval: Duration::from_secs(600),
            scans_in_background: false,
            watch_period: Duration::from_secs(600),
            // FAT has the coarsest times, in steps of two seconds.
            clock_resolution: Duration::from_secs(2),
        }
    }
}

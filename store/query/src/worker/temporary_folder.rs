//! Keeps the temporary files of a process in one folder, because a query that is given up cannot delete its own.

use std::fs;
use std::path::PathBuf;

use tempfile::TempDir;

/// A query that still runs can add a file while the folder is being emptied.
const DELETE_ATTEMPTS: usize = 3;

/// The folder that holds the temporary files of a query's process, such as the rows that a sort spills.
#[derive(Clone)]
pub struct TemporaryFolder(Option<PathBuf>);

impl TemporaryFolder {
    /// Makes the folder, and has all later temporary files created in it.
    ///
    /// A failure is ignored, because most queries need no temporary file.
    pub(super) fn for_this_process() -> Self {
        let path = TempDir::with_prefix("harmonyrun-query-").ok().map(TempDir::keep);
        if let Some(path) = &path {
            _ = tempfile::env::override_temp_dir(path);
        }
        Self(path)
    }

    /// Deletes the folder with all its files.
    pub fn delete(&self) {
        if let Some(path) = &self.0 {
            _ = (0..DELETE_ATTEMPTS).any(|_| fs::remove_dir_all(path).is_ok());
        }
    }
}

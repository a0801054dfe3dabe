//! Keeps a process's temporary files in one folder, because an abandoned query cannot delete its own files.

use std::ffi::OsString;
use std::fs;
use std::path::{Path, PathBuf};

use tempfile::TempDir;

const NAME_PREFIX: &str = "harmonyrun-query-";
/// A query that still runs can add a file while the folder is being emptied.
const DELETE_ATTEMPTS: usize = 3;

/// The folder that holds the temporary files of a query's process, such as the rows that a sort spills.
#[derive(Clone)]
pub struct TemporaryFolder(Option<PathBuf>);

impl TemporaryFolder {
    /// Makes the folder. A failure is ignored, because most queries need no temporary file.
    pub(super) fn create() -> Self {
        Self(TempDir::with_prefix(NAME_PREFIX).ok().map(TempDir::keep))
    }

    /// Returns the folder that a worker's parent has made. Any other path is ignored, so that it is never deleted.
    pub(super) fn from_argument(path: Option<OsString>) -> Self {
        let is_ours = |path: &PathBuf| {
            path.file_name().is_some_and(|name| name.to_string_lossy().starts_with(NAME_PREFIX))
        };
        Self(path.map(PathBuf::from).filter(is_ours))
    }

    pub(super) fn path(&self) -> Option<&Path> {
        self.0.as_deref()
    }

    /// Makes this process create all later temporary files in the folder.
    pub(super) fn use_for_this_process(&self) {
        if let Some(path) = &self.0 {
            _ = tempfile::env::override_temp_dir(path);
        }
    }

    /// Deletes the folder with all its files.
    pub fn delete(&self) {
        if let Some(path) = &self.0 {
            _ = (0..DELETE_ATTEMPTS).any(|_| fs::remove_dir_all(path).is_ok() || !path.exists());
        }
    }
}

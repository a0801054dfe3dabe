//! Lists the files of a skill, and notices when they change.

use std::hash::{DefaultHasher, Hash, Hasher};
use std::path::{Path, PathBuf};

use walkdir::{DirEntry, WalkDir};

pub(crate) const MAX_FILES: usize = 10_000;

/// Why the files of a skill cannot be listed.
#[derive(Debug, thiserror::Error)]
pub enum FolderError {
    /// The folder, or a folder in it, cannot be read.
    #[error(transparent)]
    Unreadable(#[from] walkdir::Error),
    /// This folder has more files than a skill may have.
    #[error("{} has over {MAX_FILES} files", .0.display())]
    TooManyFiles(PathBuf),
}

/// Lists the files under `folder` in the order of their names. It leaves out hidden files such as `.env`,
/// Python's caches, and the files and folders whose names are in `excluded`.
pub(crate) fn list_files(folder: &Path, excluded: &[&str]) -> Result<Vec<DirEntry>, FolderError> {
    let is_included = |entry: &DirEntry| {
        let name = entry.file_name().to_string_lossy();
        entry.depth() == 0 || !(name.starts_with('.') || name == "__pycache__" || excluded.contains(&&*name))
    };
    let mut files = Vec::new();
    for entry in WalkDir::new(folder).sort_by_file_name().into_iter().filter_entry(is_included) {
        let entry = entry?;
        if entry.depth() == 0 || entry.file_type().is_dir() {
            continue;
        }
        if files.len() == MAX_FILES {
            return Err(FolderError::TooManyFiles(folder.to_owned()));
        }
        files.push(entry);
    }
    Ok(files)
}

/// Returns a number that changes when a file under `folder` changes. It is computed for every call, so it
/// skips the large folders that hold libraries and build output.
pub(crate) fn fingerprint(folder: &Path) -> Result<u64, FolderError> {
    let mut hasher = DefaultHasher::new();
    for file in list_files(folder, &["node_modules", "venv", "target"])? {
        file.path().hash(&mut hasher);
        let metadata = file.path().metadata().ok();
        metadata.map(|metadata| (metadata.len(), metadata.modified().ok())).hash(&mut hasher);
    }
    Ok(hasher.finish())
}

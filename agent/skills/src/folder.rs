//! The files of a skill.

use std::hash::{DefaultHasher, Hash, Hasher};
use std::path::Path;

use walkdir::{DirEntry, WalkDir};

pub(crate) const MOST_FILES: usize = 10_000;

/// In order. Hidden ones, such as a `.env`, and Python's caches are no part of it.
pub(crate) fn files_in(folder: &Path, also_left_out: &[&str]) -> Result<Vec<DirEntry>, String> {
    let belongs = |entry: &DirEntry| {
        let name = entry.file_name().to_string_lossy();
        entry.depth() == 0
            || !(name.starts_with('.') || name == "__pycache__" || also_left_out.contains(&&*name))
    };
    let entries = WalkDir::new(folder).sort_by_file_name().into_iter().filter_entry(belongs);
    let files = entries
        .filter(|entry| !entry.as_ref().is_ok_and(|entry| entry.file_type().is_dir() || entry.depth() == 0));
    let files: Vec<_> =
        files.take(MOST_FILES + 1).collect::<Result<_, _>>().map_err(|error| error.to_string())?;
    if files.len() > MOST_FILES {
        return Err(format!("{} has over {MOST_FILES} files", folder.display()));
    }
    Ok(files)
}

/// It changes when a file does. It is taken for each call, so libraries are not looked into.
pub(crate) fn stamp(folder: &Path) -> Result<u64, String> {
    let mut hasher = DefaultHasher::new();
    for file in files_in(folder, &["node_modules", "venv", "target"])? {
        let facts = file.path().metadata().ok();
        (file.path(), facts.map(|facts| (facts.len(), facts.modified().ok()))).hash(&mut hasher);
    }
    Ok(hasher.finish())
}

//! Restricts the packages that clients can install to one folder on the host.

use std::path::{Component, Path, PathBuf};

/// The folder that `--install-dir` names, as a canonical path.
pub struct InstallFolder(PathBuf);

/// The path that `--install-dir` names is missing, or is a file.
#[derive(Debug, thiserror::Error)]
#[error("--install-dir names {}, which is not a folder", .0.display())]
pub struct NotAFolder(PathBuf);

impl InstallFolder {
    /// Fails unless `path` is an existing folder.
    pub fn new(path: &Path) -> Result<Self, NotAFolder> {
        match dunce::canonicalize(path) {
            Ok(canonical) if canonical.is_dir() => Ok(Self(canonical)),
            _ => Err(NotAFolder(path.to_owned())),
        }
    }

    /// Returns the file that a client named, by an absolute path or by one relative to the folder.
    ///
    /// A path that points outside the folder is rejected without touching the disk, and gives the same `None`
    /// as a missing file. A client therefore cannot learn which other files the host has.
    pub(super) fn find_package(&self, requested: &Path) -> Option<PathBuf> {
        let relative = requested.strip_prefix(&self.0).unwrap_or(requested);
        if !relative.components().all(|part| matches!(part, Component::Normal(_) | Component::CurDir)) {
            return None;
        }
        // A symbolic link can still lead outside.
        let canonical = dunce::canonicalize(self.0.join(relative)).ok()?;
        (canonical.starts_with(&self.0) && canonical.is_file()).then_some(canonical)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_files_inside_the_folder_are_found() {
        let temp = tempfile::tempdir().unwrap();
        let root = dunce::canonicalize(temp.path()).unwrap();
        let inside = root.join("builds").join("app.hap");
        let outside = root.join("other.hap");
        std::fs::create_dir(root.join("builds")).unwrap();
        std::fs::write(&inside, "").unwrap();
        std::fs::write(&outside, "").unwrap();
        #[cfg(unix)]
        std::os::unix::fs::symlink(&outside, root.join("builds/link.hap")).unwrap();

        let folder = InstallFolder::new(&root.join("builds")).unwrap();
        for path in ["app.hap", "./app.hap", inside.to_str().unwrap()] {
            assert_eq!(folder.find_package(Path::new(path)).as_ref(), Some(&inside), "{path}");
        }
        for path in ["missing.hap", ".", "../other.hap", "link.hap", outside.to_str().unwrap()] {
            assert_eq!(folder.find_package(Path::new(path)), None, "{path}");
        }
        assert!(InstallFolder::new(&inside).is_err());
    }
}

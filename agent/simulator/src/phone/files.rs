//! The phone's file system, which lives in memory.

use std::collections::{BTreeMap, BTreeSet};

use bytes::Bytes;

pub(crate) const TMP: &str = "/data/local/tmp";
pub(crate) const FAULT_LOGS: &str = "/data/log/faultlog/faultlogger";

/// Why a file operation failed. The messages are those of the C library.
#[derive(Clone, Copy, Debug, PartialEq, thiserror::Error)]
pub(crate) enum FileError {
    #[error("No such file or directory")]
    Missing,
    #[error("Permission denied")]
    Denied,
    #[error("Is a directory")]
    IsFolder,
    #[error("File exists")]
    Exists,
}

pub(crate) struct FileSystem {
    files: BTreeMap<String, Bytes>,
    folders: BTreeSet<String>,
}

impl Default for FileSystem {
    fn default() -> Self {
        let folders = ["/", "/data", "/data/local", TMP, "/data/log", "/data/log/faultlog", FAULT_LOGS];
        Self { files: BTreeMap::new(), folders: folders.map(String::from).into() }
    }
}

impl FileSystem {
    /// Returns the absolute form of a path. Relative paths start at the root.
    pub fn resolve(path: &str) -> String {
        let mut parts = Vec::new();
        for part in path.split('/') {
            match part {
                "" | "." => {}
                ".." => drop(parts.pop()),
                name => parts.push(name),
            }
        }
        format!("/{}", parts.join("/"))
    }

    pub fn paths(&self) -> Vec<String> {
        self.files.keys().cloned().collect()
    }

    pub fn is_folder(&self, path: &str) -> bool {
        self.folders.contains(&Self::resolve(path))
    }

    /// Returns the path that a copy to `target` writes. If `target` is a folder, that is the file `name`
    /// inside it.
    pub fn destination(&self, target: &str, name: &str) -> String {
        Self::resolve(&if self.is_folder(target) { format!("{target}/{name}") } else { target.into() })
    }

    pub fn read(&self, path: &str) -> Result<Bytes, FileError> {
        let error = if self.is_folder(path) { FileError::IsFolder } else { FileError::Missing };
        self.files.get(&Self::resolve(path)).cloned().ok_or(error)
    }

    /// Returns every file under a folder, at any depth, with its path relative to that folder.
    pub fn walk(&self, folder: &str) -> impl Iterator<Item = (&str, Bytes)> {
        let prefix = format!("{}/", Self::resolve(folder).trim_end_matches('/'));
        self.files
            .iter()
            .filter_map(move |(path, content)| Some((path.strip_prefix(&prefix)?, content.clone())))
    }

    /// Returns the names of the folders and files that are directly in a folder.
    pub fn list(&self, folder: &str) -> Vec<&str> {
        let folder = Self::resolve(folder);
        let entries = self.folders.iter().chain(self.files.keys()).filter_map(|path| path.rsplit_once('/'));
        let inside =
            entries.filter(|(parent, name)| !name.is_empty() && *parent == folder.trim_end_matches('/'));
        inside.map(|(_, name)| name).collect()
    }

    /// Writes a file as the system does, without checking permissions.
    pub(super) fn put(&mut self, path: &str, content: Bytes) {
        self.files.insert(path.into(), content);
    }

    /// Returns the absolute path if the shell's user may create or remove something there.
    pub(super) fn writable(&self, path: &str) -> Result<String, FileError> {
        let path = Self::resolve(path);
        let (parent, _) = path.rsplit_once('/').unwrap_or_default();
        if !self.is_folder(parent) {
            Err(FileError::Missing)
        } else if parent != TMP && !parent.starts_with(&format!("{TMP}/")) {
            Err(FileError::Denied)
        } else {
            Ok(path)
        }
    }

    pub(super) fn write(&mut self, path: &str, content: Bytes) -> Result<(), FileError> {
        if self.is_folder(path) {
            return Err(FileError::IsFolder);
        }
        self.put(&self.writable(path)?, content);
        Ok(())
    }

    pub(super) fn remove(&mut self, path: &str, recursive: bool) -> Result<(), FileError> {
        let path = self.writable(path)?;
        if !self.is_folder(&path) {
            return self.files.remove(&path).map(drop).ok_or(FileError::Missing);
        }
        if !recursive {
            return Err(FileError::IsFolder);
        }
        let inside = format!("{path}/");
        self.files.retain(|file, _| !file.starts_with(&inside));
        self.folders.retain(|folder| *folder != path && !folder.starts_with(&inside));
        Ok(())
    }

    /// Creates a folder and any missing parents, as `mkdir -p` does.
    pub fn make_folders(&mut self, path: &str) -> Result<(), FileError> {
        for end in path.match_indices('/').map(|(slash, _)| slash).chain([path.len()]) {
            if !self.is_folder(&path[..end]) {
                self.make_folder(&path[..end])?;
            }
        }
        Ok(())
    }

    pub fn make_folder(&mut self, path: &str) -> Result<(), FileError> {
        if self.is_folder(path) || self.read(path).is_ok() {
            return Err(FileError::Exists);
        }
        self.folders.insert(self.writable(path)?);
        Ok(())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_shell_can_create_folders_only_under_tmp() {
        let check = |path: &str, expected: Result<(), FileError>| {
            let mut files = FileSystem::default();
            files.put("/data/local/tmp/file", Bytes::new());
            assert_eq!(files.make_folders(path), expected, "{path}");
            assert_eq!(files.is_folder(path), expected.is_ok(), "{path}");
        };
        check("/data/local/tmp/a/b", Ok(()));
        check("data/./local//tmp/a/", Ok(()));
        check("/data/local/tmp/../a", Err(FileError::Denied));
        check("/data/local/tmp2", Err(FileError::Denied));
        check("/data/local/tmp/file/a", Err(FileError::Exists));
    }
}

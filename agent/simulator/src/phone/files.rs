//! The phone's file system, in memory. Errors are the C library's words.

use std::collections::{BTreeMap, BTreeSet};

use bytes::Bytes;

pub(crate) const TMP: &str = "/data/local/tmp";
pub(crate) const FAULT_LOGS: &str = "/data/log/faultlog/faultlogger";

const MISSING: &str = "No such file or directory";
const DENIED: &str = "Permission denied";
const IS_FOLDER: &str = "Is a directory";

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
    /// The absolute form of a path; the working folder is the root.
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

    /// `target`, or if that is a folder, the file of that `name` in it.
    pub fn destination(&self, target: &str, name: &str) -> String {
        Self::resolve(&if self.is_folder(target) { format!("{target}/{name}") } else { target.into() })
    }

    pub fn read(&self, path: &str) -> Result<Bytes, &'static str> {
        let error = if self.is_folder(path) { IS_FOLDER } else { MISSING };
        self.files.get(&Self::resolve(path)).cloned().ok_or(error)
    }

    /// The names in a folder.
    pub fn list(&self, folder: &str) -> Vec<&str> {
        let folder = Self::resolve(folder);
        let entries = self.folders.iter().chain(self.files.keys()).filter_map(|path| path.rsplit_once('/'));
        let inside =
            entries.filter(|(parent, name)| !name.is_empty() && *parent == folder.trim_end_matches('/'));
        inside.map(|(_, name)| name).collect()
    }

    /// Writes as the system does, wherever it likes.
    pub(super) fn put(&mut self, path: &str, content: Bytes) {
        self.files.insert(path.into(), content);
    }

    /// The resolved path, if the shell's user may make or remove something there.
    pub(super) fn writable(&self, path: &str) -> Result<String, &'static str> {
        let path = Self::resolve(path);
        let (parent, _) = path.rsplit_once('/').unwrap_or_default();
        if !self.is_folder(parent) {
            Err(MISSING)
        } else if parent != TMP && !parent.starts_with(&format!("{TMP}/")) {
            Err(DENIED)
        } else {
            Ok(path)
        }
    }

    pub(super) fn write(&mut self, path: &str, content: Bytes) -> Result<(), &'static str> {
        if self.is_folder(path) {
            return Err(IS_FOLDER);
        }
        self.put(&self.writable(path)?, content);
        Ok(())
    }

    pub(super) fn remove(&mut self, path: &str, recursive: bool) -> Result<(), &'static str> {
        let path = self.writable(path)?;
        if !self.is_folder(&path) {
            return self.files.remove(&path).map(drop).ok_or(MISSING);
        }
        if !recursive {
            return Err(IS_FOLDER);
        }
        let inside = format!("{path}/");
        self.files.retain(|file, _| !file.starts_with(&inside));
        self.folders.retain(|folder| *folder != path && !folder.starts_with(&inside));
        Ok(())
    }

    pub fn make_folder(&mut self, path: &str) -> Result<(), &'static str> {
        if self.is_folder(path) || self.read(path).is_ok() {
            return Err("File exists");
        }
        self.folders.insert(self.writable(path)?);
        Ok(())
    }
}

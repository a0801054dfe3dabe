//! Reads and writes the files of the `.index` folder.

use std::collections::HashSet;
use std::fs::{self, File, TryLockError};
use std::io::{self, ErrorKind};
use std::path::{Path, PathBuf};

use bytes::Bytes;
use events::Timestamp;
use runs::journal;
use runs::layout::{INDEX_FOLDER, INDEX_LOCK_FILE};

use crate::catalogue::{CATALOGUE_FOLDER, ENTRIES_FOLDER, TABLES_FOLDER, new_id};
use crate::objects::{ObjectInfo, ObjectStorage};
use crate::{StoreError, TABLES};

/// New files are written here, outside the tables' folders, so that a glob never matches a partial file.
const STAGING: &str = "staging";
/// An index of version 5 lists its files in this one, which is deleted with them.
const OLD_MANIFEST_FILE: &str = "manifest.json";
/// A journal above this size is started again, which costs one full scan.
const MAX_JOURNAL_BYTES: u64 = 1 << 20;

/// The `.index` folder of one root. It stores the objects of a team store, but has the tables' folders at its top.
pub(super) struct IndexFolder {
    root: PathBuf,
    pub path: PathBuf,
}

/// Holds the lock on the index until it is dropped. Only the holder may change the index.
pub(super) struct IndexLock {
    _file: File,
    /// True if the journal had to be started again, so that earlier changes in it are lost.
    pub has_new_journal: bool,
}

fn subfolders() -> impl Iterator<Item = &'static str> {
    TABLES.iter().map(|table| table.name).chain([CATALOGUE_FOLDER, ENTRIES_FOLDER, STAGING])
}

/// Returns the path of an object within the index folder.
pub(super) fn relative_path(object: &str) -> &str {
    object.strip_prefix(TABLES_FOLDER).and_then(|rest| rest.strip_prefix('/')).unwrap_or(object)
}

impl IndexFolder {
    pub fn in_root(root: &Path) -> Self {
        Self { root: root.to_owned(), path: root.join(INDEX_FOLDER) }
    }

    /// Takes the lock. Returns `None` if another process holds it and `wait` is false.
    pub fn lock(&self, wait: bool) -> io::Result<Option<IndexLock>> {
        // The holder deletes every file that it does not know, so it must not follow a link out of the index.
        let mut owned = subfolders().chain([INDEX_LOCK_FILE]).map(|name| self.path.join(name));
        if self.path.is_symlink() || owned.any(|path| path.is_symlink()) {
            return Err(io::Error::other("the folder is a symbolic link or contains one; delete it"));
        }
        match fs::create_dir(&self.path) {
            Err(error) if error.kind() != ErrorKind::AlreadyExists => return Err(error),
            _ => {}
        }
        let file =
            File::options().create(true).write(true).truncate(false).open(self.path.join(INDEX_LOCK_FILE))?;
        match file.try_lock() {
            Ok(()) => {}
            Err(TryLockError::WouldBlock) if wait => file.lock()?,
            Err(TryLockError::WouldBlock) => return Ok(None),
            Err(TryLockError::Error(error)) => return Err(error),
        }
        for name in subfolders() {
            fs::create_dir_all(self.path.join(name))?;
        }
        let has_new_journal =
            journal::current_position(&self.root).is_none_or(|end| end.offset > MAX_JOURNAL_BYTES);
        if has_new_journal {
            journal::start_again(&self.root, &new_id())?;
        }
        Ok(Some(IndexLock { _file: file, has_new_journal }))
    }

    /// Lists the files that belong to the index, except the lock and the journal.
    pub fn list_all(&self) -> Vec<ObjectInfo> {
        let mut objects = self.files_in("", "");
        // A user may keep a file of their own here, such as a DuckDB database with views of the tables.
        objects.retain(|object| object.name == OLD_MANIFEST_FILE);
        for folder in subfolders() {
            let is_table = TABLES.iter().any(|table| table.name == folder);
            let prefix = if is_table { format!("{TABLES_FOLDER}/{folder}/") } else { format!("{folder}/") };
            objects.extend(self.files_in(folder, &prefix));
        }
        objects
    }

    /// Deletes every object that is not in `needed`, the records first.
    pub fn delete_all_but(&self, needed: &HashSet<String>, _lock: &IndexLock) {
        let mut garbage = self.list_all();
        garbage.retain(|object| !needed.contains(&object.name));
        garbage.sort_by_key(|object| !object.name.starts_with(CATALOGUE_FOLDER));
        for object in garbage {
            // Windows refuses to delete a file that another program is reading. The next query tries again.
            _ = fs::remove_file(self.path.join(relative_path(&object.name)));
        }
    }

    fn files_in(&self, folder: &str, prefix: &str) -> Vec<ObjectInfo> {
        let describe = |child: fs::DirEntry| {
            let metadata = child.metadata().ok().filter(fs::Metadata::is_file)?;
            let name = format!("{prefix}{}", child.file_name().to_str()?);
            Some(ObjectInfo { name, size: metadata.len(), modified: metadata.modified().ok()?.into() })
        };
        fs::read_dir(self.path.join(folder)).into_iter().flatten().flatten().filter_map(describe).collect()
    }
}

impl ObjectStorage for IndexFolder {
    fn address(&self) -> String {
        self.path.display().to_string()
    }

    fn get(&self, name: &str) -> Result<Bytes, StoreError> {
        let read = events::RunFiles::new(&self.path)
            .locate(relative_path(name))
            .and_then(|(path, _)| fs::read(path));
        read.map(Bytes::from).map_err(|error| match error.kind() {
            ErrorKind::NotFound => StoreError::Missing { store: self.address(), object: name.to_owned() },
            _ => StoreError::Damaged {
                store: self.address(),
                object: name.to_owned(),
                cause: error.to_string(),
            },
        })
    }

    fn put(&self, name: &str, contents: Bytes) -> Result<Option<Timestamp>, StoreError> {
        let draft = self.path.join(STAGING).join(name.replace('/', "-"));
        let write = || {
            fs::write(&draft, &contents)?;
            let modified = fs::metadata(&draft)?.modified()?;
            fs::rename(&draft, self.path.join(relative_path(name)))?;
            io::Result::Ok(Some(modified.into()))
        };
        write().map_err(|error| StoreError::Local(error.to_string()))
    }

    fn list(&self, folder: &str) -> Result<Vec<ObjectInfo>, StoreError> {
        Ok(self.files_in(folder, &format!("{folder}/")))
    }
}

//! Reads and writes the `.index` folder.

use std::collections::{HashMap, HashSet};
use std::fs::{self, File, Metadata, TryLockError};
use std::io;
use std::path::{Path, PathBuf};
use std::time::UNIX_EPOCH;

use runs::layout::{INDEX_FOLDER, INDEX_MANIFEST_FILE};

use super::encode::EncodedSegment;
use super::manifest::{FileStamp, Manifest, StoredSegment};
use crate::{INDEX_VERSION, TABLES};

/// New files are written here, outside the tables' folders, so that a glob never matches a partial file.
const STAGING: &str = "staging";

pub(super) struct IndexFolder {
    pub path: PathBuf,
}

pub(super) struct FolderContents {
    /// The segments whose files are unchanged since they were written.
    pub segments: Vec<StoredSegment>,
    /// True if the manifest is valid, and the folder holds exactly the files of `segments`.
    pub is_clean: bool,
}

/// Holds the lock on the index until it is dropped. Only the holder may change the index.
pub(super) struct IndexWriter<'a> {
    folder: &'a IndexFolder,
    _lock: File,
}

impl IndexFolder {
    pub fn in_root(root: &Path) -> Self {
        Self { path: root.join(INDEX_FOLDER) }
    }

    pub fn load(&self) -> FolderContents {
        let manifest = fs::read(self.path.join(INDEX_MANIFEST_FILE))
            .ok()
            .and_then(|bytes| serde_json::from_slice::<Manifest>(&bytes).ok());
        let Some(Manifest { version: INDEX_VERSION, mut segments }) = manifest else {
            return FolderContents { segments: Vec::new(), is_clean: !self.path.exists() };
        };
        let listed = segments.len();
        let folders = TABLES.map(|table| files_in(&self.path.join(table.name)));
        segments.retain(|segment| {
            let found = folders.iter().map(|files| files.get(&segment.file_name).copied());
            found.eq(segment.files.iter().copied().map(Some))
        });
        let is_clean = segments.len() == listed && folders.iter().all(|files| files.len() == listed);
        FolderContents { segments, is_clean }
    }

    /// Takes the lock. Returns `None` if another process holds it and `wait` is false.
    pub fn writer(&self, wait: bool) -> io::Result<Option<IndexWriter<'_>>> {
        // `publish` deletes every file that it does not know, so it must not follow a link out of the index.
        let mut owned =
            TABLES.iter().map(|table| table.name).chain([STAGING, "lock"]).map(|name| self.path.join(name));
        if self.path.is_symlink() || owned.any(|path| path.is_symlink()) {
            return Err(io::Error::other("the folder is a symbolic link or contains one; delete it"));
        }
        fs::create_dir_all(&self.path)?;
        let lock = File::options().create(true).write(true).truncate(false).open(self.path.join("lock"))?;
        match lock.try_lock() {
            Ok(()) => {}
            Err(TryLockError::WouldBlock) if wait => lock.lock()?,
            Err(TryLockError::WouldBlock) => return Ok(None),
            Err(TryLockError::Error(error)) => return Err(error),
        }
        for name in TABLES.iter().map(|table| table.name).chain([STAGING]) {
            fs::create_dir_all(self.path.join(name))?;
        }
        Ok(Some(IndexWriter { folder: self, _lock: lock }))
    }
}

impl IndexWriter<'_> {
    fn staging_path(&self, table: &str, file_name: &str) -> PathBuf {
        self.folder.path.join(STAGING).join(format!("{table}-{file_name}"))
    }

    /// Writes a segment's files to the staging folder.
    ///
    /// The files are not synced. After a power cut, a partial file fails its stamp or its query, and is rebuilt.
    pub fn stage(&self, encoded: &EncodedSegment) -> io::Result<StoredSegment> {
        let file_name = format!("{}.parquet", uuid::Uuid::new_v4().simple());
        let mut files = Vec::new();
        for (table, bytes) in TABLES.iter().zip(&encoded.files) {
            let path = self.staging_path(table.name, &file_name);
            fs::write(&path, bytes)?;
            files.push(file_stamp(&fs::metadata(&path)?));
        }
        Ok(StoredSegment { file_name, files, sources: encoded.sources.clone() })
    }

    /// Makes `kept` and `staged` the whole index.
    pub fn publish(&self, kept: &[StoredSegment], staged: &[StoredSegment]) -> io::Result<()> {
        let root = &self.folder.path;
        for segment in staged {
            for table in TABLES {
                let destination = root.join(table.name).join(&segment.file_name);
                fs::rename(self.staging_path(table.name, &segment.file_name), destination)?;
            }
        }
        let manifest = Manifest { version: INDEX_VERSION, segments: [kept, staged].concat() };
        let draft = self.staging_path("next", INDEX_MANIFEST_FILE);
        fs::write(&draft, serde_json::to_vec(&manifest)?)?;
        fs::rename(draft, root.join(INDEX_MANIFEST_FILE))?;

        let live: HashSet<_> = manifest.segments.iter().map(|segment| &segment.file_name).collect();
        for folder in TABLES.iter().map(|table| table.name).chain([STAGING]).map(|name| root.join(name)) {
            for name in files_in(&folder).keys().filter(|name| !live.contains(name)) {
                // Windows refuses to delete a file that another program is reading. The next query tries again.
                _ = fs::remove_file(folder.join(name));
            }
        }
        Ok(())
    }
}

fn files_in(folder: &Path) -> HashMap<String, FileStamp> {
    let children = fs::read_dir(folder).into_iter().flatten().flatten();
    let described =
        children.filter_map(|child| Some((child.file_name().into_string().ok()?, child.metadata().ok()?)));
    described
        .filter(|(_, metadata)| metadata.is_file())
        .map(|(name, metadata)| (name, file_stamp(&metadata)))
        .collect()
}

fn file_stamp(metadata: &Metadata) -> FileStamp {
    let modified = metadata.modified().ok().and_then(|time| time.duration_since(UNIX_EPOCH).ok());
    FileStamp { size: metadata.len(), modified_ns: modified.unwrap_or_default().as_nanos() as u64 }
}

//! The `.index` folder.

use std::collections::{HashMap, HashSet};
use std::fs::{self, File, Metadata, TryLockError};
use std::io;
use std::path::{Path, PathBuf};
use std::time::UNIX_EPOCH;

use runs::INDEX_FOLDER;

use super::encode::Encoded;
use super::manifest::{FileStamp, INDEX_VERSION, Manifest, Segment};
use crate::TABLES;

const MANIFEST: &str = "manifest.json";
/// Outside the tables' folders, so that a glob never meets half a file.
const STAGING: &str = "staging";

pub(super) struct IndexFolder {
    pub path: PathBuf,
}

pub(super) struct Loaded {
    /// Those whose files are as they were written.
    pub segments: Vec<Segment>,
    /// The manifest is sound, and the files on disk are exactly these segments'.
    pub is_tidy: bool,
}

/// The right to change the index, held until it is dropped.
pub(super) struct Writer<'a> {
    folder: &'a IndexFolder,
    _lock: File,
}

impl IndexFolder {
    pub fn of(root: &Path) -> Self {
        Self { path: root.join(INDEX_FOLDER) }
    }

    pub fn load(&self) -> Loaded {
        let manifest = fs::read(self.path.join(MANIFEST))
            .ok()
            .and_then(|bytes| serde_json::from_slice::<Manifest>(&bytes).ok());
        let Some(Manifest { version: INDEX_VERSION, mut segments }) = manifest else {
            return Loaded { segments: Vec::new(), is_tidy: !self.path.exists() };
        };
        let listed = segments.len();
        let folders = TABLES.map(|table| files_in(&self.path.join(table.name)));
        segments.retain(|segment| {
            let found = folders.iter().map(|files| files.get(&segment.file_name).copied());
            found.eq(segment.files.iter().copied().map(Some))
        });
        let is_tidy = segments.len() == listed && folders.iter().all(|files| files.len() == listed);
        Loaded { segments, is_tidy }
    }

    /// `None` if another process is writing and `wait` is false.
    pub fn writer(&self, wait: bool) -> io::Result<Option<Writer<'_>>> {
        // Tidying deletes what it does not know, so it must not be led elsewhere.
        let owned =
            TABLES.iter().map(|table| table.name).chain([STAGING, "lock"]).map(|name| self.path.join(name));
        if self.path.is_symlink() || owned.into_iter().any(|path| path.is_symlink()) {
            return Err(io::Error::other("it is, or holds, a link; delete it"));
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
        Ok(Some(Writer { folder: self, _lock: lock }))
    }
}

impl Writer<'_> {
    fn staged(&self, table: &str, file_name: &str) -> PathBuf {
        self.folder.path.join(STAGING).join(format!("{table}-{file_name}"))
    }

    /// Files are not synced: after a power cut, a torn one fails its stamp or its query, and is rebuilt.
    pub fn stage(&self, encoded: &Encoded) -> io::Result<Segment> {
        let file_name = format!("{}.parquet", uuid::Uuid::new_v4().simple());
        let mut files = Vec::new();
        for (table, bytes) in TABLES.iter().zip(&encoded.files) {
            let path = self.staged(table.name, &file_name);
            fs::write(&path, bytes)?;
            files.push(stamp_of(&fs::metadata(&path)?));
        }
        Ok(Segment { file_name, files, sources: encoded.sources.clone() })
    }

    /// Makes `kept` and `staged` the whole index.
    pub fn publish(&self, kept: &[Segment], staged: &[Segment]) -> io::Result<()> {
        let root = &self.folder.path;
        for (segment, table) in staged.iter().flat_map(|segment| TABLES.map(|table| (segment, table.name))) {
            fs::rename(self.staged(table, &segment.file_name), root.join(table).join(&segment.file_name))?;
        }
        let manifest = Manifest { version: INDEX_VERSION, segments: [kept, staged].concat() };
        let draft = self.staged("next", MANIFEST);
        fs::write(&draft, serde_json::to_vec(&manifest)?)?;
        fs::rename(draft, root.join(MANIFEST))?;

        let live: HashSet<_> = manifest.segments.iter().map(|segment| &segment.file_name).collect();
        for folder in TABLES.iter().map(|table| table.name).chain([STAGING]).map(|name| root.join(name)) {
            for name in files_in(&folder).keys().filter(|name| !live.contains(name)) {
                // Windows refuses while another program reads it; the index then stays untidy,
                // and the next query tries again.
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
        .map(|(name, metadata)| (name, stamp_of(&metadata)))
        .collect()
}

fn stamp_of(metadata: &Metadata) -> FileStamp {
    let modified = metadata.modified().ok().and_then(|time| time.duration_since(UNIX_EPOCH).ok());
    FileStamp { size: metadata.len(), modified_ns: modified.unwrap_or_default().as_nanos() as u64 }
}

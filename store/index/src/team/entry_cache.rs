//! Keeps the entries that a reader has downloaded in a private temporary folder of bounded size.

use std::collections::VecDeque;
use std::path::{Path, PathBuf};
use std::sync::atomic::{AtomicU64, Ordering};
use std::sync::{Arc, Weak};
use std::{fs, io};

use bytes::Bytes;
use events::{Event, RunFiles};
use parking_lot::{Mutex, MutexGuard};
use runs::RunId;
use runs::layout::CASES_FOLDER;
use tempfile::{NamedTempFile, TempDir};

use super::log_zip;
use crate::catalogue::{Catalogue, CatalogueEntry};

const MAX_CACHE_BYTES: u64 = 512 << 20;
const MAX_CACHED_ENTRIES: usize = 256;
/// At least this many entries are kept regardless of size, because one page reads several, such as a case and its
/// baseline.
const MIN_CACHED_ENTRIES: usize = 8;

/// The local copies of entries. When the cache is full, the least recently used entry is deleted.
pub(super) struct EntryCache {
    /// The most recently used entry comes first.
    copies: Mutex<VecDeque<Arc<CachedEntry>>>,
    folder: Arc<TempDir>,
}

/// The local copy of one version of an entry. Its files are deleted when it is dropped.
pub(super) struct CachedEntry {
    /// This is the best version.
    pub entry: CatalogueEntry,
    /// The zip of each version, with the best last. A worse version has attempts that the best one lacks.
    pub zip_objects: Vec<String>,
    /// The names in the entry's zip are relative to this folder.
    pub files_dir: PathBuf,
    /// This is `files_dir`, or the run's file in it if the run is one file.
    target: PathBuf,
    pub state: Mutex<CopyState>,
    bytes: AtomicU64,
    _folder: TempDir,
    /// A copy that is still in use may outlive the cache.
    _cache_folder: Arc<TempDir>,
}

/// Says how much of a [`CachedEntry`] is on disk.
#[derive(Default)]
pub(super) struct CopyState {
    /// This is `None` until the logs have been unpacked.
    pub contents: Option<Arc<EntryContents>>,
    /// The notes on disk are those of this catalogue.
    pub notes_from: Weak<Catalogue>,
}

/// What the logs of an entry refer to.
pub(super) struct EntryContents {
    /// The names of the screenshots and videos that the store has, relative to [`CachedEntry::files_dir`].
    pub media: Vec<String>,
    /// The folder of each replay, with the ids that its recording may have.
    pub replays: Vec<(PathBuf, Vec<RunId>)>,
}

impl EntryCache {
    pub fn new() -> io::Result<Self> {
        let mut builder = tempfile::Builder::new();
        // Windows needs no such setting, because each user has a private temporary folder there.
        #[cfg(unix)]
        builder.permissions(std::os::unix::fs::PermissionsExt::from_mode(0o700));
        Ok(Self {
            copies: Mutex::default(),
            folder: Arc::new(builder.prefix("harmonyrun-store-").tempdir()?),
        })
    }

    /// Returns the copy of these versions of an entry, which is empty until they are unpacked. The best is last.
    pub fn copy_of(&self, mut versions: Vec<CatalogueEntry>) -> io::Result<Arc<CachedEntry>> {
        let zip_objects: Vec<_> = versions.iter().map(CatalogueEntry::logs_object).collect();
        let entry = versions.pop().expect("an entry has at least one version");
        let mut copies = lock(&self.copies);
        let position = copies.iter().position(|copy| copy.entry == entry && copy.zip_objects == zip_objects);
        // A copy of another version is left to be evicted, because a page may still be reading it.
        let copy = match position.and_then(|position| copies.remove(position)) {
            Some(copy) => copy,
            None => Arc::new(CachedEntry::new(entry, zip_objects, self.folder.clone())?),
        };
        copies.push_front(copy.clone());
        Ok(copy)
    }

    /// Drops the copies that exceed the limits. One that a caller still holds is deleted when that caller is done.
    pub fn evict(&self) {
        let mut copies = lock(&self.copies);
        let kept = count_to_keep(copies.iter().map(|copy| copy.bytes.load(Ordering::Relaxed)));
        let evicted = copies.split_off(kept);
        // Deleting the files takes time, so it is done without the lock.
        drop(copies);
        drop(evicted);
    }

    /// Deletes all copies at once, for a process that is about to exit without dropping the cache.
    pub fn delete_files(&self) {
        _ = fs::remove_dir_all(self.folder.path());
    }

    /// Returns the path in the store of a folder or file of a copy.
    pub fn id_of(&self, local: &Path) -> Option<RunId> {
        lock(&self.copies).iter().find_map(|copy| {
            let within = RunId::from_path(&copy.target, local)?;
            let entry = copy.entry.path.clone();
            Some(if within.is_empty() { entry } else { entry.join(&within) })
        })
    }

    /// Writes a file in the cache. Several threads may write the same file at once.
    pub fn write_atomically(&self, file: &Path, bytes: &[u8]) -> io::Result<()> {
        let draft = NamedTempFile::new_in(self.folder.path())?;
        fs::write(&draft, bytes)?;
        fs::create_dir_all(file.with_file_name(""))?;
        draft.persist(file)?;
        Ok(())
    }
}

/// Returns how many copies fit in the cache, given their sizes with the most recently used first.
fn count_to_keep(sizes: impl Iterator<Item = u64>) -> usize {
    let mut total = 0_u64;
    let fits = |(position, size): &(usize, u64)| {
        total += *size;
        *position < MIN_CACHED_ENTRIES || total <= MAX_CACHE_BYTES
    };
    sizes.take(MAX_CACHED_ENTRIES).enumerate().take_while(fits).count()
}

impl CachedEntry {
    fn new(entry: CatalogueEntry, zip_objects: Vec<String>, cache_folder: Arc<TempDir>) -> io::Result<Self> {
        let folder = TempDir::new_in(cache_folder.path())?;
        // The last two names are kept, because an importer takes ids from a run's folder and from its suite's.
        let id = &entry.path;
        let mut target = folder.path().to_owned();
        for name in [RunId::from(id.parent()).name(), id.name()] {
            if !name.is_empty() {
                target.push(runs::fitting_name(name));
            }
        }
        let is_one_file = entry.suite.is_none() && id.name().to_lowercase().ends_with(".json");
        let files_dir = target.parent().filter(|_| is_one_file).unwrap_or(&target).to_owned();
        Ok(Self {
            entry,
            zip_objects,
            files_dir,
            target,
            state: Mutex::default(),
            bytes: AtomicU64::new(0),
            _folder: folder,
            _cache_folder: cache_folder,
        })
    }

    /// Returns where the store's `path` is in this copy, or `None` if it is not within the entry.
    pub fn local_path(&self, path: &str) -> Option<PathBuf> {
        match path.strip_prefix(self.entry.path.as_str())? {
            "" => Some(self.target.clone()),
            rest => {
                let within = rest.strip_prefix('/').filter(|within| RunFiles::is_plain_name(within))?;
                Some(self.target.join(within))
            }
        }
    }

    pub fn add_bytes(&self, bytes: u64) {
        self.bytes.fetch_add(bytes, Ordering::Relaxed);
    }

    /// Unpacks the zips of logs over each other, in order.
    pub fn unpack(&self, zips: &[Bytes]) -> io::Result<EntryContents> {
        let mut media = Vec::new();
        for packed in zips {
            media.extend(log_zip::unpack(packed, &self.files_dir, self.entry.has_media())?);
            self.add_bytes(log_zip::unpacked_size(packed)?);
        }
        media.sort();
        media.dedup();

        let id = &self.entry.path;
        let mut runs = vec![(self.target.clone(), id.clone())];
        for case in self.target.join(CASES_FOLDER).read_dir().into_iter().flatten().flatten() {
            runs.push((case.path(), id.case_path(&case.file_name().to_string_lossy())));
        }
        let with_recordings = |(dir, id): (PathBuf, RunId)| {
            let recordings = runs::possible_recordings(&dir, &id);
            (!recordings.is_empty()).then_some((dir, recordings))
        };
        Ok(EntryContents { media, replays: runs.into_iter().filter_map(with_recordings).collect() })
    }
}

/// Writes `notes` as a log. An unchanged file is left alone, so that the run's stamp stays the same.
pub(super) fn write_notes(file: &Path, notes: &[Event]) -> io::Result<()> {
    let mut lines = Vec::new();
    for (seq, note) in (0..).zip(notes) {
        serde_json::to_writer(&mut lines, &Event { seq, ..note.clone() })?;
        lines.push(b'\n');
    }
    if fs::read(file).is_ok_and(|existing| existing == lines) {
        return Ok(());
    }
    events::write_atomically(file, lines)
}

/// Locks `mutex` without stalling other async tasks, because its holder may be waiting for the store.
pub(super) fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.try_lock().unwrap_or_else(|| tokio::task::block_in_place(|| mutex.lock()))
}

#[cfg(test)]
mod tests {
    use std::iter::repeat_n;

    use super::*;

    #[test]
    fn the_cache_is_limited_by_size_and_by_count() {
        for (size, count, expected) in [
            (1, 3, 3),
            (1, 1000, MAX_CACHED_ENTRIES),
            (MAX_CACHE_BYTES / 16, 20, 16),
            (MAX_CACHE_BYTES, 20, MIN_CACHED_ENTRIES),
        ] {
            assert_eq!(count_to_keep(repeat_n(size, count)), expected, "{count} of {size} bytes");
        }
    }
}

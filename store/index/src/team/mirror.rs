//! Presents a team store as a temporary folder of runs, into which each entry is fetched when it is needed.

use std::collections::{BTreeMap, HashMap};
use std::path::{Path, PathBuf};
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::time::{Duration, Instant};
use std::{fmt, fs, io};

use events::{Body, Event, RunFiles};
use futures::{StreamExt, TryStreamExt};
use runs::{Location, LocationKind, notes_path};
use tempfile::{NamedTempFile, TempDir};
use tokio::runtime::Handle;

use super::catalogue::LiveSegment;
use super::record::{Note, Rank, Record, digest};
use super::{
    Catalogue, CatalogueEntry, MAX_CONCURRENT_REQUESTS, StoreClient, TeamStoreError, history, log_zip,
};
use crate::{Archive, ArchiveFile, ArchiveSegment, ArchiveSnapshot, INDEX_VERSION};

/// The catalogue is cached this long, because one page needs it many times and an open page polls every second.
const CATALOGUE_MAX_AGE: Duration = Duration::from_secs(5);

/// The [`Archive`] of a team store. Its temporary folder is deleted when it is dropped.
pub struct Mirror {
    client: StoreClient,
    folder: TempDir,
    runtime: Handle,
    /// The latest catalogue, and the time when reading it began.
    catalogue: Mutex<Option<(Instant, Arc<Catalogue>)>>,
    /// This lock is held while the catalogue is read, so that concurrent callers share one read.
    refresh_lock: Mutex<()>,
    /// The local copy of each entry, by key. Each has its own lock, so a slow download delays no other entry.
    copies: Mutex<HashMap<String, Arc<Mutex<Option<LocalCopy>>>>>,
}

/// An entry whose logs have been unpacked into the temporary folder.
struct LocalCopy {
    rank: Rank,
    dir: PathBuf,
    /// The names of the screenshots and recordings, relative to `dir`.
    media: Vec<String>,
    /// The number of notes in the folder, or `None` if they must be written again.
    note_count: Option<usize>,
}

/// An object to download, and the file to write it to.
type Download = (String, PathBuf);

impl fmt::Debug for Mirror {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(out, "Mirror({})", self.client.name)
    }
}

impl Mirror {
    /// Creates the temporary folder. The caller must be in tokio's multi-threaded runtime.
    pub fn new(client: StoreClient) -> io::Result<Self> {
        let mut builder = tempfile::Builder::new();
        // Windows needs no such setting, because each user has a private temporary folder there.
        #[cfg(unix)]
        builder.permissions(std::os::unix::fs::PermissionsExt::from_mode(0o700));
        let folder = builder.prefix("harmonyrun-store-").tempdir()?;
        fs::create_dir(folder.path().join("runs"))?;
        Ok(Self {
            client,
            folder,
            runtime: Handle::current(),
            catalogue: Mutex::default(),
            refresh_lock: Mutex::default(),
            copies: Mutex::default(),
        })
    }

    /// Returns the location of the temporary folder of runs.
    pub fn location(&self) -> io::Result<Location> {
        Ok(Location {
            root: dunce::canonicalize(self.root())?,
            target: LocationKind::Root,
            path: runs::RunId::default(),
            confined_to: runs::RunId::default(),
        })
    }

    fn root(&self) -> PathBuf {
        self.folder.path().join("runs")
    }

    fn block_on<T>(&self, work: impl Future<Output = T>) -> T {
        tokio::task::block_in_place(|| self.runtime.block_on(work))
    }

    /// Returns a catalogue whose reading began at most `max_age` before this call.
    fn catalogue(&self, max_age: Duration) -> Result<Arc<Catalogue>, TeamStoreError> {
        let requested_at = Instant::now();
        let fresh_enough = || match &*lock(&self.catalogue) {
            Some((read_at, catalogue)) if *read_at + max_age > requested_at => Some(catalogue.clone()),
            _ => None,
        };
        if let Some(catalogue) = fresh_enough() {
            return Ok(catalogue);
        }
        let _refreshing = lock(&self.refresh_lock);
        if let Some(catalogue) = fresh_enough() {
            return Ok(catalogue);
        }
        let (_, stale) = lock(&self.catalogue).clone().unzip();
        let read_at = Instant::now();
        let catalogue = self.block_on(stale.unwrap_or_default().refresh(&self.client))?;
        *lock(&self.catalogue) = Some((read_at, catalogue.clone()));
        Ok(catalogue)
    }

    fn copy_of(&self, entry: &CatalogueEntry) -> Arc<Mutex<Option<LocalCopy>>> {
        lock(&self.copies).entry(entry.key.clone()).or_default().clone()
    }

    /// Brings the local copy of `entry` up to date, with its notes.
    fn fetch_entry(&self, catalogue: &Catalogue, entry: &CatalogueEntry) -> Result<(), TeamStoreError> {
        let cannot_unpack =
            |error| TeamStoreError::Local(format!("{} cannot be unpacked: {error}", entry.path));
        let dir = self.root().join(folder_of(entry));
        let slot = self.copy_of(entry);
        let mut slot = lock(&slot);
        let copy = match &mut *slot {
            Some(copy) if copy.rank == entry.rank() && copy.dir == dir => copy,
            outdated => {
                let packed = self.block_on(self.client.get(&entry.logs_object()))?;
                let media = self.unpack(&packed, &dir, entry.has_media()).map_err(cannot_unpack)?;
                outdated.insert(LocalCopy { rank: entry.rank(), dir, media, note_count: Some(0) })
            }
        };
        let note_count = Some(catalogue.notes_on(&entry.key).count());
        if copy.note_count != note_count {
            self.write_notes(catalogue, entry).map_err(cannot_unpack)?;
            copy.note_count = note_count;
        }
        Ok(())
    }

    /// Unpacks into a staging folder and then replaces `dir`, so that no reader sees half an entry.
    fn unpack(&self, packed: &[u8], dir: &Path, has_media: bool) -> io::Result<Vec<String>> {
        let staging = TempDir::new_in(self.folder.path())?;
        let unpacked = staging.path().join("new");
        let media = log_zip::unpack(packed, &unpacked, has_media)?;
        fs::create_dir_all(dir.with_file_name(""))?;
        if dir.exists() {
            fs::rename(dir, staging.path().join("old"))?;
        }
        fs::rename(unpacked, dir)?;
        Ok(media)
    }

    /// Writes the catalogue's notes on `entry` to the notes file of each of its runs.
    fn write_notes(&self, catalogue: &Catalogue, entry: &CatalogueEntry) -> io::Result<()> {
        let mut lines_by_run = BTreeMap::<_, Vec<String>>::new();
        for (note, event) in catalogue.notes_on(&entry.key) {
            let lines = lines_by_run.entry(format!("{}{}", entry.path, note.path_suffix)).or_default();
            let numbered = Event { seq: lines.len() as u64, ..event.clone() };
            lines.push(serde_json::to_string(&numbered)? + "\n");
        }
        for (run, lines) in lines_by_run {
            let dir = self.root().join(&run);
            if RunFiles::is_plain_name(&run) && dir.exists() {
                fs::write(notes_path(&dir), lines.concat())?;
            }
        }
        Ok(())
    }

    /// Deletes the local copies of the entries that the store no longer has.
    fn remove_pruned_copies(&self, catalogue: &Catalogue) {
        let pruned: Vec<_> = lock(&self.copies)
            .iter()
            .filter(|(key, _)| catalogue.entry(key).is_none_or(CatalogueEntry::is_tombstone))
            .map(|(_, slot)| slot.clone())
            .collect();
        for slot in pruned {
            // A copy that is being downloaded is left for the next call.
            if let Ok(mut slot) = slot.try_lock()
                && let Some(copy) = slot.take()
            {
                _ = fs::remove_dir_all(copy.dir);
            }
        }
    }

    /// Downloads each object into its file. No reader sees a partly written file.
    fn download_all(&self, downloads: Vec<Download>) -> Result<(), TeamStoreError> {
        let download = |(object, file): Download| async move {
            let bytes = self.client.get(&object).await?;
            self.write_atomically(&file, &bytes)
                .map_err(|error| TeamStoreError::Local(format!("cannot write {}: {error}", file.display())))
        };
        let results =
            futures::stream::iter(downloads).map(download).buffer_unordered(MAX_CONCURRENT_REQUESTS);
        self.block_on(results.try_collect())
    }

    fn write_atomically(&self, file: &Path, bytes: &[u8]) -> io::Result<()> {
        let draft = NamedTempFile::new_in(self.folder.path())?;
        fs::write(&draft, bytes)?;
        draft.persist(file)?;
        Ok(())
    }
}

impl Archive for Mirror {
    fn name(&self) -> String {
        self.client.name.clone()
    }

    fn snapshot(&self, cached_tables: &[&str]) -> Result<Arc<ArchiveSnapshot>, TeamStoreError> {
        let catalogue = self.catalogue(Duration::ZERO)?;
        self.remove_pruned_copies(&catalogue);
        let mut segments = Vec::new();
        let mut downloads = Vec::new();
        for LiveSegment { segment, excluded_paths } in catalogue.segments() {
            let mut files = BTreeMap::new();
            for (table, &(size, time_range)) in &segment.files {
                let object = segment.object(table);
                let path = self.client.path(&object).to_string();
                // The cache reads a file with the current columns, which a file of another version may not have.
                let is_cached =
                    cached_tables.contains(&table.as_str()) && segment.index_version == INDEX_VERSION;
                let local_copy = is_cached.then(|| self.folder.path().join(digest(&[&object])));
                if let Some(file) = local_copy.as_ref().filter(|file| !file.exists()) {
                    downloads.push((object, file.clone()));
                }
                files.insert(table.clone(), ArchiveFile { path, size, time_range, local_copy });
            }
            segments.push(ArchiveSegment { files, excluded_paths });
        }
        self.download_all(downloads)?;

        let mut notes = Vec::new();
        for (note, event) in catalogue.notes.values() {
            if let Some(entry) = catalogue.entry(&note.key).filter(|entry| !entry.is_tombstone())
                && matches!(event.body, Body::NoteAdded(_))
            {
                notes.push((format!("{}{}", entry.path, note.path_suffix), event.clone()));
            }
        }
        Ok(Arc::new(ArchiveSnapshot {
            store: self.client.store.clone(),
            url: self.client.root_url.clone(),
            segments,
            notes,
            run_count: catalogue.run_count(),
            stamp: catalogue.stamp(),
        }))
    }

    fn stamp(&self) -> Result<u64, TeamStoreError> {
        Ok(self.catalogue(CATALOGUE_MAX_AGE)?.stamp())
    }

    fn has_logs(&self, path: &str) -> Result<bool, TeamStoreError> {
        let catalogue = self.catalogue(CATALOGUE_MAX_AGE)?;
        Ok(catalogue.entry_containing(path).is_some_and(CatalogueEntry::was_pushed_with_logs))
    }

    fn fetch_logs(&self, path: &str) -> Result<(), TeamStoreError> {
        let mut catalogue = self.catalogue(CATALOGUE_MAX_AGE)?;
        // A link may point to a run that was pushed after the catalogue was cached.
        if catalogue.entry_containing(path).is_none() && !path.is_empty() {
            catalogue = self.catalogue(Duration::ZERO)?;
        }
        let Some(entry) = catalogue.entry_containing(path) else {
            self.remove_pruned_copies(&catalogue);
            return Ok(());
        };
        if !entry.was_pushed_with_logs() {
            return Err(TeamStoreError::RowsOnly(entry.path.clone()));
        }
        for sibling in history::overruled_siblings(&catalogue, entry) {
            self.fetch_entry(&catalogue, sibling)?;
        }
        self.fetch_entry(&catalogue, entry)
    }

    fn fetch_history(
        &self,
        suite_run: &str,
        case_ids: &[&str],
        previous: bool,
    ) -> Result<(), TeamStoreError> {
        let catalogue = self.catalogue(CATALOGUE_MAX_AGE)?;
        let Some(entry) = catalogue.entry_containing(suite_run) else { return Ok(()) };
        for candidate in history::baseline_candidates(&catalogue, entry, case_ids, previous) {
            self.fetch_entry(&catalogue, candidate)?;
        }
        Ok(())
    }

    fn fetch_media(&self, path: &str) -> Result<(), TeamStoreError> {
        self.fetch_logs(path)?;
        let catalogue = self.catalogue(CATALOGUE_MAX_AGE)?;
        let Some(entry) = catalogue.entry_containing(path) else { return Ok(()) };
        let path_in_entry = path[entry.path.len()..].trim_start_matches('/');
        let mut downloads = Vec::new();
        if let Some(copy) = &*lock(&self.copy_of(entry)) {
            for name in copy.media.iter().filter(|name| runs::RunId::from(path_in_entry).is_at_or_above(name))
            {
                let file = copy.dir.join(name);
                if log_zip::is_placeholder(&file) {
                    downloads.push((entry.media_object(name), file));
                }
            }
        }
        self.download_all(downloads)
    }

    fn save_note(&self, run: &str, note: &Event) -> Result<(), TeamStoreError> {
        let catalogue = self.catalogue(CATALOGUE_MAX_AGE)?;
        let entry = catalogue.entry_containing(run).ok_or_else(|| TeamStoreError::Pruned(run.to_owned()))?;
        let record =
            Record { notes: vec![Note::new(entry, &run[entry.path.len()..], note)], ..Record::default() };
        let committed = self.block_on(record.commit(&self.client));
        // The note is already in the local copy, and must not stay there unless the store has it.
        if committed.is_err() {
            _ = fs::remove_file(notes_path(&self.root().join(run)));
        }
        if let Some(copy) = &mut *lock(&self.copy_of(entry)) {
            copy.note_count = None;
        }
        committed?;
        // The note is saved, so a failed refresh must not make the user send it again.
        if let Err(error) = self.catalogue(Duration::ZERO) {
            tracing::warn!("the note was saved, but may not show yet: {error}");
        }
        Ok(())
    }
}

/// Locks `mutex` without stalling other async tasks, because its holder may be waiting for the store.
fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    match mutex.try_lock() {
        Ok(guard) => guard,
        Err(_) => tokio::task::block_in_place(|| mutex.lock().unwrap_or_else(PoisonError::into_inner)),
    }
}

/// Returns the folder that an entry's file names are relative to. For a run that is one file, that is its parent.
fn folder_of(entry: &CatalogueEntry) -> &str {
    match entry.path.rsplit_once('/') {
        Some((parent, name)) if name.to_lowercase().ends_with(".json") => parent,
        _ => &entry.path,
    }
}

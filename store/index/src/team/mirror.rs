//! A store as a folder of runs: a temporary one, into which each run is brought when it is asked for.

use std::collections::{BTreeMap, HashMap};
use std::path::{Path, PathBuf};
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::time::{Duration, Instant};
use std::{fmt, fs, io};

use events::{Body, Event, RunFiles, Status};
use futures::{StreamExt, TryStreamExt};
use query::{Archive, ArchiveFile, ArchiveRows, ArchiveSegment, INDEX_VERSION};
use runs::{Location, Target, is_at_or_under, notes_of};
use tempfile::TempDir;
use tokio::runtime::Handle;

use crate::logs::{self, STAND_IN};
use crate::record::{Loss, Note, Rank, Record};
use crate::{Catalogue, Detail, Entry, Error, Place, REQUESTS_AT_ONCE};

/// A page asks many times, and an open one asks again every second.
const FRESH_FOR: Duration = Duration::from_secs(5);
/// In each direction, as in a folder.
const MOST_LOOKED_AT: usize = 30;

pub struct Mirror {
    place: Place,
    folder: TempDir,
    runtime: Handle,
    catalogue: Mutex<Option<(Instant, Arc<Catalogue>)>>,
    /// By key.
    brought: Mutex<HashMap<String, Brought>>,
}

struct Brought {
    rank: Rank,
    dir: PathBuf,
    media: Vec<String>,
    /// How many are in its folder; `None` if that is not known.
    notes: Option<usize>,
}

impl fmt::Debug for Mirror {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(out, "Mirror({})", self.place.name)
    }
}

fn locked<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    // Its holder may be waiting for the store.
    tokio::task::block_in_place(|| mutex.lock().unwrap_or_else(PoisonError::into_inner))
}

/// The path of the folder that an entry's files are named from.
fn folder_of(entry: &Entry) -> &str {
    entry
        .path
        .rsplit_once('/')
        .filter(|(_, name)| name.to_lowercase().ends_with(".json"))
        .map_or(&entry.path, |(folder, _)| folder)
}

/// Returns the other suite runs of the same suite in which a review has given a verdict other than a pass.
fn overruled_beside<'a>(catalogue: &'a Catalogue, entry: &'a Entry) -> impl Iterator<Item = &'a Entry> {
    let overrules = |event: &Event| matches!(&event.body, Body::NoteAdded(note) if note.verdict.is_some_and(|verdict| verdict != Status::Passed));
    let keys = catalogue.notes.values().filter(move |(_, event)| overrules(event)).map(|(note, _)| &note.key);
    let suite_of = |entry: &'a Entry| entry.suite.as_ref().map(|suite| &suite.id);
    keys.filter_map(|key| Some(&catalogue.chosen.get(key)?.0)).filter(move |other| {
        other.key != entry.key
            && other.detail > Detail::Rows
            && suite_of(other).is_some()
            && suite_of(other) == suite_of(entry)
    })
}

impl Mirror {
    /// Needs tokio's multi-threaded runtime.
    pub fn of(place: Place) -> io::Result<Self> {
        let mut builder = tempfile::Builder::new();
        // On Windows, each user has a temporary folder of their own.
        #[cfg(unix)]
        builder.permissions(std::os::unix::fs::PermissionsExt::from_mode(0o700));
        let folder = builder.prefix("harmonyrun-store-").tempdir()?;
        fs::create_dir(folder.path().join("runs"))?;
        Ok(Self {
            place,
            folder,
            runtime: Handle::current(),
            catalogue: Mutex::default(),
            brought: Mutex::default(),
        })
    }

    pub fn location(&self) -> io::Result<Location> {
        Ok(Location {
            root: dunce::canonicalize(self.root())?,
            target: Target::Root,
            path: String::new(),
            confined_to: String::new(),
        })
    }

    fn root(&self) -> PathBuf {
        self.folder.path().join("runs")
    }

    fn wait_for<T>(&self, work: impl Future<Output = Result<T, Error>>) -> Result<T, String> {
        tokio::task::block_in_place(|| self.runtime.block_on(work)).map_err(|error| error.to_string())
    }

    fn catalogue(&self, may_be_as_old_as: Duration) -> Result<Arc<Catalogue>, String> {
        let (asked, mut latest) = (Instant::now(), locked(&self.catalogue));
        if let Some((_, catalogue)) = latest.as_ref().filter(|(read, _)| *read + may_be_as_old_as > asked) {
            return Ok(catalogue.clone());
        }
        let (began, known) =
            (Instant::now(), latest.as_ref().map(|(_, known)| known.clone()).unwrap_or_default());
        Ok(latest.insert((began, self.wait_for(known.refreshed(&self.place))?)).1.clone())
    }

    fn bring_entry(&self, catalogue: &Catalogue, entry: &Entry) -> Result<(), String> {
        let (mut all, dir) = (locked(&self.brought), self.root().join(folder_of(entry)));
        let unfit = |error: io::Error| format!("{} cannot be unpacked: {error}", entry.path);
        if all.get(&entry.key).is_none_or(|brought| (brought.rank, &brought.dir) != (entry.rank(), &dir)) {
            let packed = self.wait_for(self.place.get(&entry.logs_object()))?;
            let media = self.unpack(&packed, &dir, entry.has_media()).map_err(unfit)?;
            all.insert(entry.key.clone(), Brought { rank: entry.rank(), dir, media, notes: Some(0) });
        }
        let (brought, count) =
            (all.get_mut(&entry.key).expect("it has been brought"), catalogue.notes_on(&entry.key).count());
        if brought.notes != Some(count) {
            self.write_notes(catalogue, entry).map_err(unfit)?;
            brought.notes = Some(count);
        }
        Ok(())
    }

    /// A replay in `entry` is withdrawn if its recording is overruled, and only the recording's notes tell that.
    fn bring_overruled_beside(&self, catalogue: &Catalogue, entry: &Entry) -> Result<(), String> {
        overruled_beside(catalogue, entry).try_for_each(|other| self.bring_entry(catalogue, other))
    }

    fn unpack(&self, packed: &[u8], dir: &Path, has_media: bool) -> io::Result<Vec<String>> {
        let draft = TempDir::new_in(self.folder.path())?;
        let media = logs::unpack(packed, &draft.path().join("new"), has_media)?;
        fs::create_dir_all(dir.with_file_name(""))?;
        if dir.exists() {
            fs::rename(dir, draft.path().join("old"))?;
        }
        fs::rename(draft.path().join("new"), dir).map(|()| media)
    }

    fn write_notes(&self, catalogue: &Catalogue, entry: &Entry) -> io::Result<()> {
        let mut logs = BTreeMap::<_, (u64, String)>::new();
        for (note, event) in catalogue.notes_on(&entry.key) {
            let (count, text) = logs.entry(format!("{}{}", entry.path, note.within)).or_default();
            *text += &(serde_json::to_string(&Event { seq: *count, ..event.clone() })? + "\n");
            *count += 1;
        }
        let runs = logs
            .into_iter()
            .filter(|(run, _)| RunFiles::is_plain_name(run) && self.root().join(run).exists());
        runs.into_iter().try_for_each(|(run, (_, text))| fs::write(notes_of(&self.root().join(run)), text))
    }

    /// Forgets the runs that the store no longer has.
    fn tidy(&self, catalogue: &Catalogue) {
        let is_gone = |key: &String, _: &mut Brought| {
            catalogue.chosen.get(key).is_none_or(|(entry, _)| entry.loss == Loss::All)
        };
        locked(&self.brought)
            .extract_if(is_gone)
            .for_each(|(_, brought)| _ = fs::remove_dir_all(brought.dir));
    }
}

impl Archive for Mirror {
    fn name(&self) -> String {
        self.place.name.clone()
    }

    fn rows(&self, kept: &[&str]) -> Result<Arc<ArchiveRows>, String> {
        let (catalogue, mut segments, mut lacking) =
            (self.catalogue(Duration::ZERO)?, Vec::new(), Vec::new());
        self.tidy(&catalogue);
        for (segment, left_out) in catalogue.segments() {
            let mut files = BTreeMap::new();
            for (table, &(size, span)) in &segment.files {
                let (object, is_kept) = (
                    segment.object(table),
                    kept.contains(&table.as_str()) && segment.index_version == INDEX_VERSION,
                );
                let copy = is_kept.then(|| self.folder.path().join(crate::record::digest(&[&object])));
                lacking.extend(copy.clone().filter(|copy| !copy.exists()).map(|copy| (object.clone(), copy)));
                files.insert(
                    table.clone(),
                    ArchiveFile { path: self.place.path(&object).to_string(), size, span, copy },
                );
            }
            segments.push(ArchiveSegment { files, left_out });
        }
        self.fetch_all(lacking)?;
        let of_run = |(note, event): &(Note, Event)| {
            let (entry, _) = catalogue.chosen.get(&note.key).filter(|(entry, _)| entry.loss != Loss::All)?;
            Some((format!("{}{}", entry.path, note.within), event.clone()))
                .filter(|_| matches!(event.body, Body::NoteAdded(_)))
        };
        Ok(Arc::new(ArchiveRows {
            store: self.place.store.clone(),
            url: self.place.root_url.clone(),
            segments,
            notes: catalogue.notes.values().filter_map(of_run).collect(),
            run_count: catalogue.run_count(),
            stamp: catalogue.stamp(),
        }))
    }

    fn stamp(&self) -> Result<u64, String> {
        Ok(self.catalogue(FRESH_FOR)?.stamp())
    }

    fn has_logs(&self, path: &str) -> Result<bool, String> {
        Ok(self.catalogue(FRESH_FOR)?.entry_around(path).is_some_and(|entry| entry.detail > Detail::Rows))
    }

    fn bring(&self, path: &str) -> Result<(), String> {
        let mut catalogue = self.catalogue(FRESH_FOR)?;
        // A link may be newer than what we know.
        if catalogue.entry_around(path).is_none() && !path.is_empty() {
            catalogue = self.catalogue(Duration::ZERO)?;
        }
        match catalogue.entry_around(path) {
            Some(entry) if entry.detail == Detail::Rows => {
                Err(format!("only the rows of {} were pushed, and not its files", entry.path))
            }
            Some(entry) => {
                self.bring_overruled_beside(&catalogue, entry)?;
                self.bring_entry(&catalogue, entry)
            }
            None => {
                self.tidy(&catalogue);
                Ok(())
            }
        }
    }

    fn bring_history(&self, suite_run: &str, case_ids: &[&str], previous: bool) -> Result<(), String> {
        let catalogue = self.catalogue(FRESH_FOR)?;
        let Some((own, suite)) =
            catalogue.entry_around(suite_run).and_then(|own| Some((own, own.suite.as_ref()?)))
        else {
            return Ok(());
        };
        let around = |entry: &'_ Entry| entry.path.rfind('/').map(|end| entry.path[..end].to_owned());
        let is_a_sibling = |other: &&Entry| {
            other.detail > Detail::Rows
                && other.suite.as_ref().is_some_and(|its| its.id == suite.id)
                && around(other) == around(own)
        };
        let mut siblings: Vec<_> = catalogue.entries().filter(is_a_sibling).collect();
        siblings.sort_by_key(|entry| entry.started_at.filter(|time| !events::is_in_the_future(*time)));
        let position = siblings.iter().position(|entry| entry.key == own.key).unwrap_or(0);
        let (earlier, from_own) = siblings.split_at(position);
        let mut wanted = Vec::from_iter(earlier.last().copied().filter(|_| previous));
        for id in case_ids {
            let nearest_first = [&own]
                .into_iter()
                .chain(earlier.iter().rev().take(MOST_LOOKED_AT))
                .chain(from_own.iter().skip(1).take(MOST_LOOKED_AT));
            let with_facts = nearest_first.filter_map(|entry| Some((*entry, entry.suite.as_ref()?)));
            for (entry, facts) in
                with_facts.filter(|(_, facts)| facts.passed.iter().any(|passed| passed == id))
            {
                wanted.push(entry);
                // That pass may have been overruled, or be waiting to be accepted.
                let has_a_verdict = |(_, event): &(Note, Event)| matches!(&event.body, Body::NoteAdded(note) if note.verdict.is_some());
                let may_be_withdrawn =
                    overruled_beside(&catalogue, entry).any(|other| other.started_at < entry.started_at);
                if !facts.has_healed
                    && !may_be_withdrawn
                    && !catalogue.notes_on(&entry.key).any(has_a_verdict)
                {
                    break;
                }
            }
        }
        wanted.into_iter().try_for_each(|entry| self.bring_entry(&catalogue, entry))
    }

    fn bring_media(&self, path: &str) -> Result<(), String> {
        self.bring(path)?;
        let catalogue = self.catalogue(FRESH_FOR)?;
        let Some(entry) = catalogue.entry_around(path) else { return Ok(()) };
        let within = path[entry.path.len()..].trim_start_matches('/');
        let lacking = locked(&self.brought).get(&entry.key).map(|brought| {
            let wanted = brought
                .media
                .iter()
                .filter(|name| is_at_or_under(name, within))
                .map(|name| (entry.media_object(name), brought.dir.join(name)));
            wanted
                .filter(|(_, file)| file.metadata().is_ok_and(|facts| facts.len() == STAND_IN.len() as u64))
                .collect()
        });
        self.fetch_all(lacking.unwrap_or_default())
    }

    fn keep_note(&self, run: &str, note: &Event) -> Result<(), String> {
        let catalogue = self.catalogue(FRESH_FOR)?;
        let entry = catalogue.entry_around(run).ok_or_else(|| format!("{run} has been pruned"))?;
        let record =
            Record { notes: vec![Note::of(entry, &run[entry.path.len()..], note)], ..Record::default() };
        let kept = self.wait_for(record.commit(&self.place));
        // The note is in the folder already, where it must not stay unless it is in the store.
        if kept.is_err() {
            _ = fs::remove_file(notes_of(&self.root().join(run)));
        }
        locked(&self.brought).get_mut(&entry.key).into_iter().for_each(|brought| brought.notes = None);
        kept.map(|_| _ = self.catalogue(Duration::ZERO))
    }
}

impl Mirror {
    /// Each object into its file, which is never seen half written.
    fn fetch_all(&self, objects: Vec<(String, PathBuf)>) -> Result<(), String> {
        let fetch = |(object, file): (String, PathBuf)| async move {
            let bytes = self.place.get(&object).await?;
            let write = || {
                let draft = tempfile::NamedTempFile::new_in(self.folder.path())?;
                fs::write(&draft, bytes)
                    .and_then(|()| draft.persist(&file).map(drop).map_err(|refused| refused.error))
            };
            write().map_err(|error| Error::Failed(format!("cannot write {}: {error}", file.display())))
        };
        self.wait_for(
            futures::stream::iter(objects).map(fetch).buffer_unordered(REQUESTS_AT_ONCE).try_collect(),
        )
    }
}

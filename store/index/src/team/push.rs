//! Uploading finished runs: a batch's files, then its rows, and last the record that names them.

use std::collections::HashMap;

use chrono::Utc;
use events::{Mask, Problem};
use export::feedback::Bundle;
use futures::{StreamExt, TryStreamExt};
use query::{Progress, SegmentWriter};
use runs::{Discovery, Location, files_of};

use crate::orphans::ORPHANS_KEPT;
use crate::record::{Loss, Note, Record, Segment};
use crate::source::Source;
use crate::{Catalogue, Detail, Entry, Error, Place, REQUESTS_AT_ONCE, logs};

/// A batch ends with so much of logs read or of files sent, which is the most that a killed push has to do again.
const BATCH_LOG_BYTES: u64 = 16 << 20;
const BATCH_FILE_BYTES: u64 = 256 << 20;

#[derive(Default)]
pub struct Pushed {
    pub runs: usize,
    pub notes: usize,
    pub bytes: u64,
    /// Runs that the store had, or has pruned.
    pub known: usize,
    pub running: usize,
    /// Each path, and why.
    pub left_out: Vec<(String, String)>,
    /// Of folders that could not be searched.
    pub problems: Vec<Problem>,
    /// That a reader now has to fetch.
    pub records: usize,
}

#[derive(Default)]
struct Batch {
    rows: SegmentWriter,
    entries: Vec<Entry>,
    notes: Vec<Note>,
    log_bytes: u64,
}

struct Pusher<'a> {
    place: &'a Place,
    catalogue: &'a Catalogue,
    by_source: HashMap<&'a str, &'a Entry>,
    /// By identity.
    keys: HashMap<String, String>,
    /// By this push so far, by key.
    added: HashMap<String, Entry>,
    detail: Detail,
    batch: Batch,
    pushed: Pushed,
}

/// It only reads the local files. `secrets` are hidden as well as the passwords that were typed.
pub async fn push(
    location: &Location,
    place: &Place,
    detail: Detail,
    secrets: &Mask,
    progress: Progress,
) -> Result<Pushed, Error> {
    let (catalogue, Discovery { entries, problems }) = (Catalogue::read(place).await?, location.entries());
    let mut pusher = Pusher {
        place,
        catalogue: &catalogue,
        by_source: catalogue.chosen.values().map(|(entry, _)| (entry.source.as_str(), entry)).collect(),
        keys: catalogue
            .chosen
            .values()
            .map(|(entry, _)| (entry.identity.clone(), entry.key.clone()))
            .collect(),
        added: HashMap::new(),
        detail,
        batch: Batch::default(),
        pushed: Pushed { records: catalogue.records.len(), problems, ..Pushed::default() },
    };
    let (mut done, total) = (0, entries.iter().map(runs::Entry::run_count).sum());
    for local in &entries {
        pusher.offer(&Source { local, dir: location.root.join(&local.path), secrets }).await?;
        let file_bytes: u64 = pusher.batch.entries.iter().map(|entry| entry.media_bytes).sum();
        if pusher.batch.log_bytes >= BATCH_LOG_BYTES || file_bytes >= BATCH_FILE_BYTES {
            pusher.commit().await?;
        }
        done += local.run_count();
        progress(done, total);
    }
    pusher.commit().await.map(|()| pusher.pushed)
}

impl Pusher<'_> {
    async fn offer(&mut self, source: &Source<'_>) -> Result<(), Error> {
        let is_as_pushed = |known: &&Entry| known.detail >= self.detail || known.loss != Loss::None;
        if let Some(known) = self.by_source.get(source.fingerprint().as_str()).copied().filter(is_as_pushed) {
            self.pushed.known += known.runs;
            self.add_notes(source, known);
            return Ok(());
        }
        let Some((mut entry, contents)) = source.open(self.detail) else {
            self.pushed.running += source.local.run_count();
            return Ok(());
        };
        let known = self.known(&entry);
        known.iter().for_each(|known| entry.follow(known));
        if let Some(known) =
            known.as_ref().filter(|known| known.loss == Loss::All || known.rank() >= entry.rank())
        {
            self.pushed.known += entry.runs;
            self.add_notes(source, known);
            return Ok(());
        }
        // A segment has an entry's rows once.
        if self.batch.entries.iter().any(|other| other.key == entry.key) {
            self.commit().await?;
        }
        let subject = source.subject();
        let bundle = Bundle::of(&subject, true);
        let packed = match bundle.withheld.first() {
            Some(name) => Err(format!("{name} cannot be read, so its passwords cannot be masked")),
            None if entry.detail == Detail::Rows => Ok(None),
            None => logs::pack(&bundle).map(Some).map_err(|error| error.to_string()),
        };
        match packed {
            Ok(None) => {}
            Ok(Some(packed)) => {
                self.upload(source, &mut entry, packed, &bundle, known.as_ref().is_some_and(Entry::has_media))
                    .await?
            }
            Err(why) => {
                self.pushed.left_out.push((source.local.path.clone(), why));
                return Ok(());
            }
        }
        source.add_rows(&entry, &contents, &mut self.batch.rows);
        self.add_notes(source, &entry);
        self.batch.log_bytes += source.local.bytes + 1024;
        self.remember(&entry);
        self.batch.entries.push(entry);
        Ok(())
    }

    fn remember(&mut self, entry: &Entry) {
        self.keys.insert(entry.identity.clone(), entry.key.clone());
        self.added.insert(entry.key.clone(), entry.clone());
    }

    /// The same run, perhaps from before or after it was renamed.
    fn known(&self, entry: &Entry) -> Option<Entry> {
        let by_key = |key: &String| self.added.get(key).or_else(|| Some(&self.catalogue.chosen.get(key)?.0));
        let renamed =
            || by_key(self.keys.get(&entry.identity)?).filter(|other| other.is_renamed || entry.is_renamed);
        by_key(&entry.key).or_else(renamed).cloned()
    }

    /// What a killed push has sent is not sent again, unless it is old enough to be cleared away at any moment.
    async fn upload(
        &mut self,
        source: &Source<'_>,
        entry: &mut Entry,
        packed: Vec<u8>,
        bundle: &Bundle<'_>,
        is_on_record: bool,
    ) -> Result<(), Error> {
        let (place, files) = (self.place, files_of(&source.dir));
        let names = bundle.screenshots.iter().chain(&bundle.recordings).filter(|_| entry.has_media());
        let media: Vec<_> =
            names.filter_map(|name| Some((entry.media_object(name), files.locate(name).ok()?))).collect();
        let mut sent = if media.is_empty() { Vec::new() } else { place.list(&entry.folder()).await? };
        sent.retain(|(_, object)| is_on_record || Utc::now() - object.last_modified < ORPHANS_KEPT / 2);
        let sent: HashMap<_, _> = sent.into_iter().map(|(name, object)| (name, object.size)).collect();

        entry.logs_bytes = packed.len() as u64;
        entry.media_bytes = entry.media_bytes.max(media.iter().map(|(_, (_, size))| size).sum());
        let send = |(object, (path, size)): (String, (std::path::PathBuf, u64))| async move {
            let bytes = tokio::fs::read(&path)
                .await
                .map_err(|error| Error::Failed(format!("cannot read {}: {error}", path.display())))?;
            place.put(&object, bytes.into()).await.map(|()| size)
        };
        let (recordings, pictures): (Vec<_>, Vec<_>) = media
            .into_iter()
            .filter(|(object, (_, size))| sent.get(object) != Some(size))
            .partition(|(_, (_, size))| *size > 8 << 20);
        for (objects, at_once) in [(pictures, REQUESTS_AT_ONCE), (recordings, 1)] {
            let sizes: Vec<_> =
                futures::stream::iter(objects).map(send).buffer_unordered(at_once).try_collect().await?;
            self.pushed.bytes += sizes.iter().sum::<u64>();
        }
        self.pushed.bytes += entry.logs_bytes;
        place.put(&entry.logs_object(), packed.into()).await
    }

    fn add_notes(&mut self, source: &Source, entry: &Entry) {
        let mut notes = source.notes();
        notes.retain(|(within, event)| {
            entry.loss != Loss::All
                && !self.catalogue.notes.contains_key(&(entry.key.clone(), within.clone(), event.ts))
        });
        let subject = (!notes.is_empty()).then(|| source.subject());
        for (within, mut event) in notes {
            subject.iter().for_each(|subject| subject.mask().apply(&mut event));
            self.batch.notes.push(Note::of(entry, &within, &event));
        }
    }

    async fn commit(&mut self) -> Result<(), Error> {
        let Batch { rows, entries, notes, .. } = std::mem::take(&mut self.batch);
        let (runs, mut record) =
            (entries.iter().map(|entry| entry.runs).sum::<usize>(), Record { notes, ..Record::default() });
        if !entries.is_empty() {
            let mut segment = Segment::new(entries);
            segment
                .upload(self.place, rows.finish().map_err(|error| Error::Failed(error.to_string()))?)
                .await?;
            self.pushed.bytes += segment.bytes();
            record.segments.push(segment);
        }
        if !record.segments.is_empty() || !record.notes.is_empty() {
            record.commit(self.place).await?;
            self.pushed.records += 1;
        }
        (self.pushed.runs, self.pushed.notes) =
            (self.pushed.runs + runs, self.pushed.notes + record.notes.len());
        Ok(())
    }
}

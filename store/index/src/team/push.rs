//! Uploads finished runs in batches: first their files, then their rows, and last the record that names them.

use std::collections::{HashMap, VecDeque};
use std::sync::Arc;

use chrono::Utc;
use events::{Problem, Redactor};
use futures::{StreamExt, TryStreamExt};
use runs::{Discovery, Location};

use super::orphans::ORPHAN_RETENTION;
use super::prepare::{EntryLookup, MediaFile, PreparedEntry, Preparer, PushAction, Upload};
use super::record::{Note, Record, Segment};
use super::segment::SegmentWriter;
use super::{
    Catalogue, CatalogueEntry, DetailLevel, MAX_CONCURRENT_REQUESTS, StoreClient, TeamStoreError,
    spawn_blocking,
};
use crate::Progress;

/// A batch is committed when it has this much of logs, or of media. A killed push loses at most one batch.
const BATCH_LOG_BYTES: u64 = 16 << 20;
const BATCH_MEDIA_BYTES: u64 = 256 << 20;
/// These two limits bound the memory of the entries that are prepared ahead. A larger entry is prepared alone.
const MAX_PENDING_ENTRIES: usize = 8;
const MAX_PENDING_LOG_BYTES: u64 = 64 << 20;
/// A file is read into memory to be uploaded, so files above this size are uploaded one at a time.
const LARGE_FILE_BYTES: u64 = 8 << 20;

/// The result of [`push`].
#[derive(Default)]
pub struct PushReport {
    /// The number of runs that were uploaded.
    pub runs: usize,
    /// The number of notes that were uploaded.
    pub notes: usize,
    /// The total size of the uploaded files.
    pub bytes: u64,
    /// The number of runs that the store already had, or has pruned.
    pub already_stored: usize,
    /// The number of runs that were skipped because their entry is still running.
    pub running: usize,
    /// The path of each entry that could not be pushed, with the reason.
    pub rejected: Vec<(String, String)>,
    /// The folders that could not be searched for runs.
    pub problems: Vec<Problem>,
    /// The number of catalogue records that a reader now has to download.
    pub records: usize,
}

/// Uploads the finished runs at or under `location` that the store does not have. No local file is changed.
///
/// `secrets` are redacted, along with the passwords that were typed during the runs.
pub async fn push(
    location: &Location,
    client: &StoreClient,
    detail: DetailLevel,
    secrets: &Redactor,
    progress: Progress,
) -> Result<PushReport, TeamStoreError> {
    let catalogue = Catalogue::read(client).await?;
    let searched = location.clone();
    let Discovery { entries, problems } = spawn_blocking(move || searched.entries()).await;
    let report = PushReport { records: catalogue.records.len(), problems, ..PushReport::default() };
    let mut uploader = Uploader { client, pushed: EntryLookup::default(), batch: Batch::default(), report };
    let preparer = Arc::new(Preparer::new(location.root.clone(), secrets.clone(), detail, catalogue));
    let start_preparing = |entry: Arc<runs::Entry>, just_pushed: Option<CatalogueEntry>| {
        let preparer = preparer.clone();
        spawn_blocking(move || preparer.prepare(&entry, just_pushed))
    };

    let total_runs = entries.iter().map(runs::Entry::run_count).sum();
    let mut runs_done = 0;
    let mut waiting = entries.into_iter().map(Arc::new).peekable();
    let mut pending = VecDeque::new();
    let mut pending_bytes = 0;
    loop {
        while let Some(entry) = waiting.next_if(|entry| has_room(pending.len(), pending_bytes + entry.bytes))
        {
            pending_bytes += entry.bytes;
            pending.push_back((entry.clone(), start_preparing(entry, None)));
        }
        let Some((entry, preparation)) = pending.pop_front() else { break };
        let mut prepared = preparation.await;
        // A folder can hold two copies of one run. The second must be compared with the first.
        if let Some(first_copy) = prepared.conflict_in(&uploader.pushed) {
            prepared = start_preparing(entry.clone(), Some(first_copy.clone())).await;
        }
        uploader.add(&entry, prepared).await?;
        if uploader.batch.is_full() {
            uploader.commit().await?;
        }
        pending_bytes -= entry.bytes;
        runs_done += entry.run_count();
        progress(runs_done, total_runs);
    }
    uploader.commit().await?;
    Ok(uploader.report)
}

/// Returns true if one more entry may be prepared ahead. `log_bytes` includes that entry's logs.
fn has_room(pending_entries: usize, log_bytes: u64) -> bool {
    pending_entries == 0 || (pending_entries < MAX_PENDING_ENTRIES && log_bytes <= MAX_PENDING_LOG_BYTES)
}

/// Holds the entries and notes that the next record will name.
#[derive(Default)]
struct Batch {
    rows: SegmentWriter,
    entries: Vec<CatalogueEntry>,
    notes: Vec<Note>,
    log_bytes: u64,
    media_bytes: u64,
}

impl Batch {
    fn is_full(&self) -> bool {
        self.log_bytes >= BATCH_LOG_BYTES || self.media_bytes >= BATCH_MEDIA_BYTES
    }
}

struct Uploader<'a> {
    client: &'a StoreClient,
    /// The entries that this push has uploaded so far.
    pushed: EntryLookup,
    batch: Batch,
    report: PushReport,
}

impl Uploader<'_> {
    async fn add(&mut self, local: &runs::Entry, prepared: PreparedEntry) -> Result<(), TeamStoreError> {
        match prepared.action {
            PushAction::SkipRunning => self.report.running += local.run_count(),
            PushAction::AddNotes { runs, notes } => {
                self.report.already_stored += runs;
                self.batch.notes.extend(notes);
            }
            PushAction::Reject { reason } => self.report.rejected.push((local.path.to_string(), reason)),
            PushAction::Upload(upload) => {
                self.upload(*upload).await?;
                // Count 1024 bytes extra, because even an empty log adds rows to the batch.
                self.batch.log_bytes += local.bytes + 1024;
            }
        }
        Ok(())
    }

    /// Uploads an entry's files, and adds its rows and notes to the batch.
    async fn upload(&mut self, upload: Upload) -> Result<(), TeamStoreError> {
        let Upload { mut entry, rows, logs, media, notes, has_stored_media } = upload;
        // A segment must not hold two versions of one entry.
        if self.batch.entries.iter().any(|other| other.key == entry.key) {
            self.commit().await?;
        }
        entry.media_bytes = entry.media_bytes.max(media.iter().map(|file| file.size).sum());
        self.upload_media(&entry, media, has_stored_media).await?;
        if let Some(logs) = logs {
            entry.logs_bytes = logs.len() as u64;
            self.report.bytes += entry.logs_bytes;
            self.client.put(&entry.logs_object(), logs.into()).await?;
        }
        self.batch.rows.add(rows);
        self.batch.notes.extend(notes);
        self.batch.media_bytes += entry.media_bytes;
        self.pushed.insert(entry.clone());
        self.batch.entries.push(entry);
        Ok(())
    }

    /// Uploads the media files that the store does not have yet.
    ///
    /// A file that a killed push left behind is reused, unless it is so old that it may soon be deleted as an orphan.
    async fn upload_media(
        &mut self,
        entry: &CatalogueEntry,
        mut media: Vec<MediaFile>,
        has_stored_media: bool,
    ) -> Result<(), TeamStoreError> {
        if media.is_empty() {
            return Ok(());
        }
        let client = self.client;
        let mut reusable_sizes = HashMap::new();
        for (name, object) in client.list(&entry.object_folder()).await? {
            if has_stored_media || Utc::now() - object.last_modified < ORPHAN_RETENTION / 2 {
                reusable_sizes.insert(name, object.size);
            }
        }
        media.retain(|file| reusable_sizes.get(&file.object) != Some(&file.size));
        self.report.bytes += media.iter().map(|file| file.size).sum::<u64>();

        let (large, small): (Vec<_>, Vec<_>) =
            media.into_iter().partition(|file| file.size > LARGE_FILE_BYTES);
        let uploads = futures::stream::iter(small).map(|file| upload_file(client, file));
        uploads.buffer_unordered(MAX_CONCURRENT_REQUESTS).try_collect::<()>().await?;
        for file in large {
            upload_file(client, file).await?;
        }
        Ok(())
    }

    /// Uploads the batch's rows, and then the record that makes the batch visible.
    async fn commit(&mut self) -> Result<(), TeamStoreError> {
        let Batch { rows, entries, notes, .. } = std::mem::take(&mut self.batch);
        if entries.is_empty() && notes.is_empty() {
            return Ok(());
        }
        self.report.runs += entries.iter().map(|entry| entry.runs).sum::<usize>();
        self.report.notes += notes.len();
        let mut record = Record { notes, ..Record::default() };
        if !entries.is_empty() {
            let files = spawn_blocking(move || rows.finish()).await;
            let files =
                files.map_err(|error| TeamStoreError::Local(format!("cannot encode the rows: {error}")))?;
            let mut segment = Segment::new(entries);
            segment.upload(self.client, files).await?;
            self.report.bytes += segment.bytes();
            record.segments.push(segment);
        }
        record.commit(self.client).await?;
        self.report.records += 1;
        Ok(())
    }
}

async fn upload_file(client: &StoreClient, file: MediaFile) -> Result<(), TeamStoreError> {
    let bytes = tokio::fs::read(&file.path)
        .await
        .map_err(|error| TeamStoreError::Local(format!("cannot read {}: {error}", file.path.display())))?;
    client.put(&file.object, bytes.into()).await
}

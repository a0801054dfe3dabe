//! Reads many runs of a folder, and encodes them as segments.
//!
//! Several threads turn small chunks of runs into rows. One thread encodes those rows as Parquet, in order of time.

use std::borrow::Cow;
use std::io::ErrorKind;
use std::path::Path;
use std::sync::atomic::{AtomicUsize, Ordering};

use arrow::array::RecordBatch;
use events::{Problem, Redactor, Timestamp};
use parquet::errors::{ParquetError, Result};
use runs::{Entry, RunId};

use super::{DerivedEntry, MAX_SEGMENT_RUNS, SegmentWriter, open_entry};
use crate::Progress;
use crate::catalogue::{CatalogueEntry, Partition, Segment, StoredNote, digest};
use crate::folder::SourceFiles;
use crate::pipeline::{core_count, for_each_in_order, try_map};
use crate::tables::{RowSources, TableRows};

/// The approximate limit on the size of the logs for one segment. That gives about 20 MB of Parquet.
const MAX_SEGMENT_LOG_BYTES: u64 = 384 << 20;
/// A chunk is small enough for its rows to stay in the processor's cache.
const CHUNK_LOG_BYTES: u64 = 1 << 20;
/// The number of reader threads for each encoder thread. Several keep the cores busy during disk waits.
const READERS_PER_ENCODER: usize = 8;
/// Encoding takes about a quarter of the work.
const CORES_PER_ENCODER: usize = 4;

/// The result of [`derive_segments`].
#[derive(Default)]
pub(crate) struct DerivedEntries {
    /// The segments of the finished entries.
    pub finished: Vec<Segment>,
    /// The segments of the entries that are still running. They are only in memory.
    pub running: Vec<Segment>,
    pub running_paths: Vec<RunId>,
    /// The notes on all entries. Each note's key is its entry's path.
    pub notes: Vec<StoredNote>,
    /// The entries that were deleted while they were being read. Their rows wrongly show them as damaged.
    pub deleted: Vec<RunId>,
}

/// Some consecutive entries of one segment.
struct EntryChunk<'a> {
    entries: &'a [&'a Entry],
    partition: &'a Partition,
    ends_segment: bool,
}

/// The rows of a chunk's finished entries, or of its running ones.
#[derive(Default)]
struct ChunkRows {
    entries: Vec<CatalogueEntry>,
    batches: Vec<RecordBatch>,
}

#[derive(Default)]
struct DerivedChunk {
    finished: ChunkRows,
    running: ChunkRows,
    notes: Vec<StoredNote>,
    deleted: Vec<RunId>,
}

/// Derives the segments of `entries`, and passes each segment of finished runs to `save` as soon as it is ready.
#[tracing::instrument(name = "derive rows", level = "debug", skip_all, fields(entries = entries.len()))]
pub(crate) fn derive_segments(
    root: &Path,
    entries: Vec<&Entry>,
    secrets: &Redactor,
    progress: &Progress,
    save: impl Fn(&mut Segment) + Sync,
) -> Result<DerivedEntries> {
    let total_runs = entries.iter().map(|entry| entry.run_count()).sum();
    let runs_done = AtomicUsize::new(0);
    let derive = |chunk: &EntryChunk| {
        let derived = derive_chunk(root, chunk.entries, secrets);
        let runs: usize = chunk.entries.iter().map(|entry| entry.run_count()).sum();
        progress(runs_done.fetch_add(runs, Ordering::Relaxed) + runs, total_runs);
        derived
    };
    let planned = plan_segments(entries);
    let encoders = core_count().div_ceil(CORES_PER_ENCODER);
    let chunks_of =
        |first| planned.iter().skip(first).step_by(encoders).flat_map(split_into_chunks).collect();
    let shares: Vec<Vec<_>> = (0..encoders).map(chunks_of).collect();
    let mut all = DerivedEntries::default();
    for share in try_map(&shares, encoders, |chunks| encode_chunks(chunks, derive, &save))? {
        all.finished.extend(share.finished);
        all.running.extend(share.running);
        all.running_paths.extend(share.running_paths);
        all.notes.extend(share.notes);
        all.deleted.extend(share.deleted);
    }
    Ok(all)
}

fn encode_chunks(
    chunks: &[EntryChunk],
    derive: impl Fn(&EntryChunk) -> Result<DerivedChunk> + Sync,
    save: impl Fn(&mut Segment),
) -> Result<DerivedEntries> {
    let mut all = DerivedEntries::default();
    let mut finished = None;
    let mut running = None;
    let add = |writer: &mut Option<SegmentWriter>, partition: &Partition, rows: ChunkRows| match writer {
        _ if rows.entries.is_empty() => Ok(()),
        Some(writer) => writer.add(rows.entries, &rows.batches),
        None => writer.insert(SegmentWriter::new(partition.clone())?).add(rows.entries, &rows.batches),
    };
    let finish =
        |writer: &mut Option<SegmentWriter>| writer.take().map_or(Ok(None), |writer| writer.finish(|_| true));
    for_each_in_order(
        chunks,
        READERS_PER_ENCODER,
        |chunk| (chunk, derive(chunk)),
        |(chunk, derived)| {
            let derived = derived?;
            all.notes.extend(derived.notes);
            all.deleted.extend(derived.deleted);
            all.running_paths.extend(derived.running.entries.iter().map(|entry| entry.path.clone()));
            add(&mut finished, chunk.partition, derived.finished)?;
            add(&mut running, chunk.partition, derived.running)?;
            if chunk.ends_segment {
                all.running.extend(finish(&mut running)?);
                if let Some(mut segment) = finish(&mut finished)? {
                    save(&mut segment);
                    all.finished.push(segment);
                }
            }
            Ok::<_, ParquetError>(())
        },
    )?;
    Ok(all)
}

fn derive_chunk<'a>(root: &Path, entries: &[&'a Entry], secrets: &Redactor) -> Result<DerivedChunk> {
    let mut chunk = DerivedChunk::default();
    let mut finished_rows = TableRows::default();
    let mut running_rows = TableRows::default();
    let mut without_runs = Vec::new();
    // The runs of a file are opened right after it is split, while it is still in memory.
    let split = |&entry: &&'a Entry| match entry.split_by_run(root) {
        Some(runs) => {
            without_runs.extend(runs.is_empty().then_some(entry));
            runs.into_iter().map(Cow::Owned).collect()
        }
        None => vec![Cow::Borrowed(entry)],
    };
    for discovered in entries.iter().flat_map(split) {
        let discovered = &*discovered;
        let dir = root.join(&discovered.path);
        let mut opened = open_entry(&dir, discovered, secrets);
        opened.narrow_identity();
        let (rows, target) = if opened.is_running {
            (&mut running_rows, &mut chunk.running)
        } else {
            (&mut finished_rows, &mut chunk.finished)
        };
        let derived = opened.add_rows(rows);
        // A deletion shows as a problem, unless it came after the last read.
        if derived.entry.unreadable_count > 0 && is_deleted(&dir) {
            chunk.deleted.push(discovered.path.clone());
        }
        chunk.notes.extend(derived.notes(&discovered.path, &[]));
        target.entries.push(derived.into_local_entry(root, discovered));
    }
    chunk.finished.entries.extend(without_runs.into_iter().map(|file| entry_without_runs(root, file)));
    for (rows, target) in [(finished_rows, &mut chunk.finished), (running_rows, &mut chunk.running)] {
        if !target.entries.is_empty() {
            target.batches = rows.finish()?;
        }
    }
    Ok(chunk)
}

impl DerivedEntry {
    /// Returns the entry as a folder's index keeps it.
    pub(crate) fn into_local_entry(self, root: &Path, discovered: &Entry) -> CatalogueEntry {
        let files = Some(SourceFiles::new(root, discovered, &self.sources));
        let RowSources { problems, run_uids, .. } = self.sources;
        CatalogueEntry { files, problems, run_uids, suite: None, ..self.entry }
    }
}

/// Returns the entry of a file that is in a known format and has no run, so that it is not read again.
fn entry_without_runs(root: &Path, file: &Entry) -> CatalogueEntry {
    CatalogueEntry {
        key: digest(&[&file.path]),
        identity: digest(&[&file.path]),
        path: file.path.clone(),
        problems: vec![Problem::in_file(&file.path, "has no run of an agent")],
        files: Some(SourceFiles::new(root, file, &RowSources::default())),
        ..CatalogueEntry::default()
    }
}

/// Sorts the entries by time, and divides them among segments.
fn plan_segments<'a>(entries: Vec<&'a Entry>) -> Vec<(Partition, Vec<&'a Entry>)> {
    let with_sort_key = |entry: &'a Entry| {
        let partition = Partition::of_path(&entry.path, entry.modified.map(Timestamp::from));
        (partition, (entry.path.time_in_name(), entry.modified, &entry.path), entry)
    };
    let mut entries: Vec<_> = entries.into_iter().map(with_sort_key).collect();
    entries.sort_unstable_by(|left, right| (&left.0, left.1).cmp(&(&right.0, right.1)));
    let mut segments: Vec<(Partition, Vec<&Entry>)> = Vec::new();
    let mut bytes = 0;
    let mut runs = 0;
    for (partition, _, entry) in entries {
        match segments.last_mut() {
            Some((last, members))
                if *last == partition && bytes < MAX_SEGMENT_LOG_BYTES && runs < MAX_SEGMENT_RUNS =>
            {
                members.push(entry);
            }
            _ => {
                segments.push((partition, vec![entry]));
                bytes = 0;
                runs = 0;
            }
        }
        bytes += weight(entry);
        runs += entry.run_count().max(1);
    }
    segments
}

fn split_into_chunks<'a>((partition, entries): &'a (Partition, Vec<&'a Entry>)) -> Vec<EntryChunk<'a>> {
    let mut chunks = Vec::new();
    let mut start = 0;
    let mut bytes = 0;
    for (position, entry) in entries.iter().enumerate() {
        bytes += weight(entry);
        let ends_segment = position + 1 == entries.len();
        if bytes >= CHUNK_LOG_BYTES || ends_segment {
            chunks.push(EntryChunk { entries: &entries[start..=position], partition, ends_segment });
            start = position + 1;
            bytes = 0;
        }
    }
    chunks
}

/// Returns the size of an entry's logs, plus a fixed amount for each run, because even an empty log makes rows.
fn weight(entry: &Entry) -> u64 {
    entry.bytes + 1024 * (entry.run_count() as u64 + 1)
}

fn is_deleted(path: &Path) -> bool {
    path.symlink_metadata().is_err_and(|error| error.kind() == ErrorKind::NotFound)
}

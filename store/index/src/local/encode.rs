//! Reads runs and encodes them as segments, in parallel.

use std::io::ErrorKind;
use std::path::Path;
use std::sync::atomic::{AtomicBool, AtomicUsize, Ordering};

use bytes::Bytes;
use events::{Redactor, Status};
use rayon::prelude::*;
use runs::{Entry, EntryKind, SuiteRunFolder, open_redacted_run};

use super::IndexError;
use super::manifest::SegmentSources;
use crate::tables::{RowSources, Rows};
use crate::{Progress, TABLES};

/// The size of the logs that go into one segment. It bounds a thread's memory, and the work that one changed
/// run causes.
pub(super) const SEGMENT_BYTES: u64 = 16 << 20;

/// A segment whose files are in memory.
pub(super) struct EncodedSegment {
    /// The Parquet files, in the order of `TABLES`.
    pub files: Vec<Bytes>,
    pub sources: SegmentSources,
}

/// The result of [`encode`].
pub(super) struct EncodedEntries<T> {
    /// The value that `store` returned for each segment of finished runs.
    pub finished: Vec<T>,
    pub running: Vec<EncodedSegment>,
    /// True if a run was deleted while it was being read. Its rows wrongly show it as damaged.
    pub saw_deletion: bool,
}

#[derive(Default)]
struct SegmentBuilder {
    rows: Rows,
    entries: Vec<(String, u64)>,
    bytes: u64,
}

impl SegmentBuilder {
    /// Records `entry` as a source, and returns the rows to which the caller adds it.
    fn rows_for(&mut self, entry: &Entry) -> &mut Rows {
        self.entries.push((entry.path.to_string(), entry.stamp));
        self.bytes += weight(entry);
        &mut self.rows
    }

    /// Returns `None` if no entry was added.
    fn finish(self) -> Result<Option<EncodedSegment>, IndexError> {
        let Self { rows, entries, bytes } = self;
        if entries.is_empty() {
            return Ok(None);
        }
        let (batches, RowSources { problems, awaited, recording_notes, future_runs }) = rows.finish()?;
        let files = TABLES.iter().zip(batches).map(|(table, batch)| table.encode(batch));
        Ok(Some(EncodedSegment {
            files: files.collect::<Result<_, _>>()?,
            sources: SegmentSources { entries, bytes, problems, awaited, recording_notes, future_runs },
        }))
    }
}

/// Encodes `entries`, and passes each segment of finished runs to `store` as soon as it is ready.
///
/// An entry that was deleted after it was discovered is skipped.
pub(super) fn encode<T: Send>(
    root: &Path,
    entries: Vec<&Entry>,
    secrets: &Redactor,
    progress: &Progress,
    store: impl Fn(EncodedSegment) -> T + Sync,
) -> Result<EncodedEntries<T>, IndexError> {
    let total_runs = entries.iter().map(|entry| entry.run_count()).sum();
    let runs_done = AtomicUsize::new(0);
    let saw_deletion = AtomicBool::new(false);
    let encode_chunk = |chunk: &Vec<&Entry>| {
        let mut finished = SegmentBuilder::default();
        let mut running = SegmentBuilder::default();
        for entry in chunk {
            let dir = root.join(&entry.path);
            if !is_deleted(&dir) {
                add_entry(entry, &dir, secrets, &mut finished, &mut running);
                saw_deletion.fetch_or(is_deleted(&dir), Ordering::Relaxed);
            }
            let done_before = runs_done.fetch_add(entry.run_count(), Ordering::Relaxed);
            progress(done_before + entry.run_count(), total_runs);
        }
        Ok((finished.finish()?.map(&store), running.finish()?))
    };
    let chunks = split_into_segments(entries);
    let encoded: Vec<_> =
        chunks.par_iter().with_max_len(1).map(encode_chunk).collect::<Result<_, IndexError>>()?;
    let (finished, running): (Vec<_>, Vec<_>) = encoded.into_iter().unzip();
    Ok(EncodedEntries {
        finished: finished.into_iter().flatten().collect(),
        running: running.into_iter().flatten().collect(),
        saw_deletion: saw_deletion.into_inner(),
    })
}

fn add_entry(
    entry: &Entry,
    dir: &Path,
    secrets: &Redactor,
    finished: &mut SegmentBuilder,
    running: &mut SegmentBuilder,
) {
    match &entry.kind {
        EntryKind::Run => {
            let opened = open_redacted_run(dir, secrets);
            let segment = if opened.run.status() == Status::Running { running } else { finished };
            segment.rows_for(entry).add_single_run(&entry.path, &opened);
        }
        EntryKind::SuiteRun(cases) => {
            let folder = SuiteRunFolder::open(dir, secrets);
            let segment = if folder.is_running(cases) { running } else { finished };
            segment.rows_for(entry).add_suite_run(&entry.path, &folder, cases);
        }
    }
}

/// Groups the entries in order of time, with about `SEGMENT_BYTES` of logs in each group.
fn split_into_segments(mut entries: Vec<&Entry>) -> Vec<Vec<&Entry>> {
    entries.sort_by_key(|entry| entry.path.time_in_name());
    let mut chunks: Vec<Vec<&Entry>> = Vec::new();
    let mut chunk_bytes = 0;
    for entry in entries {
        match chunks.last_mut() {
            Some(chunk) if chunk_bytes < SEGMENT_BYTES => chunk.push(entry),
            _ => {
                chunks.push(vec![entry]);
                chunk_bytes = 0;
            }
        }
        chunk_bytes += weight(entry);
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

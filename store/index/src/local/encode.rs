//! Reading runs into segments, in parallel.

use std::io::ErrorKind;
use std::path::Path;
use std::sync::atomic::{AtomicBool, AtomicUsize, Ordering};

use bytes::Bytes;
use events::{Mask, Status};
use rayon::prelude::*;
use runs::{Entry, EntryKind, SuiteFolder, open_run};

use super::manifest::Sources;
use super::{IndexError, Progress};
use crate::tables::Rows;

/// The logs that make one segment. It bounds a thread's memory, and the work that one changed
/// run causes.
pub(super) const SEGMENT_BYTES: u64 = 16 << 20;

/// A segment that is not on disk.
pub(crate) struct Encoded {
    /// In the order of `TABLES`.
    pub files: Vec<Bytes>,
    pub sources: Sources,
}

#[derive(Default)]
struct Gathered {
    rows: Rows,
    sources: Sources,
}

impl Gathered {
    fn of(&mut self, entry: &Entry) -> &mut Rows {
        self.sources.entries.push((entry.path.clone(), entry.stamp));
        self.sources.bytes += weight(entry);
        &mut self.rows
    }

    fn encode(mut self) -> Result<Option<Encoded>, IndexError> {
        if self.sources.entries.is_empty() {
            return Ok(None);
        }
        self.sources.problems = std::mem::take(&mut self.rows.problems);
        self.sources.awaited = std::mem::take(&mut self.rows.awaited);
        self.sources.recording_notes = std::mem::take(&mut self.rows.recording_notes);
        self.sources.future_runs = std::mem::take(&mut self.rows.future_runs);
        Ok(Some(Encoded { files: self.rows.into_parquet()?, sources: self.sources }))
    }
}

/// Even an empty log makes rows.
fn weight(entry: &Entry) -> u64 {
    entry.bytes + 1024 * (entry.run_count() as u64 + 1)
}

pub(super) struct Segments<T> {
    /// What `keep` made of each segment of finished runs.
    pub finished: Vec<T>,
    pub running: Vec<Encoded>,
    /// A run was deleted while it was being read, and shows as a damaged one.
    pub has_lost_one: bool,
}

fn is_gone(path: &Path) -> bool {
    path.symlink_metadata().is_err_and(|error| error.kind() == ErrorKind::NotFound)
}

/// An entry that has gone since it was found is left out.
pub(super) fn encode<T: Send>(
    root: &Path,
    mut entries: Vec<&Entry>,
    secrets: &Mask,
    progress: &Progress,
    keep: impl Fn(Encoded) -> T + Sync,
) -> Result<Segments<T>, IndexError> {
    entries.sort_by_key(|entry| entry.named_time());
    let mut filled = 0;
    let mut chunks: Vec<Vec<&Entry>> = Vec::new();
    for entry in &entries {
        if chunks.is_empty() || filled >= SEGMENT_BYTES {
            chunks.push(Vec::new());
            filled = 0;
        }
        filled += weight(entry);
        chunks.last_mut().expect("one was just pushed").push(entry);
    }

    let (done, total) = (AtomicUsize::new(0), entries.iter().map(|entry| entry.run_count()).sum());
    let has_lost_one = AtomicBool::new(false);
    let encode_chunk = |chunk: &Vec<&Entry>| {
        let (mut finished, mut running) = (Gathered::default(), Gathered::default());
        for entry in chunk {
            let dir = root.join(&entry.path);
            let was_there = !is_gone(&dir);
            match &entry.kind {
                _ if !was_there => {}
                EntryKind::Run => {
                    let opened = open_run(&dir, secrets);
                    let into =
                        if opened.run.status() == Status::Running { &mut running } else { &mut finished };
                    into.of(entry).add_single_run(&entry.path, &opened);
                }
                EntryKind::SuiteRun(cases) => {
                    let folder = SuiteFolder::open(&dir, secrets);
                    let into = if folder.is_running(cases) { &mut running } else { &mut finished };
                    into.of(entry).add_suite_run(&entry.path, &folder, cases);
                }
            }
            has_lost_one.fetch_or(was_there && is_gone(&dir), Ordering::Relaxed);
            progress(done.fetch_add(entry.run_count(), Ordering::Relaxed) + entry.run_count(), total);
        }
        Ok((finished.encode()?.map(&keep), running.encode()?))
    };
    let both: Vec<_> =
        chunks.par_iter().with_max_len(1).map(encode_chunk).collect::<Result<_, IndexError>>()?;
    let (finished, running): (Vec<_>, Vec<_>) = both.into_iter().unzip();
    Ok(Segments {
        finished: finished.into_iter().flatten().collect(),
        running: running.into_iter().flatten().collect(),
        has_lost_one: has_lost_one.into_inner(),
    })
}

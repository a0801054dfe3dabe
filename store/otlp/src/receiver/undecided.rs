//! Keeps the spans of traces that have no agent's span yet.
//!
//! A span is sent when it ends, so an HTTP request may arrive before the model call that made it. Such spans wait on
//! disk. They join the run if their trace gets an agent's span, and are deleted otherwise.

use std::collections::{HashMap, VecDeque};
use std::io;
use std::path::PathBuf;
use std::time::{Duration, Instant};

use migrations::traces::{Span, TraceId, to_json_line};

use super::decode::{Encoding, ExportBody};
use super::durability::Durability;
use super::record_file::{RecordFile, read_record};

const MAX_WAITING_TIME: Duration = Duration::from_secs(300);
/// With more records or bytes than this, the oldest are deleted early.
const MAX_RECORDS: usize = 300_000;
const MAX_BYTES: u64 = 1 << 30;
/// Files are deleted whole, so each gets only this fraction of each limit.
const FILES_PER_LIMIT: u32 = 16;

pub(super) struct UndecidedSpans {
    folder: PathBuf,
    /// The oldest file is first.
    files: VecDeque<UndecidedFile>,
}

struct UndecidedFile {
    records: RecordFile,
    created_at: Instant,
    record_count: usize,
    bytes: u64,
    has_failed: bool,
    offsets: HashMap<TraceId, Vec<u64>>,
}

impl UndecidedFile {
    fn has_room(&self) -> bool {
        !self.has_failed
            && self.created_at.elapsed() < MAX_WAITING_TIME / FILES_PER_LIMIT
            && self.record_count < MAX_RECORDS / FILES_PER_LIMIT as usize
            && self.bytes < MAX_BYTES / u64::from(FILES_PER_LIMIT)
    }
}

impl UndecidedSpans {
    pub fn new(folder: PathBuf) -> Self {
        Self { folder, files: VecDeque::new() }
    }

    /// `spans` are some spans of one trace.
    pub fn add(&mut self, spans: &[Span], durability: &Durability) -> io::Result<()> {
        if !self.files.back().is_some_and(UndecidedFile::has_room) {
            let records = RecordFile::create(&self.folder)?;
            let (created_at, offsets) = (Instant::now(), HashMap::new());
            self.files.push_back(UndecidedFile {
                records,
                created_at,
                record_count: 0,
                bytes: 0,
                has_failed: false,
                offsets,
            });
        }
        let file = self.files.back_mut().expect("a file has room");
        let body = ExportBody { bytes: to_json_line(spans), encoding: Encoding::Json };
        let length = file.records.append(&body).inspect_err(|_| file.has_failed = true)?;
        file.offsets.entry(spans[0].trace_id).or_default().push(file.bytes);
        file.bytes += length;
        file.record_count += 1;
        durability.note_written(file.records.path.clone());
        Ok(())
    }

    /// Passes each waiting group of spans of a trace to `store`, and then forgets them.
    pub fn take(
        &mut self,
        id: TraceId,
        mut store: impl FnMut(ExportBody) -> io::Result<()>,
    ) -> io::Result<()> {
        for file in &mut self.files {
            for &offset in file.offsets.get(&id).into_iter().flatten() {
                if let Some((body, _)) = read_record(&file.records.path, offset)? {
                    store(body)?;
                }
            }
            file.offsets.remove(&id);
        }
        Ok(())
    }

    /// Deletes the files that are past a limit, and those whose spans have all been stored.
    pub fn delete_expired(&mut self, durability: &Durability) {
        let mut is_over_limit = self.files.len() > FILES_PER_LIMIT as usize + 1;
        self.files.retain(|file| {
            let is_expired =
                std::mem::take(&mut is_over_limit) || file.created_at.elapsed() > MAX_WAITING_TIME;
            let is_needed = !is_expired && (file.has_room() || !file.offsets.is_empty());
            if !is_needed {
                durability.delete_after_sync(file.records.path.clone());
            }
            is_needed
        });
    }
}

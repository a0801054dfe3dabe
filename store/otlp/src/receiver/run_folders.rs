//! Chooses the folder of each received trace, and finds it again when more of its spans arrive.
//!
//! A run is `received/DAY-NUMBER/START_TRACEID`. A query lists again each folder that has gained a run, so the runs are
//! spread over small *batch* folders.

use std::collections::{HashMap, VecDeque};
use std::io::{self, ErrorKind};
use std::path::{Path, PathBuf};

use chrono::{DateTime, Local};
use migrations::traces::TraceId;

const RUNS_PER_BATCH: usize = 250;
/// The folders of this many traces are remembered. A span of an older trace begins a new run.
const MAX_REMEMBERED_TRACES: usize = 500_000;
const START_FORMAT: &str = "%Y%m%d_%H%M%S";
const START_LENGTH: usize = "20270101_120000".len();

pub(super) struct RunFolders {
    received: PathBuf,
    /// The batches are in the order in which they were created.
    batches: VecDeque<BatchFolder>,
    /// This many batches have been removed from the front of `batches`.
    forgotten_batches: usize,
    places: HashMap<TraceId, RunPlace>,
}

struct BatchFolder {
    name: String,
    traces: Vec<TraceId>,
}

struct RunPlace {
    batch: usize,
    start: [u8; START_LENGTH],
}

impl RunFolders {
    /// Lists the newest runs under `received`.
    pub fn load(received: PathBuf) -> io::Result<Self> {
        let mut names = list_names(&received)?;
        names.retain(|name| batch_number(name).is_some());
        names.sort_by_key(|name| batch_number(name));
        let mut folders =
            Self { received, batches: VecDeque::new(), forgotten_batches: 0, places: HashMap::new() };
        for name in names.split_off(names.len().saturating_sub(MAX_REMEMBERED_TRACES / RUNS_PER_BATCH)) {
            let runs = list_names(&folders.received.join(&name))?;
            folders.batches.push_back(BatchFolder { name, traces: Vec::new() });
            for (start, id) in runs.iter().filter_map(|run| run.rsplit_once('_')) {
                if let (Ok(start), Some(id)) = (start.as_bytes().try_into(), TraceId::parse(id)) {
                    folders.add_to_newest_batch(id, start);
                }
            }
        }
        Ok(folders)
    }

    pub fn find(&self, id: TraceId) -> Option<PathBuf> {
        let place = self.places.get(&id)?;
        let batch = &self.batches[place.batch - self.forgotten_batches];
        Some(self.received.join(&batch.name).join(format!("{}_{id}", String::from_utf8_lossy(&place.start))))
    }

    /// Chooses the folder for a new trace, without creating it.
    pub fn assign(&mut self, id: TraceId, start_nanos: u64) -> PathBuf {
        let today = Local::now().format("%Y%m%d").to_string();
        let newest = self.batches.back();
        if newest.is_none_or(|batch| batch.traces.len() >= RUNS_PER_BATCH || !batch.name.starts_with(&today))
        {
            let number = newest.and_then(|batch| batch_number(&batch.name)).unwrap_or(0).saturating_add(1);
            self.batches.push_back(BatchFolder { name: format!("{today}-{number:04}"), traces: Vec::new() });
            self.forget_oldest();
        }
        let start =
            DateTime::from_timestamp_nanos(start_nanos.try_into().unwrap_or(i64::MAX)).with_timezone(&Local);
        let start = start.format(START_FORMAT).to_string().into_bytes();
        self.add_to_newest_batch(
            id,
            start.try_into().expect("a time in nanoseconds has a year of four digits"),
        );
        self.find(id).expect("the trace has just been added")
    }

    fn add_to_newest_batch(&mut self, id: TraceId, start: [u8; START_LENGTH]) {
        let position = self.batches.len() - 1;
        self.batches[position].traces.push(id);
        self.places.insert(id, RunPlace { batch: self.forgotten_batches + position, start });
    }

    fn forget_oldest(&mut self) {
        while self.places.len() > MAX_REMEMBERED_TRACES
            && let Some(oldest) = self.batches.pop_front()
        {
            self.forgotten_batches += 1;
            for id in oldest.traces {
                self.places.remove(&id);
            }
        }
    }
}

fn batch_number(name: &str) -> Option<u64> {
    name.split_once('-')?.1.parse().ok()
}

fn list_names(folder: &Path) -> io::Result<Vec<String>> {
    match folder.read_dir() {
        Ok(entries) => entries.map(|entry| Ok(entry?.file_name().to_string_lossy().into_owned())).collect(),
        Err(error) if matches!(error.kind(), ErrorKind::NotFound | ErrorKind::NotADirectory) => {
            Ok(Vec::new())
        }
        Err(error) => Err(error),
    }
}

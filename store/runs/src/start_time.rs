//! Reads the first or the last line of a log, mainly to find when a run or suite run began.

use std::collections::HashMap;
use std::fs::File;
use std::io::{BufRead, BufReader, Read, Seek, SeekFrom};
use std::path::{Path, PathBuf};
use std::sync::LazyLock;
use std::time::SystemTime;

use events::{Event, Redactor, Timestamp, is_in_the_future, read_log};
use parking_lot::Mutex;
use serde::Deserialize;

use crate::layout::{self, SUITE_LOG, TRACE_LOG};
use crate::{SuiteRunFolder, is_suite_run, open_run_redacting_own_passwords};

const MAX_LINE_BYTES: u64 = 16 << 20;
/// The last line of a log is usually shorter than this.
const USUAL_LAST_LINE_BYTES: u64 = 4 << 10;

/// This maps a folder to its modification time and its start time. Each page of a case sorts all nearby suite
/// runs.
static CACHE: LazyLock<Mutex<HashMap<PathBuf, (SystemTime, Timestamp)>>> = LazyLock::new(Mutex::default);

/// Returns the recorded UTC time at which the run or suite run in `dir` began.
pub fn started_at(dir: &Path) -> Option<Timestamp> {
    let cache = || CACHE.lock();
    let modified = dir.metadata().and_then(|metadata| metadata.modified()).ok()?;
    if let Some((_, time)) = cache().get(dir).filter(|(then, _)| *then == modified) {
        return Some(*time);
    }
    let time = read_start_time(dir)?;
    cache().insert(dir.to_owned(), (modified, time));
    Some(time)
}

/// Returns the time by which to order the run in `dir`. A run that is dated in the future sorts as the
/// oldest.
pub fn time_to_order_by(dir: &Path) -> Option<Timestamp> {
    started_at(dir).filter(|time| !is_in_the_future(*time))
}

fn read_start_time(dir: &Path) -> Option<Timestamp> {
    if let Some(time) = [SUITE_LOG, TRACE_LOG].iter().find_map(|log| first_time(&dir.join(log))) {
        return Some(time);
    }
    if !is_suite_run(dir) {
        return open_run_redacting_own_passwords(dir, &Redactor::default()).run.started_at();
    }
    SuiteRunFolder::unredacted_summary(dir).started_at.or_else(|| {
        SuiteRunFolder::case_names(dir)
            .iter()
            .filter_map(|name| started_at(&layout::case_dir(dir, name)))
            .min()
    })
}

/// Returns the time of the first line of a log in format 2 or later.
fn first_time(log: &Path) -> Option<Timestamp> {
    time_of_line(&read_first_line(log)?)
}

/// Returns the time of the last whole line of a log in format 2 or later. The log must be a regular file.
pub(crate) fn last_time(log: &Path) -> Option<Timestamp> {
    let mut file = File::open(log).ok()?;
    let length = file.metadata().ok()?.len();
    [USUAL_LAST_LINE_BYTES, MAX_LINE_BYTES].into_iter().find_map(|bytes| {
        let mut end = Vec::new();
        file.seek(SeekFrom::Start(length.saturating_sub(bytes))).ok()?;
        file.read_to_end(&mut end).ok()?;
        end.rsplit(|byte| *byte == b'\n').find_map(time_of_line)
    })
}

fn time_of_line(line: &[u8]) -> Option<Timestamp> {
    #[derive(Deserialize)]
    struct LineTime {
        v: u64,
        ts: Timestamp,
    }
    serde_json::from_slice::<LineTime>(line).ok().filter(|line| line.v > 1).map(|line| line.ts)
}

/// Returns the first event of the log called `name` in `dir`, if that log is in our own format.
pub(crate) fn first_event(dir: &Path, name: &str) -> Option<Event> {
    read_log(name, &read_first_line(&dir.join(name))?).ok()?.events.pop()
}

fn read_first_line(log: &Path) -> Option<Vec<u8>> {
    // Opening a named pipe would block.
    if !log.is_file() {
        return None;
    }
    let mut line = Vec::new();
    let file = File::open(log).ok()?;
    BufReader::new(file.take(MAX_LINE_BYTES)).read_until(b'\n', &mut line).ok()?;
    Some(line)
}

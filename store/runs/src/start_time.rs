//! Finds when a run or suite run began. For the current format, it reads only the first line of the log.

use std::collections::HashMap;
use std::fs::File;
use std::io::{BufRead, BufReader, Read};
use std::path::{Path, PathBuf};
use std::sync::{LazyLock, Mutex, PoisonError};
use std::time::SystemTime;

use events::{Redactor, Timestamp, is_in_the_future};
use serde::Deserialize;

use crate::layout::{self, SUITE_LOG, TRACE_LOG};
use crate::{SuiteRunFolder, is_suite_run, open_run_redacting_own_passwords};

const MAX_FIRST_LINE_BYTES: u64 = 16 << 20;

/// This maps a folder to its modification time and its start time. Each page of a case sorts all nearby suite
/// runs.
static CACHE: LazyLock<Mutex<HashMap<PathBuf, (SystemTime, Timestamp)>>> = LazyLock::new(Mutex::default);

/// Returns the recorded UTC time at which the run or suite run in `dir` began.
pub fn started_at(dir: &Path) -> Option<Timestamp> {
    let cache = || CACHE.lock().unwrap_or_else(PoisonError::into_inner);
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
    #[derive(Deserialize)]
    struct Line {
        v: u64,
        ts: Timestamp,
    }
    serde_json::from_slice::<Line>(&read_first_line(log)?).ok().filter(|line| line.v > 1).map(|line| line.ts)
}

pub(crate) fn read_first_line(log: &Path) -> Option<Vec<u8>> {
    // Opening a named pipe would block.
    if !log.is_file() {
        return None;
    }
    let mut line = Vec::new();
    let file = File::open(log).ok()?;
    BufReader::new(file.take(MAX_FIRST_LINE_BYTES)).read_until(b'\n', &mut line).ok()?;
    Some(line)
}

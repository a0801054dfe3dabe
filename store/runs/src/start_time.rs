//! When a run or suite run began, read from its log without opening all of it.

use std::collections::HashMap;
use std::fs::File;
use std::io::{BufRead, BufReader, Read};
use std::path::{Path, PathBuf};
use std::sync::{LazyLock, Mutex, PoisonError};
use std::time::SystemTime;

use events::{Mask, SUITE_LOG, TRACE_LOG, Timestamp, is_in_the_future};
use serde::Deserialize;

use crate::{SuiteFolder, is_suite_run, open_run_alone};

const LONGEST_FIRST_LINE: u64 = 16 << 20;

/// Each page of a case orders all the suite runs beside it, so the times are kept, with each folder's own time.
static KNOWN: LazyLock<Mutex<HashMap<PathBuf, (SystemTime, Timestamp)>>> = LazyLock::new(Mutex::default);

/// Returns the recorded UTC time at which the run or suite run in `dir` began.
pub fn started_at(dir: &Path) -> Option<Timestamp> {
    let known = || KNOWN.lock().unwrap_or_else(PoisonError::into_inner);
    let modified = dir.metadata().and_then(|facts| facts.modified()).ok()?;
    if let Some((_, time)) = known().get(dir).filter(|(then, _)| *then == modified) {
        return Some(*time);
    }
    let time = [SUITE_LOG, TRACE_LOG].iter().find_map(|log| first_time(&dir.join(log))).or_else(|| {
        if is_suite_run(dir) {
            SuiteFolder::summary(dir).started_at.or_else(|| {
                let cases = SuiteFolder::case_names(dir).into_iter();
                cases.filter_map(|name| started_at(&dir.join(crate::CASES_FOLDER).join(name))).min()
            })
        } else {
            open_run_alone(dir, &Mask::default()).run.started_at()
        }
    })?;
    known().insert(dir.to_owned(), (modified, time));
    Some(time)
}

/// Returns the time by which to order the run in `dir`. A run that is dated in the future sorts as the oldest.
pub fn time_to_order_by(dir: &Path) -> Option<Timestamp> {
    started_at(dir).filter(|time| !is_in_the_future(*time))
}

/// Returns the time of the first line of a log in format 2 or later.
fn first_time(log: &Path) -> Option<Timestamp> {
    #[derive(Deserialize)]
    struct Line {
        v: u64,
        ts: Timestamp,
    }
    let mut line = Vec::new();
    let file = File::open(Some(log).filter(|log| log.is_file())?).ok()?;
    BufReader::new(file.take(LONGEST_FIRST_LINE)).read_until(b'\n', &mut line).ok()?;
    serde_json::from_slice::<Line>(&line).ok().filter(|line| line.v > 1).map(|line| line.ts)
}

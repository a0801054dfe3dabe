//! The data for the three charts at the bottom of a suite run's page.

use std::collections::BTreeMap;

use events::{Status, SuiteRun, Timestamp};

use super::rows::CaseRow;
use crate::bars::BarExtent;
use crate::format::millis_between;

const MAX_SLOWEST_CASES: usize = 10;

type CaseBar<'a> = (&'a CaseRow<'a>, BarExtent);

pub(crate) struct SuiteCharts<'a> {
    pub levels: Vec<LevelPassRate<'a>>,
    pub slowest: Vec<CaseBar<'a>>,
    /// The cases that ran on each phone, placed on the suite run's timeline.
    pub device_timelines: BTreeMap<&'a str, Vec<CaseBar<'a>>>,
}

pub(crate) struct LevelPassRate<'a> {
    pub name: &'a str,
    pub passed: usize,
    /// The number of cases of this level that were not skipped. It is at least 1.
    pub total: usize,
}

impl LevelPassRate<'_> {
    pub fn percent(&self) -> usize {
        self.passed * 100 / self.total
    }
}

/// An attempt whose start and duration are both known.
struct TimedAttempt<'a> {
    row: &'a CaseRow<'a>,
    started_at: Timestamp,
    duration_ms: f64,
}

impl<'a> TimedAttempt<'a> {
    fn new(row: &'a CaseRow<'a>) -> Option<Self> {
        Some(Self { row, started_at: row.run?.started_at()?, duration_ms: row.duration_ms()? })
    }
}

impl<'a> SuiteCharts<'a> {
    pub fn new(suite: &SuiteRun, rows: &'a [CaseRow<'a>]) -> Self {
        let rows: Vec<_> = rows.iter().filter(|row| row.status != Some(Status::Skipped)).collect();
        let attempts: Vec<_> = rows.iter().copied().filter_map(TimedAttempt::new).collect();
        Self {
            levels: pass_rates_by_level(&rows),
            device_timelines: device_timelines(suite, &attempts),
            slowest: slowest_cases(attempts),
        }
    }
}

fn pass_rates_by_level<'a>(rows: &[&'a CaseRow<'a>]) -> Vec<LevelPassRate<'a>> {
    let mut levels = BTreeMap::new();
    for row in rows.iter().filter(|row| row.is_final) {
        let Some(name) = row.level() else { continue };
        let level = levels.entry(name).or_insert(LevelPassRate { name, passed: 0, total: 0 });
        level.total += 1;
        if row.has_passed() {
            level.passed += 1;
        }
    }
    levels.into_values().collect()
}

fn device_timelines<'a>(
    suite: &SuiteRun,
    attempts: &[TimedAttempt<'a>],
) -> BTreeMap<&'a str, Vec<CaseBar<'a>>> {
    let mut timelines: BTreeMap<_, Vec<_>> = BTreeMap::new();
    for attempt in attempts {
        let Some(device) = attempt.row.device() else { continue };
        let start_ms = millis_between(suite.started_at.unwrap_or(attempt.started_at), attempt.started_at);
        let extent = BarExtent::new(start_ms, attempt.duration_ms, suite.duration_ms().unwrap_or(0.0));
        timelines.entry(device).or_default().push((attempt.row, extent));
    }
    timelines
}

fn slowest_cases(mut attempts: Vec<TimedAttempt<'_>>) -> Vec<CaseBar<'_>> {
    attempts.sort_by(|left, right| right.duration_ms.total_cmp(&left.duration_ms));
    attempts.truncate(MAX_SLOWEST_CASES);
    let max_ms = attempts.first().map_or(0.0, |slowest| slowest.duration_ms);
    attempts.iter().map(|attempt| (attempt.row, BarExtent::new(0.0, attempt.duration_ms, max_ms))).collect()
}

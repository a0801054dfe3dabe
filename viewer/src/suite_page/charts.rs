//! The figures of a suite run's small charts.

use std::collections::BTreeMap;

use events::SuiteRun;

use super::rows::CaseRow;
use crate::format::{Span, millis_between};

const SLOWEST_SHOWN: usize = 10;

type Placed<'a> = (&'a CaseRow<'a>, Span);

pub struct Charts<'a> {
    pub levels: Vec<Level<'a>>,
    pub slowest: Vec<Placed<'a>>,
    /// For each phone, its cases on the suite run's time line.
    pub lanes: BTreeMap<&'a str, Vec<Placed<'a>>>,
}

pub struct Level<'a> {
    pub name: &'a str,
    pub passed: usize,
    /// Those not skipped.
    pub counted: usize,
}

impl Level<'_> {
    pub fn percent(&self) -> usize {
        self.passed * 100 / self.counted
    }
}

impl<'a> Charts<'a> {
    pub fn new(suite: &SuiteRun, rows: &'a [CaseRow<'a>]) -> Self {
        let mut levels = BTreeMap::new();
        for row in rows.iter().filter(|row| row.is_final && row.status != "skipped") {
            let Some(name) = row.level() else { continue };
            let level = levels.entry(name).or_insert(Level { name, passed: 0, counted: 0 });
            level.counted += 1;
            level.passed += usize::from(row.status == "passed");
        }

        let mut timed: Vec<_> = rows
            .iter()
            .filter(|row| row.status != "skipped")
            .filter_map(|row| Some((row, row.run?.started_at()?, row.duration_ms()?)))
            .collect();
        let mut lanes: BTreeMap<_, Vec<_>> = BTreeMap::new();
        for &(row, start, duration_ms) in &timed {
            let Some(device) = row.device() else { continue };
            let since_start = millis_between(suite.started_at.unwrap_or(start), start);
            let span = Span::new(since_start, duration_ms, suite.duration_ms().unwrap_or(0.0));
            lanes.entry(device).or_default().push((row, span));
        }

        timed.sort_by(|left, right| right.2.total_cmp(&left.2));
        let longest = timed.first().map_or(0.0, |(.., duration_ms)| *duration_ms);
        let slowest = timed
            .iter()
            .take(SLOWEST_SHOWN)
            .map(|&(row, _, duration_ms)| (row, Span::new(0.0, duration_ms, longest)));
        Self { levels: levels.into_values().collect(), slowest: slowest.collect(), lanes }
    }
}

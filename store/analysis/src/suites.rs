//! What changed from one suite run to another.

use std::collections::HashMap;

use events::{CaseFinished, Status, SuiteRun};
use serde::Serialize;

/// Runs of one case vary by less than this with no cause.
const NOTABLE_RATIO: f64 = 1.5;
const NOTABLE_MILLIS: f64 = 2000.0;

/// In the order of what a reader wants first.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum Change {
    NewlyFailing,
    NewAndFailing,
    StillFailing,
    /// It had a verdict, and now has none.
    NotJudged,
    Fixed,
    Slower,
    Dearer,
}

impl Change {
    pub fn as_str(self) -> &'static str {
        ["newly_failing", "new_and_failing", "still_failing", "not_judged", "fixed", "slower", "dearer"]
            [self as usize]
    }
}

#[derive(Debug, Serialize)]
pub struct ChangedCase<'a> {
    pub change: Change,
    pub case: String,
    pub title: Option<&'a str>,
    pub before: Option<&'a CaseFinished>,
    pub after: Option<&'a CaseFinished>,
}

fn changes(before: Option<&CaseFinished>, after: Option<&CaseFinished>) -> Vec<Change> {
    let grew = |measure: &dyn Fn(&CaseFinished) -> Option<f64>, least: f64| {
        let (before, after) = (measure(before?)?, measure(after?)?);
        Some(after > before * NOTABLE_RATIO && after - before > least)
    };
    match (before.map(|before| before.status), after.map(|after| after.status)) {
        (Some(Status::Failed), Some(Status::Failed)) => vec![Change::StillFailing],
        (None, Some(Status::Failed)) => vec![Change::NewAndFailing],
        (_, Some(Status::Failed)) => vec![Change::NewlyFailing],
        (Some(Status::Failed), Some(Status::Passed)) => vec![Change::Fixed],
        (Some(Status::Passed), Some(Status::Passed)) => {
            let by_cost = grew(&|attempt| attempt.totals?.cost_usd, 0.0);
            let by_tokens = || {
                grew(
                    &|attempt| {
                        Some(attempt.totals.filter(|totals| totals.unmetered_calls == 0)?.tokens()? as f64)
                    },
                    0.0,
                )
            };
            let found = [
                (grew(&|attempt| attempt.duration_ms, NOTABLE_MILLIS), Change::Slower),
                (by_cost.or_else(by_tokens), Change::Dearer),
            ];
            found.into_iter().filter(|(is_so, _)| *is_so == Some(true)).map(|(_, change)| change).collect()
        }
        (Some(Status::Passed | Status::Failed), _) => vec![Change::NotJudged],
        _ => Vec::new(),
    }
}

/// Of the cases that `after` planned. One that is both slower and dearer is listed twice.
pub fn changes_between<'a>(before: &'a SuiteRun, after: &'a SuiteRun) -> Vec<ChangedCase<'a>> {
    let earlier = || before.results.iter().filter_map(|result| result.last());
    let by_slot: HashMap<_, _> = earlier().map(|attempt| (&attempt.slot, attempt)).collect();
    let by_case: HashMap<_, _> = earlier().map(|attempt| (&attempt.slot.case_id, attempt)).collect();
    let mut changed = Vec::new();
    for result in &after.results {
        let case = &result.planned.case;
        let (before, after) =
            (by_slot.get(&case.slot()).or(by_case.get(&case.case_id)).copied(), result.last());
        let title = result.planned.title.as_deref();
        changed.extend(changes(before, after).into_iter().map(|change| ChangedCase {
            change,
            case: result.name(),
            title,
            before,
            after,
        }));
    }
    changed.sort_by_key(|case| case.change);
    changed
}

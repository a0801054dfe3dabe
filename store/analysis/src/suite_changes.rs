//! Lists the cases that changed from one suite run to another.

use std::collections::HashMap;

use events::{CaseFinished, Status, SuiteRun, string_enum};
use serde::Serialize;

/// Two runs of one case can differ by up to this factor without any cause.
const NOTABLE_RATIO: f64 = 1.5;
/// A case must also take this much longer to count as slower.
const NOTABLE_MILLIS: f64 = 2000.0;

string_enum! {
    /// How a case changed. The variants are in order of importance.
    #[derive(PartialOrd, Ord)]
    Change {
        /// The case fails, and had another result before.
        NewlyFailing = "newly_failing",
        /// The case fails, and had no result before.
        NewAndFailing = "new_and_failing",
        /// The case failed both times.
        StillFailing = "still_failing",
        /// The case passed or failed before, and now did neither.
        NotJudged = "not_judged",
        /// The case failed before, and now passes.
        Fixed = "fixed",
        /// The case passed both times, and now takes much longer.
        Slower = "slower",
        /// The case passed both times, and now costs much more. Without prices, its tokens are compared.
        MoreExpensive = "dearer",
    }
}

/// One change to one case.
#[derive(Debug, Serialize)]
pub struct ChangedCase<'a> {
    /// A case can have more than one change, and is then listed once for each.
    pub change: Change,
    /// This is the case's id, with its repeat and its phone if it has several results.
    pub case: String,
    /// The title comes from the later suite run's plan.
    pub title: Option<&'a str>,
    /// This is the deciding attempt in the earlier suite run, if the case ran there.
    pub before: Option<&'a CaseFinished>,
    /// This is the deciding attempt in the later suite run, if the case ran there.
    pub after: Option<&'a CaseFinished>,
}

/// Returns the changes to the cases that `after` planned, with the most important first.
pub fn changes_between<'a>(before: &'a SuiteRun, after: &'a SuiteRun) -> Vec<ChangedCase<'a>> {
    let earlier = || before.results.iter().filter_map(|result| result.last());
    let by_slot: HashMap<_, _> = earlier().map(|attempt| (&attempt.slot, attempt)).collect();
    let by_case: HashMap<_, _> = earlier().map(|attempt| (&attempt.slot.case_id, attempt)).collect();
    let mut changed = Vec::new();
    for result in &after.results {
        let case = &result.planned.case;
        let before = by_slot.get(&case.slot()).or(by_case.get(&case.case_id)).copied();
        let after = result.last();
        for change in classify(before, after) {
            let title = result.planned.title.as_deref();
            changed.push(ChangedCase { change, case: result.name(), title, before, after });
        }
    }
    changed.sort_by_key(|case| case.change);
    changed
}

fn classify(before: Option<&CaseFinished>, after: Option<&CaseFinished>) -> Vec<Change> {
    match (before.map(|attempt| attempt.status), after.map(|attempt| attempt.status)) {
        (Some(Status::Failed), Some(Status::Failed)) => vec![Change::StillFailing],
        (None, Some(Status::Failed)) => vec![Change::NewAndFailing],
        (_, Some(Status::Failed)) => vec![Change::NewlyFailing],
        (Some(Status::Failed), Some(Status::Passed)) => vec![Change::Fixed],
        (Some(Status::Passed), Some(Status::Passed)) => {
            before.zip(after).map(|(before, after)| compare_passes(before, after)).unwrap_or_default()
        }
        (Some(Status::Passed | Status::Failed), _) => vec![Change::NotJudged],
        _ => Vec::new(),
    }
}

fn compare_passes(before: &CaseFinished, after: &CaseFinished) -> Vec<Change> {
    // The answer is `None` if the measure is unknown for either attempt.
    let has_grown = |measure: fn(&CaseFinished) -> Option<f64>, min_increase: f64| {
        let (before, after) = measure(before).zip(measure(after))?;
        Some(after > before * NOTABLE_RATIO && after - before > min_increase)
    };
    let mut changes = Vec::new();
    if has_grown(|attempt| attempt.duration_ms, NOTABLE_MILLIS) == Some(true) {
        changes.push(Change::Slower);
    }
    if has_grown(|attempt| attempt.totals?.cost_usd, 0.0).or_else(|| has_grown(exact_tokens, 0.0))
        == Some(true)
    {
        changes.push(Change::MoreExpensive);
    }
    changes
}

/// Returns the tokens of an attempt, if every one of its calls reported them.
fn exact_tokens(attempt: &CaseFinished) -> Option<f64> {
    let totals = attempt.totals.filter(|totals| totals.unmetered_calls == 0)?;
    Some(totals.tokens()? as f64)
}

#[cfg(test)]
mod tests {
    use events::Status::{Error, Failed, Passed, Skipped};
    use events::{Run, Totals, Usage};

    use super::Change::*;
    use super::*;

    fn attempt(status: Status) -> CaseFinished {
        CaseFinished { status, ..CaseFinished::of("case", &Run::default()) }
    }

    fn pass(duration_ms: f64, tokens: u64, cost_usd: Option<f64>) -> CaseFinished {
        let usage = Usage { input_tokens: Some(tokens), ..Usage::ZERO };
        let totals = Some(Totals { usage, cost_usd, ..Totals::default() });
        CaseFinished { duration_ms: Some(duration_ms), totals, ..attempt(Passed) }
    }

    #[test]
    fn a_change_follows_from_the_two_statuses() {
        let cases: [(_, _, &[Change]); 9] = [
            (Some(Passed), Some(Failed), &[NewlyFailing]),
            (Some(Error), Some(Failed), &[NewlyFailing]),
            (None, Some(Failed), &[NewAndFailing]),
            (Some(Failed), Some(Failed), &[StillFailing]),
            (Some(Failed), Some(Passed), &[Fixed]),
            (Some(Passed), Some(Error), &[NotJudged]),
            (Some(Failed), None, &[NotJudged]),
            (Some(Skipped), Some(Passed), &[]),
            (Some(Passed), Some(Passed), &[]),
        ];
        for (before, after, expected) in cases {
            let changes = classify(before.map(attempt).as_ref(), after.map(attempt).as_ref());
            assert_eq!(changes, expected, "{before:?} to {after:?}");
        }
    }

    #[test]
    fn a_pass_changes_only_if_it_grows_notably() {
        let check = |after: CaseFinished, expected: &[Change]| {
            assert_eq!(classify(Some(&pass(1000.0, 100, Some(1.0))), Some(&after)), expected);
        };
        check(pass(3000.0, 100, Some(1.5)), &[]);
        check(pass(3001.0, 100, Some(1.6)), &[Slower, MoreExpensive]);
        check(pass(1000.0, 900, Some(1.0)), &[]);
        check(pass(1000.0, 151, None), &[MoreExpensive]);
    }
}

//! Groups failures by their cause.

use std::cmp::Reverse;
use std::collections::HashMap;
use std::sync::LazyLock;

use events::{CaseFinished, FailureKind, PhaseName, Run, ScreenKeys, Status};
use regex::{Captures, Regex};
use runs::OpenedRun;
use serde::Serialize;

const MAX_REASON_LENGTH: usize = 200;

/// An error's code tells causes apart. Any other number, serial number or address tells only runs apart.
static CODE_OR_RUN_DETAIL: LazyLock<Regex> = LazyLock::new(|| {
    let pattern =
        r"(?<code>(error|code|http|status|错误码?)\W{0,3}\d{3,8}\b)|https?://\S+|[a-z0-9_.:-]*\d[a-z0-9_]*";
    Regex::new(pattern).expect("the pattern is valid")
});

/// The key of a failure group. Failures with equal causes probably come from the same fault.
#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize)]
pub struct Cause {
    /// The kind is `None` if the run does not record one.
    pub kind: Option<FailureKind>,
    /// This is the key of the screen on which the run failed. An error has none, as an outage can happen
    /// anywhere.
    pub screen: Option<String>,
    /// This is what went wrong, in lower case, with `#` in place of the details of one run.
    pub reason: String,
}

impl Cause {
    /// Returns the cause of a run that failed or ended in error, and `None` for any other run.
    pub fn of(opened: &OpenedRun) -> Option<Self> {
        let run = &opened.run;
        if !has_cause(run.status()) {
            return None;
        }
        let screen = if run.status() == Status::Failed { final_screen_key(opened) } else { None };
        Some(Self { kind: run.failure_kind(), screen, reason: generalize(&finding_of(run)) })
    }

    /// Returns the cause of an attempt whose folder is gone. Without its events, its whole reason is used.
    pub fn of_summary(attempt: &CaseFinished) -> Option<Self> {
        has_cause(attempt.status).then(|| Self {
            kind: attempt.failure_kind,
            screen: None,
            reason: generalize(attempt.reason.as_deref().unwrap_or("")),
        })
    }

    /// Returns the text that [`Cause::reason`] has for a run of which only the whole `reason` is known.
    pub fn generalize_reason(reason: &str) -> String {
        generalize(reason)
    }

    /// Groups `members` by cause. Failures come before errors, and larger groups before smaller ones.
    pub fn group<T>(members: impl IntoIterator<Item = (Self, T)>) -> Vec<(Self, Vec<T>)> {
        let mut groups = Vec::new();
        let mut positions = HashMap::new();
        for (cause, member) in members {
            let position = *positions.entry(cause).or_insert_with_key(|cause| {
                groups.push((cause.clone(), Vec::new()));
                groups.len() - 1
            });
            groups[position].1.push(member);
        }
        let is_failure = |cause: &Self| cause.kind.is_some_and(|kind| kind.status() == Status::Failed);
        groups.sort_by_key(|(cause, members)| Reverse((is_failure(cause), members.len())));
        groups
    }
}

fn has_cause(status: Status) -> bool {
    matches!(status, Status::Failed | Status::Error)
}

fn final_screen_key(opened: &OpenedRun) -> Option<String> {
    let seen = opened.run.deciding_step()?.screen.as_ref()?;
    let elements = opened.screen(seen).map_or(&[][..], |screen| &screen.elements);
    Some(ScreenKeys::of(&seen.value, elements)?.screen)
}

/// Returns what went wrong, without the words of the verdict that name the case's own checkpoint or phase.
///
/// The finding is the evidence of the failed checkpoints, or else the reason of the failed preconditions.
/// Either counts only if the verdict quotes it, because a run may recover from one failure and then end with
/// another. Queries rely on this too: they find a secret in a stored cause by searching the run's reason.
fn finding_of(run: &Run) -> String {
    let reason = run.reason().unwrap_or("");
    let is_quoted = |text: &&str| !text.is_empty() && reason.contains(text);

    // An assertion is known by the rule that it states, so its whole reason is kept.
    if run.status() == Status::Failed && run.failure_kind() != Some(FailureKind::Assertion) {
        let judgements =
            run.steps_with_outside().flat_map(|step| &step.checkpoints).map(|judged| &judged.value);
        let failed = judgements.filter(|judged| !judged.passed && !judged.unconfirmed);
        let mut evidence: Vec<_> =
            failed.filter_map(|judged| judged.evidence.as_deref()).filter(is_quoted).collect();
        evidence.dedup();
        if !evidence.is_empty() {
            return evidence.join("\n");
        }
    }
    let preconditions = run.phases.iter().filter(|phase| phase.name == PhaseName::Preconditions);
    let failed = preconditions.filter_map(|phase| phase.finished.as_ref()).filter(|end| !end.value.ok);
    failed.filter_map(|end| end.value.reason.as_deref()).find(is_quoted).unwrap_or(reason).to_owned()
}

/// Returns the words of `finding` in lower case, with `#` in place of whatever differs from run to run.
fn generalize(finding: &str) -> String {
    let finding = finding.to_lowercase();
    let keep_code = |found: &Captures| found.name("code").map_or("#", |code| code.as_str()).to_owned();
    let general = CODE_OR_RUN_DETAIL.replace_all(&finding, keep_code);
    let is_separator = |letter: char| !letter.is_alphanumeric() && letter != '#';
    let words: Vec<_> = general.split(is_separator).filter(|word| !word.is_empty()).collect();
    words.join(" ").chars().take(MAX_REASON_LENGTH).collect()
}

#[cfg(test)]
mod tests {
    use events::{Body, CheckpointJudged, PhaseFinished, PhaseStarted};

    use super::*;
    use crate::test_runs::TestRun;

    fn failed(reason: &str) -> TestRun {
        TestRun::failed(&["cart: Total"], reason)
    }

    fn refuted(checkpoint: &str, evidence: &str) -> Body {
        Body::CheckpointJudged(CheckpointJudged::by_rule(checkpoint.into(), false, evidence.into()))
    }

    fn failed_in_preconditions(reason: &str, phase_reason: &str) -> TestRun {
        let phase = PhaseName::Preconditions;
        let end = PhaseFinished { phase, ok: false, reason: Some(phase_reason.into()) };
        failed(reason).with(Body::PhaseStarted(PhaseStarted { phase })).with(Body::PhaseFinished(end))
    }

    #[track_caller]
    fn check(run: TestRun, expected: &str) {
        assert_eq!(Cause::of(&run.open()).unwrap().reason, expected);
    }

    #[test]
    fn the_details_of_one_run_are_dropped() {
        check(failed("The total is ¥98, not ¥49."), "the total is # not #");
        check(failed("HTTP 503 from https://a.example/v1 on SIM0001"), "http 503 from # on #");
    }

    #[test]
    fn the_finding_comes_from_events_however_the_verdict_is_worded() {
        for reason in ["Checkpoint 2 does not hold (It (really) adds): Cart empty", "Cart empty, so 2 failed"]
        {
            check(failed(reason).with(refuted("It (really) adds", "Cart empty")), "cart empty");
        }
        let both =
            failed("1 (A): No tea\n2 (B): No mug").with(refuted("A", "No tea")).with(refuted("B", "No mug"));
        check(both, "no tea no mug");
        let precondition = || failed_in_preconditions("Precondition failed: Signed out", "Signed out");
        check(precondition().with_kind(FailureKind::Precondition), "signed out");
        check(precondition().with_kind(FailureKind::Model), "signed out");
    }

    #[test]
    fn a_finding_that_did_not_decide_the_verdict_is_ignored() {
        check(failed("Out of steps").with(refuted("A", "No tea")), "out of steps");
        check(failed_in_preconditions("Out of time", "Interrupted"), "out of time");
        check(
            failed("Rule A: No tea").with(refuted("A", "No tea")).with_kind(FailureKind::Assertion),
            "rule a no tea",
        );
    }

    #[test]
    fn failures_are_grouped_by_screen_and_errors_are_not() {
        let on = |page: &str| TestRun::failed(&[&format!("{page}: Text")], "Broken");
        let error_on = |page| on(page).with_kind(FailureKind::Model);
        let runs =
            [error_on("a"), error_on("b"), error_on("c"), on("a"), on("b"), on("b"), TestRun::passed(&[])];
        let causes = runs.iter().zip(0..).filter_map(|(run, number)| Some((Cause::of(&run.open())?, number)));
        let groups: Vec<_> = Cause::group(causes).into_iter().map(|(_, members)| members).collect();
        assert_eq!(groups, [vec![4, 5], vec![3], vec![0, 1, 2]]);
    }
}

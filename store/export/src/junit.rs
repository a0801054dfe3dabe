//! JUnit XML, as CI servers read it.

use std::time::Duration;

use events::{CaseFinished, CaseResult, Status, SuiteRun};
use quick_junit::{NonSuccessKind, Report, TestCase, TestCaseStatus, TestRerun, TestSuite};

/// A case with no verdict is an error, so that the file of a run that was killed is never green.
pub fn junit<'a>(suite_runs: impl IntoIterator<Item = &'a SuiteRun>) -> String {
    let mut report = Report::new("harmonyrun");
    report.add_test_suites(suite_runs.into_iter().map(test_suite));
    report.time = report.test_suites.iter().filter_map(|suite| suite.time).max();
    // The writer drops control characters, but not these two, which XML forbids as well.
    report.to_string().expect("writing to a string cannot fail").replace(['\u{fffe}', '\u{ffff}'], "")
}

fn test_suite(suite_run: &SuiteRun) -> TestSuite {
    let started = &suite_run.started;
    let mut suite = TestSuite::new(started.name.as_deref().unwrap_or(&started.suite_id));
    suite.add_properties(started.labels.iter().map(|(name, value)| (name.as_str(), value.as_str())));
    suite.add_test_cases(suite_run.results.iter().map(|result| test_case(&started.suite_id, result)));
    suite.timestamp = suite_run.started_at.map(|time| time.fixed_offset());
    suite.time = duration(suite_run.duration_ms());
    suite
}

fn duration(millis: Option<f64>) -> Option<Duration> {
    Duration::try_from_secs_f64(millis? / 1000.0).ok()
}

fn kind_of(status: Option<Status>) -> NonSuccessKind {
    if status == Some(Status::Failed) { NonSuccessKind::Failure } else { NonSuccessKind::Error }
}

fn cause(attempt: &CaseFinished) -> (&str, &str) {
    let kind = attempt.failure_kind.map_or(attempt.status.as_str(), events::FailureKind::as_str);
    (kind, attempt.reason.as_deref().unwrap_or("It has no verdict."))
}

fn test_case(suite_id: &str, result: &CaseResult) -> TestCase {
    let mut status = match result.status() {
        Some(Status::Passed) => TestCaseStatus::success(),
        Some(Status::Skipped) => TestCaseStatus::skipped(),
        other => TestCaseStatus::non_success(kind_of(other)),
    };
    let (kind, reason) = result.last().map_or(("not_run", "It was not run."), cause);
    status.set_type(kind).set_message(reason).set_description(reason);
    let is_replaced =
        |attempt: &&CaseFinished| result.last() != Some(*attempt) && attempt.status != Status::Interrupted;
    status.add_reruns(result.attempts.iter().filter(is_replaced).map(|attempt| {
        let (mut rerun, (kind, reason)) = (TestRerun::new(kind_of(Some(attempt.status))), cause(attempt));
        rerun.set_type(kind).set_message(reason).time = duration(attempt.duration_ms);
        rerun
    }));

    let title = result.planned.title.as_ref().map(|title| format!(": {title}")).unwrap_or_default();
    let mut case = TestCase::new(format!("{}{title}", result.name()), status);
    case.set_classname(suite_id);
    if let Some(last) = result.last() {
        case.time = duration(last.duration_ms);
        case.add_property(("run", format!("cases/{}", last.folder).as_str()));
        case.add_properties(last.device.as_deref().map(|serial| ("device", serial)));
    }
    case
}

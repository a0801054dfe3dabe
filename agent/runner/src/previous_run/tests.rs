use events::{Body, Run, SuiteFinished};
use serde_json::json;

use super::*;
use crate::SuiteRunWriter;
use crate::plan::Repetition;
use crate::testing::{parse_suite, strings};

fn suite() -> SuiteFile {
    parse_suite(json!(["a", "b", "c"])).unwrap()
}

/// Writes a suite run on the phones 1 and 2. The case `a` passed, `b` failed on phone 2, and `c` never ran on phone 1.
fn write_suite_run(root: &Path) -> SuiteRunWriter {
    let suite = suite().suite;
    let devices = strings(&["1", "2"]);
    let cases = Repetition { repeats: 1, on_each_phone: &devices }.plan(&suite.cases);
    let started = SuiteStarted {
        suite_id: suite.id.clone(),
        cases: cases.clone(),
        devices,
        packages: strings(&["shop.hap"]),
        retries: Some(2),
        heals_replays: Some(true),
        labels: [("build", "1"), ("branch", "main")].map(|(name, value)| (name.into(), value.into())).into(),
        ..SuiteStarted::default()
    };
    let mut writer = SuiteRunWriter::open(suite, &root.join("shop/test_1"), Redactor::default()).unwrap();
    writer.start(started, Vec::new()).unwrap();
    for (position, status) in [
        (0, Status::Passed),
        (1, Status::Passed),
        (2, Status::Passed),
        (3, Status::Failed),
        (5, Status::Skipped),
    ] {
        let blank = CaseFinished::of(&format!("attempt_{position}"), &Run::default());
        let attempt = CaseFinished { slot: cases[position].case.slot(), status, ..blank };
        writer.append(Body::CaseFinished(Box::new(attempt))).unwrap();
    }
    writer
}

fn previous_run(root: &Path) -> PreviousSuiteRun {
    let stop = Body::SuiteFinished(SuiteFinished { aborted: true, reason: None });
    write_suite_run(root).append(stop).unwrap();
    PreviousSuiteRun::find(&suite(), false, &[], root).unwrap()
}

fn describe(plan: &[PlannedCase]) -> String {
    let name = |case: &Case| format!("{}{}", case.case_id, case.for_device.as_deref().unwrap_or(""));
    plan.iter().map(|planned| name(&planned.case)).collect::<Vec<_>>().join(" ")
}

#[test]
fn a_rerun_plans_only_what_did_not_pass_and_on_the_same_phones() {
    let root = tempfile::tempdir().unwrap();
    let previous = previous_run(root.path());
    assert_eq!(Vec::from_iter(previous.case_ids_to_plan(&suite(), false).unwrap()), ["b", "c"]);
    for (repeats, phones, expected) in
        [(1, &[][..], "b2 c1"), (1, &["1", "2"], "b2 c1"), (2, &[], "b2 c1 b2 c1")]
    {
        let plan = Repetition { repeats, on_each_phone: &strings(phones) }.plan(&suite().suite.cases);
        assert_eq!(describe(&previous.restrict_to_failed_phones(plan)), expected);
    }
}

#[test]
fn a_resume_keeps_the_plan_and_takes_the_current_text() {
    let root = tempfile::tempdir().unwrap();
    let edited = parse_suite(json!(["a", "b", {"id": "c", "test_steps": "Edited"}, "new"])).unwrap();
    let labels = [("build".to_owned(), "2".to_owned())].into();
    let mut started = SuiteStarted { devices: strings(&["2"]), labels, ..SuiteStarted::default() };
    assert_eq!(previous_run(root.path()).resume(&edited.suite, &mut started).len(), 5);
    assert_eq!(describe(&started.cases), "a1 a2 b1 b2 c1 c2");
    assert_eq!(started.cases[4].case.steps.as_deref(), Some("Edited"));
    assert_eq!(json!(started.labels), json!({"branch": "main", "build": "2"}));
    assert_eq!(started.devices, ["2", "1"]);
}

#[test]
fn a_resume_inherits_only_the_options_that_were_not_given() {
    let root = tempfile::tempdir().unwrap();
    let requests =
        [SuiteRequest { file: suite(), positions: vec![0], previous: Some(previous_run(root.path())) }];
    let check = |given: SuiteOptions, expected: serde_json::Value| {
        let SuiteOptions { serials, packages, retries, replay, heal, .. } =
            given.inherit_from_resumed_runs(&requests);
        assert_eq!(json!([serials, packages, retries, replay, heal]), expected);
    };
    let resume = SuiteOptions { resume: true, ..SuiteOptions::default() };
    check(resume.clone(), json!([["1", "2"], ["shop.hap"], 2, true, true]));
    let given = SuiteOptions { serials: strings(&["3"]), retries: 1, replay: true, ..resume };
    check(given, json!([["3"], ["shop.hap"], 1, true, false]));
    check(SuiteOptions { rerun_failed: true, ..SuiteOptions::default() }, json!([[], [], 0, false, false]));
}

#[test]
fn a_suite_run_that_is_missing_running_or_outdated_is_refused() {
    let root = tempfile::tempdir().unwrap();
    let check = |cases: serde_json::Value, shares_id: bool, fragment: &str| {
        let file = parse_suite(cases).unwrap();
        let previous = PreviousSuiteRun::find(&file, shares_id, &[], root.path());
        let error =
            previous.and_then(|previous| previous.case_ids_to_plan(&file, true).map(drop)).unwrap_err();
        assert!(error.message.contains(fragment), "{error}");
    };
    check(json!(["a"]), false, "has no run of the suite shop");
    let writer = write_suite_run(root.path());
    check(json!(["a", "b", "c"]), false, "is still running");
    drop(writer);
    check(json!(["a", "c"]), false, "has the case b, which shop.json no longer has");
    check(json!(["a", "b", "c"]), true, "has no run of the suite shop");
}

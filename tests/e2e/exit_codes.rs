//! The exit codes that a release gate relies on.

use serde_json::json;

use crate::support::suite::{passing, with};
use crate::support::{Lab, assert_has, assert_lacks, read, write};

fn cases_for_no_phone(count: usize) -> impl Iterator<Item = serde_json::Value> {
    (0..count)
        .map(|number| with(passing(&format!("c{number}")), json!({"requires": {"models": ["Mate 60"]}})))
}

#[test]
fn a_suite_in_which_no_case_was_judged_exits_with_3() {
    let lab = Lab::new();
    lab.write_suite(cases_for_no_phone(2));
    assert_has(&lab.test(&[]).exits(3).stdout, "0 passed, 2 skipped");
    lab.write_suite(cases_for_no_phone(2).chain([passing("fit")]));
    lab.test(&[]).exits(0);
}

#[test]
fn rerunning_a_green_suite_succeeds_and_leaves_no_old_report() {
    let lab = Lab::new();
    lab.write_suite([passing("one")]);
    lab.test(&[]).exits(0);
    write(lab.path("junit.xml"), "<failure/>");
    assert_has(
        &lab.test(&["--rerun-failed", "--junit", "junit.xml"]).exits(0).stdout,
        "nothing to run again",
    );
    assert_lacks(&read(lab.path("junit.xml")), "<failure");
    assert_has(&read(lab.path("junit.xml")), "<testsuites");
}

#[test]
#[cfg(target_os = "linux")]
fn output_that_cannot_be_written_is_an_error_whatever_the_verdict() {
    let lab = Lab::new();
    lab.write_suite([crate::support::suite::failing("one")]);
    assert_has(&lab.test(&["--summary", "/dev/full"]).exits(3).stderr, "cannot write /dev/full");
    for command in [&["export", "junit"][..], &["show", "--format", "json"], &["test", "suite.json"]] {
        let full = std::fs::File::create("/dev/full").unwrap();
        let output = crate::support::Output::from(lab.command(command).stdout(full).output().unwrap());
        assert_has(&output.exits(3).stderr, "cannot write to standard output");
    }
}

#[test]
fn skipping_many_cases_stops_at_the_deadline() {
    let lab = Lab::new();
    lab.write_suite(cases_for_no_phone(8000));
    // Whether the deadline falls before or among the cases depends on the computer's speed.
    let output = lab.test(&["--deadline", "3s"]).exits(3);
    assert_has(&(output.stdout + &output.stderr), "deadline was reached");
}

#[test]
#[cfg(unix)]
fn skipping_many_cases_stops_at_a_signal_and_leaves_a_current_report() {
    let lab = Lab::new();
    lab.write_suite(cases_for_no_phone(3000));
    let has_begun = || {
        lab.root()
            .join("shop")
            .read_dir()
            .into_iter()
            .flatten()
            .flatten()
            .any(|run| run.path().join("cases").exists())
    };
    let child = lab.start_until(&["test", "suite.json"], has_begun);
    assert_has(&crate::support::lab::interrupt(child).exits(130).stdout, "not run");
    let skipped = lab.rows("SELECT skipped FROM suite_runs")[0][0].clone();
    assert_eq!(lab.report()["summary"]["skipped"], skipped);
}

//! Tests the reports and summaries that a suite run writes for CI and for people.

use std::process::Command;

use serde_json::{Value, json};
use simulator::Turn;

use crate::support::suite::{case, failing, passing, with};
use crate::support::{Lab, Output, assert_has, assert_lacks, read, write};

const AWKWARD_TITLE: &str = "标题 <b>&\"]]> | \u{1b}[31m\u{0}\u{ffff} [x](y)";

/// Runs a suite that has one case with each kind of result.
fn finished_suite() -> (Lab, Output) {
    let lab = Lab::new();
    lab.configure(
        json!({"prices": [{"model": simulator::MODEL_NAME, "input": 1, "output": 4, "cache_read": 0.1}]}),
    );
    lab.phone().switch(|switches| switches.flaky_search = true);
    lab.model().when("<case>down:", usize::MAX, Turn::status(500));
    lab.write_suite([
        passing("good"),
        with(failing("bad"), json!({"title": AWKWARD_TITLE})),
        passing("down"),
        case("flaky", "Search for watch", "It shows \"Watch\""),
        with(passing("unfit"), json!({"requires": {"foldable": true}})),
    ]);
    write(lab.path("summary.md"), "An earlier step's summary\n");
    let output = lab.test(&["--retries", "1", "--summary", "summary.md"]).exits(1);
    (lab, output)
}

#[test]
fn the_reports_and_the_summaries_agree() {
    let (lab, output) = finished_suite();
    let report = lab.report();
    let counts = json!({"total": 5, "passed": 2, "failed": 1, "errors": 1, "skipped": 1, "pass_rate": 50.0, "flaky": 1, "interrupted": 0, "not_run": 0});
    assert_eq!(report["summary"], counts);
    let row = |row: &Value| {
        json!([row["id"], row["success"], row["skipped"], row["error"].is_string(), row["failed_phase"]])
    };
    assert_eq!(
        report["results"].as_array().unwrap().iter().map(row).collect::<Value>(),
        json!([
            ["good", true, false, false, null],
            ["bad", false, false, false, "test_execution"],
            ["down", false, false, true, "test_execution"],
            ["flaky", true, false, false, null],
            ["unfit", false, true, false, null],
        ])
    );
    assert!(
        std::path::Path::new(report["results"][1]["trajectory_path"].as_str().unwrap())
            .join("trace.jsonl")
            .is_file()
    );
    let meta: Value = serde_json::from_str(&read(lab.suite_dir().join("meta.json"))).unwrap();
    assert_eq!((&meta["status"], &meta["summary"]), (&json!("completed"), &counts));

    let markdown = read(lab.path("summary.md"));
    assert!(markdown.starts_with("An earlier step's summary\n"));
    for text in [&output.stdout, &markdown] {
        ["2 passed", "1 failed", "A free gift", "tokens", "$0.0", "harmonyrun view"]
            .iter()
            .for_each(|part| assert_has(text, part));
        assert_lacks(text, "\u{1b}");
    }
    ["<b>", "[x](y)"].iter().for_each(|markup| assert_lacks(&markdown, markup));
}

#[test]
#[ignore = "needs Python with junitparser"]
fn an_independent_parser_reads_the_junit_file_with_the_right_counts() {
    const SCRIPT: &str = "
import json, sys, junitparser
(suite,) = junitparser.JUnitXml.fromfile(sys.argv[1])
stated = [suite.tests, suite.failures, suite.errors, suite.skipped]
suite.update_statistics()
counted = [suite.tests, suite.failures, suite.errors, suite.skipped]
print(json.dumps([stated, counted, [[type(result).__name__ for result in case.result] for case in suite]]))";
    let (lab, _) = finished_suite();
    let parsed =
        Command::new("python3").args(["-c", SCRIPT]).arg(lab.suite_dir().join("junit.xml")).output().unwrap();
    assert_eq!(
        serde_json::from_str::<Value>(&Output::from(parsed).exits(0).stdout).unwrap(),
        json!([[5, 1, 1, 1], [5, 1, 1, 1], [[], ["Failure"], ["Error"], [], ["Skipped"]]])
    );
}

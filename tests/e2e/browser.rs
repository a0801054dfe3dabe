//! Pages in a real browser. The checks are in `tests/browser/`.

use std::process::Command;

use crate::python_corpus::corpus;
use crate::support::python::{PythonRun, suite_run};
use crate::support::{Output, Sandbox, Server, assert_has, project_file};

pub fn in_browser(script: &str, server: &Server, arguments: &[String]) -> String {
    let mut node = Command::new("node");
    node.arg(project_file("tests/browser").join(script))
        .arg(format!("http://{}", server.host))
        .args(arguments);
    Output::from(node.output().unwrap()).exits(0).stdout
}

#[test]
#[ignore = "needs ../shared, Node.js and Chromium"]
fn every_page_of_the_python_tools_runs_opens_with_its_images_and_no_error() {
    let (sandbox, expected) = corpus();
    let pages = [("runs", "runs"), ("suite_runs", "suites")].into_iter().flat_map(|(group, prefix)| {
        expected[group].as_object().unwrap().keys().map(move |path| format!("/{prefix}/{path}"))
    });
    let pages: Vec<_> = pages.chain(["/".to_owned(), "/sql".to_owned()]).collect();
    let report: serde_json::Value =
        serde_json::from_str(&in_browser("open-pages.js", &Server::view(&sandbox, &[]), &pages)).unwrap();
    assert_eq!(report.as_object().unwrap().len(), 48 + 9 + 2);
    for path in expected["runs"].as_object().unwrap().keys() {
        let screenshots =
            std::fs::read_dir(sandbox.root().join(path).join("screenshots")).map_or(0, Iterator::count);
        assert_eq!(report[format!("/runs/{path}")], screenshots, "screenshots shown for {path}");
    }
}

#[test]
#[ignore = "needs Node.js and Chromium"]
fn a_reader_can_walk_through_a_failure() {
    let sandbox = Sandbox::new();
    suite_run(&sandbox.root().join("shop/test_20260102_040000_0000000a"));
    PythonRun::finished(sandbox.root().join("single"), "goal", true);
    assert_has(&in_browser("walk-through.js", &Server::view(&sandbox, &[]), &[]), "walked");
    assert_eq!(sandbox.rows("SELECT step, text FROM feedback"), serde_json::json!([[1, "点错了 <b>"]]));
}

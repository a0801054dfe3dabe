//! Tests the viewer's pages in a real browser. The browser scripts are in `tests/browser/`.

use std::io::{BufRead, BufReader};
use std::process::{Command, Stdio};

use simulator::Turn;

use crate::python_corpus::corpus;
use crate::support::python::{PythonRun, suite_run};
use crate::support::suite::{failing, passing};
use crate::support::{Lab, Output, Sandbox, Server, assert_has, project_file};

fn node(script: &str, server: &Server, arguments: &[String]) -> Command {
    let mut node = Command::new("node");
    node.arg(project_file("tests/browser").join(script))
        .arg(format!("http://{}", server.host))
        .args(arguments);
    node
}

fn in_browser(script: &str, server: &Server, arguments: &[String]) -> String {
    Output::from(node(script, server, arguments).output().unwrap()).exits(0).stdout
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

#[test]
#[ignore = "needs Node.js and Chromium"]
fn open_pages_follow_a_running_suite_and_keep_the_readers_place() {
    let lab = Lab::new();
    lab.write_suite([passing("first"), failing("second")]);
    lab.model().queue([Turn::call("wait", serde_json::json!({"duration": 0})), Turn::Hang]);
    let suite = lab.start_until(&["test", "suite.json"], || lab.model().request_count() == 2);
    let (viewer, paths) =
        (Server::view(&lab, &[]), lab.rows("SELECT '/suites/' || suite_run_id, '/runs/' || path FROM runs"));
    let paths = [0, 1].map(|column| paths[0][column].as_str().unwrap().to_owned());
    let mut browser = node("follow-live.js", &viewer, &paths)
        .stdout(Stdio::piped())
        .stderr(Stdio::piped())
        .spawn()
        .unwrap();
    let mut line = String::new();
    BufReader::new(browser.stdout.as_mut().unwrap()).read_line(&mut line).unwrap();
    lab.model().clear_faults();
    Output::from(suite.wait_with_output().unwrap()).exits(1);
    Output::from(browser.wait_with_output().unwrap()).exits(0);
    assert_eq!(line.trim(), "watching");
}

fn demo() -> (Sandbox, Server) {
    let sandbox = Sandbox::new();
    sandbox.run(&["demo", "--no-view"]).exits(0);
    std::fs::rename(sandbox.path("demo-trajectories"), sandbox.root()).unwrap();
    let viewer = Server::view(&sandbox, &[]);
    (sandbox, viewer)
}

#[test]
#[ignore = "needs Node.js and Chromium"]
fn the_cause_of_the_demos_failure_is_two_clicks_from_home() {
    let (sandbox, viewer) = demo();
    assert_has(&in_browser("find-the-cause.js", &viewer, &[]), "found");
    assert_eq!(
        sandbox.rows("SELECT case_id, blame FROM runs WHERE blame IS NOT NULL"),
        serde_json::json!([["checkout", "app_bug"]])
    );
}

#[test]
#[ignore = "needs Node.js and Chromium"]
fn no_page_has_a_serious_accessibility_problem() {
    let (sandbox, viewer) = demo();
    let newest_two = |source: &str| {
        let rows = sandbox.rows(&format!("SELECT path FROM {source} ORDER BY started_at DESC"));
        [0, 1].map(|row| rows[row][0].as_str().unwrap().to_owned())
    };
    let ([run, earlier_run], [suite, earlier_suite]) =
        (newest_two("runs WHERE case_id = 'checkout'"), newest_two("suite_runs"));
    let pages = [
        "/",
        "/history",
        "/costs",
        "/search?q=cart",
        "/sql",
        "/sql?q=SELECT+*+FROM+tokens_by_case",
        "/sql?q=SELEC",
    ]
    .map(str::to_owned);
    let tabs = ["steps", "screens", "calls", "events", "console", "details"]
        .map(|tab| format!("/runs/{run}?tab={tab}"));
    let others = [
        format!("/suites/{suite}"),
        format!("/compare?run={run}&run={earlier_run}"),
        format!("/compare?run={suite}&run={earlier_suite}"),
    ];
    assert_has(
        &in_browser("accessibility.js", &viewer, &[&pages[..], &tabs, &others].concat()),
        "checked 16",
    );
}

#[test]
#[ignore = "needs Node.js and Chromium"]
fn an_exported_report_works_from_disk() {
    let sandbox = demo().0;
    sandbox.run(&["export", "html", "-o", "报告 #1"]).exits(0);
    std::fs::remove_dir_all(sandbox.root()).unwrap();
    let mut node = Command::new("node");
    node.arg(project_file("tests/browser/saved-report.js")).arg(sandbox.path("报告 #1/report.html"));
    assert_has(&Output::from(node.output().unwrap()).exits(0).stdout, "read");
}

//! Tests the viewer's pages in a real browser. The browser scripts are in `tests/browser/`.

use std::io::{BufRead, BufReader};
use std::process::{Command, Stdio};

use simulator::Turn;

use crate::other_agents::other_agents;
use crate::python_corpus::corpus;
use crate::support::python::{PythonRun, suite_run};
use crate::support::suite::{failing, passing};
use crate::support::traces::{export_request, model_span, span, tool_span};
use crate::support::{Lab, Output, Sandbox, Server, assert_has, project_file, write};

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

#[test]
#[ignore = "needs ../shared, Node.js and Chromium"]
fn every_page_of_other_agents_runs_opens_with_its_pictures() {
    let (sandbox, expected) = other_agents();
    let pages: Vec<_> = expected.keys().map(|run_id| format!("/runs/{run_id}")).collect();
    let report: serde_json::Value =
        serde_json::from_str(&in_browser("open-pages.js", &Server::view(&sandbox, &[]), &pages)).unwrap();
    for (run_id, figures) in &expected {
        // Midscene also keeps pictures from the middle of a step, which the strip does not show.
        let (shown, stored) =
            (report[format!("/runs/{run_id}")].as_u64().unwrap(), figures["screenshots"].as_u64().unwrap());
        assert!(
            shown <= stored && (shown > 0) == (stored > 0),
            "{run_id} shows {shown} of {stored} pictures"
        );
    }
}

#[test]
#[ignore = "needs Node.js and Chromium"]
fn a_trace_of_ten_thousand_spans_can_be_folded_filtered_and_read() {
    let sandbox = Sandbox::new();
    let agent = |id, parent, name: &str| {
        span(1, id, parent, name, serde_json::json!({"openinference.span.kind": "AGENT"}))
    };
    let mut spans = vec![agent(1, 0, "planner"), span(1, 2, 1, "GET /health", serde_json::json!({}))];
    for helper in (100..10_100).step_by(100) {
        spans.push(agent(helper, 1, &format!("helper {helper}")));
        for id in (helper + 1..helper + 99).step_by(2) {
            spans.extend([
                model_span(1, id, helper, &format!("Question <{id}>"), "search"),
                tool_span(1, id + 1, helper, "search"),
            ]);
        }
    }
    let mut failed = tool_span(1, 5099, 5000, "pay");
    failed["status"] = serde_json::json!({"code": 2, "message": "The card was declined"});
    spans.push(failed);
    write(sandbox.root().join("large.json"), export_request(&spans).to_string());
    let small: Vec<_> = spans.iter().take(6).chain(spans.last()).cloned().collect();
    write(sandbox.path("small.json"), export_request(&small).to_string());
    sandbox.run(&["export", "html", "small.json", "--output", "saved.html"]).exits(0);
    let saved = sandbox.path("saved.html").to_string_lossy().into_owned();
    assert_has(&in_browser("read-spans.js", &Server::view(&sandbox, &[]), &[saved]), "read");

    let pages = ["/runs/small.json", "/runs/small.json?tab=conversation"].map(str::to_owned);
    assert_has(
        &in_browser("accessibility.js", &Server::view(&sandbox, &["small.json"]), &pages),
        "checked 2",
    );
}

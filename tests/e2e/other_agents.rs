//! Tests the files of Midscene, droidrun and traced agents through the commands and the viewer.

use std::collections::BTreeMap;

use serde_json::{Value, json};

use crate::support::traces::{case_trace, export_request};
use crate::support::{Sandbox, Server, assert_has, copy_tree, files_under, read, shared, write};

/// Returns a sandbox that has the real runs, and the expected figures of each by its `run_id`.
pub fn other_agents() -> (Sandbox, BTreeMap<String, Value>) {
    let sandbox = Sandbox::new();
    copy_tree(&shared("data/other-agents"), &sandbox.root());
    let expected: BTreeMap<String, Value> =
        serde_json::from_str(&read(sandbox.root().join("expected.json"))).unwrap();
    // Each of these files has one trace, so the file's path is the run's id.
    let by_run_id =
        expected.into_iter().map(|(key, figures)| (key.split('#').next().unwrap().to_owned(), figures));
    (sandbox, by_run_id.collect())
}

#[test]
#[ignore = "needs ../shared"]
fn real_runs_have_the_right_totals_and_their_files_stay_unchanged() {
    let (sandbox, expected) = other_agents();
    let contents = || {
        let files = files_under(&sandbox.root())
            .into_iter()
            .filter(|file| !file.starts_with(sandbox.root().join(".index")));
        files.map(|file| (std::fs::read(&file).unwrap(), file)).collect::<Vec<_>>()
    };
    let before = contents();
    let rows = sandbox.sql(
        "SELECT run_id, status, problems, llm_calls AS model_calls, unmetered_calls AS calls_without_usage, tool_calls, device_actions,
            input_tokens, output_tokens, cached_tokens, spans
        FROM runs LEFT JOIN (SELECT run_id, count(*) AS spans FROM spans GROUP BY 1) AS counted USING (run_id)",
    );
    assert_eq!(rows.len(), expected.len());
    for row in rows {
        let figures = &expected[row["run_id"].as_str().unwrap()];
        for (name, value) in row.as_object().unwrap().iter().skip(3) {
            assert_eq!(*value, figures[name], "{name} of {row}");
        }
        let verdict = Some(&row["status"]).filter(|status| *status == "passed" || *status == "failed");
        assert_eq!(
            (verdict.unwrap_or(&Value::Null), &row["problems"]),
            (&figures["status"], &Value::Null),
            "{row}"
        );
    }
    assert!(before == contents(), "a file has changed");
}

#[test]
fn each_trace_of_a_file_is_a_run_that_can_be_shown_reviewed_and_saved() {
    let sandbox = Sandbox::new();
    let lines = [case_trace(1, &["add", "pay"], "pass"), case_trace(2, &["remove"], "fail")]
        .map(|spans| export_request(&spans).to_string());
    write(sandbox.root().join("traces.jsonl"), format!("\u{feff}{}\r\n", lines.join("\r\n")));
    let failed = format!("traces.jsonl/{:032x}", 2);
    assert_eq!(sandbox.rows("SELECT run_id, step FROM divergences"), json!([[failed, 1]]));
    sandbox.run(&["review", &failed, "It removed the item", "--blame", "agent_mistake"]).exits(0);
    assert_eq!(sandbox.rows("SELECT run_id, text FROM feedback"), json!([[failed, "It removed the item"]]));
    assert_has(&Server::view(&sandbox, &[]).page(&format!("/runs/{failed}")), "It removed the item");
    sandbox.run(&["export", "html", &format!("trajectories/{failed}"), "--output", "saved.html"]).exits(0);
    assert_has(&read(sandbox.path("saved.html")), "data-part=\"span 2\"");
}

#[test]
fn a_folder_of_unknown_files_gets_the_list_of_formats() {
    let sandbox = Sandbox::new();
    write(sandbox.root().join("results.json"), r#"{"steps": 3}"#);
    let home = Server::view(&sandbox, &[]).page("/");
    let of_sql = sandbox.run(&["sql", "SELECT * FROM runs"]).exits(0).stderr;
    let of_file = sandbox.run(&["view", "trajectories/results.json"]).exits(2).stderr;
    for message in [home, of_sql, of_file, sandbox.run(&["show"]).exits(2).stderr] {
        assert_has(&message, "Midscene, droidrun");
    }
}

#[test]
fn a_midscene_run_that_is_also_in_a_merged_report_counts_once_with_its_verdict() {
    let sandbox = Sandbox::new();
    let task = json!({"type": "Action Space", "subType": "Tap", "status": "finished",
        "timing": {"start": 1_790_000_000_000_u64, "end": 1_790_000_000_500_u64}});
    let dump = json!({"sdkVersion": "1.9.0", "groupName": "Midscene Report", "executions": [{"id": "e1", "name": "Tap - Pay", "tasks": [task]}]});
    let report = |attributes: &str| {
        format!(
            "<html><title>Report - Midscene.js</title><script type=\"midscene_web_dump\" {attributes}>{dump}</script>"
        )
    };
    write(sandbox.root().join("a.html"), report(""));
    write(
        sandbox.root().join("merged.html"),
        report(r#"playwright_test_title="pays" playwright_test_status="failed""#),
    );
    let query = "SELECT goal, status FROM runs";
    assert_eq!(sandbox.rows(query), json!([["pays", "failed"]]));
    let store = reqwest::Url::from_directory_path(sandbox.path("store")).unwrap().to_string();
    sandbox.run(&["push", &store]).exits(0);
    assert_has(
        &sandbox.run(&["sql", query, "--from", &store, "--format", "csv"]).exits(0).stdout,
        "status\npays,failed\n",
    );
}

#[test]
fn without_screens_a_failed_or_omitted_call_is_the_divergence() {
    let sandbox = Sandbox::new();
    let mut with_failed_call = case_trace(2, &["search", "add", "pay"], "fail");
    with_failed_call[3]["status"] = json!({"code": 2});
    let traces = [
        case_trace(1, &["search", "add", "pay"], "pass"),
        with_failed_call,
        case_trace(3, &["add", "pay"], "fail"),
    ];
    write(sandbox.root().join("traces.json"), export_request(&traces.concat()).to_string());
    assert_eq!(sandbox.rows("SELECT step FROM divergences ORDER BY started_at"), json!([[2], [1]]));
}

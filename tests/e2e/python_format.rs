//! Tests the parts of the Python tool's format that its recorded runs do not cover.

use std::time::{SystemTime, UNIX_EPOCH};

use serde_json::json;

use crate::support::python::{PythonRun, SERIAL, login_form, suite_files};
use crate::support::{Sandbox, Server, assert_has, write};

const SUITE_RUN: &str = "shop/test_20260102_040000_0000000a";

#[test]
fn a_step_has_its_screen_call_and_operations() {
    let sandbox = Sandbox::new();
    PythonRun::finished(sandbox.root().join("deep/er/one"), "登录", true);
    assert_eq!(
        sandbox.rows("SELECT run_id, status, goal, device, app, steps, llm_calls, input_tokens, cached_tokens, cost_usd FROM runs"),
        json!([["deep/er/one", "passed", "登录", SERIAL, "com.example.shop", 2, 2, 2000, 800, null]])
    );
    assert_eq!(
        sandbox.rows("SELECT step, page, thought, tool, target, ok FROM steps ORDER BY step LIMIT 1"),
        json!([[1, "pages/Login", "I tap the button.", "click", "登录", true]])
    );
    // A screen capture is logged before the step it belongs to. An action and its hdc process count once.
    assert_eq!(
        sandbox.rows("SELECT step, op FROM device_ops ORDER BY started_at"),
        json!([[1, "get_ui_tree"], [1, "tap"], [2, "get_ui_tree"]])
    );
}

#[test]
fn reasons_give_the_status_and_kind() {
    let sandbox = Sandbox::new();
    let cases = [
        ("LLM call failed: Error code: 401", "error", "model"),
        ("Precondition failed: LLM call failed: timeout", "error", "model"),
        ("Device disconnected: [Fail]Device not found", "error", "device"),
        ("Setup failed: no such bundle", "error", "setup"),
        ("Reached maximum steps (15)", "failed", "step_limit"),
        ("step 9: Aborted: device UI unchanged for 8 steps", "failed", "stuck"),
        ("Precondition failed: not signed in", "failed", "precondition"),
        ("The page says: LLM call failed", "failed", "expectation"),
    ];
    for (number, (reason, ..)) in cases.iter().enumerate() {
        PythonRun::new(sandbox.root().join(number.to_string())).tap_step().meta("goal", false, reason);
    }
    assert_eq!(sandbox.rows("SELECT reason, status, failure_kind FROM runs ORDER BY run_id"), json!(cases));
}

#[test]
fn a_run_without_a_verdict_is_running_only_while_it_is_recent() {
    let sandbox = Sandbox::new();
    let now = SystemTime::now().duration_since(UNIX_EPOCH).unwrap().as_secs_f64();
    for (name, minutes_ago) in [("a", 2.0), ("b", 12.0), ("c", -600.0)] {
        let mut run = PythonRun::new(sandbox.root().join(name));
        run.clock = now - minutes_ago * 60.0;
        run.tap_step();
        write(run.dir.join("console.log"), "🚀 Starting: two\nlines\n🤖 Agent mode: direct execution\n");
    }
    assert_eq!(
        sandbox.rows("SELECT status, goal FROM runs ORDER BY run_id"),
        json!([["running", "two\nlines"], ["interrupted", "two\nlines"], ["interrupted", "two\nlines"]])
    );
}

#[test]
fn unreported_usage_is_null_and_calls_known_only_from_the_summary_count() {
    let sandbox = Sandbox::new();
    let summary = |run: &PythonRun, calls: u32, tokens: u32| {
        let usage = json!({"model_interactions": calls, "prompt_tokens": tokens, "completion_tokens": 0, "cache_read_tokens": 0});
        write(
            run.dir.join("meta.json"),
            json!({"outcome": {"success": true}, "llm_usage": usage}).to_string(),
        );
    };
    let mut silent = PythonRun::new(sandbox.root().join("a"));
    summary(
        silent.screen(&login_form()).line("FastAgentResponseEvent", json!({"thought": "No usage."})),
        1,
        0,
    );
    let mut reasked = PythonRun::new(sandbox.root().join("b"));
    reasked.clock += 86_400.0;
    summary(reasked.tap_step(), 3, 2500);
    PythonRun::new(sandbox.root().join("c")).screen(&login_form()).meta(
        "goal",
        false,
        "LLM call failed: 500",
    );

    assert_eq!(
        sandbox.rows("SELECT llm_calls, unmetered_calls, input_tokens FROM runs ORDER BY run_id"),
        json!([[1, 1, null], [3, 0, 2500], [0, 0, 0]])
    );
    // The run with no model call must not change the first day's token total from unknown to 0.
    assert_eq!(
        sandbox.rows("SELECT runs, input_tokens, cost_usd FROM tokens_by_day"),
        json!([[2, null, null], [1, 2500, null]])
    );
}

#[test]
fn an_action_whose_hdc_process_printed_fail_has_failed() {
    let sandbox = Sandbox::new();
    let mut run = PythonRun::new(sandbox.root().join("one"));
    run.screen(&login_form()).response("I tap.", "click({'index': 3})");
    run.action(
        "tap",
        json!({"x": 1, "y": 2}),
        "uitest uiInput click 1 2",
        "[Fail]Device not found or connected\n",
    );
    assert_eq!(
        sandbox.rows("SELECT step, ok, error FROM device_ops WHERE acts"),
        json!([[1, false, "[Fail]Device not found or connected"]])
    );
}

#[test]
fn an_aborted_suite_keeps_cut_off_and_unstarted_cases_apart_from_failures() {
    let sandbox = Sandbox::new();
    let dir = sandbox.root().join(SUITE_RUN);
    // This case has no meta.json, so its verdict comes from the report, which names it by a Windows path.
    PythonRun::new(dir.join("cases/first_0000000a"))
        .phase("test_execution", true, "", |case| _ = case.tap_step());
    let mut after_ctrl_c = PythonRun::new(dir.join("cases/second_0000000b"));
    after_ctrl_c
        .line("PhaseStartEvent", json!({"phase": "test_execution"}))
        .tap_step()
        .phase("teardown", true, "", |_| {})
        .case_meta("second", None);
    let mut killed = PythonRun::new(dir.join("cases/a_b_0000000c"));
    killed
        .hdc("OTHER", "date", "")
        .hdc("OTHER", "date", "")
        .line("PhaseStartEvent", json!({"phase": "test_execution"}))
        .tap_step();
    suite_files(
        &dir,
        "aborted",
        &[("first", Some(("first_0000000a", true))), ("second", None), ("a/b", None), ("never", None)],
    );

    assert_eq!(
        sandbox.rows("SELECT case_id, goal, status, device FROM runs ORDER BY case_id"),
        json!([
            ["a/b", "Title of a/b", "interrupted", SERIAL],
            ["first", "Title of first", "passed", SERIAL],
            ["second", "Title of second", "interrupted", SERIAL]
        ])
    );
    assert_eq!(
        sandbox.rows("SELECT status, total, passed, failed, interrupted, not_run FROM suite_runs"),
        json!([["interrupted", 4, 1, 0, 2, 1]])
    );
    assert_eq!(sandbox.rows("SELECT count(*) FROM events WHERE data LIKE '%OTHER%'"), json!([[0]]));
}

#[test]
fn a_failed_postcondition_does_not_decide_a_case_and_steps_count_across_phases() {
    let sandbox = Sandbox::new();
    let mut case = PythonRun::new(sandbox.root().join(SUITE_RUN).join("cases/pay_0000000a"));
    case.phase("test_execution", true, "Paid.", |case| _ = case.closing_step(true, "Paid."));
    case.phase("postconditions", false, "Could not tidy.", |case| {
        _ = case.closing_step(false, "Could not tidy.")
    });
    assert_eq!(
        sandbox.rows("SELECT suite_id, case_id, status, reason, failed_phase FROM runs"),
        json!([["shop", "pay", "passed", "Paid.", null]])
    );
    assert_eq!(
        sandbox.rows("SELECT step, phase FROM steps ORDER BY step"),
        json!([[1, "test"], [2, "postconditions"]])
    );
}

#[test]
fn debug_logs_give_the_model_the_prompt_and_failed_attempts() {
    let sandbox = Sandbox::new();
    let mut run = PythonRun::new(sandbox.root().join("one"));
    run.screen(&login_form());
    let image = json!({"type": "image_url", "image_url": {"url": "data:image/jpeg;base64,QUJDREVG"}});
    let messages =
        json!([{"role": "system", "content": "The house rules."}, {"role": "human", "content": [image]}]);
    for (number, error) in [(1, json!("Error code: 500")), (2, json!(null))] {
        let time = chrono::DateTime::from_timestamp_micros((run.clock * 1e6) as i64 + number * 40_000)
            .unwrap()
            .to_rfc3339();
        let log = json!({"timestamp_iso_utc": time, "attempt": number, "llm": {"model": "qwen-x"}, "request": {"messages": messages}, "error": error});
        write(run.dir.join(format!("log/0000{number}_chat.json")), log.to_string());
    }
    run.response("Now it works.", "").meta("goal", true, "");

    assert_eq!(sandbox.rows("SELECT model, llm_calls FROM runs"), json!([["qwen-x", 1]]));
    assert_eq!(
        sandbox.rows("SELECT step, calls, error FROM llm_calls ORDER BY calls"),
        json!([[1, 0, "Error code: 500"], [1, 1, null]])
    );
    let page = Server::view(&sandbox, &[]).page("/runs/one");
    assert_has(&page, "The house rules.");
    assert!(!page.contains("QUJDREVG"));
}

#[test]
fn lines_that_the_tool_seldom_writes_become_notices() {
    let sandbox = Sandbox::new();
    let mut run = PythonRun::new(sandbox.root().join("one"));
    run.tap_step().line(
        "ActiveInterventionEvent",
        json!({"kind": "relaunch_target", "target": "com.example.shop", "reason": "strayed", "count": 1}),
    );
    run.line(
        "ErrorEvent",
        json!({"where": "fast_agent:device", "exception_type": "HdcError", "message": "cable pulled"}),
    )
    .meta("goal", false, "");
    assert_eq!(
        sandbox.rows("SELECT status, failure_kind, reason, problems FROM runs"),
        json!([["error", "device", "cable pulled", null]])
    );
    assert_eq!(
        sandbox.rows("SELECT data->>'kind' AS a, data->>'text' AS b, data->'extra'->>'exception_type' AS c FROM events WHERE type = 'agent_notice' ORDER BY seq"),
        json!([["relaunch", "strayed", null], ["error", "cable pulled", "HdcError"]])
    );
}

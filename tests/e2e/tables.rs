//! Tests the rows of `tool_calls`, `checkpoints` and `llm_calls`, for runs of each format.

use events::{Basis, Body, CheckpointJudged, Judge, Status};
use serde_json::{Value, json};
use simulator::{Call, Turn};

use crate::support::python::{PythonRun, login_form, suite_run};
use crate::support::suite::passing;
use crate::support::{Lab, Sandbox, native, write};

const SIZES: &str =
    "prompt_bytes, system_bytes, tools_bytes, history_bytes, screen_bytes, images, image_bytes";
const KEYS: &str = "suite_id, suite_run_id, case_id, labels";

/// Returns the text between the last pair of these tags in `prompt`.
fn within<'a>(prompt: &'a str, tag: &str) -> &'a str {
    let (_, rest) = prompt.rsplit_once(&format!("<{tag}>\n")).unwrap();
    rest.split_once(&format!("\n</{tag}>")).unwrap().0
}

#[test]
fn the_sizes_of_a_prompt_are_those_that_the_model_received() {
    let lab = Lab::new();
    lab.configure(json!({"agent": {"perception_mode": "both"}}));
    lab.play([Turn::call("remember", json!({"information": "茶"}))]);
    let rows = lab.sql(&format!("SELECT {SIZES} FROM llm_calls ORDER BY started_at"));
    let (requests, prompts) = (lab.model().requests(), lab.prompts());
    assert_eq!((rows.len(), requests.len()), (2, 2));
    for ((row, request), prompt) in rows.iter().zip(&requests).zip(&prompts) {
        let body = &request.body;
        let tools: Value =
            body["tools"].as_array().unwrap().iter().map(|tool| tool["function"].clone()).collect();
        let text = body.to_string();
        let (_, image) = text.split_once("data:image/jpeg;base64,").unwrap();
        let digits = image.find(['=', '"']).unwrap();
        assert_eq!(row["system_bytes"], body["messages"][0]["content"].as_str().unwrap().len());
        assert_eq!(row["tools_bytes"], tools.to_string().len());
        assert_eq!(row["screen_bytes"], within(prompt, "screen").len());
        assert_eq!((&row["images"], &row["image_bytes"]), (&json!(1), &json!(digits * 3 / 4)));
    }
    let turn = lab.rows("SELECT result FROM tool_calls WHERE step = 1")[0][0].as_str().unwrap().len()
        + r#"{"name":"remember","args":{"information":"茶"}}"#.len()
        + lab.rows("SELECT thought FROM steps WHERE step = 1")[0][0].as_str().map_or(0, str::len);
    assert_eq!([&rows[0]["history_bytes"], &rows[1]["history_bytes"]], [0, turn]);
}

#[test]
fn a_case_has_a_row_for_each_tool_call_and_its_model_calls_name_it() {
    let lab = Lab::new();
    lab.write_suite([passing("cart")]);
    let remember = Call::new("remember", json!({"information": "tea"}));
    lab.model().queue([Turn::calls([remember, Call::new("click", json!({"index": 999}))])]);
    lab.model().queue([Turn::call("complete", json!({"success": false, "message": "No."}))]);
    lab.test(&["--label", "build=9"]).exits(1);
    assert_eq!(
        lab.rows("SELECT step, number, tool, args->>'index', ok FROM tool_calls WHERE step = 1 ORDER BY 2"),
        json!([[1, 1, "remember", null, true], [1, 2, "click", "999", false]])
    );
    assert_eq!(lab.rows("SELECT count(*) FROM tool_calls"), lab.rows("SELECT tool_calls FROM runs"));
    let suite_run = lab.rows("SELECT path FROM suite_runs")[0][0].take();
    assert_eq!(
        lab.rows(&format!("SELECT DISTINCT {KEYS} FROM llm_calls")),
        json!([["shop", suite_run, "cart", r#"{"build":"9"}"#]])
    );
}

#[test]
fn each_judgement_is_a_row_of_checkpoints() {
    let sandbox = Sandbox::new();
    let mut log = native::begin(&sandbox.root().join("one"), native::with_goal("Buy"));
    let by_rule = |passed| CheckpointJudged::by_rule("总计".into(), passed, "¥49".into());
    let by_model = CheckpointJudged { judge: Judge::Model, basis: None, evidence: None, ..by_rule(false) };
    for (step, judged) in [
        (Some(1), CheckpointJudged { unconfirmed: true, ..by_model.clone() }),
        (Some(2), CheckpointJudged { passed: true, basis: Some(Basis::Picture), ..by_model }),
        (None, by_rule(false)),
    ] {
        log.append(step, Body::CheckpointJudged(judged)).unwrap();
    }
    native::finish(log, Status::Failed);
    assert_eq!(
        sandbox
            .rows("SELECT run_id, step, checkpoint, result, basis, evidence FROM checkpoints ORDER BY step"),
        json!([
            ["one", 1, "总计", "unconfirmed", "model", null],
            ["one", 2, "总计", "passed", "picture", null],
            ["one", null, "总计", "failed", "rule", "¥49"],
        ])
    );
    assert_eq!(
        sandbox.rows("SELECT judged_at FROM checkpoints ORDER BY 1"),
        sandbox.rows("SELECT ts FROM events WHERE type = 'checkpoint_judged' ORDER BY 1")
    );
}

#[test]
fn the_python_tools_calls_have_only_the_sizes_that_its_debug_logs_show() {
    const SUITE_RUN: &str = "shop/test_20260102_040000_0000000a";
    let sandbox = Sandbox::new();
    suite_run(&sandbox.root().join(SUITE_RUN));
    let mut run = PythonRun::new(sandbox.root().join("debugged"));
    run.screen(&login_form());
    let image = json!({"type": "image_url", "image_url": {"url": "data:image/jpeg;base64,QUJD"}});
    let messages =
        json!([{"role": "system", "content": "Rules"}, {"role": "human", "content": ["登录", image]}]);
    let time = chrono::DateTime::from_timestamp_micros((run.clock * 1e6) as i64 + 80_000).unwrap();
    let log = json!({"timestamp_iso_utc": time.to_rfc3339(), "request": {"messages": messages}});
    write(run.dir.join("log/00001_chat.json"), log.to_string());
    run.response("Done.", "").meta("goal", true, "");

    assert_eq!(
        sandbox.rows(&format!("SELECT DISTINCT {KEYS}, {SIZES} FROM llm_calls ORDER BY case_id")),
        json!([
            ["shop", SUITE_RUN, "bad", "{}", null, null, null, null, null, null, null],
            ["shop", SUITE_RUN, "good", "{}", null, null, null, null, null, null, null],
            [null, null, null, "{}", 11, 5, null, null, null, 1, null],
        ])
    );
    assert_eq!(
        sandbox.rows(
            "SELECT step, number, tool, target, ok, result, duration_ms FROM tool_calls WHERE run_id LIKE '%good%' ORDER BY 1"
        ),
        json!([[1, 1, "click", "登录", true, "Did it", 150.0], [2, 1, "complete", null, true, "Did it", 150.0]])
    );
}

#[test]
fn an_untimed_atif_trajectory_has_its_tool_calls_and_no_sizes() {
    let sandbox = Sandbox::new();
    let call = |id: &str, x: u32| json!({"tool_call_id": id, "function_name": "tap", "arguments": {"x": x}});
    let step = json!({
        "step_id": 1, "source": "agent", "message": "I tap twice.", "tool_calls": [call("a", 1), call("b", 2)],
        "observation": {"results": [{"source_call_id": "a", "content": "Missed.", "extra": {"is_error": true}}]},
    });
    let trajectory =
        json!({"schema_version": "ATIF-v1.4", "agent": {"name": "other", "version": "1"}, "steps": [step]});
    write(sandbox.root().join("run.json"), trajectory.to_string());
    assert_eq!(
        sandbox.rows("SELECT * FROM tool_calls ORDER BY number"),
        json!([
            ["run.json", 1, 1, "tap", null, r#"{"x":1}"#, null, false, "Missed.", null, null],
            ["run.json", 1, 2, "tap", null, r#"{"x":2}"#, null, null, null, null, null],
        ])
    );
    assert_eq!(
        sandbox.rows(&format!("SELECT {KEYS}, {SIZES} FROM llm_calls")),
        json!([[null, null, null, "{}", null, null, null, null, null, null, null]])
    );
}

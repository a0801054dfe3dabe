//! Tests importing other agents' runs from ATIF files.

use serde_json::{Value, json};

use crate::support::{Sandbox, Server, assert_has, copy_tree, shared, write};

fn image(path: &str) -> Value {
    json!({"type": "image", "source": {"media_type": "image/png", "path": path}})
}

fn trajectory() -> Value {
    let usage = json!({"prompt_tokens": 100, "completion_tokens": 7, "cached_tokens": 40, "cost_usd": 0.5});
    let call = json!([{"tool_call_id": "t", "function_name": "tap", "arguments": {"x": 1}}]);
    let seen =
        json!({"results": [{"content": [{"type": "text", "text": "Tapped."}, image("../outside.png")]}]});
    let helper = json!({"trajectory_id": "h", "agent": {"name": "helper", "version": "1"}, "steps": [{"step_id": 1, "source": "agent", "message": "", "metrics": usage}]});
    json!({
        "agent": {"name": "other", "version": "2", "model_name": "m"},
        "final_metrics": {"total_prompt_tokens": 999_999},
        "steps": [
            {"step_id": 1, "source": "user", "timestamp": "2026-03-01T10:00:00", "message": [{"type": "text", "text": "<b>打开设置"}, image("./shots/1.png")]},
            {"step_id": 2, "source": "agent", "message": "Copied.", "is_copied_context": true, "metrics": usage},
            {"step_id": 3, "source": "agent", "timestamp": "2026-03-01T18:00:05+08:00", "message": "I tap.", "tool_calls": call, "observation": seen, "metrics": usage},
            {"step_id": 4, "source": "agent", "message": "By a script.", "llm_call_count": 0},
            {"step_id": 5, "source": "agent", "message": "Unmetered."},
        ],
        "subagent_trajectories": [helper],
    })
}

#[test]
fn a_trajectory_gets_sql_pages_and_notes_and_shows_only_its_own_pictures() {
    let sandbox = Sandbox::new();
    write(sandbox.root().join("任务/Run.JSON"), format!("\u{feff}{:#}", trajectory()).replace('\n', "\r\n"));
    for name in ["任务/shots/1.png", "任务/shots/private.png", "outside.png"] {
        write(sandbox.root().join(name), "picture");
    }
    write(sandbox.root().join("任务/config.json"), r#"{"agent": {"name": "other"}}"#);
    assert_eq!(
        sandbox.rows("SELECT run_id, origin, status, goal, duration_ms, steps, llm_calls, unmetered_calls, input_tokens, cost_usd, problems FROM runs"),
        json!([["任务/Run.JSON", "import", "unjudged", "<b>打开设置", 5000.0, 4, 3, 1, 200, 1.0, null]])
    );
    assert_eq!(
        sandbox.rows("SELECT tool, ok, screenshot FROM steps WHERE step < 3 ORDER BY step"),
        json!([["tap", null, "shots/1.png"], [null, null, null]])
    );

    let (viewer, run) =
        (Server::view(&sandbox, &["trajectories/任务/Run.JSON"]), "%E4%BB%BB%E5%8A%A1/Run.JSON");
    assert_eq!(viewer.first_page, format!("/runs/{run}"));
    let page = viewer.page(&format!("/runs/{run}?step=1"));
    ["No verdict", "Tapped.", &format!("/files/{run}/shots/1.png")]
        .iter()
        .for_each(|text| assert_has(&page, text));
    let statuses = ["shots/1.png", "shots/private.png", "../outside.png", "config.json"]
        .map(|name| viewer.get(&format!("/files/{run}/{name}")).status);
    assert_eq!(statuses, [200, 404, 404, 404]);
    assert_eq!(
        viewer.post("/api/feedback", json!({"run_id": "任务/Run.JSON", "verdict": "failed"})).status,
        200
    );
    assert_eq!(sandbox.rows("SELECT reviewed_status FROM runs"), json!([["failed"]]));
    assert_has(&sandbox.run(&["show", "trajectories/任务/Run.JSON"]).exits(0).stdout, "打开设置");
}

#[test]
fn a_damaged_or_newer_file_is_named_and_hides_no_other() {
    let (sandbox, whole) = (Sandbox::new(), trajectory());
    write(sandbox.root().join("a-cut.json"), &whole.to_string()[..200]);
    write(
        sandbox.root().join("b-newer.json"),
        json!({"schema_version": "ATIF-v2.0", "agent": whole["agent"], "steps": []}).to_string(),
    );
    write(sandbox.root().join("c-whole.json"), whole.to_string());
    let rows = sandbox.rows("SELECT status, input_tokens, problems FROM runs ORDER BY run_id");
    assert_has(&rows[0].to_string(), r#"["error",null,"a-cut.json:1: is cut short"#);
    assert_has(&rows[1].to_string(), "is ATIF-v2.0");
    assert_eq!(rows[2], json!(["unjudged", 200, null]));
}

#[test]
#[ignore = "needs ../shared"]
fn harbors_own_files_open_with_their_token_totals_and_no_invented_time() {
    let sandbox = Sandbox::new();
    copy_tree(&shared("data/atif"), &sandbox.root());
    let rows = sandbox.rows("SELECT run_id, input_tokens, output_tokens, tool_calls, started_at, duration_ms FROM runs ORDER BY 1");
    let expected = json!([
        ["continued/trajectory.cont-1.json", 4250, 530, 0, null, null],
        ["continued/trajectory.json", 2252, 160, 0, null, null],
        ["openhands.json", 220, 80, 2, null, null],
        ["terminus2-bad-model-reply.json", 2417, 200, 3, null, null],
    ]);
    assert_eq!(rows, expected);
    let times = "SELECT count(t) FROM (SELECT ts AS t FROM events UNION ALL SELECT started_at FROM steps UNION ALL SELECT started_at FROM llm_calls)";
    assert_eq!(sandbox.rows(times), json!([[0]]));
    let viewer = Server::view(&sandbox, &[]);
    assert_has(&viewer.page("/runs/openhands.json?step=1"), "File created successfully");
    ["/", "/costs", "/history", "/metrics"].iter().for_each(|page| _ = viewer.page(page));
}

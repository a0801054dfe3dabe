use events::{AgentNoticeKind, Run, Status};
use serde_json::{Value, json};

use crate::is_run_file;
use crate::test_files::TestFolder;

fn import(steps: Value, extra: Value) -> Run {
    let file = json!({"agent": {"name": "other", "version": "3"}, "steps": steps, "extra": extra});
    let imported = TestFolder::new().with("run.json", file).import(Some("run.json")).unwrap();
    assert_eq!(imported.format.as_str(), "atif");
    Run::fold(&imported.events)
}

#[test]
fn a_trajectory_is_recognised_by_its_version_or_its_keys() {
    for (name, text, expected) in [
        ("a.json", r#"{"schema_version" : "ATIF-v1.4"}"#, true),
        ("a.JSON", r#"{"agent": {}, "steps": [{"step_id": 1}]}"#, true),
        ("a.txt", r#"{"schema_version": "ATIF-v1.4"}"#, false),
        ("a.json", r#"{"schema_version": "1.0", "agent": {}}"#, false),
        ("a.json", r#"[{"schema_version": "ATIF-v1.4"}]"#, false),
    ] {
        assert_eq!(is_run_file(&TestFolder::new().with(name, text).path(name)), expected, "{name}: {text}");
    }
}

#[test]
fn a_bad_file_is_reported_without_being_quoted() {
    for (text, expected) in [
        (r#"{"agent": "#, "a.json:1: is cut short, at column 10"),
        (r#"{"agent": "secret"}"#, "a.json:1: is not valid ATIF, at column 18"),
        (
            r#"{"schema_version": "ATIF-v2.0", "agent": {"name": "a"}, "steps": []}"#,
            "a.json: is ATIF-v2.0, and this release reads only ATIF-v1",
        ),
    ] {
        let problem = TestFolder::new().with("a.json", text).import(Some("a.json")).err().unwrap();
        assert_eq!(problem.to_string(), expected);
    }
}

#[test]
fn each_turn_of_the_agent_is_a_step() {
    let image = |path: &str| json!({"type": "image", "source": {"path": path}});
    let call = |id: &str| json!({"tool_call_id": id, "function_name": "tap"});
    let results =
        json!([{"content": "Stray"}, {"source_call_id": "b", "content": "No", "extra": {"is_error": true}}]);
    let steps = json!([
        {"source": "user", "timestamp": "2026-01-02 03:04:05", "message": [{"type": "text", "text": "Buy tea"}, image("./1.png"), image("../2.png")]},
        {"source": "agent", "message": "Old", "is_copied_context": true},
        {"source": "agent", "message": "Tapping", "tool_calls": [call("a"), call("b")], "observation": {"results": results},
         "llm_call_count": 3, "metrics": {"prompt_tokens": 10.0, "completion_tokens": 2}},
    ]);
    let run = import(steps, Value::Null);
    assert_eq!(run.started.goal.as_deref(), Some("Buy tea"));
    assert_eq!(run.started.producer.as_deref(), Some("other 3"));
    assert_eq!(run.started_at().unwrap().to_rfc3339(), "2026-01-02T03:04:05+00:00");
    assert_eq!(
        (run.status(), run.totals().llm_calls, run.totals().tokens()),
        (Status::Unjudged, 3, Some(12))
    );
    let [step] = &run.steps[..] else { panic!("{:?}", run.steps) };
    assert_eq!(step.thought(), Some("Tapping"));
    assert_eq!(step.screen.as_ref().unwrap().value.screenshot.as_deref(), Some("1.png"));
    let outcomes: Vec<_> =
        step.tools.iter().map(|tool| tool.outcome.as_ref().and_then(|outcome| outcome.ok)).collect();
    assert_eq!(outcomes, [None, Some(false)]);
    assert_eq!(step.agent_notices[0].value.kind, AgentNoticeKind::Observation);
}

#[test]
fn a_file_that_we_exported_keeps_its_steps_and_verdict() {
    let turn = |step: u32| json!({"source": "agent", "extra": {"step": step}});
    let run = import(
        json!([turn(1), turn(1), turn(2)]),
        json!({"harmonyrun": {"status": "failed", "device": "A"}}),
    );
    assert_eq!(run.steps.iter().map(|step| step.llm_calls.len()).collect::<Vec<_>>(), [2, 1]);
    assert_eq!(
        (run.status(), run.started.device.as_deref(), run.started_at()),
        (Status::Failed, Some("A"), None)
    );
}

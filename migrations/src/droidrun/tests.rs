use events::{FailureKind, Run, Status, detect_passwords};
use serde_json::{Value, json};

use crate::test_files::TestFolder;
use crate::{foreign_log_in, is_run_file};

fn code_turns(blocks: &[&str]) -> Vec<Value> {
    let turn = |code: &&str| {
        [
            json!({"type": "CodeActInputEvent"}),
            json!({"type": "CodeActResponseEvent", "thought": "Go", "usage": null}),
            json!({"type": "CodeActCodeEvent", "code": code}),
            json!({"type": "CodeActOutputEvent", "output": "done"}),
        ]
    };
    blocks.iter().flat_map(turn).collect()
}

fn run_folder(events: Vec<Value>, actions: &[Value]) -> TestFolder {
    let macro_file = json!({"description": "Sign in", "actions": actions});
    TestFolder::new().with("trajectory.json", Value::from(events)).with("macro.json", macro_file)
}

fn fold(folder: &TestFolder) -> Run {
    Run::fold(&folder.import(None).unwrap().events)
}

fn tap(index: u32) -> Value {
    json!({"action_type": "tap", "x": index, "y": 0, "element_index": index})
}

#[test]
fn each_action_is_put_in_the_turn_whose_code_caused_it() {
    let blocks = [
        "click(9)",
        "click(5)",
        "click(5)",
        "for i in range(3):\n  click(i)\n  wait(1)",
        "system_button('back')",
    ];
    let wait = json!({"action_type": "wait"});
    let back = json!({"action_type": "key_press", "key_name": "BACK"});
    let unexplained = json!({"action_type": "start_app", "package": "a"});
    let actions = [tap(5), tap(5), tap(0), wait, tap(1), tap(2), back, unexplained];
    let run = fold(&run_folder(code_turns(&blocks), &actions));
    let counts: Vec<_> = run.steps_with_outside().map(|step| step.device_ops.len()).collect();
    assert_eq!(counts, [0, 1, 1, 3, 1, 1]);
    assert_eq!((run.status(), run.started_at(), run.steps[0].ok()), (Status::Unjudged, None, None));
    assert_eq!((run.totals().unmetered_calls, run.totals().usage.input_tokens), (5, None));
}

#[test]
fn the_events_of_each_version_give_the_same_totals() {
    let usage = json!({"request_tokens": 10, "response_tokens": 2});
    let tool = json!({"type": "ToolExecutionEvent", "tool_name": "click", "tool_args": {"index": 1}, "success": true});
    let end = |kind: &str| json!({"type": kind, "success": false, "reason": "Reached max step count of 1"});
    for events in [
        json!([{"type": "TaskInputEvent"}, {"type": "TaskThinkingEvent", "thoughts": "Go", "usage": usage},
            {"type": "TaskExecutionEvent", "code": "tap_by_index(1)"}, end("TaskEndEvent"), end("TaskEndEvent")]),
        json!([{"type": "FastAgentInputEvent"}, {"type": "FastAgentResponseEvent", "thought": "Go", "usage": usage},
            {"type": "FastAgentToolCallEvent"}, tool, {"type": "FastAgentOutputEvent"}, end("FastAgentEndEvent")]),
        json!([{"type": "ManagerContextEvent"}, {"type": "ExecutorContextEvent"},
            {"type": "ExecutorResponseEvent", "response": "Go", "usage": usage},
            {"type": "ExecutorActionEvent", "action_json": r#"{"action": "click", "index": 1}"#}, tool,
            {"type": "ExecutorActionResultEvent", "success": true}, end("ManagerPlanDetailsEvent")]),
    ] {
        let run = fold(&run_folder(events.as_array().unwrap().clone(), &[tap(1)]));
        assert_eq!((run.steps.len(), run.tool_calls(), run.totals().tokens()), (1, 1, Some(12)), "{events}");
        assert_eq!((run.steps[0].thought(), run.steps[0].device_ops.len()), (Some("Go"), 1), "{events}");
        assert_eq!(run.failure_kind(), Some(FailureKind::StepLimit), "{events}");
    }
}

#[test]
fn screens_are_in_numeric_order_and_show_which_text_is_a_password() {
    let state = |id: &str| json!([{"index": 4, "className": "EditText", "resourceId": id, "text": id, "bounds": "0,0,50,90"}]);
    let typed = |text: &str| json!({"action_type": "input_text", "text": text});
    let turns = code_turns(&["type('amelia', 4)", "type('Zq7secret', 4)"]);
    let folder = run_folder(turns, &[tap(4), typed("amelia"), tap(4), typed("Zq7secret")])
        .with("ui_states/9.json", state("app:id/name"))
        .with("ui_states/10.json", state("app:id/password"));
    let imported = folder.import(None).unwrap();
    assert_eq!(
        detect_passwords(&imported.events, &imported.screens).redact_text("amelia Zq7secret"),
        "amelia ••••••"
    );
    assert_eq!(Run::fold(&imported.events).steps[0].screen.as_ref().unwrap().value.height, Some(90));
}

#[test]
fn other_programs_files_of_the_same_name_are_not_taken() {
    let events = Value::from(code_turns(&["click(1)"]));
    let folder = TestFolder::new()
        .with("ours/trajectory.json", &events)
        .with("python/trajectory.json", &events)
        .with("python/meta.json", "{}")
        .with("atif/trajectory.json", r#"{"schema_version": "ATIF-v1.4"}"#)
        .with("trajectory_20250101_120000.json", &events);
    assert_eq!(
        ["ours", "python", "atif"].map(|name| foreign_log_in(&folder.path(name)).is_some()),
        [true, false, false]
    );
    assert!(is_run_file(&folder.path("trajectory_20250101_120000.json")));
}

#[test]
fn a_password_is_found_by_the_tapped_field_or_by_the_thought_that_goes_with_the_code() {
    let is_redacted = |folder: TestFolder| {
        let run = folder.import(None).unwrap();
        !detect_passwords(&run.events, &run.screens).redact_text("Kite2027x").contains("Kite")
    };
    for (id, expected) in [("app:id/password", true), ("app:id/search", false)] {
        let actions = [
            json!({"action_type": "tap", "x": 5, "y": 5}),
            json!({"action_type": "input_text", "text": "Kite2027x"}),
        ];
        let elements =
            json!([{"index": 1, "className": "EditText", "resourceId": id, "bounds": "0,0,10,10"}]);
        let folder = run_folder(code_turns(&["click(1)", "type('Kite2027x')"]), &actions);
        assert_eq!(is_redacted(folder.with("ui_states/0000.json", elements)), expected, "{id}");
    }
    for (thought, expected) in [("Now I enter the password", true), ("Now I search", false)] {
        let mut events = code_turns(&["input_text(\"Kite2027x\")"]);
        events[1]["thought"] = thought.into();
        assert_eq!(
            is_redacted(TestFolder::new().with("trajectory.json", Value::from(events))),
            expected,
            "{thought}"
        );
    }
}

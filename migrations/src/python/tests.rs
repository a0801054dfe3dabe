use events::{ElementRole, FailureKind, Run, Status, SuiteRun, SuiteStatus};
use serde_json::{Value, json};

use super::python_calls::parse_call;
use crate::test_files::{TestFolder, json_lines, problems_of};
use crate::{import_run, import_suite_run};

const SCREEN: &str = "### Phone\n- **App**: shop\n- **Page**: Index\n- **Selected tab**: Home\n- **Screen**: 540×1170 px\n\
    ### UI Tree\n  3. TextInput: \"search\", \"tea\" placeholder=\"Search\" - (30,270,510,350)\n";

/// Returns a trace whose lines are one second apart.
fn trace(lines: impl IntoIterator<Item = Value>) -> String {
    json_lines((1_700_000_000..).zip(lines).map(|(time, mut line)| {
        line["ts_unix"] = json!(time);
        line
    }))
}

fn hdc(serial: &str, output: &str) -> Value {
    json!({"type": "DeviceActionEvent", "op": "hdc", "success": true, "args": {"serial": serial, "stdout_preview": {"text": output}}})
}

fn meta(success: bool, reason: &str) -> Value {
    json!({"user_instruction": "Buy tea", "device": {"serial": "A"}, "outcome": {"success": success, "reason": reason}})
}

#[test]
fn a_trace_becomes_steps_with_their_screens_and_calls() {
    let lines = [
        json!({"type": "FastAgentInputEvent"}),
        json!({"type": "DeviceStateRef", "path": "device_state\\0.txt"}),
        json!({"type": "ScreenshotRef", "path": "screenshots/0.png"}),
        json!({"type": "FastAgentResponseEvent", "thought": "Search", "usage": {"request_tokens": 10, "response_tokens": 2}}),
        json!({"type": "ToolExecutionEvent", "tool_name": "click", "tool_args": {"index": "3"}, "success": true}),
        json!({"type": "FastAgentInputEvent"}),
        json!({"type": "FastAgentResponseEvent", "code": "type({'text': 'tea'})", "usage": {"request_tokens": 0, "response_tokens": 0}}),
        json!({"type": "NewEvent"}),
    ];
    let folder = TestFolder::new()
        .with("trace.jsonl", trace(lines))
        .with("device_state/0.txt", SCREEN)
        .with("meta.json", meta(true, "Done"));
    let imported = folder.import(None).unwrap();
    assert_eq!(imported.problems.iter().map(|problem| problem.line).collect::<Vec<_>>(), [Some(8)]);
    let run = Run::fold(&imported.events);
    assert_eq!((run.status(), run.started.goal.as_deref()), (Status::Passed, Some("Buy tea")));
    assert_eq!(
        (run.totals().llm_calls, run.totals().unmetered_calls, run.totals().tokens()),
        (2, 1, Some(12))
    );

    let [first, second] = &run.steps[..] else { panic!("{:?}", run.steps) };
    let seen = &first.screen.as_ref().unwrap().value;
    assert_eq!((seen.page.as_deref(), seen.width), (Some("Index › Home"), Some(540)));
    assert_eq!(seen.screenshot.as_deref(), Some("screenshots/0.png"));
    let target = first.tools[0].call.target.as_ref().unwrap();
    assert_eq!((target.role, target.id.as_str(), target.label()), (ElementRole::Field, "search", "Search"));
    // The second call was never made, but the reply still shows what it would have typed.
    assert!(second.tools.is_empty());
    assert_eq!(
        second.llm_calls[0].reply.as_ref().unwrap().tool_calls[0].args.to_value(),
        json!({"text": "tea"})
    );
}

#[test]
fn an_action_fails_if_its_own_hdc_process_printed_a_failure() {
    for (serial, is_ok) in [("A", false), ("another phone", true)] {
        let mut process = hdc(serial, "[Fail]Not connected");
        process["ts_unix"] = json!(2);
        let tap = json!({"type": "DeviceActionEvent", "ts_unix": 1, "op": "tap", "readonly": false, "success": true});
        let folder = TestFolder::new()
            .with("trace.jsonl", json_lines([process, tap]))
            .with("meta.json", meta(true, ""));
        let run = Run::fold(&folder.import(None).unwrap().events);
        assert_eq!(run.outside_steps.device_ops[0].value.ok, is_ok, "{serial}");
    }
}

#[test]
fn the_failure_kind_comes_from_the_beginning_of_the_reason() {
    for (reason, status, kind) in [
        ("No tea was found", Status::Failed, Some(FailureKind::Expectation)),
        ("The page says LLM call failed", Status::Failed, Some(FailureKind::Expectation)),
        ("step 3: LLM call failed: timeout", Status::Error, Some(FailureKind::Model)),
        ("Precondition failed: Device disconnected", Status::Error, Some(FailureKind::Device)),
        ("Precondition failed: Reached max steps", Status::Failed, Some(FailureKind::Precondition)),
        ("Reached max steps", Status::Failed, Some(FailureKind::StepLimit)),
        ("Aborted [loop]", Status::Failed, Some(FailureKind::Stuck)),
        ("Skipped: no phone", Status::Skipped, None),
    ] {
        let folder = TestFolder::new()
            .with("trace.jsonl", trace([hdc("A", "")]))
            .with("meta.json", meta(false, reason));
        let run = Run::fold(&folder.import(None).unwrap().events);
        assert_eq!((run.status(), run.failure_kind()), (status, kind), "{reason}");
    }
}

#[test]
fn a_case_without_its_meta_file_is_judged_by_its_test_phase() {
    let phase = |phase: &str, success: bool| {
        [
            json!({"type": "PhaseStartEvent", "phase": phase}),
            json!({"type": "PhaseEndEvent", "phase": phase, "success": success, "reason": phase}),
        ]
    };
    let lines = [phase("test_execution", false), phase("postconditions", true)].concat();
    let imported = TestFolder::new().with("trace.jsonl", trace(lines)).import(None).unwrap();
    let run = Run::fold(&imported.events);
    assert_eq!((run.status(), run.reason()), (Status::Failed, Some("test_execution")));
    assert_eq!(
        problems_of(&imported),
        ["meta.json: is missing; the verdict and the totals come from the other files"]
    );
}

#[test]
fn a_suite_run_is_read_from_its_report_and_informs_its_cases() {
    let finished = json!({"id": "buy", "title": "Buy tea", "success": true, "skipped": false, "trajectory_path": "C:\\runs\\cases\\buy_0000000a\\"});
    let placeholder = json!({"id": "a/b", "title": "Cut off", "success": false});
    let folder = TestFolder::new()
        .with("report.json", json!({"suite_id": "shop", "results": [finished, placeholder]}))
        .with("meta.json", json!({"started_at": "2020-01-01T00:00:00Z", "status": "running"}))
        .with("cases/buy_0000000a/trace.jsonl", "")
        .with("cases/a_b_0000000b/trace.jsonl", "");
    let imported = import_suite_run(&folder.files(""));
    let suite_run = SuiteRun::fold(&imported.events, &[], imported.is_live(None));
    assert_eq!(suite_run.status, SuiteStatus::Interrupted);
    assert_eq!(suite_run.counts_in_words(), "1 passed, 1 not run");
    assert!(imported.is_live(Some(chrono::Utc::now())));

    for (name, case_id, status) in
        [("buy_0000000a", "buy", Status::Passed), ("a_b_0000000b", "a/b", Status::Interrupted)]
    {
        let case = import_run(&folder.files(&format!("cases/{name}")), Some(&imported)).unwrap();
        let run = Run::fold(&case.events);
        assert_eq!(run.status(), status);
        let case = run.started.case.unwrap();
        assert_eq!((case.suite_id.as_deref(), case.case_id.as_str()), (Some("shop"), case_id));
    }
}

#[test]
fn a_call_in_pythons_notation_becomes_json() {
    for (line, expected) in [
        (
            "type({'text': 'True', 'clear': True, 'index': None})",
            Some(json!({"text": "True", "clear": true, "index": null})),
        ),
        (r#"type({'text': "it's \u8336\n"})"#, Some(json!({"text": "it's 茶\n"}))),
        ("type({'text': 'cut off)", None),
        ("not a call", None),
    ] {
        assert_eq!(parse_call(line).map(|(_, args)| args.to_value()), expected, "{line}");
    }
}

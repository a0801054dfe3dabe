use events::{FailureKind, Run, Status};
use serde_json::{Value, json};

use crate::test_files::{PNG_BASE64, TestFolder, problems_of};
use crate::{ImportedRun, companion_files, is_run_file};

fn task(kind: &str, start: u64, mut fields: Value) -> Value {
    let (category, name) = kind.split_once('/').unwrap();
    let defaults = json!({"type": category, "subType": name, "status": "finished",
        "timing": {"start": 1_770_000_000_000 + start, "end": 1_770_000_000_010 + start, "cost": 10}});
    for (key, value) in defaults.as_object().unwrap() {
        fields.as_object_mut().unwrap().entry(key).or_insert(value.clone());
    }
    fields
}

fn dump(id: &str, tasks: &[Value]) -> Value {
    json!({"sdkVersion": "1.7.0", "groupName": "Midscene Report", "executions": [{"id": id, "name": id, "tasks": tasks}]})
}

fn plan(start: u64, screenshot: Value) -> Value {
    let usage = json!({"prompt_tokens": 100, "completion_tokens": 7, "model_name": "m"});
    let context = json!({"shotSize": {"width": 100, "height": 200}, "screenshot": screenshot});
    let fields = json!({"param": {"userInstruction": "Buy __midscene_lt__milk__midscene_gt__"}, "usage": usage,
        "log": {"usage": usage}, "uiContext": context, "output": {"log": "Tap it"}});
    task("Planning/Plan", start, fields)
}

fn tap(start: u64) -> Value {
    task(
        "Action Space/Tap",
        start,
        json!({"param": {"locate": {"center": [10.4, 20], "description": "Milk"}}}),
    )
}

fn tag(attributes: &str, dump: &Value) -> String {
    format!("<script type=\"midscene_web_dump\" {attributes}>\n{dump}\n</script>")
}

fn fold(imported: &ImportedRun) -> Run {
    Run::fold(&imported.events)
}

#[test]
fn a_plan_and_its_action_are_one_step() {
    let cancelled = task("Action Space/Tap", 0, json!({"status": "cancelled", "timing": null}));
    let not_found = task(
        "Planning/Locate",
        50,
        json!({"status": "failed", "errorMessage": "not found",
        "usage": {"prompt_tokens": 5}, "searchAreaUsage": {"prompt_tokens": 3}}),
    );
    let tasks = [plan(0, Value::Null), tap(20), plan(40, Value::Null), not_found, cancelled];
    let run = fold(&TestFolder::new().with("a.json", dump("1", &tasks)).import(Some("a.json")).unwrap());
    assert_eq!((run.status(), run.started.goal.as_deref()), (Status::Unjudged, Some("Buy <milk>")));
    assert_eq!((run.steps.len(), run.tool_calls(), run.device_actions()), (2, 1, 1));
    assert_eq!((run.totals().llm_calls, run.totals().usage.input_tokens), (4, Some(208)));
    assert_eq!(run.totals().usage.cached_tokens, None);
    assert_eq!(run.steps[0].thought(), Some("Tap it"));
    assert_eq!(run.steps[0].device_ops[0].value.args.to_value(), json!({"x": 10, "y": 20}));
    assert_eq!(run.steps[1].agent_notices[0].value.text, "not found");
}

#[test]
fn every_form_of_a_screenshot_is_found() {
    let data_uri = format!("data:image/png;base64,{PNG_BASE64}");
    for (reference, expected) in [
        (json!(data_uri), "index.html#"),
        (json!({"$screenshot": "tagged"}), "index.html#"),
        (json!({"base64": "./screenshots/saved.png"}), "screenshots/saved.png"),
        (json!({"id": "saved", "storage": "file", "path": "/etc/saved.png"}), "screenshots/saved.png"),
        (json!({"id": "tagged", "storage": "file", "path": "./screenshots/lost.png"}), "index.html#"),
    ] {
        let image_tag = format!(r#"<script type="midscene-image" data-id="tagged">{data_uri}</script>"#);
        let html = tag("", &dump("1", &[plan(0, reference.clone())])) + &image_tag;
        let folder = TestFolder::new().with("index.html", html).with("screenshots/saved.png", "png");
        let run = fold(&folder.import(Some("index.html")).unwrap());
        let name = run.steps[0].screen.as_ref().unwrap().value.screenshot.clone().unwrap();
        assert!(name.starts_with(expected) && folder.files("").read(&name).is_ok(), "{reference}: {name}");
    }
}

#[test]
fn a_report_has_one_run_for_each_group_with_the_last_state_of_each_execution() {
    let assertion =
        task("Insight/Assert", 90, json!({"param": {"assertion": "Paid"}, "output": false, "thought": "No"}));
    let html = [
        format!("<html>{}", " ".repeat(20_000)),
        r#"<script>let open = '<script type="midscene_web_dump">' + json</script>"#.to_owned(),
        tag(r#"data-group-id="a""#, &dump("1", &[plan(0, Value::Null)])),
        tag(
            r#"playwright_test_title="%E7%BB%93%E8%B4%A6" playwright_test_status="failed""#,
            &dump("1", &[assertion]),
        ),
        tag(r#"data-group-id="a""#, &dump("1", &[plan(0, Value::Null), tap(20)])),
        tag(r#"data-group-id="a""#, &dump("2", &[tap(40)])),
        r#"<script type="midscene_web_dump">{"executions": ["#.to_owned(),
    ];
    let folder = TestFolder::new().with("a.html", html.concat()).with("other.html", "<html>");
    assert!(is_run_file(&folder.path("a.html")) && !is_run_file(&folder.path("other.html")));
    let imported = folder.import_file("a.html").unwrap();
    let [grouped, tested] = &imported.iter().map(fold).collect::<Vec<_>>()[..] else { panic!() };
    assert_eq!((grouped.totals().llm_calls, grouped.tool_calls()), (1, 2));
    assert_eq!((tested.failure_kind(), tested.reason()), (Some(FailureKind::Expectation), Some("No")));
    assert_eq!(tested.started.case.as_ref().unwrap().case_id, "结账");
    assert_eq!(problems_of(&imported[0]), ["a.html: has a dump that is cut short, which is left out"]);
}

#[test]
fn the_parts_of_a_split_dump_are_one_run() {
    let folder = TestFolder::new()
        .with("1.execution.json", dump("1", &[tap(0)]))
        .with("2.execution.json", dump("2", &[tap(20)]));
    assert!(is_run_file(&folder.path("1.execution.json")) && !is_run_file(&folder.path("2.execution.json")));
    assert_eq!(companion_files(&folder.path("1.execution.json")).collect::<Vec<_>>(), ["2.execution.json"]);
    assert_eq!(fold(&folder.import(Some("1.execution.json")).unwrap()).steps.len(), 2);
}

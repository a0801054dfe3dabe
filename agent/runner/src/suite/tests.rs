use device::DeviceFacts;
use serde_json::{Value, json};

use crate::SuiteOptions;
use crate::testing::{parse_suite, reader, suite_text};

#[test]
fn checkpoints_are_separate_for_the_model_and_inline_in_the_log() {
    let steps = json!([{"action": " Open the cart ", "checkpoint": "It is empty"}, "Go back"]);
    let file = parse_suite(json!([{"id": "cart", "level": "L3", "test_steps": steps}])).unwrap();
    let case = &file.suite.cases[0];
    assert_eq!(case.level, 3);
    assert_eq!(case.plan.steps, "1. Open the cart\n2. Go back");
    assert_eq!(
        case.record.steps.as_deref(),
        Some("1. Open the cart\n   Checkpoint: It is empty\n2. Go back")
    );
    let checkpoints: Vec<_> =
        case.plan.checkpoints.iter().map(|each| (each.after_step, &*each.text)).collect();
    assert_eq!(checkpoints, [(Some(1), "It is empty"), (None, "Done")]);
}

#[test]
fn each_mistake_gets_a_line() {
    let check = |cases: Value, fragments: &[&str]| {
        let message = parse_suite(cases).err().unwrap().message;
        assert_eq!(message.lines().count(), fragments.len(), "{message}");
        for (line, fragment) in message.lines().zip(fragments) {
            assert!(line.starts_with("shop.json:") && line.contains(fragment), "{message}");
        }
    };
    check(json!([{"id": "a", "level": "L9"}]), &["level"]);
    check(
        json!(["a", "a", {"id": "b", "test_steps": " ", "expected_result": " "}]),
        &["an earlier case has the id \"a\"", "could only pass"],
    );
    check(json!([{"id": "a", "config_overrides": {"stepz": 1, "timeout": -1}}]), &["no such key", "seconds"]);
}

#[test]
fn requirements_come_from_requires_and_from_overrides() {
    let check = |fields: Value, foldable: bool, lack: Option<&str>| {
        let mut case = fields.clone();
        case["id"] = json!("a");
        let phone =
            DeviceFacts { name: Some("HUAWEI Mate 60".to_owned()), foldable, ..DeviceFacts::default() };
        let file = parse_suite(json!([case])).unwrap();
        assert_eq!(file.suite.cases[0].requires.unmet_by(&phone).as_deref(), lack, "{fields}");
    };
    check(json!({}), true, None);
    check(json!({"config_overrides": {"fold_display": "folded"}}), false, Some("a foldable phone"));
    check(json!({"requires": {"features": ["set_fold_display"]}}), false, Some("a foldable phone"));
    check(json!({"requires": {"foldable": true}}), true, None);
    check(json!({"requires": {"foldable": false}}), true, Some("a phone that does not fold"));
    check(json!({"requires": {"models": ["Pura", "mate 60"]}}), false, None);
    check(json!({"requires": {"models": ["Pura", "Nova"]}}), false, Some("the model Pura or Nova"));
}

#[test]
fn a_folder_yields_each_of_its_suites_once_and_nothing_else() {
    let root = tempfile::tempdir().unwrap();
    let write = |name: &str, text: &str| {
        let path = root.path().join(name);
        std::fs::create_dir_all(path.parent().unwrap()).unwrap();
        std::fs::write(path, text).unwrap();
    };
    for name in ["b.JSON", "a/c.yml", ".hidden/d.json", "node_modules/e.json", "f.txt"] {
        write(name, &suite_text(json!(["a"])));
    }
    write("other/package.json", "{}");
    let read = |names: &[&str]| {
        let paths = names.iter().map(|name| root.path().join(name)).collect();
        reader(&SuiteOptions { paths, ..SuiteOptions::default() }).read_all()
    };
    let paths: Vec<_> = read(&["", "b.JSON"]).unwrap().files.into_iter().map(|file| file.path).collect();
    assert_eq!(paths, ["a/c.yml", "b.JSON"].map(|name| root.path().join(name)));
    assert!(read(&["other"]).err().unwrap().message.ends_with("has no suite file"));
}

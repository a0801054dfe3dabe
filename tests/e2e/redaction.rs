//! Tests that a typed password appears in no table, page or served file.

use serde_json::{Value, json};

use crate::support::python::{PythonRun, element, login_form, suite_files};
use crate::support::{Sandbox, Server, assert_has, assert_lacks, read, write};

/// Returns the text of the tables, pages and files that show the run at `path`.
fn everything_shown(sandbox: &Sandbox, path: &str) -> String {
    let server = Server::view(sandbox, &[]);
    let tables = ["runs", "steps", "device_ops", "events"]
        .map(|table| json!(sandbox.sql(&format!("SELECT * FROM {table}"))).to_string());
    let pages = ["step=1", "step=2", "tab=events&kind=all", "tab=console", "tab=details"]
        .map(|query| server.page(&format!("/runs/{path}?{query}")));
    let files = ["trace.jsonl", "meta.json", "console.log"]
        .map(|name| server.get(&format!("/files/{path}/{name}")).body);
    [&tables[..], &pages, &files, &[server.page("/")]].concat().join("\n")
}

#[test]
fn a_password_is_redacted_throughout_its_run_however_it_is_quoted() {
    let sandbox = Sandbox::new();
    let password = r#"Zq7'pa"ss\密Wx9"#;
    let mut run = PythonRun::new(sandbox.root().join("run"));
    run.typing_step(&login_form(), 2, password).typing_step(&login_form(), 1, "alice-the-user");
    run.line("ExecutorActionEvent", json!({"action_json": r#"{"text": "Zq7'pa\"ss\\\u5bc6Wx9"}"#}));
    run.closing_step(false, &format!("{password} was refused")).meta(
        &format!("用密码{password}登录"),
        false,
        &format!("{password} was refused"),
    );
    let before = read(run.dir.join("trace.jsonl"));

    let shown = everything_shown(&sandbox, "run");
    assert_lacks(&shown, "Zq7");
    assert_lacks(&shown, "Wx9");
    assert_has(&shown, "用密码••••••登录");
    assert_has(&shown, "alice-the-user");
    assert_eq!(read(run.dir.join("trace.jsonl")), before);
}

#[test]
fn a_short_password_is_redacted_only_where_it_is_typed_and_in_the_goal() {
    let sandbox = Sandbox::new();
    let mut run = PythonRun::new(sandbox.root().join("run"));
    run.typing_step(&login_form(), 2, "1234")
        .response("I have typed 1234 now.", "")
        .closing_step(true, "Done.")
        .meta("Unlock with 1234, then buy item 12345", true, "Done.");
    let shown = everything_shown(&sandbox, "run");
    assert_has(&shown, "Unlock with ••••••, then buy item 12345");
    assert_has(&shown, "欢迎 1234");
    assert_lacks(&shown.replace("欢迎 1234", "").replace("12345", ""), "1234");
}

#[test]
fn a_password_field_is_detected_by_its_id_label_dots_or_keyboard() {
    let sandbox = Sandbox::new();
    let field = || element(2, "TextInput", "", None);
    let mut by_id = field();
    by_id["resourceId"] = "loginPwdInput".into();
    let cases: [(&str, Vec<Value>, i32, Vec<Value>); 6] = [
        ("by-its-id", vec![by_id], 2, vec![]),
        ("by-its-label", vec![element(1, "Text", "Password", None), field()], 2, vec![]),
        ("by-the-dots-afterwards", vec![field()], 2, vec![element(2, "TextInput", "••••", None)]),
        ("by-the-keyboard-afterwards", vec![field()], 2, vec![element(7, "Text", "华为安全键盘", None)]),
        (
            "by-the-keyboard-when-focused",
            vec![element(7, "Text", "Huawei Secure Keyboard", None)],
            -1,
            vec![],
        ),
        (
            "plain-shipping-address",
            vec![element(1, "Text", "Shipping", None), field()],
            2,
            vec![element(1, "Text", "忘记密码", None)],
        ),
    ];
    for (number, (text, before, index, after)) in cases.iter().enumerate() {
        PythonRun::later(sandbox.root().join(text), number + 1)
            .typing_step(before, *index, text)
            .screen(after);
    }
    let without_elements = PythonRun::new(sandbox.root().join("no-ui-states"))
        .typing_step(&login_form(), 2, "by-the-screen-text")
        .dir
        .clone();
    std::fs::remove_dir_all(without_elements.join("ui_states")).unwrap();
    assert_eq!(
        sandbox.rows(
            "SELECT args->>'text' AS typed, count(*) FROM steps WHERE tool = 'type' GROUP BY 1 ORDER BY 2"
        ),
        json!([["plain-shipping-address", 1], ["••••••", 6]])
    );
}

#[test]
fn a_password_is_redacted_when_the_run_was_cut_off_before_typing_it() {
    let sandbox = Sandbox::new();
    let mut run = PythonRun::new(sandbox.root().join("run"));
    run.screen(&login_form()).response(
        "I go on.",
        "click({'index': 2})\ntype({'index': 2, 'text': \"it's-hunter2\", 'clear': True})",
    );
    run.raw(
        r#"{"type": "FastAgentToolCallEvent", "tool_calls_repr": "type({'index': 2, 'text': \"it's-hunte"#,
    );
    assert_lacks(&everything_shown(&sandbox, "run"), "hunte");
}

#[test]
fn a_suites_own_files_hide_its_cases_passwords() {
    let sandbox = Sandbox::new();
    let path = "shop/test_20260102_040000_0000000a";
    let dir = sandbox.root().join(path);
    PythonRun::new(dir.join("cases/login_0000000a"))
        .typing_step(&login_form(), 2, "hunter22")
        .case_meta("login", Some((true, "")));
    suite_files(&dir, "completed", &[("login", Some(("login_0000000a", true)))]);
    write(
        dir.join("report.json"),
        read(dir.join("report.json")).replace("From the report", "Typed hunter22"),
    );
    write(dir.join("console.log"), "I type hunter22\n");
    PythonRun::new(dir.join("cases/other_0000000a"))
        .tap_step()
        .case_meta("other", Some((false, "Not signed in with hunter22")));
    assert_lacks(&everything_shown(&sandbox, &format!("{path}/cases/other_0000000a")), "hunter22");
    let server = Server::view(&sandbox, &[]);
    assert_has(&server.page(&format!("/files/{path}/report.json")), "Typed ••••••");
    assert_has(&server.page(&format!("/runs/{path}/cases/login_0000000a?tab=console")), "I type ••••••");
}

use events::*;
use serde_json::{Value, json};

use crate::events;

fn redactor(secret: &str) -> Redactor {
    Redactor::new([(secret.to_owned(), "#".to_owned())])
}

fn started(goal: &str) -> Body {
    Body::RunStarted(Box::new(RunStarted { goal: Some(goal.into()), ..RunStarted::default() }))
}

fn field(hint: &str, text: &str) -> Element {
    Element {
        index: Some(1),
        role: ElementRole::Field,
        placeholder: Some(hint.into()),
        text: text.into(),
        ..Element::default()
    }
}

/// Returns the `text` argument of a tool call once the run's detected passwords are redacted.
fn redact_typing(goal: &str, tool: &str, args: Value, before: Element, after: Element) -> Value {
    let call = ToolCalled { name: tool.into(), args: args.into(), ..ToolCalled::default() };
    let mut events = events([
        (None, started(goal)),
        (Some(1), Body::ScreenSeen(Box::default())),
        (Some(1), Body::ToolCalled(call.into())),
        (Some(2), Body::ScreenSeen(Box::default())),
    ]);
    let screen = |element| Screen { elements: vec![element], ..Screen::default() };
    let screens = Screens::from([(1, screen(before)), (3, screen(after))]);
    detect_passwords(&events, &screens).redact_event(&mut events[2]);
    json!(events[2].data())["args"]["text"].take()
}

#[test]
fn the_shorter_a_secret_is_the_fewer_kinds_of_text_it_is_replaced_in() {
    for (secret, text, in_any_text, in_a_sentence, in_a_goal) in [
        ("hunter22", "xhunter22x", "x#x", "x#x", "x#x"),
        ("13800138000", "Call 138 0013 8000", "Call #", "Call #", "Call #"),
        ("p@ss word", "?q=p%40ss%20word", "?q=#", "?q=#", "?q=#"),
        ("1234", "输入1234, not 12345", "输入1234, not 12345", "输入#, not 12345", "输入#, not 12345"),
        ("12", "12. Type 12", "12. Type 12", "12. Type 12", "12. Type #"),
        ("12", r#"{"text":"12"}"#, r##"{"text":"#"}"##, r##"{"text":"#"}"##, r##"{"text":"#"}"##),
    ] {
        let redactor = redactor(secret);
        assert_eq!(redactor.redact_text(text), in_any_text);
        assert_eq!(redactor.redact_sentence(text), in_a_sentence);
        assert_eq!(redactor.redact_goal(text), in_a_goal);
    }
}

#[test]
fn a_typed_text_is_a_password_if_the_field_the_next_screen_or_the_goal_says_so() {
    for (goal, hint, shown_after, is_password) in [
        ("Sign in", "Password", "", true),
        ("Sign in", "请输入密码", "", true),
        ("Sign in", "Code", "••••", true),
        ("Sign in with password tea4two", "Search", "tea4two", true),
        ("Sign in", "Search", "tea4two", false),
        ("Sign in", "请输入手机号找回密码", "tea4two", false),
    ] {
        let args = json!({"text": "tea4two", "index": 1});
        let typed = redact_typing(goal, "type", args, field(hint, ""), field(hint, shown_after));
        assert_eq!(typed, if is_password { PASSWORD_PLACEHOLDER } else { "tea4two" }, "{goal}: {hint}");
    }
}

#[test]
fn a_typed_password_is_found_in_every_form_of_call() {
    for (tool, args, expected) in [
        ("type", json!({"text": 12, "index": "1"}), PASSWORD_PLACEHOLDER),
        ("type_at", json!({"text": "tea4two", "x": 1, "y": 1}), PASSWORD_PLACEHOLDER),
        ("browser_fill", json!({"text": "tea4two", "selector": "#loginPwd"}), PASSWORD_PLACEHOLDER),
        ("browser_fill", json!({"text": "tea4two", "selector": "#name"}), "tea4two"),
        ("type", json!({"text": "${secret:PW}", "index": 1}), "${secret:PW}"),
    ] {
        let typed = redact_typing("Sign in", tool, args, field("Password", ""), field("Password", "••"));
        assert_eq!(typed, expected, "{tool}");
    }
}

#[test]
fn a_short_stated_password_is_replaced_wherever_the_goal_is_repeated() {
    let redactor = detect_passwords(&events([(None, started("Enter the PIN 1234"))]), &Screens::new());
    assert_eq!(
        redactor.redact_text("Goal: Enter the PIN 1234. x=1234"),
        "Goal: Enter the PIN ••••••. x=1234"
    );
}

#[test]
fn a_stream_holds_back_what_may_be_the_start_of_a_secret() {
    let redactor = redactor("hunter22");
    let mut pending = String::new();
    let shown = ["I type hun", "ter22 and hu", "rry."].map(|piece| {
        pending.push_str(piece);
        redactor.redact_stream(&mut pending)
    });
    assert_eq!(shown, ["I type ", "# and ", "hurry."]);
}

#[test]
fn a_file_is_redacted_in_its_own_format() {
    for (name, text, expected) in [
        ("meta.json", r#"{"a":  1}"#, r#"{"a":  1}"#),
        ("meta.json", r#"{"text": 1234}"#, "{\n  \"text\": \"#\"\n}"),
        ("console.log", "Typed 1234\n", "Typed #\n"),
        ("hilog.txt", "pid 1234\n", "pid 1234\n"),
        (
            "trace.jsonl",
            "{\"text\":\"1234\"}\n\n{\"text\":\"12",
            "{\"text\":\"#\"}\n{\"withheld\": \"this line cannot be read, so it cannot be masked\"}\n",
        ),
    ] {
        assert_eq!(redactor("1234").redact_file(name, text), expected, "{name}");
    }
}

#[test]
fn a_damaged_log_that_speaks_of_a_password_has_its_free_text_withheld() {
    let is_unsafe = |goal| may_contain_unknown_password(&events([(None, started(goal))]), &Screens::new());
    assert_eq!([is_unsafe("Type my usual password"), is_unsafe("Open the cart")], [true, false]);

    let mut events = events([(None, started("Type my usual password"))]);
    let redactor = Redactor::default().with_free_text_withheld(&events);
    redactor.redact_event(&mut events[0]);
    assert!(Run::fold(&events).started.goal.unwrap().starts_with("[withheld:"));
    assert_eq!(redactor.redact_file("device_state/0000.txt", "A page"), "A page");
    assert!(redactor.merged_for_run(&Redactor::default(), &events).withholds_free_text());
    assert!(!Redactor::union([&redactor]).withholds_free_text());
}

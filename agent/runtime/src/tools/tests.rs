use device::{DeviceFacts, Perception, PerceptionMode, TapPlacement};
use events::{ToolName, ToolRequest};
use serde_json::{Value, json};

use super::*;
use crate::testing::screen;

fn parsed(name: &str, arguments: Value) -> ParsedCall {
    let name = name.to_owned();
    ParsedCall::new(&ToolRequest {
        call_id: "t1".into(),
        provider_call_id: None,
        name,
        args: arguments.into(),
    })
}

/// Returns the error that the model would be given for its arguments, whether on parsing or on execution.
fn argument_error(call: &ParsedCall) -> Option<String> {
    let error = match call.call.as_ref()? {
        Err(error) => error,
        Ok(ToolCall::Phone(PhoneCall::Type(arguments))) => arguments.input.as_ref().err()?,
        Ok(ToolCall::Phone(PhoneCall::TypeAt(arguments))) => arguments.input.as_ref().err()?,
        Ok(ToolCall::Plan(arguments)) => arguments.items.as_ref().err()?,
        Ok(_) => return None,
    };
    Some(error.to_string())
}

fn full_phone() -> DeviceFacts {
    DeviceFacts { foldable: true, has_pin: true, ..DeviceFacts::default() }
}

fn selection<'a>(
    audience: RequestRole,
    mode: PerceptionMode,
    withheld: &'a [String],
    phone: &'a DeviceFacts,
) -> ToolSelection<'a> {
    ToolSelection { audience, mode, withheld, phone, has_checkpoints: true }
}

/// Returns the definition of every tool. With `click_at` withheld, no tool is redundant.
fn all_definitions() -> Vec<llm::Tool> {
    let phone = full_phone();
    let mut all = selection(RequestRole::Direct, PerceptionMode::A11y, &[], &phone).definitions();
    all.extend(
        selection(RequestRole::Direct, PerceptionMode::A11y, &["click_at".into()], &phone).definitions(),
    );
    all.extend(selection(RequestRole::Manager, PerceptionMode::A11y, &[], &phone).definitions());
    let definition = |tool: &ToolName| all.iter().find(|own| own.name == tool.as_str()).unwrap().clone();
    ToolName::ALL.iter().map(definition).collect()
}

#[test]
fn definitions_are_as_the_model_gets_them() {
    let lines: Vec<_> = all_definitions().iter().map(|tool| json!(tool).to_string()).collect();
    insta::assert_snapshot!("definitions", lines.join("\n"));
}

#[test]
fn the_definitions_of_an_ordinary_test_stay_small() {
    let tools =
        selection(RequestRole::Direct, PerceptionMode::A11y, &[], &DeviceFacts::default()).definitions();
    let bytes = json!(tools).to_string().len();
    assert!(bytes < 5300, "every request carries {bytes} bytes of tool definitions");
}

#[test]
fn the_parser_reads_every_argument_that_a_schema_names() {
    let example = |schema: &Value| match schema["type"].as_str().unwrap() {
        _ if schema["enum"].is_array() => schema["enum"][0].clone(),
        "integer" | "number" => json!(150),
        "boolean" => json!(true),
        "string" => json!("tea"),
        _ if schema["items"]["type"] == "object" => json!([{"text": "Pay", "status": "todo"}]),
        _ => json!([1, 2]),
    };
    for tool in all_definitions() {
        let properties = tool.parameters["properties"].as_object().unwrap();
        let full: Value = properties.iter().map(|(name, schema)| (name.clone(), example(schema))).collect();
        let meaning = |arguments: &Value| format!("{:?}", parsed(&tool.name, arguments.clone()).call);
        assert_eq!(argument_error(&parsed(&tool.name, full.clone())), None, "{}", tool.name);
        for name in properties.keys() {
            let mut arguments = full.clone();
            arguments["cannot_tell"] = json!(name == "cannot_tell");
            let with_it = meaning(&arguments);
            arguments[name].take();
            assert_ne!(meaning(&arguments), with_it, "{} ignores {name}", tool.name);
        }
    }
}

#[test]
fn loosely_written_arguments_mean_the_same_as_exact_ones() {
    let check = |name, loose, exact| {
        let exact = parsed(name, exact);
        assert_eq!(argument_error(&exact), None);
        assert_eq!(format!("{:?}", parsed(name, loose).call), format!("{:?}", exact.call));
    };
    check("click", json!({"index": " 3 ", "why": "unknown"}), json!({"index": 3}));
    check("click", json!({"index": 3.0}), json!({"index": 3}));
    check("click_at", json!({"coordinate": "(10, 20)"}), json!({"x": 10, "y": 20}));
    check("type", json!({"text": 13800138000_u64}), json!({"text": "13800138000", "index": -1}));
    check("type", json!({"text": "a", "clear": "True"}), json!({"text": "a", "clear": true}));
    check("wait", json!({"duration": "null"}), json!({}));
    check("pinch_zoom", json!({"direction": "IN"}), json!({"direction": "in"}));
    check("remember", json!({"information": 31}), json!({"information": "31"}));
    check(
        "complete",
        json!({"success": "true", "reason": "Done"}),
        json!({"success": true, "message": "Done"}),
    );
    check("complete", json!({"cannot_tell": true}), json!({"success": true, "cannot_tell": true}));
    check(
        "plan",
        json!({"items": r#"[{"text": "Pay"}]"#}),
        json!({"items": [{"text": "Pay", "status": ""}]}),
    );
    let checkpoint = |elements| json!({"number": 1, "passed": true, "elements": elements});
    check("checkpoint", checkpoint(json!("4, 5")), checkpoint(json!([4, 5])));
    check("checkpoint", checkpoint(json!("the title")), checkpoint(Value::Null));
}

#[test]
fn an_invalid_argument_is_named_with_what_it_must_be() {
    let check = |name, arguments, expected: &str| {
        assert_eq!(argument_error(&parsed(name, arguments)).as_deref(), Some(expected));
    };
    check("click", json!({}), "`index` is missing; it must be a whole number");
    check("click", json!({"index": "the button"}), "`index` must be a whole number");
    check("type", json!({"index": 1.5, "text": "a"}), "`index` must be a whole number");
    check("type", json!({"text": 1.10}), "`text` must be a text, in quotes");
    check("click_at", json!({"x": 1}), "`y` is missing; it must be a number");
    check("swipe", json!({"coordinate": [1, 2, 3]}), "`coordinate` must be [x, y]");
    check("scroll", json!({"direction": "away"}), "`direction` must be down, up, left or right");
    check("complete", json!({"message": "Done"}), "`success` is missing; it must be true or false");
    let too_large = json!({"direction": "out", "scale_percent": 120});
    check("pinch_zoom", too_large, "for that direction, `scale_percent` must be from 1 to 99");
}

#[test]
fn a_password_is_recognised_in_a_call_whose_other_arguments_are_invalid() {
    let sign_in = screen(&[("TextInput", "Name"), ("TextInput", "Password")]);
    let check = |name, arguments, is_password| {
        let call = parsed(name, arguments);
        assert!(argument_error(&call).is_some());
        assert_eq!(call.typed_text.as_deref(), Some("swordfish"));
        let target = resolve_target(&call, &sign_in, None, TapPlacement::default()).unwrap();
        assert_eq!(target.into_password_field, is_password);
    };
    check("type", json!({"index": 2, "text": "swordfish", "clear": "maybe"}), true);
    check("type_at", json!({"x": 100, "y": 250, "text": "swordfish", "dismiss_after": 7}), true);
    check("type", json!({"index": 1, "text": "swordfish", "clear": "maybe"}), false);
}

#[test]
fn a_target_is_followed_to_a_later_screen_or_refused() {
    let buttons =
        |labels: &[&str]| screen(&labels.iter().map(|label| ("Button", *label)).collect::<Vec<_>>());
    let shown = buttons(&["Pay", "Skip 3"]);
    let check = |name, arguments, now: &Perception, expected: &str| {
        let found = match resolve_target(&parsed(name, arguments), &shown, Some(now), TapPlacement::default())
        {
            Ok(target) => {
                target.element.map(|element| format!("{:?} {}", element.index, element.text)).unwrap()
            }
            Err(error) => error.text().to_owned(),
        };
        assert_eq!(found, expected);
    };
    let changed = "not done, as the screen has changed since you saw it; look again";
    check("click", json!({"index": 1}), &buttons(&["Advert", "Pay"]), "Some(2) Pay");
    check("click", json!({"index": 1}), &buttons(&["Delete"]), changed);
    check("click", json!({"index": 2}), &buttons(&["Pay", "Skip 2"]), "Some(2) Skip 2");
    check("click", json!({"index": 2}), &buttons(&["Pay", "Skip 4"]), changed);
    check("click", json!({"index": -1}), &shown, "there is no element -1");
    check("click_at", json!({"x": 100, "y": 150}), &shown, "Some(1) Pay");
    check("click_at", json!({"x": 100, "y": 150}), &buttons(&["Advert", "Pay"]), changed);
    check("click_area", json!({"x1": 0, "y1": 200, "x2": 200, "y2": 290}), &shown, "Some(2) Skip 3");
    let ambiguous = "not done, as 2 elements have the text \"pay\"; use a number";
    check("click_text", json!({"text": "pay"}), &buttons(&["Pay", "Pay"]), ambiguous);
}

#[test]
fn a_tool_is_listed_accepted_or_refused_by_the_mode_and_the_config() {
    let phone = DeviceFacts::default();
    let check = |audience, mode, withheld: &[&str], tool: ToolName, expected: &str| {
        let withheld: Vec<_> = withheld.iter().map(|name| (*name).to_owned()).collect();
        let selection = selection(audience, mode, &withheld, &phone);
        let is_listed = selection.definitions().iter().any(|own| own.name == tool.as_str());
        let found = match (is_listed, selection.accepts(tool)) {
            (true, true) => "listed",
            (false, true) => "accepted",
            (false, false) => "refused",
            (true, false) => "listed and refused",
        };
        assert_eq!(found, expected, "{tool} for {audience:?} without {withheld:?}");
    };
    check(RequestRole::Direct, PerceptionMode::A11y, &[], ToolName::ClickArea, "accepted");
    check(RequestRole::Direct, PerceptionMode::A11y, &["click_at"], ToolName::ClickArea, "listed");
    check(RequestRole::Direct, PerceptionMode::A11y, &["click_area"], ToolName::ClickArea, "refused");
    check(RequestRole::Direct, PerceptionMode::A11y, &[], ToolName::TypeAt, "listed");
    check(RequestRole::Direct, PerceptionMode::Screenshot, &[], ToolName::TypeAt, "listed");
    check(RequestRole::Direct, PerceptionMode::Screenshot, &[], ToolName::Click, "refused");
    check(RequestRole::Direct, PerceptionMode::A11y, &["swipe"], ToolName::ScrollTo, "refused");
    check(RequestRole::Direct, PerceptionMode::A11y, &[], ToolName::FoldDisplay, "refused");
    check(RequestRole::Judge, PerceptionMode::A11y, &[], ToolName::ClickArea, "refused");
    check(RequestRole::Executor, PerceptionMode::A11y, &[], ToolName::Complete, "refused");
    check(RequestRole::Manager, PerceptionMode::A11y, &[], ToolName::Plan, "listed");
}

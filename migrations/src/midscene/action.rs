//! Translates an action of Midscene into a tool call and an operation on the device.

use events::{Action, ActionKind, Element, Point, ToolName};
use serde_json::{Value, json};

use super::dump::MidsceneTask;
use super::screen::bounds_of;
use crate::event_list::text_of;

pub(super) struct TranslatedAction<'a> {
    /// The name of our own tool if one does the same, and otherwise Midscene's name.
    pub tool: &'a str,
    pub args: Value,
    pub target: Option<Element>,
    /// The name and arguments of the operation, or `None` if the action does not touch the device.
    pub operation: Option<(&'a str, Value)>,
    pub into_password_field: bool,
}

pub(super) fn translate(task: &MidsceneTask) -> TranslatedAction<'_> {
    let param = &task.param;
    let located = if param["locate"].is_object() { &param["locate"] } else { &task.locate };
    let point = centre_of(located);
    let line = |from: &str, to: &str| centre_of(&param[from]).zip(centre_of(&param[to]));
    let duration_ms = param["duration"].as_f64().unwrap_or(0.0) as u32;
    let gesture = match task.name() {
        "Tap" => point.map(Action::Tap),
        "DoubleClick" => point.map(Action::DoubleTap),
        "LongPress" | "AndroidLongPress" => point.map(Action::LongPress),
        "Swipe" => {
            line("start", "end").map(|(from, to)| Action::Swipe { from, to, duration_ms, fast: false })
        }
        "DragAndDrop" => line("from", "to").map(|(from, to)| Action::Drag { from, to, duration_ms }),
        _ => None,
    };
    let (tool, args, operation) = match gesture {
        Some(gesture) => {
            let (tool, args) = gesture.as_tool_call();
            (tool, args, Some((gesture.kind().as_str(), gesture.logged_args())))
        }
        None => translate_other(task, point),
    };
    let into_password_field = task.name() == "Input" && located["attributes"]["type"] == "password";
    TranslatedAction { tool, args, target: target_of(located), operation, into_password_field }
}

/// Returns the tool, its arguments and the operation of an action that is not a gesture at known points.
fn translate_other(task: &MidsceneTask, point: Option<Point>) -> (&str, Value, Option<(&str, Value)>) {
    let param = &task.param;
    let press = |key: &Value| {
        (ToolName::SystemButton.as_str(), json!({"button": key}), ActionKind::PressKey.as_str())
    };
    let (tool, args, operation) = match task.name() {
        "Input" => (ToolName::Type.as_str(), json!({"text": param["value"]}), ActionKind::InputText.as_str()),
        "Launch" => {
            let app = if param.is_object() { &param["uri"] } else { param };
            (ToolName::OpenApp.as_str(), json!({"text": app}), ActionKind::StartApp.as_str())
        }
        "Scroll" => (ToolName::Scroll.as_str(), own_arguments(param), ToolName::Scroll.as_str()),
        "KeyboardPress" => press(param.get("keyName").unwrap_or(&param["value"])),
        name if name.ends_with("BackButton") => press(&json!("back")),
        name if name.ends_with("HomeButton") => press(&json!("home")),
        "Sleep" => return (ToolName::Wait.as_str(), own_arguments(param), None),
        "Finished" => return (ToolName::Complete.as_str(), json!({"message": task.thought}), None),
        name @ ("Print_Assert_Result" | "Error") => return (name, own_arguments(param), None),
        name => (name, own_arguments(param), name),
    };
    let mut at_point = args;
    if let Some(Point { x, y }) = point {
        at_point["x"] = x.into();
        at_point["y"] = y.into();
    }
    (tool, at_point.clone(), Some((operation, at_point)))
}

/// Returns `param` as an object, without the element that was located.
fn own_arguments(param: &Value) -> Value {
    match param {
        Value::Object(fields) => fields.clone().into_iter().filter(|(name, _)| name != "locate").collect(),
        Value::Null => json!({}),
        other => json!({"value": other}),
    }
}

fn centre_of(located: &Value) -> Option<Point> {
    let coordinate = |axis: usize| Some(located["center"][axis].as_f64()?.round() as i32);
    Some(Point::new(coordinate(0)?, coordinate(1)?))
}

/// The element's text is the model's description of it, as Midscene usually has no layout.
fn target_of(located: &Value) -> Option<Element> {
    let description = ["description", "prompt", "content"].iter().find_map(|name| text_of(&located[name]))?;
    let bounds = bounds_of(&located["rect"]).unwrap_or_default();
    Some(Element { text: description.to_owned(), bounds, ..Element::default() })
}

//! Reads `macro.json`, which has the goal and each action on the phone.

use std::io::ErrorKind;

use events::{ActionKind, DeviceOp, Problem, RunFiles};
use serde_json::{Value, json};

use crate::event_list::{count_of, text_of, text_or_json};
use crate::read_problem;
use crate::screens::parse_problem;
use crate::surrogates::replace_lone_surrogates;

pub(super) const MACRO_FILE: &str = "macro.json";

pub(super) struct MacroFile {
    pub goal: Option<String>,
    /// Waits are left out.
    pub actions: Vec<MacroAction>,
    /// The width and height of the screen, which version 2.0 of the file has.
    pub screen_size: Option<(u32, u32)>,
}

pub(super) struct MacroAction {
    /// It is `None` for an action that we have no kind for.
    pub kind: Option<ActionKind>,
    /// A value that the call which caused the action probably has too, such as the element's index. It is in
    /// lower case.
    pub detail: Option<String>,
    pub operation: DeviceOp,
}

impl MacroFile {
    /// Returns `None` if the file is damaged or absent. It is absent if nothing was done to the phone.
    pub fn read(files: &RunFiles, problems: &mut Vec<Problem>) -> Option<Self> {
        let parsed = match files.read_text(MACRO_FILE) {
            Ok(text) => serde_json::from_str::<Value>(&replace_lone_surrogates(&text))
                .map_err(|error| parse_problem(MACRO_FILE, &error)),
            Err(error) if error.kind() == ErrorKind::NotFound => return None,
            Err(error) => Err(read_problem(MACRO_FILE, &error)),
        };
        let file = parsed.map_err(|problem| problems.push(problem)).ok()?;
        let stored = file["actions"].as_array().map_or(&[][..], Vec::as_slice);
        let size_of = |action: &Value| {
            let length = |side: &str| count_of(&action["screen"][side])?.try_into().ok();
            length("width").zip(length("height"))
        };
        let previous = std::iter::once(&Value::Null).chain(stored);
        Some(Self {
            goal: text_of(&file["description"]).map(str::to_owned),
            actions: stored
                .iter()
                .zip(previous)
                .filter_map(|(action, previous)| translate(action, previous))
                .collect(),
            screen_size: stored.iter().find_map(size_of),
        })
    }
}

fn translate(action: &Value, previous: &Value) -> Option<MacroAction> {
    let line = || {
        json!({"x1": action["start_x"], "y1": action["start_y"], "x2": action["end_x"], "y2": action["end_y"],
            "duration_ms": action["duration_ms"]})
    };
    let name = action["action_type"].as_str()?;
    let key = action.get("key_name").unwrap_or(&action["button"]);
    let (kind, args, detail) = match name {
        "wait" => return None,
        "tap" => {
            let detail = action.get("element_index").unwrap_or(&action["x"]);
            (Some(ActionKind::Tap), json!({"x": action["x"], "y": action["y"]}), detail)
        }
        "swipe" => (Some(ActionKind::Swipe), line(), &action["start_y"]),
        "drag" => (Some(ActionKind::Drag), line(), &action["start_y"]),
        "input_text" => {
            // The field is the element that was tapped just before. Redaction needs it to recognise a password.
            let mut args = json!({"text": action["text"]});
            if previous["action_type"] == "tap" && previous["element_index"].is_u64() {
                args["index"] = previous["element_index"].clone();
                args["field"] = previous["element_text"].clone();
            }
            (Some(ActionKind::InputText), args, &action["text"])
        }
        "type_secret" => {
            (Some(ActionKind::InputText), json!({"id": action["secret_id"]}), &action["secret_id"])
        }
        "key_press" | "button_press" => (Some(ActionKind::PressKey), json!({"button": key}), key),
        "start_app" => {
            (Some(ActionKind::StartApp), json!({"package": action["package"]}), &action["package"])
        }
        _ => (None, json!({}), &Value::Null),
    };
    // The file lists only the actions that were carried out.
    let operation = DeviceOp {
        op: kind.map_or(name, |kind| kind.as_str()).to_owned(),
        args: args.into(),
        acts: true,
        ok: true,
        ..DeviceOp::default()
    };
    Some(MacroAction { kind, detail: text_or_json(detail).map(|text| text.to_lowercase()), operation })
}

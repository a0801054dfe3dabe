//! The one table of tools. Those that the Python tool has keep its names and parameters, because app
//! cards, `disabled_tools` and older runs refer to them.

use device::{DeviceFacts, Mode};
use llm::Tool;
use serde_json::{Map, Value, json};

use crate::Settings;

#[derive(Clone, Copy, PartialEq, Eq)]
enum Needs {
    Phone,
    Elements,
    Foldable,
    Pin,
    Notes,
    Plans,
    Checkpoints,
    Verdict,
}

#[derive(Clone, Copy)]
enum Kind {
    Integer,
    Number,
    Text,
    Flag,
    Point,
    Integers,
    OneOf(&'static [&'static str]),
    PlanItems,
}

/// A name that ends in `?` is optional.
type Parameter = (&'static str, Kind, &'static str);

const INDEX: Parameter = ("index", Kind::Integer, "");
const X: Parameter = ("x", Kind::Integer, "");
const Y: Parameter = ("y", Kind::Integer, "");
const TEXT: Parameter = ("text", Kind::Text, "");
const CLEAR: Parameter = ("clear?", Kind::Flag, "Replace what the field holds");
const DISMISS: Parameter = ("dismiss_after?", Kind::Flag, "Close the keyboard afterwards");
const FROM: Parameter = ("coordinate", Kind::Point, "Start, [x, y]");
const TO: Parameter = ("coordinate2", Kind::Point, "End, [x, y]");
const SECONDS: Parameter = ("duration?", Kind::Number, "Seconds; 1 if left out");

const DIRECTION: Parameter = ("direction?", Kind::OneOf(&["down", "up", "left", "right"]), "");
const SHOWN_BY: Parameter = ("elements?", Kind::Integers, "Every element that shows it");
const CANNOT_TELL: Parameter = ("cannot_tell?", Kind::Flag, "True if you cannot tell either way");

#[rustfmt::skip]
const TOOLS: [(&str, Needs, &str, &[Parameter]); 24] = [
    ("click", Needs::Elements, "Tap an element.", &[INDEX]),
        ("click_text", Needs::Elements, "Tap the one element that has this text, in any letter case. A part of a label will do, except on a page that you have not seen.", &[TEXT]),
    ("double_click", Needs::Elements, "Tap an element twice.", &[INDEX]),
    ("long_press", Needs::Elements, "Press and hold an element.", &[INDEX]),
    ("type", Needs::Elements, "Tap a field and add text to it. Index -1 is the field that has the focus.", &[TEXT, INDEX, CLEAR, DISMISS]),
    ("click_at", Needs::Phone, "Tap a point.", &[X, Y]),
    ("click_area", Needs::Phone, "Tap the middle of a box.",
        &[("x1", Kind::Integer, ""), ("y1", Kind::Integer, ""), ("x2", Kind::Integer, ""), ("y2", Kind::Integer, "")]),
    ("long_press_at", Needs::Phone, "Press and hold a point.", &[X, Y]),
    ("type_at", Needs::Phone, "Tap a point and add text there.", &[X, Y, TEXT, CLEAR, DISMISS]),
        ("scroll", Needs::Phone, "Scroll the main list by half its size.", &[DIRECTION]),
    ("scroll_to", Needs::Elements, "Scroll until an element contains this text, down and then up unless you give a direction.", &[TEXT, DIRECTION]),
    ("swipe", Needs::Phone, "Slide a finger.", &[FROM, TO, SECONDS, ("fast?", Kind::Flag, "Fling, to scroll far")]),
    ("drag", Needs::Phone, "Hold something, then move it.", &[FROM, TO, SECONDS]),
    ("pinch_zoom", Needs::Phone, "Zoom with two fingers.", &[
        ("direction", Kind::OneOf(&["in", "out"]), ""),
        ("coordinate?", Kind::Point, "Centre, [x, y]"),
        ("scale_percent?", Kind::Integer, "101 to 500 for in, 1 to 99 for out"),
    ]),
    ("system_button", Needs::Phone, "Press a key.", &[("button", Kind::OneOf(&["back", "home", "enter", "recent_apps", "volume_up", "volume_down"]), "")]),
    ("open_app", Needs::Phone, "Open an app.", &[("text", Kind::Text, "Its name, its bundle, or what it is for")]),
    ("wait", Needs::Phone, "Wait for something slow, up to 60 seconds. Ordinary page changes are waited for already.", &[SECONDS]),
    ("set_rotation", Needs::Phone, "Turn the screen.",
        &[("orientation", Kind::OneOf(&["portrait", "landscape", "portrait_inverted", "landscape_inverted"]), "")]),
    ("fold_display", Needs::Foldable, "Open or fold the phone.", &[("expanded", Kind::Flag, "")]),
    ("unlock_device", Needs::Pin, "Pass the lock screen.", &[]),
    ("remember", Needs::Notes, "Keep a note. Your last ten are shown each turn.", &[("information", Kind::Text, "")]),
    ("plan", Needs::Plans, "Set the plan.", &[
        ("thought", Kind::Text, "What the screen shows, and what follows from it"),
        ("items", Kind::PlanItems, ""),
        ("note?", Kind::Text, "A fact to keep for later"),
    ]),
    ("checkpoint", Needs::Checkpoints, "Judge a checkpoint.", &[
        ("number", Kind::Integer, ""),
        ("passed", Kind::Flag, ""),
        ("evidence", Kind::Text, "What on this screen shows it"),
        SHOWN_BY,
        CANNOT_TELL,
    ]),
    ("complete", Needs::Verdict, "End the task.", &[("success", Kind::Flag, ""), ("message", Kind::Text, "The result or the obstacle, with what you saw"), SHOWN_BY, CANNOT_TELL]),
];

/// Whom tools are offered to.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Audience {
    Direct,
    Manager,
    Executor,
    /// The final-chance turn.
    Judge,
}

pub fn is_a_tool(name: &str) -> bool {
    TOOLS.iter().any(|(own, ..)| *own == name)
}

/// The names that `tools.disabled_tools` may hold: a run cannot end without the others.
pub fn withholdable_tools() -> Vec<&'static str> {
    TOOLS
        .iter()
        .filter(|(_, needs, ..)| !matches!(needs, Needs::Plans | Needs::Checkpoints | Needs::Verdict))
        .map(|(name, ..)| *name)
        .collect()
}

pub(crate) fn offered(
    audience: Audience,
    settings: &Settings,
    phone: &DeviceFacts,
    has_checkpoints: bool,
) -> Vec<Tool> {
    let acts = matches!(audience, Audience::Direct | Audience::Executor);
    let is_offered = |needs| match needs {
        Needs::Phone => acts,
        Needs::Elements => acts && settings.capture.perceive.mode != Mode::Screenshot,
        Needs::Foldable => acts && phone.foldable,
        Needs::Pin => acts && phone.has_pin,
        Needs::Notes => audience == Audience::Direct,
        Needs::Plans => audience == Audience::Manager,
        Needs::Checkpoints => audience != Audience::Executor && has_checkpoints,
        Needs::Verdict => audience != Audience::Executor,
    };
    let wanted = TOOLS.iter().filter(|(name, needs, ..)| {
        // A config that withholds a gesture also withholds the tools that would make it in another way.
        let gesture = match *name {
            "click_text" => "click",
            "scroll" | "scroll_to" => "swipe",
            name => name,
        };
        is_offered(*needs)
            && !settings.withheld_tools.iter().any(|withheld| withheld == name || withheld == gesture)
    });
    wanted
        .map(|(name, _, description, parameters)| Tool {
            name: (*name).into(),
            description: (*description).into(),
            parameters: schema(parameters),
        })
        .collect()
}

fn schema(parameters: &[Parameter]) -> Value {
    let mut properties = Map::new();
    for (name, kind, description) in parameters {
        let mut property = match kind {
            Kind::Integer => json!({"type": "integer"}),
            Kind::Number => json!({"type": "number"}),
            Kind::Text => json!({"type": "string"}),
            Kind::Flag => json!({"type": "boolean"}),
            Kind::Point | Kind::Integers => json!({"type": "array", "items": {"type": "integer"}}),
            Kind::OneOf(choices) => json!({"type": "string", "enum": choices}),
            Kind::PlanItems => {
                json!({"type": "array", "items": schema(&[TEXT, ("status", Kind::OneOf(&["todo", "doing", "done", "failed"]), "")])})
            }
        };
        if !description.is_empty() {
            property["description"] = (*description).into();
        }
        properties.insert(name.trim_end_matches('?').to_owned(), property);
    }
    let required: Vec<_> =
        parameters.iter().map(|(name, ..)| name).filter(|name| !name.ends_with('?')).collect();
    json!({"type": "object", "properties": properties, "required": required})
}

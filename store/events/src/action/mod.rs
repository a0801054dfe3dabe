//! Everything that can be done to a phone, and how each action is written to the log and read back.

mod key;
mod text;

use std::path::PathBuf;

pub use key::{Key, UnknownKey};
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};
pub use text::Text;

use crate::{ToolName, string_enum};

/// Something that can be done to a phone. A point outside the screen is moved to the screen's edge.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Action {
    /// Taps a point once.
    Tap(Point),
    /// Taps a point twice.
    DoubleTap(Point),
    /// Presses and holds a point.
    LongPress(Point),
    /// Slides a finger across the screen.
    Swipe {
        /// Where the finger goes down. It may be on the screen's edge, for the system's gestures.
        from: Point,
        /// Where the finger lifts. It is kept away from the screen's edge, where lists ignore it.
        to: Point,
        /// How long the finger moves.
        duration_ms: u32,
        /// The swipe is a fling, after which a list keeps moving.
        fast: bool,
    },
    /// Presses a point, holds it, and then moves.
    Drag {
        /// Where the finger goes down.
        from: Point,
        /// Where the finger lifts.
        to: Point,
        /// How long the finger moves.
        duration_ms: u32,
    },
    /// Zooms with two fingers.
    Pinch {
        /// The point between the fingers.
        centre: Point,
        /// The zoom, from 1 to 500. Above 100 it zooms in, and below 100 it zooms out.
        scale_percent: u32,
    },
    /// Types into a field. It fails if the field does not hold the expected text afterwards.
    InputText {
        /// What to type.
        text: Text,
        /// A point to tap first. With `None`, the text goes to the field that has the focus.
        into: Option<Point>,
        /// The text replaces what the field holds, and is not added to it.
        clear: bool,
    },
    /// Presses and releases a key.
    PressKey(Key),
    /// Starts an app. It fails unless the app comes to the screen.
    StartApp {
        /// The app's bundle name.
        package: String,
        /// The ability to open. With `None`, the app's launch ability opens.
        ability: Option<String>,
    },
    /// Forces an app to stop.
    StopApp {
        /// The app's bundle name.
        package: String,
    },
    /// Deletes the data that an app has stored.
    ClearAppData {
        /// The app's bundle name.
        package: String,
    },
    /// Installs an app.
    InstallApp {
        /// The path of the app's package on this computer.
        path: PathBuf,
    },
    /// Turns the screen.
    Rotate(Orientation),
    /// Opens or folds a foldable phone.
    Fold {
        /// The phone is open afterwards.
        expanded: bool,
    },
    /// Wakes the phone and dismisses the lock screen, with the PIN if one is needed and set.
    Unlock,
}

string_enum! {
    /// The `op` under which an [`Action`] is written to the log.
    ActionKind {
        /// The log name of [`Action::Tap`].
        Tap = "tap",
        /// The log name of [`Action::DoubleTap`].
        DoubleTap = "double_tap",
        /// The log name of [`Action::LongPress`].
        LongPress = "long_press",
        /// The log name of [`Action::Swipe`].
        Swipe = "swipe",
        /// The log name of [`Action::Drag`].
        Drag = "drag",
        /// The log name of [`Action::Pinch`].
        Pinch = "pinch_zoom",
        /// The log name of [`Action::InputText`].
        InputText = "input_text",
        /// The log name of [`Action::PressKey`].
        PressKey = "press_key",
        /// The log name of [`Action::StartApp`].
        StartApp = "start_app",
        /// The log name of [`Action::StopApp`].
        StopApp = "stop_app",
        /// The log name of [`Action::ClearAppData`].
        ClearAppData = "clear_app_data",
        /// The log name of [`Action::InstallApp`].
        InstallApp = "install_app",
        /// The log name of [`Action::Rotate`].
        Rotate = "set_display_rotation",
        /// The log name of [`Action::Fold`].
        Fold = "set_fold_display",
        /// The log name of [`Action::Unlock`].
        Unlock = "unlock",
    }
}

impl Action {
    /// Returns the name under which the log records this action.
    pub fn kind(&self) -> ActionKind {
        match self {
            Self::Tap(_) => ActionKind::Tap,
            Self::DoubleTap(_) => ActionKind::DoubleTap,
            Self::LongPress(_) => ActionKind::LongPress,
            Self::Swipe { .. } => ActionKind::Swipe,
            Self::Drag { .. } => ActionKind::Drag,
            Self::Pinch { .. } => ActionKind::Pinch,
            Self::InputText { .. } => ActionKind::InputText,
            Self::PressKey(_) => ActionKind::PressKey,
            Self::StartApp { .. } => ActionKind::StartApp,
            Self::StopApp { .. } => ActionKind::StopApp,
            Self::ClearAppData { .. } => ActionKind::ClearAppData,
            Self::InstallApp { .. } => ActionKind::InstallApp,
            Self::Rotate(_) => ActionKind::Rotate,
            Self::Fold { .. } => ActionKind::Fold,
            Self::Unlock => ActionKind::Unlock,
        }
    }

    /// Returns the `args` that the log records for this action. They hold no secret.
    pub fn logged_args(&self) -> Value {
        match self {
            Self::Tap(point) | Self::DoubleTap(point) | Self::LongPress(point) => json!(point),
            Self::Swipe { from, to, duration_ms, fast } => json!({
                "x1": from.x, "y1": from.y, "x2": to.x, "y2": to.y, "duration_ms": duration_ms, "fast": fast,
            }),
            Self::Drag { from, to, duration_ms } => {
                json!({"x1": from.x, "y1": from.y, "x2": to.x, "y2": to.y, "duration_ms": duration_ms})
            }
            Self::Pinch { centre, scale_percent } => {
                json!({"x": centre.x, "y": centre.y, "scale_percent": scale_percent})
            }
            Self::InputText { text, clear, .. } => json!({"text": text.shown(), "clear": clear}),
            Self::PressKey(key) => json!({"keycode": key}),
            Self::StartApp { package, ability } => json!({"package": package, "activity": ability}),
            Self::StopApp { package } | Self::ClearAppData { package } => json!({"package": package}),
            Self::InstallApp { path } => json!({"path": path.to_string_lossy()}),
            Self::Rotate(orientation) => json!({"orientation": orientation}),
            Self::Fold { expanded } => json!({"expanded": expanded}),
            Self::Unlock => json!({}),
        }
    }

    /// Reads an action back from the log. Returns `None` if `args` lacks something that the action needs.
    pub fn from_logged(kind: ActionKind, args: &Value) -> Option<Self> {
        let point = |x: &str, y: &str| Some(Point::new(args[x].as_f64()? as i32, args[y].as_f64()? as i32));
        let text = |name: &str| Some(args[name].as_str()?.to_owned());
        let flag = |name: &str| args[name].as_bool().unwrap_or(false);
        // The Python tool logs the duration of a drag in seconds.
        let from_seconds = args["duration"].as_f64().map(|seconds| seconds * 1000.0);
        let duration_ms = args["duration_ms"].as_f64().or(from_seconds).unwrap_or(1000.0) as u32;
        Some(match kind {
            ActionKind::Tap => Self::Tap(point("x", "y")?),
            ActionKind::DoubleTap => Self::DoubleTap(point("x", "y")?),
            ActionKind::LongPress => Self::LongPress(point("x", "y")?),
            ActionKind::Swipe => Self::Swipe {
                from: point("x1", "y1")?,
                to: point("x2", "y2")?,
                duration_ms,
                fast: flag("fast"),
            },
            ActionKind::Drag => Self::Drag { from: point("x1", "y1")?, to: point("x2", "y2")?, duration_ms },
            ActionKind::Pinch => Self::Pinch {
                centre: point("x", "y")?,
                scale_percent: args["scale_percent"].as_f64()? as u32,
            },
            ActionKind::InputText => {
                Self::InputText { text: Text::plain(text("text")?), into: None, clear: flag("clear") }
            }
            ActionKind::PressKey => Self::PressKey(Key(args["keycode"].as_u64()?.try_into().ok()?)),
            ActionKind::StartApp => Self::StartApp { package: text("package")?, ability: text("activity") },
            ActionKind::StopApp => Self::StopApp { package: text("package")? },
            ActionKind::ClearAppData => Self::ClearAppData { package: text("package")? },
            ActionKind::InstallApp => Self::InstallApp { path: text("path")?.into() },
            ActionKind::Rotate => Self::Rotate(Orientation::parse(&text("orientation")?)?),
            ActionKind::Fold => Self::Fold { expanded: flag("expanded") },
            ActionKind::Unlock => Self::Unlock,
        })
    }

    /// Returns the name and arguments of the tool call that stands for this action when no model asked for it.
    ///
    /// An action that has no tool keeps the name and arguments that it has in the log.
    pub fn as_tool_call(&self) -> (&'static str, Value) {
        let (tool, args) = match self {
            Self::Tap(point) => (ToolName::ClickAt, json!(point)),
            Self::DoubleTap(point) => (ToolName::DoubleClick, json!(point)),
            Self::LongPress(point) => (ToolName::LongPressAt, json!(point)),
            Self::Swipe { from, to, duration_ms, fast } => {
                let seconds = f64::from(*duration_ms) / 1000.0;
                let args = json!({"coordinate": [from.x, from.y], "coordinate2": [to.x, to.y], "duration": seconds, "fast": fast});
                (ToolName::Swipe, args)
            }
            Self::Drag { .. } => (ToolName::Drag, self.logged_args()),
            Self::Pinch { .. } => (ToolName::PinchZoom, self.logged_args()),
            Self::InputText { .. } => (ToolName::Type, self.logged_args()),
            Self::PressKey(key) if key.name().is_some() => {
                (ToolName::SystemButton, json!({"button": key.name()}))
            }
            Self::StartApp { package, .. } => (ToolName::OpenApp, json!({"text": package})),
            Self::Rotate(_) => (ToolName::SetRotation, self.logged_args()),
            Self::Fold { .. } => (ToolName::FoldDisplay, self.logged_args()),
            Self::PressKey(_)
            | Self::StopApp { .. }
            | Self::ClearAppData { .. }
            | Self::InstallApp { .. }
            | Self::Unlock => {
                return (self.kind().as_str(), self.logged_args());
            }
        };
        (tool.as_str(), args)
    }
}

/// A position in device pixels, in the screen's current rotation.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Point {
    /// The distance from the left edge.
    pub x: i32,
    /// The distance from the top edge.
    pub y: i32,
}

impl Point {
    /// Creates the point that is `x` pixels from the left and `y` pixels from the top.
    pub const fn new(x: i32, y: i32) -> Self {
        Self { x, y }
    }

    /// Returns the distance to `other` in pixels.
    pub fn distance(self, other: Self) -> f64 {
        (f64::from(self.x) - f64::from(other.x)).hypot(f64::from(self.y) - f64::from(other.y))
    }
}

string_enum! {
    /// Which way up the screen is. The variants are in the order of the phone's own numbers, a quarter turn apart.
    Orientation {
        /// The screen is upright.
        Portrait = "portrait",
        /// The screen is turned by 90 degrees.
        Landscape = "landscape",
        /// The screen is turned by 180 degrees.
        PortraitInverted = "portrait_inverted",
        /// The screen is turned by 270 degrees.
        LandscapeInverted = "landscape_inverted",
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn every_kind_of_action_is_read_back_as_it_was_logged() {
        let args = json!({
            "x": 1, "y": 2, "x1": 3, "y1": 4, "x2": 5, "y2": 6, "duration_ms": 700, "fast": true, "scale_percent": 150,
            "text": "你好", "clear": true, "keycode": 2, "package": "a.b", "activity": "Main", "path": "a.hap",
            "orientation": "landscape", "expanded": true,
        });
        for &kind in ActionKind::ALL {
            let action = Action::from_logged(kind, &args).unwrap();
            assert_eq!(action.kind(), kind);
            for (name, value) in action.logged_args().as_object().unwrap() {
                assert_eq!(*value, args[name], "{kind}: {name}");
            }
            assert_eq!(Action::from_logged(kind, &action.logged_args()), Some(action));
        }
    }
}

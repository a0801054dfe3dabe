//! Everything that can be done to a phone, as plain values that can be logged or sent elsewhere.

use std::fmt;
use std::path::PathBuf;

use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use crate::{Key, Point};

/// Points outside the screen are moved to its edge.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Action {
    Tap(Point),
    DoubleTap(Point),
    LongPress(Point),
    /// `fast` flings. The end is kept clear of the screen's edge, where lists ignore it; the start
    /// may lie on the edge, for the system's gestures.
    Swipe {
        from: Point,
        to: Point,
        duration_ms: u32,
        fast: bool,
    },
    /// Press, hold, then move.
    Drag {
        from: Point,
        to: Point,
        duration_ms: u32,
    },
    /// From 1 to 500: above 100 zooms in, below it out.
    Pinch {
        centre: Point,
        scale_percent: u32,
    },
    /// Taps `into` if given, then adds to the focused field or, with `clear`, replaces its content.
    /// Fails if the field afterwards holds anything else.
    InputText {
        text: Text,
        into: Option<Point>,
        clear: bool,
    },
    PressKey(Key),
    /// At the app's launch ability unless one is given. Fails unless the app comes to the screen.
    StartApp {
        package: String,
        ability: Option<String>,
    },
    StopApp {
        package: String,
    },
    ClearAppData {
        package: String,
    },
    InstallApp {
        path: PathBuf,
    },
    /// Fails if the system asks which app to use instead of opening one.
    OpenUri {
        uri: String,
    },
    Rotate(Orientation),
    Fold {
        expanded: bool,
    },
    /// Wakes the phone and dismisses the lock screen, with the PIN if one is needed and set.
    Unlock,
}

impl Action {
    /// Its `op` in the log.
    pub fn name(&self) -> &'static str {
        match self {
            Self::Tap(_) => "tap",
            Self::DoubleTap(_) => "double_tap",
            Self::LongPress(_) => "long_press",
            Self::Swipe { .. } => "swipe",
            Self::Drag { .. } => "drag",
            Self::Pinch { .. } => "pinch_zoom",
            Self::InputText { .. } => "input_text",
            Self::PressKey(_) => "press_key",
            Self::StartApp { .. } => "start_app",
            Self::StopApp { .. } => "stop_app",
            Self::ClearAppData { .. } => "clear_app_data",
            Self::InstallApp { .. } => "install_app",
            Self::OpenUri { .. } => "open_uri",
            Self::Rotate(_) => "set_display_rotation",
            Self::Fold { .. } => "set_fold_display",
            Self::Unlock => "unlock",
        }
    }

    /// Its `args` in the log, which hold no secret.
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
            Self::OpenUri { uri } => json!({"uri": uri}),
            Self::Rotate(orientation) => json!({"orientation": orientation}),
            Self::Fold { expanded } => json!({"expanded": expanded}),
            Self::Unlock => json!({}),
        }
    }
}

/// What an action that worked has to tell.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Outcome {
    Done,
    /// `confirmed` is false where the field hides its content, or went away with the last letter.
    Typed {
        confirmed: bool,
    },
    /// `app` is in front now.
    Opened {
        app: Option<String>,
    },
}

/// Text to type, and what stands for it in operations and errors. Its serialised form holds both.
#[derive(Clone, PartialEq, Serialize, Deserialize)]
pub struct Text {
    value: String,
    shown: String,
}

impl Text {
    pub fn plain(text: impl Into<String>) -> Self {
        let value = text.into();
        Self { shown: value.clone(), value }
    }

    /// `value` is typed, and only `shown` is ever reported.
    pub fn shown_as(value: impl Into<String>, shown: impl Into<String>) -> Self {
        Self { value: value.into(), shown: shown.into() }
    }

    pub fn shown(&self) -> &str {
        &self.shown
    }

    pub fn expose(&self) -> &str {
        &self.value
    }

    pub(crate) fn is_secret(&self) -> bool {
        self.value != self.shown
    }
}

impl fmt::Debug for Text {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.shown.fmt(out)
    }
}

/// In the order of the phone's own numbers.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Orientation {
    Portrait,
    Landscape,
    PortraitInverted,
    LandscapeInverted,
}

impl Orientation {
    pub const ALL: [Self; 4] =
        [Self::Portrait, Self::Landscape, Self::PortraitInverted, Self::LandscapeInverted];

    pub fn as_str(self) -> &'static str {
        ["portrait", "landscape", "portrait_inverted", "landscape_inverted"][self as usize]
    }
}

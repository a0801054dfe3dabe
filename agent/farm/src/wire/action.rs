//! Holds everything that the farm knows about each kind of action: its form on the wire, and how the
//! Python tool treats it. No match here has a catch-all arm, so a new action fails to compile until it is handled.

use std::path::PathBuf;

use events::{Action, ActionKind, Key, Orientation, Point, Text};
use serde::{Deserialize, Serialize};
use serde_json::Value;

/// An integer that may arrive as a fraction, which the Python tool's client can send. The fraction is dropped.
#[derive(Clone, Copy, Serialize, Deserialize)]
#[serde(from = "f64")]
pub(crate) struct LenientInt(i32);

impl From<f64> for LenientInt {
    fn from(number: f64) -> Self {
        Self(number as i32)
    }
}

#[derive(Serialize, Deserialize)]
pub(crate) struct WirePoint {
    x: LenientInt,
    y: LenientInt,
}

#[derive(Serialize, Deserialize)]
pub(crate) struct WireStroke {
    x1: LenientInt,
    y1: LenientInt,
    x2: LenientInt,
    y2: LenientInt,
}

impl WirePoint {
    fn new(point: Point) -> Self {
        Self { x: LenientInt(point.x), y: LenientInt(point.y) }
    }

    fn point(&self) -> Point {
        Point::new(self.x.0, self.y.0)
    }
}

impl WireStroke {
    fn new(from: Point, to: Point) -> Self {
        Self { x1: LenientInt(from.x), y1: LenientInt(from.y), x2: LenientInt(to.x), y2: LenientInt(to.y) }
    }

    fn ends(&self) -> (Point, Point) {
        (Point::new(self.x1.0, self.y1.0), Point::new(self.x2.0, self.y2.0))
    }
}

/// An [`Action`] as the protocol writes it. Its `op` is the same as the action's [`ActionKind`].
#[derive(Serialize, Deserialize)]
#[serde(tag = "op", content = "args", rename_all = "snake_case")]
pub(crate) enum WireAction {
    Tap(WirePoint),
    LongPress(WirePoint),
    Swipe {
        #[serde(flatten)]
        stroke: WireStroke,
        duration_ms: Option<LenientInt>,
        #[serde(default)]
        fast: bool,
    },
    Drag {
        #[serde(flatten)]
        stroke: WireStroke,
        /// This duration is in seconds, unlike that of a swipe.
        duration: Option<f64>,
    },
    PinchZoom {
        #[serde(flatten)]
        centre: WirePoint,
        scale_percent: LenientInt,
    },
    InputText {
        text: String,
        #[serde(default)]
        clear: bool,
        /// Extension: the point to tap before typing.
        into: Option<WirePoint>,
        /// Extension: the placeholder that stands for a secret `text` in errors.
        shown: Option<String>,
    },
    PressKey {
        keycode: u32,
    },
    StartApp {
        package: String,
        activity: Option<String>,
    },
    StopApp {
        package: String,
    },
    InstallApp {
        path: PathBuf,
    },
    Unlock {},
    SetFoldDisplay {
        expanded: Option<bool>,
    },
    SetDisplayRotation {
        orientation: Orientation,
    },
    // Extension: all the variants below.
    DoubleTap(WirePoint),
    ClearAppData {
        package: String,
    },
}

impl From<&Action> for WireAction {
    fn from(action: &Action) -> Self {
        match action.clone() {
            Action::Tap(point) => Self::Tap(WirePoint::new(point)),
            Action::DoubleTap(point) => Self::DoubleTap(WirePoint::new(point)),
            Action::LongPress(point) => Self::LongPress(WirePoint::new(point)),
            Action::Swipe { from, to, duration_ms, fast } => Self::Swipe {
                stroke: WireStroke::new(from, to),
                duration_ms: Some(f64::from(duration_ms).into()),
                fast,
            },
            Action::Drag { from, to, duration_ms } => Self::Drag {
                stroke: WireStroke::new(from, to),
                duration: Some(f64::from(duration_ms) / 1000.0),
            },
            Action::Pinch { centre, scale_percent } => Self::PinchZoom {
                centre: WirePoint::new(centre),
                scale_percent: f64::from(scale_percent).into(),
            },
            Action::InputText { text, into, clear } => {
                let shown = Some(text.shown().to_owned()).filter(|shown| shown != text.expose());
                Self::InputText {
                    text: text.expose().to_owned(),
                    clear,
                    into: into.map(WirePoint::new),
                    shown,
                }
            }
            Action::PressKey(key) => Self::PressKey { keycode: key.0 },
            Action::StartApp { package, ability } => Self::StartApp { package, activity: ability },
            Action::StopApp { package } => Self::StopApp { package },
            Action::ClearAppData { package } => Self::ClearAppData { package },
            Action::InstallApp { path } => Self::InstallApp { path },
            Action::Rotate(orientation) => Self::SetDisplayRotation { orientation },
            Action::Fold { expanded } => Self::SetFoldDisplay { expanded: Some(expanded) },
            Action::Unlock => Self::Unlock {},
        }
    }
}

impl From<WireAction> for Action {
    fn from(action: WireAction) -> Self {
        let non_negative = |number: LenientInt| number.0.max(0) as u32;
        match action {
            WireAction::Tap(at) => Self::Tap(at.point()),
            WireAction::DoubleTap(at) => Self::DoubleTap(at.point()),
            WireAction::LongPress(at) => Self::LongPress(at.point()),
            WireAction::Swipe { stroke, duration_ms, fast } => {
                let (from, to) = stroke.ends();
                Self::Swipe { from, to, duration_ms: duration_ms.map_or(1000, non_negative), fast }
            }
            WireAction::Drag { stroke, duration } => {
                let (from, to) = stroke.ends();
                Self::Drag { from, to, duration_ms: (duration.unwrap_or(3.0) * 1000.0).round() as u32 }
            }
            WireAction::PinchZoom { centre, scale_percent } => {
                Self::Pinch { centre: centre.point(), scale_percent: non_negative(scale_percent) }
            }
            WireAction::InputText { text, clear, into, shown } => {
                let text = Text::shown_as(&text, shown.as_ref().unwrap_or(&text));
                Self::InputText { text, into: into.as_ref().map(WirePoint::point), clear }
            }
            WireAction::PressKey { keycode } => Self::PressKey(Key(keycode)),
            WireAction::StartApp { package, activity } => {
                Self::StartApp { package, ability: activity.filter(|ability| !ability.is_empty()) }
            }
            WireAction::StopApp { package } => Self::StopApp { package },
            WireAction::ClearAppData { package } => Self::ClearAppData { package },
            WireAction::InstallApp { path } => Self::InstallApp { path },
            WireAction::SetDisplayRotation { orientation } => Self::Rotate(orientation),
            WireAction::SetFoldDisplay { expanded } => Self::Fold { expanded: expanded.unwrap_or(true) },
            WireAction::Unlock {} => Self::Unlock,
        }
    }
}

/// Returns true if the action can take minutes, so that its request needs a long timeout.
pub(crate) fn is_slow(kind: ActionKind) -> bool {
    use ActionKind::*;
    match kind {
        InputText | InstallApp => true,
        Tap | DoubleTap | LongPress | Swipe | Drag | Pinch | PressKey | StartApp | StopApp | ClearAppData
        | Rotate | Fold | Unlock => false,
    }
}

/// Returns the `result` that the Python tool's client expects after the action has succeeded.
pub(crate) fn success_result(kind: ActionKind) -> Value {
    use ActionKind::*;
    match kind {
        Tap | LongPress | Swipe | Drag | PressKey => Value::Null,
        InputText => true.into(),
        DoubleTap | Pinch | StartApp | StopApp | ClearAppData | InstallApp | Rotate | Fold | Unlock => {
            format!("Done: {kind}").into()
        }
    }
}

/// The Python tool starts the `result` of some failed actions with this word.
pub(crate) const FAILED_PREFIX: &str = "Failed";

/// Returns true if the Python tool's client expects this action to fail with `ok: true` and a `result` that
/// starts with [`FAILED_PREFIX`].
pub(crate) fn reports_failure_in_result(kind: ActionKind) -> bool {
    use ActionKind::*;
    match kind {
        StartApp | StopApp | InstallApp | Unlock => true,
        Tap | DoubleTap | LongPress | Swipe | Drag | Pinch | InputText | PressKey | ClearAppData | Rotate
        | Fold => false,
    }
}

/// How a client performs an action when the host is the Python tool, which lacks our extensions.
pub(crate) enum PythonHostPlan {
    /// The host supports the action as it is.
    Send,
    /// The client sends two separate taps.
    TapTwice(Point),
    /// The client taps the field, if one is given, and then sends the action.
    TapThenType(Option<Point>),
    Unsupported,
}

pub(crate) fn python_host_plan(action: &Action) -> PythonHostPlan {
    match action {
        Action::DoubleTap(point) => PythonHostPlan::TapTwice(*point),
        Action::InputText { into, .. } => PythonHostPlan::TapThenType(*into),
        Action::ClearAppData { .. } => PythonHostPlan::Unsupported,
        Action::Tap(_)
        | Action::LongPress(_)
        | Action::Swipe { .. }
        | Action::Drag { .. }
        | Action::Pinch { .. }
        | Action::PressKey(_)
        | Action::StartApp { .. }
        | Action::StopApp { .. }
        | Action::InstallApp { .. }
        | Action::Rotate(_)
        | Action::Fold { .. }
        | Action::Unlock => PythonHostPlan::Send,
    }
}

/// Returns the action that undoes a rotation or a fold, or `None` if `action` leaves the posture alone.
///
/// The Python tool's host does not report the earlier posture. It is assumed to be portrait, and the opposite
/// fold state.
pub(crate) fn posture_undo(action: &Action) -> Option<Action> {
    match action {
        Action::Rotate(_) => Some(Action::Rotate(Orientation::Portrait)),
        Action::Fold { expanded } => Some(Action::Fold { expanded: !expanded }),
        Action::Tap(_)
        | Action::DoubleTap(_)
        | Action::LongPress(_)
        | Action::Swipe { .. }
        | Action::Drag { .. }
        | Action::Pinch { .. }
        | Action::InputText { .. }
        | Action::PressKey(_)
        | Action::StartApp { .. }
        | Action::StopApp { .. }
        | Action::ClearAppData { .. }
        | Action::InstallApp { .. }
        | Action::Unlock => None,
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    fn check_read(request: Value, expected: &Action) {
        assert_eq!(&Action::from(serde_json::from_value::<WireAction>(request).unwrap()), expected);
    }

    #[test]
    fn every_kind_of_action_survives_a_round_trip() {
        let args = json!({
            "x": 1, "y": 2, "x1": 3, "y1": 4, "x2": 5, "y2": 6, "duration_ms": 700, "fast": true, "scale_percent": 150,
            "text": "你好", "clear": true, "keycode": 2, "package": "a.b", "activity": "Main", "path": "a.hap",
            "orientation": "landscape", "expanded": false,
        });
        let mut lines = Vec::new();
        for &kind in ActionKind::ALL {
            let action = Action::from_logged(kind, &args).unwrap();
            let request = json!(WireAction::from(&action));
            assert_eq!(request["op"], kind.as_str());
            lines.push(request.to_string());
            check_read(request, &action);
        }
        insta::assert_snapshot!(lines.join("\n"));
    }

    #[test]
    fn a_secret_keeps_its_placeholder() {
        let text = Text::shown_as("1234", "<pin>");
        let action = Action::InputText { text, into: Some(Point::new(1, 2)), clear: false };
        let request = json!(WireAction::from(&action));
        assert_eq!(
            request["args"],
            json!({"text": "1234", "clear": false, "into": {"x": 1, "y": 2}, "shown": "<pin>"})
        );
        check_read(request, &action);
    }

    #[test]
    fn the_python_clients_fractions_and_defaults_are_accepted() {
        let check =
            |op: &str, args: Value, expected: Action| check_read(json!({"op": op, "args": args}), &expected);
        let from = Point::new(1, 2);
        let to = Point::new(3, 4);
        let stroke = json!({"x1": 1, "y1": 2, "x2": 3, "y2": 4.5});
        check("tap", json!({"x": 1.9, "y": 2}), Action::Tap(from));
        check("swipe", stroke.clone(), Action::Swipe { from, to, duration_ms: 1000, fast: false });
        check("drag", stroke, Action::Drag { from, to, duration_ms: 3000 });
        check("set_fold_display", json!({}), Action::Fold { expanded: true });
        let start_app = Action::StartApp { package: "a.b".into(), ability: None };
        check("start_app", json!({"package": "a.b", "activity": ""}), start_app);
    }
}

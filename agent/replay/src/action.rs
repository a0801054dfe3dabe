//! What a recorded step did to the phone, in a form that works on a screen of any size.
//!
//! Actions are read from the device operations, which are in pixels whichever coordinates the model used. Of
//! the operations that failed, only typing is repeated, because the field may have taken a part of the text.

use events::{
    Action, ActionKind, Bounds, DeviceOp, Element, Key, Point, Step, ToolCalled, ToolCategory, ToolName,
    ToolUse,
};

use crate::{RecordedTarget, RelativePoint, ScriptError};

/// The way in which a finger touches one point.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum TouchKind {
    /// One short touch.
    Tap,
    /// Two short touches.
    DoubleTap,
    /// A touch that is held.
    LongPress,
}

/// The path of a finger across the screen.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Stroke {
    /// Where the finger goes down.
    pub from: RelativePoint,
    /// Where the finger lifts.
    pub to: RelativePoint,
    /// How long the finger moves.
    pub duration_ms: u32,
}

impl Stroke {
    pub(crate) fn is_vertical(&self) -> bool {
        (self.to.y - self.from.y).abs() > (self.to.x - self.from.x).abs()
    }
}

/// An action of a recorded run. Unlike an [`Action`], it names elements and relative positions instead of pixels.
#[derive(Clone, Debug, PartialEq)]
pub enum RecordedAction {
    /// Touches an element or a point.
    Touch(TouchKind, RecordedTarget),
    /// Types a text.
    Type {
        /// The field to type into, or `None` for the field that has the focus.
        into: Option<RecordedTarget>,
        /// The text, which may hold a `${secret:NAME}`.
        text: String,
        /// The text replaces what the field holds.
        clear: bool,
        /// The recording reported a failure, after which the field may still have taken some of the text.
        may_fail: bool,
    },
    /// Slides a finger across the screen.
    Swipe {
        /// The finger's path.
        stroke: Stroke,
        /// The swipe is a fling.
        fast: bool,
    },
    /// Presses a point, holds it, and then moves.
    Drag(Stroke),
    /// Zooms with two fingers.
    Pinch {
        /// The point between the fingers.
        centre: RelativePoint,
        /// Above 100 it zooms in, and below 100 it zooms out.
        scale_percent: u32,
    },
    /// The action has no position, so it is repeated exactly as it was recorded.
    Plain(Action),
    /// Lets time pass.
    Wait {
        /// How long to wait, from 0 to 60.
        seconds: f64,
    },
}

impl RecordedAction {
    /// Returns the element or point that the action is aimed at, if it has one.
    pub fn target(&self) -> Option<&RecordedTarget> {
        match self {
            Self::Touch(_, target) => Some(target),
            Self::Type { into, .. } => into.as_ref(),
            Self::Swipe { .. } | Self::Drag(_) | Self::Pinch { .. } | Self::Plain(_) | Self::Wait { .. } => {
                None
            }
        }
    }

    /// Returns true if the action has the same effect whichever page the phone shows.
    pub(crate) fn works_on_any_screen(&self) -> bool {
        matches!(
            self,
            Self::Wait { .. }
                | Self::Plain(
                    Action::StartApp { .. }
                        | Action::StopApp { .. }
                        | Action::PressKey(Key::HOME)
                        | Action::Unlock
                )
        )
    }
}

/// Returns the actions of `step` in order.
///
/// `elements` are those of the screen that it acted on, and `screen` is the whole screen if its size is known.
pub(crate) fn actions_of(
    step: &Step,
    elements: &[Element],
    screen: Option<Bounds>,
) -> Result<Vec<RecordedAction>, ScriptError> {
    let mut timed_actions = Vec::new();
    for timed_op in step.device_ops.iter().filter(|op| is_repeated(&op.value)) {
        let op = &timed_op.value;
        let tool = step.tools.iter().find(|tool| Some(&tool.call.call_id) == op.parent.as_ref());
        let call = tool.map(|tool| &tool.call);
        let types_into_a_field =
            call.is_some_and(|call| call.category() == Some(ToolCategory::Typing) && call.target.is_some());
        // The tap into the field is a part of the typing.
        if types_into_a_field && op.action_kind() == Some(ActionKind::Tap) {
            continue;
        }
        let context = ActionContext { has_failed: !op.ok, call, elements, screen };
        let Some(action) = op.action().and_then(|action| context.convert(action)) else {
            return Err(ScriptError::IncompleteAction { step: step.number, op: op.op.clone() });
        };
        timed_actions.push((tool.map_or(timed_op.at, |tool| tool.started_at), action));
    }
    for tool in &step.tools {
        let has_succeeded = tool.outcome.as_ref().is_some_and(|outcome| outcome.has_succeeded());
        if tool.call.tool() == Some(ToolName::Wait) && has_succeeded {
            timed_actions.push((tool.started_at, RecordedAction::Wait { seconds: seconds_waited(tool) }));
        }
    }
    timed_actions.sort_by_key(|(started_at, _)| *started_at);
    Ok(timed_actions.into_iter().map(|(_, action)| action).collect())
}

fn is_repeated(op: &DeviceOp) -> bool {
    op.acts && (op.ok || op.action_kind() == Some(ActionKind::InputText))
}

/// Reads the duration of a `wait` call, which a model may give as a number or as a string.
fn seconds_waited(wait: &ToolUse) -> f64 {
    let duration = &wait.call.args.to_value()["duration"];
    let seconds: Option<f64> = duration.as_f64().or_else(|| duration.as_str()?.trim().parse().ok());
    seconds.filter(|seconds| seconds.is_finite()).unwrap_or(1.0).clamp(0.0, 60.0)
}

/// What is known about one recorded action, apart from the action itself.
struct ActionContext<'a> {
    has_failed: bool,
    call: Option<&'a ToolCalled>,
    elements: &'a [Element],
    screen: Option<Bounds>,
}

impl ActionContext<'_> {
    fn touch(&self, touch: TouchKind, point: Point) -> Option<RecordedAction> {
        let is_a_point = self.call.is_none_or(|call| {
            call.tool() != Some(ToolName::ClickText) && call.args.to_value()["index"].is_null()
        });
        let named = self.call.and_then(|call| call.target.as_ref());
        Some(RecordedAction::Touch(
            touch,
            RecordedTarget::new((point.x, point.y), named, is_a_point, self.elements, self.screen?),
        ))
    }

    fn relative(&self, point: Point) -> Option<RelativePoint> {
        Some(RelativePoint::from_pixels((point.x, point.y), self.screen?))
    }

    fn stroke(&self, from: Point, to: Point, duration_ms: u32) -> Option<Stroke> {
        Some(Stroke { from: self.relative(from)?, to: self.relative(to)?, duration_ms })
    }

    /// Returns `None` if the action has a position and the screen's size was not recorded.
    fn convert(&self, action: Action) -> Option<RecordedAction> {
        Some(match action {
            Action::Tap(point) => self.touch(TouchKind::Tap, point)?,
            Action::DoubleTap(point) => self.touch(TouchKind::DoubleTap, point)?,
            Action::LongPress(point) => self.touch(TouchKind::LongPress, point)?,
            Action::InputText { text, clear, .. } => {
                let field = self.call.and_then(|call| call.target.as_ref()).zip(self.screen);
                let middle = RelativePoint { x: 0.5, y: 0.5 };
                let into = field.map(|(field, screen)| {
                    RecordedTarget::new(
                        middle.to_pixels(field.bounds),
                        Some(field),
                        false,
                        self.elements,
                        screen,
                    )
                });
                RecordedAction::Type { into, text: text.shown().to_owned(), clear, may_fail: self.has_failed }
            }
            Action::Swipe { from, to, duration_ms, fast } => {
                RecordedAction::Swipe { stroke: self.stroke(from, to, duration_ms)?, fast }
            }
            Action::Drag { from, to, duration_ms } => {
                RecordedAction::Drag(self.stroke(from, to, duration_ms)?)
            }
            Action::Pinch { centre, scale_percent } => {
                RecordedAction::Pinch { centre: self.relative(centre)?, scale_percent }
            }
            Action::PressKey(_)
            | Action::StartApp { .. }
            | Action::StopApp { .. }
            | Action::ClearAppData { .. }
            | Action::InstallApp { .. }
            | Action::Rotate(_)
            | Action::Fold { .. }
            | Action::Unlock => RecordedAction::Plain(action),
        })
    }
}

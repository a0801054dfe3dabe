//! What a step did to the phone.
//!
//! It is read from the operations, which are in pixels whatever the model spoke in. Of those that
//! failed, only typing is repeated, because a field may have taken a part of the text.

use events::{
    Action, ActionKind, Bounds, DeviceOp, Element, Key, Point, Step, ToolCalled, ToolCategory, ToolName,
};

use crate::{ScriptError, Spot, Target};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Touch {
    Tap,
    DoubleTap,
    LongPress,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Stroke {
    pub from: Spot,
    pub to: Spot,
    pub duration_ms: u32,
}

impl Stroke {
    pub(crate) fn is_vertical(&self) -> bool {
        (self.to.y - self.from.y).abs() > (self.to.x - self.from.x).abs()
    }
}

#[derive(Clone, Debug, PartialEq)]
pub enum Move {
    Touch(Touch, Target),
    /// The text may hold a `${secret:NAME}`.
    Type {
        into: Option<Target>,
        text: String,
        clear: bool,
        /// The recording reported a failure, after which the field may still have taken some of the text.
        may_fail: bool,
    },
    Swipe {
        stroke: Stroke,
        fast: bool,
    },
    Drag(Stroke),
    Pinch {
        centre: Spot,
        scale_percent: u32,
    },
    /// The action has no position, so it is repeated exactly as it was recorded.
    Plain(Action),
    Wait {
        seconds: f64,
    },
}

impl Move {
    pub fn target(&self) -> Option<&Target> {
        match self {
            Self::Touch(_, target) => Some(target),
            Self::Type { into, .. } => into.as_ref(),
            _ => None,
        }
    }

    /// It does the same on any screen.
    pub(crate) fn needs_no_screen(&self) -> bool {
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

/// `screen` is the step's whole screen, if its size is known. The error names an operation that cannot be repeated.
pub(crate) fn moves_of(
    step: &Step,
    elements: &[Element],
    screen: Option<Bounds>,
) -> Result<Vec<Move>, ScriptError> {
    let ops: Vec<_> = step
        .device_ops
        .iter()
        .filter(|op| op.value.acts && (op.value.ok || op.value.action_kind() == Some(ActionKind::InputText)))
        .collect();
    let call_of =
        |op: &DeviceOp| step.tools.iter().find(|tool| Some(&tool.call.call_id) == op.parent.as_ref());
    let mut moves = Vec::new();
    for op in &ops {
        let call = call_of(&op.value).map(|tool| &tool.call);
        // The tap into a field is a part of the typing.
        if op.value.action_kind() == Some(ActionKind::Tap)
            && call.is_some_and(|call| call.category() == Some(ToolCategory::Typing))
            && call.is_some_and(|call| call.target.is_some())
        {
            continue;
        }
        let context = ActionContext { has_failed: !op.value.ok, call, elements, screen };
        let made = op.value.action().and_then(|action| context.as_move(action));
        let made =
            made.ok_or_else(|| ScriptError::IncompleteAction { step: step.number, op: op.value.op.clone() })?;
        moves.push((call_of(&op.value).map_or(op.at, |tool| tool.started_at), made));
    }
    let waits = step.tools.iter().filter(|tool| {
        tool.call.tool() == Some(ToolName::Wait) && tool.outcome.as_ref().is_some_and(|outcome| outcome.ok)
    });
    moves.extend(waits.map(|tool| {
        let asked = &tool.call.args.to_value()["duration"];
        let seconds = asked
            .as_f64()
            .or_else(|| asked.as_str()?.trim().parse().ok())
            .filter(|seconds: &f64| seconds.is_finite());
        (tool.started_at, Move::Wait { seconds: seconds.unwrap_or(1.0).clamp(0.0, 60.0) })
    }));
    moves.sort_by_key(|(began, _)| *began);
    Ok(moves.into_iter().map(|(_, made)| made).collect())
}

/// What is known about one recorded action, apart from the action itself.
struct ActionContext<'a> {
    has_failed: bool,
    call: Option<&'a ToolCalled>,
    elements: &'a [Element],
    screen: Option<Bounds>,
}

impl ActionContext<'_> {
    fn touch(&self, touch: Touch, point: Point) -> Option<Move> {
        let is_a_point = self.call.is_none_or(|call| {
            call.tool() != Some(ToolName::ClickText) && call.args.to_value()["index"].is_null()
        });
        let meant = self.call.and_then(|call| call.target.as_ref());
        Some(Move::Touch(
            touch,
            Target::of((point.x, point.y), meant, is_a_point, self.elements, self.screen?),
        ))
    }

    fn spot(&self, point: Point) -> Option<Spot> {
        Some(Spot::of((point.x, point.y), self.screen?))
    }

    fn stroke(&self, from: Point, to: Point, duration_ms: u32) -> Option<Stroke> {
        Some(Stroke { from: self.spot(from)?, to: self.spot(to)?, duration_ms })
    }

    /// Returns `None` if the action has a position and the screen's size was not recorded.
    fn as_move(&self, action: Action) -> Option<Move> {
        Some(match action {
            Action::Tap(point) => self.touch(Touch::Tap, point)?,
            Action::DoubleTap(point) => self.touch(Touch::DoubleTap, point)?,
            Action::LongPress(point) => self.touch(Touch::LongPress, point)?,
            Action::InputText { text, clear, .. } => {
                let field = self.call.and_then(|call| call.target.as_ref()).zip(self.screen);
                let middle = Spot { x: 0.5, y: 0.5 };
                let into = field.map(|(field, screen)| {
                    Target::of(middle.within(field.bounds), Some(field), false, self.elements, screen)
                });
                Move::Type { into, text: text.shown().to_owned(), clear, may_fail: self.has_failed }
            }
            Action::Swipe { from, to, duration_ms, fast } => {
                Move::Swipe { stroke: self.stroke(from, to, duration_ms)?, fast }
            }
            Action::Drag { from, to, duration_ms } => Move::Drag(self.stroke(from, to, duration_ms)?),
            Action::Pinch { centre, scale_percent } => {
                Move::Pinch { centre: self.spot(centre)?, scale_percent }
            }
            Action::PressKey(_)
            | Action::StartApp { .. }
            | Action::StopApp { .. }
            | Action::ClearAppData { .. }
            | Action::InstallApp { .. }
            | Action::Rotate(_)
            | Action::Fold { .. }
            | Action::Unlock => Move::Plain(action),
        })
    }
}

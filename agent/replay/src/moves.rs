//! What a step did to the phone.
//!
//! It is read from the operations, which are in pixels whatever the model spoke in. Of those that
//! failed, only typing is repeated, because a field may have taken a part of the text.

use events::{Bounds, DeviceOp, Element, Step, ToolCalled};
use serde_json::Value;

use crate::{Spot, Target};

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
    Key(u32),
    StartApp {
        package: String,
        ability: Option<String>,
    },
    StopApp(String),
    ClearAppData(String),
    InstallApp(String),
    /// Such as `landscape`.
    Rotate(String),
    Fold {
        expanded: bool,
    },
    Unlock,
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
        const HOME: u32 = 1;
        matches!(
            self,
            Self::StartApp { .. } | Self::StopApp(_) | Self::Key(HOME) | Self::Unlock | Self::Wait { .. }
        )
    }
}

/// `screen` is the step's whole screen, if its size is known. The error names an operation that cannot be repeated.
pub(crate) fn moves_of(
    step: &Step,
    elements: &[Element],
    screen: Option<Bounds>,
) -> Result<Vec<Move>, String> {
    let ops: Vec<_> = step
        .device_ops
        .iter()
        .filter(|op| op.what.acts && (op.what.ok || op.what.op == "input_text"))
        .collect();
    let call_of =
        |op: &DeviceOp| step.tools.iter().find(|tool| Some(&tool.call.call_id) == op.parent.as_ref());
    let mut moves = Vec::new();
    for op in &ops {
        let call = call_of(&op.what).map(|tool| &tool.call);
        // The tap into a field is a part of the typing.
        if op.what.op == "tap"
            && call.is_some_and(|call| call.name.starts_with("type"))
            && call.is_some_and(|call| call.target.is_some())
        {
            continue;
        }
        let made = Reading { args: op.what.args.to_value(), has_failed: !op.what.ok, call, elements, screen }
            .as_move(&op.what.op);
        let made = made.ok_or_else(|| {
            format!("step {}'s `{}` cannot be repeated from what was recorded", step.number, op.what.op)
        })?;
        moves.push((call_of(&op.what).map_or(op.at, |tool| tool.started_at), made));
    }
    let waits = step
        .tools
        .iter()
        .filter(|tool| tool.call.name == "wait" && tool.outcome.as_ref().is_some_and(|outcome| outcome.ok));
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

struct Reading<'a> {
    args: Value,
    has_failed: bool,
    call: Option<&'a ToolCalled>,
    elements: &'a [Element],
    screen: Option<Bounds>,
}

impl Reading<'_> {
    fn point(&self, x: &str, y: &str) -> Option<(i32, i32)> {
        Some((self.args[x].as_f64()? as i32, self.args[y].as_f64()? as i32))
    }

    fn text(&self, name: &str) -> Option<String> {
        Some(self.args[name].as_str()?.to_owned())
    }

    fn touch(&self, touch: Touch) -> Option<Move> {
        let is_a_point =
            self.call.is_none_or(|call| call.name != "click_text" && call.args.to_value()["index"].is_null());
        let meant = self.call.and_then(|call| call.target.as_ref());
        Some(Move::Touch(
            touch,
            Target::of(self.point("x", "y")?, meant, is_a_point, self.elements, self.screen?),
        ))
    }

    fn stroke(&self) -> Option<Stroke> {
        let millis = self.args["duration_ms"]
            .as_f64()
            .or(self.args["duration"].as_f64().map(|seconds| seconds * 1000.0));
        let spot = |x, y| Some(Spot::of(self.point(x, y)?, self.screen?));
        Some(Stroke {
            from: spot("x1", "y1")?,
            to: spot("x2", "y2")?,
            duration_ms: millis.unwrap_or(1000.0) as u32,
        })
    }

    fn as_move(&self, op: &str) -> Option<Move> {
        let flag = |name: &str| self.args[name].as_bool().unwrap_or(false);
        Some(match op {
            "tap" => self.touch(Touch::Tap)?,
            "double_tap" => self.touch(Touch::DoubleTap)?,
            "long_press" => self.touch(Touch::LongPress)?,
            "input_text" => {
                let field = self.call.and_then(|call| call.target.as_ref()).zip(self.screen);
                let middle = Spot { x: 0.5, y: 0.5 };
                let into = field.map(|(field, screen)| {
                    Target::of(middle.within(field.bounds), Some(field), false, self.elements, screen)
                });
                Move::Type { into, text: self.text("text")?, clear: flag("clear"), may_fail: self.has_failed }
            }
            "swipe" => Move::Swipe { stroke: self.stroke()?, fast: flag("fast") },
            "drag" => Move::Drag(self.stroke()?),
            "pinch_zoom" => Move::Pinch {
                centre: Spot::of(self.point("x", "y")?, self.screen?),
                scale_percent: self.args["scale_percent"].as_f64()? as u32,
            },
            "press_key" => Move::Key(self.args["keycode"].as_u64()?.try_into().ok()?),
            "start_app" => Move::StartApp { package: self.text("package")?, ability: self.text("activity") },
            "stop_app" => Move::StopApp(self.text("package")?),
            "clear_app_data" => Move::ClearAppData(self.text("package")?),
            "install_app" => Move::InstallApp(self.text("path")?),
            "set_display_rotation" => Move::Rotate(self.text("orientation")?),
            "set_fold_display" => Move::Fold { expanded: flag("expanded") },
            "unlock" => Move::Unlock,
            _ => return None,
        })
    }
}

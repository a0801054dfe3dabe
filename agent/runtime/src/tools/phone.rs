//! Executing the tools that act on the phone.

use std::time::Duration;

use device::{ActionOutcome, DeviceError, Perception, Quoted};
use events::{Action, Key, Point};

use super::app_lookup::find_app;
use super::call::{FOCUSED_FIELD, PhoneCall, StrokeArguments, TextInput, TypeArguments, TypeAtArguments};
use super::target::{ResolvedTarget, ToolTarget};
use super::{ToolError, scrolling};
use crate::session::Session;

const MAX_WAIT_SECONDS: f64 = 60.0;
const MAX_GESTURE_SECONDS: f64 = 15.0;

impl PhoneCall {
    /// Returns the part of the screen that the call depends on, or `None` if it works on any screen.
    pub(super) fn target(&self) -> Option<ToolTarget<'_>> {
        match self {
            Self::Click(element) | Self::DoubleClick(element) | Self::LongPress(element) => {
                Some(ToolTarget::Index(element.index))
            }
            Self::ClickText(arguments) => Some(ToolTarget::Text(&arguments.text)),
            Self::Type(arguments) if arguments.index == FOCUSED_FIELD => Some(ToolTarget::FocusedField),
            Self::Type(arguments) => Some(ToolTarget::Index(arguments.index)),
            Self::ClickAt(point) | Self::LongPressAt(point) | Self::TypeAt(TypeAtArguments { point, .. }) => {
                Some(ToolTarget::Position(point.x, point.y))
            }
            Self::ClickArea(area) => {
                Some(ToolTarget::Position((area.x1 + area.x2) / 2.0, (area.y1 + area.y2) / 2.0))
            }
            Self::Swipe(_) | Self::Drag(_) | Self::PinchZoom(_) => Some(ToolTarget::Page),
            Self::Scroll(_)
            | Self::ScrollTo(_)
            | Self::SystemButton(_)
            | Self::OpenApp(_)
            | Self::Wait(_)
            | Self::SetRotation(_)
            | Self::FoldDisplay(_)
            | Self::UnlockDevice => None,
        }
    }

    /// Executes the call, and returns the result for the model.
    ///
    /// Coordinates are in the units of `shown`, the screen that the model saw. `now` is the current screen.
    pub async fn execute(
        &self,
        session: &Session<'_>,
        target: &ResolvedTarget,
        shown: &Perception,
        now: &Perception,
    ) -> Result<String, ToolError> {
        let point = || target.point.expect("a tap is aimed at an index, a text or a position");
        let place = describe(target);
        let (action, result) = match self {
            Self::Click(_) | Self::ClickText(_) | Self::ClickAt(_) | Self::ClickArea(_) => {
                (Action::Tap(point()), format!("Tapped {place}."))
            }
            Self::DoubleClick(_) => (Action::DoubleTap(point()), format!("Tapped {place} twice.")),
            Self::LongPress(_) | Self::LongPressAt(_) => {
                (Action::LongPress(point()), format!("Held {place}."))
            }
            Self::Type(TypeArguments { input, .. }) | Self::TypeAt(TypeAtArguments { input, .. }) => {
                return type_text(session, input.as_ref()?, target).await;
            }
            Self::Scroll(arguments) => return scrolling::scroll(session, arguments, now).await,
            Self::ScrollTo(arguments) => return scrolling::scroll_to(session, arguments, now).await,
            Self::Swipe(arguments) => {
                let (from, to, duration_ms) = stroke_on_device(&arguments.stroke, shown)?;
                let fast = arguments.fast.unwrap_or(session.setup.settings.swipes_are_fast);
                (Action::Swipe { from, to, duration_ms, fast }, "Swiped.".to_owned())
            }
            Self::Drag(stroke) => {
                let (from, to, duration_ms) = stroke_on_device(stroke, shown)?;
                (Action::Drag { from, to, duration_ms }, "Dragged.".to_owned())
            }
            Self::PinchZoom(arguments) => {
                let centre = match arguments.centre {
                    Some((x, y)) => shown.to_device(x, y)?,
                    None => Point::new((shown.size.width / 2) as i32, (shown.size.height / 2) as i32),
                };
                (Action::Pinch { centre, scale_percent: arguments.scale_percent() }, "Pinched.".to_owned())
            }
            Self::SystemButton(arguments) => {
                let key = arguments.button.parse().map_err(DeviceError::from)?;
                (Action::PressKey(key), format!("Pressed {}.", arguments.button))
            }
            Self::OpenApp(arguments) => {
                let package = &find_app(session, &arguments.text).await?.package;
                (Action::StartApp { package: package.clone(), ability: None }, format!("Opened {package}."))
            }
            Self::Wait(duration) => {
                let seconds = duration.seconds(MAX_WAIT_SECONDS);
                tokio::time::sleep(Duration::from_secs_f64(seconds)).await;
                return Ok(format!("Waited {seconds} s."));
            }
            Self::SetRotation(arguments) => {
                let orientation = arguments.orientation;
                (Action::Rotate(orientation), format!("The screen is in {orientation} now."))
            }
            Self::FoldDisplay(arguments) => {
                let state = if arguments.expanded { "open" } else { "folded" };
                (Action::Fold { expanded: arguments.expanded }, format!("The phone is {state} now."))
            }
            Self::UnlockDevice => (Action::Unlock, "Unlocked.".to_owned()),
        };
        session.device.act(&action).await?;
        Ok(result)
    }
}

fn describe(target: &ResolvedTarget) -> String {
    match &target.element {
        Some(element) => format!("{} {}", element.class, Quoted(element.label())),
        None if target.is_by_position => "a point that has no element".to_owned(),
        None => "the screen".to_owned(),
    }
}

/// Returns the stroke's start and end in the phone's pixels, and its duration in milliseconds.
fn stroke_on_device(stroke: &StrokeArguments, shown: &Perception) -> Result<(Point, Point, u32), ToolError> {
    let from = shown.to_device(stroke.from.0, stroke.from.1)?;
    let to = shown.to_device(stroke.to.0, stroke.to.1)?;
    Ok((from, to, (stroke.duration.seconds(MAX_GESTURE_SECONDS) * 1000.0) as u32))
}

async fn type_text(
    session: &Session<'_>,
    input: &TextInput,
    target: &ResolvedTarget,
) -> Result<String, ToolError> {
    let text =
        session.recorder.text_to_type(&input.text).map_err(|error| ToolError::Invalid(error.to_string()))?;
    let action = Action::InputText { text, into: target.point, clear: input.clear == Some(true) };
    let outcome = session.device.act(&action).await;
    session.observer.redact_if_password(&input.text, &outcome).await;
    let outcome = outcome?;
    // With no keyboard up, Back would leave the page.
    if input.dismiss_after == Some(true) && session.observer.capture_unrecorded().await?.keyboard.is_up() {
        session.device.act(&Action::PressKey(Key::BACK)).await?;
    }
    let remark = match outcome {
        ActionOutcome::Typed { confirmed: true } => "",
        _ if target.into_password_field => " A password field hides what it holds.",
        _ => " The field's content could not be read back.",
    };
    Ok(format!("Typed into {}.{remark}", describe(target)))
}

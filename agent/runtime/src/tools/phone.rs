//! From a tool call to an action on the phone.

use std::time::Duration;

use device::{Keyboard, ModalKind, Outcome, Perception, Quoted};
use events::{Action, Element, Key, Point, is_password_field};
use replay::Match;

use super::{Arguments, ToolError, scrolling};

use super::app_lookup::find_app;
use crate::session::Session;

const LONGEST_WAIT_SECONDS: f64 = 60.0;
const LONGEST_GESTURE_SECONDS: f64 = 15.0;

/// What a call is aimed at. It is known, and logged, before anything is done.
#[derive(Default)]
pub(crate) struct ResolvedTarget {
    pub target: Option<Element>,
    pub into_password_field: bool,
    /// The model gave coordinates, and not an element.
    pub is_by_position: bool,
    point: Option<Point>,
}

/// `shown` is the screen that the model saw. If earlier calls of its reply have acted since, `now`
/// is the screen after them, and a target must still be on it.
pub(crate) fn aim(
    session: &Session,
    name: &str,
    arguments: &Arguments,
    shown: &Perception,
    now: Option<&Perception>,
) -> Result<ResolvedTarget, ToolError> {
    let changed =
        || ToolError::Refused("not done, as the screen has changed since you saw it; look again".to_owned());
    let screen = now.unwrap_or(shown);
    let at = |point| {
        let (meant, found) = (shown.element_at(point), screen.element_at(point));
        (meant.map(likeness) == found.map(likeness) || meant.zip(found).is_some_and(has_counted_down))
            .then_some((found, Some(point)))
            .ok_or_else(changed)
    };
    let (target, point) = match name {
        "type" if arguments.optional::<f64>("index", "a whole number")?.is_none_or(|index| index == -1.0) => {
            (screen.focused_field(), None)
        }
        "click" | "double_click" | "long_press" | "type" => {
            let index = arguments.whole_number("index")?;
            let meant = shown.element(
                u32::try_from(index)
                    .map_err(|_| ToolError::Invalid(format!("there is no element {index}")))?,
            )?;
            let found = if now.is_some() {
                find_on_later_screen(meant, shown, screen).ok_or_else(changed)?
            } else {
                meant
            };
            (
                Some(found),
                Some(screen.tap_point(found.index.unwrap_or_default(), session.setup.settings.aim)?),
            )
        }
        "click_text" => {
            // On a page that the model has not seen, "Order" must not press "Place order".
            let kind = if is_same_page(shown, screen) { Match::WholeOrPart } else { Match::Whole };
            let found = only_element_with(&arguments.text("text")?, kind, screen)?;
            (
                Some(found),
                Some(screen.tap_point(found.index.unwrap_or_default(), session.setup.settings.aim)?),
            )
        }
        "click_at" | "long_press_at" | "type_at" | "click_area" | "swipe" | "drag" | "pinch_zoom"
            if !is_same_page(shown, screen) =>
        {
            return Err(changed());
        }
        "click_at" | "long_press_at" | "type_at" => {
            // Models that were trained on other tools give the point as `swipe` takes it.
            let (x, y) = match arguments.optional("coordinate", "[x, y]")? {
                Some(point) => point,
                None => (arguments.number("x")?, arguments.number("y")?),
            };
            at(shown.to_device(x, y)?)?
        }
        "click_area" => {
            let middle = |first, second| {
                Ok::<_, ToolError>((arguments.number(first)? + arguments.number(second)?) / 2.0)
            };
            at(shown.to_device(middle("x1", "x2")?, middle("y1", "y2")?)?)?
        }
        _ => (None, None),
    };
    Ok(ResolvedTarget {
        target: target.cloned(),
        into_password_field: is_typing(name) && is_password_input(target, screen),
        is_by_position: matches!(name, "click_at" | "long_press_at" | "type_at" | "click_area"),
        point,
    })
}

/// Returns the one element that has `words`. If several have, it is the only one of them that takes taps.
fn only_element_with<'a>(words: &str, kind: Match, screen: &'a Perception) -> Result<&'a Element, ToolError> {
    let found = replay::elements_with_text(&screen.elements.elements, words, kind);
    let controls: Vec<_> = found.iter().copied().filter(|element| element.clickable).collect();
    match (&found[..], &controls[..]) {
        ([only], _) | (_, [only]) => Ok(only),
        ([], _) if kind == Match::Whole => Err(ToolError::Refused(format!(
            "not done, as no element on this new page has the whole label {}",
            Quoted(words)
        ))),
        ([], _) => Err(ToolError::Refused(format!(
            "not done, as no element on the screen has the text {}",
            Quoted(words)
        ))),
        _ => Err(ToolError::Refused(format!(
            "not done, as {} elements have the text {}; use a number",
            found.len(),
            Quoted(words)
        ))),
    }
}

pub(crate) fn is_a_tap(tool: &str) -> bool {
    matches!(
        tool,
        "click" | "click_text" | "click_at" | "click_area" | "double_click" | "long_press" | "long_press_at"
    )
}

pub(crate) fn is_typing(tool: &str) -> bool {
    matches!(tool, "type" | "type_at")
}

pub(crate) fn is_password_input(field: Option<&Element>, screen: &Perception) -> bool {
    let is_secure = screen.keyboard == Keyboard::Secure;
    field.map_or(is_secure, |field| {
        is_password_field(field, &screen.elements.elements) || (field.focused && is_secure)
    })
}

/// A toast that comes or goes changes no page.
fn is_same_page(one: &Perception, other: &Perception) -> bool {
    let modal = |screen: &Perception| screen.modal.filter(|kind| *kind != ModalKind::Toast);
    (&one.app, &one.page, modal(one), one.size) == (&other.app, &other.page, modal(other), other.size)
}

fn likeness(element: &Element) -> impl PartialEq {
    (&element.class, &element.id, element.label())
}

/// Returns true for one control, such as "Skip 3" and then "Skip 2", in which only a small number has gone down.
fn has_counted_down((then, now): (&Element, &Element)) -> bool {
    let words = |element: &Element| element.text.replace(|letter: char| letter.is_ascii_digit(), "");
    let count =
        |element: &Element| element.text.matches(char::is_numeric).collect::<String>().parse::<u8>().ok();
    (&then.class, &then.id, then.bounds.top, words(then)) == (&now.class, &now.id, now.bounds.top, words(now))
        && count(then).zip(count(now)).is_some_and(|(then, now)| now < then)
}

/// The same element on a later screen. One of several alike, such as a row's "Delete", is known
/// only by its place, and so only while its row is as it was.
pub(crate) fn find_on_later_screen<'a>(
    meant: &Element,
    shown: &'a Perception,
    now: &'a Perception,
) -> Option<&'a Element> {
    if !is_same_page(shown, now) {
        return None;
    }
    let numbered =
        |screen: &'a Perception| screen.elements.elements.iter().filter(|other| other.index.is_some());
    let alike =
        |screen| numbered(screen).filter(|other| likeness(other) == likeness(meant)).collect::<Vec<_>>();
    let beside = |screen| {
        let is_in_its_row = |other: &&Element| {
            other.bounds.top < meant.bounds.bottom && meant.bounds.top < other.bounds.bottom
        };
        numbered(screen)
            .filter(is_in_its_row)
            .map(|other| (likeness(other), other.bounds))
            .collect::<Vec<_>>()
    };
    match (alike(shown).len(), &alike(now)[..]) {
        (1, [only]) => Some(only),
        (1, []) => numbered(now).find(|other| has_counted_down((meant, other))),
        (_, several) => {
            several.iter().find(|other| other.bounds == meant.bounds && beside(shown) == beside(now)).copied()
        }
    }
}

/// Returns what to tell the model. Coordinates are those of `shown`, and `now` is the screen as it is.
pub(crate) async fn execute(
    session: &Session<'_>,
    name: &str,
    arguments: &Arguments,
    aimed: &ResolvedTarget,
    shown: &Perception,
    now: &Perception,
) -> Result<String, ToolError> {
    let point_of = |name| arguments.required(name, "[x, y]").and_then(|(x, y)| Ok(shown.to_device(x, y)?));
    let seconds = |most: f64| {
        Ok::<_, ToolError>(
            arguments.optional::<f64>("duration", "a number of seconds")?.unwrap_or(1.0).clamp(0.0, most),
        )
    };
    let gesture_ms = || seconds(LONGEST_GESTURE_SECONDS).map(|seconds| (seconds * 1000.0) as u32);
    let place = aimed.target.as_ref().map_or_else(
        || if aimed.is_by_position { "a point that has no element" } else { "the screen" }.to_owned(),
        |target| format!("{} {}", target.class, Quoted(target.label())),
    );
    let (action, done) = match (name, aimed.point) {
        ("click" | "click_text" | "click_at" | "click_area", Some(point)) => {
            (Action::Tap(point), format!("Tapped {place}."))
        }
        ("double_click", Some(point)) => (Action::DoubleTap(point), format!("Tapped {place} twice.")),
        ("long_press" | "long_press_at", Some(point)) => {
            (Action::LongPress(point), format!("PassedCheckpoint {place}."))
        }
        ("type" | "type_at", _) => return type_text(session, arguments, aimed, &place).await,
        ("scroll", _) => return scrolling::scroll(session, arguments, now).await,
        ("scroll_to", _) => return scrolling::scroll_to(session, arguments, now).await,
        ("swipe", _) => {
            let fast = arguments.flag("fast")?.unwrap_or(session.setup.settings.swipes_are_fast);
            (
                Action::Swipe {
                    from: point_of("coordinate")?,
                    to: point_of("coordinate2")?,
                    duration_ms: gesture_ms()?,
                    fast,
                },
                "Swiped.".to_owned(),
            )
        }
        ("drag", _) => (
            Action::Drag {
                from: point_of("coordinate")?,
                to: point_of("coordinate2")?,
                duration_ms: gesture_ms()?,
            },
            "Dragged.".to_owned(),
        ),
        ("pinch_zoom", _) => (pinch(arguments, shown)?, "Pinched.".to_owned()),
        ("system_button", _) => {
            let button = arguments.text("button")?;
            (
                Action::PressKey(button.parse().map_err(device::DeviceError::from)?),
                format!("Pressed {button}."),
            )
        }
        ("open_app", _) => {
            let package = find_app(session, &arguments.text("text")?).await?.package.clone();
            let done = format!("Opened {package}.");
            (Action::StartApp { package, ability: None }, done)
        }
        ("set_rotation", _) => {
            let orientation: events::Orientation = arguments
                .required("orientation", "portrait, landscape, portrait_inverted or landscape_inverted")?;
            (Action::Rotate(orientation), format!("The screen is in {} now.", orientation.as_str()))
        }
        ("fold_display", _) => {
            let expanded = arguments.required_flag("expanded")?;
            (
                Action::Fold { expanded },
                format!("The phone is {} now.", if expanded { "open" } else { "folded" }),
            )
        }
        ("unlock_device", _) => (Action::Unlock, "Unlocked.".to_owned()),
        ("wait", _) => {
            let seconds = seconds(LONGEST_WAIT_SECONDS)?;
            tokio::time::sleep(Duration::from_secs_f64(seconds)).await;
            return Ok(format!("Waited {seconds} s."));
        }
        _ => return Err(ToolError::Invalid(format!("`{name}` is not an action on the phone"))),
    };
    session.device.act(&action).await?;
    Ok(done)
}

async fn type_text(
    session: &Session<'_>,
    arguments: &Arguments,
    aimed: &ResolvedTarget,
    place: &str,
) -> Result<String, ToolError> {
    let written = arguments.text("text")?;
    let text = session.recorder.text_to_type(&written).map_err(ToolError::Invalid)?;
    let (clear, dismisses) =
        (arguments.flag("clear")?.unwrap_or(false), arguments.flag("dismiss_after")?.unwrap_or(false));
    let outcome = session.device.act(&Action::InputText { text, into: aimed.point, clear }).await;
    session.observer.redact_if_password(&written, &outcome).await;
    let outcome = outcome?;
    // With no keyboard up, Back would leave the page.
    if dismisses && session.observer.capture_unrecorded().await?.keyboard.is_up() {
        session.device.act(&Action::PressKey(Key::BACK)).await?;
    }
    let check = match outcome {
        Outcome::Typed { confirmed: true } => "",
        _ if aimed.into_password_field => " A password field hides what it holds.",
        _ => " The field's content could not be read back.",
    };
    Ok(format!("Typed into {place}.{check}"))
}

fn pinch(arguments: &Arguments, shown: &Perception) -> Result<Action, ToolError> {
    let (usual, allowed) = match arguments.text("direction")?.to_lowercase().as_str() {
        "in" => (120.0, 101.0..=500.0),
        "out" => (80.0, 1.0..=99.0),
        _ => return Err(ToolError::Invalid("`direction` must be in or out".to_owned())),
    };
    let scale = arguments.optional::<f64>("scale_percent", "a number")?.unwrap_or(usual);
    if !allowed.contains(&scale) {
        return Err(ToolError::Invalid(format!(
            "for that direction, `scale_percent` must be from {} to {}",
            allowed.start(),
            allowed.end()
        )));
    }
    let centre = match arguments.optional("coordinate", "[x, y]")? {
        Some((x, y)) => shown.to_device(x, y)?,
        None => Point::new((shown.size.width / 2) as i32, (shown.size.height / 2) as i32),
    };
    Ok(Action::Pinch { centre, scale_percent: scale as u32 })
}

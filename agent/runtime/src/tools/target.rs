//! Finding the element or the point that a call is aimed at, on a screen that may have changed since the model saw it.

use device::{Keyboard, ModalKind, Perception, Quoted, TapPlacement};
use events::{Element, Point, is_password_field};
use replay::TextMatch;

use super::ToolError;
use super::parsed_call::ParsedCall;

/// The part of the screen that a call depends on, as the model named it.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) enum ToolTarget<'a> {
    /// The element with this number.
    Index(i64),
    /// The one element with this text.
    Text(&'a str),
    /// The field that has the focus.
    FocusedField,
    /// A point, in the units of the screen that the model saw.
    Position(f64, f64),
    /// The page as a whole, as for a swipe.
    Page,
}

/// What a call's target turned out to be. It is known, and logged, before anything is done.
#[derive(Default)]
pub(crate) struct ResolvedTarget {
    pub element: Option<Element>,
    pub into_password_field: bool,
    /// The model gave coordinates instead of an element.
    pub is_by_position: bool,
    /// Where to touch the screen. Every target that is an index, a text or a position has a point.
    pub(super) point: Option<Point>,
}

/// Finds the target of `call`, which the model made after it saw `shown`.
///
/// `now` is a later read of the screen, if there is one. The call is refused if its target is no longer there.
pub(crate) fn resolve_target(
    call: &ParsedCall,
    shown: &Perception,
    now: Option<&Perception>,
    aim: TapPlacement,
) -> Result<ResolvedTarget, ToolError> {
    let Some(target) = call.target() else { return Ok(ResolvedTarget::default()) };
    let screen = now.unwrap_or(shown);
    let tap_point = |element: &Element| screen.tap_point(element.index.unwrap_or_default(), aim);
    let (element, point) = match target {
        ToolTarget::FocusedField => (screen.focused_field(), None),
        ToolTarget::Index(index) => {
            let index = u32::try_from(index)
                .map_err(|_| ToolError::Invalid(format!("there is no element {index}")))?;
            let mut element = shown.element(index)?;
            if let Some(now) = now {
                element = find_on_later_screen(element, shown, now).ok_or_else(screen_changed)?;
            }
            (Some(element), Some(tap_point(element)?))
        }
        ToolTarget::Text(text) => {
            // On a page that the model has not seen, "Order" must not press "Place order".
            let kind = if is_same_page(shown, screen) { TextMatch::WholeOrPart } else { TextMatch::Whole };
            let element = find_by_text(text, kind, screen)?;
            (Some(element), Some(tap_point(element)?))
        }
        ToolTarget::Position(..) | ToolTarget::Page if !is_same_page(shown, screen) => {
            return Err(screen_changed());
        }
        ToolTarget::Position(x, y) => {
            let point = shown.to_device(x, y)?;
            let found = screen.element_at(point);
            let is_unchanged = match (shown.element_at(point), found) {
                (Some(meant), Some(found)) => {
                    identity(meant) == identity(found) || has_counted_down(meant, found)
                }
                (meant, found) => meant.is_none() && found.is_none(),
            };
            if !is_unchanged {
                return Err(screen_changed());
            }
            (found, Some(point))
        }
        ToolTarget::Page => (None, None),
    };
    Ok(ResolvedTarget {
        element: element.cloned(),
        into_password_field: call.is_typing() && is_password_input(element, screen),
        is_by_position: matches!(target, ToolTarget::Position(..)),
        point,
    })
}

fn screen_changed() -> ToolError {
    ToolError::Refused("not done, as the screen has changed since you saw it; look again".to_owned())
}

/// Returns the one element that has `text`. If several have it, exactly one of them must be clickable.
fn find_by_text<'a>(text: &str, kind: TextMatch, screen: &'a Perception) -> Result<&'a Element, ToolError> {
    let found = replay::elements_with_text(&screen.elements.elements, text, kind);
    let clickable: Vec<_> = found.iter().copied().filter(|element| element.clickable).collect();
    let text = Quoted(text);
    let reason = match (&found[..], &clickable[..]) {
        ([only], _) | (_, [only]) => return Ok(only),
        ([], _) if kind == TextMatch::Whole => {
            format!("no element on this new page has the whole label {text}")
        }
        ([], _) => format!("no element on the screen has the text {text}"),
        _ => format!("{} elements have the text {text}; use a number", found.len()),
    };
    Err(ToolError::Refused(format!("not done, as {reason}")))
}

/// Returns true if text that is typed into `field` is a password. With no field, the keyboard decides.
pub(crate) fn is_password_input(field: Option<&Element>, screen: &Perception) -> bool {
    let is_secure = screen.keyboard == Keyboard::Secure;
    match field {
        Some(field) => is_password_field(field, &screen.elements.elements) || (field.focused && is_secure),
        None => is_secure,
    }
}

/// Returns true if both screens have the same app, page, dialog and size. A toast makes no difference.
fn is_same_page(one: &Perception, other: &Perception) -> bool {
    let modal = |screen: &Perception| screen.modal.filter(|kind| *kind != ModalKind::Toast);
    one.app == other.app && one.page == other.page && modal(one) == modal(other) && one.size == other.size
}

/// Returns the properties by which an element is recognised on another screen.
fn identity(element: &Element) -> impl PartialEq {
    (&element.class, &element.id, element.label())
}

/// Returns true for one control, such as "Skip 3" and then "Skip 2", in which only a small number has gone down.
fn has_counted_down(before: &Element, now: &Element) -> bool {
    let words = |element: &Element| element.text.replace(|letter: char| letter.is_ascii_digit(), "");
    let count =
        |element: &Element| element.text.matches(char::is_numeric).collect::<String>().parse::<u8>().ok();
    before.class == now.class
        && before.id == now.id
        && before.bounds.top == now.bounds.top
        && words(before) == words(now)
        && count(before).zip(count(now)).is_some_and(|(before, now)| now < before)
}

/// Finds `meant`, which is an element of `shown`, on the later screen `now`.
///
/// One of several identical elements, such as a row's "Delete", is known only by its position. It is therefore
/// found only while its whole row is unchanged.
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
    let identical =
        |screen| numbered(screen).filter(|other| identity(other) == identity(meant)).collect::<Vec<_>>();
    let row = |screen| {
        let is_in_the_row = |other: &&Element| {
            other.bounds.top < meant.bounds.bottom && meant.bounds.top < other.bounds.bottom
        };
        numbered(screen)
            .filter(is_in_the_row)
            .map(|other| (identity(other), other.bounds))
            .collect::<Vec<_>>()
    };
    match (identical(shown).len(), &identical(now)[..]) {
        (1, [only]) => Some(only),
        (1, []) => numbered(now).find(|other| has_counted_down(meant, other)),
        (_, several) => {
            several.iter().find(|other| other.bounds == meant.bounds && row(shown) == row(now)).copied()
        }
    }
}

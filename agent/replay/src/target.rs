//! The element or point that a recorded action was aimed at.

use std::fmt;

use events::{Bounds, Element};

use crate::texts::labels;
use crate::{Selector, Stroke};

/// A point within a rectangle, given as fractions of the rectangle's size.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct RelativePoint {
    /// From 0 at the left edge to 1 at the right edge.
    pub x: f64,
    /// From 0 at the top edge to 1 at the bottom edge.
    pub y: f64,
}

impl RelativePoint {
    pub(crate) fn from_pixels((x, y): (i32, i32), area: Bounds) -> Self {
        let fraction = |value: i32, start: i32, length: i32| {
            ((f64::from(value) - f64::from(start)) / f64::from(length.max(1))).clamp(0.0, 1.0)
        };
        Self { x: fraction(x, area.left, area.width()), y: fraction(y, area.top, area.height()) }
    }

    /// Returns the screen coordinates of this point within `area`.
    pub fn to_pixels(self, area: Bounds) -> (i32, i32) {
        let pixel =
            |fraction: f64, start: i32, length: i32| start + (fraction * f64::from(length)).round() as i32;
        (pixel(self.x, area.left, area.width()), pixel(self.y, area.top, area.height()))
    }
}

/// What a recorded touch or typing was aimed at.
#[derive(Clone, Debug, PartialEq)]
pub struct RecordedTarget {
    /// How to find the element again. Without a selector, only `position` is known.
    pub selector: Option<Selector>,
    /// The touched point, relative to the screen.
    pub position: RelativePoint,
    /// The touched point relative to the element, if the model chose a point rather than the element as a whole.
    pub offset: Option<RelativePoint>,
    /// The element as it was recorded.
    pub element: Option<Element>,
    /// The list that the element was in, which a replay may scroll to find it.
    pub scroll_container: Option<ScrollContainer>,
}

/// The list, grid or scrolling area that a target was in.
#[derive(Clone, Debug, PartialEq)]
pub struct ScrollContainer {
    /// The container's class.
    pub class: String,
    /// The container's id, if no other element had the same one.
    pub id: Option<String>,
    /// The last swipe with which the recording reached the target, if it needed any.
    pub swipe: Option<Stroke>,
}

impl ScrollContainer {
    fn new(list: &Element, elements: &[Element]) -> Self {
        let has_unique_id =
            !list.id.is_empty() && elements.iter().filter(|other| other.id == list.id).count() == 1;
        Self { class: list.class.clone(), id: has_unique_id.then(|| list.id.clone()), swipe: None }
    }

    fn matches(&self, list: &Element) -> bool {
        self.class == list.class && self.id.as_ref().is_none_or(|id| *id == list.id)
    }
}

impl RecordedTarget {
    /// Describes a touch at `point`. `named` is the element that the tool call named, if it named one.
    ///
    /// If an earlier call of the same step acted too, `named` may come from a later screen than `elements`.
    pub(crate) fn new(
        point: (i32, i32),
        named: Option<&Element>,
        is_a_point: bool,
        elements: &[Element],
        screen: Bounds,
    ) -> Self {
        let element = named.or_else(|| smallest_element_at(point, elements));
        let position = element.and_then(|element| position_of(element, elements));
        let list = position.and_then(|position| enclosing_list(elements, position));
        Self {
            selector: position.and_then(|position| Selector::for_element(elements, position)),
            position: RelativePoint::from_pixels(point, screen),
            offset: element
                .filter(|_| is_a_point)
                .map(|element| RelativePoint::from_pixels(point, element.bounds)),
            element: element.cloned(),
            scroll_container: list.map(|list| ScrollContainer::new(list, elements)),
        }
    }

    /// Finds the target among `elements` by its selector.
    ///
    /// An element that is found by its id must also still have one of its recorded texts, because the same
    /// button may say "Sign in" in one run and "Sign out" in another.
    pub fn find<'a>(&self, elements: &'a [Element]) -> Option<&'a Element> {
        let selector = self.selector.as_ref()?;
        let found = selector.find(elements)?;
        if !matches!(selector, Selector::Id(_)) {
            return Some(found);
        }
        let recorded = self.element.as_ref().map(texts_without_digits).unwrap_or_default();
        let current = texts_without_digits(found);
        let keeps_a_text = recorded.is_empty() || recorded.iter().any(|text| current.contains(text));
        keeps_a_text.then_some(found)
    }

    /// If the target is a switch whose state among `elements` differs from the recording, returns whether it is on.
    /// Touching it would then do the opposite of what the recording did.
    pub fn changed_switch_state(&self, elements: &[Element]) -> Option<bool> {
        let was_on = self.element.as_ref()?.checked?;
        let is_on = self.selector.as_ref()?.find(elements)?.checked?;
        (was_on != is_on).then_some(is_on)
    }
}

/// Returns the element's texts that have letters. Digits are removed, because they are usually counts.
fn texts_without_digits(element: &Element) -> Vec<String> {
    labels(element)
        .map(|label| events::normalize(label).replace(|letter: char| letter.is_ascii_digit(), ""))
        .filter(|label| label.contains(char::is_alphabetic))
        .collect()
}

fn smallest_element_at((x, y): (i32, i32), elements: &[Element]) -> Option<&Element> {
    let under_point =
        elements.iter().filter(|element| element.index.is_some() && element.bounds.contains(x, y));
    under_point.min_by_key(|element| i64::from(element.bounds.width()) * i64::from(element.bounds.height()))
}

/// Finds `element` among `elements` by its class, id and label. If several have those, its bounds decide.
fn position_of(element: &Element, elements: &[Element]) -> Option<usize> {
    let is_alike = |other: &Element| {
        other.class == element.class && other.id == element.id && other.label() == element.label()
    };
    let is_unique = elements.iter().filter(|other| is_alike(other)).count() == 1;
    elements.iter().position(|other| is_alike(other) && (is_unique || other.bounds == element.bounds))
}

/// Returns the innermost list that contains `elements[position]`.
pub(crate) fn enclosing_list(elements: &[Element], position: usize) -> Option<&Element> {
    let mut depth = elements[position].depth;
    for earlier in elements[..position].iter().rev() {
        let is_an_ancestor = earlier.depth < depth;
        if is_an_ancestor && earlier.is_list() {
            return Some(earlier);
        }
        depth = depth.min(earlier.depth);
    }
    None
}

/// Returns the scrollable element that matches `recorded`, or the tallest scrollable element if none does.
pub fn find_scroll_container<'a>(
    elements: &'a [Element],
    recorded: Option<&ScrollContainer>,
) -> Option<&'a Element> {
    let is_recorded = |list: &Element| recorded.is_some_and(|recorded| recorded.matches(list));
    let scrollable = elements.iter().filter(|element| element.scrollable);
    scrollable.max_by_key(|list| (is_recorded(list), list.bounds.height()))
}

impl fmt::Display for RecordedTarget {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        match &self.element {
            None => out.write_str("the point")?,
            Some(element) => {
                out.write_str(&element.class)?;
                // What a field holds may be a password, so a field is named only by its hint.
                let name = if element.is_editable() {
                    element.placeholder.as_deref()
                } else {
                    Some(element.label())
                };
                if let Some(name) = name {
                    write!(out, " {name:?}")?;
                }
            }
        }
        match &self.selector {
            Some(Selector::Text(_) | Selector::Hint(_)) => Ok(()),
            Some(selector) => write!(out, ", known by {selector},"),
            None => {
                write!(
                    out,
                    " at {:.0}% across and {:.0}% down",
                    self.position.x * 100.0,
                    self.position.y * 100.0
                )
            }
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::selector::tests::screen;

    #[test]
    fn an_id_finds_its_element_only_while_that_keeps_one_of_its_texts() {
        for (recorded, current, expected) in [
            ("Button#cart:Cart (1)", "Button#cart:Cart (12)", true),
            ("Button#session:Sign in", "Button#session:Sign out", false),
            ("Button#count:1", "Button#count:2", true),
            ("Button#pay:Pay", "Button#buy:Pay", false),
        ] {
            let elements = screen(&[recorded]);
            let target = RecordedTarget::new((0, 0), Some(&elements[0]), false, &elements, Bounds::default());
            assert_eq!(target.find(&screen(&[current])).is_some(), expected, "{recorded}");
        }
    }
}

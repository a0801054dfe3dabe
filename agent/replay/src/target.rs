//! What a touch was aimed at.

use std::fmt;

use events::{Bounds, Element, ElementRole};

use crate::texts::labels;
use crate::{Selector, Stroke};

/// In shares of a width and a height, from 0 to 1.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Spot {
    pub x: f64,
    pub y: f64,
}

impl Spot {
    pub(crate) fn of((x, y): (i32, i32), frame: Bounds) -> Self {
        let share = |value: i32, start: i32, length: i32| {
            ((f64::from(value) - f64::from(start)) / f64::from(length.max(1))).clamp(0.0, 1.0)
        };
        Self { x: share(x, frame.left, frame.width()), y: share(y, frame.top, frame.height()) }
    }

    pub fn within(self, frame: Bounds) -> (i32, i32) {
        let pixel = |share: f64, start: i32, length: i32| start + (share * f64::from(length)).round() as i32;
        (pixel(self.x, frame.left, frame.width()), pixel(self.y, frame.top, frame.height()))
    }
}

#[derive(Clone, Debug, PartialEq)]
pub struct Target {
    /// Without one, there is only `spot`.
    pub selector: Option<Selector>,
    /// On the screen.
    pub spot: Spot,
    /// On the element, where a point was meant and not the element as a whole.
    pub offset: Option<Spot>,
    /// As it was recorded.
    pub element: Option<Element>,
    pub scroller: Option<Scroller>,
}

/// The list that a target lay in.
#[derive(Clone, Debug, PartialEq)]
pub struct Scroller {
    pub class: String,
    /// If it is the only one that has it.
    pub id: Option<String>,
    /// The last swipe with which the recording reached the target, if it needed any.
    pub swipe: Option<Stroke>,
}

impl Target {
    /// `meant` may be of a later screen than `elements`, if the same reply had acted before.
    pub(crate) fn of(
        point: (i32, i32),
        meant: Option<&Element>,
        is_a_point: bool,
        elements: &[Element],
        screen: Bounds,
    ) -> Self {
        let under = elements
            .iter()
            .filter(|element| element.index.is_some() && element.bounds.contains(point.0, point.1));
        let element = meant.or(under
            .min_by_key(|element| i64::from(element.bounds.width()) * i64::from(element.bounds.height())));
        let position = element.and_then(|element| {
            let is_alike = |position: &usize| {
                let other = &elements[*position];
                (&other.class, &other.id, other.label()) == (&element.class, &element.id, element.label())
            };
            let alike: Vec<_> = (0..elements.len()).filter(is_alike).collect();
            alike
                .iter()
                .copied()
                .find(|position| alike.len() == 1 || elements[*position].bounds == element.bounds)
        });
        let scroller = position.and_then(|position| scroller_around(elements, position)).map(|list| {
            let is_unique = elements.iter().filter(|other| other.id == list.id).count() == 1;
            Scroller {
                class: list.class.clone(),
                id: Some(list.id.clone()).filter(|id| is_unique && !id.is_empty()),
                swipe: None,
            }
        });
        Self {
            selector: position.and_then(|position| Selector::of(elements, position)),
            spot: Spot::of(point, screen),
            offset: element.filter(|_| is_a_point).map(|element| Spot::of(point, element.bounds)),
            element: element.cloned(),
            scroller,
        }
    }

    /// The element among `elements` that has its name, and still says something that it said.
    /// One button may be "Sign in" today and "Sign out" tomorrow.
    pub fn find<'a>(&self, elements: &'a [Element]) -> Option<&'a Element> {
        let words = |element: &Element| {
            let without_counts = labels(element)
                .map(|label| events::normalize(label).replace(|letter: char| letter.is_ascii_digit(), ""));
            without_counts.filter(|label| label.chars().any(char::is_alphabetic)).collect::<Vec<_>>()
        };
        let found = self.selector.as_ref()?.find(elements)?;
        let (then, now) = (self.element.as_ref().map(words).unwrap_or_default(), words(found));
        (!matches!(self.selector, Some(Selector::Id(_)))
            || then.is_empty()
            || then.iter().any(|label| now.contains(label)))
        .then_some(found)
    }

    /// How a switch stands among `elements`, if not as it did: touching it would then undo what the recording did.
    pub fn is_switched_otherwise(&self, elements: &[Element]) -> Option<bool> {
        let (then, now) = (self.element.as_ref()?.checked?, self.selector.as_ref()?.find(elements)?.checked?);
        (then != now).then_some(now)
    }
}

fn scrolls(element: &Element) -> bool {
    element.scrollable || (element.index.is_none() && element.role == ElementRole::List)
}

pub(crate) fn scroller_around(elements: &[Element], position: usize) -> Option<&Element> {
    let mut depth = elements[position].depth;
    let mut ancestors = elements[..position].iter().rev().filter(|above| {
        let is_above = above.depth < depth;
        depth = depth.min(above.depth);
        is_above
    });
    ancestors.find(|above| scrolls(above))
}

/// The one that is like `recorded`, or else the tallest, if any can be scrolled just now.
pub fn scroller_in<'a>(elements: &'a [Element], recorded: Option<&Scroller>) -> Option<&'a Element> {
    let is_it = |list: &Element| {
        recorded.is_some_and(|was| was.class == list.class && was.id.as_ref().is_none_or(|id| *id == list.id))
    };
    elements
        .iter()
        .filter(|element| element.scrollable)
        .max_by_key(|list| (is_it(list), list.bounds.height()))
}

impl fmt::Display for Target {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        let element = self.element.as_ref();
        let name = element
            .filter(|element| !element.is_editable())
            .map(Element::label)
            .or(element.and_then(|field| field.placeholder.as_deref()));
        write!(out, "{}", element.map_or("the point", |element| &element.class))?;
        name.iter().try_for_each(|name| write!(out, " {name:?}"))?;
        match &self.selector {
            Some(Selector::Text(_) | Selector::Hint(_)) => Ok(()),
            Some(selector) => write!(out, ", known by {selector},"),
            None => {
                write!(out, " at {:.0}% across and {:.0}% down", self.spot.x * 100.0, self.spot.y * 100.0)
            }
        }
    }
}

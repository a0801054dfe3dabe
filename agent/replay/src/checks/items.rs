//! A screen as a flat list of *items*, each of which is one text or one switch and can be found again.

use std::collections::HashMap;
use std::fmt;

use events::{Bounds, Element, ElementRole, enumerate_page_elements, normalize, normalize_lowercase};

use super::pattern::NeighbourTexts;
use crate::selector::is_usable_id;
use crate::texts::{has_a_digit, has_word, labels, states_lowercase};

/// A quote may run over this many neighbouring texts, as `Total ¥49` does over `Total`, `¥` and `49`.
const MAX_ITEMS_IN_A_QUOTE: usize = 4;

/// The state of an element, apart from its text.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct ElementState {
    /// Whether a switch or check box is on. It is `None` for any other element.
    pub is_on: Option<bool>,
    /// The element is selected or highlighted.
    pub is_selected: bool,
    /// The element does not accept input.
    pub is_disabled: bool,
}

/// One text of an element, or an element that has a state and no text.
#[derive(Clone, Debug, PartialEq)]
pub(super) struct ScreenItem {
    /// The text, normalized.
    pub text: String,
    pub state: ElementState,
    pub is_field: bool,
    /// The element is only this text, and not a row that may hold a picture too.
    pub fills_its_bounds: bool,
    pub bounds: Bounds,
    /// The position of its element in the screen's list of elements.
    pub element_position: usize,
    pub element_index: u32,
    id: String,
    /// Which of its element's texts this is, from 0.
    nth: usize,
    /// The text in lower case.
    pub lowercase: String,
}

/// How to find one text or switch on another screen.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Locator {
    /// Finds a text of the one element that has an id.
    Id {
        /// The element's id.
        id: String,
        /// Which of the element's texts is meant, from 0.
        nth: usize,
    },
    /// Finds the one item that has this text.
    Text(String),
    /// Finds an item by its distance from an item with a unique text.
    Beside {
        /// The unique text.
        anchor: String,
        /// The distance from the anchor to the item, counted in items. A negative number means before the anchor.
        offset: isize,
    },
}

#[derive(Clone, Debug, Default, PartialEq)]
pub(super) struct ScreenItems {
    pub all: Vec<ScreenItem>,
    by_text: HashMap<String, Vec<usize>>,
    /// The first item of each element that has the id.
    by_id: HashMap<String, Vec<usize>>,
}

impl ScreenItems {
    pub fn new(elements: &[Element]) -> Self {
        let mut items = Self::default();
        for (element_position, element) in enumerate_page_elements(elements) {
            let Some(element_index) = element.index else { continue };
            let state = ElementState {
                is_on: element.checked,
                is_selected: element.selected || element.highlighted,
                is_disabled: element.disabled,
            };
            let mut texts: Vec<_> = labels(element).collect();
            if texts.is_empty() && (element.is_editable() || state != ElementState::default()) {
                texts.push(element.text.trim());
            }
            for (nth, text) in texts.into_iter().enumerate() {
                let text = normalize(text);
                let position = items.all.len();
                if nth == 0 && !element.id.is_empty() {
                    items.by_id.entry(element.id.clone()).or_default().push(position);
                }
                items.by_text.entry(text.clone()).or_default().push(position);
                items.all.push(ScreenItem {
                    lowercase: normalize_lowercase(&text),
                    text,
                    state,
                    is_field: element.is_editable(),
                    fills_its_bounds: matches!(element.role, ElementRole::Text | ElementRole::Field),
                    bounds: element.bounds,
                    element_position,
                    element_index,
                    id: element.id.clone(),
                    nth,
                });
            }
        }
        items
    }

    pub fn positions_where(&self, is_wanted: impl Fn(&ScreenItem) -> bool) -> Vec<usize> {
        (0..self.all.len()).filter(|position| is_wanted(&self.all[*position])).collect()
    }

    /// Returns the positions of the items that show `words`, apart from fields.
    pub fn showing_on_page(&self, words: &str) -> Vec<usize> {
        let words = normalize_lowercase(words);
        let positions =
            self.positions_where(|item| !item.is_field && states_lowercase(&item.lowercase, &words));
        if positions.is_empty() { self.spelling_together(&words) } else { positions }
    }

    /// Returns the positions of the fields that hold `words`.
    pub fn showing_in_fields(&self, words: &str) -> Vec<usize> {
        let words = normalize_lowercase(words);
        self.positions_where(|item| item.is_field && states_lowercase(&item.lowercase, &words))
    }

    /// Returns the positions of the items, apart from fields, whose whole text is `words`.
    pub fn with_whole_text(&self, words: &str) -> Vec<usize> {
        let words = normalize_lowercase(words);
        self.positions_where(|item| !item.is_field && item.lowercase == words)
    }

    /// Returns the positions of neighbouring items whose whole texts, put together, are `words`.
    fn spelling_together(&self, words: &str) -> Vec<usize> {
        let words = words.replace(' ', "");
        for first in 0..self.all.len() {
            let mut joined = String::new();
            for (position, item) in self.all.iter().enumerate().skip(first).take(MAX_ITEMS_IN_A_QUOTE) {
                joined.extend(item.lowercase.split(' '));
                if item.is_field || item.text.is_empty() || !words.starts_with(&joined) {
                    break;
                }
                if joined == words {
                    return (first..=position).collect();
                }
            }
        }
        Vec::new()
    }

    /// Returns the positions of the items whose whole text appears in `prose`, which is normalized and in lower case.
    pub fn mentioned_in(&self, prose: &str) -> Vec<usize> {
        self.positions_where(|item| item.text.chars().count() > 1 && has_word(prose, &item.lowercase))
    }

    /// Returns the positions of the items that are at the same height as the one at `position`.
    pub fn in_row_of(&self, position: usize) -> impl Iterator<Item = usize> {
        let row = self.all[position].bounds;
        let overlaps = move |other: Bounds| other.top < row.bottom && row.top < other.bottom;
        (0..self.all.len()).filter(move |other| overlaps(self.all[*other].bounds))
    }

    /// Returns the texts before and after the item at `position`. A price is often split, as in `Total`, `¥` and `49`.
    pub fn neighbours(&self, position: usize) -> NeighbourTexts<'_> {
        let text = |position: Option<usize>| {
            position.and_then(|position| self.all.get(position)).map_or("", |item| &item.text)
        };
        NeighbourTexts { before: text(position.checked_sub(1)), after: text(Some(position + 1)) }
    }

    /// Returns the best locator for the item at `position`, if any finds it and nothing else.
    pub fn locator(&self, position: usize) -> Option<Locator> {
        let item = &self.all[position];
        // An id with a number is usually a row's position in its list, and another row may have that position
        // in a later run.
        let has_a_stable_id = is_usable_id(&item.id) && !has_a_digit(&item.id);
        if has_a_stable_id && self.by_id[&item.id].len() == 1 {
            return Some(Locator::Id { id: item.id.clone(), nth: item.nth });
        }
        if self.is_an_anchor(position) {
            return Some(Locator::Text(item.text.clone()));
        }
        let before = (0..position).rev().find(|other| self.is_an_anchor(*other));
        let anchor = before.or_else(|| (position..self.all.len()).find(|other| self.is_an_anchor(*other)))?;
        Some(Locator::Beside {
            anchor: self.all[anchor].text.clone(),
            offset: position as isize - anchor as isize,
        })
    }

    /// Returns true if the item's text is unique and has letters but no digits.
    ///
    /// A value cannot be found by its own text, because on a later screen another value may have that text.
    fn is_an_anchor(&self, position: usize) -> bool {
        let ScreenItem { text, is_field, .. } = &self.all[position];
        !is_field && text.contains(char::is_alphabetic) && !has_a_digit(text) && self.by_text[text].len() == 1
    }

    pub fn find(&self, locator: &Locator) -> Option<&ScreenItem> {
        let only = |positions: Option<&Vec<usize>>| {
            positions.filter(|positions| positions.len() == 1).map(|positions| positions[0])
        };
        match locator {
            Locator::Id { id, nth } => {
                self.all.get(only(self.by_id.get(id))? + nth).filter(|item| item.id == *id)
            }
            Locator::Text(text) => self.all.get(only(self.by_text.get(text))?),
            Locator::Beside { anchor, offset } => {
                self.all.get(only(self.by_text.get(anchor))?.checked_add_signed(*offset)?)
            }
        }
    }
}

impl fmt::Display for Locator {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Id { id, .. } => write!(out, "the element with the id “{id}”"),
            Self::Text(text) => write!(out, "the element “{text}”"),
            Self::Beside { anchor, offset } => {
                let side = if *offset > 0 { "after" } else { "before" };
                match offset.unsigned_abs() {
                    1 => write!(out, "the element right {side} “{anchor}”"),
                    distance => write!(out, "the element {distance} places {side} “{anchor}”"),
                }
            }
        }
    }
}

impl fmt::Display for ElementState {
    /// Writes nothing for an ordinary element, and otherwise a text such as ` (on, disabled)`.
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        let mut words = Vec::new();
        if let Some(is_on) = self.is_on {
            words.push(if is_on { "on" } else { "off" });
        }
        if self.is_selected {
            words.push("selected");
        }
        if self.is_disabled {
            words.push("disabled");
        }
        if words.is_empty() { Ok(()) } else { write!(out, " ({})", words.join(", ")) }
    }
}

//! A screen as a flat list of texts and switches, in which each can be found again.

use std::collections::HashMap;
use std::fmt;

use events::{Bounds, Element, ElementRole, normalize};

use super::pattern::Neighbours;
use crate::selector::is_usable_id;
use crate::texts::{content, folded, labels, mentions_folded, states_folded};

/// A quote may run over this many neighbouring texts, as `Total ¥49` does over `Total`, `¥` and `49`.
const MOST_ITEMS_IN_A_QUOTE: usize = 4;

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct State {
    /// `None` if the element is no switch.
    pub is_on: Option<bool>,
    pub is_selected: bool,
    pub is_disabled: bool,
}

/// One text of an element, or an element that has a state and no text.
#[derive(Clone, Debug, PartialEq)]
pub(super) struct Item {
    /// Normalized.
    pub text: String,
    pub state: State,
    pub is_field: bool,
    /// Its element is only this text, and not a row that may hold a picture too.
    pub fills_its_bounds: bool,
    pub bounds: Bounds,
    /// The position of its element among the screen's, and that element's number.
    pub position: usize,
    pub index: u32,
    id: String,
    /// Its place among its element's texts.
    nth: usize,
    pub folded: String,
}

/// How an item is found on another screen.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Locator {
    /// The `nth` text, from 0, of the one element with this id.
    Id { id: String, nth: usize },
    /// The one item with this text.
    Text(String),
    /// The item that stands `offset` places after the one with the text `anchor`, or before it if negative.
    Beside { anchor: String, offset: isize },
}

#[derive(Clone, Debug, Default, PartialEq)]
pub(super) struct Items {
    pub all: Vec<Item>,
    by_text: HashMap<String, Vec<usize>>,
    /// The first item of each element that has the id.
    by_id: HashMap<String, Vec<usize>>,
}

impl Items {
    pub fn of(elements: &[Element]) -> Self {
        let mut items = Self::default();
        for (position, element) in content(elements) {
            let Some(index) = element.index else { continue };
            let state = State {
                is_on: element.checked,
                is_selected: element.selected || element.highlighted,
                is_disabled: element.disabled,
            };
            let mut texts: Vec<_> = labels(element).collect();
            if texts.is_empty() && (element.is_editable() || state != State::default()) {
                texts.push(element.text.trim());
            }
            for (nth, text) in texts.into_iter().enumerate() {
                let (text, place) = (normalize(text), items.all.len());
                if nth == 0 && !element.id.is_empty() {
                    items.by_id.entry(element.id.clone()).or_default().push(place);
                }
                items.by_text.entry(text.clone()).or_default().push(place);
                items.all.push(Item {
                    folded: folded(&text),
                    text,
                    state,
                    is_field: element.is_editable(),
                    fills_its_bounds: matches!(element.role, ElementRole::Text | ElementRole::Field),
                    bounds: element.bounds,
                    position,
                    index,
                    id: element.id.clone(),
                    nth,
                });
            }
        }
        items
    }

    /// Returns the places of the items that show `words`, on the page or else in a field.
    pub fn showing(&self, words: &str, in_fields: bool) -> Vec<usize> {
        let words = folded(words);
        let shows = |item: &Item| item.is_field == in_fields && states_folded(&item.folded, &words);
        let places: Vec<_> = (0..self.all.len()).filter(|place| shows(&self.all[*place])).collect();
        if places.is_empty() && !in_fields { self.spelling_together(&words) } else { places }
    }

    /// Returns the places of the items on the page whose whole text is `words`.
    pub fn labelled(&self, words: &str) -> Vec<usize> {
        let words = folded(words);
        (0..self.all.len())
            .filter(|place| !self.all[*place].is_field && self.all[*place].folded == words)
            .collect()
    }

    /// Returns the places of neighbouring items whose whole texts, put together, are `words`.
    fn spelling_together(&self, words: &str) -> Vec<usize> {
        let words = words.replace(' ', "");
        for first in 0..self.all.len() {
            let mut joined = String::new();
            for (place, item) in self.all.iter().enumerate().skip(first).take(MOST_ITEMS_IN_A_QUOTE) {
                joined.extend(item.folded.split(' '));
                if item.is_field || item.text.is_empty() || !words.starts_with(&joined) {
                    break;
                }
                if joined == words {
                    return (first..=place).collect();
                }
            }
        }
        Vec::new()
    }

    /// Returns the places of the items whose whole text stands in `prose`, which is folded.
    pub fn cited_in(&self, prose: &str) -> impl Iterator<Item = usize> {
        let is_cited =
            move |item: &Item| item.text.chars().count() > 1 && mentions_folded(prose, &item.folded);
        (0..self.all.len()).filter(move |place| is_cited(&self.all[*place]))
    }

    /// Returns the places of the items that lie at the same height as the one at `place`.
    pub fn in_row_of(&self, place: usize) -> impl Iterator<Item = usize> {
        let row = self.all[place].bounds;
        let overlaps = move |other: Bounds| other.top < row.bottom && row.top < other.bottom;
        (0..self.all.len()).filter(move |other| overlaps(self.all[*other].bounds))
    }

    /// Returns the texts before and after the item at `place`. A price is often split, as in `Total`, `¥` and `49`.
    pub fn neighbours(&self, place: usize) -> Neighbours<'_> {
        let text =
            |place: Option<usize>| place.and_then(|place| self.all.get(place)).map_or("", |item| &item.text);
        Neighbours { before: text(place.checked_sub(1)), after: text(Some(place + 1)) }
    }

    /// Returns the best locator for the item at `place`, if any finds it and nothing else.
    pub fn locator(&self, place: usize) -> Option<Locator> {
        let item = &self.all[place];
        // An id with a number is usually a row's place in its list, where another row may stand tomorrow.
        let has_a_steady_id =
            is_usable_id(&item.id) && !item.id.contains(|letter: char| letter.is_ascii_digit());
        if has_a_steady_id && self.by_id[&item.id].len() == 1 {
            return Some(Locator::Id { id: item.id.clone(), nth: item.nth });
        }
        if self.is_an_anchor(place) {
            return Some(Locator::Text(item.text.clone()));
        }
        let before = (0..place).rev().find(|other| self.is_an_anchor(*other));
        let anchor = before.or_else(|| (place..self.all.len()).find(|other| self.is_an_anchor(*other)))?;
        Some(Locator::Beside {
            anchor: self.all[anchor].text.clone(),
            offset: place as isize - anchor as isize,
        })
    }

    /// A value cannot be found by its own text, because another value may have taken that text.
    fn is_an_anchor(&self, place: usize) -> bool {
        let Item { text, is_field, .. } = &self.all[place];
        !is_field
            && text.contains(char::is_alphabetic)
            && !text.contains(|letter: char| letter.is_ascii_digit())
            && self.by_text[text].len() == 1
    }

    pub fn find(&self, locator: &Locator) -> Option<&Item> {
        let only =
            |places: Option<&Vec<usize>>| places.filter(|places| places.len() == 1).map(|places| places[0]);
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
                    places => write!(out, "the element {places} places {side} “{anchor}”"),
                }
            }
        }
    }
}

impl fmt::Display for State {
    /// Writes nothing for an ordinary element, and otherwise such as ` (on, disabled)`.
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        let switch = self.is_on.map(|is_on| if is_on { "on" } else { "off" });
        let words = [switch, self.is_selected.then_some("selected"), self.is_disabled.then_some("disabled")];
        let words: Vec<_> = words.into_iter().flatten().collect();
        if words.is_empty() { Ok(()) } else { write!(out, " ({})", words.join(", ")) }
    }
}

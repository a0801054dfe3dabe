//! A screen as it is stored beside the log: its text and its elements.
//!
//! The elements file keeps the Python tool's field names, which people's scripts read.

use std::collections::HashMap;
use std::fmt;

use serde::{Deserialize, Serialize};
use serde_with::skip_serializing_none;

use crate::vocabulary::is_false;

/// This line of a screen's text says that a dialog covers the page.
///
/// It is part of the stored format, and is the only line that a reader may interpret. Its wording must not change.
pub const DIALOG_LINE: &str = "Modal: dialog";

/// The stored screens of a run. The key is the `seq` of the `screen_seen` event that names the screen's
/// files.
pub type Screens = HashMap<u64, Screen>;

/// The contents of the files that one `screen_seen` event names.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Screen {
    /// The description of the screen that the model was given, or `None` if it was not stored.
    pub text: Option<String>,
    /// The elements in a flat list, each followed by its children. It is empty if none were stored.
    pub elements: Vec<Element>,
    /// The screen text has [`DIALOG_LINE`], which says that a dialog covers the page.
    pub has_dialog: bool,
}

/// The contents of one file in `ui_states/`.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Elements {
    /// The screen's width in pixels.
    pub screen_width: u32,
    /// The screen's height in pixels.
    pub screen_height: u32,
    /// The elements' bounds run from 0 to 1000, and are not in pixels.
    pub coordinates_normalized: bool,
    /// The elements in a flat list, each followed by its children.
    pub elements: Vec<Element>,
}

/// Whether an element can be acted on, or only gives the screen its structure.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum ElementKind {
    /// The element has an index, by which a tool can name it.
    #[default]
    Element,
    /// The element only gives structure, as a container does. It has no index.
    #[serde(other)]
    Group,
}

/// One item of a screen's layout, such as a button or a text.
#[skip_serializing_none]
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct Element {
    /// The number by which tools name the element, on this screen only. A group has none.
    pub index: Option<u32>,
    /// Whether it is an element or a group.
    pub kind: ElementKind,
    /// How deeply it is nested. Its children are the deeper elements that directly follow it.
    pub depth: u32,
    /// The platform's name for its type, such as `TextInput`. Code should decide on `role` instead.
    #[serde(rename = "className")]
    pub class: String,
    /// What the element is for. The role is not stored: whoever reads a screen derives it from the class.
    #[serde(skip)]
    pub role: ElementRole,
    /// The id that the app gave it, or an empty string.
    #[serde(rename = "resourceId")]
    pub id: String,
    /// Its text, or what a field holds. Texts that were merged from its children are joined with ` | `.
    pub text: String,
    /// The hint that a field shows while it is empty.
    pub placeholder: Option<String>,
    /// Its visible area.
    pub bounds: Bounds,
    /// Its whole area, if only a part of it is visible.
    pub orig_bounds: Option<Bounds>,
    /// Whether a switch or check box is on. It is `None` for any other element.
    #[serde(rename = "checkedState", with = "checked_state")]
    pub checked: Option<bool>,
    /// Its content can be scrolled.
    #[serde(skip_serializing_if = "is_false")]
    pub scrollable: bool,
    /// It reacts to a tap.
    #[serde(skip_serializing_if = "is_false")]
    pub clickable: bool,
    /// The app marks it as selected.
    #[serde(skip_serializing_if = "is_false")]
    pub selected: bool,
    /// It is drawn differently from its neighbours, as the current tab is.
    #[serde(skip_serializing_if = "is_false")]
    pub highlighted: bool,
    /// It does not accept input at present.
    #[serde(skip_serializing_if = "is_false")]
    pub disabled: bool,
    /// It has the input focus.
    #[serde(skip_serializing_if = "is_false")]
    pub focused: bool,
}

impl Element {
    /// Returns a name for people to read: the first that exists of a field's hint, the text, the id and the
    /// class.
    pub fn label(&self) -> &str {
        let field_name = self.placeholder.as_deref().filter(|_| self.is_editable());
        [field_name.unwrap_or(""), &self.text, &self.id]
            .into_iter()
            .find(|label| !label.is_empty())
            .unwrap_or(&self.class)
    }

    /// Returns true if the element takes typed text.
    pub fn is_editable(&self) -> bool {
        self.role == ElementRole::Field
    }

    /// Returns true if the element scrolls, or is a list or grid that would scroll if it had more items.
    pub fn is_list(&self) -> bool {
        self.scrollable || self.role == ElementRole::List
    }
}

/// Returns the elements of the app's own page. System bars, the keyboard, toasts and their children are left out.
pub fn page_elements(elements: &[Element]) -> impl Iterator<Item = &Element> {
    enumerate_page_elements(elements).map(|(_, element)| element)
}

/// Returns the same elements as [`page_elements`], each with its position in `elements`.
pub fn enumerate_page_elements(elements: &[Element]) -> impl Iterator<Item = (usize, &Element)> {
    let mut overlay_depth = None;
    elements.iter().enumerate().filter(move |(_, element)| {
        let is_inside_overlay = overlay_depth.is_some_and(|depth| element.depth > depth);
        if !is_inside_overlay {
            overlay_depth = element.role.is_system_overlay().then_some(element.depth);
        }
        overlay_depth.is_none()
    })
}

/// What an element is for, in terms that are the same on every platform.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum ElementRole {
    /// The element only shows text.
    Text,
    /// The element is a button.
    Button,
    /// The element takes typed text.
    Field,
    /// The element is a list or a grid, whether or not it has enough items to scroll.
    List,
    /// The element is a dialog.
    Dialog,
    /// The element is a toast.
    Toast,
    /// The element is the on-screen keyboard.
    Keyboard,
    /// The element stands for a whole bar of the system, such as the status bar.
    SystemBar,
    /// The element has none of the other roles.
    #[default]
    Other,
}

impl ElementRole {
    /// Returns true for what the system draws over a page, and so is no part of the page.
    pub fn is_system_overlay(self) -> bool {
        matches!(self, Self::SystemBar | Self::Keyboard | Self::Toast)
    }
}

/// A rectangle on the screen, in pixels. It is stored as the text `left,top,right,bottom`.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
pub struct Bounds {
    /// The first column inside the rectangle.
    pub left: i32,
    /// The first row inside the rectangle.
    pub top: i32,
    /// The first column to the right of the rectangle.
    pub right: i32,
    /// The first row below the rectangle.
    pub bottom: i32,
}

impl Bounds {
    /// Returns the width, which is 0 if the edges are the wrong way round.
    pub fn width(&self) -> i32 {
        self.right.saturating_sub(self.left).max(0)
    }

    /// Returns the height, which is 0 if the edges are the wrong way round.
    pub fn height(&self) -> i32 {
        self.bottom.saturating_sub(self.top).max(0)
    }

    /// Returns true if the point is inside. The right and bottom edges are outside.
    pub fn contains(&self, x: i32, y: i32) -> bool {
        (self.left..self.right).contains(&x) && (self.top..self.bottom).contains(&y)
    }

    /// Parses `left,top,right,bottom`, or returns `None` if `text` does not start with four whole numbers.
    pub fn parse(text: &str) -> Option<Self> {
        // An array as the pattern is faster than a `char` on pieces that are this short.
        let mut numbers = text.split([',']).map(|number| number.trim().parse().ok());
        let mut next = || numbers.next().flatten();
        Some(Self { left: next()?, top: next()?, right: next()?, bottom: next()? })
    }
}

impl fmt::Display for Bounds {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(out, "{},{},{},{}", self.left, self.top, self.right, self.bottom)
    }
}

impl Serialize for Bounds {
    fn serialize<S: serde::Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.collect_str(self)
    }
}

/// Text that is not four numbers gives an empty rectangle, so that one odd element does not lose the whole screen.
impl<'de> Deserialize<'de> for Bounds {
    fn deserialize<D: serde::Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        deserializer.deserialize_str(TextVisitor(|text: &str| Self::parse(text).unwrap_or_default()))
    }
}

/// Converts a string while it is being read, which saves a copy of it for each element.
struct TextVisitor<F>(F);

impl<T, F: FnOnce(&str) -> T> serde::de::Visitor<'_> for TextVisitor<F> {
    type Value = T;

    fn expecting(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        out.write_str("a string")
    }

    fn visit_str<E>(self, text: &str) -> Result<T, E> {
        Ok(self.0(text))
    }
}

mod checked_state {
    use serde::{Deserializer, Serializer};

    pub fn serialize<S: Serializer>(checked: &Option<bool>, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.serialize_str(match checked {
            Some(true) => "isChecked=True",
            Some(false) => "isChecked=False",
            None => "",
        })
    }

    pub fn deserialize<'de, D: Deserializer<'de>>(deserializer: D) -> Result<Option<bool>, D::Error> {
        let parse = |state: &str| state.strip_prefix("isChecked=").map(|flag| flag == "True");
        deserializer.deserialize_str(super::TextVisitor(parse))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_page_leaves_out_system_overlays_and_their_children() {
        use ElementRole::{Button, Dialog, Keyboard, SystemBar, Text, Toast};
        let layout =
            [(0, SystemBar), (1, Text), (0, Dialog), (1, Toast), (2, Text), (1, Button), (0, Keyboard)];
        let elements = layout.map(|(depth, role)| Element { depth, role, ..Element::default() });
        let positions: Vec<_> = enumerate_page_elements(&elements).map(|(position, _)| position).collect();
        assert_eq!(positions, [2, 5]);
    }
}

//! A screen as it is stored beside the log: its text and its elements.
//!
//! The elements file keeps the Python tool's field names, which people's scripts read.

use std::collections::HashMap;
use std::fmt;

use serde::{Deserialize, Serialize};
use serde_with::skip_serializing_none;

use crate::vocabulary::is_false;

/// The contents of a run's screens, by the `seq` of the `screen_seen` that names them.
pub type Screens = HashMap<u64, Screen>;

#[derive(Clone, Debug, Default, PartialEq)]
pub struct Screen {
    pub text: Option<String>,
    pub elements: Vec<Element>,
    /// The screen text says that a dialog covers the page.
    pub has_dialog: bool,
}

/// A file of `ui_states/`.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Elements {
    pub screen_width: u32,
    pub screen_height: u32,
    /// Bounds run from 0 to 1000, not in pixels.
    pub coordinates_normalized: bool,
    pub elements: Vec<Element>,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum ElementKind {
    #[default]
    Element,
    /// A container or other landmark, which has no index.
    #[serde(other)]
    Group,
}

#[skip_serializing_none]
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct Element {
    /// The number by which tools name it, on this screen only.
    pub index: Option<u32>,
    pub kind: ElementKind,
    pub depth: u32,
    #[serde(rename = "className")]
    pub class: String,
    /// The role is not stored. Whoever reads a screen, from a phone or from a file, derives it from the class.
    #[serde(skip)]
    pub role: ElementRole,
    #[serde(rename = "resourceId")]
    pub id: String,
    pub text: String,
    pub placeholder: Option<String>,
    pub bounds: Bounds,
    /// Its whole extent, if `bounds` is clipped.
    pub orig_bounds: Option<Bounds>,
    #[serde(rename = "checkedState", with = "checked_state")]
    pub checked: Option<bool>,
    #[serde(skip_serializing_if = "is_false")]
    pub scrollable: bool,
    #[serde(skip_serializing_if = "is_false")]
    pub clickable: bool,
    #[serde(skip_serializing_if = "is_false")]
    pub selected: bool,
    #[serde(skip_serializing_if = "is_false")]
    pub highlighted: bool,
    #[serde(skip_serializing_if = "is_false")]
    pub disabled: bool,
    #[serde(skip_serializing_if = "is_false")]
    pub focused: bool,
}

impl Element {
    /// What a person would call it.
    pub fn label(&self) -> &str {
        let field_name = self.placeholder.as_deref().filter(|_| self.is_editable());
        [field_name.unwrap_or(""), &self.text, &self.id]
            .into_iter()
            .find(|label| !label.is_empty())
            .unwrap_or(&self.class)
    }

    pub fn is_editable(&self) -> bool {
        self.role == ElementRole::Field
    }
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

/// Stored as the text `left,top,right,bottom`.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
pub struct Bounds {
    pub left: i32,
    pub top: i32,
    pub right: i32,
    pub bottom: i32,
}

impl Bounds {
    pub fn width(&self) -> i32 {
        self.right.saturating_sub(self.left).max(0)
    }

    pub fn height(&self) -> i32 {
        self.bottom.saturating_sub(self.top).max(0)
    }

    pub fn contains(&self, x: i32, y: i32) -> bool {
        (self.left..self.right).contains(&x) && (self.top..self.bottom).contains(&y)
    }

    pub fn parse(text: &str) -> Option<Self> {
        let mut numbers = text.split(',').map(|number| number.trim().parse().ok());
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

/// Text that is not four numbers is an empty box: one odd element should not cost the screen.
impl<'de> Deserialize<'de> for Bounds {
    fn deserialize<D: serde::Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        Ok(Self::parse(&String::deserialize(deserializer)?).unwrap_or_default())
    }
}

mod checked_state {
    use serde::{Deserialize, Deserializer, Serializer};

    pub fn serialize<S: Serializer>(checked: &Option<bool>, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.serialize_str(match checked {
            Some(true) => "isChecked=True",
            Some(false) => "isChecked=False",
            None => "",
        })
    }

    pub fn deserialize<'de, D: Deserializer<'de>>(deserializer: D) -> Result<Option<bool>, D::Error> {
        let state = String::deserialize(deserializer)?;
        Ok(state.strip_prefix("isChecked=").map(|flag| flag == "True"))
    }
}

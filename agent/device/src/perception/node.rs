//! One node of the UI tree, and the meaning of its ArkUI class.

use std::borrow::Cow;

use events::Bounds;

/// A node as the phone reported it, together with its visibility.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct LayoutNode {
    /// The index of the parent in the list of nodes, or `None` for a window.
    pub parent: Option<usize>,
    /// The ArkUI component type, such as `Button`.
    pub class: String,
    /// The id that the app gave to the node, or else its key. It may be empty.
    pub id: String,
    /// The text exactly as reported, including invisible characters. For a cleaned form, see [`LayoutNode::label`].
    pub text: String,
    /// The placeholder of a text field.
    pub hint: String,
    /// The accessibility description.
    pub description: String,
    /// The bounds in device pixels, as reported.
    pub bounds: Bounds,
    /// The bounds before any container clipped them.
    pub full_bounds: Bounds,
    /// Whether the node handles taps.
    pub clickable: bool,
    /// Whether the node handles long presses.
    pub long_clickable: bool,
    /// Whether the node can be scrolled now.
    pub scrollable: bool,
    /// Whether the node is checked, or `None` if it cannot be checked.
    pub checked: Option<bool>,
    /// Whether the node is selected, as the current tab is.
    pub selected: bool,
    /// Whether the node itself is disabled. Its ancestors are not considered.
    pub disabled: bool,
    /// Whether the node has the focus. This is also true of a focused field's ancestors.
    pub focused: bool,
    /// Whether a person can see the node.
    pub visibility: Visibility,
    /// The role of the window that contains the node.
    pub window: WindowRole,

    /// The index that follows the node's last descendant in the list of nodes.
    pub(crate) end: usize,
    pub(crate) bundle: String,
    pub(crate) ability: String,
    pub(crate) page_path: String,
    pub(crate) invisible: bool,
    pub(crate) clips: bool,
    pub(crate) z_index: i32,
    pub(crate) transparency: f32,
    /// The background colour as ARGB.
    pub(crate) background: u32,
    pub(crate) lets_touches_through: bool,
}

/// Whether a person can see a node.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Visibility {
    /// At least a part of the node can be seen.
    Visible,
    /// The node is under a dialog, a panel or the keyboard.
    Covered,
    /// The node is scrolled out of view, is hidden, or has no size.
    #[default]
    OffScreen,
}

/// The purpose of a window. The roles are ordered from the bottom of the drawing order to the top.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
pub enum WindowRole {
    /// The window belongs to an app or to the launcher.
    #[default]
    App,
    /// The window is the lock screen.
    LockScreen,
    /// The window is the on-screen keyboard.
    Keyboard,
    /// The window is the status bar at the top of the screen.
    StatusBar,
}

impl LayoutNode {
    /// Returns the node's text without invisible characters and outer spaces. If there is no text and the
    /// node is not a field, it returns the description instead.
    pub fn label(&self) -> Cow<'_, str> {
        let text = self.shown_text();
        if text.is_empty() && !self.is_editable() { strip_invisible(&self.description) } else { text }
    }

    /// Returns true if the node is a text field.
    pub fn is_editable(&self) -> bool {
        ["TextInput", "TextArea", "SearchField", "TextField", "RichEditor", "textField"]
            .iter()
            .any(|field| self.class.contains(field))
    }

    pub(crate) fn shown_text(&self) -> Cow<'_, str> {
        // A badge reports its count, and draws none when that is zero.
        if self.class == "Badge" && self.text == "0" {
            Cow::Borrowed("")
        } else {
            strip_invisible(&self.text)
        }
    }

    /// Returns true if a person can operate the node. The class is checked too, because a disabled or
    /// custom-drawn control is not `clickable`.
    pub(crate) fn is_control(&self) -> bool {
        const CONTROLS: [&str; 14] = [
            "Button",
            "Toggle",
            "Checkbox",
            "Radio",
            "Select",
            "Slider",
            "Rating",
            "MenuItem",
            "Hyperlink",
            "button",
            "link",
            "checkBox",
            "radioButton",
            "comboBox",
        ];
        self.clickable
            || self.long_clickable
            || self.checked.is_some()
            || self.is_editable()
            || CONTROLS.contains(&self.class.as_str())
    }

    /// Returns true if the node is a scrolling container, even if its content is too short to scroll now.
    pub(crate) fn is_scroller(&self) -> bool {
        let class = self.class.as_str();
        matches!(class, "List" | "Grid" | "WaterFlow" | "Scroll" | "Swiper" | "Web")
            || (self.scrollable && !self.is_editable() && !matches!(class, "Slider" | "ScrollBar"))
    }

    /// Returns true if the node can draw content that the tree does not describe.
    pub(crate) fn is_surface(&self) -> bool {
        matches!(self.class.as_str(), "Web" | "XComponent" | "Canvas" | "UIExtensionComponent" | "Video")
    }
}

/// Removes outer spaces and zero-width characters. Joiners are kept, because emoji need them.
pub(crate) fn strip_invisible(text: &str) -> Cow<'_, str> {
    let is_invisible = |character| {
        matches!(character, '\u{ad}' | '\u{200b}' | '\u{200e}' | '\u{200f}' | '\u{202a}'..='\u{202e}')
            || matches!(character, '\u{2060}'..='\u{2069}' | '\u{feff}' | '\u{fffc}')
            || matches!(character, '\u{e0000}'..='\u{e007f}')
    };
    if text.contains(is_invisible) {
        Cow::Owned(text.replace(is_invisible, "").trim().to_owned())
    } else {
        Cow::Borrowed(text.trim())
    }
}

//! One node of the full tree, and what its class means.

use std::borrow::Cow;

use events::Bounds;

/// A node as the phone gave it, and whether a person can see it.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Node {
    /// Its position in the list of nodes. A window has none.
    pub parent: Option<usize>,
    pub class: String,
    pub id: String,
    /// Exactly as given, direction marks included. See [`Node::label`].
    pub text: String,
    pub hint: String,
    pub description: String,
    pub bounds: Bounds,
    /// Before anything clipped it.
    pub full_bounds: Bounds,
    pub clickable: bool,
    pub long_clickable: bool,
    pub scrollable: bool,
    /// `None` if it cannot be ticked.
    pub checked: Option<bool>,
    pub selected: bool,
    pub disabled: bool,
    /// True of a focused field's ancestors too.
    pub focused: bool,
    pub visibility: Visibility,
    pub window: WindowRole,

    /// The position after its last descendant.
    pub(crate) end: usize,
    pub(crate) bundle: String,
    pub(crate) ability: String,
    pub(crate) page_path: String,
    pub(crate) invisible: bool,
    pub(crate) clips: bool,
    pub(crate) z_index: i32,
    pub(crate) transparency: f32,
    /// ARGB.
    pub(crate) background: u32,
    pub(crate) lets_touches_through: bool,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Visibility {
    /// At least in part.
    Visible,
    /// Under a dialog, a panel or the keyboard.
    Covered,
    /// Scrolled away, hidden, or without a size.
    #[default]
    OffScreen,
}

/// What the window that holds a node is for.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum WindowRole {
    #[default]
    App,
    LockScreen,
    Keyboard,
    StatusBar,
}

impl Node {
    /// Its text, or else its description, without invisible characters and outer spaces.
    pub fn label(&self) -> Cow<'_, str> {
        let text = self.shown_text();
        if text.is_empty() && !self.is_editable() { strip_invisible(&self.description) } else { text }
    }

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

    /// A disabled or self-drawn control is not `clickable`, so the class counts too.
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

    /// A viewport onto more content, whether or not there is enough to scroll just now.
    pub(crate) fn is_scroller(&self) -> bool {
        let class = self.class.as_str();
        matches!(class, "List" | "Grid" | "WaterFlow" | "Scroll" | "Swiper" | "Web")
            || (self.scrollable && !self.is_editable() && !matches!(class, "Slider" | "ScrollBar"))
    }

    /// It may draw anything, with no node to say what.
    pub(crate) fn is_surface(&self) -> bool {
        matches!(self.class.as_str(), "Web" | "XComponent" | "Canvas" | "UIExtensionComponent" | "Video")
    }
}

/// Without outer spaces and the characters that take no room. Joiners stay, since emoji need them.
pub(crate) fn strip_invisible(text: &str) -> Cow<'_, str> {
    let is_invisible = |character| {
        matches!(character, '\u{ad}' | '\u{200b}' | '\u{200e}' | '\u{200f}' | '\u{202a}'..='\u{202e}')
            || matches!(character, '\u{2060}'..='\u{2069}' | '\u{feff}' | '\u{fffc}' | '\u{e0000}'..='\u{e007f}')
    };
    if text.contains(is_invisible) {
        Cow::Owned(text.replace(is_invisible, "").trim().to_owned())
    } else {
        Cow::Borrowed(text.trim())
    }
}

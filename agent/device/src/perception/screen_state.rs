//! Step 4: finds the app and the page in front, the overlays, and the state of the keyboard.

use std::fmt;

use super::scene::LayeredLayout;
use super::windows::{KEYBOARD_BUNDLES, KEYBOARD_PANEL, SYSTEM_UI};
use super::{LayoutNode, Visibility, WindowRole};
use crate::geometry::BoundsGeometry;

/// The page that an app shows. Many apps use one path for all their pages, so the title and the tab are part
/// of a page's name too. It prints as `path#title@tab`, without the parts that are unknown.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Page {
    /// The window's page path, such as `pages/Index`.
    pub path: Option<String>,
    /// The title of the topmost destination of a `Navigation`.
    pub title: Option<String>,
    /// The selected tab's label, or its number if it has none.
    pub tab: Option<String>,
}

impl fmt::Display for Page {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        for (sign, part) in [("", &self.path), ("#", &self.title), ("@", &self.tab)] {
            if let Some(part) = part {
                write!(out, "{sign}{part}")?;
            }
        }
        Ok(())
    }
}

events::string_enum! {
    /// The kind of an overlay. Its string is the name that suite files use.
    ModalKind {
        /// A bottom sheet.
        HalfModal = "half_modal",
        /// A page that covers the whole app.
        ModalSheet = "modal_sheet",
        /// A dialog of the system, or one that the app drew itself.
        Dialog = "dialog",
        /// A bubble or a banner that leaves the page usable.
        Popup = "popup",
        /// A context menu or a drop-down menu.
        Menu = "menu",
        /// A short message that disappears by itself.
        Toast = "toast",
        /// A small window of another app.
        Floating = "floating",
    }
}

impl ModalKind {
    /// Returns true if the page under the overlay receives no touches.
    pub(super) fn blocks(self) -> bool {
        match self {
            Self::HalfModal | Self::ModalSheet | Self::Dialog | Self::Menu => true,
            Self::Popup | Self::Toast | Self::Floating => false,
        }
    }

    /// Returns the kind of overlay that the node's class declares, if any.
    pub(super) fn of(node: &LayoutNode) -> Option<Self> {
        Some(match node.class.as_str() {
            "Dialog" | "AlertDialog" | "ActionSheet" | "alertDialog" => Self::Dialog,
            "SheetWrapper" | "SheetPage" => Self::HalfModal,
            "ModalPage" => Self::ModalSheet,
            "MenuWrapper" => Self::Menu,
            // A web page's `dialog` is often only a banner, so it is not treated as blocking.
            "Popup" | "dialog" => Self::Popup,
            "Toast" => Self::Toast,
            _ => return None,
        })
    }
}

/// The state of the on-screen keyboard.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Keyboard {
    /// No keyboard is shown.
    #[default]
    Hidden,
    /// An ordinary keyboard is shown.
    Visible,
    /// The system's keyboard for passwords is shown. Screenshots are black while it is visible.
    Secure,
}

impl Keyboard {
    /// Returns true if any keyboard is shown.
    pub fn is_up(self) -> bool {
        self != Self::Hidden
    }
}

impl LayeredLayout {
    /// Returns the window in front. In order of preference, that is the lock screen, the focused window, a
    /// window that is not the system's, and the largest window. The keyboard and the status bar never count.
    pub(super) fn front_window(&self) -> Option<usize> {
        let is_page =
            |&window: &usize| matches!(self.nodes()[window].window, WindowRole::App | WindowRole::LockScreen);
        self.layout.windows().filter(is_page).max_by_key(|&window| {
            let node = &self.nodes()[window];
            (
                node.window == WindowRole::LockScreen,
                node.focused,
                node.bundle != SYSTEM_UI,
                node.bounds.area(),
            )
        })
    }

    pub fn app(&self) -> Option<&str> {
        self.front_window().map(|window| self.nodes()[window].bundle.as_str()).filter(|app| !app.is_empty())
    }

    /// Returns true if `package` has a window, even if it is under another app's dialog.
    pub fn shows_app(&self, package: &str) -> bool {
        self.layout.windows().any(|window| self.nodes()[window].bundle == package)
    }

    pub fn is_locked(&self) -> bool {
        self.layout.windows().any(|window| self.nodes()[window].window == WindowRole::LockScreen)
    }

    /// Returns an attribute of the front window, or else of another window of the same app. A dialog in its
    /// own window names no ability or page, but the app's main window does.
    pub(super) fn window_attribute(&self, fact: impl Fn(&LayoutNode) -> &String) -> Option<String> {
        let front = &self.nodes()[self.front_window()?];
        let siblings = self.layout.windows().map(|window| &self.nodes()[window]);
        let mut of_app =
            std::iter::once(front).chain(siblings.filter(|window| window.bundle == front.bundle));
        of_app.find_map(|window| Some(fact(window)).filter(|fact| !fact.is_empty()).cloned())
    }

    pub(super) fn page(&self) -> Page {
        let Some(window) = self.front_window() else { return Page::default() };
        let shown = || {
            (window..self.nodes()[window].end)
                .filter(|&node| self.nodes()[node].visibility != Visibility::OffScreen)
        };
        let last_of = |class: &str| shown().rfind(|&node| self.nodes()[node].class == class);
        let title = last_of("NavDestination").or_else(|| last_of("NavBar")).and_then(|destination| {
            let is_bar = |&child: &usize| self.nodes()[child].class.ends_with("TitleBar");
            self.first_label(self.layout.children(destination).find(is_bar)?)
        });
        let tab = self.covered_tab.clone().or_else(|| Some(self.selected_tab()?.1));
        Page { path: self.window_attribute(|window| &window.page_path), title, tab }
    }

    /// Returns the front window's last tab bar that has a selected tab, and that tab's name.
    fn selected_tab(&self) -> Option<(&LayoutNode, String)> {
        let window = self.front_window()?;
        let is_bar = |&node: &usize| {
            self.nodes()[node].class == "TabBar" && self.nodes()[node].visibility != Visibility::OffScreen
        };
        (window..self.nodes()[window].end).filter(is_bar).rev().find_map(|bar| {
            let is_selected =
                |&(_, tab): &(usize, usize)| self.layout.subtree(tab).iter().any(|node| node.selected);
            let (position, tab) = self.layout.children(bar).enumerate().find(is_selected)?;
            Some((&self.nodes()[bar], self.first_label(tab).unwrap_or_else(|| (position + 1).to_string())))
        })
    }

    /// Returns the tab that `earlier` showed, if this is the same page with the keyboard over its tab bar.
    pub fn tab_under_keyboard(&self, earlier: &Self) -> Option<String> {
        let field = self.focused_field()?;
        let (bar, tab) = earlier.selected_tab()?;
        let now = self.page();
        let before = earlier.page();
        // Tabs share a path and often a title, so only the field shows that the tab is still the same.
        let is_same_field = |node: &LayoutNode| {
            let has_same_hint = node.hint == field.hint || !field.id.is_empty();
            node.visibility == Visibility::Visible
                && node.class == field.class
                && node.id == field.id
                && has_same_hint
        };
        let hides_bar = |node: &LayoutNode| {
            node.window == WindowRole::Keyboard && node.bounds.intersection(&bar.bounds).is_some()
        };
        let is_same_page = (self.app(), now.path, now.title) == (earlier.app(), before.path, before.title)
            && earlier.nodes().iter().any(is_same_field);
        let is_covered = is_same_page && now.tab != before.tab && self.nodes().iter().any(hides_bar);
        is_covered.then_some(tab)
    }

    /// Returns false if the layout certainly shows no keyboard, without parsing it.
    pub fn may_show_keyboard(json: &[u8]) -> bool {
        let mut names = KEYBOARD_BUNDLES.into_iter().chain([KEYBOARD_PANEL]);
        names.any(|name| memchr::memmem::find(json, name.as_bytes()).is_some())
    }

    /// Returns the first text under `top` that contains a letter, or else the first text. This skips a back
    /// button's description and a badge's count, which may come before the title.
    fn first_label(&self, top: usize) -> Option<String> {
        let shown = self.layout.subtree(top).iter().filter(|node| node.visibility != Visibility::OffScreen);
        let texts = shown.map(LayoutNode::shown_text).filter(|text| !text.is_empty());
        texts.min_by_key(|text| text.chars().all(|character| !character.is_alphabetic())).map(Into::into)
    }

    pub(super) fn modal(&self) -> Option<ModalKind> {
        let topmost_first = || self.modals.iter().rev().map(|&(_, kind)| kind);
        let overlay =
            topmost_first().find(|&kind| kind != ModalKind::Toast).or_else(|| topmost_first().next());
        if overlay.is_none() && self.has_floating_window() {
            return Some(ModalKind::Floating);
        }
        overlay
    }

    /// Returns true if a small window of an app other than the one in front is visible.
    fn has_floating_window(&self) -> bool {
        self.layout.windows().map(|window| &self.nodes()[window]).any(|window| {
            let is_small = window.bounds.width() < self.layout.size.width as i32
                && window.bounds.area() * 5 < self.layout.size.bounds().area() * 2;
            let is_other_app = window.window == WindowRole::App
                && window.bundle != SYSTEM_UI
                && Some(window.bundle.as_str()) != self.app();
            is_other_app && is_small && window.visibility == Visibility::Visible
        })
    }

    /// Returns the texts of the topmost overlay of this kind, or `None` if there is no such overlay.
    pub fn overlay_texts(&self, kind: ModalKind) -> Option<Vec<String>> {
        let &(overlay, _) = self.modals.iter().rfind(|modal| modal.1 == kind)?;
        // A dialog that the app drew itself is a sibling of its backdrop, not a child.
        let is_backdrop = ModalKind::of(&self.nodes()[overlay]).is_none();
        let top = self.nodes()[overlay].parent.filter(|_| is_backdrop).unwrap_or(overlay);
        let shown = self
            .layout
            .subtree(top)
            .iter()
            .filter(|node| node.visibility == Visibility::Visible && !node.is_editable());
        let mut texts: Vec<String> =
            shown.map(|node| node.label().into()).filter(|text: &String| !text.is_empty()).collect();
        texts.dedup();
        Some(texts)
    }

    pub fn keyboard(&self) -> Keyboard {
        let mut keys = (self.nodes().iter())
            .filter(|node| node.window == WindowRole::Keyboard && node.visibility == Visibility::Visible)
            .peekable();
        let says_secure = |node: &LayoutNode| {
            node.id == "safeImage"
                || ["安全键盘", "安全鍵盤", "secure keyboard"]
                    .iter()
                    .any(|name| node.text.to_lowercase().contains(name))
        };
        if keys.peek().is_none() {
            return Keyboard::Hidden;
        }
        if keys.any(says_secure) { Keyboard::Secure } else { Keyboard::Visible }
    }

    /// Returns the field that would receive typed text.
    pub fn focused_field(&self) -> Option<&LayoutNode> {
        self.nodes()
            .iter()
            .rfind(|node| node.focused && node.is_editable() && node.window != WindowRole::Keyboard)
    }
}

//! The two keys of a screen, derived from its stored elements so that every format has them.

use std::collections::BTreeSet;
use std::hash::Hasher;

use crate::{Element, ElementRole, ScreenSeen};
use twox_hash::XxHash64;

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct ScreenKeys {
    /// Which page this is. It survives a changed clock, counter or list content.
    pub screen: String,
    /// Changes with anything but the status bar. `None` if no element was stored.
    pub content: Option<String>,
}

impl ScreenKeys {
    /// `None` if nothing is known of the screen.
    pub fn of(seen: &ScreenSeen, elements: &[Element]) -> Option<Self> {
        if seen.app.is_none() && elements.is_empty() {
            return None;
        }
        let (mut screen, mut content) = (Key::on_page(seen), Key::on_page(seen));
        for (class, id) in frame(elements) {
            screen.add(class);
            screen.add(&id);
        }
        for element in elements.iter().filter(|element| element.role != ElementRole::SystemBar) {
            content.add_element(element);
        }
        Some(Self { screen: screen.finish(), content: (!elements.is_empty()).then(|| content.finish()) })
    }
}

/// The named parts of a page that do not scroll. Unnamed texts come and go (badges, toasts), and
/// digits in an id are usually a counter.
fn frame(elements: &[Element]) -> BTreeSet<(&str, String)> {
    let mut parts = BTreeSet::new();
    let mut scroller_depth = None;
    for element in elements {
        if scroller_depth.is_some_and(|depth| element.depth > depth) {
            continue;
        }
        let scrolls = element.scrollable || element.role == ElementRole::List;
        scroller_depth = scrolls.then_some(element.depth);
        let is_landmark = scrolls || element.is_editable() || !element.id.is_empty();
        if is_landmark && element.role != ElementRole::SystemBar {
            parts.insert((
                element.class.as_str(),
                element.id.replace(|letter: char| letter.is_ascii_digit(), ""),
            ));
        }
    }
    parts
}

/// Fed explicit bytes, so that a key is the same on every machine and release of Rust.
struct Key(XxHash64);

impl Key {
    fn on_page(seen: &ScreenSeen) -> Self {
        let mut key = Self(XxHash64::with_seed(0));
        key.add(seen.app.as_deref().unwrap_or(""));
        key.add(seen.page.as_deref().unwrap_or(""));
        key
    }

    fn add(&mut self, text: &str) {
        self.0.write(text.as_bytes());
        self.0.write(&[0xff]);
    }

    fn add_element(&mut self, element: &Element) {
        for text in [&element.class, &element.id, &element.text] {
            self.add(text);
        }
        self.add(element.placeholder.as_deref().unwrap_or(""));
        let bounds = element.bounds;
        for edge in [bounds.left, bounds.top, bounds.right, bounds.bottom] {
            self.0.write(&edge.to_le_bytes());
        }
        let checked = element.checked == Some(true);
        self.0.write(
            &[checked, element.selected, element.highlighted, element.disabled, element.focused]
                .map(u8::from),
        );
    }

    fn finish(self) -> String {
        format!("{:016x}", self.0.finish())
    }
}

//! Hashes that identify a screen. They come from its stored elements, so runs of every format have them.

use std::collections::BTreeSet;

use crate::{Element, ElementRole, ScreenSeen};
use twox_hash::XxHash64;

/// Two hashes of a screen: one tells which page it is, and the other what the page shows.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct ScreenKeys {
    /// Identifies the page. It stays the same when a clock, a counter or the content of a list changes.
    pub screen: String,
    /// Changes when anything but the status bar does. It is `None` if no element was stored.
    pub content: Option<String>,
}

impl ScreenKeys {
    /// Computes the keys, or returns `None` if neither the app nor any element is known.
    pub fn of(seen: &ScreenSeen, elements: &[Element]) -> Option<Self> {
        if seen.app.is_none() && elements.is_empty() {
            return None;
        }
        let mut screen = KeyHasher::for_page(seen);
        let mut content = KeyHasher::for_page(seen);
        for (class, id) in landmarks(elements) {
            screen.add(class);
            screen.add(&id);
        }
        for element in elements.iter().filter(|element| element.role != ElementRole::SystemBar) {
            content.add_element(element);
        }
        Some(Self { screen: screen.finish(), content: (!elements.is_empty()).then(|| content.finish()) })
    }
}

/// Returns the class and id of each list, field and element with an id, except for those inside a list.
///
/// Texts without an id are left out because they appear and disappear, as badges and toasts do. Digits are removed
/// from ids because they are usually counters.
fn landmarks(elements: &[Element]) -> BTreeSet<(&str, String)> {
    let mut landmarks = BTreeSet::new();
    let mut list_depth = None;
    for element in elements {
        if list_depth.is_some_and(|depth| element.depth > depth) {
            continue;
        }
        list_depth = element.is_list().then_some(element.depth);
        let is_landmark = element.is_list() || element.is_editable() || !element.id.is_empty();
        if is_landmark && element.role != ElementRole::SystemBar {
            let id = element.id.replace(|letter: char| letter.is_ascii_digit(), "");
            landmarks.insert((element.class.as_str(), id));
        }
    }
    landmarks
}

/// Hashes explicit bytes rather than using `Hash`, so that a key is the same on every machine and Rust
/// release. It collects the bytes first, because hashing many short pieces is slower.
struct KeyHasher(Vec<u8>);

impl KeyHasher {
    fn for_page(seen: &ScreenSeen) -> Self {
        let mut key = Self(Vec::with_capacity(1024));
        key.add(seen.app.as_deref().unwrap_or(""));
        key.add(seen.page.as_deref().unwrap_or(""));
        key
    }

    fn add(&mut self, text: &str) {
        self.0.extend_from_slice(text.as_bytes());
        self.0.push(0xff);
    }

    fn add_element(&mut self, element: &Element) {
        for text in [&element.class, &element.id, &element.text] {
            self.add(text);
        }
        self.add(element.placeholder.as_deref().unwrap_or(""));
        let bounds = element.bounds;
        for edge in [bounds.left, bounds.top, bounds.right, bounds.bottom] {
            self.0.extend(edge.to_le_bytes());
        }
        let checked = element.checked == Some(true);
        self.0.extend(
            [checked, element.selected, element.highlighted, element.disabled, element.focused].map(u8::from),
        );
    }

    fn finish(self) -> String {
        format!("{:016x}", XxHash64::oneshot(0, &self.0))
    }
}

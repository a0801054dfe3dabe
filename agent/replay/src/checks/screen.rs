//! The screen that checks are evaluated on, and where a quoted text is looked for in it.

use events::{Bounds, Element, ElementRole, contains_word, normalize_lowercase};

use super::items::ScreenItems;
use super::{RecentToasts, SearchScope};
use crate::texts::{descendants, is_the_whole_label, states};

/// What the phone shows at one moment: the elements, the recent toasts and the app in front.
pub struct ObservedScreen<'a> {
    pub(super) elements: &'a [Element],
    pub(super) items: ScreenItems,
    pub(super) toasts: &'a RecentToasts,
    further_texts: Vec<String>,
    app: Option<&'a str>,
}

impl<'a> ObservedScreen<'a> {
    /// Indexes a screen. `further_texts` are texts on the page that `elements` lack or have cut short.
    pub fn new(elements: &'a [Element], toasts: &'a RecentToasts, further_texts: Vec<String>) -> Self {
        Self { elements, items: ScreenItems::new(elements), toasts, further_texts, app: None }
    }

    /// Sets the bundle name of the app in front. A checkpoint that quotes that name counts it as shown.
    pub fn in_app(self, app: Option<&'a str>) -> Self {
        Self { app, ..self }
    }

    pub(super) fn page_shows(&self, words: &str) -> bool {
        !self.items.showing_on_page(words).is_empty()
            || self.further_texts.iter().any(|text| states(text, words))
            || self.app == Some(words)
    }

    /// Returns true if a field holds `words`, or has them as its hint.
    pub(super) fn field_shows(&self, words: &str) -> bool {
        let mut hints = self.elements.iter().filter_map(|element| element.placeholder.as_deref());
        !self.items.showing_in_fields(words).is_empty() || hints.any(|hint| contains_word(hint, words))
    }

    /// Returns the age of the latest toast that has `words`. A toast that is on the screen has the age 0.
    pub(super) fn toast_age(&self, words: &str) -> Option<u32> {
        if self.toast_elements().any(|element| states(&element.text, words)) {
            return Some(0);
        }
        self.toasts.with_ages().filter(|(text, _)| states(text, words)).map(|(_, age)| age).min()
    }

    /// Returns each toast on the screen, and the elements within it.
    fn toast_elements(&self) -> impl Iterator<Item = &Element> {
        let toasts =
            self.elements.iter().enumerate().filter(|(_, element)| element.role == ElementRole::Toast);
        toasts
            .flat_map(|(position, toast)| std::iter::once(toast).chain(descendants(self.elements, position)))
    }

    /// Returns the areas that look different from one moment to the next: toasts, and a field with a text cursor.
    pub(super) fn transient_areas(&self) -> Vec<Bounds> {
        let focused_fields = self.elements.iter().filter(|element| element.focused && element.is_editable());
        self.toast_elements().chain(focused_fields).map(|element| element.bounds).collect()
    }

    /// Returns true if the screen shows `words`, which a checkpoint says should be absent.
    pub(super) fn shows_denied(&self, words: &str, scope: SearchScope) -> bool {
        let is_on_the_page = || self.page_shows(words) || self.toast_age(words) == Some(0);
        match scope {
            SearchScope::Page => is_on_the_page(),
            SearchScope::PageAndFields => is_on_the_page() || self.field_shows(words),
            SearchScope::WholeLabel => {
                let words = normalize_lowercase(words);
                self.items
                    .all
                    .iter()
                    .any(|item| !item.is_field && is_the_whole_label(&item.lowercase, &words))
            }
        }
    }
}

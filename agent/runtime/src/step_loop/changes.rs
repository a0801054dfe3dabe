//! Telling the model what has changed since the previous screen, which it is not shown again.
//!
//! Only facts are given. The model is told that nothing changed only after a tap. Many other actions work without
//! changing the screen, and a model that is told so gives up.

use std::collections::HashSet;

use device::{Perception, Quoted};
use events::{Element, ElementRole};

use crate::screen_observer::{RecordedScreen, is_same_screen, jpeg_sizes_match};

/// The most new texts, and the most removed texts, that are listed.
const MAX_TEXTS: usize = 6;
/// A clock or a text cursor changes the size of a JPEG by less than one part in this many.
const SAME_PICTURE_PARTS: usize = 200;

/// A page that the agent has been on.
#[derive(PartialEq)]
pub(super) struct VisitedPage {
    pub app: Option<String>,
    pub page: String,
}

/// Returns true if the elements or the picture differ, or a notice has come.
pub(super) fn has_changed(before: &RecordedScreen, now: &RecordedScreen) -> bool {
    !now.notices.is_empty()
        || !is_same_screen(&before.perception, &now.perception)
        || !is_same_picture(before.jpeg_bytes, now.jpeg_bytes)
}

/// Returns true if two screenshots are probably the same, judging by the sizes of their JPEGs.
pub(super) fn is_same_picture(one: Option<usize>, other: Option<usize>) -> bool {
    jpeg_sizes_match(one, other, SAME_PICTURE_PARTS)
}

/// Names each page. Its app is named only where it differs from the app of the page before.
pub(super) fn describe_trail(pages: &[VisitedPage]) -> Vec<String> {
    let mut names = Vec::new();
    let mut previous_app = None;
    for VisitedPage { app, page } in pages {
        let app = app.as_deref();
        let new_app = if app == previous_app { "" } else { app.unwrap_or("") };
        names.push(Quoted(format!("{new_app} {page}").trim()).to_string());
        previous_app = app;
    }
    names
}

fn describe_page(screen: &Perception) -> String {
    Quoted(format!("{} {}", screen.app.as_deref().unwrap_or("?"), screen.page).trim_end()).to_string()
}

/// Returns a sentence for each change. Texts and switches are compared only if nothing larger has changed.
pub(super) fn describe_changes(before: &Perception, now: &Perception) -> Vec<String> {
    let mut changes = Vec::new();
    let is_same_page = before.app == now.app && before.page == now.page;
    if !is_same_page {
        changes.push(format!("The page was {}.", describe_page(before)));
    }
    if before.modal != now.modal {
        changes.extend(before.modal.map(|modal| format!("The {} closed.", modal.as_str())));
        changes.extend(now.modal.map(|modal| format!("A {} opened.", modal.as_str())));
    }
    if before.keyboard.is_up() != now.keyboard.is_up() {
        changes.push(format!("The keyboard {}.", if now.keyboard.is_up() { "opened" } else { "closed" }));
    }
    if before.size != now.size {
        changes.push(format!("The screen was {}x{}.", before.size.width, before.size.height));
    }
    if is_same_page && changes.is_empty() {
        changes.extend(describe_toggles(before, now));
        changes.extend(texts_only_on(now, before).map(|texts| format!("New: {texts}")));
        changes.extend(texts_only_on(before, now).map(|texts| format!("Gone: {texts}")));
    }
    changes
}

/// Returns a sentence for each switch or checkbox whose state has changed.
fn describe_toggles<'a>(before: &'a Perception, now: &'a Perception) -> impl Iterator<Item = String> + 'a {
    now.elements.elements.iter().filter_map(|element| {
        let is_checked = element.checked?;
        let is_same_control = |other: &&Element| {
            (other.bounds, &other.class, &other.text) == (element.bounds, &element.class, &element.text)
        };
        let was_checked = before.elements.elements.iter().find(is_same_control)?.checked?;
        (was_checked != is_checked).then(|| {
            format!(
                "{} is now {}.",
                Quoted(element.label()),
                if is_checked { "checked" } else { "unchecked" }
            )
        })
    })
}

/// Lists the texts that `screen` has and `other` lacks. Returns `None` if there are none.
fn texts_only_on(screen: &Perception, other: &Perception) -> Option<String> {
    let mut known: HashSet<_> = other.elements.elements.iter().map(|element| element.text.as_str()).collect();
    let mut texts = Vec::new();
    for element in &screen.elements.elements {
        if element.role != ElementRole::SystemBar && !element.text.is_empty() && known.insert(&element.text) {
            texts.push(Quoted(&element.text).to_string());
        }
    }
    match texts.len() {
        0 => None,
        1..=MAX_TEXTS => Some(texts.join(", ")),
        count => Some(format!("{} and {} more", texts[..MAX_TEXTS].join(", "), count - MAX_TEXTS)),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_trail_names_an_app_only_where_it_changes() {
        let pages = [("shop", "Index"), ("shop", "Cart"), ("settings", "Wifi"), ("shop", "Cart")]
            .map(|(app, page)| VisitedPage { app: Some(app.into()), page: page.into() });
        assert_eq!(describe_trail(&pages).join(" "), r#""shop Index" "Cart" "settings Wifi" "shop Cart""#);
    }
}

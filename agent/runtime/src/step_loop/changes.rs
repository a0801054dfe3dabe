//! What changed since the last screen, which the model is not shown again.
//!
//! Only facts are given. That nothing changed is said only after a tap: many other actions that work change
//! nothing on the screen, and models that are told so give up.

use std::collections::HashSet;

use device::{Perception, Quoted};
use events::{Element, ElementRole};

use crate::screen_observer::{RecordedScreen, is_same_screen};

const MAX_TEXTS: usize = 6;

/// Returns true if the elements or the picture differ, or a notice has come.
pub(super) fn has_changed(before: &RecordedScreen, now: &RecordedScreen) -> bool {
    !now.notices.is_empty()
        || !is_same_screen(&before.perception, &now.perception)
        || !looks_alike(before.jpeg_bytes, now.jpeg_bytes)
}

/// Compares the sizes of two JPEGs. A clock or a text cursor moves the size by far less than a changed picture does.
pub(super) fn looks_alike(one: Option<usize>, other: Option<usize>) -> bool {
    one.zip(other).is_none_or(|(one, other)| one.abs_diff(other) <= one / 200)
}

/// Names each page, and its app only where that is not the app of the page before.
pub(super) fn trail(places: &[(Option<String>, String)]) -> Vec<String> {
    let named = places.iter().enumerate().map(|(position, (app, page))| {
        let is_another_app = position == 0 || places[position - 1].0 != *app;
        let app = app.as_deref().filter(|_| is_another_app).unwrap_or("");
        Quoted(format!("{app} {page}").trim()).to_string()
    });
    named.collect()
}

fn place(screen: &Perception) -> String {
    Quoted(format!("{} {}", screen.app.as_deref().unwrap_or("?"), screen.page).trim_end()).to_string()
}

pub(super) fn between(before: &Perception, now: &Perception) -> Vec<String> {
    let mut changes = Vec::new();
    let is_same_page = (&before.app, &before.page) == (&now.app, &now.page);
    if !is_same_page {
        changes.push(format!("The page was {}.", place(before)));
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
        changes.extend(switched(before, now));
        changes.extend(only_on(now, before).map(|texts| format!("New: {texts}")));
        changes.extend(only_on(before, now).map(|texts| format!("Gone: {texts}")));
    }
    changes
}

fn switched<'a>(before: &'a Perception, now: &'a Perception) -> impl Iterator<Item = String> + 'a {
    now.elements.elements.iter().filter_map(|element| {
        let is_checked = element.checked?;
        let is_its_earlier_self = |other: &&Element| {
            (other.bounds, &other.class, &other.text) == (element.bounds, &element.class, &element.text)
        };
        let was_checked = before.elements.elements.iter().find(is_its_earlier_self)?.checked?;
        (was_checked != is_checked).then(|| {
            format!(
                "{} is now {}.",
                Quoted(element.label()),
                if is_checked { "checked" } else { "unchecked" }
            )
        })
    })
}

fn only_on(screen: &Perception, other: &Perception) -> Option<String> {
    let mut known: HashSet<_> =
        other.elements.elements.iter().map(|element| element.text.as_str()).chain([""]).collect();
    let elements = screen.elements.elements.iter().filter(|element| element.role != ElementRole::SystemBar);
    let texts: Vec<_> = elements
        .filter(|element| known.insert(&element.text))
        .map(|element| Quoted(&element.text).to_string())
        .collect();
    let more = if texts.len() > MAX_TEXTS {
        format!(" and {} more", texts.len() - MAX_TEXTS)
    } else {
        String::new()
    };
    (!texts.is_empty()).then(|| texts[..texts.len().min(MAX_TEXTS)].join(", ") + &more)
}

//! What changed since the last screen, which the model is not shown again.
//!
//! Only facts are given. That nothing changed is left unsaid: it is so after much that works, and
//! models that are told it give up.

use std::collections::HashSet;

use device::{Perception, Quoted};
use events::{Element, STATUS_BAR_CLASS};

const MOST_TEXTS: usize = 6;

pub(super) fn place(screen: &Perception) -> String {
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
    let elements = screen.elements.elements.iter().filter(|element| element.class != STATUS_BAR_CLASS);
    let texts: Vec<_> = elements
        .filter(|element| known.insert(&element.text))
        .map(|element| Quoted(&element.text).to_string())
        .collect();
    let more = if texts.len() > MOST_TEXTS {
        format!(" and {} more", texts.len() - MOST_TEXTS)
    } else {
        String::new()
    };
    (!texts.is_empty()).then(|| texts[..texts.len().min(MOST_TEXTS)].join(", ") + &more)
}
